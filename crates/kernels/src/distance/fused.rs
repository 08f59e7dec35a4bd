//! The careful formulas of the commonest metrics in one pass, for rows of ordinary scale.
//!
//! The order of the sums is fixed and nothing is fused, so every SIMD level gives the same bits.

use std::array::from_fn;

use super::careful::SAFE;
use super::{Formula, Metric};
use crate::simd::{Level, dispatch};

/// The distance from a normalised `x` to a raw `y`, unless it needs the general formula.
#[inline]
pub(super) fn distance(level: Level, formula: &Formula, x: &[f64], y: &[f64]) -> Option<f64> {
    if formula.weights.is_some() {
        return None;
    }
    dispatch!(level, _ => match formula.metric {
        Metric::Euclidean | Metric::SqEuclidean => {
            let square = sum(x, y, #[inline(always)] |x, y| (x - y) * (x - y));
            let is_safe = SAFE.contains(&square) || x == y && square == 0.0;
            is_safe.then_some(if formula.metric == Metric::Euclidean { square.sqrt() } else { square })
        }
        Metric::Cityblock => Some(sum(x, y, #[inline(always)] |x, y| (x - y).abs())),
        Metric::InnerProduct => {
            let product = sum(x, y, #[inline(always)] |x, y| x * y);
            SAFE.contains(&product.abs()).then_some(product)
        }
        Metric::Cosine => {
            let square = squared_length(y);
            let scale = square.sqrt().recip();
            let chord = sum(x, y, #[inline(always)] |x, y| (x - y * scale) * (x - y * scale));
            (1e-180..1e180).contains(&square).then_some((0.5 * chord).clamp(0.0, 2.0))
        }
        _ => None,
    })
}

/// `Σ x²`.
#[inline(always)]
pub(super) fn squared_length(row: &[f64]) -> f64 {
    sum(
        row,
        row,
        #[inline(always)]
        |value, _| value * value,
    )
}

#[inline(always)]
fn sum(x: &[f64], y: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const CHAIN: usize = 512;
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<8>(), y.as_chunks::<8>());
    let mut total = 0.0;
    for (x, y) in x.chunks(CHAIN).zip(y.chunks(CHAIN)) {
        let mut sums = [0.0; 8];
        for (x, y) in x.iter().zip(y) {
            for k in 0..8 {
                sums[k] += term(x[k], y[k]);
            }
        }
        // Left to itself, the compiler would let this last step decide how the loop is vectorised.
        let sums = std::hint::black_box(sums);
        let [a, b, c, d] = from_fn(|k| sums[k] + sums[k + 4]);
        total += (a + c) + (b + d);
    }
    for (&x, &y) in x_rest.iter().zip(y_rest) {
        total += term(x, y);
    }
    total
}
