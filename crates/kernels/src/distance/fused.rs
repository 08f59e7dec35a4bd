//! The careful formulas of the commonest metrics, straight from rows of ordinary scale.
//!
//! The order of the sums is fixed and nothing is fused, so every SIMD level gives the same bits.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::baseline_simd;

use super::careful::SAFE;
use super::measure::Entry;
use super::unit::in_pairs;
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
/// Up to so many bytes of rows are taken to be in the cache.
const CACHED: usize = 256 << 10;
/// The pairs whose sums advance together.
const TOGETHER: usize = 4;

/// What is summed over the coordinates of a pair.
const GAPS: u8 = 0;
const SQUARES: u8 = 1;
const PRODUCTS: u8 = 2;
/// Squared differences, once each row is multiplied by its scale.
const CHORDS: u8 = 3;

#[inline(always)]
fn term<S: Simd, const TERM: u8>([x, y]: [f64x8<S>; 2], [a, b]: [f64x8<S>; 2]) -> f64x8<S> {
    match TERM {
        GAPS => (x - y).abs(),
        SQUARES => (x - y) * (x - y),
        PRODUCTS => x * y,
        _ => (x * a - y * b) * (x * a - y * b),
    }
}

/// The sums of `N` pairs of rows of `width`, at least a vector, each spread over the lanes.
#[inline(always)]
fn spread<S: Simd, T: Float, const TERM: u8, const N: usize>(
    simd: S,
    (x, y, width): (&[&[T]; N], &[&[T]; N], usize),
    scales: [[f64x8<S>; 2]; N],
) -> [f64x8<S>; N] {
    let (zero, mut x, mut y) = (f64x8::splat(simd, 0.0), *x, *y);
    for j in 0..N {
        (x[j], y[j]) = (&x[j][..width], &y[j][..width]);
    }
    macro_rules! term {
        ($j:expr, $at:expr) => {{
            let (x, y) = (&x[$j][$at..$at + LANES], &y[$j][$at..$at + LANES]);
            term::<S, TERM>([widened(simd, x), widened(simd, y)], scales[$j])
        }};
    }
    let (mut totals, mut at) = ([zero; N], 0);
    if width % LANES > 0 {
        // The last vector overlaps the one before, so only its upper lanes count.
        let fresh = mask64x8::from_bitmask(simd, u64::MAX << (LANES - width % LANES));
        for j in 0..N {
            totals[j] = fresh.select(term!(j, width - LANES), zero);
        }
    }
    while at + LANES <= width {
        let (end, mut sums) = (width.min(at + CHAIN * LANES), [zero; N]);
        while at + LANES <= end {
            for j in 0..N {
                sums[j] += term!(j, at);
            }
            at += LANES;
        }
        for j in 0..N {
            totals[j] += sums[j];
        }
    }
    totals
}

/// The sums of the first `count` pairs of rows of `width`, one in each lane.
#[inline(always)]
fn sums<S: Simd, T: Float, const TERM: u8>(
    simd: S,
    (x, y): (&[&[T]; LANES], &[&[T]; LANES]),
    (count, width): (usize, usize),
    scales: [f64x8<S>; 2],
) -> f64x8<S> {
    let zero = f64x8::splat(simd, 0.0);
    if width < LANES {
        let mut sum = zero;
        for k in 0..width {
            let (mut a, mut b) = ([T::zero(); LANES], [T::zero(); LANES]);
            for j in 0..LANES {
                (a[j], b[j]) = (x[j][..width][k], y[j][..width][k]);
            }
            sum += term::<S, TERM>([widened(simd, &a), widened(simd, &b)], scales);
        }
        return sum;
    }
    let (x, y, mut halves) = (x.as_chunks().0, y.as_chunks().0, [zero; 2]);
    for (half, joined) in halves.iter_mut().enumerate().take(count.div_ceil(TOGETHER)) {
        let mut each = [scales; TOGETHER];
        for (j, each) in (half * TOGETHER..).zip(&mut each) {
            *each = [f64x8::splat(simd, scales[0][j]), f64x8::splat(simd, scales[1][j])];
        }
        let [a, b, c, d] = spread::<S, T, TERM, TOGETHER>(simd, (&x[half], &y[half], width), each);
        *joined = in_pairs(in_pairs(a, b), in_pairs(c, d));
    }
    in_pairs(halves[0], halves[1])
}

#[inline(always)]
fn widened<S: Simd, T: Float>(simd: S, values: &[T]) -> f64x8<S> {
    let mut wide = [0.0; LANES];
    for k in 0..LANES {
        wide[k] = values[k].cast();
    }
    f64x8::from_slice(simd, &wide)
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

/// Sets the distance to each entry's row of `y`. Each row of `x` has a `run` of the entries.
///
/// Says whether that was all. If not, it is NaN where the general formula is needed.
pub(super) fn distances<T: Float>(
    level: Level,
    metric: Metric,
    (x, y): (Rows<'_, T>, Rows<'_, T>),
    run: usize,
    entries: &mut [Entry],
) -> bool {
    dispatch!(level, simd => measure(simd, metric, x, y, run, entries))
}

#[inline(always)]
fn measure<S: Simd, T: Float>(
    simd: S,
    metric: Metric,
    x: Rows<'_, T>,
    y: Rows<'_, T>,
    run: usize,
    entries: &mut [Entry],
) -> bool {
    let (zero, mut is_done) = (f64x8::splat(simd, 0.0), true);
    let (width, mut query, mut run_end, mut scaled) = (y.shape().1, 0, run, None);
    let bytes = width * size_of::<T>();
    let fetched = if y.shape().0.saturating_mul(bytes) > CACHED { bytes.min(FETCHED) } else { 0 };
    // Sums of `f32` values can neither underflow nor overflow.
    let (is_single, mut x_scales) = (size_of::<T>() == 4, zero);
    for first in (0..entries.len()).step_by(LANES) {
        let count = LANES.min(entries.len() - first);
        let (group, later) = entries[first..].split_at_mut(count);
        let (mut queries, mut rows, opening) = ([x.row(query); LANES], [y.row(0); LANES], query);
        for (j, entry) in group.iter().enumerate().take(LANES) {
            if first + j == run_end {
                (query, run_end) = (query + 1, run_end + run);
            }
            (queries[j], rows[j]) = (x.row(query), y.row(entry.1));
        }
        for &(_, row) in later.iter().take(if fetched > 0 { LANES } else { 0 }) {
            y.fetch(simd, row, fetched);
        }
        macro_rules! sums {
            ($term:ident, $x:ident, $y:ident) => {
                sums::<S, T, $term>(simd, (&$x, &$y), (count, width), [zero; 2])
            };
        }
        let values = match metric {
            Metric::Cityblock => sums!(GAPS, queries, rows),
            Metric::InnerProduct => {
                let products = sums!(PRODUCTS, queries, rows);
                if is_single { products } else { within(SAFE, products.abs(), products) }
            }
            Metric::Cosine => {
                let only = (opening == query).then_some(query);
                if only.is_none() || scaled != only {
                    x_scales = inverse_lengths(sums!(PRODUCTS, queries, queries));
                    scaled = only;
                }
                let y_scales = inverse_lengths(sums!(PRODUCTS, rows, rows));
                let chords = sums::<S, T, CHORDS>(
                    simd,
                    (&queries, &rows),
                    (count, width),
                    [x_scales, y_scales],
                );
                chords.simd_gt(4.0).select(zero + 2.0, chords * 0.5)
            }
            _ => {
                let squares = sums!(SQUARES, queries, rows);
                let values = if metric == Metric::Euclidean { squares.sqrt() } else { squares };
                // A sum of zero is that of a copy, unless its terms have underflowed.
                let mut copies = if is_single { 0 } else { squares.simd_eq(0.0).to_bitmask() };
                for j in (0..count).take(if copies == 0 { 0 } else { LANES }) {
                    let mut pairs = queries[j].iter().zip(rows[j]);
                    let differs = copies >> j & 1 == 1 && pairs.any(|(&x, y)| x != *y);
                    copies ^= u64::from(differs) << j;
                }
                let sure = mask64x8::from_bitmask(simd, if is_single { u64::MAX } else { copies });
                sure.select(values, within(SAFE, squares, values))
            }
        };
        for (entry, &value) in group.iter_mut().zip(values.as_slice()) {
            entry.0 = value;
        }
        is_done &= values.is_nan().to_bitmask() & ((1 << count) - 1) == 0;
    }
    is_done
}

/// `Σ x²`.
#[inline]
pub(super) fn squared_length(row: &[f64]) -> f64 {
    match row.len() {
        ..LANES => row.iter().fold(0.0, |sum, value| sum + value * value),
        width => {
            let (simd, unused) = (baseline_simd(), f64x8::splat(baseline_simd(), 0.0));
            spread::<_, _, PRODUCTS, 1>(simd, (&[row], &[row], width), [[unused; 2]])[0]
                .reduce_sum()
        }
    }
}
