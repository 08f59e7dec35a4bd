//! Chooses the folds and the finish of a formula, and prepares rows for them.

use std::ops::Range;

use quernel_queue::Result;

use super::finish::{Angle, Counted, Covered, Finish, Plain, Summed, Tags};
use super::fold::{Fold, LANES};
use super::rows::{Row, resize};
use super::terms::{First, Gaps, Missing, Overlap, Products};
use super::union::Columns;
use crate::distance::bounds::PowerSum;
use crate::distance::careful::{is_normalised, normalise, total, update};
use crate::distance::fused::{ORDINARY, squared_length};
use crate::distance::plan::LEAST_FAST_P;
use crate::distance::steps::{
    Absolute, BrayCurtis, Canberra, JensenShannon, Largest, Mismatches, Power, PresentSquares,
    RelativeEntropy, Squares,
};
use crate::distance::{Formula, Metric};
use crate::pair::Step;
use crate::simd::Level;

/// The most terms that one running sum takes in, so that rounding hardly grows with the entries.
pub(super) const CHAIN: usize = 512;
/// The roundings in a pair's sum beside those of its shared columns: own sums, and each term's.
const ROUNDINGS: f64 = 96.0;
/// The same, where a term is a power taken by logarithm.
const POWER_ROUNDINGS: f64 = 1200.0;
/// Products of magnitudes between these neither underflow nor overflow, even in a sum.
const TAME: Range<f64> = 1e-140..1e140;

/// What a row's tags mean.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Its own sums are the folds' over its entries.
    Sums,
    /// It is scaled to unit length.
    Unit,
    /// Its values are ones.
    Truths,
    /// It has no own sums, and is taken carefully unless its values are tame.
    Tame,
}

/// How to compute a formula on sparse rows.
pub(super) struct Recipe {
    pub(super) folds: Vec<Box<dyn Fold>>,
    pub(super) finish: Box<dyn Finish>,
    kind: Kind,
    /// The inverse variances of a standardised distance, which stand in for weights.
    precisions: Option<Vec<f64>>,
    /// The error that a sum may have, in roundings. Exact counts have no limit.
    allowance: f64,
    roundings: f64,
    /// The least sum that underflow cannot have spoilt.
    floor: f64,
}

/// Some rows as the folds want them, and the memory to make them so.
pub(super) struct Prepared {
    pub(super) rows: Row,
    /// Where each row ends, and its tags.
    pub(super) ends: Vec<usize>,
    pub(super) tags: Vec<Tags<f64>>,
    /// One for each entry, and some more.
    pub(super) weights: Vec<f64>,
    short: Formula,
    work: [Vec<f64>; 2],
}

impl Prepared {
    pub(super) fn new(columns: &Columns) -> Self {
        let (rows, ends, tags, weights, work) = Default::default();
        Self { rows, ends, tags, weights, short: columns.blank(), work }
    }
}

/// The entries of each row, given where they end.
#[inline]
pub(super) fn spans(ends: &[usize]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    ends.iter().map(move |&end| std::mem::replace(&mut start, end)..end)
}

type Parts = (Kind, Vec<Box<dyn Fold>>, Box<dyn Finish>);

fn summed<P: Step<f64> + 'static>(step: impl Fn() -> P) -> Parts {
    (Kind::Sums, vec![Box::new(First(step()))], Box::new(Summed { step: step(), count: None }))
}

impl Recipe {
    /// The recipe for results with a relative `tolerance`, unless every pair needs care.
    pub(super) fn new(columns: &Columns, tolerance: f64) -> Option<Self> {
        use Metric as M;
        let Formula { metric, width, p, weights, deviations, .. } = &columns.formula;
        let (metric, p, total) = (*metric, *p, columns.total_weight);
        let precision = |deviation: &f64| deviation.powi(-2).max(f64::MIN_POSITIVE);
        let precisions: Option<Vec<_>> =
            deviations.as_ref().map(|all| all.iter().map(precision).collect());
        let range = PowerSum::new::<f64>(p, precisions.as_deref().or(weights.as_deref()), *width);
        let weighs = !matches!(metric, M::Cosine | M::Correlation | M::Chebyshev);
        if columns.has_flat() || p < LEAST_FAST_P || weighs && !range.has_tame_weights() {
            return None;
        }
        let (floor, mut roundings) = (range.floor(), ROUNDINGS);
        let mut allowance = tolerance / (f64::EPSILON / 2.0);
        let squares = |root| Squares::<true> { scale: 1.0, most: f64::INFINITY, root, floor };
        let (kind, folds, finish): Parts = match metric {
            M::Euclidean | M::SEuclidean | M::SqEuclidean => {
                let step = squares(metric != M::SqEuclidean);
                (Kind::Sums, vec![Box::new(squares(false))], Box::new(Summed { step, count: None }))
            }
            M::Cityblock => {
                let finish = Summed { step: Absolute { floor }, count: None };
                (Kind::Sums, vec![Box::new(Gaps { sign: 1.0 })], Box::new(finish))
            }
            M::BrayCurtis => {
                allowance /= 2.0;
                let finish = Summed { step: BrayCurtis { floor }, count: None };
                let folds = [1.0, -1.0].map(|sign| Box::new(Gaps { sign }) as _);
                (Kind::Sums, folds.into(), Box::new(finish))
            }
            M::Minkowski => {
                allowance *= p;
                if p < 8.0 && (2.0 * p).fract() == 0.0 {
                    summed(|| Power::<true> { p, floor })
                } else {
                    roundings = POWER_ROUNDINGS + 8.0 * p;
                    summed(|| Power::<false> { p, floor })
                }
            }
            M::Canberra => summed(|| Canberra),
            M::Hamming => summed(|| Mismatches { total, one: 1.0 }),
            M::JensenShannon => summed(|| JensenShannon),
            M::NanEuclidean => {
                let step = || PresentSquares { width: total, floor };
                let finish = Summed { step: step(), count: Some(total) };
                (Kind::Sums, vec![Box::new(First(step())), Box::new(Missing)], Box::new(finish))
            }
            M::Cosine | M::Correlation | M::Hellinger => {
                let root = metric == M::Hellinger;
                (Kind::Unit, vec![Box::new(Products)], Box::new(Angle { root }))
            }
            M::Jaccard | M::Dice | M::RussellRao | M::RogersTanimoto | M::SokalSneath | M::Yule => {
                allowance /= 4.0;
                (Kind::Truths, vec![Box::new(Products)], Box::new(Counted { metric, total }))
            }
            M::InnerProduct => (Kind::Tame, vec![Box::new(Products)], Box::new(Plain)),
            M::Chebyshev => (Kind::Tame, vec![Box::new(Largest)], Box::new(Plain)),
            M::KlDivergence => {
                let folds: Vec<Box<dyn Fold>> =
                    vec![Box::new(RelativeEntropy { floor }), Box::new(Overlap)];
                (Kind::Tame, folds, Box::new(Covered))
            }
            M::Mahalanobis | M::Haversine => return None,
        };
        let is_exact = weights.is_none() && (kind == Kind::Truths || metric == M::Hamming);
        let (allowance, floor) = if is_exact { (f64::INFINITY, 0.0) } else { (allowance, floor) };
        Some(Self { folds, finish, kind, precisions, allowance, roundings, floor })
    }

    /// The weight of `column` in the folds. A unit row's values hold theirs already.
    #[inline]
    pub(super) fn weight(&self, columns: &Columns, column: usize) -> f64 {
        let weights = self.precisions.as_ref().or(columns.formula.weights.as_ref());
        weights.filter(|_| self.kind != Kind::Unit).map_or(1.0, |weights| weights[column])
    }

    /// Scales the rows that have just been read, and gives them weights and the start of tags.
    ///
    /// A row that is `full` comes alone, has every column and keeps its zeros, as did the last.
    pub(super) fn prepare(
        &self,
        columns: &Columns,
        prepared: &mut Prepared,
        full: bool,
    ) -> Result<()> {
        let Prepared { rows, ends, tags, weights, short, work } = prepared;
        let Formula { metric, weights: given, .. } = &columns.formula;
        tags.clear();
        tags.resize(ends.len(), Tags::default());
        for (span, tags) in spans(ends).zip(tags).filter(|_| is_normalised(*metric)) {
            let row = (&rows.columns[span.clone()], &mut rows.values[span.clone()]);
            tags.own[0] = normalise_row(columns, row, full, (short, work))?;
            if tags.own[0].is_nan() {
                tags.bar = f64::NAN;
                rows.values[span].fill(0.0);
            }
        }
        if let (Metric::Chebyshev, Some(weights)) = (metric, given) {
            let entries = rows.values.iter_mut().zip(&rows.columns);
            entries.filter(|(_, at)| weights[**at] == 0.0).for_each(|(value, _)| *value = 0.0);
        } else if self.kind == Kind::Truths {
            rows.values.iter_mut().for_each(|value| *value = f64::from(*value != 0.0));
        }
        if !full {
            rows.drop_zeros(ends);
        }
        let (known, padded) = (weights.len(), rows.columns.len().next_multiple_of(LANES));
        if known < padded {
            resize(weights, padded)?;
            weights[known..].fill(1.0);
        }
        if (given.is_some() || self.precisions.is_some()) && (!full || known == 0) {
            let weighed = weights.iter_mut().zip(&rows.columns);
            weighed.for_each(|(one, &at)| *one = self.weight(columns, at));
        }
        Ok(())
    }

    /// Completes the tags of prepared rows, whose entries in the dense block have been zeroed.
    pub(super) fn tag(
        &self,
        level: Level,
        columns: &Columns,
        prepared: &mut Prepared,
    ) -> Result<()> {
        let Prepared { rows: Row { values, .. }, ends, tags, weights, work: [work, _], .. } =
            prepared;
        let metric = columns.formula.metric;
        let sums =
            if matches!(self.kind, Kind::Sums | Kind::Truths) { self.folds.len() } else { 0 };
        for (number, fold) in self.folds[..sums].iter().enumerate() {
            resize(work, values.len().next_multiple_of(LANES))?;
            work[..values.len()].copy_from_slice(values);
            work[values.len()..].fill(0.0);
            match self.kind {
                Kind::Sums => fold.own(level, work, weights),
                _ => update(work, weights, |truth, weight| truth * weight),
            }
            for (span, tags) in spans(ends).zip(&mut *tags) {
                tags.own[number] = total(&work[span]);
            }
        }
        for (span, tags) in spans(ends).zip(tags) {
            let len = span.len();
            // A pair shares no more columns than either row has, so each can vouch for its own part.
            let roundings = self.roundings + (len.min(2 * CHAIN) + 2 * len / CHAIN) as f64;
            let share = roundings / (self.allowance - roundings).max(f64::MIN_POSITIVE);
            match self.kind {
                Kind::Sums => {
                    let bar = share * tags.own[0] + if len > 0 { self.floor } else { 0.0 };
                    tags.bar += if bar.is_nan() { f64::INFINITY } else { bar };
                }
                Kind::Unit => {
                    // The error is absolute, but near zero only the careful form tells pairs apart.
                    let size = 1.0 + tags.own[0].powi(2);
                    let error = share * size;
                    let least = if metric == Metric::Hellinger { error * error } else { 0.0 };
                    tags.bar += if error < 1.0 { least.max(1e-7 * size) } else { f64::INFINITY };
                }
                Kind::Truths => tags.bar = share * tags.own[0],
                Kind::Tame => {
                    let size =
                        |one: f64| if metric == Metric::KlDivergence { one } else { one.abs() };
                    let range = if metric == Metric::Chebyshev { 0.0..f64::INFINITY } else { TAME };
                    let is_tame = |one: f64| range.contains(&size(one)) | (one == 0.0);
                    let is_tame = values[span].iter().fold(true, |all, &one| all & is_tame(one));
                    (tags.own[0], tags.bar) =
                        (len as f64, if is_tame { 0.0 } else { f64::INFINITY });
                }
            }
        }
        Ok(())
    }
}

/// Scales a row as the careful formula does. Unless it is `full`, its zeros stay at zero, since
/// it is not centred.
///
/// Returns the length of what centring would take out, or NaN if the row cannot be scaled.
#[inline]
fn normalise_row(
    columns: &Columns,
    (held, values): (&[usize], &mut [f64]),
    full: bool,
    (short, [whole, work]): (&mut Formula, &mut [Vec<f64>; 2]),
) -> Result<f64> {
    if columns.formula.metric == Metric::Cosine && columns.formula.weights.is_none() {
        let square = squared_length(values);
        if ORDINARY.contains(&square) {
            let scale = square.sqrt().recip();
            values.iter_mut().for_each(|value| *value *= scale);
            return Ok(0.0);
        }
    }
    if full {
        resize(work, values.len())?;
        normalise(&columns.formula, values, None, work);
        return Ok(0.0 * values[0]);
    }
    columns.narrow(held, short)?;
    resize(whole, short.width)?;
    resize(work, short.width)?;
    whole[0] = 0.0;
    whole[1..].copy_from_slice(values);
    normalise(short, whole, None, work);
    values.copy_from_slice(&whole[1..]);
    let Some(weights) = short.weights.as_ref().filter(|weights| weights[0] > 0.0) else {
        return Ok(0.0 * whole[0]);
    };
    let mean = -whole[0] / weights[0].sqrt();
    update(values, &weights[1..], |value, weight| value + mean * weight.sqrt());
    Ok(mean * columns.total_weight.sqrt())
}
