//! The weight, mean and squared deviations of some values, which merge with those of others.

use bytemuck::{Pod, Zeroable};

use crate::reduce::extended::Extended;

/// The count (or total weight), mean and variance of the values seen so far.
///
/// It is [`WORDS`](Self::WORDS) `f64`s in memory, all zero for no values. Merging loses no digits
/// far from the origin, and the squares neither overflow nor underflow.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    pub(super) weight: Extended,
    pub(super) mean: Extended,
    /// The weighted sum of the squared deviations from the mean.
    pub(super) squares: Extended,
}

impl Moments {
    /// Its size in `f64`s.
    pub const WORDS: usize = size_of::<Self>() / size_of::<f64>();

    /// Takes in the values that `other` has seen.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        // Stepping from the heavier mean keeps the step's rounding error below the spread.
        let (heavy, light) =
            if other.weight.exceeds(self.weight) { (*other, *self) } else { (*self, *other) };
        let (weight, squares) = (heavy.weight + light.weight, heavy.squares + light.squares);
        let gap = light.mean + -heavy.mean;
        *self = if !gap.is_finite() {
            Self { weight, mean: heavy.mean + light.mean, squares: f64::NAN.into() }
        } else if light.weight.is_zero() || gap.is_zero() {
            Self { weight, mean: heavy.mean, squares }
        } else {
            let step = gap * (light.weight / weight);
            Self { weight, mean: heavy.mean + step, squares: squares + gap * heavy.weight * step }
        };
    }

    /// How many values there were, or the sum of their weights.
    #[inline(always)]
    pub fn count(&self) -> f64 {
        self.weight.to_f64()
    }

    /// The mean, which is NaN for no values.
    #[inline(always)]
    pub fn mean(&self) -> f64 {
        if self.weight.is_zero() { f64::NAN } else { self.mean.to_f64() }
    }

    /// The variance with `count - ddof` degrees of freedom, which is NaN if there are none.
    #[inline(always)]
    pub fn var(&self, ddof: f64) -> f64 {
        self.variance(ddof).to_f64()
    }

    /// The square root of [`var`](Self::var), even where that would overflow or underflow.
    #[inline(always)]
    pub fn std(&self, ddof: f64) -> f64 {
        self.variance(ddof).sqrt()
    }

    /// The weight, and the squares about `centre` or the mean, of real values or of complex ones' two parts.
    pub(in crate::reduce) fn about(parts: &[Self], centre: Option<[Extended; 2]>) -> Self {
        let mut whole = Self { weight: parts[0].weight, ..Self::default() };
        for (number, part) in parts.iter().enumerate() {
            let gap = centre.map_or(Extended::default(), |centre| part.mean + -centre[number]);
            whole.squares = whole.squares + part.squares + gap * gap * part.weight;
        }
        whole
    }

    #[inline(always)]
    fn variance(&self, ddof: f64) -> Extended {
        let freedom = if ddof == 0.0 { self.weight } else { self.weight + (-ddof).into() };
        if freedom.is_positive() && self.weight.is_positive() {
            self.squares / freedom
        } else {
            f64::NAN.into()
        }
    }
}
