//! The register tile of [`squares`](super::squares), with a third fewer multiplications.
//!
//! Of each three observations, two share one: `(x₁ + y₂)(x₂ + y₁)`, less `x₁x₂` and `y₁y₂`, which
//! each variable sums once for itself. That rounds as the larger variable does, so each panel is
//! first brought to a norm near 1.

use fearless_simd::{f64x8, u64x8};

use super::squares::{LINE, Line, Square, WIDEST, vector};
use crate::simd::{Bytes, Select, Simd, SimdBase, SimdFloat};

/// The lines that follow a panel's deviations: their own products, and their unit.
pub(super) const TAIL: usize = 2;
/// The rows in a tile.
const ROWS: usize = LINE / 2;

/// Scales the deviations of a panel, and fills its tail.
#[inline(always)]
pub(super) fn balance<S: Simd>(simd: S, panel: &mut [Line]) {
    let (lines, [own, unit]) = panel.split_last_chunk_mut::<TAIL>().expect("it has a tail");
    let (zero, (threes, rest)) = (f64x8::splat(simd, 0.0), lines.as_chunks::<3>());
    let (mut squares, mut crossed) = ([zero; 3], zero);
    for three in threes {
        for (sum, line) in squares.iter_mut().zip(three) {
            *sum = vector(simd, line).mul_add(vector(simd, line), *sum);
        }
        crossed = vector(simd, &three[0]).mul_add(vector(simd, &three[1]), crossed);
    }
    for line in rest {
        squares[0] = vector(simd, line).mul_add(vector(simd, line), squares[0]);
    }
    let norm: u64x8<S> = (squares[0] + squares[1] + squares[2]).sqrt().bitcast();
    let power: f64x8<S> = (norm & f64::INFINITY.to_bits()).bitcast();
    let scale = power.simd_gt(zero).select(f64x8::splat(simd, 1.0) / power, zero);
    for line in lines {
        (vector(simd, line) * scale).store_slice(line);
    }
    (crossed * scale * scale).store_slice(own);
    power.store_slice(unit);
}

/// As [`multiply`](super::squares::multiply), for balanced panels.
#[inline(always)]
pub(super) fn multiply<S: Simd>(
    simd: S,
    own: &[Line],
    others: (&[Line], usize),
    adds: bool,
    out: &mut [Square],
) {
    assert!(const { S::f64s::LEN == LINE }, "a tile needs a register for each line");
    for half in 0..LINE / ROWS {
        let own = (own, half * ROWS);
        match out.len() {
            1 => tile::<S, 1>(simd, own, others, adds, out),
            2 => tile::<S, 2>(simd, own, others, adds, out),
            _ => tile::<S, WIDEST>(simd, own, others, adds, out),
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const PANELS: usize>(
    simd: S,
    (own, top): (&[Line], usize),
    (others, pitch): (&[Line], usize),
    adds: bool,
    out: &mut [Square],
) {
    let (zero, out, top) = (f64x8::splat(simd, 0.0), &mut out[..PANELS], top.min(LINE - ROWS));
    let (depth, threes) = (own.len() - TAIL, own[..own.len() - TAIL].as_chunks::<3>().0);
    let (mut panels, mut columns) = ([own; PANELS], [threes; PANELS]);
    for j in 0..PANELS {
        panels[j] = &others[j * pitch..][..own.len()];
        columns[j] = &panels[j].as_chunks().0[..threes.len()];
    }
    let mut sums = [[zero; PANELS]; ROWS];
    for (k, x) in threes.iter().enumerate() {
        let mut y = [[zero; 3]; PANELS];
        for j in 0..PANELS {
            let [first, second, third] = &columns[j][k];
            y[j] = [vector(simd, first), vector(simd, second), vector(simd, third)];
        }
        for i in 0..ROWS {
            for j in 0..PANELS {
                sums[i][j] = (y[j][1] + x[0][top + i]).mul_add(y[j][0] + x[1][top + i], sums[i][j]);
                sums[i][j] = y[j][2].mul_add(x[2][top + i], sums[i][j]);
            }
        }
    }
    for k in 3 * threes.len()..depth {
        for i in 0..ROWS {
            for j in 0..PANELS {
                sums[i][j] = vector(simd, &panels[j][k]).mul_add(own[k][top + i], sums[i][j]);
            }
        }
    }
    for j in 0..PANELS {
        let (crossed, unit) =
            (vector(simd, &panels[j][depth]), vector(simd, &panels[j][depth + 1]));
        for (i, sums) in (top..).zip(&sums) {
            let before = if adds { vector(simd, &out[j][i]) } else { zero };
            let sum = sums[j] - (crossed + own[depth][i]);
            sum.mul_add(unit * own[depth + 1][i], before).store_slice(&mut out[j][i]);
        }
    }
}
