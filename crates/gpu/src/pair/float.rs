//! `f32` and `f64` by their bits.
//!
//! A Vulkan driver may flush subnormals, assume that nothing is NaN, and regroup sums. It leaves
//! integer operations alone. Unlike [`number`](crate::number), this works on 32-bit words, so that
//! a tile of `f32` needs no wider register.

use cubecl::prelude::*;

use crate::Item;
pub(crate) use crate::number::{Real, opaque};

/// A kernel's first argument, which makes [`Real`] stand for `f32` or `f64` in the others and in
/// its body. So its Rust is compiled once for both.
#[derive(CubeType, Clone)]
pub struct Precision {}

impl LaunchArg for Precision {
    type RuntimeArg<R: Runtime> = Item;
    type CompilationArg = StorageType;

    fn register<R: Runtime>(item: Item, launcher: &mut KernelLauncher<R>) -> StorageType {
        launcher.with_scope(|scope| scope.register_type::<Real>(item.storage()));
        item.storage()
    }

    fn expand(storage: &StorageType, builder: &mut KernelBuilder) -> PrecisionExpand {
        builder.scope.register_type::<Real>(*storage);
        PrecisionExpand {}
    }
}

/// A constant, rounded once to `Real`.
#[cube]
#[allow(unused_variables)]
pub fn constant(#[comptime] value: f64) -> Real {
    intrinsic!(|scope| NativeExpand::from_lit(scope, value))
}

/// Whether `Real` is `f64`.
#[cube]
pub fn is_double() -> comptime_type!(bool) {
    intrinsic!(|scope| Real::as_type(scope).size() == 8)
}

/// One of two constants, as `Real` is `f32` or `f64`.
#[cube]
#[allow(unused_variables)]
pub fn by_type(#[comptime] single: i32, #[comptime] double: i32) -> i32 {
    intrinsic!(|scope| {
        let is_double = Real::as_type(scope).size() == 8;
        NativeExpand::from_lit(scope, if is_double { double } else { single })
    })
}

/// The word that holds the sign and the exponent.
#[cube]
#[allow(unused_mut, reason = "CUDA C reinterprets variables, but not constants")]
pub fn high(value: Real) -> u32 {
    let mut held = value;
    if is_double().comptime() {
        (u64::reinterpret(held) >> 32) as u32
    } else {
        u32::reinterpret(held)
    }
}

/// The other word of an `f64`. It is zero for an `f32`.
#[cube]
#[allow(unused_mut, reason = "CUDA C reinterprets variables, but not constants")]
pub fn low(value: Real) -> u32 {
    let mut held = value;
    if is_double().comptime() { u64::reinterpret(held) as u32 } else { 0u32.runtime() }
}

#[cube]
#[allow(unused_mut, reason = "CUDA C reinterprets variables, but not constants")]
pub fn from_words(high: u32, low: u32) -> Real {
    if is_double().comptime() {
        let mut bits = (u64::cast_from(high) << 32) | u64::cast_from(low);
        Real::reinterpret(bits)
    } else {
        let mut bits = high;
        Real::reinterpret(bits)
    }
}

/// The [`high`] word of `2^exponent`.
#[cube]
pub fn level(exponent: i32) -> u32 {
    ((exponent + by_type(127, 1023)) as u32) << (by_type(23, 20) as u32)
}

/// The [`level`] on the host, or zero for an exponent under the normal ones.
pub fn level_of(item: Item, exponent: i32) -> u32 {
    let (bias, bits) = super::of_type(item, [(127, 23), (1023, 20)]);
    ((exponent.max(-bias) + bias) as u32) << bits
}

/// `2^exponent`, which is normal, or else zero or infinity just past either end.
#[cube]
pub fn two_to(exponent: i32) -> Real {
    from_words(level(exponent), 0u32)
}

/// A word that sorts as the magnitude does, is zero only for zero, and puts NaN last.
#[cube]
pub fn magnitude(value: Real) -> u32 {
    (high(value) & 0x7fff_ffff) | u32::cast_from(low(value) != 0)
}

/// The [`magnitude`] of infinity.
#[cube]
pub fn endless() -> u32 {
    by_type(0x7f80_0000, 0x7ff0_0000) as u32
}

#[cube]
pub fn infinity() -> Real {
    from_words(endless(), 0u32)
}

#[cube]
pub fn nan() -> Real {
    from_words(0x7fff_ffffu32, 0u32)
}

#[cube]
pub fn is_zero(value: Real) -> bool {
    magnitude(value) == 0
}

#[cube]
pub fn is_finite(value: Real) -> bool {
    (high(value) & 0x7fff_ffff) < endless()
}

#[cube]
pub fn is_nan(value: Real) -> bool {
    magnitude(value) > endless()
}

/// Whether the sign bit is set.
#[cube]
pub fn is_negative(value: Real) -> bool {
    high(value) >= 0x8000_0000u32
}

/// Whether sums and quotients of such magnitudes stay normal.
#[cube]
pub fn is_moderate(value: Real) -> bool {
    let reach = by_type(100, 960);
    let least = level(-reach);
    (high(value) & 0x7fff_ffff) - least < level(reach) - least
}

/// The larger magnitude, or NaN if either is.
#[cube]
pub fn larger(held: Real, value: Real) -> Real {
    if is_double().comptime() {
        Real::reinterpret(max(
            u64::reinterpret(held),
            u64::reinterpret(value) & 0x7fff_ffff_ffff_ffffu64,
        ))
    } else {
        from_words(max(high(held), magnitude(value)), 0u32)
    }
}

/// Vulkan leaves division by zero undefined.
#[cube]
pub fn quotient(above: Real, below: Real) -> Real {
    select(is_zero(below), above * infinity(), above / below)
}

/// What the rounding of `sum = total + part` lost, where `total` is the larger.
#[cube]
pub fn lost(sum: Real, total: Real, part: Real) -> Real {
    select(is_finite(sum), part - opaque(opaque(sum) - total), constant(0.0))
}

/// A running sum whose error does not grow with the number of terms.
#[derive(CubeType)]
pub struct Total {
    sum: Real,
    lost: Real,
}

#[cube]
impl Total {
    pub fn new() -> Total {
        Total { sum: constant(0.0), lost: constant(0.0) }
    }

    pub fn add(&mut self, term: Real) {
        let part = opaque(term + self.lost);
        let sum = self.sum + part;
        self.lost = lost(sum, self.sum, part);
        self.sum = sum;
    }

    pub fn value(&self) -> Real {
        self.sum + self.lost
    }
}
