//! Elementwise functions of booleans and integers. Integers wrap, as NumPy's do.

use bytemuck::{Pod, cast_slice_mut};
use num_traits::{PrimInt, WrappingAdd, WrappingMul, WrappingNeg, WrappingSub};
use quernel_queue::{Fault, Result, dispatch};

use super::op::{Arithmetic, Op, equality, ordered};
use super::tile::Tile;
use crate::convert::{SMALL_LIMIT, floor_short, floor_small, small_to_real};
use crate::{Bool, Element};

impl Arithmetic for Bool {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        // Any non-zero byte is true, so each function is a table of answers, by the inputs' truth.
        let [neither, first, second, both] = match op {
            Op::Positive | Op::Abs | Op::Invert => {
                let wanted = op != Op::Invert;
                tile.unary(move |a: Self| Self::from(a.get() == wanted));
                return Ok(());
            }
            Op::Clip => {
                tile.ternary(|x: Self, low: Self, high| {
                    ((x.get() | low.get()) & high.get()).into()
                });
                return Ok(());
            }
            Op::IsNan | Op::IsInf | Op::IsFinite => return u8::compute(op, tile),
            Op::And | Op::Multiply | Op::Minimum => [false, false, false, true],
            Op::Or | Op::Add | Op::Maximum => [false, true, true, true],
            Op::Xor | Op::NotEqual => [false, true, true, false],
            Op::Equal => [true, false, false, true],
            Op::Less => [false, false, true, false],
            Op::LessEqual => [true, false, true, true],
            Op::Greater => [false, true, false, false],
            Op::GreaterEqual => [true, true, false, true],
            _ => return Err(op.undefined()),
        }
        .map(u8::from);
        // Choosing among the answers with `if` would compile to a scalar load.
        tile.binary(move |a: Self, b: Self| {
            let (a, b) = (u8::from(a.get()), u8::from(b.get()));
            a & (b & both | !b & first) | !a & (b & second | !b & neither)
        });
        Ok(())
    }
}

macro_rules! integers {
    ($($unsigned:ty, $signed:ty, $divide:ident;)*) => {$(
        impl Arithmetic for $unsigned {
            fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
                match op {
                    Op::Abs => tile.copy(),
                    Op::FloorDivide | Op::Remainder => $divide::<Self>(op == Op::FloorDivide, tile),
                    _ => signless::<Self>(op, tile, ordered::<Self>)?,
                }
                Ok(())
            }
        }

        impl Arithmetic for $signed {
            fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
                match op {
                    Op::Abs => tile.unary(Self::wrapping_abs),
                    Op::FloorDivide | Op::Remainder => $divide::<Self>(op == Op::FloorDivide, tile),
                    Op::Power if tile.input(1).iter().fold(0, |all: Self, &n: &Self| all | n) < 0 => {
                        let cause = "integers to negative integer powers are not allowed";
                        return Err(Fault::Value.of("x2", cause));
                    }
                    _ => signless::<$unsigned>(op, tile, ordered::<Self>)?,
                }
                Ok(())
            }
        }
    )*};
}

integers! {
    u8, i8, divide_narrow;
    u16, i16, divide_narrow;
    u32, i32, divide_narrow;
    u64, i64, divide_wide;
}

/// The functions whose bits do not depend on signedness. `others` has the rest.
#[inline(never)]
fn signless<T>(op: Op, tile: Tile<'_>, others: fn(Op, Tile<'_>) -> Result<()>) -> Result<()>
where
    T: Pod + PrimInt + WrappingAdd + WrappingSub + WrappingMul + WrappingNeg,
{
    match op {
        Op::Positive => tile.copy(),
        Op::Negative => tile.unary(|a: T| a.wrapping_neg()),
        Op::Square => signless::<T>(Op::Multiply, tile.doubled(), others)?,
        Op::Add => tile.binary(|a: T, b| a.wrapping_add(&b)),
        Op::Subtract => tile.binary(|a: T, b| a.wrapping_sub(&b)),
        Op::Multiply => tile.binary(|a: T, b| a.wrapping_mul(&b)),
        Op::Power => power::<T>(tile),
        Op::Equal | Op::NotEqual => equality::<T>(op, tile),
        _ => sizeless(op, tile, others)?,
    }
    Ok(())
}

/// The functions that treat every byte alike.
fn sizeless(op: Op, tile: Tile<'_>, others: fn(Op, Tile<'_>) -> Result<()>) -> Result<()> {
    match op {
        Op::IsNan | Op::IsInf | Op::IsFinite => tile.out.fill((op == Op::IsFinite).into()),
        Op::Invert => tile.unary(|a: u8| !a),
        Op::And => tile.binary(|a: u8, b: u8| a & b),
        Op::Or => tile.binary(|a: u8, b: u8| a | b),
        Op::Xor => tile.binary(|a: u8, b: u8| a ^ b),
        _ => others(op, tile)?,
    }
    Ok(())
}

/// Squares and multiplies the whole tile once for each bit of its largest exponent.
fn power<T: Pod + PrimInt + WrappingMul>(tile: Tile<'_>) {
    let (bases, exponents) = (tile.input::<T>(0), tile.input::<T>(1));
    let out: &mut [T] = cast_slice_mut(tile.out);
    let used = exponents.iter().fold(T::zero(), |all, &exponent| all | exponent);
    out.fill(T::one());
    for bit in (0..8 * size_of::<T>() - used.leading_zeros() as usize).rev() {
        dispatch!(tile.level, _ => square_and_multiply(bases, exponents, T::one() << bit, out));
    }
}

#[inline(always)]
fn square_and_multiply<T: PrimInt + WrappingMul>(
    bases: &[T],
    exponents: &[T],
    bit: T,
    out: &mut [T],
) {
    for ((out, &base), &exponent) in out.iter_mut().zip(bases).zip(exponents) {
        let factor = if (exponent & bit).is_zero() { T::one() } else { base };
        *out = out.wrapping_mul(out).wrapping_mul(&factor);
    }
}

/// The quotient rounded down, or else what it leaves. A divisor of 0 gives 0.
///
/// Integers have no vector division. In a float with bits to spare, a quotient never rounds up to
/// a whole number.
fn divide_narrow<T: Element + PrimInt + WrappingMul + WrappingSub>(quotient: bool, tile: Tile<'_>) {
    tile.binary(move |a: T, b: T| {
        let floor: T = match size_of::<T>() {
            4 => floor_small(a.cast::<f64>() / b.cast::<f64>()).cast(),
            _ => floor_short(a.cast::<f32>() / b.cast::<f32>()).cast(),
        };
        let result = if quotient { floor } else { a.wrapping_sub(&floor.wrapping_mul(&b)) };
        if b.is_zero() { T::zero() } else { result }
    });
}

/// As [`divide_narrow`], for integers of which only some fit a float.
fn divide_wide<T: Divide>(quotient: bool, tile: Tile<'_>) {
    tile.guarded(
        |a: T, b| a.is_small() & b.is_small(),
        move |a, b| {
            let (a, b): (i64, i64) = (bytemuck::cast(a), bytemuck::cast(b));
            let floor = floor_small(small_to_real(a) / small_to_real(b));
            let result = if quotient { floor } else { a.wrapping_sub(floor.wrapping_mul(b)) };
            bytemuck::cast(if b == 0 { 0 } else { result })
        },
        move |a, b| {
            let (floor, remainder) = a.quotient_and_remainder(b);
            if quotient { floor } else { remainder }
        },
    );
}

/// Division that rounds down, and gives 0 for a divisor of 0.
trait Divide: Element {
    /// Whether `f64` holds it with bits to spare.
    fn is_small(self) -> bool;

    fn quotient_and_remainder(self, divisor: Self) -> (Self, Self);
}

impl Divide for u64 {
    #[inline(always)]
    fn is_small(self) -> bool {
        self < SMALL_LIMIT as u64
    }

    fn quotient_and_remainder(self, divisor: Self) -> (Self, Self) {
        self.checked_div(divisor).zip(self.checked_rem(divisor)).unwrap_or((0, 0))
    }
}

impl Divide for i64 {
    #[inline(always)]
    fn is_small(self) -> bool {
        self.unsigned_abs().is_small()
    }

    fn quotient_and_remainder(self, divisor: Self) -> (Self, Self) {
        if divisor == 0 {
            return (0, 0);
        }
        let (quotient, remainder) = (self.wrapping_div(divisor), self.wrapping_rem(divisor));
        let rounded_up = remainder != 0 && (remainder < 0) != (divisor < 0);
        if rounded_up { (quotient - 1, remainder + divisor) } else { (quotient, remainder) }
    }
}
