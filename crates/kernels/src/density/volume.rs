//! A product of many factors whose logarithm is right to the last place of 1, however large it is.

use std::f64::consts::{LN_2, TAU};

use num_traits::Float;

use super::twofold::{product, quotient};
use crate::reduce::{Extended, two_sum};

/// What rounding takes from `2π` and from `ln 2`.
const TAU_REST: f64 = 2.449_293_598_294_706_4e-16;
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;

/// `(1 + excess) mantissa 2^exponent`, where the mantissa is from 1 to 2 and the excess is tiny.
#[derive(Clone, Copy)]
pub(super) struct Volume {
    mantissa: f64,
    excess: f64,
    exponent: i64,
}

impl Volume {
    pub const ONE: Self = Self { mantissa: 1.0, excess: 0.0, exponent: 0 };

    /// `factor` is positive and finite.
    pub fn times(self, factor: f64) -> Self {
        let (whole, exponent, _) = factor.integer_decode();
        let [product, lost] = product(self.mantissa, whole as f64);
        let (whole, more, _) = product.integer_decode();
        Self {
            mantissa: whole as f64 * f64::EPSILON,
            excess: self.excess + lost / product,
            exponent: self.exponent + i64::from(exponent + more + 52),
        }
    }

    /// As [`times`](Self::times), for a factor in two parts.
    pub fn times_both(self, [high, low]: [f64; 2]) -> Self {
        Self { excess: self.excess + low / high, ..self }.times(high)
    }

    /// This times `2π numerator / denominator`.
    pub fn turned(self, numerator: usize, denominator: usize) -> Self {
        self.times_both(quotient([TAU, TAU_REST], [denominator as f64, 0.0]))
            .times(numerator as f64)
    }

    pub fn ln(self) -> Extended {
        let exponent = self.exponent as f64;
        let [high, lost] = product(exponent, LN_2);
        let (high, low) = two_sum(high, self.mantissa.ln());
        Extended::sum_of(high, low + lost + exponent * LN_2_REST + self.excess)
    }
}
