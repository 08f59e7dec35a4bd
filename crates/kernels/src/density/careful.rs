//! Sums with compensated exponents, for the few queries that no rung can vouch for.
//!
//! Either their squared distances overflow, or the normaliser cancels most of a large exponent.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::mixture::{Mixture, Queries};
use super::{Kernel, Points};
use crate::reduce::two_sum;

/// Sets `out[i]` for each query `i` that `pending` lists. The kernel is not compact.
pub(super) fn log_sums(
    cx: &Cx<'_>,
    mixture: &Mixture,
    (data, queries): (Points<'_>, Queries<'_>),
    pending: &[usize],
    out: &mut [f64],
) -> Result<()> {
    let width = data.width();
    let logs = cx.map_chunks(pending.len(), |at| {
        let (mut centre, mut gaps) = (cx.recycled(width)?, cx.recycled(width)?);
        queries.points.wide.read(cx.simd(), pending[at], &mut centre);
        let (own, mut least, mut total) = ((queries.own)(pending[at]), f64::MAX, [0.0; 2]);
        data.for_chunks(cx, &mut |first, rows| {
            for (row, point) in (first..).zip(rows.chunks_exact(width)) {
                gaps.copy_from_slice(point);
                mixture.scale.whiten(&centre, &mut gaps);
                let weight = mixture.weights.logs.as_ref().map_or(0.0, |logs| logs[row]);
                let cost = exponent(mixture.kernel, &gaps) - weight;
                if row != own && cost.is_finite() {
                    if cost < least {
                        (total, least) = (total.map(|part| part * (cost - least).exp()), cost);
                    }
                    total = add(total, (least - cost).exp());
                }
            }
            Ok(())
        })?;
        Ok((total[0] + total[1]).ln() - least)
    })?;
    pending.iter().zip(logs).for_each(|(&query, log)| out[query] = log);
    Ok(())
}

/// Adds to a sum that is kept with what its rounding lost.
fn add([sum, lost]: [f64; 2], term: f64) -> [f64; 2] {
    let (sum, more) = two_sum(sum, term);
    [sum, lost + more]
}

/// Minus the logarithm of a kernel at these gaps. It is not finite if that overflows.
fn exponent(kernel: Kernel, gaps: &[f64]) -> f64 {
    let [sum, lost] = gaps.iter().map(|gap| 0.5 * gap * gap).fold([0.0; 2], add);
    match (kernel, (2.0 * (sum + lost)).sqrt()) {
        (Kernel::Gaussian, _) => sum + lost,
        (_, length) if length.is_finite() => length,
        _ => gaps.iter().fold(0.0, |length, &gap| f64::hypot(length, gap)),
    }
}
