//! The data or the queries, as they were given.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result};

use crate::Source;
use crate::pair::Table;
use crate::simd::dispatch;

/// The coordinates that one thread takes at a time.
pub(super) const CHUNK: usize = 1 << 14;

/// A 2-D input with a row for each point, and at least one column.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub(super) source: Source<'a, f64>,
    pub(super) wide: Table<'a, f64>,
    /// The same points, if `f32` holds them exactly and is to be their result's type.
    pub(super) narrow: Option<Table<'a, f32>>,
}

impl<'a> Points<'a> {
    /// The argument `name`. With `narrow`, single precision is enough for its density.
    pub fn new(
        name: &'static str,
        wide: Source<'a, f64>,
        narrow: Option<Source<'a, f32>>,
    ) -> Result<Self> {
        let narrow = narrow.map(|narrow| Table::new(name, narrow, wide)).transpose()?;
        Ok(Self { source: wide, wide: Table::new(name, wide, wide)?, narrow })
    }

    pub(super) fn len(&self) -> usize {
        self.wide.len()
    }

    pub(super) fn width(&self) -> usize {
        self.wide.width()
    }

    /// The rows in a chunk.
    pub(super) fn step(&self) -> usize {
        CHUNK.div_ceil(self.width())
    }

    /// Hands `visit` the number and the coordinates of each chunk's first row and all its rows, in order.
    pub(super) fn for_chunks(
        &self,
        cx: &Cx<'_>,
        visit: &mut dyn FnMut(usize, &[f64]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = cx.recycled(self.step().min(self.len()) * self.width())?;
        for first in (0..self.len()).step_by(self.step()) {
            cx.check()?;
            let elements = first * self.width()..self.len().min(first + self.step()) * self.width();
            visit(first, self.source.flat(cx.simd(), elements, &mut buffer))?;
        }
        Ok(())
    }

    /// Fills `out` with some of the rows that `chosen` lists in rising order, or of all rows.
    pub(super) fn read(
        &self,
        cx: &Cx<'_>,
        chosen: Option<&[usize]>,
        some: Range<usize>,
        out: &mut [f64],
    ) {
        match chosen.map(|chosen| &chosen[some.clone()]) {
            Some(rows) if rows[rows.len() - 1] - rows[0] >= rows.len() => {
                for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.width())) {
                    self.wide.read(cx.simd(), row, out);
                }
            }
            rows => self.wide.read(cx.simd(), rows.map_or(some.start, |rows| rows[0]), out),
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
pub(super) fn all_finite(values: &[f64]) -> bool {
    let mut finite = true;
    for value in values {
        finite &= value.abs() < f64::INFINITY;
    }
    finite
}
