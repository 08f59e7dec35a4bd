//! Every query against every point, packing the data a block at a time.

use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::absorb::{Block, MOST_GROUPS, absorb};
use super::points::{CHUNK, all_finite};
use super::rung::{CHAIN, Form};
use super::terms::{Sum, Terms};
use super::tile::{QUAD, Tile, pack, side, values_mut};
use super::weights::Weights;
use crate::packing::Matrix;
use crate::pair::GROUP;
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdBase, SimdFloat, dispatch};
use crate::{Element, Source};

/// The queries in a band: enough to pay for packing the data again.
const BAND: usize = 1024;
const TASKS: usize = 32;
/// The bytes of a block, which stays in the second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The bytes of coordinates, counted once for each pair, that are worth another thread.
const TASK_BYTES: usize = 4 << 20;
/// What a term costs beyond its coordinates, counted in coordinates.
const TERM_COST: usize = 12;
/// A product takes points that are more bandwidths from the centre to be at this many.
const REMOTE: f64 = 1e9;

/// Some queries in a rung's coordinates, and their sums.
pub(super) struct Job<'a, T> {
    pub terms: Terms,
    pub queries: &'a mut [T],
    /// The row of the data that each query leaves out.
    pub own: &'a (dyn Fn(usize) -> usize + Sync),
    /// The logarithm of each sum.
    pub out: &'a mut [f64],
}

/// Fills the job's sums, and says whether all of the data is finite.
///
/// `centre` is that of the data, in the same coordinates.
pub(super) fn sum<T: Float>(
    cx: &Cx<'_>,
    job: Job<'_, T>,
    data: Source<'_, T>,
    weights: &Weights,
    centre: &[f64],
) -> Result<bool> {
    let Job { terms, queries, own, out } = job;
    let (width, level, form) = (terms.width, cx.simd(), terms.rung.form);
    let data = Matrix::new(data);
    let (m, n, product) = (out.len(), data.shape[0], form.is_product());
    let step = CHUNK.div_ceil(width);
    cx.for_each(queries.chunks_mut(step * width).zip(out.chunks_mut(step)), |(queries, bases)| {
        for (query, base) in queries.chunks_exact_mut(width).zip(bases) {
            *base = if product { centre_query(&terms, query, centre) } else { 0.0 };
        }
        Ok(())
    })?;

    // With next to no work on it, a block must leave the first-level cache room for the next.
    let groups = if m <= QUAD { MOST_GROUPS / 2 } else { MOST_GROUPS };
    let block =
        (BLOCK_BYTES / size_of::<T>() / GROUP / width).clamp(1, groups).min(n.div_ceil(GROUP))
            * GROUP;
    let bytes =
        (m + 8).saturating_mul(n.max(GROUP)).saturating_mul((width + TERM_COST) * size_of::<T>());
    let tasks = (bytes / TASK_BYTES).clamp(1, TASKS);
    let tallest = BAND.min(TASK_BYTES * 16 / (block * width * size_of::<T>())).max(1);
    let bands = m.div_ceil(tallest).max(tasks.div_ceil(n.div_ceil(block))).min(m);
    let band = m.div_ceil(bands).next_multiple_of(4);
    let span = n.div_ceil(tasks.div_ceil(bands)).next_multiple_of(GROUP);
    let (bands, spans) = (m.div_ceil(band), n.div_ceil(span));

    let who: [u16; BAND] = std::array::from_fn(|at| at as u16);
    let (finite, queries, bases) = (AtomicBool::new(true), &*queries, &*out);
    let mut parts = cx.recycled::<f64>(bands * spans * band)?;
    let run = |(memory, sums): &mut (Scratch<T>, Scratch<Sum>),
               (task, logs): (usize, &mut [f64])| {
        let (top, left) = (task / spans * band, task % spans * span);
        let sums = &mut sums[..band.min(m - top)];
        sums.iter_mut().zip(top..).for_each(|(sum, i)| *sum = terms.sum(own(i), bases[i]));
        let mut tile = Tile::new();
        let (lines, rest) = memory.split_at_mut(block * width);
        let (tags, staging) = rest.split_at_mut(block);
        for first in (left..n.min(left + span)).step_by(block) {
            cx.check()?;
            let rows = first..n.min(left + span).min(first + block);
            let tags = &mut tags[..rows.len().next_multiple_of(GROUP)];
            terms.tag(weights, rows.clone(), tags);
            pack(level, data.rows(rows.clone()).grid(level, staging).followed(true), lines);
            if !dispatch!(level, _ => all_finite(&lines[..tags.len() * width])) {
                finite.store(false, Ordering::Relaxed);
            }
            if product {
                let limit = REMOTE * terms.unit;
                dispatch!(level, simd => centre_panels(simd, form, lines, tags, centre, limit));
            }
            let (block, who) = (Block { lines, tags, first }, &who[..sums.len()]);
            absorb(level, &terms, &queries[top * width..], sums, who, block, &mut tile);
        }
        logs.iter_mut().zip(&*sums).for_each(|(log, sum)| *log = sum.log());
        Ok(())
    };
    let staging = if data.is_in_place() { 0 } else { block.min(n) * width };
    let memory = || Ok((cx.recycled(block * (width + 1) + staging)?, cx.recycled(band)?));
    cx.for_each_with(parts.chunks_mut(band).enumerate(), memory, run)?;
    for (out, parts) in out.chunks_mut(band).zip(parts.chunks(band * spans)) {
        for (at, out) in out.iter_mut().enumerate() {
            *out = log_sum(parts[at..].iter().step_by(band).copied());
        }
    }
    Ok(finite.into_inner())
}

/// The logarithm of the sum of the numbers with these logarithms.
#[inline]
pub(super) fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = logs
        .clone()
        .fold(f64::NEG_INFINITY, |top, log| if log > top || log.is_nan() { log } else { top });
    if !top.is_finite() || logs.size_hint() == (1, Some(1)) {
        return top;
    }
    top + logs.map(|log| (log - top).exp()).sum::<f64>().ln()
}

/// Prepares a query for the product form, and returns the part of its costs that is its alone.
///
/// One so remote that a product could overflow gets NaN.
fn centre_query<T: Float>(terms: &Terms, query: &mut [T], centre: &[f64]) -> f64 {
    let (mut norm, mut crossed) = (0.0, 0.0);
    for (value, centre) in query.iter_mut().zip(centre) {
        *value = (centre - value.cast::<f64>()).cast();
        norm += 0.5 * value.cast::<f64>().powi(2);
    }
    for k in terms.rung.form.pairs(query.len()) {
        crossed += query[k].cast::<f64>() * query[k + 1].cast::<f64>();
    }
    if norm * terms.slope < REMOTE {
        return norm - crossed;
    }
    query.fill(T::zero());
    f64::NAN
}

/// Measures the points from `centre`, and adds the part of their costs that is theirs alone to `tags`.
#[inline(always)]
fn centre_panels<S: Simd, T: Float>(
    simd: S,
    form: Form,
    lines: &mut [T],
    tags: &mut [T],
    centre: &[f64],
    limit: f64,
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let limit = zero.constant(limit);
    let panels = bytemuck::cast_slice_mut::<T, T::Line>(lines).chunks_exact_mut(centre.len());
    for (panel, tags) in panels.zip(tags.chunks_exact_mut(side::<T>())) {
        for (lines, centre) in panel.chunks_mut(CHAIN).zip(centre.chunks(CHAIN)) {
            for left in (0..side::<T>()).step_by(lanes) {
                let mut norm = zero;
                for (line, &centre) in lines.iter_mut().zip(centre) {
                    let values = &mut values_mut(line)[left..][..lanes];
                    let offset = T::Vector::<S>::from_slice(simd, values) - zero.constant(centre);
                    let offset = offset.min(limit).max(-limit);
                    offset.store_slice(values);
                    norm = offset.mul_add(offset, norm);
                }
                let mut crossed = zero;
                for k in form.pairs(lines.len()) {
                    let a = T::Vector::<S>::from_slice(
                        simd,
                        &values_mut(&mut lines[k])[left..][..lanes],
                    );
                    let b = T::Vector::<S>::from_slice(
                        simd,
                        &values_mut(&mut lines[k + 1])[left..][..lanes],
                    );
                    crossed = a.mul_add(b, crossed);
                }
                let tags = &mut tags[left..][..lanes];
                let own = norm.mul_sub(zero.constant(0.5), crossed);
                (own + T::Vector::<S>::from_slice(simd, tags)).store_slice(tags);
            }
        }
    }
}
