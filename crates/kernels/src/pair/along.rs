//! The kernel for so few rows that packing would not pay: vectors run along the rows.
//!
//! A few rows of `x` advance together with one row from each quarter of `y`, since memory delivers
//! several streams faster than one. The sums are then folded across the lanes, many pairs at once.

use super::kernel::{CHAIN, Outlet, store_lanes};
use super::panels::{MAX_LANES, vectors};
use super::{Rows, Step, Tiled};
use crate::simd::{Float, Select, Simd, SimdBase, SimdMask};

/// The most rows of either side that advance together.
pub(super) const SIDE: usize = 4;

/// For each row of `x`, its half-folded sums with each few rows of `y`.
type Parts<V, const SUMS: usize> = [[[V; SUMS]; MAX_LANES / 2]; SIDE];

/// The rows of `y` that advance together.
#[inline(always)]
const fn side<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>() -> usize {
    if P::ROWS < 2 || T::Vector::<S>::LEN < SIDE { 2 } else { SIDE }
}

#[inline(always)]
pub(super) fn run<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: Rows<'_, T>,
    y: Rows<'_, T>,
    out: &mut [&mut [T]],
) -> bool {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (m, n, depth) = (x.shape().0, y.shape().0, x.shape().1 - usize::from(P::TAGGED));
    let side = const { side::<S, T, P, SUMS>() };
    // The streams overlap if the rows do not divide evenly.
    let (len, steps, mut starts) = (n.div_ceil(side), lanes / side, [0; SIDE]);
    for (j, start) in starts.iter_mut().enumerate() {
        *start = (j * len).min(n - len);
    }
    let mut outlet = Outlet::new(simd, kernel.step.trusted());
    let mut parts: Parts<_, SUMS> = [[[zero; SUMS]; MAX_LANES / 2]; SIDE];
    for left in (0..len).step_by(steps) {
        let (count, mut firsts, mut top) = (steps.min(len - left), starts, 0);
        for first in &mut firsts {
            *first += left;
        }
        while top < m {
            let pairs = Pairs { x: x.slice(top..m), y, firsts, count, depth };
            let height = if const { P::ROWS >= 5 && vectors::<S>() == 4 } && m - top > 2 {
                pairs.fold::<S, P, SUMS, SIDE>(simd, kernel, &mut parts)
            } else if const { P::ROWS >= 5 } && m - top > 1 {
                pairs.fold::<S, P, SUMS, 2>(simd, kernel, &mut parts)
            } else {
                pairs.fold::<S, P, SUMS, 1>(simd, kernel, &mut parts)
            };
            for (i, parts) in (top..top + height).zip(&parts) {
                let mut tags = [zero; 2];
                if P::TAGGED {
                    tags[0] = SimdBase::splat(simd, x.row(i)[depth]);
                    for (lane, tag) in tags[1].as_mut_slice().iter_mut().enumerate() {
                        let step = if lane / side < count { lane / side } else { 0 };
                        *tag = y.row(firsts[lane % side] + step)[depth];
                    }
                }
                let sums = joined::<S, T, P, SUMS, _>(kernel, *parts, steps);
                let values = outlet.pass(kernel.step.finish(sums, tags));
                let by_stream = T::Vector::<S>::from_fn(
                    simd,
                    #[inline(always)]
                    |lane| values[lane % steps * side + lane / steps],
                );
                let line = &mut out[i][..n];
                for (values, first) in by_stream.as_slice().chunks_exact(steps).zip(firsts) {
                    store_lanes(values, &mut line[first..first + count]);
                }
            }
            top += height;
        }
    }
    outlet.all_trusted()
}

/// Folds the first `used` of `sums`, a power of two, into one vector with a part for each.
#[inline(always)]
fn joined<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize, const N: usize>(
    kernel: &Tiled<T, P, SUMS>,
    mut sums: [[T::Vector<S>; SUMS]; N],
    used: usize,
) -> [T::Vector<S>; SUMS] {
    // Each round halves both the vectors and the lanes that each pair's sums take.
    for j in 0..used - 1 {
        let (mut even, mut odd) = (sums[2 * j % used], sums[(2 * j + 1) % used]);
        for sum in 0..SUMS {
            (even[sum], odd[sum]) = even[sum].deinterleave(odd[sum]);
        }
        sums[j] = kernel.merge::<S>(even, odd);
    }
    sums[used.max(2) - 2]
}

/// Some rows of `x` against `count` rows of each stream of `y`.
struct Pairs<'a, T> {
    x: Rows<'a, T>,
    y: Rows<'a, T>,
    firsts: [usize; SIDE],
    count: usize,
    depth: usize,
}

impl<T: Float> Pairs<'_, T> {
    /// Sets the `parts` of up to `HEIGHT` rows of `x`, and returns how many.
    ///
    /// Parts past the `count` repeat the first.
    #[inline(always)]
    fn fold<S: Simd, P: Step<T, SUMS>, const SUMS: usize, const HEIGHT: usize>(
        &self,
        simd: S,
        kernel: &Tiled<T, P, SUMS>,
        parts: &mut Parts<T::Vector<S>, SUMS>,
    ) -> usize {
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
        let (side, depth) = (const { side::<S, T, P, SUMS>() }, self.depth);
        let (height, used) = (self.x.shape().0.min(HEIGHT), self.count.min(lanes / side));
        let whole = depth / lanes * lanes;
        // The last vector overlaps the one before, so only its upper lanes count.
        let fresh = u64::MAX << (lanes - (depth - whole));
        let fresh = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, fresh);
        let mut x = [&self.x.row(0)[..depth]; HEIGHT];
        for (i, row) in x.iter_mut().enumerate() {
            *row = &self.x.row(i.min(height - 1))[..depth];
        }
        // Without weights a row is read in their place, so that there is only one loop.
        let weights = &kernel.weights.as_deref().unwrap_or(x[0])[..depth];
        let weighs = <T::Vector<S> as SimdBase<S>>::Mask::splat(simd, kernel.weights.is_some());
        let one = T::Vector::<S>::splat(simd, T::one());
        let mut step = 0;
        while step < used {
            let mut y = [x[0]; SIDE];
            for (row, first) in y.iter_mut().zip(self.firsts).take(side) {
                *row = &self.y.data[(first + step) * self.y.stride..][..depth];
            }
            let mut start = 0;
            while start < whole {
                let mut sums = [[[zero; SUMS]; SIDE]; HEIGHT];
                macro_rules! advance {
                    ($at:expr) => {
                        let (span, mut across) = ($at..$at + lanes, [zero; SIDE]);
                        let weight =
                            weighs.select(SimdBase::from_slice(simd, &weights[span.clone()]), one);
                        for j in 0..side {
                            across[j] = SimdBase::from_slice(simd, &y[j][span.clone()]);
                        }
                        for i in 0..HEIGHT {
                            let x = SimdBase::from_slice(simd, &x[i][span.clone()]);
                            for j in 0..side {
                                sums[i][j] = kernel.step.step(sums[i][j], x, across[j], weight);
                            }
                        }
                    };
                }
                if start == 0 && whole < depth {
                    advance!(depth - lanes);
                    for sum in sums.as_flattened_mut().as_flattened_mut() {
                        *sum = fresh.select(*sum, zero);
                    }
                }
                let (is_first, end) = (start == 0, depth.min(start + CHAIN * lanes));
                while start + lanes <= end {
                    advance!(start);
                    start += lanes;
                }
                for i in 0..HEIGHT {
                    let sums = joined::<S, T, P, SUMS, _>(kernel, sums[i], side);
                    let part = &mut parts[i][step];
                    *part = if is_first { sums } else { kernel.merge::<S>(*part, sums) };
                }
            }
            step += 1;
        }
        for part in used..lanes / side {
            for parts in &mut parts[..HEIGHT] {
                parts[part] = parts[0];
            }
        }
        height
    }
}
