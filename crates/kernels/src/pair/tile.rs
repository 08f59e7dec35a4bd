//! The register tile: a few rows of `x`, broadcast, against one panel of `y`.

use super::kernel::{CHAIN, CHAINS, Outlet};
use super::panels::{panel_rows, vectors};
use super::{GROUP, Panels, Rows, Step, Tiled};
use crate::simd::{Float, Simd, SimdBase, prefetch};

/// The most rows of `x` in a tile.
pub(super) const STRIP: usize = 6;
/// How many bytes ahead `x` is fetched.
const AHEAD: usize = 8192;

/// The running sums of a tile, by row of `x` and vector of the panel.
type Sums<V, const SUMS: usize> = [[[V; SUMS]; 4]; STRIP];

#[inline(always)]
pub(super) fn run<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: Rows<'_, T>,
    y: Panels<'_, T>,
    out: &mut [&mut [T]],
) -> bool {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, depth) = (x.shape().0, y.width - usize::from(P::TAGGED));
    let ones = [T::one(); CHAIN];
    let mut outlet = Outlet::new(simd, kernel.step.trusted());
    let mut sums: Sums<_, SUMS> = [[[zero; SUMS]; 4]; STRIP];
    let mut earlier = None;
    let mut top = 0;
    while top < len {
        // A tile that is mostly padding costs more than its rows do one by one.
        let height = if (len - top) * 2 < P::ROWS { 1 } else { P::ROWS.min(len - top) };
        let mut strip = [x.row(top); STRIP];
        for (i, row) in strip.iter_mut().enumerate().take(P::ROWS) {
            *row = x.row(top + i.min(height - 1));
        }
        if y.len <= GROUP && len > STRIP {
            // So few columns leave `x` as the stream that memory must keep up with.
            let bytes = (height * x.stride * size_of::<T>()).min(AHEAD);
            for ahead in (AHEAD..AHEAD + bytes).step_by(64) {
                prefetch(simd, bytemuck::cast_slice(strip[0]), ahead);
            }
        }
        let mut left = 0;
        while left < y.len {
            let room = panel_rows::<S, T>(left, y.len);
            let panel = &y.data[left * y.width..][..room * y.width];
            if depth >= CHAIN / 4 {
                // There is time for the result's memory to arrive while the sums run.
                for line in &out[top..top + height] {
                    for at in (left..left + room).step_by(64 / size_of::<T>()) {
                        prefetch(
                            simd,
                            bytemuck::cast_slice(line),
                            (at + lanes - 1) * size_of::<T>(),
                        );
                    }
                }
            }
            let mut start = 0;
            loop {
                let end = depth.min(start + CHAIN);
                let weights = kernel.weights.as_ref().map_or(&ones[..], |all| &all[start..]);
                let chain = Chain { strip: &strip, panel, weights: &weights[..end - start], start };
                if room == lanes {
                    chain.run::<S, P, SUMS, true, false>(simd, kernel, &mut sums);
                } else if const { P::ROWS > 2 } && height == 1 {
                    chain.run::<S, P, SUMS, false, true>(simd, kernel, &mut sums);
                } else {
                    chain.run::<S, P, SUMS, true, true>(simd, kernel, &mut sums);
                }
                if end > CHAIN * CHAINS - 1 && (end == depth || end % (CHAIN * CHAINS) == 0) {
                    carry::<S, T, P, SUMS>(kernel, height, end == depth, &mut sums, &mut earlier);
                }
                if end == depth {
                    break;
                }
                start = end;
            }

            let right = y.len.min(left + room);
            for ((out, sums), row) in out[top..top + height].iter_mut().zip(&sums).zip(&strip) {
                let out = &mut out[left..right];
                if const { P::ROWS >= 4 && !P::TAGGED } && out.len() == vectors::<S>() * lanes {
                    for v in 0..vectors::<S>() {
                        let value = kernel.step.finish(sums[v], [zero; 2]);
                        outlet.store(value, &mut out[v * lanes..][..lanes]);
                    }
                    continue;
                }
                for (v, (out, sums)) in out.chunks_mut(lanes).zip(sums).enumerate() {
                    let mut tags = [zero; 2];
                    if P::TAGGED {
                        let y = &panel[depth * room + v * lanes..][..lanes];
                        tags = [SimdBase::splat(simd, row[depth]), SimdBase::from_slice(simd, y)];
                    }
                    outlet.store(kernel.step.finish(*sums, tags), out);
                }
            }
            left = right;
        }
        top += height;
    }
    outlet.all_trusted()
}

/// The third stage of a long sum: gathers `sums` into `earlier`, and at the `last` hands all back.
#[inline(always)]
fn carry<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    kernel: &Tiled<T, P, SUMS>,
    height: usize,
    last: bool,
    sums: &mut Sums<T::Vector<S>, SUMS>,
    earlier: &mut Option<Sums<T::Vector<S>, SUMS>>,
) {
    if let Some(earlier) = earlier {
        let sums = sums[..height].as_flattened_mut();
        for (sums, earlier) in sums.iter_mut().zip(earlier.as_flattened()) {
            *sums = kernel.merge::<S>(*earlier, *sums);
        }
    }
    *earlier = if last { None } else { Some(*sums) };
}

/// The coordinates of a tile from `start`, one for each weight.
struct Chain<'a, T> {
    strip: &'a [&'a [T]; STRIP],
    panel: &'a [T],
    weights: &'a [T],
    start: usize,
}

impl<T: Float> Chain<'_, T> {
    /// Folds the coordinates in registers, then into `totals`.
    #[inline(always)]
    fn run<S: Simd, P: Step<T, SUMS>, const SUMS: usize, const TALL: bool, const WIDE: bool>(
        &self,
        simd: S,
        kernel: &Tiled<T, P, SUMS>,
        totals: &mut Sums<T::Vector<S>, SUMS>,
    ) {
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
        let rows = const { if TALL { P::ROWS } else { 1 } };
        let across = const { if WIDE { vectors::<S>() } else { 1 } };
        let (len, room) = (self.weights.len(), across * lanes);
        let mut x = [self.weights; STRIP];
        for (x, row) in x.iter_mut().zip(self.strip).take(rows) {
            *x = &row[self.start..][..len];
        }
        let mut sums: Sums<_, SUMS> = [[[zero; SUMS]; 4]; STRIP];
        let lines = self.panel[self.start * room..].chunks_exact(room);
        for (k, line) in (0..len).zip(lines) {
            let weight = SimdBase::splat(simd, self.weights[k]);
            let mut y = [zero; 4];
            for v in 0..across {
                y[v] = SimdBase::from_slice(simd, &line[v * lanes..][..lanes]);
            }
            for i in 0..rows {
                let x = SimdBase::splat(simd, x[i][k]);
                for v in 0..across {
                    sums[i][v] = kernel.step.step(sums[i][v], x, y[v], weight);
                }
            }
        }
        if !self.start.is_multiple_of(CHAIN * CHAINS) {
            for i in 0..rows {
                for v in 0..across {
                    sums[i][v] = kernel.merge::<S>(totals[i][v], sums[i][v]);
                }
            }
        }
        for i in 0..rows {
            for v in 0..across {
                totals[i][v] = sums[i][v];
            }
        }
    }
}
