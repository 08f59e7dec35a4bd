//! Integers that `f64` rounds, under the metrics that see only differences.
//!
//! One row of the data is taken from all rows before they are rounded. What rounding then does to
//! a distance is bounded by the data's extent, and only distances that are small beside it suffer.

use std::ops::Range;

use quernel_queue::{Cx, Result, Scratch};

use super::bounds::tolerance;
use super::careful::{between, update};
use super::points::Exact;
use super::{Formula, Metric};
use crate::Element;
use crate::pair::{Prepare, Table};
use crate::simd::{Float, Level};

/// A row, then what `f64` rounds away from it.
pub(super) struct Origin(Scratch<f64>);

impl Origin {
    /// An origin amid `data`, and the least distance that stays accurate, if the metric is a norm.
    pub(super) fn new(
        cx: &Cx<'_>,
        formula: &Formula,
        data: &Exact<'_>,
    ) -> Result<Option<(Self, f64)>> {
        use Metric::*;
        let is_norm = match formula.metric {
            Euclidean | SqEuclidean | SEuclidean | Cityblock => true,
            Chebyshev => formula.weights.is_none(),
            Minkowski => formula.p >= 1.0,
            _ => false,
        };
        let width = formula.width;
        if !is_norm || width == 0 || data.table.is_empty() {
            return Ok(None);
        }
        let (mut origin, mut memory) = (Self(cx.scratch(2 * width)?), cx.scratch(3 * width)?);
        let (row, rest) = origin.0.split_at_mut(width);
        data.read(cx.simd(), 0, row, rest);
        let (extent, spare) = memory.split_at_mut(width);
        for i in 0..data.table.len() {
            cx.check()?;
            let row = Shifted { origin: &origin, rows: data }.read(cx.simd(), i, spare);
            update(extent, row, |extent, value| extent.max(value.abs()));
        }
        // A query lies within the extent and its own distance of the origin. Each row is rounded
        // twice, and that may take a quarter of the tolerance.
        extent.iter_mut().for_each(|extent| *extent *= 8.0 * f64::EPSILON / tolerance::<f64>());
        let floor = between(formula, &[], &[], extent, &mut spare[..width]);
        Ok(floor.is_finite().then_some((origin, floor)))
    }
}

/// Some rows, less an origin.
pub(super) struct Shifted<'a> {
    pub(super) origin: &'a Origin,
    pub(super) rows: &'a Exact<'a>,
}

impl Shifted<'_> {
    /// Reads row `index` into `spare`, which has room for two.
    fn read<'b>(&self, level: Level, index: usize, spare: &'b mut [f64]) -> &'b [f64] {
        let (origin, origin_rest) = self.origin.0.split_at(self.origin.0.len() / 2);
        let (row, rest) = spare[..2 * origin.len()].split_at_mut(origin.len());
        rest.fill(0.0);
        self.rows.read(level, index, row, rest);
        update(row, origin, |value, origin| value - origin);
        update(rest, origin_rest, |rest, origin| rest - origin);
        update(row, rest, |value, rest| value + rest);
        row
    }
}

impl<T: Float> Prepare<T> for Shifted<'_> {
    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    ) {
        for (i, out) in rows.zip(out.chunks_exact_mut(raw.width())) {
            let row = self.read(level, i, spare);
            out.iter_mut().zip(row).for_each(|(out, value)| *out = value.cast());
        }
    }
}
