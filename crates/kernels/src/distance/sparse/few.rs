//! The commonest metrics between a few rows and many sparse ones, in one pass over the many.
//!
//! The few become a small dense table of the columns that they use. The many are read where they
//! lie, a batch at a time, with no copy and no catalog. Whatever is out of the ordinary, such as
//! unsorted rows, extreme values or many close pairs, makes this route give up for the general one.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::f64x8;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::fold::LANES;
use super::lookup::{Lookup, Sum, is_tame, own_sum};
use super::rows::{Entries, Row, Rows, Side};
use crate::distance::bounds::tolerance;
use crate::distance::careful::total;
use crate::distance::search::seeker::reserve;
use crate::distance::{Distance, Formula, Metric};
use crate::pair::store_lanes;
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdBase, SimdFloat, SimdMask, dispatch};
use crate::{Element, effort};

/// The most rows, entries and distances in a batch. No row may have more entries.
const BATCH: (usize, usize, usize) = (128, 2048, 16_384);
/// Near zero, only differences tell cosine distances apart.
const LEAST_COSINE: f64 = 1e-7;
/// A batch may have one pair in so many taken again, beside one for each row.
const CLOSE_PAIRS: usize = 16;

/// Fills `out` with the distances from `x` to `y`, unless it says that it could not.
///
/// Faults in the inputs are left for the general route to report.
pub(super) fn cdist<T: Float>(
    cx: &Cx<'_>,
    [x, y]: [&Rows<'_, T>; 2],
    distance: &Distance,
    out: &mut [T],
) -> Result<bool> {
    let ([m, width], [n, _]) = (x.shape(), y.shape());
    let swapped = matches!(x, Rows::Dense(_)) || matches!(y, Rows::Sparse(_)) && m < n;
    let [many, few] = if swapped { [y, x] } else { [x, y] };
    let Formula { metric, weights, .. } = Formula::new(distance, width);
    let (Rows::Sparse(many), Some(sum), None) = (many, Sum::of(metric), weights) else {
        return Ok(false);
    };
    // A matrix with itself must get the bits that `pdist` gives.
    let is_square = m == n && matches!(few, Rows::Sparse(_));
    if out.is_empty() || is_square || !many.lies_in_rows() || !Lookup::may_hold(few.shape()) {
        return Ok(false);
    }
    let (Ok(offsets), Ok(copy)) = (many.pattern.offsets(cx), few.canonical(cx)) else {
        return Ok(false);
    };
    let (len, few) = (offsets.len() - 1, few.side(cx, &copy)?);
    let longest = offsets.windows(2).fold(0, |most, ends| most.max(ends[1] - ends[0]));
    let lookup = (longest <= BATCH.1).then(|| Lookup::new(cx, &few, sum, offsets[len]));
    let Some(lookup) = lookup.transpose()?.flatten() else { return Ok(false) };

    let (count, padded) = (few.len(), few.len().next_multiple_of(LANES));
    let nanoseconds = offsets[len] * (1 + padded / 64) + len * (8 + padded / 2);
    let band = len.div_ceil(effort::tasks(nanoseconds));
    let tolerance = tolerance::<T>().min(1e-8);
    let pass = Pass { cx, metric, tolerance, many, offsets: &offsets, few, lookup: &lookup };
    // Each task has its rows of the result, or if swapped its part of every row.
    let (tasks, each) = (len.div_ceil(band), if swapped { count } else { 1 });
    let mut parts = Vec::new();
    parts.resize_with(tasks * each, <&mut [T]>::default);
    for (i, line) in out.chunks_mut(out.len() / each).enumerate() {
        let own = parts[i..].iter_mut().step_by(each);
        own.zip(line.chunks_mut(band * count / each)).for_each(|(own, part)| *own = part);
    }
    let gave_up = AtomicBool::new(false);
    let batch = || Batch::new(cx, offsets[len], band.min(BATCH.0) * padded);
    cx.for_each_with(parts.chunks_mut(each).enumerate(), batch, |batch, (task, parts)| {
        let (first, end) = (task * band, len.min((task + 1) * band));
        let mut top = first;
        while top < end && !gave_up.load(Relaxed) {
            cx.check()?;
            let ends = &offsets[top + 1..=end.min(top + BATCH.0.min(BATCH.2 / padded))];
            let rows = top..top + ends.partition_point(|&end| end - offsets[top] <= BATCH.1);
            if !pass.measure(batch, rows.clone())? {
                gave_up.store(true, Relaxed);
            }
            let values = &batch.distances[..rows.len() * padded];
            if swapped {
                for (j, part) in parts.iter_mut().enumerate() {
                    let cells = part[top - first..].iter_mut().zip(values.chunks_exact(padded));
                    cells.for_each(|(cell, line)| *cell = line[j].cast());
                }
            } else {
                let out = &mut parts[0][(top - first) * count..];
                dispatch!(cx.simd(), _ => narrow(values, count, out));
            }
            top = rows.end;
        }
        Ok(())
    })?;
    Ok(!gave_up.into_inner())
}

/// Stores the first `count` of each padded line of `values`, and may overwrite what follows.
#[inline(always)]
fn narrow<T: Float>(values: &[f64], count: usize, out: &mut [T]) {
    for (i, line) in values.chunks_exact(count.next_multiple_of(LANES)).enumerate() {
        for (at, values) in line.as_chunks::<LANES>().0.iter().enumerate() {
            let mut narrow = [T::zero(); LANES];
            for lane in 0..LANES {
                narrow[lane] = values[lane].cast();
            }
            store_lanes(&narrow, &mut out[i * count + at * LANES..]);
        }
    }
}

/// One thread's working memory.
struct Batch {
    columns: Scratch<usize>,
    values: Scratch<f64>,
    /// The entries in columns that the few use: their places in the table, and their values.
    hits: (Scratch<u32>, Scratch<f64>),
    /// For each entry, how many hits come before it.
    before: Scratch<u32>,
    /// A padded line for each row.
    distances: Scratch<f64>,
    /// The places in those of the pairs that are to be taken again.
    close: Vec<usize>,
}

impl Batch {
    fn new(cx: &Cx<'_>, stored: usize, distances: usize) -> Result<Self> {
        let room = stored.min(BATCH.1) + LANES;
        Ok(Self {
            columns: cx.recycled(room)?,
            values: cx.recycled(room)?,
            hits: (cx.recycled(room)?, cx.recycled(room)?),
            before: cx.recycled(room)?,
            distances: cx.recycled(distances.min(BATCH.2))?,
            close: Vec::new(),
        })
    }
}

/// One call's rows and metric.
struct Pass<'a> {
    cx: &'a Cx<'a>,
    metric: Metric,
    tolerance: f64,
    many: &'a Entries<'a>,
    offsets: &'a [usize],
    few: Side<'a>,
    lookup: &'a Lookup,
}

impl Pass<'_> {
    /// Sets the batch's distances to those of `rows`, unless it says that it could not.
    fn measure(&self, batch: &mut Batch, rows: Range<usize>) -> Result<bool> {
        let (offsets, level) = (&self.offsets[rows.start..=rows.end], self.cx.simd());
        let (first, len) = (offsets[0], offsets[rows.len()] - offsets[0]);
        if self.many.pattern.read(self.cx, self.offsets, first, &mut batch.columns[..len]).is_err()
        {
            return Ok(false);
        }
        self.many.values.gather_flat(level, first, &mut batch.values[..len]);
        let Batch { columns, values, hits, before, .. } = batch;
        self.lookup.find((&columns[..len], values), (&mut hits.0, &mut hits.1), before);
        if !dispatch!(level, simd => self.fold(simd, batch, offsets)) {
            return Ok(false);
        }
        let padded = self.few.len().next_multiple_of(LANES);
        let (mut other, mut terms) = (Row::default(), Vec::new());
        for at in batch.close.drain(..) {
            self.cx.check()?;
            let (i, j) = (at / padded, at % padded);
            self.few.read(level, j, &mut other)?;
            let entries = offsets[i] - first..offsets[i + 1] - first;
            let (columns, values) =
                (&batch.columns[entries.clone()], &batch.values[entries.start..]);
            reserve(&mut terms, columns.len() + other.columns.len())?;
            batch.distances[at] = self.by_differences((columns, values), (j, &other), &mut terms);
        }
        Ok(true)
    }

    /// Takes the distances from the rows' own sums and their hits. Says whether all went well.
    #[inline(always)]
    fn fold<S: Simd>(&self, simd: S, batch: &mut Batch, offsets: &[usize]) -> bool {
        let Batch { columns, values, hits, before, distances, close } = batch;
        let (first, len) = (offsets[0], offsets[offsets.len() - 1] - offsets[0]);
        let (columns, values, before) = (&columns[..len], &values[..], &before[..]);
        let (lookup, metric, count) = (self.lookup, self.metric, self.few.len());
        let padded = count.next_multiple_of(LANES);
        let most_close = (offsets.len() - 1) * (1 + count / CLOSE_PAIRS);
        // Columns may fall only where a row starts.
        let mut falls = 0_usize;
        for (before, after) in columns.iter().zip(columns.get(1..).unwrap_or_default()) {
            falls += usize::from(before >= after);
        }
        let unit = f64::EPSILON / 2.0 / self.tolerance;
        for (i, (ends, line)) in
            offsets.windows(2).zip(distances.chunks_exact_mut(padded)).enumerate()
        {
            let (start, end) = (ends[0] - first, ends[1] - first);
            falls -= usize::from(0 < start && start < end && columns[start - 1] >= columns[start]);
            let own = own_sum(simd, lookup.sum, &values[start..], end - start);
            let found = before[start] as usize..before[end] as usize;
            let roundings = found.len() + (end - start) / LANES + lookup.roundings;
            lookup.fold(simd, (&hits.0[found.clone()], &hits.1[found]), line);

            let (own, share) = (f64x8::splat(simd, own), roundings as f64 * unit);
            let scale = if metric == Metric::Cosine { own.constant(1.0) / own.sqrt() } else { own };
            let lines = line.chunks_exact_mut(LANES).zip(lookup.tags.chunks_exact(LANES));
            for (at, (line, tags)) in lines.enumerate() {
                let (sum, tags) = (f64x8::from_slice(simd, line), f64x8::from_slice(simd, tags));
                let (value, least) = match metric {
                    Metric::Cosine => {
                        let value = own.constant(1.0) - sum * (scale * tags);
                        (value.at_most(own.constant(2.0)), own.constant(LEAST_COSINE))
                    }
                    Metric::Cityblock => (own + tags + sum, (own + tags) * (2.0 * share)),
                    _ => (own + tags - (sum + sum), (own + tags) * (2.0 * share)),
                };
                let mut doubts = value.simd_lt(least).to_bitmask();
                while doubts != 0 {
                    let j = at * LANES + doubts.trailing_zeros() as usize;
                    if close.len() == most_close {
                        return false;
                    }
                    close.push(i * padded + j);
                    doubts &= doubts - 1;
                }
                if metric == Metric::Euclidean { value.sqrt() } else { value }.store_slice(line);
            }
        }
        falls == 0 && is_tame(&values[..len])
    }

    /// The distance from a row, whose values are padded, to row `j` of the few. Nothing cancels.
    fn by_differences(
        &self,
        (columns, values): (&[usize], &[f64]),
        (j, other): (usize, &Row),
        terms: &mut Vec<f64>,
    ) -> f64 {
        let (mut scales, sum) = ([1.0; 2], self.lookup.sum);
        if self.metric == Metric::Cosine {
            let own = dispatch!(self.cx.simd(), simd => own_sum(simd, sum, values, columns.len()));
            scales = [1.0 / own.sqrt(), self.lookup.tags[j]];
        }
        let (mut a, mut b) = (0, 0);
        while a < columns.len() || b < other.columns.len() {
            let next = [columns.get(a), other.columns.get(b)].map(|at| *at.unwrap_or(&usize::MAX));
            let x = if next[0] <= next[1] { values[a] * scales[0] } else { 0.0 };
            let y = if next[1] <= next[0] { other.values[b] * scales[1] } else { 0.0 };
            (a, b) = (a + usize::from(next[0] <= next[1]), b + usize::from(next[1] <= next[0]));
            terms.push(if sum == Sum::Gaps { (x - y).abs() } else { (x - y) * (x - y) });
        }
        let sum = total(terms);
        terms.clear();
        match self.metric {
            Metric::Cosine => 0.5 * sum,
            Metric::Euclidean => sum.sqrt(),
            _ => sum,
        }
    }
}
