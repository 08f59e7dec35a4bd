//! How the error that a result may have is shared out.

use std::ops::Range;

use super::rounding::Rounding;

/// Larger tolerances would gain nothing.
const MOST_RTOL: f64 = 0.05;

/// Relative errors in a sum of kernels.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    /// For the terms that are left out or approximated.
    pub truncation: f64,
    rounding: f64,
    /// Whether rounding may grow with the magnitude of the log density.
    grows: bool,
    /// Whether the result is to be `f32`.
    pub single: bool,
}

impl Budget {
    #[inline]
    pub fn new(rtol: f64, single: bool, reflected: bool) -> Self {
        let usual = if single { 1e-5 } else { 1e-12 };
        let total = rtol.clamp(usual, MOST_RTOL);
        let truncation = 0.25 * usual + 0.7 * (total - usual);
        // The direct sum, the images and the images left out each take a third.
        let parts = if reflected { 3.0 } else { 1.0 };
        let (rounding, grows) = (0.93 * (total - truncation), rtol == 0.0 && !reflected);
        Self { truncation: truncation / parts, rounding, grows, single }
    }

    /// The depth, up to `deepest`, whose rounding is hardest to admit. The log density is 0 at `level`.
    ///
    /// Past it the tolerance grows with the depth, and rounding no faster.
    #[inline]
    pub fn hardest(&self, deepest: f64, level: f64) -> f64 {
        if self.grows { deepest.min(level.max(0.0) + 1.0) } else { deepest }
    }

    /// The log densities for which `rounding` is too much, if any. They are 0 at the depth `level`.
    #[inline]
    pub fn doubt(&self, rounding: &Rounding, level: f64) -> Option<Range<f64>> {
        let at_level = rounding.at(0.0, level);
        if !self.grows {
            return Some(f64::NEG_INFINITY..(at_level - self.rounding) / rounding.per_nat());
        }
        let nats = at_level / (self.rounding - rounding.per_nat());
        (nats > 1.0).then_some(-nats..nats)
    }

    /// How far, in bandwidths, a query may be moved unnoticed.
    pub fn slack(&self) -> f64 {
        self.rounding / 8.0
    }

    /// Whether this much rounding is acceptable in such a mean of log densities.
    pub fn admits_mean(&self, rounding: f64, mean: f64) -> bool {
        Self { grows: true, ..*self }.admits(rounding, mean)
    }

    /// Whether this much rounding is acceptable in such a log density.
    #[inline]
    pub fn admits(&self, rounding: f64, log_density: f64) -> bool {
        rounding <= self.rounding * if self.grows { log_density.abs().max(1.0) } else { 1.0 }
    }
}
