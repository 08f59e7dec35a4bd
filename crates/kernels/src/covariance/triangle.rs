//! The sums of products of deviations, for the lower triangle of the pairs of variables.
//!
//! A task is one square tile of that triangle over one span of the observations. It centres a block
//! at a time in cache, so the input is never copied.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Variables;
use super::deviations::{Centres, Deviations};
use super::dots::{self, QUAD, Rows};
use super::products::Band;
use super::squares::{LINE, Line, Square, WIDEST, multiply, vector};
use crate::effort::tasks;
use crate::packing::lanes;
use crate::parts::for_parts;
use crate::simd::{Select, Simd, SimdBase, SimdMask, dispatch, shuffle};
use crate::workspace::Workspace;

/// The most panels along a tile.
const SIDE: usize = 48;
/// The most terms that a lane adds up in a row. Odd, so that panels do not evict each other.
const RUN: usize = 127;
/// The lines of a block of rows that stay in the first-level cache.
const CACHED: usize = 512;
/// The most variables whose vectors run along the observations.
const MOST_DOTTED: usize = 128;
/// The most blocks that one running sum takes in.
const LONGEST_SPAN: usize = 128;

/// How the work is cut.
#[derive(Clone, Copy)]
struct Plan {
    /// The panels along a tile, and the tiles along the matrix.
    side: usize,
    across: usize,
    /// The observations in a block, and in a span.
    block: usize,
    span: usize,
    spans: usize,
    /// Whether the vectors run along the observations.
    by_dots: bool,
}

impl Plan {
    fn new(cx: &Cx<'_>, variables: &Variables<'_>) -> Self {
        let (len, observations) = (variables.len, variables.observations);
        let panels = len.div_ceil(LINE);
        // Either way, the other layout has to be transposed.
        let by_dots = observations > RUN
            && match variables.is_columnar() {
                true => len <= 6 || len < 48 && (1..=3).contains(&(len % LINE)),
                false => len <= MOST_DOTTED.min(observations / 4),
            };
        let cycles = if by_dots { len * (len + 24) / 4 } else { 16 * panels * (panels + 4) };
        let wanted = tasks(cycles.saturating_mul(observations) / 24);
        // A second span costs a pass over the triangle, and a second tile one over the variables.
        let is_halved = wanted > 1 && observations < 16 * panels && !by_dots;
        let across = panels.div_ceil(SIDE).max(1 + usize::from(is_halved));
        let tiles = across * (across + 1) / 2;
        let spans = match wanted.div_ceil(tiles) {
            1 => 1,
            spans if across > 1 => spans.min(observations / 1024).max(1),
            spans => 2 * (spans / 2).min(observations / (64 * panels)).max(1),
        };
        let longest = match by_dots {
            true => (CACHED / len).clamp(31, RUN * lanes::<f64>(cx.simd()) / LINE) * LINE,
            false => RUN,
        };
        let span = observations.div_ceil(spans).min(LONGEST_SPAN * longest);
        let block = span.div_ceil(span.div_ceil(longest));
        // An odd number of cache lines keeps rows and panels from evicting each other.
        let block = if by_dots { (block.div_ceil(LINE) | 1) * LINE } else { block | 1 };
        let (side, spans) = (panels.div_ceil(across), observations.div_ceil(span));
        Self { side, across: panels.div_ceil(side), block, span, spans, by_dots }
    }

    /// The squares of a tile, and then those that hold a sum for each of its rows.
    fn squares(&self) -> [usize; 2] {
        let Self { side, across, .. } = *self;
        [if across == 1 { side * (side + 1) / 2 } else { side * side }, side.div_ceil(LINE)]
    }

    /// Where a row of squares starts in a tile.
    #[inline(always)]
    fn row(&self, down: usize, on_diagonal: bool) -> usize {
        if on_diagonal { down * (down + 1) / 2 } else { down * self.side }
    }
}

/// The lower triangle of a symmetric matrix. A square on the diagonal is right only up to that.
pub(super) struct Triangle {
    /// Each span of each tile. The first holds the total.
    squares: Scratch<Square>,
    plan: Plan,
    /// The squares from one tile to the next.
    pitch: usize,
}

impl Triangle {
    /// A matrix of `len` rows, with `entry(i, j)` where `j <= i`.
    pub fn from_fn(cx: &Cx<'_>, len: usize, entry: &dyn Fn(usize, usize) -> f64) -> Result<Self> {
        let side = len.div_ceil(LINE).max(1);
        let plan = Plan { side, across: 1, block: 0, span: 0, spans: 1, by_dots: false };
        let mut squares = cx.scratch::<Square>(side.saturating_mul(side + 1) / 2)?;
        for i in 0..len {
            cx.check()?;
            let row = &mut squares[plan.row(i / LINE, true)..];
            (0..=i).for_each(|j| row[j / LINE][i % LINE][j % LINE] = entry(i, j));
        }
        Ok(Self { squares, plan, pitch: 0 })
    }

    /// Sets the `centres`' offsets and squares.
    pub fn new(cx: &Cx<'_>, deviations: &Deviations<'_>, centres: &mut [Centres]) -> Result<Self> {
        let (variables, plan) = (deviations.variables, Plan::new(cx, deviations.variables));
        let (Plan { side, across, block, span, spans, by_dots }, [products, sums]) =
            (plan, plan.squares());
        let (size, tiles) = (products + sums, (across + 1).saturating_mul(across) / 2);
        let mut squares = cx.recycled::<Square>(tiles.saturating_mul(spans * size))?;
        let lines = if by_dots {
            variables.len.next_multiple_of(QUAD) * block / LINE
        } else {
            side * block
        };
        let run: &(dyn Fn(usize, &mut [Square]) -> Result<()> + Sync) = &|at, out| {
            let mut memory = Workspace::<Line>::new();
            let memory = memory.take(cx, across.min(2) * lines + variables.staging(lines))?;
            let (tile, first) = (at / size / spans, at / size % spans * span);
            let down = ((8 * tile + 1).isqrt() - 1) / 2;
            let (memory, staging) = memory.split_at_mut(across.min(2) * lines);
            if spans > 1 || by_dots {
                out.fill([[0.0; LINE]; LINE]);
            }
            let (out, sums) = out.split_at_mut(products);
            let (sums, staging) = (sums.as_flattened_mut(), staging.as_flattened_mut());
            sums[..side].fill([0.0; LINE]);
            let observations = first..variables.observations.min(first + span);
            let task = Task { cx, deviations, centres, plan, observations, staging, out, sums };
            match by_dots {
                true => task.by_dots(memory.as_flattened_mut()),
                false => task.by_panels([down, tile - down * (down + 1) / 2], memory),
            }
        };
        if across == 1 {
            for_parts(cx, &mut squares, size, run)?;
        } else {
            // In this order the halves on the diagonal even out the whole tiles.
            cx.for_each(squares.chunks_mut(size).enumerate(), |(task, out)| run(task * size, out))?;
        }
        if spans > 1 {
            cx.for_each(squares.chunks_mut(spans * size), |tile| fold(cx, tile, size))?;
        }
        for (down, centres) in centres.chunks_mut(side).enumerate() {
            let tile = &squares[(down * (down + 3) / 2) * spans * size..];
            for (at, centres) in centres.iter_mut().enumerate() {
                let (sums, own) = (tile[products..].as_flattened(), &tile[plan.row(at, true) + at]);
                centres.offset = sums[at].map(|sum| sum * deviations.share);
                centres.square = std::array::from_fn(|i| own[i][i] * deviations.share);
            }
        }
        Ok(Self { squares, plan, pitch: spans * size })
    }

    #[inline(always)]
    pub fn write<S: Simd>(&self, simd: S, band: &mut Band<'_>) {
        let (panels, side) = (band.centres.len(), self.plan.side);
        let (own, mut other) = ([band.down / side, band.down % side], [panels - 1; 2]);
        other = [other[0] / side, other[1] % side];
        for turn in 0..panels {
            let across = if turn == 0 { panels - 1 } else { turn - 1 };
            let [high, low] = if across <= band.down { [own, other] } else { [other, own] };
            let tile = (high[0] * (high[0] + 1) / 2 + low[0]) * self.pitch;
            let square = &self.squares[tile + self.plan.row(high[1], high[0] == low[0]) + low[1]];
            let mut sums = [f64x8::splat(simd, 0.0); LINE];
            for i in 0..LINE {
                sums[i] = vector(simd, &square[i]);
            }
            if across >= band.down {
                shuffle::transpose(&mut sums, LINE, LINE);
            }
            if across == band.down {
                for i in 0..LINE {
                    let is_stored = mask64x8::from_bitmask(simd, (1 << i) - 1);
                    sums[i] = is_stored.select(vector(simd, &square[i]), sums[i]);
                }
            }
            band.write(simd, across, sums);
            other = match other {
                _ if turn == 0 => [0, 0],
                [tile, at] if at + 1 == side => [tile + 1, 0],
                [tile, at] => [tile, at + 1],
            };
        }
    }
}

/// One span of one tile.
struct Task<'a, 'c> {
    cx: &'a Cx<'c>,
    deviations: &'a Deviations<'a>,
    centres: &'a [Centres],
    plan: Plan,
    observations: Range<usize>,
    staging: &'a mut [f64],
    out: &'a mut [Square],
    sums: &'a mut [Line],
}

impl Task<'_, '_> {
    fn by_dots(self, memory: &mut [f64]) -> Result<()> {
        let Self { cx, deviations, centres, plan, observations, staging, out, sums } = self;
        let (level, len, stride) = (cx.simd(), deviations.variables.len, plan.block);
        memory[len * stride..len.next_multiple_of(if len > 2 { QUAD } else { 2 }) * stride]
            .fill(0.0);
        for first in observations.clone().step_by(stride) {
            cx.check()?;
            let some = first..observations.end.min(first + stride);
            let (depth, sums) = (some.len().next_multiple_of(LINE), sums.as_flattened_mut());
            deviations.rows(level, (centres, some), staging, (memory, stride), sums);
            let rows = Rows { values: memory, stride, depth };
            dispatch!(level, simd => dots::add_products(simd, rows, len, out));
        }
        Ok(())
    }

    fn by_panels(self, place: [usize; 2], memory: &mut [Line]) -> Result<()> {
        let Self { cx, deviations, centres, plan, observations, staging, out, sums } = self;
        let (level, pitch, on_diagonal) = (cx.simd(), plan.block, place[0] == place[1]);
        let panels = place.map(|at| at * plan.side..centres.len().min((at + 1) * plan.side));
        for first in observations.clone().step_by(pitch) {
            cx.check()?;
            let some = first..observations.end.min(first + pitch);
            let (depth, adds) = (some.len(), first > observations.start);
            let sides = panels.iter().zip(memory.chunks_mut(plan.side * pitch));
            for (panels, lines) in sides.take(2 - usize::from(on_diagonal)) {
                let rows = panels.start * LINE..deviations.variables.len.min(panels.end * LINE);
                let (block, centres) = ((rows, some.clone()), &centres[panels.clone()]);
                deviations.panels(level, (block, centres), staging, (lines, pitch), sums);
            }
            let (x, y) = (&*memory, &memory[if on_diagonal { 0 } else { plan.side * pitch }..]);
            // A few panels of `y` stay in the first-level cache while those of `x` pass by.
            for left in (0..panels[1].len()).step_by(WIDEST) {
                for down in if on_diagonal { left } else { 0 }..panels[0].len() {
                    let right = if on_diagonal { down + 1 } else { panels[1].len() };
                    let out =
                        &mut out[plan.row(down, on_diagonal)..][left..right.min(left + WIDEST)];
                    let (own, others) = (&x[down * pitch..][..depth], (&y[left * pitch..], pitch));
                    dispatch!(level, simd => multiply(simd, own, others, adds, out));
                }
            }
        }
        Ok(())
    }
}

/// Adds the spans of a tile into the first, in pairs so that the rounding hardly grows.
fn fold(cx: &Cx<'_>, tile: &mut [Square], size: usize) -> Result<()> {
    let mut gap = size;
    while gap < tile.len() {
        for pair in tile.chunks_mut(2 * gap).filter(|pair| pair.len() > gap) {
            cx.check()?;
            let (kept, other) = pair.split_at_mut(gap);
            let lines = kept[..size].as_flattened_mut().iter_mut().zip(other.as_flattened());
            dispatch!(cx.simd(), simd => for (total, line) in lines {
                (vector(simd, total) + vector(simd, line)).store_slice(total);
            });
        }
        gap *= 2;
    }
    Ok(())
}
