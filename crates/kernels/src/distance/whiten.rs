//! The linear algebra behind the Mahalanobis distance.

use quernel_queue::{Cx, Result, Scratch};

use super::careful::update;
use crate::simd::{Level, dispatch};

/// The upper-triangular `U` with `UᵀU` equal to the symmetric part of a square matrix.
pub struct Factor {
    /// Row-major, and zero under the diagonal.
    upper: Scratch<f64>,
    width: usize,
}

impl Factor {
    /// Factors `matrix`, unless it is not positive definite, or too nearly singular to tell.
    pub fn new(cx: &Cx<'_>, matrix: &[f64], width: usize) -> Result<Option<Self>> {
        let mut upper = cx.scratch::<f64>(matrix.len())?;
        for i in 0..width {
            cx.check()?;
            let (done, rest) = upper.split_at_mut(i * width);
            let row = &mut rest[i..width];
            for (j, entry) in (i..).zip(row.iter_mut()) {
                *entry = matrix[i * width + j] / 2.0 + matrix[j * width + i] / 2.0;
            }
            for above in done.chunks_exact(width) {
                add_multiple(cx.simd(), row, -above[i], &above[i..]);
            }
            let least = matrix[i * width + i].abs() * f64::EPSILON * 8.0 * width as f64;
            if row[0] <= least || row[0].is_nan() {
                return Ok(None);
            }
            let pivot = row[0].sqrt();
            row.iter_mut().for_each(|entry| *entry /= pivot);
        }
        Ok(Some(Self { upper, width }))
    }

    /// Row `i`, from the diagonal.
    pub fn row(&self, i: usize) -> &[f64] {
        &self.upper[i * self.width..][i..self.width]
    }

    /// `Uᵀ`, row-major, so that `U v` is a sum of its rows.
    pub(super) fn transposed(mut self) -> Scratch<f64> {
        for i in 0..self.width {
            (0..i).for_each(|j| self.upper.swap(i * self.width + j, j * self.width + i));
        }
        self.upper
    }

    /// The inverse of the factored matrix, row-major.
    pub(super) fn inverse(&self, cx: &Cx<'_>) -> Result<Scratch<f64>> {
        let (width, level) = (self.width, cx.simd());
        let mut inverse = cx.scratch::<f64>(self.upper.len())?;
        cx.for_each(inverse.chunks_mut(width.max(1)).enumerate(), |(unit, v)| {
            v[unit] = 1.0;
            for i in unit..width {
                v[i] /= self.row(i)[0];
                let solved = v[i];
                add_multiple(level, &mut v[i + 1..], -solved, &self.row(i)[1..]);
            }
            for i in (0..width).rev() {
                let known: f64 = v[i + 1..].iter().zip(&self.row(i)[1..]).map(|(v, u)| v * u).sum();
                v[i] = (v[i] - known) / self.row(i)[0];
            }
            Ok(())
        })?;
        Ok(inverse)
    }
}

/// Sets `out` to `U v`, given the [transposed](Factor::transposed) factor.
pub(super) fn multiply(level: Level, columns: &[f64], v: &[f64], out: &mut [f64]) {
    /// The sums that stay in registers.
    const BLOCK: usize = 32;
    let (width, (blocks, rest)) = (v.len(), out.as_chunks_mut::<BLOCK>());
    dispatch!(level, _ => {
        for (number, block) in blocks.iter_mut().enumerate() {
            let (first, mut sums) = (number * BLOCK, [0.0; BLOCK]);
            for k in first..width {
                let column = &columns[k * width + first..][..BLOCK];
                for j in 0..BLOCK {
                    sums[j] += v[k] * column[j];
                }
            }
            *block = sums;
        }
        let first = width - rest.len();
        rest.fill(0.0);
        for k in first..width {
            update(rest, &columns[k * width + first..], #[inline(always)] |sum, entry| sum + v[k] * entry);
        }
    });
}

/// Adds `factor` times `others` to `values`.
fn add_multiple(level: Level, values: &mut [f64], factor: f64, others: &[f64]) {
    dispatch!(level, _ => update(values, others, #[inline(always)] |value, other| value + factor * other));
}
