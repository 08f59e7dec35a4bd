//! Quicker kernels for large matrices. Each holds only for rows that have been looked at first.

use quernel_queue::{Cx, Result};

use super::native::larger_magnitude;
use super::plan::{Plan, kernel};
use super::points::{Exact, all_within, is_finite};
use super::steps::step;
use super::{Metric, winograd};
use crate::Element;
use crate::pair::{Step, Table};
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdFloat};

/// The fewest rows on either side that pay for the look.
pub(super) const LEAST_ROWS: usize = 96;
/// The magnitudes, beside zero, whose sums and differences can be multiplied in pairs.
const MODERATE: [f64; 2] = [1e-11, 1e18];
/// Stands for a magnitude of zero. It is nothing beside a moderate one, but its square is normal.
const TINY: f64 = 1.2e-19;

/// Gives `plan` a quicker kernel, if there is one for the pairs of these raw `tables`.
pub(super) fn improve<T: Float>(
    cx: &Cx<'_>,
    plan: &mut Plan<T>,
    tables: [&Table<'_, T>; 2],
    exact: [&Exact<'_>; 2],
) -> Result<()> {
    let formula = &plan.formula;
    if formula.custom.is_some() || formula.weights.is_some() || formula.width < 4 {
        return Ok(());
    }
    let is_moderate =
        |table: &Table<'_, T>| all_within(cx, table, 0..table.len(), MODERATE.map(f64::cast));
    match formula.metric {
        Metric::Chebyshev if is_finite(cx, tables[0])? && is_finite(cx, tables[1])? => {
            plan.kernel = Some(kernel(LargestFinite, None));
        }
        Metric::Canberra if is_moderate(tables[0])? && is_moderate(tables[1])? => {
            plan.kernel = Some(kernel(PairedCanberra, None));
        }
        _ => winograd::improve(cx, plan, tables, exact)?,
    }
    Ok(())
}

/// `max |x - y|` of finite rows.
struct LargestFinite;

step! {
    LargestFinite, sums: 1, ROWS: usize = 5, READS_ROWS: bool = false;
    // Multiplying by the weight of 1 moves the difference off the adders, which take the maximum.
    fn step(self, [most], x, y, one) { [larger_magnitude(most, x.mul_sub(one, y))] }
    fn merge(a, b) { a.max(b) }
    fn finish(self, [most], _) { most }
}

/// `Σ |x - y| / (|x| + |y|)` of moderate rows, with one division for two terms.
struct PairedCanberra;

#[inline(always)]
fn fraction<S: Simd, V: Floats<S>>(x: V, y: V) -> (V, V) {
    let tiny = x.constant(TINY);
    ((x - y).abs(), x.abs().max(tiny) + y.abs().max(tiny))
}

step! {
    PairedCanberra, sums: 1, ROWS: usize = 3, NARROW_ROWS: usize = 2, PERIOD: usize = 2;
    fn step(self, [sum], x, y, _) {
        let (gap, size) = fraction(x, y);
        [sum + gap / size]
    }
    fn pair([sum], x, y) {
        let ((a, b), (c, d)) = (fraction(x[0], y[0]), fraction(x[1], y[1]));
        [sum + a.mul_add(d, c * b) / (b * d)]
    }
    fn finish(self, [sum], _) { sum }
}
