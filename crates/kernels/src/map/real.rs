//! Elementwise functions of real floats.

use std::slice::from_mut;

use bytemuck::cast_slice_mut;
use half::f16;
use quernel_queue::Result;
use quernel_queue::backend::Room;

use super::op::{Arithmetic, Op, equality, ordered};
use super::tile::Tile;
use crate::simd::{Bunch, Float, Level, Simd, SimdBase, dispatch, math};
use crate::{Bool, Element};

impl Arithmetic for f16 {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        const SIGN: u16 = f16::NEG_ZERO.to_bits();
        match op {
            Op::Abs => tile.unary(|bits: u16| bits & !SIGN),
            Op::Negative => tile.unary(|bits: u16| bits ^ SIGN),
            _ => tile.widened::<Self, f32>(op.is_predicate(), &|tile| f32::compute(op, tile))?,
        }
        Ok(())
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

/// The vectors that take each step together. A [`Float::Line`] is a whole number of such bunches.
const BUNCH: usize = 4;

/// `Exp`, `Log` and `Power`. The tail is padded to a whole line, so that it gets the same bits.
fn transcendental<T: Float>(op: Op, tile: Tile<'_>) {
    let (a, b) = (tile.input::<T>(0), tile.input::<T>(usize::from(op == Op::Power)));
    let line = size_of::<T::Line>() / size_of::<T>();
    let (out, tail) = cast_slice_mut(tile.out).split_at_mut(a.len() / line * line);
    if !out.is_empty() {
        vectors(tile.level, op, a, b, out);
    }
    if !tail.is_empty() {
        let mut room = Room::<T::Line, 3>::default();
        let [last_a, last_b, last] =
            room.stale().each_mut().map(|line| cast_slice_mut(from_mut(line)));
        let pad = |last: &mut [T], values: &[T]| {
            last.fill(T::one());
            last[..tail.len()].copy_from_slice(&values[out.len()..]);
        };
        pad(last_a, a);
        if op == Op::Power {
            pad(last_b, b);
        }
        vectors(tile.level, op, last_a, last_b, last);
        tail.copy_from_slice(&last[..tail.len()]);
    }
}

#[inline(never)]
#[expect(clippy::redundant_closure, reason = "only a closure is sure to be inlined")]
fn vectors<T: Float>(level: Level, op: Op, a: &[T], b: &[T], out: &mut [T]) {
    dispatch!(level, simd => match op {
        Op::Exp => bunches(simd, [a, b], out,
            #[inline(always)] |x, _| math::usual_exp(x, x.constant(0.0)),
            #[inline(always)] |x, _| math::exp(x)),
        Op::Log => bunches(simd, [a, b], out,
            #[inline(always)] |x, _| math::usual_ln(x),
            #[inline(always)] |x, _| math::ln(x)),
        _ => bunches(simd, [a, b], out,
            #[inline(always)] |x, y| math::usual_pow(x, y),
            #[inline(always)] |x, y| math::pow(x, y)),
    });
}

type Vectors<S, T> = Bunch<S, <T as Float>::Vector<S>, BUNCH>;

/// Stores `usual` of each bunch, or where that has no answer, `any` of each of its vectors.
#[inline(always)]
fn bunches<S: Simd, T: Float>(
    simd: S,
    [a, b]: [&[T]; 2],
    out: &mut [T],
    usual: impl Fn(Vectors<S, T>, Vectors<S, T>) -> Option<Vectors<S, T>>,
    any: impl Fn(T::Vector<S>, T::Vector<S>) -> T::Vector<S>,
) {
    let lanes = T::Vector::<S>::LEN;
    let pairs = a.chunks_exact(BUNCH * lanes).zip(b.chunks_exact(BUNCH * lanes));
    for ((a, b), out) in pairs.zip(out.chunks_exact_mut(BUNCH * lanes)) {
        if let Some(results) = usual(Bunch::load(simd, a), Bunch::load(simd, b)) {
            results.store(out);
            continue;
        }
        for ((a, b), out) in
            a.chunks_exact(lanes).zip(b.chunks_exact(lanes)).zip(out.chunks_exact_mut(lanes))
        {
            any(T::Vector::from_slice(simd, a), T::Vector::from_slice(simd, b)).store_slice(out);
        }
    }
}

/// The floor of the exact quotient, or else what it leaves, which has the divisor's sign.
fn floor_divide<T: Float>(quotient: bool, tile: Tile<'_>) {
    let (zero, one) = (T::zero(), T::one());
    // What is left is exact only beside a floor that was not rounded.
    let limit = if quotient { T::infinity() } else { (T::epsilon() * 8_u8.cast::<T>()).recip() };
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
