//! The register tile for few variables, whose vectors run along the observations.
//!
//! It follows the diagonal closely, where panels would be mostly padding.

use super::squares::{LINE, Square};
use crate::simd::{Simd, SimdBase, SimdFloat};

/// The most variables along a tile.
pub(super) const QUAD: usize = 4;

/// Deviations with a row of `stride` for each variable, up to a whole [`QUAD`].
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub values: &'a [f64],
    pub stride: usize,
    /// The observations, up to a whole [`LINE`].
    pub depth: usize,
}

/// Adds the products of `len` variables, on and under the diagonal, to a triangle of squares.
#[inline(always)]
pub(super) fn add_products<S: Simd>(simd: S, rows: Rows<'_>, len: usize, out: &mut [Square]) {
    let mut top = 0;
    while top < len {
        if const { S::f64s::LEN == LINE || cfg!(target_arch = "aarch64") } && len - top > 2 {
            for left in (0..top).step_by(QUAD) {
                add_tile::<S, QUAD, QUAD, false>(simd, rows, [top, left], out);
            }
            add_tile::<S, QUAD, QUAD, true>(simd, rows, [top, top], out);
            top += QUAD;
            continue;
        }
        for left in (0..top).step_by(QUAD) {
            add_tile::<S, 2, QUAD, false>(simd, rows, [top, left], out);
        }
        if top.is_multiple_of(QUAD) {
            add_tile::<S, 2, 2, true>(simd, rows, [top, top], out);
        }
        top += 2;
    }
}

/// On the `DIAGONAL`, it leaves out the products above.
#[inline(always)]
fn add_tile<S: Simd, const HEIGHT: usize, const WIDTH: usize, const DIAGONAL: bool>(
    simd: S,
    Rows { values, stride, depth }: Rows<'_>,
    [top, left]: [usize; 2],
    out: &mut [Square],
) {
    let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let (mut x, mut y) = ([values; HEIGHT], [values; WIDTH]);
    for i in 0..HEIGHT {
        x[i] = &values[(top + i) * stride..][..depth];
    }
    for j in 0..WIDTH {
        y[j] = &values[(left + j) * stride..][..depth];
    }
    let mut sums = [zero; QUAD * QUAD];
    for at in (0..depth / lanes).map(|vector| vector * lanes) {
        let mut across = [zero; WIDTH];
        for j in 0..WIDTH {
            across[j] = S::f64s::from_slice(simd, &y[j][at..at + lanes]);
        }
        for i in 0..HEIGHT {
            let down =
                if DIAGONAL { across[i] } else { S::f64s::from_slice(simd, &x[i][at..at + lanes]) };
            for j in 0..if DIAGONAL { i + 1 } else { WIDTH } {
                sums[i * QUAD + j] = down.mul_add(across[j], sums[i * QUAD + j]);
            }
        }
    }
    // Each round halves both the vectors and the lanes that each sum takes.
    for round in 1..=lanes.ilog2() {
        for pair in 0..(HEIGHT * QUAD) >> round {
            let (even, odd) = sums[2 * pair].deinterleave(sums[2 * pair + 1]);
            sums[pair] = even + odd;
        }
    }
    let down = top / LINE;
    let square = &mut out[down * (down + 1) / 2 + left / LINE];
    for i in 0..HEIGHT {
        let out = &mut square[top % LINE + i][left % LINE..][..WIDTH];
        for j in 0..WIDTH {
            out[j] += sums[(i * QUAD + j) / lanes][(i * QUAD + j) % lanes];
        }
    }
}
