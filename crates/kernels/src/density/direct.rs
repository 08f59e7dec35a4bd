//! The plain Gaussian estimate, for shapes that could not repay any preparation.
//!
//! The longer input is packed a block at a time, and the shorter one is broadcast against it. Every
//! term is counted in one fixed power of two, so a density goes from the registers to the result.
//! One that this cannot vouch for is left as NaN.

use std::f64::consts::{LN_2, LOG2_E, TAU};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::{Cx, Result};

use super::Kernel;
use super::budget::Budget;
use super::points::all_under;
use super::powers::{Powers, floor, logarithms};
use super::rounding::Rounding;
use super::rung::{CHAIN, Form, Rung};
use super::tile::QUAD;
use crate::Element;
use crate::effort::tasks;
use crate::packing::{Matrix, Panels, lanes};
use crate::parts::for_parts;
use crate::reduce::two_sum;
use crate::simd::{ExtractToken, Float, Level, Simd, SimdBase, SimdFloat, SimdMask, dispatch};
use crate::workspace::Workspace;

/// The most rows of the input that is broadcast.
pub(super) const MOST_ROWS: usize = 2048;
/// The most terms that a lane adds up in a row.
const RUN: usize = 32;
/// The most rows in a panel, which is two vectors wide.
const WIDEST: usize = 32;
/// The bytes that are packed at a time.
const BLOCK_BYTES: usize = 8 << 10;
/// The queries that show whether the others are worth a try.
const SAMPLE: usize = 8;
/// The volumes of a kernel that leave `f64` room for a density's factor.
const VOLUMES: Range<f64> = 1e-120..1e120;

/// What came of a pass.
#[derive(PartialEq, Eq)]
pub(super) enum Outcome {
    Settled,
    /// Some results are NaN.
    Doubtful,
    /// The inputs are not all of moderate size, so the results are void.
    Refused,
}

/// A running sum for each row of a tile and each vector of a panel.
type Totals<V> = [[V; 2]; QUAD];

pub(super) struct Direct<T> {
    level: Level,
    width: usize,
    /// The rows in a panel.
    side: usize,
    powers: Powers<T>,
    /// What turns a mean term into a density.
    factor: f64,
    /// The mean terms that the floor under the terms, or their rounding, could show in.
    unsure: [Range<T>; 2],
    log: bool,
}

impl<T: Float> Direct<T> {
    const SINGLE: bool = size_of::<T>() == 4;
    /// The exponent of the term at no distance. A block of them does not overflow.
    const REFERENCE: i32 = if Self::SINGLE { 112 } else { 500 };
    /// Where the rows that pad a panel lie. The broadcast ones must be far inside.
    const REMOTE: f64 = if Self::SINGLE { 1e17 } else { 1e150 };

    /// For rows of `width` and a bandwidth of `size`, unless either is extreme.
    #[inline]
    pub fn new(level: Level, size: f64, width: usize, rtol: f64, log: bool) -> Option<Self> {
        if width > CHAIN || !Rung::suits(size, Self::SINGLE) {
            return None;
        }
        let volume =
            Some((size * TAU.sqrt()).powi(width as i32)).filter(|v| VOLUMES.contains(v))?;
        let factor = 2_f64.powi(-Self::REFERENCE) / volume;
        // Terms under the floor are raised to it, and a panel's padding adds more of them.
        let excess = WIDEST as f64 * 2_f64.powi(-floor::<T>() as i32);
        let epsilon = T::epsilon().cast::<f64>();
        let vanishes = excess * factor / epsilon < 0.5 * T::min_positive_value().cast::<f64>();
        let least = match log {
            true => (excess / epsilon).max(f64::MIN_POSITIVE / factor),
            false if vanishes => 0.0,
            false => excess / epsilon,
        };
        let rung = Rung { single: Self::SINGLE, form: Form::Difference, raw: Some(size) };
        let rounding = Rounding::unmapped(rung, Kernel::Gaussian, width);
        // The exponent alone bounds the logarithm.
        let depth = f64::from(1023 - (volume.to_bits() >> 52) as i32) * LN_2;
        let doubt = Budget::new(rtol, Self::SINGLE, false).doubt(&rounding, depth);
        // Dividing afterwards could lose a bound whose density underflows.
        let term = |log: f64| (log - factor.ln()).exp();
        let [low, high] = doubt.map_or([0.0; 2], |logs| [term(logs.start), term(logs.end)]);
        let slope = (0.5 * LOG2_E / (size * size)).cast::<T>();
        Some(Self {
            level,
            width,
            side: 2 * lanes::<T>(level),
            powers: Powers::new(level, slope.cast(), Self::REFERENCE.into()),
            factor,
            unsure: [T::zero()..least.cast(), low.cast()..high.cast()],
            log,
        })
    }

    /// Whether a sample of `x` is so often too faint that a large pass would be wasted.
    pub fn is_too_faint(
        &self,
        cx: &Cx<'_>,
        x: &Matrix<'_, T>,
        data: &Matrix<'_, T>,
    ) -> Result<bool> {
        if self.unsure.iter().all(|terms| terms.is_empty() || terms.start > T::zero())
            || x.shape[0].min(data.shape[0]) < 16 * SAMPLE
        {
            return Ok(false);
        }
        let (mut out, step) = ([T::zero(); SAMPLE], (x.shape[0] / SAMPLE) as isize);
        let sample = Matrix::at(
            x.source,
            x.start,
            [SAMPLE, self.width],
            [x.strides[0] * step, x.strides[1]],
        );
        let outcome = self.evaluate(cx, &sample, data, &mut out)?;
        Ok(outcome == Outcome::Refused
            || out.iter().filter(|value| value.is_nan()).count() > SAMPLE / 4)
    }

    /// Fills `out` with the densities at `x`. Neither input is empty, and one has few enough rows.
    pub fn evaluate(
        &self,
        cx: &Cx<'_>,
        x: &Matrix<'_, T>,
        data: &Matrix<'_, T>,
        out: &mut [T],
    ) -> Result<Outcome> {
        let ([m, _], [n, _], steps) = (x.shape, data.shape, 2 * self.width + 10);
        // The vector operations, when each input in turn is packed.
        let panels = |len: usize| (len + self.side - 1) >> self.side.ilog2();
        let by_queries = (2 * panels(m) * (steps + 4)).saturating_mul(n + 2);
        let by_points = (2 * panels(n) * (steps + 4) + 48).saturating_mul(m + 2);
        let is_across = m > MOST_ROWS || n <= MOST_ROWS && by_queries < by_points;
        let short = if is_across { data } else { x };
        let mut copy = Workspace::new();
        let rows = match short.dense() {
            Some(rows) => rows,
            None => {
                let copy = copy.take(cx, short.shape[0] * self.width)?;
                short.read(self.level, copy);
                copy
            }
        };
        let limit = (Self::REMOTE / 2.0).cast::<T>();
        if !dispatch!(self.level, _ => all_under(rows, limit)) {
            return Ok(Outcome::Refused);
        }
        let (flawed, doubtful) = (AtomicBool::new(false), AtomicBool::new(false));
        let raise = |flag: &AtomicBool, is_so: bool| {
            if is_so {
                flag.store(true, Ordering::Relaxed);
            }
        };
        let (long, work) = if is_across { (x, by_queries) } else { (data, by_points) };
        let tasks = tasks(work / 10).min(if is_across { usize::MAX } else { 64 });
        let (len, block) = (long.shape[0], self.block(long.shape[0]));
        let span = panels(len).div_ceil(tasks) * self.side;
        let room = block * self.width * (2 - usize::from(long.is_in_place()));
        if is_across {
            for_parts(cx, out, span, |start, out| {
                let mut memory = Workspace::new();
                let memory = memory.take(cx, room)?;
                for (first, out) in (start..).step_by(block).zip(out.chunks_mut(block)) {
                    let panels = self.pack(cx, long, first..first + out.len(), memory)?;
                    let is_finite =
                        dispatch!(self.level, simd => self.across(simd, rows, panels, out));
                    raise(&flawed, !is_finite);
                    raise(&doubtful, !self.finish(out));
                }
                Ok(())
            })?;
        } else {
            // Each task's sums have cache lines of their own.
            let stride = m.next_multiple_of(QUAD);
            let mut sums = Workspace::<[f64; 2]>::new();
            let sums = sums.take(cx, len.div_ceil(span) * stride)?;
            for_parts(cx, sums, stride, |at, sums| {
                let mut memory = Workspace::new();
                let memory = memory.take(cx, room)?;
                let start = at / stride * span;
                let (sums, end) = (&mut sums[..m], len.min(start + span));
                sums.fill([0.0; 2]);
                for first in (start..end).step_by(block) {
                    let panels = self.pack(cx, long, first..end.min(first + block), memory)?;
                    let is_finite =
                        dispatch!(self.level, simd => self.along(simd, rows, panels, sums));
                    raise(&flawed, !is_finite);
                }
                Ok(())
            })?;
            for (query, out) in out.iter_mut().enumerate() {
                let parts = sums[query..].iter().step_by(stride).map(|[high, low]| high + low);
                *out = (parts.sum::<f64>() / n as f64).cast();
            }
            raise(&doubtful, !self.finish(out));
        }
        Ok(match (flawed.into_inner(), doubtful.into_inner()) {
            (true, _) => Outcome::Refused,
            (_, true) => Outcome::Doubtful,
            _ => Outcome::Settled,
        })
    }

    /// How many of `len` rows are packed at a time.
    fn block(&self, len: usize) -> usize {
        let panels = BLOCK_BYTES / (self.side * self.width * size_of::<T>());
        panels.clamp(4, RUN).min(len.div_ceil(self.side)) * self.side
    }

    fn pack<'m>(
        &self,
        cx: &Cx<'_>,
        long: &Matrix<'m, T>,
        rows: Range<usize>,
        memory: &'m mut [T],
    ) -> Result<&'m [T]> {
        cx.check()?;
        let (side, len) = (self.side, rows.len().next_multiple_of(self.side));
        let rows = long.rows(rows);
        if let Some(values) = rows.dense().filter(|values| self.width == 1 && values.len() == len) {
            return Ok(values);
        }
        let (values, staging) = memory.split_at_mut(len * self.width);
        let panels =
            Panels { values, side, pitch: side * self.width, len, fill: Self::REMOTE.cast() };
        rows.grid(self.level, staging).followed(true).pack(self.level, panels);
        Ok(values)
    }

    /// Fills `out` with the mean term of the `points` at each query. Says whether those are finite.
    #[inline(always)]
    fn across<S: Simd>(&self, simd: S, points: &[T], panels: &[T], out: &mut [T]) -> bool {
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
        let (width, powers, mut flaws) = (self.width, self.powers, zero);
        let share = T::one() / ((points.len() / width) as u64).cast::<T>();
        for (panel, out) in panels.chunks_exact(2 * lanes * width).zip(out.chunks_mut(2 * lanes)) {
            let (mut sums, mut rest) = ([zero; 2], points);
            while !rest.is_empty() {
                let mut totals = [[zero; 2]; QUAD];
                for _ in 0..RUN {
                    let Some(rows) = rest.split_off(..QUAD * width) else {
                        while let Some(row) = rest.split_off(..width) {
                            add_tile::<S, T, 1>(
                                powers,
                                (row, width),
                                panel,
                                &mut totals,
                                &mut flaws,
                            );
                        }
                        break;
                    };
                    add_tile::<S, T, QUAD>(powers, (rows, width), panel, &mut totals, &mut flaws);
                }
                for (v, sum) in sums.iter_mut().enumerate() {
                    let total = (totals[0][v] + totals[1][v]) + (totals[2][v] + totals[3][v]);
                    *sum = total.mul_add(share, *sum);
                }
            }
            let mut last = [T::zero(); WIDEST];
            let is_whole = out.len() == 2 * lanes;
            let (first, second) =
                if is_whole { &mut *out } else { &mut last[..2 * lanes] }.split_at_mut(lanes);
            sums[0].store_slice(first);
            sums[1].store_slice(second);
            if !is_whole {
                out.copy_from_slice(&last[..out.len()]);
            }
        }
        flaws.is_finite().all_true()
    }

    /// Adds the terms of the points to each query's sum, in two parts. Says whether those are finite.
    #[inline(always)]
    fn along<S: Simd>(&self, simd: S, queries: &[T], panels: &[T], sums: &mut [[f64; 2]]) -> bool {
        let (width, mut flaws) = (self.width, T::Vector::<S>::splat(simd, T::zero()));
        let (quads, others) = sums.as_chunks_mut::<QUAD>();
        let (in_quads, alone) = queries.split_at(quads.len() * QUAD * width);
        for (at, sums) in quads.iter_mut().enumerate() {
            self.sweep::<S, QUAD>(&in_quads[at * QUAD * width..], panels, sums, &mut flaws);
        }
        for (at, sum) in others.iter_mut().enumerate() {
            self.sweep::<S, 1>(&alone[at * width..], panels, std::array::from_mut(sum), &mut flaws);
        }
        flaws.is_finite().all_true()
    }

    #[inline(always)]
    fn sweep<S: Simd, const ROWS: usize>(
        &self,
        queries: &[T],
        mut panels: &[T],
        sums: &mut [[f64; 2]; ROWS],
        flaws: &mut T::Vector<S>,
    ) {
        let (width, powers, lanes) = (self.width, self.powers, T::Vector::<S>::LEN);
        let mut totals = [[T::Vector::<S>::splat(flaws.token(), T::zero()); 2]; QUAD];
        while let Some(panel) = panels.split_off(..2 * lanes * width) {
            add_tile::<S, T, ROWS>(powers, (queries, width), panel, &mut totals, flaws);
        }
        for ([high, low], [first, second]) in sums.iter_mut().zip(totals) {
            let (sum, lost) = two_sum(*high, (first + second).reduce_sum().cast());
            (*high, *low) = (sum, *low + lost);
        }
    }

    /// Turns mean terms into results. Says whether none is in doubt.
    fn finish(&self, out: &mut [T]) -> bool {
        let (factor, [faint, rounded], mut is_sure) = (self.factor, self.unsure.clone(), true);
        if !faint.is_empty() || !rounded.is_empty() {
            is_sure = dispatch!(self.level, _ => mark(out, faint.end, rounded));
        }
        if !self.log {
            dispatch!(self.level, _ => scale(out, factor));
            return is_sure;
        }
        for out in out.chunks_mut(64) {
            let wide = &mut [0.0; 64][..out.len()];
            wide.iter_mut().zip(&*out).for_each(|(wide, mean)| *wide = mean.cast::<f64>() * factor);
            logarithms(self.level, wide);
            out.iter_mut().zip(&*wide).for_each(|(out, log)| *out = log.cast());
        }
        is_sure
    }
}

/// Replaces the values under `least` or within `unsure` by NaN. Says whether there were none.
#[inline(always)]
fn mark<T: Float>(values: &mut [T], least: T, unsure: Range<T>) -> bool {
    let mut is_sure = true;
    for value in values {
        let is_kept = (*value >= least) & ((*value < unsure.start) | (*value >= unsure.end));
        (*value, is_sure) = (if is_kept { *value } else { T::nan() }, is_sure & is_kept);
    }
    is_sure
}

#[inline(always)]
fn scale<T: Float>(values: &mut [T], factor: f64) {
    for value in values {
        *value = (value.cast::<f64>() * factor).cast();
    }
}

/// Adds the terms between the first `ROWS` rows and a panel. `flaws` stays finite if the panel is.
#[inline(always)]
fn add_tile<S: Simd, T: Float, const ROWS: usize>(
    powers: Powers<T>,
    (rows, width): (&[T], usize),
    panel: &[T],
    totals: &mut Totals<T::Vector<S>>,
    flaws: &mut T::Vector<S>,
) {
    let (simd, lanes) = (flaws.token(), T::Vector::<S>::LEN);
    let zero = T::Vector::<S>::splat(simd, T::zero());
    let (mut x, mut costs) = ([rows; ROWS], [[zero; 2]; ROWS]);
    for (r, x) in x.iter_mut().enumerate() {
        *x = &rows[r * width..][..width];
    }
    for (k, line) in (0..width).zip(panel.chunks_exact(2 * lanes)) {
        let (first, second) = line.split_at(lanes);
        let y = [T::Vector::<S>::from_slice(simd, first), SimdBase::from_slice(simd, second)];
        for r in 0..ROWS {
            for v in 0..2 {
                let gap = y[v] - x[r][k];
                costs[r][v] = gap.mul_add(gap, costs[r][v]);
            }
        }
    }
    *flaws = (costs[0][0] + costs[0][1]).mul_add(zero, *flaws);
    for r in 0..ROWS {
        for v in 0..2 {
            totals[r][v] = powers.add(totals[r][v], costs[r][v]);
        }
    }
}
