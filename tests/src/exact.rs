//! Arithmetic that neither rounds, overflows nor underflows: the oracle of the accuracy tests.

use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, Div, Mul, Neg, Sub};

use num_bigint::BigInt;
use num_traits::{Float, Signed, ToPrimitive, Zero};

/// The significant bits of a quotient or a square root.
const PRECISION: u64 = 256;

/// A finite number, `digits * 2^exponent`.
///
/// Sums, differences and products are exact. Quotients and roots keep 256 bits.
#[derive(Clone, Debug, Default)]
pub struct Exact {
    digits: BigInt,
    exponent: i64,
}

impl Exact {
    /// Whether this is 0.
    pub fn is_zero(&self) -> bool {
        self.digits.is_zero()
    }

    /// The magnitude.
    pub fn abs(&self) -> Self {
        Self { digits: self.digits.abs(), exponent: self.exponent }
    }

    /// This times itself.
    pub fn square(&self) -> Self {
        self * self
    }

    /// The square root of a number that is not negative.
    pub fn sqrt(&self) -> Self {
        let shift = 2 * PRECISION as i64 + self.exponent.rem_euclid(2);
        Self { digits: (&self.digits << shift).sqrt(), exponent: (self.exponent - shift) / 2 }
    }

    /// The nearest `f64`, which may be infinite. A subnormal may be one step off.
    pub fn to_f64(&self) -> f64 {
        let bits = self.digits.bits() as i64;
        let dropped = (bits - 128).max(0);
        let leading = (&self.digits >> dropped).to_f64().expect("128 bits fit");
        let exponent = (self.exponent + dropped).clamp(-2000, 2000) as i32;
        leading * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
    }

    /// Whether `got` lies within `tolerance * scale` of this, plus one smallest subnormal of `F`.
    ///
    /// An infinity is accepted where the allowed range reaches past the largest `F`.
    pub fn admits<F: Float>(&self, got: F, tolerance: f64, scale: &Self) -> bool {
        let exact = |value: F| Self::from(value.to_f64().expect("floats widen"));
        let subnormal = exact(F::min_positive_value()) * exact(F::epsilon());
        let slack = Self::from(tolerance) * scale.abs() + subnormal;
        if got.is_infinite() {
            return self * exact(got.signum()) + slack >= exact(F::max_value());
        }
        !got.is_nan() && (exact(got) - self).abs() <= slack
    }

    fn plus(&self, other: &Self) -> Self {
        let exponent = self.exponent.min(other.exponent);
        let aligned = |term: &Self| &term.digits << (term.exponent - exponent);
        Self { digits: aligned(self) + aligned(other), exponent }
    }

    fn minus(&self, other: &Self) -> Self {
        self.plus(&-other.clone())
    }

    fn times(&self, other: &Self) -> Self {
        Self { digits: &self.digits * &other.digits, exponent: self.exponent + other.exponent }
    }

    fn over(&self, other: &Self) -> Self {
        let shift = PRECISION + other.digits.bits();
        let exponent = self.exponent - other.exponent - shift as i64;
        Self { digits: (&self.digits << shift) / &other.digits, exponent }
    }
}

impl From<f64> for Exact {
    fn from(value: f64) -> Self {
        assert!(value.is_finite(), "{value} has no exact value");
        if value == 0.0 {
            return Self::default();
        }
        let (digits, exponent, sign) = value.integer_decode();
        Self { digits: BigInt::from(digits) * sign, exponent: exponent.into() }
    }
}

impl From<f32> for Exact {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

macro_rules! from_integers {
    ($($ty:ty),*) => {$(
        impl From<$ty> for Exact {
            fn from(value: $ty) -> Self {
                Self { digits: value.into(), exponent: 0 }
            }
        }
    )*};
}

from_integers!(i32, i64, i128, u64, usize);

macro_rules! operators {
    ($($op:ident $method:ident $by:ident),*) => {$(
        impl<Rhs: std::borrow::Borrow<Exact>> $op<Rhs> for Exact {
            type Output = Exact;

            fn $method(self, other: Rhs) -> Exact {
                self.$by(other.borrow())
            }
        }

        impl<Rhs: std::borrow::Borrow<Exact>> $op<Rhs> for &Exact {
            type Output = Exact;

            fn $method(self, other: Rhs) -> Exact {
                self.$by(other.borrow())
            }
        }
    )*};
}

operators!(Add add plus, Sub sub minus, Mul mul times, Div div over);

impl Neg for Exact {
    type Output = Self;

    fn neg(self) -> Self {
        Self { digits: -self.digits, exponent: self.exponent }
    }
}

impl Sum for Exact {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), |total, term| total + term)
    }
}

impl Ord for Exact {
    fn cmp(&self, other: &Self) -> Ordering {
        self.minus(other).digits.cmp(&BigInt::ZERO)
    }
}

impl PartialOrd for Exact {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Exact {}

#[cfg(test)]
mod tests {
    use super::Exact;

    #[test]
    fn keeps_what_floats_lose() {
        let (huge, tiny) = (Exact::from(1e300), Exact::from(-5e-324));
        assert_eq!((&huge + &tiny - &huge).to_f64(), -5e-324);
        assert_eq!(huge.square().sqrt().to_f64(), 1e300);
        assert_eq!(huge.square().to_f64(), f64::INFINITY);
        assert_eq!((Exact::from(1) / Exact::from(3)).to_f64(), 1.0 / 3.0);
    }

    #[test]
    fn admits_only_what_is_close() {
        let one = Exact::from(1);
        assert!(one.admits(1.000_000_5_f32, 1e-6, &one));
        for wrong in [1.000_002, f32::NAN, f32::INFINITY] {
            assert!(!one.admits(wrong, 1e-6, &one));
        }
    }
}
