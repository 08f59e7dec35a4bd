//! The spread of the rows, for the metrics that were given none.

use std::sync::Arc;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::careful::{fill, update};
use super::points::Exact;
use super::whiten::Factor;
use crate::layout::pieces;
use crate::pair::steps::Product;
use crate::pair::{Kernel, Piece, Sweep, Table, Tiled, store};
use crate::simd::dispatch;
use crate::{Layout, View};

/// The rows whose sums are taken together before they join the rest.
const BATCH: usize = 512;

/// Takes some whole rows, one after another.
type Visit<'a> = dyn FnMut(&mut [f64]) -> Result<()> + 'a;

#[inline(always)]
fn half_gap(value: f64, origin: f64) -> f64 {
    value / 2.0 - origin / 2.0
}

/// Hands over the rows of `samples` a batch at a time, less the first row and halved.
///
/// So a constant column is exactly zero, huge integers lose nothing, and nothing overflows.
fn batches(cx: &Cx<'_>, samples: &[Exact<'_>], visit: &mut Visit<'_>) -> Result<()> {
    let (level, width) = (cx.simd(), samples[0].table.width());
    let Some(first) = samples.iter().find(|sample| width > 0 && !sample.table.is_empty()) else {
        return Ok(());
    };
    let (mut origin, mut origin_rest) = (cx.recycled(width)?, cx.scratch(width)?);
    first.read(level, 0, &mut origin, &mut origin_rest);
    for sample in samples {
        let (len, mut rest) = (sample.table.len(), cx.scratch(width)?);
        let mut buffer = cx.recycled(width.saturating_mul(BATCH.min(len)))?;
        let mut gathered = cx.recycled(sample.table.room(BATCH.min(len)))?;
        for rows in pieces(0..len, BATCH) {
            cx.check()?;
            let batch = &mut buffer[..rows.len() * width];
            if sample.rounds() || first.rounds() {
                for (i, row) in rows.zip(batch.chunks_exact_mut(width)) {
                    sample.read(level, i, row, &mut rest);
                    update(row, &origin, half_gap);
                    let rests = rest.iter().zip(origin_rest.iter());
                    row.iter_mut().zip(rests).for_each(|(value, (a, b))| *value += (a - b) / 2.0);
                }
            } else {
                let rows = sample.table.rows(level, rows, &mut [], &mut gathered);
                dispatch!(level, _ => for (i, row) in batch.chunks_exact_mut(width).enumerate() {
                    fill(row, rows.row(i), &origin, half_gap);
                });
            }
            visit(batch)?;
        }
    }
    Ok(())
}

/// The columns of the stacked samples, each scaled to about 1.
struct Columns<'a> {
    cx: &'a Cx<'a>,
    samples: &'a [Exact<'a>],
    count: usize,
    /// The powers of two that scale them.
    scales: Scratch<f64>,
    means: Scratch<f64>,
}

impl<'a> Columns<'a> {
    fn new(cx: &'a Cx<'a>, samples: &'a [Exact<'a>]) -> Result<Self> {
        let width = samples[0].table.width();
        let mut scales = cx.recycled(width)?;
        scales.fill(f64::MIN_POSITIVE);
        batches(cx, samples, &mut |batch| {
            let larger =
                |size: f64, value: f64| if value.abs() > size { value.abs() } else { size };
            dispatch!(cx.simd(), _ => for row in batch.chunks_exact(width) {
                update(&mut scales, row, larger);
            });
            Ok(())
        })?;
        let power_under = |size: f64| f64::from_bits(size.to_bits() & f64::INFINITY.to_bits());
        scales.iter_mut().for_each(|size| *size = power_under(*size).recip());
        let count = samples.iter().map(|sample| sample.table.len()).sum();
        let mut columns = Self { cx, samples, count, scales, means: cx.scratch(width)? };
        columns.means = columns.sums(|value| value)?;
        columns.means.iter_mut().for_each(|sum| *sum /= count as f64);
        Ok(columns)
    }

    /// As [`batches`], scaled and centred.
    fn centred(&self, visit: &mut Visit<'_>) -> Result<()> {
        let (scales, means) = (&*self.scales, &*self.means);
        batches(self.cx, self.samples, &mut |batch| {
            dispatch!(self.cx.simd(), _ => for row in batch.chunks_exact_mut(scales.len()) {
                for ((value, scale), mean) in row.iter_mut().zip(scales).zip(means) {
                    *value = *value * scale - mean;
                }
            });
            visit(batch)
        })
    }

    /// The sum of `term` down each centred column.
    fn sums(&self, term: impl Fn(f64) -> f64) -> Result<Scratch<f64>> {
        let width = self.scales.len();
        let (mut totals, mut sums) = (self.cx.scratch(width)?, self.cx.recycled(width)?);
        self.centred(&mut |batch| {
            sums.fill(0.0);
            dispatch!(self.cx.simd(), _ => for row in batch.chunks_exact(width) {
                update(&mut sums, row, #[inline(always)] |sum, value| sum + term(value));
            });
            update(&mut totals, &sums, |total, sum| total + sum);
            Ok(())
        })?;
        Ok(totals)
    }

    /// The standard deviations in the data's units, from the centred sums of squares.
    fn deviations(&self, squares: &[f64]) -> Vec<f64> {
        let mut squares = squares.to_vec();
        let freedom = self.count as f64 - 1.0;
        update(&mut squares, &self.scales, |sum, scale| 2.0 * (sum / freedom).sqrt() / scale);
        squares
    }
}

/// The standard deviation of each column, with one degree of freedom taken.
pub(super) fn deviations(cx: &Cx<'_>, samples: &[Exact<'_>]) -> Result<Vec<f64>> {
    let columns = Columns::new(cx, samples)?;
    Ok(columns.deviations(&columns.sums(|value| value * value)?))
}

/// The [`deviations`], and the inverse of the columns' correlation matrix.
pub(super) fn inverse_correlation(
    cx: &Cx<'_>,
    samples: &[Exact<'_>],
) -> Result<(Vec<f64>, Arc<[f64]>)> {
    let singular = |why: String| Fault::Value.of("VI", format!("cannot be estimated: {why}"));
    let columns = Columns::new(cx, samples)?;
    let (count, width) = (columns.count, columns.scales.len());
    if count <= width {
        return Err(singular(format!("{count} rows are too few for {width} columns")));
    }
    let size = width.saturating_mul(width);
    let (mut products, mut part) = (cx.scratch::<f64>(size)?, cx.recycled(size)?);
    let kernel = Tiled::new(Product, None);
    let compute = |piece: &Piece<'_, f64>, out: &mut [&mut [f64]]| {
        kernel.run(cx.simd(), piece.x, piece.y, out);
        Ok(())
    };
    columns.centred(&mut |batch| {
        let layout = Layout::new(&[width, batch.len() / width], &[1, width as isize], 0)?;
        let table = Table::of_view("x", View { data: batch, layout: &layout })?;
        store::matrix(cx, &Sweep::new(cx, table, table, 1), &compute, &mut part)?;
        update(&mut products, &part, |total, part| total + part);
        Ok(())
    })?;
    let squares: Vec<_> = products.iter().step_by(width + 1).copied().collect();
    if squares.iter().any(|square| square.is_nan()) {
        products.fill(f64::NAN);
        return Ok((columns.deviations(&squares), products[..].into()));
    }
    for (row, own) in products.chunks_exact_mut(width.max(1)).zip(&squares) {
        update(row, &squares, |product, other| product / (own * other).sqrt());
    }
    let factor = Factor::new(cx, &products, width)?;
    let factor = factor.ok_or_else(|| singular("the rows' covariance is singular".into()))?;
    Ok((columns.deviations(&squares), factor.inverse(cx)?[..].into()))
}
