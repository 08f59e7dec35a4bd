//! A floating-point number that neither overflows nor underflows, and whose sums do not drift.

use std::ops::{Add, Div, Mul, Neg};

use bytemuck::{Pod, Zeroable};

/// Magnitudes from here up have room below them for a rounding error.
const SMALL: f64 = power_of_two(-900);

/// `2^exponent`, for an exponent in the normal range.
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `value * 2^exponent`, in steps that `f64` can hold.
fn scale(mut value: f64, exponent: f64) -> f64 {
    let mut remaining = (exponent as i32).clamp(-3000, 3000);
    while remaining != 0 {
        let step = remaining.clamp(-1000, 1000);
        value *= power_of_two(step);
        remaining -= step;
    }
    value
}

/// The rounded sum and its rounding error.
#[inline(always)]
pub(crate) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// `(high + low) * 2^exponent`. Sums keep about 106 bits, products and quotients 53.
///
/// The exponent is 0 for all but extreme magnitudes, so the usual operation is a few instructions.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Extended {
    high: f64,
    low: f64,
    exponent: f64,
}

impl From<f64> for Extended {
    #[inline(always)]
    fn from(high: f64) -> Self {
        Self { high, low: 0.0, exponent: 0.0 }
    }
}

impl Extended {
    /// `a + b` without rounding. The sum must be finite.
    #[inline(always)]
    pub fn sum_of(a: f64, b: f64) -> Self {
        let (high, low) = two_sum(a, b);
        Self { high, low, exponent: 0.0 }
    }

    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.high == 0.0
    }

    #[inline(always)]
    pub fn is_finite(self) -> bool {
        self.high.is_finite()
    }

    #[inline(always)]
    pub fn is_positive(self) -> bool {
        self.high > 0.0
    }

    #[inline(always)]
    pub fn exceeds(self, other: Self) -> bool {
        if self.exponent == other.exponent {
            return self.high > other.high;
        }
        self.rarely(-other, Self::add_rescaled).is_positive()
    }

    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        if self.exponent == 0.0 { self.high } else { scale(self.high, self.exponent) }
    }

    #[inline(always)]
    pub fn sqrt(self) -> f64 {
        if self.exponent == 0.0 {
            return self.high.sqrt();
        }
        let half = (self.exponent / 2.0).floor();
        scale(scale(self.high, self.exponent - 2.0 * half).sqrt(), half)
    }

    /// This times `2^exponent`.
    pub fn scaled(self, exponent: i32) -> Self {
        Self { exponent: self.exponent + f64::from(exponent), ..self }.plain()
    }

    fn is_special(self) -> bool {
        self.is_zero() || !self.is_finite()
    }

    /// The same number under another exponent.
    fn at(self, exponent: f64) -> Self {
        let shift = self.exponent - exponent;
        Self { high: scale(self.high, shift), low: scale(self.low, shift), exponent }
    }

    /// The same number with `high` between 2^-52 and 2.
    fn normalised(self) -> Self {
        let biased = (self.high.to_bits() >> 52 & 0x7ff) as f64;
        self.at(self.exponent + biased - 1023.0)
    }

    /// The same number with exponent 0, if that loses nothing.
    fn plain(self) -> Self {
        let plain = self.at(0.0);
        if self.is_special() || is_roomy(plain.high) { plain } else { self }
    }

    #[inline(always)]
    fn add_aligned(self, other: Self) -> Self {
        let (sum, error) = two_sum(self.high, other.high);
        let (high, low) = two_sum(sum, error + (self.low + other.low));
        Self { high, low, exponent: self.exponent }
    }

    /// Gives what the seldom needed `rare` does. Passing it each field as a number of its own lets
    /// the usual path stay in registers.
    #[inline(always)]
    fn rarely(self, other: Self, rare: fn(Self, Self) -> Self) -> Self {
        #[cold]
        #[inline(never)]
        fn call(
            rare: fn(Extended, Extended) -> Extended,
            a: (f64, f64),
            b: (f64, f64),
            exponents: (f64, f64),
        ) -> [f64; 3] {
            let join = |(high, low), exponent| Extended { high, low, exponent };
            bytemuck::cast(rare(join(a, exponents.0), join(b, exponents.1)))
        }
        let exponents = (self.exponent, other.exponent);
        let [high, low, exponent] =
            call(rare, (self.high, self.low), (other.high, other.low), exponents);
        Self { high, low, exponent }
    }

    #[cold]
    fn add_rescaled(self, other: Self) -> Self {
        if !self.is_finite() || !other.is_finite() {
            return Self::from(self.high + other.high);
        }
        if self.is_zero() || other.is_zero() {
            return if self.is_zero() { other } else { self };
        }
        let (a, b) = (self.normalised(), other.normalised());
        let exponent = a.exponent.max(b.exponent);
        a.at(exponent).add_aligned(b.at(exponent)).plain()
    }

    /// The product, or else the quotient, where `f64` alone gave a doubtful one.
    fn multiply_rescaled<const PRODUCT: bool>(self, other: Self) -> Self {
        let rough = |a: Self, b: Self| if PRODUCT { a.high * b.high } else { a.high / b.high };
        if self.is_special() || other.is_special() {
            return Self::from(rough(self, other));
        }
        let (a, b) = (self.normalised(), other.normalised());
        let exponent = if PRODUCT { a.exponent + b.exponent } else { a.exponent - b.exponent };
        Self { high: rough(a, b), low: 0.0, exponent }.plain()
    }

    #[inline(always)]
    fn multiplied<const PRODUCT: bool>(self, other: Self, high: f64) -> Self {
        if is_roomy(high) && self.exponent == 0.0 && other.exponent == 0.0 {
            return Self::from(high);
        }
        self.rarely(other, Self::multiply_rescaled::<PRODUCT>)
    }
}

#[inline(always)]
fn is_roomy(value: f64) -> bool {
    (SMALL..f64::INFINITY).contains(&value.abs())
}

impl Add for Extended {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = self.add_aligned(other);
        if self.exponent == other.exponent && sum.is_finite() {
            sum
        } else {
            self.rarely(other, Self::add_rescaled)
        }
    }
}

impl Neg for Extended {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low, ..self }
    }
}

impl Mul for Extended {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.multiplied::<true>(other, self.high * other.high)
    }
}

impl Div for Extended {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        self.multiplied::<false>(other, self.high / other.high)
    }
}
