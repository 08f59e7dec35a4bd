//! Distances between all pairs, as a matrix or condensed.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::plan::Plan;
use super::points::Exact;
use super::repair::Job;
use super::{Distance, Formula, Points};
use crate::pair::{Table, store};
use crate::simd::Float;
use crate::{Element, Source};

/// The cost of a pair, in multiply-adds of `f32`, from which copying it beats computing it again.
const WORTH_MIRRORING: usize = 48;

fn plan<T: Float>(
    cx: &Cx<'_>,
    distance: &Distance,
    samples: &[Exact<'_>],
    data: &Table<'_, f64>,
) -> Result<Plan<T>> {
    let formula = Arc::new(Formula::fitted(cx, distance, samples)?);
    if formula.custom.is_none() && samples.iter().any(Exact::rounds) {
        return Ok(Plan::careful(formula));
    }
    Plan::new(cx, formula, data, false)
}

/// The distance from each row of `x` to each row of `y`.
///
/// The widths agree, and `distance` has passed [`Distance::check`].
pub fn cdist<T: Float>(
    cx: &Cx<'_>,
    x: Points<'_, T>,
    y: Points<'_, T>,
    distance: &Distance,
    out: &mut [T],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let (mut tables, mut exact) = ([x.table, y.table], [x.exact(cx)?, y.exact(cx)?]);
    let plan = &plan(cx, distance, &exact, &exact[1].table)?;
    let symmetric = plan.formula.is_symmetric();
    // One column is laid out as one row, which fills the vectors.
    if symmetric && y.table.len() == 1 {
        tables.reverse();
        exact.reverse();
    }
    let sweep = plan.sweep(cx, tables[0], tables[1]);
    let job = Job { cx, plan, sweep, x: exact[0], y: exact[1] };
    let halve = symmetric && x.table.is(&y.table) && sweep.pair_cost() >= WORTH_MIRRORING;
    let store = if halve && x.table.len() > 128 { store::symmetric } else { store::matrix };
    store(cx, &sweep, &|piece, out| job.compute(piece, out), out)
}

/// The distance between each pair of rows `i < j` of `x`, in row-major order.
///
/// `distance` has passed [`Distance::check`].
pub fn pdist<T: Float>(
    cx: &Cx<'_>,
    x: Points<'_, T>,
    distance: &Distance,
    out: &mut [T],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let exact = x.exact(cx)?;
    let plan = &plan(cx, distance, &[exact], &exact.table)?;
    let job = Job { cx, plan, sweep: plan.sweep(cx, x.table, x.table), x: exact, y: exact };
    store::condensed(cx, &job.sweep, &|piece, out| job.compute(piece, out), out)
}

/// The rows of an `n` by `n` matrix that one thread converts at a time.
fn band(n: usize) -> usize {
    ((1 << 17) / n.max(1)).clamp(16, 256)
}

/// Where the pairs of row `i` start in the condensed form for `n` points.
fn start(i: usize, n: usize) -> usize {
    i * (2 * n - i - 1) / 2
}

/// Fills `out` with the symmetric `n` by `n` matrix whose upper triangle is the 1-D `condensed`.
pub fn expand<E: Element>(
    cx: &Cx<'_>,
    condensed: Source<'_, E>,
    n: usize,
    out: &mut [E],
) -> Result<()> {
    let (level, band) = (cx.simd(), band(n));
    let bands = out.chunks_mut((band * n).max(1)).enumerate();
    cx.for_each(bands, |(index, out)| {
        let (rows, mut buffer) = (index * band..index * band + out.len() / n, [E::default(); 256]);
        for (i, line) in rows.clone().zip(out.chunks_exact_mut(n)) {
            line[i] = E::default();
            condensed.gather_flat(level, start(i, n), &mut line[i + 1..]);
        }
        for j in 0..rows.end - 1 {
            let first = rows.start.max(j + 1);
            let at = start(j, n) + first - j - 1;
            let column = condensed.flat(level, at..at + rows.end - first, &mut buffer);
            let cells = out[(first - rows.start) * n + j..].iter_mut().step_by(n);
            cells.zip(column).for_each(|(cell, &value)| *cell = value);
        }
        Ok(())
    })
}

/// Fills `out` with what lies above the diagonal of the square matrix `square`, row after row.
pub fn condense<E: Element>(cx: &Cx<'_>, square: Source<'_, E>, mut out: &mut [E]) -> Result<()> {
    let n = square.layout().shape()[0];
    let bands = (0..n).step_by(band(n)).map(|top| {
        let rows = top..n.min(top + band(n));
        (out.split_off_mut(..start(rows.end, n) - start(top, n)).unwrap_or_default(), rows)
    });
    cx.for_each(bands, |(out, rows)| {
        for i in rows.clone() {
            let line = &mut out[start(i, n) - start(rows.start, n)..][..n - i - 1];
            square.gather_flat(cx.simd(), i * n + i + 1, line);
        }
        Ok(())
    })
}
