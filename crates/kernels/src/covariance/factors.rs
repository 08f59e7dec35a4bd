//! The products of many variables with few observations, computed as their rows are asked for.
//!
//! Each is then computed twice, which costs less than to store a triangle and mirror it.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Variables;
use super::deviations::{Deviations, LINE};
use super::products::BAND;
use super::variables::GATHERED;
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, prefetch};

const MOST_OBSERVATIONS: usize = 64;
const FEWEST_VARIABLES: usize = 12;
/// The vectors across a register tile, where there are 32 registers.
const WIDEST: usize = 4;
/// The variables in a task.
const TASK: usize = 8 * GATHERED;

/// One number for each variable of a panel.
type Line = [f64; GATHERED];

/// The deviations, in panels of [`GATHERED`] variables.
pub(super) struct Factors {
    /// For each panel, a line for each observation, one of sums, and one of sums of squares.
    lines: Scratch<Line>,
    depth: usize,
}

impl Factors {
    pub fn suit(variables: &Variables<'_>) -> bool {
        let (len, depth) = (variables.len(), variables.observations);
        !variables.complex && depth <= MOST_OBSERVATIONS && len >= FEWEST_VARIABLES.max(2 * depth)
    }

    pub fn new(cx: &Cx<'_>, deviations: &Deviations<'_>) -> Result<Self> {
        let (len, depth) = (deviations.variables.len(), deviations.variables.observations);
        let (stride, height) = (depth.next_multiple_of(LINE), depth + 2);
        let mut lines = cx.recycled::<Line>(len.div_ceil(GATHERED).saturating_mul(height))?;
        cx.for_each_with(
            lines.chunks_mut(TASK / GATHERED * height).enumerate(),
            || cx.recycled::<f64>(2 * GATHERED * stride),
            |memory, (task, lines)| {
                let (staging, rows) = memory.split_at_mut(GATHERED * stride);
                for (top, panel) in (task * TASK..).step_by(GATHERED).zip(lines.chunks_mut(height))
                {
                    panel.fill([0.0; GATHERED]);
                    let (lines, [sums, squares]) =
                        panel.split_last_chunk_mut().expect("it has both");
                    let block = [top..len.min(top + GATHERED), 0..depth];
                    deviations.load(cx.simd(), block, staging, (rows, stride), sums)?;
                    for (at, row) in rows.chunks(stride).take(len - top).enumerate() {
                        lines.iter_mut().zip(row).for_each(|(line, &value)| line[at] = value);
                    }
                    for line in &*lines {
                        squares.iter_mut().zip(line).for_each(|(sum, value)| *sum += value * value);
                    }
                }
                Ok(())
            },
        )?;
        Ok(Self { lines, depth })
    }

    #[inline(always)]
    fn panel(&self, variable: usize) -> &[Line] {
        &self.lines[variable / GATHERED * (self.depth + 2)..][..self.depth + 2]
    }

    pub fn sums(&self, i: usize) -> [f64; 2] {
        let panel = self.panel(i);
        [panel[self.depth][i % GATHERED], panel[self.depth + 1][i % GATHERED]]
    }

    /// `first` is a multiple of [`BAND`].
    pub fn rows(&self, level: Level, first: usize, len: usize, out: &mut [f64]) {
        dispatch!(level, simd => self.rows_with(simd, first, len, out));
    }

    #[inline(always)]
    fn rows_with<S: Simd>(&self, simd: S, first: usize, len: usize, out: &mut [f64]) {
        let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
        let vectors = const { if S::f64s::LEN == LINE { WIDEST } else { WIDEST / 2 } };
        let (own, top) = (&self.panel(first)[..self.depth], first % GATHERED / BAND * BAND);
        let (width, mut left) = (vectors * lanes, 0);
        while left < len {
            let (mut sums, at) = ([[zero; WIDEST]; BAND], left % GATHERED / width * width);
            for (own, other) in own.iter().zip(self.panel(left)) {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let down = S::f64s::splat(simd, own[top + row]);
                    for (vector, sum) in sums[..vectors].iter_mut().enumerate() {
                        let across = &other[at + vector * lanes..][..lanes];
                        *sum = down.mul_add(S::f64s::from_slice(simd, across), *sum);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                let Some(out) = out.get_mut(row * len + left..(row + 1) * len) else { break };
                for (vector, sum) in sums[..vectors].iter().enumerate() {
                    // The next band's place arrives while this one is finished.
                    let ahead = (BAND * len + vector * lanes) * size_of::<f64>();
                    prefetch(simd, bytemuck::cast_slice(out), ahead);
                    match out.get_mut(vector * lanes..).unwrap_or_default() {
                        out if out.len() >= lanes => sum.store_slice(&mut out[..lanes]),
                        out => {
                            out.iter_mut().zip(sum.as_slice()).for_each(|(out, &sum)| *out = sum)
                        }
                    }
                }
            }
            left += width;
        }
    }
}
