//! Conversions between element types.

use cubecl::prelude::*;

use super::{Wide, extended, magnitude, variable};
use crate::Item;

/// The spacing of `f16`'s subnormals.
const HALF_QUANTUM: f32 = 1.0 / (1 << 24) as f32;

/// From this number on, `f32` has that spacing.
const QUANTUM_BASE: f32 = 0.5;

/// What `f32` adds to an exponent beyond what `f16` does, in an `f32`'s bits.
const REBIAS: u32 = (127 - 15) << 23;

#[cube]
pub(crate) fn nonzero(bits: u64, #[comptime] item: Item) -> bool {
    if item.is_float() { magnitude(bits, item) != 0 } else { bits != 0 }
}

/// Converts as `as` does: integers wrap, and floats round to nearest or saturate.
#[cube]
pub(crate) fn convert(
    bits: u64,
    #[comptime] from: Item,
    #[comptime] to: Item,
    #[comptime] strict: bool,
) -> u64 {
    let is_native = comptime![to != Item::F16 && from != Item::F16 && strict];
    let is_short_integer = comptime![!from.is_float() && from.size() <= 4];
    if from == to {
        bits
    } else if to == Item::Bool {
        u64::cast_from(nonzero(bits, from))
    } else if !to.is_float() && !from.is_float() {
        extended(bits, from) & to.mask()
    } else if !to.is_float() {
        Wide::of(bits, from).truncated(to)
    } else if from == Item::F16 && to == Item::F32 {
        half_to_single(bits)
    } else if from == Item::F32 && to == Item::F16 {
        single_to_half(u32::cast_from(bits))
    } else if to == Item::F32 && (is_native || is_short_integer) {
        u64::cast_from(u32::reinterpret(cast::<f32>(bits, from)))
    } else if to == Item::F64 && (is_native || is_short_integer) {
        u64::reinterpret(cast::<f64>(bits, from))
    } else {
        Wide::of(bits, from).rounded(to)
    }
}

#[cube]
fn cast<F: Float>(bits: u64, #[comptime] from: Item) -> F {
    let whole = extended(bits, from);
    match from {
        Item::F32 => F::cast_from(f32::reinterpret(u32::cast_from(bits))),
        Item::F64 => F::cast_from(f64::reinterpret(variable(bits))),
        Item::I8 | Item::I16 | Item::I32 => F::cast_from(i32::reinterpret(u32::cast_from(whole))),
        Item::I64 => F::cast_from(i64::reinterpret(whole)),
        Item::U64 => F::cast_from(bits),
        _ => F::cast_from(u32::cast_from(bits)),
    }
}

#[cube]
fn half_to_single(bits: u64) -> u64 {
    let size = u32::cast_from(bits) & 0x7fff;
    let subnormal = u32::reinterpret(f32::cast_from(size) * HALF_QUANTUM);
    let normal = (size << 13) + select(size >= 0x7c00, 2 * REBIAS, REBIAS);
    ((bits & 0x8000) << 16) | u64::cast_from(select(size < 0x400, subnormal, normal))
}

#[cube]
fn single_to_half(bits: u32) -> u64 {
    let size = bits & 0x7fff_ffff;
    let subnormal =
        u32::reinterpret(f32::reinterpret(size) + QUANTUM_BASE) - QUANTUM_BASE.to_bits();
    let normal = min((size - REBIAS + 0xfff + ((size >> 13) & 1)) >> 13, 0x7c00u32);
    let number = select(size < REBIAS + (0x400 << 13), subnormal, normal);
    u64::cast_from(((bits >> 16) & 0x8000) | select(size > 0x7f80_0000, 0x7e00u32, number))
}
