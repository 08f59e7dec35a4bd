//! The data or the queries, as they were given.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result};

use crate::covariance::Samples;
use crate::packing::Matrix;
use crate::simd::{Float, dispatch};
use crate::{Layout, Source, View};

/// The coordinates that one thread takes at a time.
pub(super) const CHUNK: usize = 1 << 14;
/// From this magnitude, not every integer is an `f64`.
const WHOLE_LIMIT: f64 = (1_u64 << 53) as f64;

/// Where to find what `f64` rounds away from each coordinate.
#[derive(Clone, Copy)]
pub(super) enum Rests<'a> {
    Signed(View<'a, i64>),
    Unsigned(View<'a, u64>),
    /// In row-major order.
    Listed(&'a [f64]),
}

/// A 2-D input with a row for each point, and at least one column.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub(super) wide: Source<'a, f64>,
    /// The same points, if `f32` holds them exactly and is to be their result's type.
    pub(super) narrow: Option<Source<'a, f32>>,
    /// Only if `f64` does not hold them exactly.
    pub(super) rests: Option<Rests<'a>>,
    /// The rows that count. Those of the data are all.
    first: usize,
    len: usize,
    width: usize,
}

impl<'a> Points<'a> {
    /// With `narrow`, single precision is enough for their density.
    #[inline]
    pub fn new(wide: Source<'a, f64>, narrow: Option<Source<'a, f32>>) -> Self {
        let shape = wide.layout().shape();
        Self { wide, narrow, rests: None, first: 0, len: shape[0], width: shape[1] }
    }

    /// The same points without loss, if they are `stored` as 64-bit integers.
    pub fn exactly(self, cx: &Cx<'_>, stored: Samples<'a>) -> Result<Self> {
        let rests = match stored {
            Samples::Signed(view) => Rests::Signed(view),
            Samples::Unsigned(view) => Rests::Unsigned(view),
            _ => return Ok(self),
        };
        let mut rounds = false;
        self.for_chunks(cx, &mut |_, values| {
            rounds |= !dispatch!(cx.simd(), _ => all_under(values, WHOLE_LIMIT));
            Ok(())
        })?;
        Ok(self.with_rests(rounds.then_some(rests)))
    }

    pub(super) fn with_rests(self, rests: Option<Rests<'a>>) -> Self {
        Self { rests, ..self }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// The rows in a chunk.
    pub(super) fn step(&self) -> usize {
        CHUNK.div_ceil(self.width())
    }

    /// Some of the queries, numbered from 0 again.
    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        Self { first: self.first + rows.start, len: rows.len(), ..*self }
    }

    /// The data under another layout, for its covariance.
    pub(super) fn samples<'b>(&'b self, layout: &'b Layout) -> Samples<'b> {
        match self.rests {
            Some(Rests::Signed(view)) => Samples::Signed(View { layout, ..view }),
            Some(Rests::Unsigned(view)) => Samples::Unsigned(View { layout, ..view }),
            _ => Samples::Real(self.wide.with_layout(layout)),
        }
    }

    /// Hands `visit` the number and the coordinates of each chunk's first row and all its rows, in order.
    pub(super) fn for_chunks(
        &self,
        cx: &Cx<'_>,
        visit: &mut dyn FnMut(usize, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let (step, width) = (self.step(), self.width());
        let mut buffer = cx.recycled(step.min(self.len) * width)?;
        for row in (0..self.len).step_by(step) {
            cx.check()?;
            let elements =
                (self.first + row) * width..(self.first + self.len.min(row + step)) * width;
            visit(row, self.wide.flat(cx.simd(), elements, &mut buffer))?;
        }
        Ok(())
    }

    /// Fills `values` with rows from `row` on. Only if there are any does it fill their `rests`.
    pub(super) fn read(&self, cx: &Cx<'_>, row: usize, values: &mut [f64], rests: &mut [f64]) {
        let start = (self.first + row) * self.width();
        let rows = self.first + row..self.first + row + values.len() / self.width;
        Matrix::new(self.wide).rows(rows).read(cx.simd(), values);
        let integers: Source<'_, i64> = match self.rests.filter(|_| !rests.is_empty()) {
            None => return,
            Some(Rests::Listed(all)) => return rests.copy_from_slice(&all[start..][..rests.len()]),
            Some(Rests::Signed(view)) => Source::new(view),
            Some(Rests::Unsigned(view)) => Source::new(view),
        };
        integers.gather_flat(cx.simd(), start, bytemuck::cast_slice_mut(rests));
        for (rest, &rounded) in rests.iter_mut().zip(&*values) {
            *rest = (rest.to_bits() as i64).wrapping_sub(rounded as i128 as i64) as f64;
        }
    }

    /// As [`read`](Self::read), for the rows that `chosen` lists in rising order.
    pub(super) fn read_chosen(
        &self,
        cx: &Cx<'_>,
        chosen: &[usize],
        values: &mut [f64],
        rests: &mut [f64],
    ) {
        if chosen[chosen.len() - 1] - chosen[0] < chosen.len() {
            return self.read(cx, chosen[0], values, rests);
        }
        let mut rests = rests.chunks_exact_mut(self.width());
        for (&row, values) in chosen.iter().zip(values.chunks_exact_mut(self.width())) {
            self.read(cx, row, values, rests.next().unwrap_or_default());
        }
    }

    /// Fills `out` with each coordinate of `row` and its rest. `spare` is twice as long as a row.
    pub(super) fn read_exactly(
        &self,
        cx: &Cx<'_>,
        row: usize,
        out: &mut [[f64; 2]],
        spare: &mut [f64],
    ) {
        let (values, rests) = spare.split_at_mut(out.len());
        rests.fill(0.0);
        self.read(cx, row, values, rests);
        for (pair, (&value, &rest)) in out.iter_mut().zip(values.iter().zip(&*rests)) {
            *pair = [value, rest];
        }
    }

    /// Whether any coordinate is NaN. An infinite one is an error.
    pub(super) fn has_nan(&self, cx: &Cx<'_>) -> Result<bool> {
        let mut found = false;
        self.for_chunks(cx, &mut |first, values| {
            if dispatch!(cx.simd(), _ => all_finite(values)) {
                return Ok(());
            }
            found = true;
            values.iter().position(|value| value.is_infinite()).map_or(Ok(()), |at| {
                let cause =
                    format!("must be finite, but row {} holds infinity", first + at / self.width());
                Err(Fault::Value.of("data", cause))
            })
        })?;
        Ok(found)
    }
}

#[inline(always)]
pub(super) fn all_finite<T: Float>(values: &[T]) -> bool {
    all_under(values, T::infinity())
}

#[inline(always)]
pub(super) fn all_under<T: Float>(values: &[T], limit: T) -> bool {
    let mut under = true;
    for value in values {
        under &= value.abs() < limit;
    }
    under
}
