//! Elementwise functions of real floats.

use half::f16;
use quernel_queue::Result;

use super::op::{Arithmetic, Op, equality, ordered};
use super::tile::Tile;
use crate::simd::{Float, Level, Simd, SimdBase, dispatch, math};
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

/// The elements of `f32`'s widest vector, which every vector's length divides.
const PADDED: usize = 16;

/// `Exp`, `Log` and `Power`. The tail is padded to whole vectors, so that it gets the same bits.
fn transcendental<T: Float>(op: Op, tile: Tile<'_>) {
    let (a, b) = (tile.input::<T>(0), tile.input::<T>(usize::from(op == Op::Power)));
    let (out, tail) = bytemuck::cast_slice_mut(tile.out).split_at_mut(a.len() / PADDED * PADDED);
    vectors(tile.level, op, a, b, out);
    if !tail.is_empty() {
        let [mut last_a, mut last_b, mut last] = [[T::one(); PADDED]; 3];
        last_a[..tail.len()].copy_from_slice(&a[out.len()..]);
        last_b[..tail.len()].copy_from_slice(&b[out.len()..]);
        vectors(tile.level, op, &last_a, &last_b, &mut last);
        tail.copy_from_slice(&last[..tail.len()]);
    }
}

#[inline(never)]
fn vectors<T: Float>(level: Level, op: Op, a: &[T], b: &[T], out: &mut [T]) {
    match op {
        Op::Power => dispatch!(level, simd => power(simd, a, b, out)),
        _ => dispatch!(level, simd => exp_or_log(simd, op == Op::Exp, a, out)),
    }
}

#[inline(always)]
fn exp_or_log<S: Simd, T: Float>(simd: S, exp: bool, x: &[T], out: &mut [T]) {
    let lanes = T::Vector::<S>::LEN;
    for (x, out) in x.chunks_exact(lanes).zip(out.chunks_exact_mut(lanes)) {
        let x = T::Vector::from_slice(simd, x);
        if exp { math::exp(x) } else { math::ln(x) }.store_slice(out);
    }
}

#[inline(always)]
fn power<S: Simd, T: Float>(simd: S, x: &[T], y: &[T], out: &mut [T]) {
    const STAGED: usize = 16;
    let (lanes, one) = (T::Vector::<S>::LEN, T::Vector::splat(simd, T::one()));
    let (mut begun, step) = ([(one, one); STAGED], STAGED * lanes);
    for ((x, y), out) in x.chunks(step).zip(y.chunks(step)).zip(out.chunks_mut(step)) {
        for (begun, x) in begun.iter_mut().zip(x.chunks_exact(lanes)) {
            *begun = math::pow_begin(T::Vector::from_slice(simd, x));
        }
        let pairs = x.chunks_exact(lanes).zip(y.chunks_exact(lanes));
        for (((x, y), out), &begun) in pairs.zip(out.chunks_exact_mut(lanes)).zip(&begun) {
            let (x, y) = (T::Vector::from_slice(simd, x), T::Vector::from_slice(simd, y));
            match math::pow_finish(x, y, begun) {
                Some(usual) => usual.store_slice(out),
                None => math::pow(x, y).store_slice(out),
            }
        }
    }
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
