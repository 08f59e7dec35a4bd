//! Floats with an exponent of their own, which neither overflow nor underflow.

use cubecl::prelude::*;

use super::float::{
    Real, by_type, constant, from_words, high, is_finite, is_zero, level, low, magnitude, quotient,
    two_to,
};
use super::series::{exp2, log2};

/// The exponent of infinity and NaN. Zero has its negative.
const BEYOND: i32 = 1 << 24;

/// `fraction * 2^exponent`. The fraction's magnitude is from 1 up to 2, or is zero, infinite or NaN.
#[derive(CubeType, Clone, Copy)]
pub struct Ranged {
    pub fraction: Real,
    pub exponent: i32,
}

/// `value * 2^exponent`, for a value that is not subnormal.
#[cube]
pub fn joined(value: Real, exponent: i32) -> Ranged {
    let field = (high(value) & 0x7fff_ffff) >> by_type(23, 20) as u32;
    let kept = high(value) & (by_type(0x007f_ffff, 0x000f_ffff) as u32 | 0x8000_0000u32);
    let fraction = from_words(kept | level(0i32), low(value));
    let is_plain = field != 0 && is_finite(value);
    let own = field as i32 - by_type(127, 1023);
    Ranged {
        fraction: select(is_plain, fraction, value),
        exponent: select(is_plain, exponent + own, select(field == 0, -BEYOND, BEYOND)),
    }
}

/// Any value, subnormal ones too.
#[cube]
pub fn ranged(value: Real) -> Ranged {
    let word = high(value);
    let is_small = magnitude(value) < level(by_type(-126, -1022));
    let upper = Real::cast_from(word & 0x7fff_ffff) * two_to(by_type(0, 32));
    let count = upper + Real::cast_from(low(value));
    let lifted = from_words(high(count) | (word & 0x8000_0000u32), low(count));
    joined(select(is_small, lifted, value), select(is_small, by_type(-149, -1074), 0i32))
}

/// `value * 2^exponent`, rounded once.
#[cube]
pub fn scaled(value: Real, exponent: i32) -> Real {
    ranged(value).shifted(exponent).value()
}

#[cube]
impl Ranged {
    pub fn set(&mut self, other: Ranged) {
        self.fraction = other.fraction;
        self.exponent = other.exponent;
    }

    /// The nearest `Real`.
    pub fn value(&self) -> Real {
        let (least, most) = (by_type(-126, -1022), by_type(127, 1023));
        let size = Real::abs(self.fraction);
        let mut result = size * two_to(min(max(self.exponent, least), most + 1));
        if self.exponent < least {
            // A subnormal's words count multiples of the least one.
            let count = Real::round(size * two_to(max(self.exponent + by_type(149, 1074), -2)));
            let upper = Real::floor(count * two_to(by_type(0, -32)));
            let lower = count - upper * two_to(by_type(0, 32));
            result = from_words(u32::cast_from(upper), u32::cast_from(lower));
        }
        from_words(high(result) | (high(self.fraction) & 0x8000_0000u32), low(result))
    }

    /// Times `2^exponent`.
    pub fn shifted(&self, exponent: i32) -> Ranged {
        joined(self.fraction, self.exponent + exponent)
    }

    pub fn size(&self) -> Ranged {
        Ranged { fraction: Real::abs(self.fraction), exponent: self.exponent }
    }

    pub fn plus(&self, other: Ranged) -> Ranged {
        let exponent = max(self.exponent, other.exponent);
        let own = self.fraction * two_to(max(self.exponent - exponent, -120));
        joined(own + other.fraction * two_to(max(other.exponent - exponent, -120)), exponent)
    }

    pub fn minus(&self, other: Ranged) -> Ranged {
        self.plus(Ranged { fraction: -other.fraction, exponent: other.exponent })
    }

    pub fn times(&self, other: Ranged) -> Ranged {
        joined(self.fraction * other.fraction, self.exponent + other.exponent)
    }

    pub fn over(&self, other: Ranged) -> Ranged {
        joined(quotient(self.fraction, other.fraction), self.exponent - other.exponent)
    }

    /// Whether its magnitude is the larger, where neither is NaN.
    pub fn exceeds(&self, other: Ranged) -> bool {
        self.exponent > other.exponent
            || self.exponent == other.exponent
                && Real::abs(self.fraction) > Real::abs(other.fraction)
    }

    /// The square root of its magnitude.
    pub fn root(&self) -> Ranged {
        let even = Real::abs(self.fraction) * two_to(self.exponent & 1);
        joined(select(is_zero(even), even, Real::sqrt(even)), self.exponent >> 1)
    }

    /// Its magnitude to the positive power `coarse + fine`, where `coarse` has few digits.
    pub fn raised(&self, coarse: Real, fine: Real) -> Ranged {
        let size = Real::abs(self.fraction);
        let carry = i32::cast_from(size > constant(std::f64::consts::SQRT_2));
        let doublings = Real::cast_from(self.exponent + carry);
        let (far, near) = (constant(4e6), constant(2e6));
        let exact = min(max(doublings * coarse, -far), far);
        let rest = fma(doublings, fine, log2(size * two_to(-carry)) * (coarse + fine));
        let rest = min(max(rest, -near), near) + (exact - Real::round(exact));
        let exponent = i32::cast_from(Real::round(exact)) + i32::cast_from(Real::round(rest));
        let is_plain = is_finite(size) && !is_zero(size);
        joined(select(is_plain, exp2(rest - Real::round(rest)), size), exponent)
    }
}

/// The fraction and exponent of a finite number on the host. Zero has the exponent 0.
pub fn parts(value: f64) -> (f64, i32) {
    match value.abs() {
        0.0 => (value, 0),
        ..f64::MIN_POSITIVE => {
            let (fraction, exponent) = parts(value * 2_f64.powi(64));
            (fraction, exponent - 64)
        }
        size => {
            let unit = size.to_bits() >> 52;
            (value / f64::from_bits(unit << 52), unit as i32 - 1023)
        }
    }
}
