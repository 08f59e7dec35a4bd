//! Pairs of floats whose sums have twice the digits. They count on no fused multiply-add.

use cubecl::prelude::*;

use super::float::{Real, by_type, from_words, high, low, opaque};
use crate::number::two_sum;

/// `high + low`, where `low` is about as small as the rounding of `high`.
#[derive(CubeType, Clone, Copy)]
pub struct Twofold {
    pub high: Real,
    pub low: Real,
}

/// The exact sum.
#[cube]
pub fn sum_of(a: Real, b: Real) -> Twofold {
    let (high, low) = two_sum(a, b);
    Twofold { high, low }
}

/// The first half of the digits.
#[cube]
fn leading(value: Real) -> Real {
    from_words(high(value) & by_type(-4096, -1) as u32, low(value) & 0xf800_0000u32)
}

#[cube]
impl Twofold {
    pub fn set(&mut self, other: Twofold) {
        self.high = other.high;
        self.low = other.low;
    }

    pub fn plus(&self, other: Twofold) -> Twofold {
        let sum = sum_of(self.high, other.high);
        sum_of(sum.high, sum.low + (self.low + other.low))
    }

    pub fn minus(&self, other: Twofold) -> Twofold {
        self.plus(Twofold { high: -other.high, low: -other.low })
    }

    pub fn times(&self, other: Twofold) -> Twofold {
        let (a, b) = (leading(self.high), leading(other.high));
        let (a_rest, b_rest) = (opaque(self.high - a), opaque(other.high - b));
        let product = opaque(self.high * other.high);
        let lost =
            opaque(opaque(opaque(a * b - product) + a * b_rest) + a_rest * b) + a_rest * b_rest;
        Twofold { high: product, low: lost + (self.high * other.low + self.low * other.high) }
    }
}

/// A sum of two numbers on the host, as one that `f32` holds, or else `f64`, and the rest.
pub fn rounded([high, low]: [f64; 2], single: bool) -> [f64; 2] {
    let kept = if single { f64::from(high as f32) } else { high };
    [kept, if kept.is_finite() { high - kept + low } else { 0.0 }]
}
