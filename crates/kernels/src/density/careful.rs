//! Sums whose exponents have twice the digits, for the few queries that no rung can vouch for.
//!
//! Either their squared distances overflow, or the normaliser cancels most of a large exponent.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::mixture::{Mixture, Queries};
use super::scale::Scale;
use super::twofold::{product, root};
use super::{Kernel, Points};
use crate::reduce::{Extended, two_sum};
use crate::simd::dispatch;

/// Sets `out[i]` for each query `i` that `pending` lists. The kernel is not compact.
pub(super) fn log_sums(
    cx: &Cx<'_>,
    mixture: &Mixture,
    (data, queries): (Points<'_>, Queries<'_>),
    pending: &[usize],
    out: &mut [f64],
) -> Result<()> {
    let (Mixture { kernel, scale, weights, .. }, width) = (mixture, data.width());
    let logs = cx.map_chunks(pending.len(), |at| {
        let (mut pairs, mut spare) = (cx.recycled(2 * width)?, cx.recycled(2 * width)?);
        let (query, gaps) = pairs.split_at_mut(width);
        queries.points.read_exactly(cx, pending[at], query, &mut spare);
        let (own, mut least, mut total) =
            (queries.own(pending[at]), Extended::from(f64::MAX), Extended::default());
        for row in (0..data.len()).filter(|&row| row != own) {
            cx.check()?;
            data.read_exactly(cx, row, gaps, &mut spare);
            let stretch = subtract(gaps, query);
            let weight = Extended::from(weights.logs.as_ref().map_or(0.0, |logs| -logs[row]));
            let half = dispatch!(cx.simd(), _ => half_square(scale, gaps));
            let cost = exponent(*kernel, half, gaps, stretch) + weight;
            if !cost.is_finite() {
                continue;
            }
            let excess = (cost + -least).to_f64();
            if excess < 0.0 {
                (total, least) = (total * excess.exp().into(), cost);
            }
            total = total + (-excess).min(0.0).exp().into();
        }
        Ok((Extended::from(total.to_f64().ln()) + -(least + mixture.exact_log_volume)).to_f64())
    })?;
    pending.iter().zip(logs).for_each(|(&query, log)| out[query] = log);
    Ok(())
}

/// Subtracts `query` from `point`. Returns 2 if it had to halve both, lest a gap overflow, or else 1.
fn subtract(point: &mut [[f64; 2]], query: &[[f64; 2]]) -> f64 {
    let is_huge = point.iter().chain(query).any(|[value, _]| value.abs() > f64::MAX / 4.0);
    let part = if is_huge { 0.5 } else { 1.0 };
    for (pair, [value, rest]) in point.iter_mut().zip(query) {
        let (high, lost) = two_sum(pair[0] * part, -value * part);
        *pair = two_sum(high, lost + (pair[1] - rest) * part).into();
    }
    1.0 / part
}

/// Counts `gaps` in bandwidths, and returns half the sum of their squares.
#[inline(always)]
fn half_square(scale: &Scale, gaps: &mut [[f64; 2]]) -> [f64; 2] {
    scale.whiten_split(gaps);
    let (mut sum, mut rest) = (0.0, 0.0);
    for &[high, low] in &*gaps {
        let [square, dropped] = product(0.5 * high, high);
        let (next, lost) = two_sum(sum, square);
        (sum, rest) = (next, rest + lost + dropped + high * low);
    }
    [sum, rest]
}

/// Minus the logarithm of a kernel at `stretch` times these `gaps`, given half their square. It is
/// not finite if that overflows.
fn exponent(kernel: Kernel, [half, rest]: [f64; 2], gaps: &[[f64; 2]], stretch: f64) -> Extended {
    let ([high, low], factor) = match kernel {
        Kernel::Gaussian => ([half, rest], stretch * stretch),
        _ if (2.0 * half).is_normal() => (root([2.0 * half, 2.0 * rest]), stretch),
        _ => ([gaps.iter().fold(0.0, |length, gap| f64::hypot(length, gap[0])), 0.0], stretch),
    };
    Extended::sum_of(high * factor, low * factor)
}
