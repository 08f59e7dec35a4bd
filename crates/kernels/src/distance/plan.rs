//! Chooses the preparation and the kernel that compute a formula.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::booleans::{Bits, MAX_PACKED, Popcount, WeightedCounts};
use super::bounds::{PowerSum, least_cosine, sum_error, tolerance};
use super::points::Exact;
use super::prepare::Widened;
use super::shift::{Origin, Shifted};
use super::steps::{
    Absolute, BrayCurtis, Canberra, Cubes, Images, JensenShannon, Largest, Mismatches, Power,
    PresentSquares, Products, RelativeEntropy, Squares, Unequal,
};
use super::unit::Unit;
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
    /// The same, and so is any value under this floor.
    RedoUnder(T),
    /// If it is too small, this slower kernel's value replaces it.
    Retry(Arc<dyn Kernel<T>>),
}

/// How far a computed value may be from the careful one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slack {
    pub(super) relative: f64,
    /// The factor on the value's square root.
    pub(super) root: f64,
    pub(super) absolute: f64,
}

/// What a plan may count on, and what it must provide.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    /// Whether the values are only keys to rank by.
    pub(super) ranking: bool,
    /// Whether angles are quicker to take from products than from differences.
    pub(super) by_products: bool,
    /// Whether every coordinate is 0 or 1.
    pub(super) binary: bool,
    /// Whether some coordinate is an integer that `f64` rounds.
    pub(super) rounds: bool,
}

/// How to compute a formula in `T`.
pub(super) struct Plan<T> {
    pub(super) formula: Arc<Formula>,
    pub(super) prepare: Option<Box<dyn Prepare<T>>>,
    /// What is taken from each row, if the rows are too large to be rounded as they are.
    pub(super) origin: Option<Origin>,
    /// Without one, every pair is taken carefully.
    pub(super) kernel: Option<Arc<dyn Kernel<T>>>,
    pub(super) doubt: Doubt<T>,
    /// Without any, a pair's value is the same on every route, and is final.
    pub(super) slack: Option<Slack>,
    /// Whether it gives the squares of the distances, which rank alike and spare the root.
    pub(super) squared: bool,
    /// About how many multiply-adds a coordinate costs.
    effort: usize,
}

pub(super) fn kernel<T: Float, const SUMS: usize>(
    step: impl Step<T, SUMS> + 'static,
    weights: Option<Vec<T>>,
) -> Arc<dyn Kernel<T>> {
    Arc::new(Tiled::new(step, weights))
}

impl<T: Float> Plan<T> {
    /// The plan that takes every pair carefully.
    fn careful(formula: Arc<Formula>) -> Self {
        let effort = 64 * if formula.matrix.is_some() { formula.width / 8 + 1 } else { 1 };
        let (prepare, origin, kernel, slack) = Default::default();
        Self { formula, prepare, origin, kernel, doubt: Doubt::Redo, slack, squared: false, effort }
    }

    /// The plan for rows that lie around `data`.
    #[inline]
    pub(super) fn new(
        cx: &Cx<'_>,
        formula: Arc<Formula>,
        data: &Exact<'_>,
        setting: Setting,
    ) -> Result<Self> {
        if !setting.rounds || formula.tolerates_rounding() {
            return Self::as_rounded(cx, formula, &data.table, setting);
        }
        let Some((origin, floor)) = Origin::new(cx, &formula, data)? else {
            return Ok(Self::careful(formula));
        };
        let plan = Self::as_rounded(cx, formula, &data.table, setting)?;
        if plan.kernel.is_none() {
            return Ok(plan);
        }
        let slack = Some(Slack { relative: 10.0 * tolerance::<T>(), ..Slack::default() });
        Ok(Self { origin: Some(origin), doubt: Doubt::RedoUnder(floor.cast()), slack, ..plan })
    }

    /// The plan that takes the rows as `T` reads them.
    fn as_rounded(
        cx: &Cx<'_>,
        formula: Arc<Formula>,
        data: &Table<'_, f64>,
        Setting { ranking, by_products, binary, rounds }: Setting,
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
        let relative = match metric {
            M::Euclidean | M::SqEuclidean | M::SEuclidean | M::Cityblock => sum_error::<T>(width),
            M::Cosine | M::Correlation | M::InnerProduct => sum_error::<T>(width),
            _ => 10.0 * tolerance::<T>() / p.min(1.0) + width as f64 / 2048.0 * epsilon,
        };
        let least = T::min_positive_value().cast();
        let mut slack = Some(Slack { relative, root: 0.0, absolute: least });
        let (mut doubt, mut squared) = (Doubt::RedoUnlessTame(range), false);
        let mut prepare: Option<Box<dyn Prepare<T>>> = None;

        let (effort, kernel) = match metric {
            M::Euclidean | M::Cityblock | M::Minkowski if width == 1 && weights.is_none() => {
                (2, kernel(Largest, None))
            }
            M::Euclidean | M::SEuclidean | M::SqEuclidean => {
                squared = metric != M::SqEuclidean && ranking && !rounds;
                let root = metric != M::SqEuclidean && !squared;
                let (scale, floor) = (1.0, if root { floor.sqrt() } else { floor });
                match weights {
                    None => (
                        1,
                        kernel(Squares::<false> { scale, most: f64::INFINITY, root, floor }, None),
                    ),
                    some => (
                        2,
                        kernel(Squares::<true> { scale, most: f64::INFINITY, root, floor }, some),
                    ),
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
                    true if p == 3.0 && weights.is_none() => (2, kernel(Cubes { floor }, None)),
                    true => (6, kernel(Power::<true> { p, floor }, weights)),
                    false => (24, kernel(Power::<false> { p, floor }, weights)),
                }
            }
            M::Cosine | M::Correlation => {
                prepare = Some(match weights {
                    None => Box::new(Unit::new(formula.clone())),
                    Some(_) => Box::new(Widened::Normalised(formula.clone())),
                });
                // Rounding a coordinate moves the chord. An error in a row's length hardly does.
                let absolute = 2048.0 * epsilon * epsilon + 1e6 * f64::EPSILON * f64::EPSILON;
                slack = Some(Slack { relative, root: 16.0 * epsilon, absolute });
                // Half the squared chord is the same distance, and keeps its digits near zero.
                let chords = kernel(
                    Squares::<false> { scale: 0.5, most: 2.0, root: false, floor: 0.0 },
                    None,
                );
                doubt = Doubt::Retry(chords.clone());
                let products = Products { cosine: true, floor: least_cosine::<T>() };
                (1, if by_products { kernel(products, None) } else { chords })
            }
            M::Hellinger | M::JensenShannon => {
                prepare = Some(Box::new(Widened::Normalised(formula.clone())));
                slack = Some(Slack { relative, root: 0.0, absolute: 32.0 * epsilon });
                let chords = kernel(
                    Squares::<false> { scale: 0.5, most: f64::INFINITY, root: true, floor: 0.0 },
                    None,
                );
                doubt = Doubt::Retry(chords.clone());
                if metric == M::Hellinger { (1, chords) } else { (32, kernel(JensenShannon, None)) }
            }
            M::Canberra => (8, kernel(Canberra, weights)),
            M::BrayCurtis => (3, kernel(BrayCurtis { floor }, weights)),
            M::Hamming if weights.is_some() || width > MAX_PACKED => {
                (2, kernel(Mismatches { total: formula.total_weight(), one: 1.0 }, weights))
            }
            M::Hamming if !binary => {
                slack = None;
                (2, kernel(Unequal { width: width as f64 }, None))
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
                slack = Some(Slack { relative: relative.max(1e-7), root: 0.0, absolute: least });
                (2, kernel(Images { arc, floor: floor.sqrt() }, None))
            }
        };
        Ok(Self {
            formula,
            prepare,
            origin: None,
            kernel: Some(kernel),
            doubt,
            slack,
            squared,
            effort,
        })
    }

    /// What it gives for a pair at this `distance`.
    #[inline]
    pub(super) fn value(&self, distance: f64) -> T {
        if self.squared { distance * distance } else { distance }.cast()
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

    /// The reader of `rows` less the origin, if there is one.
    #[inline]
    pub(super) fn shifted<'a>(&'a self, rows: &'a Exact<'a>) -> Option<Shifted<'a>> {
        self.origin.as_ref().map(|origin| Shifted { origin, rows })
    }

    /// The raw `table` as the kernel wants it, given its [`shifted`](Self::shifted) reader.
    #[inline]
    pub(super) fn table<'a>(
        &'a self,
        table: &Table<'a, T>,
        shifted: &'a Option<Shifted<'_>>,
    ) -> Table<'a, T> {
        match shifted {
            Some(shifted) => table.recast(shifted),
            None => table.prepared(self.prepare.as_deref()),
        }
    }

    /// The pairs of two [tables](Self::table).
    #[inline]
    pub(super) fn sweep<'a>(&self, cx: &Cx<'_>, x: Table<'a, T>, y: Table<'a, T>) -> Sweep<'a, T> {
        let sweep = Sweep::new(cx, x, y, self.effort);
        let reads_rows = self.kernel.as_ref().is_none_or(|kernel| kernel.reads_rows());
        if reads_rows { sweep } else { sweep.always_packed() }
    }
}
