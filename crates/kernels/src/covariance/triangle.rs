//! The sums of products of deviations, for the lower triangle of the pairs of variables.
//!
//! A task is one square tile of that triangle over one span of the observations. It centres a block
//! at a time in cache, so the input is never copied.

use std::ops::Range;

use fearless_simd::{f64x8, mask64x8};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::deviations::{Centres, Deviations};
use super::dots::{self, QUAD, Rows};
use super::paired::{self, TAIL};
use super::plan::{Method, Plan};
use super::products::Band;
use super::squares::{LINE, Line, Square, WIDEST, multiply, vector};
use crate::parts::for_parts;
use crate::simd::{Select, Simd, SimdBase, SimdMask, dispatch, shuffle};
use crate::workspace::Workspace;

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
        let plan = Plan { side, across: 1, block: 0, span: 0, spans: 1, method: Method::Squares };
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
        let (Plan { side, across, block, span, spans, method }, [products, sums]) =
            (plan, plan.squares());
        let by_dots = method == Method::Dots;
        let (size, tiles) = (products + sums, (across + 1).saturating_mul(across) / 2);
        let mut squares = cx.recycled::<Square>(tiles.saturating_mul(spans * size))?;
        let lines = if by_dots {
            variables.len.next_multiple_of(QUAD) * block / LINE
        } else {
            side * (block + TAIL)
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
        let (level, pitch, on_diagonal) = (cx.simd(), plan.block + TAIL, place[0] == place[1]);
        let panels = place.map(|at| at * plan.side..centres.len().min((at + 1) * plan.side));
        for first in observations.clone().step_by(plan.block) {
            cx.check()?;
            let some = first..observations.end.min(first + plan.block);
            let (depth, adds) = (some.len(), first > observations.start);
            let sides = panels.iter().zip(memory.chunks_mut(plan.side * pitch));
            for (panels, lines) in sides.take(2 - usize::from(on_diagonal)) {
                let rows = panels.start * LINE..deviations.variables.len.min(panels.end * LINE);
                let (block, centres) = ((rows, some.clone()), &centres[panels.clone()]);
                deviations.panels(level, (block, centres), staging, (lines, pitch), sums);
                if plan.method == Method::Paired {
                    dispatch!(level, simd => for panel in lines.chunks_mut(pitch).take(centres.len()) {
                        paired::balance(simd, &mut panel[..depth + TAIL]);
                    });
                }
            }
            let (x, y) = (&*memory, &memory[if on_diagonal { 0 } else { plan.side * pitch }..]);
            // A few panels of `y` stay in the first-level cache while those of `x` pass by.
            for left in (0..panels[1].len()).step_by(WIDEST) {
                for down in if on_diagonal { left } else { 0 }..panels[0].len() {
                    let right = if on_diagonal { down + 1 } else { panels[1].len() };
                    let out =
                        &mut out[plan.row(down, on_diagonal)..][left..right.min(left + WIDEST)];
                    let (own, others) = (&x[down * pitch..], (&y[left * pitch..], pitch));
                    if plan.method == Method::Paired {
                        let own = &own[..depth + TAIL];
                        dispatch!(level, simd => paired::multiply(simd, own, others, adds, out));
                    } else {
                        dispatch!(level, simd => multiply(simd, &own[..depth], others, adds, out));
                    }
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
