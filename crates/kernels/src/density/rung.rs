//! The arithmetic that terms are computed in, from the fastest to the most careful.

use std::sync::atomic::{AtomicBool, Ordering};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Points;
use super::points::all_finite;
use super::scale::Scale;
use crate::Element;
use crate::simd::{Float, Level, dispatch, has_spare_adders};

/// The most coordinates that one running sum takes in.
pub(super) const CHAIN: usize = 64;
/// In [`Form::Winograd`], the coordinates from one pair to the next. It divides [`CHAIN`].
pub(super) const PAIRING: usize = 4;

/// How a squared distance is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// From a product and two norms, which cancel far from the data's centre.
    Product,
    /// As a product, but of each four coordinates two take one multiplication and two additions:
    /// `(x₁ + y₂)(x₂ + y₁)`, less `x₁x₂` and `y₁y₂`, which go with the norms.
    Winograd,
    Difference,
    /// From the differences of coordinates that are each held as two numbers.
    Split,
}

impl Form {
    /// The faster kind of product.
    pub fn product(level: Level) -> Self {
        if has_spare_adders(level) { Self::Winograd } else { Self::Product }
    }

    #[inline(always)]
    pub fn is_product(self) -> bool {
        matches!(self, Self::Product | Self::Winograd)
    }

    /// The first of each two among `width` coordinates that share a multiplication.
    #[inline(always)]
    pub fn pairs(self, width: usize) -> impl Iterator<Item = usize> {
        (0..if self == Self::Winograd { width - 1 } else { 0 }).step_by(PAIRING)
    }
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
        let raw = scale.round_size().filter(|&size| exact && Self::suits(size, single));
        Self { single, form, raw }
    }

    /// Whether a precision has the range for squares of distances under this bandwidth.
    #[inline]
    pub fn suits(size: f64, single: bool) -> bool {
        if single { 1e-6..1e6 } else { 1e-100..1e100 }.contains(&size)
    }

    /// The bandwidth in its coordinates.
    pub fn unit(&self) -> f64 {
        self.raw.unwrap_or(1.0)
    }

    #[inline]
    pub fn epsilon(&self) -> f64 {
        if self.single { f32::EPSILON.into() } else { f64::EPSILON }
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
        if self.form == Form::Split { 2 } else { usize::from(self.raw.is_none()) }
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
        let (room, rounds) = (step.min(len) * width, points.rests.is_some());
        let place = |buffer: &mut Scratch<f64>, (chunk, out): (usize, &mut [T])| {
            let count = out.len() / rung.parts();
            let (mut rows, others) = buffer.split_at_mut(count);
            let (rests, pairs) = others.split_at_mut(if rounds { count } else { 0 });
            match chosen {
                Some(all) => {
                    points.read_chosen(cx, &all[chunk * step..][..count / width], rows, rests)
                }
                None => points.read(cx, chunk * step, rows, rests),
            }
            if rung.form == Form::Split {
                let pairs = &mut pairs.as_chunks_mut().0[..count];
                for (at, (pair, &value)) in pairs.iter_mut().zip(&*rows).enumerate() {
                    *pair = [value, rests.get(at).copied().unwrap_or(0.0)];
                }
                for row in pairs.chunks_exact_mut(width).filter(|_| rung.raw.is_none()) {
                    dispatch!(cx.simd(), _ => scale.whiten_split(row));
                }
                rows = pairs.as_flattened_mut();
            } else if rung.raw.is_none() {
                dispatch!(cx.simd(), _ => scale.whiten(centre, rows, rests));
            }
            if !dispatch!(cx.simd(), _ => narrow(rows, limit, out)) {
                finite.store(false, Ordering::Relaxed);
            }
            Ok(())
        };
        let buffer = || cx.recycled(room * (2 * rung.parts() - 1 + usize::from(rounds)));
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
