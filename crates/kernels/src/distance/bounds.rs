//! How accurate a distance must be, and the range in which a plain sum of powers is.

use crate::simd::Float;

/// The error that a distance in `T` may have.
pub(super) fn tolerance<T: Float>() -> f64 {
    if size_of::<T>() == 4 { 1e-5 } else { 1e-12 }
}

/// Twice the relative error, at most, between two ways of summing a short term over a row: in the
/// engine's stages of `T`, and in the careful formula's chains.
pub(super) fn sum_error<T: Float>(width: usize) -> f64 {
    let (staged, careful) = (width.min(160) + width / 2048 + 32, (width / 8).min(512) + 8);
    staged as f64 * T::epsilon().cast::<f64>() + careful as f64 * f64::EPSILON
}

/// The least cosine distance that is taken from a product. Smaller ones keep too few digits.
pub(super) fn least_cosine<T: Float>() -> f64 {
    1024.0 * T::epsilon().cast::<f64>()
}

/// The range of `Σ w |x - y|^p` in a working type.
#[derive(Clone, Copy)]
pub(super) struct PowerSum {
    p: f64,
    /// The weights' extremes, with 1 among them.
    lightest: f64,
    heaviest: f64,
    terms: f64,
    /// The working type's precision, least normal number and largest number.
    epsilon: f64,
    least: f64,
    most: f64,
}

impl PowerSum {
    pub(super) fn new<T: Float>(p: f64, weights: Option<&[f64]>, width: usize) -> Self {
        let counted = weights.unwrap_or_default().iter().filter(|&&weight| weight != 0.0);
        let (lightest, heaviest) = counted.fold((1.0_f64, 1.0_f64), |(low, high), &weight| {
            (low.min(weight), if weight.is_nan() { f64::INFINITY } else { high.max(weight) })
        });
        let [epsilon, least, most] =
            [T::epsilon(), T::min_positive_value(), T::max_value()].map(T::cast::<f64>);
        Self { p, lightest, heaviest, terms: width.max(1) as f64, epsilon, least, most }
    }

    /// Whether the weights are near enough to 1 for their products to stay in range.
    pub(super) fn has_tame_weights(&self) -> bool {
        let spread = (self.heaviest / self.lightest).powi(2);
        spread * spread < self.most
    }

    /// The least sum that underflow in its terms cannot have spoilt.
    pub(super) fn floor(&self) -> f64 {
        2.0 * self.least * self.terms * self.heaviest / self.epsilon
    }

    /// The magnitudes of coordinates for which no term underflows and no sum overflows.
    pub(super) fn tame(&self) -> [f64; 2] {
        let root = |power: f64| match self.p {
            1.0 => power,
            2.0 => power.sqrt(),
            p => power.powf(p.recip()),
        };
        let least_term = 4.0 * self.least * self.terms / self.lightest;
        let largest_term = self.most / (2.0 * self.terms * self.heaviest);
        // Under p = 1 the root itself can leave the range.
        let low = root(least_term).max(root(self.floor().min(1.0)) * f64::from(self.p <= 1.0));
        let high = root(largest_term).min(self.most / root(2.0 * self.terms * self.heaviest));
        [low.max(self.least) * 2.0 / self.epsilon, high.min(self.most) / 4.0]
    }
}
