//! The Gaussian estimate: squared distances from the pair engine, summed as exponentials.

use std::f64::consts::{LOG2_E, TAU};
use std::ops::Range;

use quernel_queue::{Cx, Fault, Result, Scratch};

use super::careful;
use crate::Element;
use crate::pair::steps::SquaredDifference;
use crate::pair::{Kernel, Piece, Prepare, Sweep, Table, Task, Tile, Tiled, Worker};
use crate::simd::math::{Floats, exp2_quick};
use crate::simd::{Float, Level, Simd, SimdBase, SimdMask, dispatch};

/// The queries in a band: enough to pay for packing the data again.
const BAND: usize = 256;
const TASKS: usize = 64;
/// How far, as a power of two, a term may exceed the reference before that is lowered.
const HEADROOM: f64 = 8.0;

/// The settings of a density estimate.
#[derive(Clone, Copy, Debug)]
pub struct Kde {
    /// The Gaussian's standard deviation.
    pub bandwidth: f64,
    /// Whether to return the logarithm of the density.
    pub log: bool,
}

impl Kde {
    /// Checks the settings for `len` rows of data, scored at other points or `leave_one_out`.
    pub fn check(&self, len: usize, leave_one_out: bool) -> Result<()> {
        if !(self.bandwidth > 0.0 && self.bandwidth.is_finite()) {
            let cause = format!("must be positive and finite, but is {}", self.bandwidth);
            return Err(Fault::Value.of("bandwidth", cause));
        }
        match (len, leave_one_out) {
            (0, _) => Err(Fault::Shape.of("data", "has no rows")),
            (1, true) => Err(Fault::Shape.of("data", "needs two rows to leave one out")),
            _ => Ok(()),
        }
    }
}

/// The density of `data` at each row of `x`, or without `x` at each row of `data` given the others.
///
/// The settings have passed [`Kde::check`], and the widths agree.
pub fn kde<T: Float>(
    cx: &Cx<'_>,
    x: Option<Table<'_, T>>,
    data: Table<'_, T>,
    settings: Kde,
    out: &mut [T],
) -> Result<()> {
    let (h, width, queries) = (settings.bandwidth, data.width() as f64, x.unwrap_or(data));
    let count = (data.len() - usize::from(x.is_none())) as f64;
    let normaliser = count.ln() + width * (0.5 * TAU.ln() + h.ln());
    let sums = log_sums(cx, queries, data, h, x.is_none())?;

    // The exponent carries the relative error of a squared distance. That matters only where the
    // normaliser cancels most of it.
    let tolerance = if size_of::<T>() == 4 { 1e-5 } else { 1e-12 };
    let error = T::epsilon().cast::<f64>() * (1.5 + width.min(128.0).sqrt() / 4.0);
    let is_sure = |sum: f64| {
        sum.is_finite() && (2.0 - sum) * error <= tolerance * (sum - normaliser).abs().max(1.0)
    };
    let finish = |sum: f64| {
        let log = sum - normaliser;
        if settings.log { log.cast() } else { log.exp().cast() }
    };
    let spoilt = sums.iter().any(|sum| sum.is_nan()) && careful::has_nan(cx, &data.widened())?;
    let chunk = if spoilt || sums.iter().all(|&sum| is_sure(sum)) { 1 << 14 } else { 4 };
    cx.for_each(out.chunks_mut(chunk).enumerate(), |(index, out)| {
        for (i, out) in (index * chunk..).zip(out) {
            *out = finish(if spoilt || is_sure(sums[i]) {
                sums[i]
            } else {
                let skipped = x.is_none().then_some(i);
                careful::log_sum(cx, (&queries.widened(), i), &data.widened(), h, skipped)?
            });
        }
        Ok(())
    })
}

/// `ln Σ exp(-|x - y|² / 2h²)` for each query.
fn log_sums<T: Float>(
    cx: &Cx<'_>,
    x: Table<'_, T>,
    data: Table<'_, T>,
    h: f64,
    leave_one_out: bool,
) -> Result<Scratch<f64>> {
    // A power of two brings an extreme bandwidth near 1 without rounding the coordinates.
    let rescale = Rescale((-h.log2().round()).clamp(-1020.0, 1020.0).exp2());
    let extreme = !(1e-6..1e6).contains(&h);
    let prepare = extreme.then_some(&rescale as &dyn Prepare<T>);
    let rate = 0.5 / (if extreme { h * rescale.0 } else { h }).powi(2);

    let sweep = Sweep::new(cx, x.prepared(prepare), data.prepared(prepare), 2);
    let grid = sweep.grid(BAND, TASKS);
    let (band, spans) = (grid.band, grid.spans());
    let mut parts = cx.recycled::<f64>(grid.tasks().len() * band)?;
    let sum = |worker: &mut Worker<T>, (task, out): (Task, &mut [f64])| {
        let kernel = Tiled::new(SquaredDifference, None);
        let compute = |piece: &Piece<'_, T>, out: &mut [&mut [T]]| {
            kernel.run(cx.simd(), piece.x, piece.y, out);
            Ok(())
        };
        let mut sums = vec![Sum { reference: T::max_value(), total: 0.0 }; task.rows.len()];
        sweep.tiles(cx, worker, &task, &compute, &mut |tile| {
            let sums = &mut sums[tile.rows.start - task.rows.start..];
            dispatch!(cx.simd(), simd => absorb(simd, tile, leave_one_out, rate, sums));
            Ok(())
        })?;
        for (out, sum) in out.iter_mut().zip(sums) {
            // The reference never moves if every distance overflowed.
            let exponent = sum.reference.cast::<f64>() * rate;
            let overflowed = sum.reference == T::max_value() && !sum.total.is_nan();
            *out = if overflowed { f64::NEG_INFINITY } else { sum.total.ln() - exponent };
        }
        Ok(())
    };
    let tasks = grid.tasks().zip(parts.chunks_mut(band));
    cx.for_each_with(tasks, || sweep.worker(cx, band, true), sum)?;
    let mut sums = cx.recycled(x.len())?;
    for (i, sum) in sums.iter_mut().enumerate() {
        let own = parts[i / band * band * spans + i % band..].iter().step_by(band).take(spans);
        *sum = own.fold(f64::NEG_INFINITY, |sum, &part| careful::log_add(sum, part));
    }
    Ok(sums)
}

/// Multiplies every coordinate by a power of two.
struct Rescale(f64);

impl<T: Float> Prepare<T> for Rescale {
    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        _: &mut [f64],
        out: &mut [T],
    ) {
        raw.read(level, rows.start, out);
        out.iter_mut().for_each(|value| *value = (value.cast::<f64>() * self.0).cast());
    }
}

/// `Σ exp(-rate s)` over squared distances `s`, as `total exp(-rate reference)`.
///
/// The reference is near the least `s`, so no term that matters underflows.
#[derive(Clone, Copy)]
struct Sum<T> {
    reference: T,
    total: f64,
}

#[inline(always)]
fn absorb<S: Simd, T: Float>(
    simd: S,
    tile: Tile<'_, T>,
    leave_one_out: bool,
    rate: f64,
    sums: &mut [Sum<T>],
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (slope, len) = (zero.constant(rate * LOG2_E), tile.columns.len());
    for ((i, line), sum) in tile.rows.zip(tile.values.chunks_exact_mut(tile.stride)).zip(sums) {
        let line = &mut line[..len.next_multiple_of(2 * lanes)];
        line[len..].fill(T::infinity());
        if leave_one_out && tile.columns.contains(&i) {
            line[i - tile.columns.start] = T::infinity();
        }
        loop {
            let reference = T::Vector::<S>::splat(simd, sum.reference);
            let (mut totals, mut least) = ([zero; 2], [reference; 2]);
            for pair in line.chunks_exact(2 * lanes) {
                for half in 0..2 {
                    let s = T::Vector::<S>::from_slice(simd, &pair[half * lanes..][..lanes]);
                    least[half] = least[half].at_most(s);
                    totals[half] += exp2_quick((reference - s) * slope);
                }
            }
            let least = least[0].at_most(least[1]);
            if ((reference - least) * slope).simd_le(zero.constant(HEADROOM)).all_true() {
                sum.total += (totals[0] + totals[1]).reduce_sum().cast::<f64>();
                break;
            }
            let lowered = least.reduce_min();
            sum.total *= ((lowered - sum.reference).cast::<f64>() * rate).exp();
            sum.reference = lowered;
        }
    }
}
