//! Loads and stores of less than a vector. A copy through the stack stalls the load after it.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_mm512_mask_loadu_epi8, _mm512_mask_storeu_epi8};

use bytemuck::Pod;
#[cfg(target_arch = "x86_64")]
use bytemuck::cast_slice;
use fearless_simd::prelude::*;

/// `padding`, with its first lanes replaced by `values`, which are fewer.
#[inline(always)]
pub fn load_partial<S: Simd, V: SimdBase<S, Element: Pod>>(
    values: &[V::Element],
    mut padding: V,
) -> V {
    #[cfg(target_arch = "x86_64")]
    if is_masked(padding) {
        let whole = bytemuck::pod_read_unaligned(cast_slice(padding.as_slice()));
        // SAFETY: the CPU has it, and it reads no byte outside the mask.
        let whole = unsafe { _mm512_mask_loadu_epi8(whole, mask(values), values.as_ptr().cast()) };
        return V::from_slice(padding.token(), cast_slice(&[whole]));
    }
    padding.as_mut_slice()[..values.len()].copy_from_slice(values);
    padding
}

/// Fills `out`, which is shorter than `vector`, from its first lanes.
#[inline(always)]
pub fn store_partial<S: Simd, V: SimdBase<S, Element: Pod>>(vector: V, out: &mut [V::Element]) {
    #[cfg(target_arch = "x86_64")]
    if is_masked(vector) {
        let (whole, mask) =
            (bytemuck::pod_read_unaligned(cast_slice(vector.as_slice())), mask(out));
        // SAFETY: the CPU has it, it writes no byte outside the mask, and any bytes are elements.
        return unsafe { _mm512_mask_storeu_epi8(out.as_mut_ptr().cast(), mask, whole) };
    }
    out.copy_from_slice(&vector.as_slice()[..out.len()]);
}

/// Whether `vector` fills a register of AVX-512, which its token then proves that the CPU has.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn is_masked<S: Simd, V: SimdBase<S>>(vector: V) -> bool {
    size_of_val(vector.as_slice()) == 64 && vector.token().level().as_avx512().is_some()
}

/// A bit for each byte, and never more than there are.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn mask<T>(values: &[T]) -> u64 {
    (1 << (size_of_val(values) % 64)) - 1
}
