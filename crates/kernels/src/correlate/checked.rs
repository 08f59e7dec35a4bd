//! Correlation by transforms, with each output checked.
//!
//! A transform's error is spread over its whole block, while each output may err only relative to
//! the magnitudes of its own terms. An output is trusted if it is large enough itself, or else if a
//! second transform, of the inputs' magnitudes, shows that its terms are. The rest are redone from
//! just the inputs that they touch, which leaves out whatever drowned them.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::blocks::Blocks;
use super::series::{Scale, Series};
use super::spectrum::{Estimate, Plan, Spectrum};
use super::sums::{Sums, Way};
use crate::Element;
use crate::effort::tasks;
use crate::parts::for_parts;
use crate::simd::{Float, dispatch};

/// Doubtful outputs this close together are redone as one run.
const GAP: usize = 4;
/// Outputs whose doubts are counted at a time.
const STRIP: usize = 64;

/// The error that a transform may have, relative to the sum of an output's terms' magnitudes.
pub fn tolerance<W>() -> f64 {
    if size_of::<W>() == size_of::<f64>() { 7e-13 } else { 5e-6 }
}

/// One block of outputs, with a byte for each that is 1 while it is in doubt.
struct Block<'a, W> {
    index: usize,
    out: &'a mut [W],
    doubts: &'a mut [u8],
    /// Estimated nanoseconds to redo the doubtful outputs one by one.
    redo_cost: f64,
}

type Visit<'a, W> = dyn Fn(&mut Block<'_, W>, Estimate) -> Result<()> + Sync + 'a;

impl<W: Float> Sums<'_, W> {
    pub fn by_transform(&self, cx: &Cx<'_>, blocks: Blocks, out: &mut [W]) -> Result<()> {
        let count = out.len();
        let mut doubts = cx.recycled::<u8>(count)?;
        let parts = out.chunks_mut(blocks.outputs).zip(doubts.chunks_mut(blocks.outputs));
        let block = |(index, (out, doubts))| Block { index, out, doubts, redo_cost: 0.0 };
        let mut all: Vec<_> = parts.enumerate().map(block).collect();
        let (plan, sums) = (Plan::new(blocks.size), |index| self.from(index * blocks.outputs));

        let every = all.iter_mut().collect();
        self.estimate(cx, &plan, blocks, false, every, &|block, estimate| {
            sums(block.index).accept(cx, block, estimate)
        })?;
        let second_look = 2.0 * blocks.transform_cost();
        let worth_it = all.iter_mut().filter(|block| block.redo_cost > second_look).collect();
        self.estimate(cx, &plan, blocks, true, worth_it, &|block, magnitudes| {
            clear_doubts(cx, block, &magnitudes);
            Ok(())
        })?;
        all.retain(|block| block.redo_cost > 0.0);
        let cost = all.iter().map(|block| block.redo_cost.min(second_look)).sum::<f64>();
        let step = all.len().div_ceil(tasks(cost as usize)).max(1);
        cx.for_each(all.chunks_mut(step), |some| {
            for Block { index, out, doubts, .. } in some {
                let mut done = 0;
                while let Some(run) = next_run(doubts, done) {
                    done = run.end;
                    sums(*index).from(run.start).redo(cx, count / 2, &mut out[run])?;
                }
            }
            Ok(())
        })
    }

    /// Shows `visit` the estimate of each of `wanted`, which ascend.
    fn estimate(
        &self,
        cx: &Cx<'_>,
        plan: &Plan,
        blocks: Blocks,
        magnitudes: bool,
        mut wanted: Vec<&mut Block<'_, W>>,
        visit: &Visit<'_, W>,
    ) -> Result<()> {
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else { return Ok(()) };
        let (first, last, chunks) = (first.index, last.index, self.taps.len.div_ceil(blocks.taps));
        let window = |index: usize, outputs: usize| {
            let start = self.first + (index * blocks.outputs) as isize;
            plan.spectrum(cx, self.signal, (start, outputs + blocks.taps - 1), magnitudes)
        };
        let spectrum = |index: usize| match index < chunks {
            true => plan.spectrum(
                cx,
                self.taps,
                ((index * blocks.taps) as isize, blocks.taps),
                magnitudes,
            ),
            false => window(first + index - chunks, blocks.outputs),
        };
        let tasks = tasks((2 * wanted.len() + chunks) * blocks.transform_cost() as usize);
        // A window that several blocks use is transformed once, beside the taps. So is a lone one.
        let is_shared = chunks > 1 || first == last && tasks > 1;
        let spectra: Vec<Spectrum> =
            cx.map_chunks(chunks + if is_shared { last - first + chunks } else { 0 }, spectrum)?;
        let ((taps, windows), step) = (spectra.split_at(chunks), wanted.len().div_ceil(tasks));
        for_parts(cx, &mut wanted, step, |_, some| {
            for block in some {
                cx.check()?;
                let estimate = match windows {
                    [] => {
                        plan.estimate(cx, blocks, &[window(block.index, block.out.len())?], taps)?
                    }
                    _ => plan.estimate(cx, blocks, &windows[block.index - first..], taps)?,
                };
                visit(block, estimate)?;
            }
            Ok(())
        })
    }

    /// Writes a block's outputs, and doubts those too small to vouch for their own accuracy.
    fn accept(&self, cx: &Cx<'_>, block: &mut Block<'_, W>, mut estimate: Estimate) -> Result<()> {
        let values = &mut estimate.values[..block.out.len()];
        if self.integral {
            dispatch!(cx.simd(), _ => for (out, value) in block.out.iter_mut().zip(values) {
                *out = value.round_ties_even().cast();
            });
            return Ok(());
        }
        if !estimate.complete {
            self.add_non_finite_terms(cx, values)?;
        }
        let (scale, trusted) = (Scale::new(estimate.exponent), estimate.error / tolerance::<W>());
        if dispatch!(cx.simd(), _ => write_checked(values, scale, trusted, block.out, block.doubts))
        {
            for (strip, doubts) in block.doubts.chunks(STRIP).enumerate() {
                let count: u8 = doubts.iter().sum();
                if count > 0 {
                    let sums = self.from(strip * STRIP).clipped(STRIP);
                    block.redo_cost += f64::from(count) * (100.0 + sums.direct_cost(cx.simd(), 1));
                }
            }
        }
        Ok(())
    }

    /// Adds each term with a NaN or an infinity in it to the one output that it belongs to.
    fn add_non_finite_terms(&self, cx: &Cx<'_>, values: &mut [f64]) -> Result<()> {
        // In either role, element `i` meets `other[k + shift - i]` in output `k`.
        let last_tap = self.taps.len as isize - 1;
        let (shift, reversed) = (self.first + last_tap, self.taps.reversed());
        let used = self.signal.within(self.first, values.len() + self.taps.len - 1);
        let (signal, shift) = (self.signal.part(used.clone()), shift - used.start as isize);
        spoil(cx, signal, reversed, shift, values)?;
        spoil(cx, reversed, signal, shift, values)
    }

    /// Computes a run of doubted outputs afresh. Runs over `longest` are halved, so retries end.
    fn redo(&self, cx: &Cx<'_>, longest: usize, out: &mut [W]) -> Result<()> {
        cx.check()?;
        let sums = self.clipped(out.len());
        // The handicap keeps all the retries that fail again cheaper than one direct pass.
        match sums.way(cx.simd(), out.len(), 4.0) {
            Way::Transform(_) if out.len() > longest => {
                let (front, back) = out.split_at_mut(out.len() / 2);
                self.redo(cx, longest, front)?;
                self.from(front.len()).redo(cx, longest, back)
            }
            way => sums.solve_by(cx, way, out),
        }
    }
}

fn clear_doubts<W: Float>(cx: &Cx<'_>, block: &mut Block<'_, W>, magnitudes: &Estimate) {
    let trusted = magnitudes.error / tolerance::<W>() + magnitudes.error;
    let all_zero = magnitudes.least_term * 0.99 - magnitudes.error;
    let (sums, bounds) = (&*magnitudes.values, [all_zero, trusted]);
    dispatch!(cx.simd(), _ => clear(sums, bounds, block.out, block.doubts));
}

/// Writes the scaled `values`, doubts those under `trusted`, and says whether there were any.
#[inline(always)]
fn write_checked<W: Float>(
    values: &[f64],
    scale: Scale,
    trusted: f64,
    out: &mut [W],
    doubts: &mut [u8],
) -> bool {
    let mut any = 0;
    for ((out, doubt), &value) in out.iter_mut().zip(doubts).zip(values) {
        let is_small = u8::from(value.abs() < trusted);
        (*out, *doubt, any) = (scale.apply(value).cast(), is_small, any | is_small);
    }
    any != 0
}

/// Clears the doubts whose terms' magnitudes have `sums` that are zero, or large enough.
#[inline(always)]
fn clear<W: Float>(sums: &[f64], [all_zero, trusted]: [f64; 2], out: &mut [W], doubts: &mut [u8]) {
    for ((out, doubt), &sum) in out.iter_mut().zip(doubts).zip(sums) {
        let is_zero = (*doubt != 0) & (sum < all_zero);
        *out = if is_zero { W::zero() } else { *out };
        *doubt &= u8::from(!is_zero & (sum < trusted));
    }
}

/// The first run of doubts from `start` on.
pub fn next_run(doubts: &[u8], start: usize) -> Option<Range<usize>> {
    let is_clear = |strip: &&[u8]| strip.iter().fold(0, |any, doubt| any | doubt) == 0;
    let start = start + STRIP * doubts[start..].chunks(STRIP).take_while(is_clear).count();
    let start = start + doubts.get(start..)?.iter().position(|&doubt| doubt != 0)?;
    let mut end = start + 1;
    while let Some(gap) = doubts[end..].iter().take(GAP).position(|&doubt| doubt != 0) {
        end += gap + 1;
    }
    Some(start..end)
}

/// Adds `series[i] * other[k + shift - i]` to `values[k]` wherever `series[i]` is not finite.
fn spoil<W: Float>(
    cx: &Cx<'_>,
    series: Series<'_, W>,
    other: Series<'_, W>,
    shift: isize,
    values: &mut [f64],
) -> Result<()> {
    let (count, mut nan_until) = (values.len() as isize, 0);
    series.for_blocks(cx, &mut |first, block| {
        if block.iter().fold(true, |all, value| all & value.is_finite()) {
            return Ok(());
        }
        for (i, value) in (first as isize..).zip(block).filter(|(_, value)| !value.is_finite()) {
            let end = (i - shift + other.len as isize).clamp(0, count) as usize;
            let start = ((i - shift).clamp(0, count) as usize).max(nan_until);
            if start >= end {
                continue;
            }
            if value.is_nan() {
                values[start..end].fill(f64::NAN);
                nan_until = end;
                continue;
            }
            cx.check()?;
            let (infinity, met) = (value.cast::<f64>(), (start as isize + shift - i) as usize);
            other.part(met..met + end - start).for_blocks(cx, &mut |at, factors| {
                for (value, factor) in values[start + at..].iter_mut().zip(factors) {
                    *value += infinity * factor.cast::<f64>();
                }
                Ok(())
            })?;
        }
        Ok(())
    })
}
