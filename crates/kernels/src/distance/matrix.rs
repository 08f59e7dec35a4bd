//! Distances between all pairs, as a matrix or condensed.

use std::sync::Arc;

use quernel_queue::{Cx, Result};

use super::plan::{Plan, Setting};
use super::points::{Exact, is_binary};
use super::repair::Job;
use super::{Distance, Formula, Points};
use crate::pair::{Table, store};
use crate::simd::Float;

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
    let mut binary = formula.gains_from_bits(samples[0].table.len().min(data.len()));
    for sample in samples {
        binary = binary && is_binary(cx, &sample.table)?;
    }
    Plan::new(cx, formula, data, Setting { ranking: false, binary })
}

pub(super) fn cdist<T: Float>(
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

pub(super) fn pdist<T: Float>(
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
