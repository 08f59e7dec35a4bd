//! Every query against every point, packing the data a block at a time.

use std::f64::consts::LOG2_E;
use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::absorb::{Block, MOST_PANELS, Sum, Terms, Tile, absorb, pack};
use super::points::CHUNK;
use super::rung::{CHAIN, Form};
use super::weights::Weights;
use crate::Element;
use crate::pair::{GROUP, Table};
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdBase, SimdFloat, dispatch};

/// The queries in a band: enough to pay for packing the data again.
const BAND: usize = 512;
const TASKS: usize = 32;
/// The bytes of a block, which stays in the second-level cache.
const BLOCK_BYTES: usize = 128 << 10;
/// The bytes of coordinates, counted once for each pair, that are worth another thread.
const TASK_BYTES: usize = 4 << 20;
/// What a term costs beyond its coordinates, counted in coordinates.
const TERM_COST: usize = 12;
/// [`Form::Product`] takes points that are more bandwidths from the centre to be at this many.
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
    data: Table<'_, T>,
    weights: &Weights,
    centre: &[f64],
) -> Result<bool> {
    let Job { terms, queries, own, out } = job;
    let (m, n, width, level) = (out.len(), data.len(), terms.width, cx.simd());
    let product = terms.rung.form == Form::Product;
    // The cost of a squared distance in the product form, where costs are powers of two.
    let rate = 0.5 * LOG2_E / terms.rung.unit().powi(2);
    let step = CHUNK.div_ceil(width);
    cx.for_each(queries.chunks_mut(step * width).zip(out.chunks_mut(step)), |(queries, bases)| {
        for (query, base) in queries.chunks_exact_mut(width).zip(bases) {
            *base = if product { centre_query(query, centre, rate) } else { 0.0 };
        }
        Ok(())
    })?;

    let block =
        (BLOCK_BYTES / size_of::<T>() / GROUP / width).clamp(1, MOST_PANELS).min(n.div_ceil(GROUP))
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
        sums.iter_mut().zip(top..).for_each(|(sum, i)| *sum = terms.sum::<T>(own(i)));
        let mut tile = Tile::new();
        let (lines, rest) = memory.split_at_mut(block * width);
        let (tags, staging) = rest.split_at_mut(block);
        for first in (left..n.min(left + span)).step_by(block) {
            cx.check()?;
            let rows = first..n.min(left + span).min(first + block);
            let tags = &mut tags[..rows.len().next_multiple_of(GROUP)];
            terms.tag(weights, rows.clone(), tags);
            if !pack(level, data.rows(level, rows, &mut [], staging), lines) {
                finite.store(false, Ordering::Relaxed);
            }
            if product {
                let limit = REMOTE * terms.rung.unit();
                dispatch!(level, simd => centre_panels(simd, lines, tags, centre, [rate, limit]));
            }
            absorb(
                level,
                &terms,
                &queries[top * width..],
                sums,
                &who[..sums.len()],
                Block { lines, tags, first },
                &mut tile,
            );
        }
        for ((log, sum), &base) in logs.iter_mut().zip(&*sums).zip(&bases[top..]) {
            *log = terms.log::<T>(sum, base);
        }
        Ok(())
    };
    let memory = || Ok((cx.recycled(block * (width + 1) + data.room(block))?, cx.recycled(band)?));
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
fn centre_query<T: Float>(query: &mut [T], centre: &[f64], rate: f64) -> f64 {
    let mut norm = 0.0;
    for (value, centre) in query.iter_mut().zip(centre) {
        let offset = value.cast::<f64>() - centre;
        norm += offset * offset;
        *value = (-2.0 * rate * offset).cast();
    }
    if norm * rate < REMOTE {
        return norm * rate;
    }
    query.fill(T::zero());
    f64::NAN
}

/// Measures the points from `centre`, and adds the part of their costs that is theirs alone to `tags`.
#[inline(always)]
fn centre_panels<S: Simd, T: Float>(
    simd: S,
    lines: &mut [T],
    tags: &mut [T],
    centre: &[f64],
    [rate, limit]: [f64; 2],
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (rate, limit) = (zero.constant(rate), zero.constant(limit));
    let panels = lines.as_chunks_mut::<GROUP>().0.chunks_exact_mut(centre.len());
    for (panel, tags) in panels.zip(tags.as_chunks_mut::<GROUP>().0) {
        for (lines, centre) in panel.chunks_mut(CHAIN).zip(centre.chunks(CHAIN)) {
            for left in (0..GROUP).step_by(lanes) {
                let mut norm = zero;
                for (line, &centre) in lines.iter_mut().zip(centre) {
                    let values = &mut line[left..][..lanes];
                    let offset = T::Vector::<S>::from_slice(simd, values) - zero.constant(centre);
                    let offset = offset.min(limit).max(-limit);
                    offset.store_slice(values);
                    norm = offset.mul_add(offset, norm);
                }
                let tags = &mut tags[left..][..lanes];
                norm.mul_add(rate, T::Vector::<S>::from_slice(simd, tags)).store_slice(tags);
            }
        }
    }
}
