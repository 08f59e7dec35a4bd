//! The kernel for so few rows that packing would not pay: vectors run along the rows.

use super::kernel::{CHAIN, Outlet};
use super::panels::MAX_LANES;
use super::{Rows, Step, Tiled};
use crate::simd::{Float, Select, Simd, SimdBase, SimdMask, prefetch};

/// The most rows of `y` whose sums advance together, to hide the latency of a step.
const ABREAST: usize = 2;
/// How many bytes ahead `y` is fetched.
const AHEAD: usize = 4096;

#[inline(always)]
pub(super) fn run<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: Rows<'_, T>,
    y: Rows<'_, T>,
    out: &mut [&mut [T]],
) -> bool {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, depth) = (y.shape().0, y.shape().1 - usize::from(P::TAGGED));
    let abreast = const { if P::ROWS > 2 { ABREAST } else { 1 } };
    let mut outlet = Outlet::new(simd, kernel.step.trusted());
    let mut sums = [[zero; SUMS]; MAX_LANES];
    for left in (0..len).step_by(lanes) {
        let count = lanes.min(len - left);
        for (i, out) in out.iter_mut().enumerate().take(x.shape().0) {
            let (x, mut tags) = (x.row(i), [zero; 2]);
            for j in (0..count).step_by(abreast) {
                let y = [y.row(left + j), y.row(left + (j + 1).min(count - 1))];
                let pair = fold(simd, kernel, &x[..depth], y, abreast);
                sums[j..j + abreast].copy_from_slice(&pair[..abreast]);
            }
            for j in count..lanes {
                sums[j] = sums[0];
            }
            // Each round halves both the vectors and the lanes that each row's sums take.
            for j in 0..lanes - 1 {
                let (mut even, mut odd) = (sums[2 * j % lanes], sums[(2 * j + 1) % lanes]);
                for sum in 0..SUMS {
                    (even[sum], odd[sum]) = even[sum].deinterleave(odd[sum]);
                }
                sums[j] = kernel.merge::<S>(even, odd);
            }
            if P::TAGGED {
                tags[0] = SimdBase::splat(simd, x[depth]);
                for (j, tag) in tags[1].as_mut_slice().iter_mut().enumerate() {
                    *tag = y.row(left + if j < count { j } else { 0 })[depth];
                }
            }
            outlet.store(kernel.step.finish(sums[lanes - 2], tags), &mut out[left..left + count]);
        }
    }
    outlet.all_trusted()
}

/// The sums of `x` with the first `abreast` rows of `y`, still spread over the lanes.
#[inline(always)]
fn fold<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: &[T],
    y: [&[T]; ABREAST],
    abreast: usize,
) -> [[T::Vector<S>; SUMS]; ABREAST] {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (depth, whole) = (x.len(), x.len() / lanes * lanes);
    let y = [&y[0][..depth], &y[1][..depth]];
    let mut totals = [[zero; SUMS]; ABREAST];
    if whole < depth {
        // The last vector overlaps the one before, so only its upper lanes count.
        let fresh = u64::MAX << (lanes - (depth - whole));
        let fresh = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, fresh);
        advance(simd, kernel, (x, &y[..abreast]), depth - lanes, &mut totals);
        for total in totals.as_flattened_mut() {
            *total = fresh.select(*total, zero);
        }
    }
    let mut start = 0;
    while start < whole {
        let (end, mut sums) = (whole.min(start + CHAIN * lanes), [[zero; SUMS]; ABREAST]);
        while start < end {
            advance(simd, kernel, (x, &y[..abreast]), start, &mut sums);
            start += lanes;
        }
        for j in 0..abreast {
            totals[j] = kernel.merge::<S>(totals[j], sums[j]);
        }
    }
    totals
}

/// Takes one vector of coordinates, from `at`, into the sums of each row of `y`.
#[inline(always)]
fn advance<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    (x, y): (&[T], &[&[T]]),
    at: usize,
    sums: &mut [[T::Vector<S>; SUMS]; ABREAST],
) {
    let span = at..at + T::Vector::<S>::LEN;
    let weight = match &kernel.weights {
        Some(weights) => SimdBase::from_slice(simd, &weights[span.clone()]),
        None => SimdBase::splat(simd, T::one()),
    };
    prefetch(simd, bytemuck::cast_slice(x), at * size_of::<T>() + AHEAD);
    let x = SimdBase::from_slice(simd, &x[span.clone()]);
    for j in 0..y.len() {
        prefetch(simd, bytemuck::cast_slice(y[j]), at * size_of::<T>() + AHEAD);
        let y = SimdBase::from_slice(simd, &y[j][span.clone()]);
        sums[j] = kernel.step.step(sums[j], x, y, weight);
    }
}
