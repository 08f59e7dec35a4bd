//! Dense conversions between element types, written so that the compiler vectorises them.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;
use half::f16;
use quernel_queue::dispatch;

use crate::Element;

/// Integers of less than this magnitude are small: they sit in the low bits of a sum with [`SHIFT`].
pub(crate) const SMALL_LIMIT: i64 = 1 << 51;
const SHIFT: f64 = (3 * SMALL_LIMIT) as f64;
const SHORT_SHIFT: f32 = (3 << 22) as f32;

/// `value as f64` for a small value. AVX2 has no such conversion.
#[inline(always)]
pub(crate) fn small_to_real(value: i64) -> f64 {
    f64::from_bits(SHIFT.to_bits().wrapping_add_signed(value)) - SHIFT
}

/// `value.floor() as i64` for a small value. The saturation in `as` keeps it from vectorising.
#[inline(always)]
pub(crate) fn floor_small(value: f64) -> i64 {
    let shifted = value + SHIFT;
    let nearest = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i64;
    nearest.wrapping_sub((shifted - SHIFT > value).into())
}

/// As [`floor_small`], for a value of less than 2^22 in magnitude.
#[inline(always)]
pub(crate) fn floor_short(value: f32) -> i32 {
    let shifted = value + SHORT_SHIFT;
    let nearest = shifted.to_bits().wrapping_sub(SHORT_SHIFT.to_bits()) as i32;
    nearest.wrapping_sub((shifted - SHORT_SHIFT > value).into())
}

/// What `f32` adds to an exponent beyond what `f16` does, in an `f32`'s bits.
const REBIAS: u32 = (127 - 15) << 23;
/// The mantissa bits that `f32` has beyond `f16`'s.
const EXTRA_BITS: u32 = 13;
/// From this number on, `f32` has the spacing of `f16`'s subnormals.
const SUBNORMAL_BASE: f32 = 0.5;

/// As [`f16::to_f32`], which looks for a CPU feature on each call and so does not vectorise.
#[inline(always)]
pub(crate) fn half_to_single(value: f16) -> f32 {
    let (sign, bits) = (u32::from(value.to_bits() & 0x8000), u32::from(value.to_bits() & 0x7fff));
    let subnormal = f32::from_bits(SUBNORMAL_BASE.to_bits() + bits) - SUBNORMAL_BASE;
    let normal = (bits << EXTRA_BITS) + if bits >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign << 16 | if bits < 0x400 { subnormal.to_bits() } else { normal })
}

/// As [`f16::from_f32`], which does not vectorise either.
#[inline(always)]
pub(crate) fn single_to_half(value: f32) -> f16 {
    let (sign, bits) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
    let subnormal = (value.abs() + SUBNORMAL_BASE).to_bits().wrapping_sub(SUBNORMAL_BASE.to_bits());
    let to_even = (1 << (EXTRA_BITS - 1)) - 1 + (bits >> EXTRA_BITS & 1);
    let normal = (bits.wrapping_sub(REBIAS).wrapping_add(to_even) >> EXTRA_BITS).min(0x7c00);
    let number = if bits < REBIAS + (0x400 << EXTRA_BITS) { subnormal } else { normal };
    f16::from_bits((sign | if value.is_nan() { 0x7e00 } else { number }) as u16)
}

/// Converts a dense run of `T` to one of `W`, as [`Element::cast`] does.
#[inline(never)]
pub(crate) fn convert<T: Element, W: Element>(level: Level, from: &[u8], to: &mut [u8]) {
    let done = in_hardware::<T, W>(level, from, to);
    let (from, to): (&[T], &mut [W]) = (&cast_slice(from)[done..], &mut cast_slice_mut(to)[done..]);
    if const { !T::INEXACT || W::INTEGER_RANGE.is_none() } {
        dispatch!(level, _ => cast_all(from, to));
    } else if !dispatch!(level, _ => truncate_all(from, to)) {
        cast_all(from, to);
    }
}

/// Converts whole vectors between `f16` and `f32`, if the CPU can, and says how many values those hold.
#[inline(always)]
#[cfg_attr(
    not(target_arch = "x86_64"),
    expect(unused_variables, clippy::extra_unused_type_parameters)
)]
fn in_hardware<T: Element, W: Element>(level: Level, from: &[u8], to: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if const { T::INEXACT && W::INEXACT && size_of::<T>() + size_of::<W>() == 6 }
        && let Some(avx2) = level.as_avx2()
    {
        return match (size_of::<T>(), level.as_avx512()) {
            (2, Some(avx512)) => widen_halves(avx512, from, to),
            (size, _) => convert_halves(avx2, size == 2, from, to),
        };
    }
    0
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn convert_halves(_token: Avx2, widen: bool, from: &[u8], to: &mut [u8]) -> usize {
        use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

        use bytemuck::cast;

        if widen {
            for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<16>().0) {
                *to = cast(_mm256_cvtph_ps(cast(*from)));
            }
            8 * (from.len() / 16).min(to.len() / 32)
        } else {
            for (to, from) in to.as_chunks_mut::<16>().0.iter_mut().zip(from.as_chunks::<32>().0) {
                *to = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(*from)));
            }
            8 * (from.len() / 32).min(to.len() / 16)
        }
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn widen_halves(token: Avx512, from: &[u8], to: &mut [u8]) -> usize {
        use fearless_simd::{Bytes, SimdBase, SimdFrom, f32x16};

        for (to, from) in to.as_chunks_mut::<64>().0.iter_mut().zip(from.as_chunks::<32>().0) {
            let singles = std::arch::x86_64::_mm512_cvtph_ps(bytemuck::cast(*from));
            f32x16::simd_from(token, singles).to_bytes().store_slice(to);
        }
        16 * (from.len() / 32).min(to.len() / 64)
    }
);

#[inline(always)]
fn cast_all<T: Element, W: Element>(from: &[T], to: &mut [W]) {
    for i in 0..from.len().min(to.len()) {
        to[i] = from[i].cast();
    }
}

/// Converts floats to integers, and says whether all were small and in range, as this assumes.
#[inline(always)]
fn truncate_all<T: Element, W: Element>(from: &[T], to: &mut [W]) -> bool {
    let (lowest, highest) = W::INTEGER_RANGE.unwrap_or_default();
    let limit = SMALL_LIMIT as f64;
    let (below, above) = ((lowest - 1.0).max(-limit), (highest + 1.0).min(limit));
    let mut all_fit = true;
    for i in 0..from.len().min(to.len()) {
        // `f32` has room for the narrow integers, and twice the lanes.
        if const { size_of::<T>() <= 4 && size_of::<W>() <= 2 } {
            let value: f32 = from[i].cast();
            all_fit &= ((below as f32) < value) & (value < above as f32);
            to[i] = (value.trunc() + SHORT_SHIFT).to_bits().cast();
        } else {
            let value: f64 = from[i].cast();
            all_fit &= (below < value) & (value < above);
            to[i] = (value.trunc() + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()).cast();
        }
    }
    all_fit
}
