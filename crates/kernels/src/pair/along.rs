//! The kernel for so few rows that packing would not pay: vectors run along the rows.
//!
//! The two halves of `y` advance together. That hides the latency of a step, and memory delivers
//! two streams faster than one.

use super::kernel::{CHAIN, Outlet, store_lanes};
use super::panels::MAX_LANES;
use super::{Rows, Step, Tiled};
use crate::simd::{Float, Select, Simd, SimdBase, SimdMask};

#[inline(always)]
pub(super) fn run<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: Rows<'_, T>,
    y: Rows<'_, T>,
    out: &mut [&mut [T]],
) -> bool {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, depth) = (y.shape().0, x.shape().1 - usize::from(P::TAGGED));
    // The halves share the middle row of an odd number.
    let (half, apart, side) = (len.div_ceil(2), len / 2, lanes / 2);
    let mut outlet = Outlet::new(simd, kernel.step.trusted());
    let mut sums = [[zero; SUMS]; MAX_LANES];
    for left in (0..half).step_by(side) {
        let count = side.min(half - left);
        for (i, out) in out.iter_mut().enumerate().take(x.shape().0) {
            let (x, mut tags) = (x.row(i), [zero; 2]);
            for j in 0..count {
                let y = [y.row(left + j), y.row(left + j + apart)];
                [sums[j], sums[j + side]] = fold(simd, kernel, &x[..depth], y);
            }
            for j in count..side {
                (sums[j], sums[j + side]) = (sums[0], sums[side]);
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
                for (lane, tag) in tags[1].as_mut_slice().iter_mut().enumerate() {
                    let j = if lane % side < count { lane % side } else { 0 };
                    *tag = y.row(left + j + lane / side * apart)[depth];
                }
            }
            let values = outlet.pass(kernel.step.finish(sums[lanes - 2], tags));
            store_lanes(&values.as_slice()[..side], &mut out[left..][..count]);
            store_lanes(&values.as_slice()[side..], &mut out[left + apart..][..count]);
        }
    }
    outlet.all_trusted()
}

/// The sums of `x` with each of two rows, still spread over the lanes.
#[inline(always)]
fn fold<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: &[T],
    y: [&[T]; 2],
) -> [[T::Vector<S>; SUMS]; 2] {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (depth, whole) = (x.len(), x.len() / lanes * lanes);
    let y = [&y[0][..depth], &y[1][..depth]];
    let mut totals = [[zero; SUMS]; 2];
    if whole < depth {
        // The last vector overlaps the one before, so only its upper lanes count.
        let fresh = u64::MAX << (lanes - (depth - whole));
        let fresh = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, fresh);
        advance(simd, kernel, (x, y), depth - lanes, &mut totals);
        for total in totals.as_flattened_mut() {
            *total = fresh.select(*total, zero);
        }
    }
    let mut start = 0;
    while start < whole {
        let (end, mut sums) = (whole.min(start + CHAIN * lanes), [[zero; SUMS]; 2]);
        while start < end {
            advance(simd, kernel, (x, y), start, &mut sums);
            start += lanes;
        }
        for j in 0..2 {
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
    (x, y): (&[T], [&[T]; 2]),
    at: usize,
    sums: &mut [[T::Vector<S>; SUMS]; 2],
) {
    let span = at..at + T::Vector::<S>::LEN;
    let weight = match &kernel.weights {
        Some(weights) => SimdBase::from_slice(simd, &weights[span.clone()]),
        None => SimdBase::splat(simd, T::one()),
    };
    let x = SimdBase::from_slice(simd, &x[span.clone()]);
    for j in 0..2 {
        let y = SimdBase::from_slice(simd, &y[j][span.clone()]);
        sums[j] = kernel.step.step(sums[j], x, y, weight);
    }
}
