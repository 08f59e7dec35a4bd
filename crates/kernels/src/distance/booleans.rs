//! The metrics on truth values. Each is a ratio of how often two rows agree and differ.

use std::ops::{Add, Mul, Range};

use super::Metric;
use super::prepare::batch;
use crate::layout::pieces;
use crate::pair::{Prepare, Rows, Step, Table};
use crate::simd::math::Floats;
use crate::simd::{
    Bytes, Float, Level, Select, Simd, SimdBase, SimdFloat, SimdInt, SimdMask, dispatch,
};

/// The widest rows whose counts are exact in either working type.
pub(super) const MAX_PACKED: usize = (1 << 23) - 1;

/// Numerator and denominator, from the counts true in both rows, `x` alone, `y` alone and neither.
#[inline(always)]
fn ratio<N: Copy + Add<Output = N> + Mul<Output = N>>(metric: Metric, counts: [N; 4]) -> (N, N) {
    let [both, only_x, only_y, neither] = counts;
    let (differ, crossed) = (only_x + only_y, only_x * only_y);
    match metric {
        Metric::Hamming => (differ, both + differ + neither),
        Metric::Dice => (differ, both + both + differ),
        Metric::RussellRao => (differ + neither, both + differ + neither),
        Metric::RogersTanimoto => (differ + differ, differ + differ + (both + neither)),
        Metric::SokalSneath => (differ + differ, differ + differ + both),
        Metric::Yule => (crossed + crossed, both * neither + crossed),
        _ => (differ, both + differ),
    }
}

/// Whether the metric takes 0 / 0 as 0, and not as NaN.
#[inline(always)]
fn is_total(metric: Metric) -> bool {
    matches!(metric, Metric::Jaccard | Metric::Yule)
}

/// The distance, from the four counts that [`ratio`] takes.
pub(super) fn of_counts(metric: Metric, counts: [f64; 4]) -> f64 {
    match ratio(metric, counts) {
        (0.0, _) if is_total(metric) => 0.0,
        (above, below) => above / below,
    }
}

#[inline(always)]
fn of_count_vectors<S: Simd, V: Floats<S>>(metric: Metric, counts: [V; 4]) -> V {
    let (above, below) = ratio(metric, counts);
    let zero = above.constant(0.0);
    if is_total(metric) { above.simd_eq(zero).select(zero, above / below) } else { above / below }
}

/// The sum of two vectors that hold integers.
#[inline(always)]
pub(super) fn add_counts<S: Simd, V: Floats<S>>(a: V, b: V) -> V {
    (a.bitcast::<V::Bits>() + b.bitcast::<V::Bits>()).bitcast()
}

/// The integer, of at most [`MAX_PACKED`], that each lane holds.
#[inline(always)]
pub(super) fn count<S: Simd, V: Floats<S>>(held: V) -> V {
    let whole = held.either((1 << 23) as f64, (1_u64 << 52) as f64);
    add_counts(held, whole) - whole
}

/// Packs a row's truth values into the bits of floats, and tags it with how many are true.
pub(super) struct Bits;

impl<T: Float> Prepare<T> for Bits {
    fn width(&self, raw: usize) -> usize {
        raw.div_ceil(8 * size_of::<T>()) + 1
    }

    fn batch(&self, raw: usize) -> usize {
        batch(raw)
    }

    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    ) {
        let width = Prepare::<T>::width(self, raw.width());
        let batch = batch(raw.width());
        for (rows, out) in pieces(rows, batch).zip(out.chunks_mut(batch * width)) {
            let rows = raw.rows(level, rows, &mut [], bytemuck::cast_slice_mut(spare));
            dispatch!(level, simd => pack_bits(simd, rows, out));
        }
    }
}

#[inline(always)]
fn pack_bits<S: Simd, T: Float>(simd: S, rows: Rows<'_, T>, out: &mut [T]) {
    let (lanes, bits, width) = (T::Vector::<S>::LEN, 8 * size_of::<T>(), rows.shape().1);
    for (i, out) in out.chunks_exact_mut(width.div_ceil(bits) + 1).enumerate() {
        let (mut count, mut first) = (0, 0);
        while first < width {
            let (len, mut word, mut at) = (bits.min(width - first), 0_u64, 0);
            while at < len {
                word |= rows.vector(simd, i, first + at).simd_ne(T::zero()).to_bitmask() << at;
                at += lanes;
            }
            word &= u64::MAX >> (64 - len);
            out[first / bits] = bytemuck::pod_read_unaligned(&word.to_le_bytes()[..size_of::<T>()]);
            (count, first) = (count + word.count_ones(), first + bits);
        }
        out[out.len() - 1] = crate::Element::cast(count);
    }
}

/// A boolean metric on rows prepared by [`Bits`]. Its sum holds an integer.
pub(super) struct Popcount {
    pub(super) metric: Metric,
    pub(super) width: f64,
}

impl<T: Float> Step<T> for Popcount {
    const ROWS: usize = 4;
    const TAGGED: bool = true;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        [sum]: [V; 1],
        x: V,
        y: V,
        _: V,
    ) -> [V; 1] {
        let both = x.bitcast::<V::Bits>() & y.bitcast::<V::Bits>();
        [(sum.bitcast::<V::Bits>() + both.count_ones()).bitcast()]
    }

    #[inline(always)]
    fn merge<S: Simd, V: SimdFloat<S, Element = T>>(&self, a: V, b: V) -> V {
        add_counts(a, b)
    }

    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = T>>(&self, [sum]: [V; 1], [x, y]: [V; 2]) -> V {
        let both = count(sum);
        let neither = x.constant(self.width) - x - (y - both);
        of_count_vectors(self.metric, [both, x - both, y - both, neither])
    }
}

/// A boolean metric on raw rows with weights.
pub(super) struct WeightedCounts(pub(super) Metric);

impl<T: Float> Step<T, 4> for WeightedCounts {
    const ROWS: usize = 1;

    #[inline(always)]
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        sums: [V; 4],
        x: V,
        y: V,
        w: V,
    ) -> [V; 4] {
        let (zero, one) = (x.constant(0.0), x.constant(1.0));
        let (x, y) = (x.simd_ne(zero).select(w, zero), y.simd_ne(zero).select(one, zero));
        let (not_x, not_y) = (w - x, one - y);
        let [both, only_x, only_y, neither] = sums;
        let (both, only_x) = (x.mul_add(y, both), x.mul_add(not_y, only_x));
        [both, only_x, not_x.mul_add(y, only_y), not_x.mul_add(not_y, neither)]
    }

    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = T>>(&self, sums: [V; 4], _: [V; 2]) -> V {
        of_count_vectors(self.0, sums)
    }
}
