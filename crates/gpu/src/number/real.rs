//! Arithmetic on floats.

use cubecl::intrinsic;
use cubecl::prelude::*;
use quernel_kernels::map::Op;

use super::{Wide, magnitude, powers, variable};
use crate::Item;

define_scalar!(pub(crate) Real);

/// Makes [`Real`] stand for `f32` or `f64` in the rest of the kernel.
#[cube]
#[allow(unused_variables)]
pub(crate) fn work_in(#[comptime] item: Item) {
    intrinsic!(|scope| scope.register_type::<Real>(item.storage()))
}

#[cube]
pub(crate) fn real_of(bits: u64) -> Real {
    let size = Real::type_size().comptime();
    if size == 8 {
        Real::reinterpret(variable(bits))
    } else {
        Real::reinterpret(u32::cast_from(bits))
    }
}

#[cube]
#[allow(unused_mut, reason = "CUDA C reinterprets variables, but not constants")]
pub(crate) fn bits_of(value: Real) -> u64 {
    let size = Real::type_size().comptime();
    let mut held = value;
    if size == 8 { u64::reinterpret(held) } else { u64::cast_from(u32::reinterpret(held)) }
}

/// `value`, which a compiler can no longer regroup with what is done to it next.
///
/// Launches have one layer of cubes, but a compiler cannot know that `CUBE_POS_Z` is zero.
#[cube]
pub(crate) fn opaque(value: Real) -> Real {
    real_of(bits_of(value) ^ u64::cast_from(CUBE_POS_Z))
}

/// `a + b`, and what rounding took from it.
#[cube]
pub(crate) fn two_sum(a: Real, b: Real) -> (Real, Real) {
    let sum = opaque(a + b);
    let taken = opaque(sum - a);
    (sum, opaque(a - opaque(sum - taken)) + opaque(b - taken))
}

/// Arithmetic, `Sqrt`, `Exp`, `Log` or `Power`, on bits of the type that [`Real`] stands for.
///
/// Arithmetic and the square root are correctly rounded, and the others are within two units.
#[cube]
pub(crate) fn arithmetic(
    a: u64,
    b: u64,
    #[comptime] op: Op,
    #[comptime] item: Item,
    #[comptime] strict: bool,
) -> u64 {
    if strict {
        native(a, b, op)
    } else if comptime![matches!(op, Op::Add | Op::Subtract | Op::Multiply)] {
        let mut result = native(a, b, op);
        if !(is_normal(a, item) && is_normal(b, item) && is_normal(result, item)) {
            result = emulated(a, b, op, item);
        }
        result
    } else {
        emulated(a, b, op, item)
    }
}

#[cube]
fn is_normal(bits: u64, #[comptime] item: Item) -> bool {
    let least = item.power_of_two(1 - item.bias());
    magnitude(bits, item) - least < item.infinity() - least
}

#[cube]
fn native(a: u64, b: u64, #[comptime] op: Op) -> u64 {
    let x = real_of(a);
    let y = real_of(b);
    bits_of(match op {
        Op::Add => x + y,
        Op::Subtract => x - y,
        Op::Multiply => x * y,
        Op::Divide => x / y,
        Op::Sqrt => Real::sqrt(x),
        Op::Exp => Real::exp(x),
        Op::Log => Real::ln(x),
        _ => native_power(x, y),
    })
}

#[cube]
fn native_power(x: Real, y: Real) -> Real {
    let mut result = x * x;
    if y != Real::from_int(2) {
        // CUDA's `powf` may be four units out.
        result = Real::cast_from(f64::powf(f64::cast_from(x), f64::cast_from(y)));
    }
    result
}

#[cube]
fn emulated(a: u64, b: u64, #[comptime] op: Op, #[comptime] item: Item) -> u64 {
    let precision = item.fraction_bits() + 1;
    let x = Wide::of(a, item);
    let y = Wide::of(b, item);
    let result = match op {
        Op::Add => Wide::sum(x, y),
        Op::Subtract => Wide::sum(x, y.with_sign(!y.negative)),
        Op::Multiply => Wide::product(x, y),
        Op::Divide => Wide::quotient(x, y, precision),
        Op::Sqrt => x.root(precision),
        Op::Exp => powers::exp(x, precision),
        Op::Log => powers::ln(x, precision),
        _ => powers::pow(x, y, precision),
    };
    result.rounded(item)
}
