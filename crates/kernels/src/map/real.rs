//! Elementwise functions of real floats.

use half::f16;
use quernel_queue::Result;

use super::op::{Arithmetic, Op, equality, ordered};
use super::tile::Tile;
use crate::simd::{Float, Simd, SimdBase, dispatch, math};
use crate::{Bool, Element};

impl Arithmetic for f16 {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        tile.widened::<Self, f32>(op.is_predicate(), &|tile| f32::compute(op, tile))
    }
}

impl Arithmetic for f32 {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        real::<Self>(op, tile)
    }
}

impl Arithmetic for f64 {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        real::<Self>(op, tile)
    }
}

fn real<T: Float>(op: Op, tile: Tile<'_>) -> Result<()> {
    match op {
        Op::Positive => tile.copy(),
        Op::Negative => tile.unary(|a: T| -a),
        Op::Abs => tile.unary(T::abs),
        Op::Square => real::<T>(Op::Multiply, tile.doubled())?,
        Op::Reciprocal => tile.unary(T::recip),
        Op::Sqrt => tile.unary(T::sqrt),
        Op::Exp | Op::Log | Op::Power => transcendental::<T>(op, tile),
        Op::IsNan => equality::<T>(Op::NotEqual, tile.doubled()),
        Op::IsInf => tile.unary(|a: T| Bool::from(a.abs() == T::infinity())),
        Op::IsFinite => tile.unary(|a: T| Bool::from(a.abs() < T::infinity())),
        Op::Add => tile.binary(|a: T, b: T| a + b),
        Op::Subtract => tile.binary(|a: T, b: T| a - b),
        Op::Multiply => tile.binary(|a: T, b: T| a * b),
        Op::Divide => tile.binary(|a: T, b: T| a / b),
        Op::FloorDivide | Op::Remainder => floor_divide::<T>(op == Op::FloorDivide, tile),
        Op::Equal | Op::NotEqual => equality::<T>(op, tile),
        _ => ordered::<T>(op, tile)?,
    }
    Ok(())
}

/// `Exp`, `Log` and `Power`.
fn transcendental<T: Float>(op: Op, tile: Tile<'_>) {
    let (a, b) = (tile.input::<T>(0), tile.input::<T>(usize::from(op == Op::Power)));
    let (level, out) = (tile.level, bytemuck::cast_slice_mut(tile.out));
    match op {
        Op::Exp => {
            dispatch!(level, simd => vectors(simd, a, b, out, #[inline(always)] |a, _| math::exp(a)))
        }
        Op::Log => {
            dispatch!(level, simd => vectors(simd, a, b, out, #[inline(always)] |a, _| math::ln(a)))
        }
        _ => {
            dispatch!(level, simd => vectors(simd, a, b, out, #[inline(always)] |a, b| math::pow(a, b)))
        }
    }
}

/// Applies `f` a vector at a time. The tail is padded, so that its bits are those of the rest.
#[inline(always)]
fn vectors<S: Simd, T: Float>(
    simd: S,
    a: &[T],
    b: &[T],
    out: &mut [T],
    f: impl Fn(T::Vector<S>, T::Vector<S>) -> T::Vector<S>,
) {
    let lanes = T::Vector::<S>::LEN;
    let whole = out.len() / lanes * lanes;
    let (out, tail) = out.split_at_mut(whole);
    let mut padded = [T::Vector::<S>::splat(simd, T::one()); 3];
    let [padded_a, padded_b, padded_out] = padded.each_mut().map(|vector| vector.as_mut_slice());
    padded_a[..tail.len()].copy_from_slice(&a[whole..]);
    padded_b[..tail.len()].copy_from_slice(&b[whole..]);
    let last = &mut padded_out[..tail.len().next_multiple_of(lanes)];
    for (a, b, out) in [(a, b, out), (padded_a, padded_b, last)] {
        for ((a, b), out) in
            a.chunks_exact(lanes).zip(b.chunks_exact(lanes)).zip(out.chunks_exact_mut(lanes))
        {
            f(SimdBase::from_slice(simd, a), SimdBase::from_slice(simd, b)).store_slice(out);
        }
    }
    tail.copy_from_slice(&padded_out[..tail.len()]);
}

/// The floor of the exact quotient, or else what it leaves, which has the divisor's sign.
fn floor_divide<T: Float>(quotient: bool, tile: Tile<'_>) {
    let (zero, one) = (T::zero(), T::one());
    let limit = (T::epsilon() * 8_u8.cast::<T>()).recip();
    let overshot = move |left: T, b: T| (left != zero) & ((left < zero) != (b < zero));
    let pick = move |floor: T, left: T, b: T| if quotient { floor } else { left.copysign(b) };
    tile.guarded(
        move |a: T, b: T| !(((a / b).abs() >= limit) | (b.abs() == T::infinity())),
        move |a, b| {
            // Rounding may lift the quotient to the next whole number, but never drops it below one.
            let near = (a / b).floor();
            let floor = if overshot((-near).mul_add(b, a), b) { near - one } else { near };
            pick(floor, (-floor).mul_add(b, a), b)
        },
        move |a, b| {
            let left = a % b;
            let near = if b == zero { a / b } else { ((a - left) / b).round() };
            let (floor, left) =
                if overshot(left, b) { (near - one, left + b) } else { (near, left) };
            pick(if floor == zero { zero.copysign(a / b) } else { floor }, left, b)
        },
    );
}
