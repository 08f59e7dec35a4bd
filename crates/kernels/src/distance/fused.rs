//! The careful formulas of the commonest metrics, straight from rows of ordinary scale.
//!
//! The order of the sums is fixed and nothing is fused, so every SIMD level gives the same bits.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::baseline_simd;

use super::careful::SAFE;
use super::measure::Entry;
use super::{Formula, Metric};
use crate::pair::Rows;
use crate::simd::{Float, Level, Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

/// The squared lengths of the rows that can be scaled to unit length as they are.
pub(super) const ORDINARY: Range<f64> = 1e-180..1e180;
/// The lanes of a sum, and the pairs whose lanes are added up together.
const LANES: usize = 8;
/// The most vectors that one running sum takes in.
const CHAIN: usize = 512;
/// How many bytes of a row are fetched ahead.
const FETCHED: usize = 512;

/// The sum of `$term` over the coordinates `$a` and `$b` of two rows, spread over the lanes.
macro_rules! spread {
    ($simd:expr, $x:expr, $y:expr, |$a:ident, $b:ident| $term:expr) => {{
        let (x, y, zero) = ($x, &$y[..$x.len()], f64x8::splat($simd, 0.0));
        let mut total = zero;
        if let (Some(x_last), Some(y_last)) = (x.last_chunk(), y.last_chunk()) {
            let ((x, rest), y) = (x.as_chunks(), y.as_chunks().0);
            if !rest.is_empty() {
                // The last vector overlaps the one before, so only its upper lanes count.
                let ($a, $b) = (widened($simd, x_last), widened($simd, y_last));
                total = mask64x8::from_bitmask($simd, u64::MAX << (LANES - rest.len()))
                    .select($term, zero);
            }
            let mut at = 0;
            while at < x.len() {
                let (end, mut sum) = (x.len().min(at + CHAIN), zero);
                while at < end {
                    let ($a, $b) = (widened($simd, &x[at]), widened($simd, &y[at]));
                    (sum, at) = (sum + $term, at + 1);
                }
                total += sum;
            }
        } else {
            let mut sum = 0.0;
            for (x, y) in x.iter().zip(y) {
                let ($a, $b) = (crate::Element::cast::<f64>(*x), crate::Element::cast::<f64>(*y));
                sum += $term;
            }
            total = mask64x8::from_bitmask($simd, 1).select(f64x8::splat($simd, sum), zero);
        }
        total
    }};
}

#[inline(always)]
fn widened<S: Simd, T: Float>(simd: S, values: &[T; LANES]) -> f64x8<S> {
    let mut wide = [0.0; LANES];
    for k in 0..LANES {
        wide[k] = values[k].cast();
    }
    f64x8::from_slice(simd, &wide)
}

/// The sum of each vector's lanes.
#[inline(always)]
fn totals<S: Simd>(mut sums: [f64x8<S>; LANES]) -> f64x8<S> {
    // Each round halves both the vectors and the lanes that each sum takes.
    for j in 0..LANES - 1 {
        let (even, odd) = sums[2 * j % LANES].deinterleave(sums[(2 * j + 1) % LANES]);
        sums[j] = even + odd;
    }
    sums[LANES - 2]
}

/// `values`, with NaN for those whose `sizes` are outside `range`.
#[inline(always)]
fn within<S: Simd>(range: Range<f64>, sizes: f64x8<S>, values: f64x8<S>) -> f64x8<S> {
    (sizes.simd_ge(range.start) & sizes.simd_lt(range.end)).select(values, values * f64::NAN)
}

/// It is NaN for a row that is not of [`ORDINARY`] scale.
#[inline(always)]
fn inverse_lengths<S: Simd>(squares: f64x8<S>) -> f64x8<S> {
    within(ORDINARY, squares, f64x8::splat(squares.simd, 1.0) / squares.sqrt())
}

/// Whether [`distances`] knows the formula.
pub(super) fn covers(formula: &Formula) -> bool {
    use Metric::*;
    formula.weights.is_none()
        && matches!(formula.metric, Euclidean | SqEuclidean | Cityblock | InnerProduct | Cosine)
}

/// Sets the distance to each entry's row of `y`: from the one row of `x`, or else from one each.
///
/// It is NaN where the general formula is needed.
pub(super) fn distances<T: Float>(
    level: Level,
    metric: Metric,
    (x, y): (Rows<'_, f64>, Rows<'_, T>),
    entries: &mut [Entry],
) {
    dispatch!(level, simd => measure(simd, metric, x, y, entries));
}

#[inline(always)]
fn measure<S: Simd, T: Float>(
    simd: S,
    metric: Metric,
    x: Rows<'_, f64>,
    y: Rows<'_, T>,
    entries: &mut [Entry],
) {
    let (step, zero) = (usize::from(x.shape().0 > 1), f64x8::splat(simd, 0.0));
    let (fetched, mut sums) = ((y.shape().1 * size_of::<T>()).min(FETCHED), [zero; LANES]);
    // Where `y` is read as `f32`, so is `x`, and their sums can neither underflow nor overflow.
    let (is_single, mut x_scales) = (size_of::<T>() == 4, zero);
    for first in (0..entries.len()).step_by(LANES) {
        let count = LANES.min(entries.len() - first);
        let (group, later) = entries[first..].split_at_mut(count);
        for &(_, row) in later.iter().take(LANES) {
            y.fetch(simd, row, fetched);
        }
        macro_rules! each {
            ($count:expr, |$lane:ident, $x:ident, $y:ident| $sums:expr) => {{
                for $lane in 0..$count {
                    let ($x, $y) = (x.row((first + $lane) * step), y.row(group[$lane].1));
                    sums[$lane] = $sums;
                }
                totals(sums)
            }};
        }
        let values = match metric {
            Metric::Cityblock => each!(count, |j, x, y| spread!(simd, x, y, |x, y| (x - y).abs())),
            Metric::InnerProduct => {
                let products = each!(count, |j, x, y| spread!(simd, x, y, |x, y| x * y));
                if is_single { products } else { within(SAFE, products.abs(), products) }
            }
            Metric::Cosine => {
                if first == 0 || step == 1 {
                    let count = 1 + (count - 1) * step;
                    x_scales =
                        inverse_lengths(each!(count, |j, x, _y| spread!(simd, x, x, |x, y| x * y)));
                }
                let y_scales =
                    inverse_lengths(each!(count, |j, _x, y| spread!(simd, y, y, |x, y| x * y)));
                let chords = each!(count, |j, x, y| {
                    let (a, b) = (x_scales.as_slice()[j * step], y_scales.as_slice()[j]);
                    spread!(simd, x, y, |x, y| (x * a - y * b) * (x * a - y * b))
                });
                chords.simd_gt(4.0).select(zero + 2.0, chords * 0.5)
            }
            _ => {
                let squares = each!(count, |j, x, y| spread!(simd, x, y, |x, y| (x - y) * (x - y)));
                let values = if metric == Metric::Euclidean { squares.sqrt() } else { squares };
                // A sum of zero is that of a copy, unless its terms have underflowed.
                let mut copies = if is_single { 0 } else { squares.simd_eq(0.0).to_bitmask() };
                for j in (0..count).take(if copies == 0 { 0 } else { LANES }) {
                    let mut pairs = x.row((first + j) * step).iter().zip(y.row(group[j].1));
                    let differs = copies >> j & 1 == 1 && pairs.any(|(&x, y)| x != y.cast::<f64>());
                    copies ^= u64::from(differs) << j;
                }
                let sure = mask64x8::from_bitmask(simd, if is_single { u64::MAX } else { copies });
                sure.select(values, within(SAFE, squares, values))
            }
        };
        for (entry, &value) in group.iter_mut().zip(values.as_slice()) {
            entry.0 = value;
        }
    }
}

/// `Σ x²`.
#[inline]
pub(super) fn squared_length(row: &[f64]) -> f64 {
    match row.len() {
        ..LANES => row.iter().fold(0.0, |sum, value| sum + value * value),
        _ => spread!(baseline_simd(), row, row, |x, y| x * y).reduce_sum(),
    }
}
