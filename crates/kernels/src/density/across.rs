//! Many queries against few points. The queries lie across the lanes, so none has a cost of its own.

use std::f64::consts::LN_2;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Kernel;
use super::absorb::{compact, kernel_in};
use super::dense::Job;
use super::powers::{Powers, logarithms};
use super::terms::Terms;
use super::tile::{QUAD, STRETCH, Tile, pack};
use super::weights::Weights;
use crate::Source;
use crate::packing::Grid;
use crate::pair::GROUP;
use crate::simd::math::{Floats, power_of_two, rounder_of};
use crate::simd::{Float, Simd, SimdBase, SimdFloat, dispatch};

/// Fewer points are few. Wide rows must be fewer still, as they cannot use products here.
pub(super) const MANY_POINTS: usize = 512;
const MANY_WIDE_POINTS: usize = 160;
const WIDE: usize = 24;
/// The bytes of the queries that are packed at a time.
const PANEL_BYTES: usize = 32 << 10;
/// The coordinates, counted once for each pair, that one thread takes at a time.
const TASK: usize = 1 << 22;
/// Terms that are halved this often no longer show, and are not yet subnormal.
const FAINT: f64 = 72.0;

/// Whether this is the faster way for so many queries.
pub(super) fn suits(queries: usize, (points, width): (usize, usize)) -> bool {
    queries >= points.min(GROUP / 2)
        && points < if width < WIDE { MANY_POINTS } else { MANY_WIDE_POINTS }
}

/// Fills the job's sums, and says whether all of the data is finite. No query leaves a point out.
pub(super) fn sum<T: Float>(
    cx: &Cx<'_>,
    Job { terms, queries, out, .. }: Job<'_, T>,
    data: Source<'_, T>,
    weights: &Weights,
) -> Result<bool> {
    let (level, width, len) = (cx.simd(), terms.width, data.layout().len() / terms.width);
    let mut memory = cx.recycled::<T>(len * (width + 1))?;
    let (tags, buffer) = memory.split_at_mut(len);
    terms.tag(weights, 0..len, tags);
    let (points, tags) = (data.flat(level, 0..len * width, buffer), &*tags);
    let stretch = (PANEL_BYTES / size_of::<T>() / width).clamp(1, STRETCH).min(out.len());
    let stretch = stretch.next_multiple_of(GROUP);
    let step = TASK.div_ceil((len + 8) * (width + 8)).next_multiple_of(stretch);
    let start = if terms.kernel.is_compact() { T::zero() } else { T::max_value() };
    let run = |memory: &mut Scratch<T>, (queries, out): (&[T], &mut [f64])| {
        let (mut tile, (sums, panels)) = (Tile::new(), memory.split_at_mut(3 * stretch));
        for (queries, out) in queries.chunks(stretch * width).zip(out.chunks_mut(stretch)) {
            let padded = out.len().next_multiple_of(GROUP);
            let (references, totals) = sums[..3 * padded].split_at_mut(padded);
            references.fill(start);
            totals.fill(T::zero());
            let (panels, (totals, lost)) =
                (&mut panels[..padded * width], totals.split_at_mut(padded));
            pack(level, Grid::of_rows(queries, width), panels);
            for (points, tags) in points.chunks(QUAD * width).zip(tags.chunks(QUAD)) {
                cx.check()?;
                tile.measure(level, &terms, (points, &[0, 1, 2, 3][..tags.len()]), (panels, &[]));
                dispatch!(level, simd => add_tile(simd, &terms, &tile, tags, [references, totals, lost]));
            }
            out.iter_mut().zip(&*totals).for_each(|(out, total)| *out = total.cast());
            logarithms(level, out);
            for (log, &reference) in out.iter_mut().zip(&*references) {
                let halvings = if reference < T::max_value() { reference } else { T::infinity() };
                *log -= halvings.cast::<f64>() * LN_2;
            }
        }
        Ok(())
    };
    let tasks = queries.chunks(step * width).zip(out.chunks_mut(step));
    cx.for_each_with(tasks, || cx.recycled(stretch * (width + 3)), run)?;
    Ok(points.iter().all(|value| value.is_finite()))
}

/// Adds the terms of the points with these `tags` to each query's sum, whose parts are as those of
/// a [`Sum`](super::terms::Sum).
#[inline(always)]
fn add_tile<S: Simd, T: Float>(
    simd: S,
    terms: &Terms,
    tile: &Tile<T>,
    given: &[T],
    [references, totals, lost]: [&mut [T]; 3],
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (kernel, powers) = (kernel_in::<T>(terms), Powers::new(simd.level(), 1.0, 0.0));
    // A line with no point is stale, and has no weight.
    let mut tags = [zero.constant(if kernel.is_compact() { 0.0 } else { f64::INFINITY }); QUAD];
    let slope = zero.constant(if kernel.is_compact() { 1.0 } else { terms.slope });
    for (tag, &given) in tags.iter_mut().zip(given) {
        *tag = slope * given;
    }
    let sums = totals.chunks_exact_mut(lanes).zip(lost.chunks_exact_mut(lanes));
    let sums = references.chunks_exact_mut(lanes).zip(sums);
    for (at, (references, (totals, lost))) in sums.enumerate().take(STRETCH / lanes) {
        let mut lines = [zero; QUAD];
        for (vector, line) in lines.iter_mut().zip(&tile.0) {
            *vector = SimdBase::from_slice(simd, &line[at * lanes..][..lanes]);
        }
        let mut total = T::Vector::<S>::from_slice(simd, totals);
        let mut more = T::Vector::<S>::from_slice(simd, lost);
        if kernel.is_compact() {
            for (&square, &share) in lines.iter().zip(&tags) {
                more = compact(terms, square).mul_add(share, more);
            }
        } else {
            let before = T::Vector::<S>::from_slice(simd, references);
            let mut least = before;
            for (cost, &tag) in lines.iter_mut().zip(&tags) {
                *cost = if kernel == Kernel::Gaussian { *cost } else { cost.sqrt() }
                    .mul_add(slope, tag);
                least = cost.min(least);
            }
            let reference = least.floor();
            reference.store_slice(references);
            let drop = (reference - before).max(zero.constant(-FAINT));
            let ratio = power_of_two(drop + zero.constant(rounder_of(size_of::<T>() == 4)));
            (total, more) = (total * ratio, more * ratio);
            for cost in lines {
                more = powers.add(more, cost - reference);
            }
        }
        let sum = total + more;
        sum.store_slice(totals);
        (more - (sum - total)).store_slice(lost);
    }
}
