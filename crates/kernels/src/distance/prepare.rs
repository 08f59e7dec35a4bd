//! What each metric does to a row before the pairs are taken.

use std::ops::Range;
use std::sync::Arc;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::bounds::tolerance;
use super::careful::{largest, normalise, update};
use super::whiten::{Factor, multiply};
use super::{Formula, sphere};
use crate::Element;
use crate::pair::{GROUP, Prepare, Table};
use crate::simd::{Float, Level};

/// The rows that a [`centre`] is taken from.
const SAMPLE: usize = 15;
/// The most elements that are gathered at a time.
const GATHERED: usize = 1 << 15;

/// The rows of `width` that a preparation gathers at a time.
pub(super) fn batch(width: usize) -> usize {
    (GATHERED / width.max(1)).clamp(1, GROUP)
}

/// A preparation that is done in `f64`, and then rounded to the working type.
pub(super) enum Widened {
    /// To unit length or sum 1.
    Normalised(Arc<Formula>),
    /// To zero in the columns that have no weight.
    Masked(Arc<Formula>),
    /// To its offset in space from a point of the sphere, and a tag.
    Spatial([f64; 2]),
    /// To `U (x - centre)`, and a tag.
    Whitened { centre: Vec<f64>, columns: Scratch<f64>, lengths: Vec<f64> },
}

impl Widened {
    /// The map under which the Mahalanobis distance is Euclidean, if there is one.
    pub(super) fn whitened(
        cx: &Cx<'_>,
        formula: &Formula,
        data: &Table<'_, f64>,
    ) -> Result<Option<Self>> {
        let (matrix, width) = (formula.matrix.as_deref().unwrap_or_default(), formula.width);
        let Some(factor) = Factor::new(cx, matrix, width)? else { return Ok(None) };
        let mut columns = factor.transposed();
        let mut lengths: Vec<_> =
            matrix.iter().step_by(width + 1).map(|entry| entry.sqrt()).collect();
        if let Some(deviations) = &formula.deviations {
            update(&mut lengths, deviations, |length, deviation| length / deviation);
            for (column, deviation) in columns.chunks_exact_mut(width.max(1)).zip(deviations) {
                column.iter_mut().for_each(|entry| *entry /= deviation);
            }
        }
        Ok(Some(Self::Whitened { centre: centre(cx, data)?, columns, lengths }))
    }

    /// The map under which the haversine distance follows from the Euclidean one.
    pub(super) fn spatial(cx: &Cx<'_>, data: &Table<'_, f64>) -> Result<Self> {
        centre(cx, data).map(|centre| Self::Spatial([centre[0], centre[1]]))
    }

    /// Prepares `row` in place or into `out`, and returns the result.
    ///
    /// The working type rounds by `rounding`, and a distance may be wrong by `tolerance`.
    fn apply<'a>(
        &self,
        level: Level,
        (rounding, tolerance): (f64, f64),
        row: &'a mut [f64],
        out: &'a mut [f64],
    ) -> &'a [f64] {
        let (image, tag) = out.split_at_mut(out.len().saturating_sub(1));
        let terms = match self {
            Self::Normalised(formula) => {
                normalise(formula, row, None, out);
                return row;
            }
            Self::Masked(formula) => {
                let weights = formula.weights.as_deref().unwrap_or_default();
                update(row, weights, |value, weight| if weight > 0.0 { value } else { 0.0 });
                return row;
            }
            Self::Spatial(centre) => {
                image.copy_from_slice(&sphere::offset(*centre, [row[0], row[1]]));
                2.0 * length(image)
            }
            Self::Whitened { centre, columns, lengths } => {
                update(row, centre, |value, centre| value - centre);
                multiply(level, columns, row, image);
                update(row, lengths, |value, length| value * length);
                length(row)
            }
        };
        tag[0] = (rounding * length(image) + 2.0 * f64::EPSILON * terms) / (tolerance / 2.0);
        out
    }
}

impl<T: Float> Prepare<T> for Widened {
    fn width(&self, raw: usize) -> usize {
        match self {
            Self::Normalised(_) | Self::Masked(_) => raw,
            Self::Spatial(_) => 4,
            Self::Whitened { .. } => raw + 1,
        }
    }

    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    ) {
        let (wide, width) = (raw.widened(), Prepare::<T>::width(self, raw.width()));
        let accuracy = (T::epsilon().cast::<f64>() / 2.0, tolerance::<T>());
        let (row, work) = spare.split_at_mut(raw.width());
        for (i, out) in rows.zip(out.chunks_exact_mut(width.max(1))) {
            wide.read(level, i, row);
            let prepared = self.apply(level, accuracy, row, &mut work[..width]);
            out.iter_mut().zip(prepared).for_each(|(out, value)| *out = value.cast());
        }
    }
}

/// The Euclidean length, or more if the squares overflow.
fn length(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum::<f64>().sqrt().max(largest(values))
}

/// A point amid the rows that outliers do not move: the median of a few, column by column.
pub(super) fn centre<T: Float>(cx: &Cx<'_>, data: &Table<'_, T>) -> Result<Vec<f64>> {
    let (count, width) = (data.len().min(SAMPLE), data.width());
    let mut rows = cx.recycled::<f64>(count.saturating_mul(width))?;
    let (mut spare, mut buffer) = (cx.recycled(data.spare())?, cx.recycled(data.room(1))?);
    for (index, row) in rows.chunks_exact_mut(width.max(1)).enumerate() {
        let i = index * (data.len() / count);
        let values = data.rows(cx.simd(), i..i + 1, &mut spare, &mut buffer).row(0);
        row.iter_mut().zip(values).for_each(|(wide, value)| *wide = value.cast());
    }
    let mut column = Vec::with_capacity(SAMPLE);
    let median = |k| {
        column.clear();
        column.extend(rows.iter().skip(k).step_by(width).filter(|value| value.is_finite()));
        column.sort_unstable_by(f64::total_cmp);
        column.get(column.len() / 2).copied().unwrap_or(0.0)
    };
    Ok((0..width).map(median).collect())
}
