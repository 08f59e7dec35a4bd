//! The Cholesky factor of a bandwidth's correlations, with twice the digits of `f64`.
//!
//! Factoring squares the condition number in the error, so `f64` alone would lose a narrow axis.

use quernel_queue::{Cx, Result, Scratch};

use super::twofold::{less_product, quotient, root};
use crate::reduce::two_sum;
use crate::simd::dispatch;

/// An upper triangle `U`, where the correlations are `UᵀU`.
pub(super) struct Factor {
    /// The nearest `f64` to each entry, and the rest.
    parts: [Scratch<f64>; 2],
    width: usize,
}

impl Factor {
    /// Factors the matrix with these entries, unless it is indefinite or within rounding of singular.
    pub fn new(
        cx: &Cx<'_>,
        width: usize,
        entry: &dyn Fn(usize, usize) -> [f64; 2],
    ) -> Result<Option<Self>> {
        let (mut highs, mut lows) = (cx.scratch(width * width)?, cx.scratch(width * width)?);
        for i in 0..width {
            cx.check()?;
            let (above_highs, high) = highs.split_at_mut(i * width);
            let (above_lows, low) = lows.split_at_mut(i * width);
            let (high, low) = (&mut high[i..width], &mut low[i..width]);
            for (j, (high, low)) in (i..).zip(high.iter_mut().zip(&mut *low)) {
                [*high, *low] = entry(i, j);
            }
            dispatch!(cx.simd(), _ => for (a, b) in above_highs.chunks(width).zip(above_lows.chunks(width)) {
                let entries = a[i..].iter().zip(&b[i..]);
                for ((high, low), (&c, &d)) in high.iter_mut().zip(&mut *low).zip(entries) {
                    [*high, *low] = less_product([*high, *low], [a[i], b[i]], [c, d]);
                }
            });
            let (square, rest) = two_sum(high[0], low[0]);
            if square <= 8.0 * width as f64 * f64::EPSILON || square.is_nan() {
                return Ok(None);
            }
            let pivot = root([square, rest]);
            for (high, low) in high.iter_mut().zip(low) {
                let [quotient, rest] = quotient(two_sum(*high, *low).into(), pivot);
                (*high, *low) = two_sum(quotient, rest);
            }
        }
        Ok(Some(Self { parts: [highs, lows], width }))
    }

    /// Row `i`, from the diagonal.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &self.parts[0][i * self.width..][i..self.width]
    }

    /// What that lacks.
    #[inline(always)]
    pub fn rests(&self, i: usize) -> &[f64] {
        &self.parts[1][i * self.width..][i..self.width]
    }

    /// Multiplies `vector` by the inverse of `Uᵀ`.
    #[inline(always)]
    pub fn solve(&self, vector: &mut [[f64; 2]]) {
        for k in 0..vector.len() {
            let (highs, lows) = (self.row(k), self.rests(k));
            let solved = quotient(two_sum(vector[k][0], vector[k][1]).into(), [highs[0], lows[0]]);
            vector[k] = solved;
            for ((pair, &high), &low) in vector[k..].iter_mut().zip(highs).zip(lows).skip(1) {
                *pair = less_product(*pair, solved, [high, low]);
            }
        }
    }
}
