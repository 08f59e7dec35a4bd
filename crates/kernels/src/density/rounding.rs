//! How much a rung's arithmetic may err.

use super::Kernel;
use super::rung::{CHAIN, Form, Rung};
use super::scale::Scale;

/// A model of the relative error that rounding leaves in a sum of kernels.
pub(super) struct Rounding {
    kernel: Kernel,
    fixed: f64,
    per_nat: f64,
    per_norm: f64,
    per_length: f64,
}

impl Rounding {
    pub fn new(rung: Rung, kernel: Kernel, scale: &Scale) -> Self {
        let unmapped = Self::unmapped(rung, kernel, scale.sizes.len());
        if rung.raw.is_some() || rung.form == Form::Split {
            return unmapped;
        }
        let mapping = rung.epsilon().max(2.0 * f64::EPSILON * scale.condition());
        // A point's own distance from the centre may be all of its distance from the query.
        let per_nat = unmapped.per_nat + if scale.is_correlated() { mapping } else { 0.0 };
        Self { per_nat, per_length: mapping, ..unmapped }
    }

    /// For exact coordinates, `width` to a point.
    #[inline]
    pub fn unmapped(rung: Rung, kernel: Kernel, width: usize) -> Self {
        let (steps, product) = ((width.min(CHAIN) + width / CHAIN) as f64, rung.form.is_product());
        // Roundings mostly add as a random walk, but drift one way where the coordinates are alike. A
        // product's sum starts from a whole norm, so it is large from the first step.
        let (walk, drift) = match (product, width > CHAIN) {
            (true, true) => (0.6, 1.0),
            (true, false) => (0.6, 0.4),
            (false, _) => (0.3, 0.125),
        };
        let per_nat = rung.epsilon() * (1.0 + walk * (steps + 3.0).sqrt()).max(drift * steps);
        Self {
            kernel,
            fixed: if rung.single { 8e-7 } else { 6e-14 },
            per_nat,
            per_norm: match rung.form {
                // Its factors are larger where two axes go against each other.
                Form::Winograd => 1.5 * per_nat,
                Form::Product => per_nat,
                _ => 0.0,
            },
            per_length: 0.0,
        }
    }

    /// Whether the distance from the centre matters.
    pub fn needs_norms(&self) -> bool {
        self.per_norm > 0.0 || self.per_length > 0.0
    }

    /// The error for each nat of the terms' exponents.
    #[inline]
    pub fn per_nat(&self) -> f64 {
        self.per_nat
    }

    /// At a squared distance `norm` from the data's centre, where the mean term is `exp(-depth)`.
    #[inline]
    pub fn at(&self, norm: f64, depth: f64) -> f64 {
        let nats = if self.kernel.is_compact() { 1.0 } else { depth };
        let error = self.fixed + self.per_nat * nats + self.per_norm * norm;
        if self.per_length == 0.0 {
            return error;
        }
        let squared_steepness = match self.kernel {
            Kernel::Gaussian => 2.0 * depth + 1.0,
            Kernel::Exponential => 1.0,
            _ => 256.0,
        };
        error + self.per_length * (norm * squared_steepness).sqrt()
    }
}
