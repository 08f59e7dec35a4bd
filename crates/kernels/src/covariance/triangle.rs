//! The sums of products of deviations, for the lower triangle of the pairs of variables.
//!
//! A task is one square tile of that triangle over one span of the observations. It centres a block
//! at a time in cache, so the input is never copied.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::deviations::{Deviations, LINE};
use super::variables::GATHERED;
use crate::pair::steps::Product;
use crate::pair::{Kernel, Sweep, Table, Task, Tiled};
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use crate::{Layout, View};

/// The most variables along a tile.
const SIDE: usize = 256;
/// The variables along a register tile of [`add_triangle`].
const QUAD: usize = 4;
/// The elements of a block that stay in the first-level cache.
const CACHED: usize = 4096;
/// The most blocks that one running sum takes in.
const LONGEST_SPAN: usize = 128;
const TASKS: usize = 64;
/// The multiply-adds below which a task is not worth another thread.
const TASK_COST: usize = 1 << 18;

/// The lower triangle of a symmetric matrix, in square tiles, and a sum for each of its rows.
pub(super) struct Triangle {
    /// For each tile and span, `side` rows of `stride` and then a row of sums.
    values: Scratch<f64>,
    side: usize,
    stride: usize,
    spans: usize,
}

impl Triangle {
    pub fn from_fn(cx: &Cx<'_>, len: usize, entry: &dyn Fn(usize, usize) -> f64) -> Result<Self> {
        let mut values = cx.scratch::<f64>((len + 1).saturating_mul(len))?;
        for i in 0..len {
            cx.check()?;
            (0..=i).for_each(|j| values[i * len + j] = entry(i, j));
        }
        Ok(Self { values, side: len.max(1), stride: len, spans: 1 })
    }

    pub fn new(cx: &Cx<'_>, deviations: &Deviations<'_>) -> Result<Self> {
        let (len, observations) = (deviations.variables.len(), deviations.variables.observations);
        let across = len.div_ceil(SIDE);
        let side = len.div_ceil(across).next_multiple_of(if across > 1 { 32 } else { QUAD });
        let (tiles, stride) = ((across + 1).saturating_mul(across) / 2, side + LINE);
        // An odd number of cache lines keeps the rows of a block from evicting each other.
        let block = (((CACHED / LINE / side).clamp(31, 63) | 1) * LINE)
            .min(observations.next_multiple_of(LINE));
        let blocks = observations.div_ceil(block);
        let worth = (TASK_COST / (block * side * (side + 16) / 2)).max(side / 24).max(1);
        let span =
            block * blocks.div_ceil(TASKS.div_ceil(tiles)).clamp(worth, LONGEST_SPAN.max(worth));
        let (spans, size) = (observations.div_ceil(span), (side + 1) * stride);

        let mut values = cx.recycled::<f64>(tiles.saturating_mul(spans).saturating_mul(size))?;
        let staged = GATHERED.min(side) * block;
        let multiply = |memory: &mut Scratch<f64>, (task, out): (usize, &mut [f64])| {
            let (tile, first) = (task / spans, task % spans * span);
            let down = ((8 * tile + 1).isqrt() - 1) / 2;
            let [rows, columns] =
                [down, tile - down * (down + 1) / 2].map(|at| at * side..len.min((at + 1) * side));
            let (staging, memory) = memory.split_at_mut(staged);
            let (x, y) = memory.split_at_mut(side * block);
            out.fill(0.0);
            let (out, sums) = out.split_at_mut(side * stride);
            x[rows.len() * block..].fill(0.0);
            for start in (first..observations.min(first + span)).step_by(block) {
                cx.check()?;
                let (level, some) = (cx.simd(), start..observations.min(start + block));
                deviations.load(level, [rows.clone(), some.clone()], staging, (x, block), sums)?;
                let mut pair = Blocks { x, y: x, stride: block, depth: some.len() };
                if rows == columns {
                    dispatch!(level, simd => add_triangle(simd, pair, rows.len(), out, stride));
                } else {
                    deviations.load(
                        level,
                        [columns.clone(), some],
                        staging,
                        (y, block),
                        &mut [],
                    )?;
                    pair.y = y;
                    add_rectangle(cx, pair, [rows.len(), columns.len()], out, stride)?;
                }
            }
            Ok(())
        };
        let memory = || cx.recycled(staged + across.min(2) * side * block);
        cx.for_each_with(values.chunks_mut(size).enumerate(), memory, multiply)?;
        if spans > 1 {
            cx.for_each(values.chunks_mut(spans * size), |tile| fold(cx, tile, size))?;
        }
        Ok(Self { values, side, stride, spans })
    }

    fn tile(&self, down: usize, across: usize) -> &[f64] {
        let tile = down * (down + 1) / 2 + across;
        &self.values[tile * self.spans * (self.side + 1) * self.stride..]
    }

    #[inline]
    pub fn sums(&self, i: usize) -> [f64; 2] {
        let (own, at) = if i < self.side { (0, i) } else { (i / self.side, i % self.side) };
        let tile = self.tile(own, own);
        [tile[self.side * self.stride + at], tile[at * (self.stride + 1)]]
    }

    /// Fills `out` with row `i` of the whole matrix.
    pub fn row(&self, i: usize, out: &mut [f64]) {
        let (own, at) = (i / self.side, i % self.side);
        for (other, out) in out.chunks_mut(self.side).enumerate() {
            let tile = self.tile(own.max(other), own.min(other));
            let stored = if other == own { at } else { out.len() * usize::from(other < own) };
            out[..stored].copy_from_slice(&tile[at * self.stride..][..stored]);
            for (j, slot) in out.iter_mut().enumerate().skip(stored) {
                *slot = tile[j * self.stride + at];
            }
        }
    }
}

/// Adds the spans of a tile into the first, in pairs so that the rounding hardly grows.
fn fold(cx: &Cx<'_>, tile: &mut [f64], size: usize) -> Result<()> {
    let mut gap = size;
    while gap < tile.len() {
        for pair in tile.chunks_mut(2 * gap).filter(|pair| pair.len() > gap) {
            cx.check()?;
            let (kept, other) = pair.split_at_mut(gap);
            add(cx.simd(), &mut kept[..size], other);
        }
        gap *= 2;
    }
    Ok(())
}

fn add(level: Level, totals: &mut [f64], values: &[f64]) {
    dispatch!(level, _ => for (total, value) in totals.iter_mut().zip(values) {
        *total += value;
    });
}

/// Two blocks of deviations, with `depth` observations in each row of `stride`.
#[derive(Clone, Copy)]
struct Blocks<'a> {
    x: &'a [f64],
    y: &'a [f64],
    stride: usize,
    depth: usize,
}

/// Adds the products of every pair to `out`, on the pair engine.
fn add_rectangle(
    cx: &Cx<'_>,
    blocks: Blocks<'_>,
    shape: [usize; 2],
    out: &mut [f64],
    stride: usize,
) -> Result<()> {
    let layout = |rows| Layout::new(&[rows, blocks.depth], &[blocks.stride as isize, 1], 0);
    let (tall, wide) = (layout(shape[0])?, layout(shape[1])?);
    let x = Table::of_view("m", View { data: blocks.x, layout: &tall })?;
    let y = Table::of_view("m", View { data: blocks.y, layout: &wide })?;
    let (sweep, kernel) = (Sweep::new(cx, x, y, 1), Tiled::new(Product, None));
    let task = Task { rows: 0..shape[0], columns: 0..shape[1] };
    sweep.tiles(
        cx,
        &mut sweep.worker(cx, shape[0], true)?,
        &task,
        &|piece, lines| {
            kernel.run(cx.simd(), piece.x, piece.y, lines);
            Ok(())
        },
        &mut |tile| {
            for (row, line) in tile.rows.zip(tile.values.chunks_exact(tile.stride)) {
                add(cx.simd(), &mut out[row * stride..][tile.columns.clone()], line);
            }
            Ok(())
        },
    )
}

/// Adds the products on and under the diagonal to `out`.
///
/// Vectors run along the observations, so this follows the diagonal closely and needs no packing,
/// where the pair engine's panels would compute up to twice the products, or mostly padding.
#[inline(always)]
fn add_triangle<S: Simd>(simd: S, blocks: Blocks<'_>, len: usize, out: &mut [f64], stride: usize) {
    let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let height =
        const { if S::f64s::LEN == LINE || cfg!(target_arch = "aarch64") { QUAD } else { 2 } };
    let depth = blocks.depth.next_multiple_of(lanes);
    for top in (0..len).step_by(height) {
        for left in (0..=top).step_by(QUAD) {
            let (x, y) =
                (lines(blocks, top..top + height, depth), lines(blocks, left..left + QUAD, depth));
            let mut sums = [zero; QUAD * QUAD];
            let mut at = 0;
            while at + lanes <= depth {
                let mut across = [zero; QUAD];
                for j in 0..QUAD {
                    across[j] = S::f64s::from_slice(simd, &y[j][at..at + lanes]);
                }
                for i in 0..height {
                    let down = S::f64s::from_slice(simd, &x[i][at..at + lanes]);
                    for j in 0..QUAD {
                        sums[i * QUAD + j] = down.mul_add(across[j], sums[i * QUAD + j]);
                    }
                }
                at += lanes;
            }
            // Each round halves both the vectors and the lanes that each sum takes.
            for round in 1..=lanes.ilog2() {
                for pair in 0..(height * QUAD) >> round {
                    let (even, odd) = sums[2 * pair].deinterleave(sums[2 * pair + 1]);
                    sums[pair] = even + odd;
                }
            }
            for i in 0..height {
                let out = &mut out[(top + i) * stride + left..][..QUAD];
                for j in 0..QUAD {
                    out[j] += sums[(i * QUAD + j) / lanes][(i * QUAD + j) % lanes];
                }
            }
        }
    }
}

/// The first `depth` values of each of `rows`, the last repeated to make up a [`QUAD`].
#[inline(always)]
fn lines(blocks: Blocks<'_>, rows: Range<usize>, depth: usize) -> [&[f64]; QUAD] {
    let mut lines = [blocks.x; QUAD];
    for (i, line) in lines.iter_mut().enumerate() {
        *line = &blocks.x[(rows.start + i).min(rows.end - 1) * blocks.stride..][..depth];
    }
    lines
}
