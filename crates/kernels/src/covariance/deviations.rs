//! Blocks of weighted deviations, ready to be multiplied.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f64x8;
use quernel_queue::{Cx, Result};

use super::Variables;
use super::squares::{LINE, Line, vector};
use super::variables::Columns;
use crate::packing::{Grid, Panels};
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, prefetch};
use crate::workspace::Workspace;

/// The observations that a shift is guessed from.
const SAMPLE: usize = 16;
/// The panels whose samples are read at a time.
const SAMPLED: usize = 7;
/// The values that are converted at a time, in the first-level cache.
const CACHED: usize = 2048;

/// The greatest normal power of two that is at most `value`, or else the least.
pub(super) fn binade(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// What is known of a panel of variables, whose deviations are `value * scale - shift`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Centres {
    /// Powers of two.
    pub scale: Line,
    pub shift: Line,
    /// The mean deviations, and their mean squares.
    pub offset: Line,
    pub square: Line,
}

impl Centres {
    pub const PLAIN: Self =
        Self { scale: [1.0; LINE], shift: [0.0; LINE], offset: [0.0; LINE], square: [0.0; LINE] };
}

/// The variables and their weights.
#[derive(Clone, Copy)]
pub(super) struct Deviations<'a> {
    pub variables: &'a Variables<'a>,
    /// The root of each observation's weight, which its deviations are multiplied by.
    pub roots: Option<&'a [f64]>,
    /// One over the sum of the weights.
    pub share: f64,
}

impl Deviations<'_> {
    /// Writes the values of some variables as panels, `pitch` lines apart.
    #[inline]
    pub fn pack(
        &self,
        level: Level,
        (rows, columns): (Range<usize>, Columns),
        staging: &mut [f64],
        (out, pitch): (&mut [Line], usize),
    ) {
        pack(level, self.variables.grid(level, rows, columns, staging), out, pitch);
    }

    /// Sets each shift to the weighted mean of the anchor and a few other observations.
    pub fn guess_shifts(&self, cx: &Cx<'_>, centres: &mut [Centres]) -> Result<()> {
        let (level, &Variables { len, observations, anchor, .. }) = (cx.simd(), self.variables);
        // Near neighbours are quicker to read, and in a short series they are seldom far off.
        let step = if observations > 8 * SAMPLE { observations / SAMPLE } else { 1 };
        let sample = Columns { first: 0, step, len: SAMPLE.min(observations) };
        let (pitch, panels) = (sample.len + 1, SAMPLED.min(centres.len()));
        let mut memory = Workspace::<Line>::new();
        let (lines, staging) = memory.take(cx, 2 * panels * pitch)?.split_at_mut(panels * pitch);
        let weight = |at: usize| self.roots.map_or(1.0, |roots| roots[at] * roots[at]);
        let total = weight(anchor) + (0..sample.len).map(|at| weight(at * step)).sum::<f64>();
        for (top, centres) in (0..).step_by(SAMPLED * LINE).zip(centres.chunks_mut(SAMPLED)) {
            let (rows, staging) = (top..len.min(top + SAMPLED * LINE), staging.as_flattened_mut());
            self.pack(level, (rows.clone(), sample), staging, (lines, pitch));
            if anchor != 0 {
                let column = (anchor..anchor + 1).into();
                self.pack(level, (rows, column), staging, (&mut lines[sample.len..], pitch));
            }
            let (start, share) = (if anchor == 0 { 0 } else { sample.len }, 1.0 / total);
            dispatch!(level, simd => for (centres, lines) in centres.iter_mut().zip(lines.chunks(pitch)) {
                self.guess(simd, &lines[start], (&lines[..sample.len], step), share, centres);
            });
        }
        Ok(())
    }

    /// Sets a panel's shifts to a mean of observations that are `step` apart.
    ///
    /// Measured from the anchor, that mean is exact for a constant.
    #[inline(always)]
    pub fn guess<S: Simd>(
        &self,
        simd: S,
        anchor: &Line,
        (lines, step): (&[Line], usize),
        share: f64,
        centres: &mut Centres,
    ) {
        let scale = vector(simd, &centres.scale);
        let (start, mut sum) = (vector(simd, anchor) * scale, f64x8::splat(simd, 0.0));
        for (at, line) in lines.iter().enumerate() {
            let gap = vector(simd, line).mul_sub(scale, start);
            sum += if let Some(roots) = self.roots { gap * roots[at * step].powi(2) } else { gap };
        }
        sum.mul_add(share, start).store_slice(&mut centres.shift);
    }

    /// Writes the deviations of a block as panels, `pitch` lines apart, and adds to their `sums`.
    pub fn panels(
        &self,
        level: Level,
        ((rows, columns), centres): ((Range<usize>, Range<usize>), &[Centres]),
        staging: &mut [f64],
        (out, pitch): (&mut [Line], usize),
        sums: &mut [Line],
    ) {
        let step = match self.variables.is_columnar() {
            true => (CACHED / rows.len()).max(2 * LINE),
            false => columns.len(),
        };
        for first in columns.clone().step_by(step) {
            let (some, out) =
                (first..columns.end.min(first + step), &mut out[first - columns.start..]);
            let depth = some.len();
            let grid =
                self.variables.grid(level, rows.clone(), some.into(), staging).followed(false);
            // The lines of whole panels can be read where they lie.
            let whole = if grid.is_columnar { rows.len() / LINE } else { 0 };
            if whole < centres.len() {
                pack(level, grid.below(whole * LINE), &mut out[whole * pitch..], pitch);
            }
            dispatch!(level, simd => for (at, (centres, sums)) in centres.iter().zip(&mut *sums).enumerate() {
                let values = if at < whole { Some(grid.below(at * LINE)) } else { None };
                let sum = self.deviate(simd, values, (centres, first), &mut out[at * pitch..][..depth]);
                (sum + vector(simd, sums)).store_slice(sums);
            });
        }
    }

    /// Writes the deviations of `values`, or else of what the panel holds, from observation `first`.
    ///
    /// Returns their weighted sums.
    #[inline(always)]
    pub fn deviate<S: Simd>(
        &self,
        simd: S,
        values: Option<Grid<'_, f64>>,
        (centres, first): (&Centres, usize),
        panel: &mut [Line],
    ) -> f64x8<S> {
        let (scale, shift) = (vector(simd, &centres.scale), vector(simd, &centres.shift));
        let (mut sum, mut other) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
        let roots = self.roots.map(|roots| &roots[first..][..panel.len()]);
        for (k, line) in panel.iter_mut().enumerate() {
            let from = if let Some(values) = values { values.start_of(simd, k) } else { &*line };
            let mut deviation = vector(simd, from).mul_sub(scale, shift);
            if let Some(roots) = roots {
                deviation *= roots[k];
                (sum, other) = (other, deviation.mul_add(roots[k], sum));
            } else {
                (sum, other) = (other, sum + deviation);
            }
            deviation.store_slice(line);
        }
        sum + other
    }

    /// Writes a row of `stride` for each variable, with zeros up to a whole [`LINE`].
    ///
    /// Adds each one's weighted sum of deviations to `sums`.
    pub fn rows(
        &self,
        level: Level,
        (centres, columns): (&[Centres], Range<usize>),
        staging: &mut [f64],
        (out, stride): (&mut [f64], usize),
        sums: &mut [f64],
    ) {
        let (len, depth) = (self.variables.len, columns.len());
        let roots = self.roots.map(|roots| &roots[columns.start..]);
        let grid = self.variables.grid(level, 0..len, columns.into(), staging);
        if grid.is_columnar {
            let panels = Panels { values: out, side: stride, pitch: 0, len: depth, fill: 0.0 };
            grid.transposed().followed(true).pack(level, panels);
        }
        dispatch!(level, simd => for (i, sum) in sums[..len].iter_mut().enumerate() {
            let (centres, out) = (&centres[i / LINE], &mut out[i * stride..]);
            let values = if grid.is_columnar { None } else { Some(grid.line(i)) };
            let centre = [centres.scale[i % LINE], centres.shift[i % LINE]];
            *sum += deviate_row(simd, values, centre, roots, &mut out[..depth]);
            out[depth..depth.next_multiple_of(LINE)].fill(0.0);
        });
    }
}

#[inline]
fn pack(level: Level, grid: Grid<'_, f64>, out: &mut [Line], pitch: usize) {
    let (values, len) = (out.as_flattened_mut(), grid.shape[0].next_multiple_of(LINE));
    grid.pack(level, Panels { values, side: LINE, pitch: pitch * LINE, len, fill: 0.0 });
}

/// Writes the deviations of `values`, or else of what `out` holds. Returns their weighted sum.
#[inline(always)]
fn deviate_row<S: Simd>(
    simd: S,
    values: Option<&[f64]>,
    [scale, shift]: [f64; 2],
    roots: Option<&[f64]>,
    out: &mut [f64],
) -> f64 {
    let (lanes, zero, len) = (S::f64s::LEN, S::f64s::splat(simd, 0.0), out.len());
    let (mut sum, mut other) = (zero, zero);
    for at in (0..len / lanes).map(|vector| vector * lanes) {
        let out = &mut out[at..at + lanes];
        let from = if let Some(values) = values {
            // The next block arrives while this one is multiplied.
            prefetch(simd, bytemuck::cast_slice(values), (at + len) * size_of::<f64>());
            &values[..len][at..at + lanes]
        } else {
            &*out
        };
        let mut deviation = S::f64s::from_slice(simd, from).mul_sub(scale, shift);
        if let Some(roots) = roots {
            let root = S::f64s::from_slice(simd, &roots[at..at + lanes]);
            deviation *= root;
            (sum, other) = (other, deviation.mul_add(root, sum));
        } else {
            (sum, other) = (other, sum + deviation);
        }
        deviation.store_slice(out);
    }
    let mut sum = (sum + other).reduce_sum();
    for at in len / lanes * lanes..len {
        let root = roots.map_or(1.0, |roots| roots[at]);
        out[at] = (values.map_or(out[at], |values| values[at]) * scale - shift) * root;
        sum += out[at] * root;
    }
    sum
}
