//! The register tile: a few rows of `x`, broadcast, against one panel of `y`.

use super::kernel::{CHAIN, CHAINS, Outlet, store_lanes};
use super::panels::{panel_rows, vectors};
use super::{GROUP, Panels, Rows, Step, Tiled};
use crate::simd::{Float, Simd, SimdBase, prefetch};

/// The most rows of `x` in a tile.
pub const STRIP: usize = 6;
/// How many bytes ahead `x` is fetched.
const AHEAD: usize = 8192;

/// The running sums of a tile, by row of `x` and vector of the panel.
type Sums<V, const SUMS: usize> = [[[V; SUMS]; 4]; STRIP];

/// The rows of `x` in a tile of `P`.
#[inline(always)]
const fn rows<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>() -> usize {
    if vectors::<S>() == 4 { P::ROWS } else { P::NARROW_ROWS }
}

/// The rows of `x` in a short tile of `P`. A quick step takes two in the time of one.
#[inline(always)]
const fn short_rows<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>() -> usize {
    if rows::<S, T, P, SUMS>() >= 5 { 2 } else { 1 }
}

#[inline(always)]
pub(super) fn run<S: Simd, T: Float, P: Step<T, SUMS>, const SUMS: usize>(
    simd: S,
    kernel: &Tiled<T, P, SUMS>,
    x: Rows<'_, T>,
    y: Panels<'_, T>,
    out: &mut [&mut [T]],
) -> bool {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, depth) = (x.shape().0, x.shape().1 - usize::from(P::TAGGED));
    let (tall, chain) = const { (rows::<S, T, P, SUMS>(), CHAIN.next_multiple_of(P::PERIOD)) };
    let (across, ones) = (const { vectors::<S>() }, [T::one(); CHAIN + 1]);
    let short = const { short_rows::<S, T, P, SUMS>() };
    let mut outlet = Outlet::new(simd, kernel.step.trusted());
    let mut sums: Sums<_, SUMS> = [[[zero; SUMS]; 4]; STRIP];
    let mut earlier = None;
    let mut top = 0;
    while top < len {
        // A tile that is mostly padding costs more than its rows do in short ones.
        let is_short = y.len > (across - 1) * lanes && len - top <= tall.saturating_sub(2);
        let height = (len - top).min(if is_short { short } else { tall });
        let mut strip = [x.row(top); STRIP];
        for (i, row) in strip.iter_mut().enumerate().take(tall) {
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
            let right = y.len.min(left + room);
            macro_rules! finish {
                ($sums:expr, $i:expr, $v:expr) => {{
                    let mut tags = [zero; 2];
                    if P::TAGGED {
                        let y = &panel[depth * room + $v * lanes..][..lanes];
                        tags = [
                            SimdBase::splat(simd, strip[$i][depth]),
                            SimdBase::from_slice(simd, y),
                        ];
                    }
                    outlet.pass(kernel.step.finish($sums[$i][$v], tags))
                }};
            }
            let (mut start, mut chains) = (0, 0);
            loop {
                let end = depth.min(start + chain);
                let weights = kernel.weights.as_ref().map_or(&ones[..], |all| &all[start..]);
                let (weights, is_first) = (&weights[..end - start], chains % CHAINS == 0);
                let chain = Chain { strip: &strip, panel, weights, start, is_first };
                let is_whole = right - left == across * lanes && end == depth && chains < CHAINS;
                // A short finish is worth a copy for each register.
                macro_rules! store {
                    ($fresh:expr, $most:expr, $($i:literal)*) => {
                        if const { P::ROWS >= 5 } && is_whole {
                            $(if $i < $most && $i < height {
                                let line = &mut out[top + $i][left..][..across * lanes];
                                for v in 0..across {
                                    finish!($fresh, $i, v).store_slice(&mut line[v * lanes..][..lanes]);
                                }
                            })*
                            break;
                        }
                        keep(&$fresh, [$most, across], &mut sums);
                    };
                }
                if room == lanes {
                    let fresh = chain.run::<S, P, SUMS, true, false>(simd, kernel, &sums);
                    keep(&fresh, [tall, 1], &mut sums);
                } else if const { rows::<S, T, P, SUMS>() > 2 } && is_short {
                    let fresh = chain.run::<S, P, SUMS, false, true>(simd, kernel, &sums);
                    store!(fresh, short, 0 1);
                } else {
                    let fresh = chain.run::<S, P, SUMS, true, true>(simd, kernel, &sums);
                    store!(fresh, tall, 0 1 2 3 4 5);
                }
                chains += 1;
                if chains >= CHAINS && (end == depth || chains % CHAINS == 0) {
                    carry::<S, T, P, SUMS>(kernel, height, end == depth, &mut sums, &mut earlier);
                }
                if end == depth {
                    for (i, line) in out[top..top + height].iter_mut().enumerate() {
                        for (v, out) in line[left..right].chunks_mut(lanes).enumerate() {
                            store_lanes(finish!(sums, i, v).as_slice(), out);
                        }
                    }
                    break;
                }
                start = end;
            }
            left = right;
        }
        top += height;
    }
    outlet.all_trusted()
}

/// Copies the sums of so many rows and vectors.
#[inline(always)]
fn keep<V: Copy, const SUMS: usize>(
    sums: &Sums<V, SUMS>,
    [rows, across]: [usize; 2],
    totals: &mut Sums<V, SUMS>,
) {
    for i in 0..rows {
        for v in 0..across {
            totals[i][v] = sums[i][v];
        }
    }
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
    /// Whether it starts a second stage, and so has nothing to be merged with.
    is_first: bool,
}

impl<T: Float> Chain<'_, T> {
    /// Folds the coordinates in registers, and merges in the `totals` so far.
    #[inline(always)]
    fn run<S: Simd, P: Step<T, SUMS>, const SUMS: usize, const TALL: bool, const WIDE: bool>(
        &self,
        simd: S,
        kernel: &Tiled<T, P, SUMS>,
        totals: &Sums<T::Vector<S>, SUMS>,
    ) -> Sums<T::Vector<S>, SUMS> {
        let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
        let rows =
            const { if TALL { rows::<S, T, P, SUMS>() } else { short_rows::<S, T, P, SUMS>() } };
        let across = const { if WIDE { vectors::<S>() } else { 1 } };
        let (len, room) = (self.weights.len(), across * lanes);
        let mut x = [self.weights; STRIP];
        for (x, row) in x.iter_mut().zip(self.strip).take(rows) {
            *x = &row[self.start..][..len];
        }
        let mut sums: Sums<_, SUMS> = [[[zero; SUMS]; 4]; STRIP];
        macro_rules! load {
            ($line:expr) => {{
                let mut y = [zero; 4];
                for v in 0..across {
                    y[v] = SimdBase::from_slice(simd, &$line[v * lanes..][..lanes]);
                }
                y
            }};
        }
        macro_rules! step {
            ($k:expr, $line:expr) => {
                let (weight, y) = (SimdBase::splat(simd, self.weights[$k]), load!($line));
                for i in 0..rows {
                    let x = SimdBase::splat(simd, x[i][$k]);
                    for v in 0..across {
                        sums[i][v] = kernel.step.step(sums[i][v], x, y[v], weight);
                    }
                }
            };
        }
        let (mut done, mut rest) = (0, &self.panel[self.start * room..]);
        while const { P::PERIOD > 1 } && done + P::PERIOD <= len {
            let lines;
            (lines, rest) = rest.split_at(P::PERIOD * room);
            let (first, second) = (load!(lines), load!(lines[room..]));
            for i in 0..rows {
                let x = [SimdBase::splat(simd, x[i][done]), SimdBase::splat(simd, x[i][done + 1])];
                for v in 0..across {
                    sums[i][v] = kernel.step.pair(sums[i][v], x, [first[v], second[v]]);
                }
            }
            if const { P::PERIOD > 2 } {
                step!(done + 2, &lines[2 * room..]);
            }
            done += P::PERIOD;
        }
        for (k, line) in (done..len).zip(rest.chunks_exact(room)) {
            step!(k, line);
        }
        if !self.is_first {
            for i in 0..rows {
                for v in 0..across {
                    sums[i][v] = kernel.merge::<S>(totals[i][v], sums[i][v]);
                }
            }
        }
        sums
    }
}
