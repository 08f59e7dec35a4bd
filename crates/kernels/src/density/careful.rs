//! The estimate at one query in `f64`, for the few that the fast route cannot vouch for.

use quernel_queue::{Cx, Result};

use crate::pair::Table;

/// `ln(e^a + e^b)`.
pub(super) fn log_add(a: f64, b: f64) -> f64 {
    let (low, high) = if a < b { (a, b) } else { (b, a) };
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

/// Whether any coordinate is NaN.
pub(super) fn has_nan(cx: &Cx<'_>, data: &Table<'_, f64>) -> Result<bool> {
    let mut row = cx.recycled(data.width())?;
    for j in 0..data.len() {
        cx.check()?;
        data.read(cx.simd(), j, &mut row);
        if row.iter().any(|value| value.is_nan()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// `ln Σ exp(-|x_i - y|² / 2h²)` over the rows `y` of `data` but `skipped`.
pub(super) fn log_sum(
    cx: &Cx<'_>,
    (x, i): (&Table<'_, f64>, usize),
    data: &Table<'_, f64>,
    h: f64,
    skipped: Option<usize>,
) -> Result<f64> {
    let (mut query, mut row) = (cx.recycled(x.width())?, cx.recycled(x.width())?);
    x.read(cx.simd(), i, &mut query);
    let (mut least, mut total) = (f64::MAX, 0.0);
    for j in (0..data.len()).filter(|&j| Some(j) != skipped) {
        cx.check()?;
        data.read(cx.simd(), j, &mut row);
        let (mut exponent, mut lost) = (0.0, 0.0);
        for (a, b) in query.iter().zip(row.iter()) {
            let gap = if (a - b).is_finite() { (a - b) / h } else { (a / 2.0 - b / 2.0) / h * 2.0 };
            let term = 0.5 * gap * gap + lost;
            let sum = exponent + term;
            (exponent, lost) = (sum, if sum.is_finite() { term - (sum - exponent) } else { 0.0 });
        }
        if exponent.is_nan() {
            return Ok(f64::NAN);
        } else if exponent < least {
            (least, total) = (exponent, total * (exponent - least).exp() + 1.0);
        } else {
            total += (least - exponent).exp();
        }
    }
    Ok(total.ln() - least)
}
