//! The register tile for many variables: a panel of them, broadcast, against a few others.
//!
//! A panel has a [`Line`] for each observation. It is the same at every SIMD level.

use fearless_simd::f64x8;

use crate::simd::{Simd, SimdBase, SimdFloat};

/// The variables in a panel. They fill whole vectors at every SIMD level.
pub(super) const LINE: usize = 8;
/// The most panels that meet another at once.
pub(super) const WIDEST: usize = 3;

/// One number for each variable of a panel.
pub(super) type Line = [f64; LINE];
/// One for each pair from two panels.
pub(super) type Square = [Line; LINE];

#[inline(always)]
pub(super) fn vector<S: Simd>(simd: S, line: &Line) -> f64x8<S> {
    f64x8::from_slice(simd, line)
}

/// Sets up to [`WIDEST`] squares to the products of `own` with each of the `others`, or `adds` those.
///
/// The others lie `pitch` lines apart.
#[inline(always)]
pub(super) fn multiply<S: Simd>(
    simd: S,
    own: &[Line],
    (others, pitch): (&[Line], usize),
    adds: bool,
    out: &mut [Square],
) {
    if const { S::f64s::LEN == LINE } {
        return match out.len() {
            1 => tile::<S, LINE, 1>(simd, (own, 0), (others, pitch), adds, out),
            2 => tile::<S, LINE, 2>(simd, (own, 0), (others, pitch), adds, out),
            _ => tile::<S, LINE, WIDEST>(simd, (own, 0), (others, pitch), adds, out),
        };
    }
    for half in 0..2 * out.len() {
        let (others, out) = (&others[half / 2 * pitch..], &mut out[half / 2..]);
        tile::<S, { LINE / 2 }, 1>(simd, (own, half % 2 * LINE / 2), (others, pitch), adds, out);
    }
}

/// The same for `ROWS` of the variables of `own`, from `top`.
#[inline(always)]
fn tile<S: Simd, const ROWS: usize, const PANELS: usize>(
    simd: S,
    (own, top): (&[Line], usize),
    (others, pitch): (&[Line], usize),
    adds: bool,
    out: &mut [Square],
) {
    let (zero, out, mut panels) = (f64x8::splat(simd, 0.0), &mut out[..PANELS], [own; PANELS]);
    for (at, panel) in panels.iter_mut().enumerate() {
        *panel = &others[at * pitch..][..own.len()];
    }
    let mut sums = [[zero; PANELS]; ROWS];
    for k in 0..own.len() {
        let mut across = [zero; PANELS];
        for j in 0..PANELS {
            across[j] = vector(simd, &panels[j][k]);
        }
        for i in 0..ROWS {
            let down = f64x8::splat(simd, own[k][top + i]);
            for j in 0..PANELS {
                sums[i][j] = down.mul_add(across[j], sums[i][j]);
            }
        }
    }
    if adds {
        for i in 0..ROWS {
            for j in 0..PANELS {
                sums[i][j] += vector(simd, &out[j][top + i]);
            }
        }
    }
    for i in 0..ROWS {
        for j in 0..PANELS {
            sums[i][j].store_slice(&mut out[j][top + i]);
        }
    }
}
