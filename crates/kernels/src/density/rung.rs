//! The arithmetic that terms are computed in, from the fastest to the most careful.

use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::points::all_finite;
use super::scale::Scale;
use super::{Kernel, Points};
use crate::Element;
use crate::simd::{Float, dispatch};

/// The most coordinates that one running sum takes in.
pub(super) const CHAIN: usize = 64;
/// The rows that the data's place and spread are judged from.
const SAMPLE: usize = 48;

/// How a squared distance is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// From a product and two norms, which cancel far from the data's centre.
    Product,
    Difference,
    /// From the differences of coordinates that are each held as two numbers.
    Split,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rung {
    pub single: bool,
    pub form: Form,
    /// The bandwidth, if the coordinates are used as they are. Otherwise they are whitened.
    pub raw: Option<f64>,
}

impl Rung {
    /// `exact` says whether its precision holds every coordinate.
    pub fn new(scale: &Scale, single: bool, form: Form, exact: bool) -> Self {
        let safe = if single { 1e-6..1e6 } else { 1e-100..1e100 };
        let raw = scale.round_size().filter(|size| exact && safe.contains(size));
        Self { single, form, raw: raw.filter(|_| form != Form::Split) }
    }

    /// The bandwidth in its coordinates.
    pub fn unit(&self) -> f64 {
        self.raw.unwrap_or(1.0)
    }

    /// The numbers that hold one coordinate.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.form == Form::Split)
    }

    /// Whether no other rung is more accurate.
    pub fn is_last(&self) -> bool {
        self.form == Form::Split
            || self.form == Form::Difference && !self.single && self.raw.is_some()
    }

    /// Which of three sets of coordinates it reads.
    pub fn slot(&self) -> usize {
        usize::from(self.raw.is_none()) + self.parts() - 1
    }
}

/// A model of the relative error that rounding leaves in a sum of kernels.
pub(super) struct Rounding {
    kernel: Kernel,
    fixed: f64,
    per_nat: f64,
    per_norm: f64,
    per_length: f64,
}

impl Rounding {
    pub fn new(rung: Rung, kernel: Kernel, scale: &Scale) -> Self {
        let (epsilon, fixed) =
            if rung.single { (f32::EPSILON.into(), 8e-7) } else { (f64::EPSILON, 6e-14) };
        let width = scale.sizes.len();
        let (steps, product) =
            ((width.min(CHAIN) + width / CHAIN) as f64, rung.form == Form::Product);
        // Roundings mostly add as a random walk, but drift one way where the coordinates are alike. A
        // product's sum starts from a whole norm, so it is large from the first step.
        let (walk, drift) = match (product, width > CHAIN) {
            (true, true) => (0.6, 1.0),
            (true, false) => (0.6, 0.4),
            (false, _) => (0.3, 0.125),
        };
        let per_nat = epsilon * (1.0 + walk * (steps + 3.0).sqrt()).max(drift * steps);
        let mapping = if rung.raw.is_some() {
            0.0
        } else {
            epsilon.max(2.0 * f64::EPSILON * scale.condition())
        };
        Self {
            kernel,
            fixed,
            per_nat,
            per_norm: if product { per_nat } else { 0.0 },
            per_length: mapping,
        }
    }

    /// Whether the distance from the centre matters.
    pub fn needs_norms(&self) -> bool {
        self.per_norm > 0.0 || self.per_length > 0.0
    }

    /// At a squared distance `norm` from the data's centre, where the mean term is `exp(-depth)`.
    #[inline]
    pub fn at(&self, norm: f64, depth: f64) -> f64 {
        let (nats, steepness) = match self.kernel {
            Kernel::Gaussian => (depth, (2.0 * depth + 1.0).sqrt()),
            Kernel::Exponential => (depth, 1.0),
            _ => (1.0, 16.0),
        };
        self.fixed
            + self.per_nat * nats
            + self.per_norm * norm
            + self.per_length * norm.sqrt() * steepness
    }
}

/// What a sample says of the data.
pub(super) struct Survey {
    /// Each coordinate's median.
    pub centre: Vec<f64>,
    /// The mean squared distance from it, in bandwidths.
    pub spread: f64,
    /// Minus the logarithm of the mean Gaussian term at a typical point, were the data normal.
    pub depth: f64,
}

impl Survey {
    pub fn new(cx: &Cx<'_>, data: &Points<'_>, scale: &Scale) -> Result<Self> {
        let (count, width) = (SAMPLE.min(data.len()), data.width());
        let mut rows = cx.recycled::<f64>(count.saturating_mul(width))?;
        for (at, row) in rows.chunks_exact_mut(width).enumerate() {
            data.wide.read(cx.simd(), at * (data.len() / count), row);
        }
        let median = |k: usize| {
            let column = &mut [0.0; SAMPLE][..count];
            column
                .iter_mut()
                .zip(rows[k..].iter().step_by(width))
                .for_each(|(slot, value)| *slot = *value);
            *column.select_nth_unstable_by(count / 2, f64::total_cmp).1
        };
        let centre: Vec<_> = (0..width).map(median).collect();
        scale.whiten(&centre, &mut rows);
        let (mut spread, mut depth) = (0.0, 0.0);
        for k in 0..width {
            let square = rows[k..].iter().step_by(width).map(|u| u * u).sum::<f64>() / count as f64;
            spread += square;
            depth += 0.5 * (square.ln_1p() + square / (1.0 + square));
        }
        Ok(Self { centre, spread, depth })
    }
}

/// Rows in a rung's coordinates.
pub(super) struct Placed<T> {
    pub values: Scratch<T>,
    /// Whether all were finite before they were narrowed. Any that was not is left very far away.
    pub finite: bool,
}

impl<T: Float> Placed<T> {
    /// The `chosen` rows of `points`, or all of them.
    pub fn new(
        cx: &Cx<'_>,
        (points, chosen): (&Points<'_>, Option<&[usize]>),
        rung: Rung,
        (scale, centre): (&Scale, &[f64]),
    ) -> Result<Self> {
        let (len, width) = (chosen.map_or(points.len(), <[_]>::len), points.width());
        let step = if scale.is_correlated() {
            points.step().div_ceil(width / 32 + 1)
        } else {
            points.step()
        };
        let mut values = cx.recycled::<T>(len.saturating_mul(width * rung.parts()))?;
        let (finite, limit) = (AtomicBool::new(true), T::max_value().cast::<f64>());
        let room = step.min(len) * width;
        let place = |buffer: &mut Scratch<f64>, (chunk, out): (usize, &mut [T])| {
            let count = out.len() / rung.parts();
            let (mut rows, pairs) = buffer.split_at_mut(room);
            rows = &mut rows[..count];
            points.read(cx, chosen, chunk * step..chunk * step + count / width, rows);
            if rung.form == Form::Split {
                for (row, out) in rows.chunks_exact(width).zip(pairs.chunks_exact_mut(2 * width)) {
                    dispatch!(cx.simd(), _ => scale.whiten_split(row, out.as_chunks_mut().0));
                }
                rows = &mut pairs[..2 * count];
            } else if rung.raw.is_none() {
                dispatch!(cx.simd(), _ => scale.whiten(centre, rows));
            }
            if !dispatch!(cx.simd(), _ => narrow(rows, limit, out)) {
                finite.store(false, Ordering::Relaxed);
            }
            Ok(())
        };
        let buffer = || cx.recycled(room * (2 * rung.parts() - 1));
        cx.for_each_with(
            values.chunks_mut(step * width * rung.parts()).enumerate(),
            buffer,
            place,
        )?;
        Ok(Self { values, finite: finite.into_inner() })
    }
}

/// Converts to the nearest finite values, and says whether all were finite.
#[inline(always)]
fn narrow<T: Float>(values: &[f64], limit: f64, out: &mut [T]) -> bool {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = if value.abs() < limit { value } else { limit.copysign(value) }.cast();
    }
    all_finite(values)
}
