//! Elementwise functions of complex numbers, with C99's values at infinities and on branch cuts.

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use bytemuck::{Pod, Zeroable};
use num_complex::{Complex, Complex64};
use quernel_queue::Result;

use super::op::{Arithmetic, Op, equality, ordered};
use super::tile::Tile;
use crate::Bool;
use crate::simd::Float;

impl Arithmetic for Complex<f32> {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        match op {
            Op::Positive | Op::Negative | Op::Add | Op::Subtract => f32::compute(op, tile),
            Op::Abs | Op::Square | Op::Multiply | Op::Divide => {
                algebraic::<f32>(op, tile);
                Ok(())
            }
            _ => tile.widened::<Self, Complex64>(op.is_predicate(), &|tile| {
                Complex64::compute(op, tile)
            }),
        }
    }
}

impl Arithmetic for Complex64 {
    fn compute(op: Op, tile: Tile<'_>) -> Result<()> {
        match op {
            Op::Positive | Op::Negative | Op::Add | Op::Subtract => f64::compute(op, tile)?,
            Op::Abs | Op::Square | Op::Multiply | Op::Divide => algebraic::<f64>(op, tile),
            Op::Sqrt => tile.scalar_unary(sqrt),
            Op::Exp => tile.scalar_unary(exp),
            Op::Log => tile.scalar_unary(log),
            Op::Power => tile.scalar_binary(power),
            Op::IsNan => equality::<Lexical>(Op::NotEqual, tile.doubled()),
            Op::IsInf => tile.unary(|z: Self| Bool::from(z.re.is_infinite() | z.im.is_infinite())),
            Op::IsFinite => tile.unary(|z: Self| Bool::from(z.re.is_finite() & z.im.is_finite())),
            Op::Equal | Op::NotEqual => equality::<Lexical>(op, tile),
            _ => ordered::<Lexical>(op, tile)?,
        }
        Ok(())
    }
}

/// NumPy's order: by real part, then by imaginary part, and none with a NaN in either.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(transparent)]
struct Lexical(Complex64);

impl PartialOrd for Lexical {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.0.re.partial_cmp(&other.0.re)?.then(self.0.im.partial_cmp(&other.0.im)?))
    }
}

/// `Abs`, `Square`, `Multiply` and `Divide`.
fn algebraic<T: Float>(op: Op, tile: Tile<'_>) {
    match op {
        Op::Abs => tile.unary(abs::<T>),
        Op::Divide => tile.binary(divide::<T>),
        Op::Square => algebraic::<T>(Op::Multiply, tile.doubled()),
        _ => tile.binary(|a: Complex<T>, b: Complex<T>| a * b),
    }
}

/// Scaling by the larger part keeps the squares in range.
#[inline(always)]
fn abs<T: Float>(z: Complex<T>) -> T {
    let (re, im) = (z.re.abs(), z.im.abs());
    let (large, small) = if re < im { (im, re) } else { (re, im) };
    let ratio = if small == T::zero() { small } else { small / large };
    let infinite = (re == T::infinity()) | (im == T::infinity());
    if infinite { T::infinity() } else { large * (T::one() + ratio * ratio).sqrt() }
}

/// Smith's division, which does not square the divisor.
#[inline(always)]
fn divide<T: Float>(a: Complex<T>, b: Complex<T>) -> Complex<T> {
    // Turning both by a right angle makes the divisor's real part the larger.
    let turn = |z: Complex<T>| Complex::new(z.im, -z.re);
    let (a, b) = if b.re.abs() >= b.im.abs() { (a, b) } else { (turn(a), turn(b)) };
    let by_zero = (b.re == T::zero()) & (b.im == T::zero());
    let ratio = b.im / b.re;
    let (top, bottom) = if by_zero {
        (a, T::zero())
    } else {
        (Complex::new(a.re + a.im * ratio, a.im - a.re * ratio), b.re + b.im * ratio)
    };
    top / bottom
}

/// `z` times a power of 4 that keeps its magnitude normal, and that power's logarithm to base 2.
fn rescaled(z: Complex64) -> (Complex64, i32) {
    match z.re.abs().max(z.im.abs()) {
        ..1e-300 => (z * 2_f64.powi(200), 200),
        1e300.. => (z / 16.0, -4),
        _ => (z, 0),
    }
}

fn sqrt(z: Complex64) -> Complex64 {
    if z.im.is_infinite() {
        return Complex::new(f64::INFINITY, z.im);
    }
    let (scaled, shift) = rescaled(z);
    let root = ((scaled.re.abs() + abs(scaled)) / 2.0).sqrt();
    let large = if shift == 0 { root } else { root * 2_f64.powi(-shift / 2) };
    let small = if large == 0.0 { 0.0 } else { z.im.abs() / (2.0 * large) };
    let (re, im) = if z.re >= 0.0 { (large, small) } else { (small, large) };
    Complex::new(re, im.copysign(z.im))
}

fn exp(z: Complex64) -> Complex64 {
    if z.im == 0.0 {
        return Complex::new(z.re.exp(), z.im);
    }
    if z.re.is_infinite() && !z.im.is_finite() {
        return Complex::new(z.re.exp(), if z.re < 0.0 { 0.0 } else { f64::NAN });
    }
    let (sin, cos) = z.im.sin_cos();
    if z.re < 709.0 {
        return Complex::new(cos, sin) * z.re.exp();
    }
    // A part may be in range although the magnitude is not.
    let root = (z.re / 4.0).exp();
    Complex::new(cos, sin) * root * root * root * root
}

fn log(z: Complex64) -> Complex64 {
    let (scaled, shift) = rescaled(z);
    let magnitude = abs(scaled);
    let re = if (0.7..2.0).contains(&magnitude) {
        let (large, small) = (z.re.abs().max(z.im.abs()), z.re.abs().min(z.im.abs()));
        ((large - 1.0) * (large + 1.0) + small * small).ln_1p() / 2.0
    } else {
        magnitude.ln() - f64::from(shift) * LN_2
    };
    Complex::new(re, z.im.atan2(z.re))
}

fn power(base: Complex64, exponent: Complex64) -> Complex64 {
    /// Whole powers below this are multiplied out, which keeps exact results exact.
    const MULTIPLIED: f64 = 100.0;
    if exponent == Complex::ZERO {
        Complex::ONE
    } else if base == Complex::ZERO {
        if exponent.re > 0.0 { Complex::ZERO } else { Complex::new(f64::NAN, f64::NAN) }
    } else if exponent.im == 0.0 && exponent.re.abs() < MULTIPLIED && exponent.re.fract() == 0.0 {
        let product = base.powu(exponent.re.abs() as u32);
        if exponent.re < 0.0 { divide(Complex::ONE, product) } else { product }
    } else {
        exp(exponent * log(base))
    }
}
