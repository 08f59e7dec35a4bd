//! Blocks of weighted deviations, ready to be multiplied.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use quernel_queue::Result;

use super::Variables;
use crate::simd::{Level, Simd, SimdBase, SimdFloat, dispatch, prefetch};

/// A number of `f64` that fills whole vectors at every SIMD level.
pub(super) const LINE: usize = 8;

/// The greatest normal power of two that is at most `value`, or else the least.
pub(super) fn binade(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// A variable's deviations are `value * scale - shift`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Centre {
    /// A power of two.
    pub scale: f64,
    pub shift: f64,
}

/// Every variable's deviations, each times the root of its weight.
pub(super) struct Deviations<'a> {
    pub variables: &'a Variables<'a>,
    pub centres: &'a [Centre],
    pub roots: Option<&'a [f64]>,
}

impl Deviations<'_> {
    /// Writes a block to `out`, `stride` to a row, with zeros up to a whole [`LINE`].
    ///
    /// Adds each row's weighted sum of deviations to `sums`, if that has a place for it.
    pub fn load(
        &self,
        level: Level,
        [rows, columns]: [Range<usize>; 2],
        staging: &mut [f64],
        (out, stride): (&mut [f64], usize),
        sums: &mut [f64],
    ) -> Result<()> {
        let (top, roots) = (rows.start, self.roots.map(|roots| &roots[columns.start..]));
        self.variables.read(level, rows, columns.into(), staging, &mut |variable, values| {
            let (centre, out) = (self.centres[variable], &mut out[(variable - top) * stride..]);
            let sum = dispatch!(level, simd => deviate(simd, values, centre, roots, out));
            if let Some(total) = sums.get_mut(variable - top) {
                *total += sum;
            }
        })
    }
}

#[inline(always)]
fn deviate<S: Simd>(
    simd: S,
    values: &[f64],
    Centre { scale, shift }: Centre,
    roots: Option<&[f64]>,
    out: &mut [f64],
) -> f64 {
    let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let (whole, mut sums) = (values.len() / (2 * lanes) * 2 * lanes, [zero; 2]);
    let pairs = values.chunks_exact(2 * lanes).zip(out.chunks_exact_mut(2 * lanes));
    for (pair, (from, to)) in pairs.enumerate() {
        for (half, sum) in sums.iter_mut().enumerate() {
            let from = &from[half * lanes..][..lanes];
            // The next block arrives while this one is multiplied.
            prefetch(simd, bytemuck::cast_slice(from), size_of_val(values));
            let mut deviation = S::f64s::from_slice(simd, from).mul_sub(scale, shift);
            if let Some(roots) = roots {
                let root = S::f64s::from_slice(simd, &roots[(2 * pair + half) * lanes..][..lanes]);
                deviation *= root;
                *sum = deviation.mul_add(root, *sum);
            } else {
                *sum += deviation;
            }
            deviation.store_slice(&mut to[half * lanes..][..lanes]);
        }
    }
    let mut sum = (sums[0] + sums[1]).reduce_sum();
    for at in whole..values.len() {
        let root = roots.map_or(1.0, |roots| roots[at]);
        out[at] = (values[at] * scale - shift) * root;
        sum += out[at] * root;
    }
    out[values.len()..values.len().next_multiple_of(LINE)].fill(0.0);
    sum
}
