//! Distances between all pairs, as a matrix or condensed.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::plan::{Plan, Setting};
use super::points::{Exact, is_binary};
use super::repair::Job;
use super::{Distance, Formula, Points, bulk};
use crate::pair::{Compute, STRIP, Sweep, Table, store};
use crate::simd::{Float, has_spare_adders};

/// The cost of a pair, in multiply-adds of `f32`, from which copying it beats computing it again.
const WORTH_MIRRORING: usize = 48;
/// The least width at which angles are taken from products.
const WORTH_MULTIPLYING: usize = 16;

/// One of the sinks in [`store`].
type Store<T> = fn(&Cx<'_>, &Sweep<'_, T>, &Compute<'_, T>, &mut [T]) -> Result<()>;

/// Plans for the pairs of two raw `tables`, and has the store that `choose` picks fill `out`.
///
/// `exact` reads the same rows.
fn fill<T: Float>(
    cx: &Cx<'_>,
    formula: Formula,
    (tables, exact): ([&Table<'_, T>; 2], [&Exact<'_>; 2]),
    choose: &dyn Fn(&Sweep<'_, T>) -> Store<T>,
    out: &mut [T],
) -> Result<()> {
    let ([x, y], fewer) = (exact, tables[0].len().min(tables[1].len()));
    let binary =
        formula.gains_from_bits(fewer) && is_binary(cx, tables[0])? && is_binary(cx, tables[1])?;
    // A product spares an addition, but small distances must then be taken again.
    let least = if has_spare_adders(cx.simd()) { bulk::LEAST_ROWS } else { STRIP };
    let by_products = fewer >= least && formula.width >= WORTH_MULTIPLYING;
    let setting = Setting { ranking: false, by_products, binary, rounds: x.rounds() || y.rounds() };
    let mut plan = Plan::new(cx, Arc::new(formula), y, setting)?;
    if fewer >= bulk::LEAST_ROWS && !setting.rounds {
        bulk::improve(cx, &mut plan, tables, exact)?;
    }
    let (plan, shifted) = (&plan, exact.map(|rows| plan.shifted(rows)));
    let sweep =
        plan.sweep(cx, plan.table(tables[0], &shifted[0]), plan.table(tables[1], &shifted[1]));
    let job = Job { cx, plan, sweep: &sweep, x, y };
    choose(&sweep)(cx, &sweep, &|piece, out| job.compute(piece, out), out)
}

pub(super) fn cdist<T: Float>(
    cx: &Cx<'_>,
    x: &Points<'_, T>,
    y: &Points<'_, T>,
    distance: &Distance,
    out: &mut [T],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let exact = [x.exact(cx)?, y.exact(cx)?];
    let formula = Formula::fitted(cx, distance, &exact)?;
    let (m, n, symmetric) = (x.table.len(), y.table.len(), formula.is_symmetric());
    if symmetric && (n == 1 || store::suits_transposing(cx, &x.table, n)) {
        // One column is laid out as one row.
        let store: Store<T> = if n == 1 { store::matrix } else { store::transposed_matrix };
        return fill(cx, formula, ([&y.table, &x.table], [&exact[1], &exact[0]]), &|_| store, out);
    }
    let is_square = symmetric && m > 128 && x.table.is(&y.table);
    let choose = |sweep: &Sweep<'_, T>| -> Store<T> {
        let halve = is_square && sweep.pair_cost() >= WORTH_MIRRORING;
        if halve { store::symmetric } else { store::matrix }
    };
    fill(cx, formula, ([&x.table, &y.table], exact.each_ref()), &choose, out)
}

pub(super) fn pdist<T: Float>(
    cx: &Cx<'_>,
    x: &Points<'_, T>,
    distance: &Distance,
    out: &mut [T],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let exact = [x.exact(cx)?];
    let formula = Formula::fitted(cx, distance, &exact)?;
    fill(cx, formula, ([&x.table; 2], [&exact[0]; 2]), &|_| store::condensed, out)
}
