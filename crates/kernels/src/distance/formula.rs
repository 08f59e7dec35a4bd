//! A distance with its parameters settled.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::custom::Custom;
use super::points::Exact;
use super::{Distance, Metric, estimate};

/// A checked [`Distance`] in its simplest form, for rows of one width.
pub struct Formula {
    /// Minkowski distances of order 1, 2 and infinity go by their own names here.
    pub metric: Metric,
    pub(super) custom: Option<Arc<Custom>>,
    /// The coordinates in a row.
    pub width: usize,
    /// The power that differences are raised to.
    pub p: f64,
    /// Scaled to a largest of about 1 where the metric ignores their scale.
    pub weights: Option<Vec<f64>>,
    /// What each difference is divided by first.
    pub deviations: Option<Vec<f64>>,
    /// The matrix of the Mahalanobis form, row-major.
    pub matrix: Option<Arc<[f64]>>,
}

impl Formula {
    /// The formula of a `distance` that has passed [`Distance::check`], with nothing estimated.
    pub fn new(distance: &Distance, width: usize) -> Self {
        use Metric::*;
        let (metric, p) = match (distance.metric, distance.p.unwrap_or(2.0)) {
            (Minkowski, 1.0) | (Cityblock, _) => (Cityblock, 1.0),
            (Minkowski, 2.0) => (Euclidean, 2.0),
            (Minkowski, f64::INFINITY) | (Chebyshev, _) => (Chebyshev, 1.0),
            (metric @ (Canberra | BrayCurtis), _) => (metric, 1.0),
            other => other,
        };
        let weights = distance.weights.as_deref().map(|weights| {
            let largest = weights.iter().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
            let unit = match metric {
                Euclidean | SqEuclidean | Cityblock | Chebyshev | Minkowski | Canberra => 1.0,
                _ => largest.log2().floor().min(1023.0).exp2(),
            };
            weights.iter().map(|weight| weight / unit).collect()
        });
        let deviations =
            distance.variances.as_deref().map(|v| v.iter().map(|v| v.sqrt()).collect());
        let (custom, matrix) = (distance.custom.clone(), distance.inverse_covariance.clone());
        Self { metric, custom, width, p, weights, deviations, matrix }
    }

    /// As [`new`](Self::new), estimating a missing `V` or `VI` from all the rows of `samples`.
    pub(super) fn fitted(cx: &Cx<'_>, distance: &Distance, samples: &[Exact<'_>]) -> Result<Self> {
        let mut formula = Self::new(distance, samples[0].table.width());
        if formula.metric == Metric::SEuclidean && formula.deviations.is_none() {
            formula.deviations = Some(estimate::deviations(cx, samples)?);
        } else if formula.metric == Metric::Mahalanobis && formula.matrix.is_none() {
            let (deviations, matrix) = estimate::inverse_correlation(cx, samples)?;
            (formula.deviations, formula.matrix) = (Some(deviations), Some(matrix));
        }
        Ok(formula)
    }

    /// The sum of the weights, or the width without them.
    pub fn total_weight(&self) -> f64 {
        self.weights.as_deref().map_or(self.width as f64, super::careful::total)
    }

    /// Whether rows of zeros and ones are worth telling from others, given this many `queries`.
    pub(super) fn gains_from_bits(&self, queries: usize) -> bool {
        self.metric == Metric::Hamming
            && self.weights.is_none()
            && self.width >= 16
            && queries >= 16
    }

    /// Whether rounding each coordinate to `f64` keeps the distance as accurate as promised.
    pub(super) fn tolerates_rounding(&self) -> bool {
        use Metric::*;
        self.custom.is_some()
            || matches!(self.metric, Cosine | Hellinger | JensenShannon | InnerProduct)
            || matches!(self.metric, Jaccard | Dice | RussellRao | RogersTanimoto)
            || matches!(self.metric, SokalSneath | Yule)
    }

    /// Whether swapping the two rows leaves the distance alone.
    pub(super) fn is_symmetric(&self) -> bool {
        self.custom.is_none() && self.metric != Metric::KlDivergence
    }

    /// Whether the distance is sure to be 0 or more, or else NaN.
    pub(super) fn is_never_negative(&self) -> bool {
        self.is_symmetric() && self.metric != Metric::InnerProduct
    }
}
