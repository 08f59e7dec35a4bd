//! Chooses the preparation and the kernel that compute a formula.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::booleans::{Bits, MAX_PACKED, Popcount, WeightedCounts};
use super::bounds::{PowerSum, tolerance};
use super::prepare::Widened;
use super::steps::{
    Absolute, BrayCurtis, Canberra, Cubes, Images, JensenShannon, Largest, Mismatches, Power,
    PresentSquares, Products, RelativeEntropy, Squares,
};
use super::{Formula, Metric};
use crate::Element;
use crate::pair::{Kernel, Prepare, Step, Sweep, Table, Tiled};
use crate::simd::Float;

/// Under this order, the root of a Minkowski distance magnifies the fast form's errors too much.
pub(super) const LEAST_FAST_P: f64 = 0.25;

/// What becomes of a value that the kernel does not trust.
pub(super) enum Doubt<T> {
    /// It is redone carefully.
    Redo,
    /// The same, unless the rows' coordinates are all [tame](PowerSum::tame).
    RedoUnlessTame(PowerSum),
    /// If it is too small, this slower kernel's value replaces it.
    Retry(Arc<dyn Kernel<T>>),
}

/// How far a computed value may be from the careful one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slack {
    pub(super) relative: f64,
    pub(super) absolute: f64,
}

/// What a plan may count on, and what it must provide.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    /// Whether small values must be told apart.
    pub(super) ranking: bool,
    /// Whether every coordinate is 0 or 1.
    pub(super) binary: bool,
}

/// How to compute a formula in `T`.
pub(super) struct Plan<T> {
    pub(super) formula: Arc<Formula>,
    pub(super) prepare: Option<Box<dyn Prepare<T>>>,
    /// Without one, every pair is taken carefully.
    pub(super) kernel: Option<Arc<dyn Kernel<T>>>,
    pub(super) doubt: Doubt<T>,
    /// Without any, a pair's value is the same on every route, and is final.
    pub(super) slack: Option<Slack>,
    /// About how many multiply-adds a coordinate costs.
    effort: usize,
}

fn kernel<T: Float, const SUMS: usize>(
    step: impl Step<T, SUMS> + 'static,
    weights: Option<Vec<T>>,
) -> Arc<dyn Kernel<T>> {
    Arc::new(Tiled::new(step, weights))
}

impl<T: Float> Plan<T> {
    /// The plan that takes every pair carefully.
    pub(super) fn careful(formula: Arc<Formula>) -> Self {
        let effort = 64 * if formula.matrix.is_some() { formula.width / 8 + 1 } else { 1 };
        Self { formula, prepare: None, kernel: None, doubt: Doubt::Redo, slack: None, effort }
    }

    /// The plan for rows that lie around `data`.
    pub(super) fn new(
        cx: &Cx<'_>,
        formula: Arc<Formula>,
        data: &Table<'_, f64>,
        Setting { ranking, binary }: Setting,
    ) -> Result<Self> {
        use Metric as M;
        if let Some(custom) = &formula.custom {
            return Ok(Self { kernel: custom.kernel(), effort: 4, ..Self::careful(formula) });
        }
        let (metric, p, width) = (formula.metric, formula.p, formula.width);
        let inverse_variances: Option<Vec<_>> =
            (formula.deviations.as_ref()).filter(|_| metric == M::SEuclidean).map(|all| {
                all.iter().map(|one| one.powi(-2).max(f64::MIN_POSITIVE) + 0.0 * one).collect()
            });
        let weights = inverse_variances.as_deref().or(formula.weights.as_deref());
        let range = PowerSum::new::<T>(p, weights, width);
        let weighs_in_step = !matches!(metric, M::Cosine | M::Correlation | M::Chebyshev);
        if width == 0 || p < LEAST_FAST_P || weighs_in_step && !range.has_tame_weights() {
            return Ok(Self::careful(formula));
        }
        let weights: Option<Vec<T>> = weights.map(|all| all.iter().map(|one| one.cast()).collect());
        let (floor, epsilon) = (range.floor(), T::epsilon().cast::<f64>());
        let relative = 10.0 * tolerance::<T>() / p.min(1.0) + width as f64 / 2048.0 * epsilon;
        let least = T::min_positive_value().cast();
        let mut slack = Some(Slack { relative, absolute: least });
        let mut doubt = Doubt::RedoUnlessTame(range);
        let mut prepare: Option<Box<dyn Prepare<T>>> = None;

        let (effort, kernel) = match metric {
            M::Euclidean | M::SEuclidean | M::SqEuclidean => {
                let root = metric != M::SqEuclidean;
                let (scale, floor) = (1.0, if root { floor.sqrt() } else { floor });
                match weights {
                    None => (1, kernel(Squares::<false> { scale, root, floor }, None)),
                    some => (2, kernel(Squares::<true> { scale, root, floor }, some)),
                }
            }
            M::Cityblock => (2, kernel(Absolute { floor }, weights)),
            M::Chebyshev => {
                slack = None;
                prepare = weights.map(|_| Box::new(Widened::Masked(formula.clone())) as _);
                (2, kernel(Largest, None))
            }
            M::Minkowski => {
                let floor = floor.powf(p.recip()).max(least);
                match p < 8.0 && (2.0 * p).fract() == 0.0 {
                    true if p == 3.0 => (3, kernel(Cubes { floor }, weights)),
                    true => (6, kernel(Power::<true> { p, floor }, weights)),
                    false => (24, kernel(Power::<false> { p, floor }, weights)),
                }
            }
            M::Cosine | M::Correlation => {
                prepare = Some(Box::new(Widened::Normalised(formula.clone())));
                slack = Some(Slack { relative, absolute: 256.0 * epsilon * epsilon / relative });
                // Half the squared chord is the same distance, and keeps its digits near zero.
                let chords = kernel(Squares::<false> { scale: 0.5, root: false, floor: 0.0 }, None);
                doubt = Doubt::Retry(chords.clone());
                let products = Products { cosine: true, floor: 1024.0 * epsilon };
                (1, if ranking { chords } else { kernel(products, None) })
            }
            M::Hellinger | M::JensenShannon => {
                prepare = Some(Box::new(Widened::Normalised(formula.clone())));
                slack = Some(Slack { relative, absolute: 32.0 * epsilon });
                let chords = kernel(Squares::<false> { scale: 0.5, root: true, floor: 0.0 }, None);
                doubt = Doubt::Retry(chords.clone());
                if metric == M::Hellinger { (1, chords) } else { (32, kernel(JensenShannon, None)) }
            }
            M::Canberra => (8, kernel(Canberra, weights)),
            M::BrayCurtis => (3, kernel(BrayCurtis { floor }, weights)),
            M::Hamming if !binary => {
                slack = slack.filter(|_| weights.is_some() || width > MAX_PACKED);
                (2, kernel(Mismatches { total: formula.total_weight(), one: 1.0 }, weights))
            }
            M::Hamming
            | M::Jaccard
            | M::Dice
            | M::RussellRao
            | M::RogersTanimoto
            | M::SokalSneath
            | M::Yule => {
                if weights.is_some() || width > MAX_PACKED {
                    (4, kernel(WeightedCounts(metric), weights))
                } else {
                    (slack, prepare) = (None, Some(Box::new(Bits) as _));
                    (2, kernel(Popcount { metric, width: width as f64 }, None))
                }
            }
            M::KlDivergence => (24, kernel(RelativeEntropy { floor }, None)),
            M::InnerProduct => (1, kernel(Products { cosine: false, floor }, None)),
            M::NanEuclidean => {
                let width = width as f64;
                (3, kernel(PresentSquares { width, floor: (floor * width).sqrt() }, None))
            }
            M::Mahalanobis | M::Haversine => {
                let arc = metric == M::Haversine;
                let images = match arc {
                    true => Some(Widened::spatial(cx, data)?),
                    false => Widened::whitened(cx, &formula, data)?,
                };
                let Some(images) = images else { return Ok(Self::careful(formula)) };
                (prepare, doubt) = (Some(Box::new(images) as _), Doubt::Redo);
                // The careful form itself loses digits to an ill-conditioned matrix.
                slack = Some(Slack { relative: relative.max(1e-7), absolute: least });
                (2, kernel(Images { arc, floor: floor.sqrt() }, None))
            }
        };
        Ok(Self { formula, prepare, kernel: Some(kernel), doubt, slack, effort })
    }

    /// For a metric that is a norm of the prepared rows' differences, the factor on each of them.
    pub(super) fn scales(&self, width: usize) -> Vec<f64> {
        let Formula { deviations, weights, p, .. } = &*self.formula;
        match (&self.prepare, deviations, weights) {
            (None, Some(deviations), _) => deviations.iter().map(|one| one.recip()).collect(),
            (None, _, Some(weights)) => weights.iter().map(|one| one.powf(p.recip())).collect(),
            _ => vec![1.0; width],
        }
    }

    /// The pairs of two raw tables, as the kernel wants them.
    pub(super) fn sweep<'a>(
        &'a self,
        cx: &Cx<'_>,
        x: Table<'a, T>,
        y: Table<'a, T>,
    ) -> Sweep<'a, T> {
        let prepare = self.prepare.as_deref();
        let sweep = Sweep::new(cx, x.prepared(prepare), y.prepared(prepare), self.effort);
        // Nothing is known of a custom metric's rounding, so it must not vary with the route.
        if self.formula.custom.is_some() { sweep.always_packed() } else { sweep }
    }
}
