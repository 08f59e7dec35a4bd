//! Sums of products, term by term.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::extremes::faintest;
use super::sums::Sums;
use crate::effort::tasks;
use crate::parts::for_parts;
use crate::simd::*;
use crate::workspace::Workspace;

/// Terms added in a row before they go into the total.
const RUN: usize = 64;
/// The most taps, so that no term is rounded more than `2 * RUN` times.
pub const MOST_TAPS: usize = RUN * RUN;
/// The most vectors of outputs that are summed at once.
const MOST_ROWS: usize = 12;
/// Every level's tile divides this many outputs.
const WHOLE_TILES: usize = 384;
/// The most terms, and the most outputs, between two checks for cancellation.
const PIECE_TERMS: usize = 1 << 22;
const PIECE: usize = 32 * WHOLE_TILES;
/// The vectors of outputs that are summed at once where there are too few for a tile.
const FEW_ROWS: usize = 4;

/// Vectors in a tile: as many as the registers hold.
const fn rows<S: Simd>() -> usize {
    if S::u8s::LEN == 64 { MOST_ROWS } else { 8 }
}

/// The outputs in a vector, and in a tile.
pub fn widths<W: Float>(level: Level) -> (usize, usize) {
    #[inline(always)]
    fn at<W: Float, S: Simd>(_: S) -> (usize, usize) {
        (W::Vector::<S>::LEN, rows::<S>() * W::Vector::<S>::LEN)
    }
    dispatch!(level, simd => at::<W, _>(simd))
}

impl<W: Float> Sums<'_, W> {
    /// Takes at most [`MOST_TAPS`].
    pub fn directly(&self, cx: &Cx<'_>, out: &mut [W]) -> Result<()> {
        let (level, len, count) = (cx.simd(), self.taps.len, out.len());
        let (lanes, tile) = widths::<W>(level);
        let mut copy = Workspace::new();
        let taps = match self.taps.in_place(0, len) {
            Some(taps) => taps,
            None => self.taps.window(level, 0, copy.take(cx, len)?),
        };
        if count < 2 * WHOLE_TILES {
            return self.piece(cx, (lanes, tile), taps, &mut Workspace::new(), out);
        }
        // Loading and storing an output take about as long as a few taps.
        let tasks = tasks((count / lanes).saturating_mul(len + 6) / 8);
        let step = count.div_ceil(tasks).next_multiple_of(tile);
        let longest = (PIECE_TERMS / len).next_multiple_of(WHOLE_TILES).min(PIECE);
        for_parts(cx, out, step, |first, mut out| {
            let mut sums = self.from(first);
            let buffer = &mut Workspace::new();
            while !out.is_empty() {
                cx.check()?;
                // Only the pieces at the ends, which meet the padding, need a copy of the signal.
                let inside = sums.signal.len as isize - sums.first - len as isize + 1;
                let wanted = match usize::try_from(inside) {
                    _ if sums.first < 0 => sums.first.unsigned_abs().next_multiple_of(tile),
                    Ok(inside) if (2 * tile..out.len()).contains(&inside) => {
                        (inside / tile - 1) * tile
                    }
                    _ => longest,
                };
                let wanted = wanted.min(longest);
                let is_last = out.len() < wanted + tile;
                let piece;
                (piece, out) = out.split_at_mut(if is_last { out.len() } else { wanted });
                sums.piece(cx, (lanes, tile), taps, buffer, piece)?;
                sums = sums.from(piece.len());
            }
            Ok(())
        })
    }

    /// Writes the first outputs on this thread.
    fn piece(
        &self,
        cx: &Cx<'_>,
        (lanes, tile): (usize, usize),
        taps: &[W],
        buffer: &mut Workspace<W>,
        out: &mut [W],
    ) -> Result<()> {
        let (level, count, span) = (cx.simd(), out.len(), out.len() + taps.len() - 1);
        let window = match self.signal.in_place(self.first, span) {
            Some(window) => window,
            None => self.signal.window(level, self.first, buffer.take(cx, span)?),
        };
        let in_range = if count >= tile {
            slide(level, window, taps, out)
        } else if count >= lanes && taps.len() < count * lanes {
            slide_few(level, window, taps, out)
        } else {
            dots(level, window, taps, out);
            false
        };
        if in_range { Ok(()) } else { self.mend_extremes(cx, out) }
    }
}

/// As [`slide`], for outputs that fill a vector. The last vectors overlap those before.
#[inline(never)]
fn slide_few<W: Float>(level: Level, window: &[W], taps: &[W], out: &mut [W]) -> bool {
    #[inline(always)]
    fn run<W: Float, S: Simd>(simd: S, window: &[W], taps: &[W], out: &mut [W]) -> bool {
        let (lanes, zero) = (W::Vector::<S>::LEN, W::Vector::<S>::splat(simd, W::zero()));
        let (mut least, mut nan_if_not_finite) = (zero + W::infinity(), zero);
        for first in (0..out.len()).step_by(FEW_ROWS * lanes) {
            let (mut starts, mut totals) = ([0; FEW_ROWS], [zero; FEW_ROWS]);
            for (row, start) in starts.iter_mut().enumerate() {
                *start = (first + row * lanes).min(out.len() - lanes);
            }
            for (run, taps) in taps.chunks(RUN).enumerate() {
                let (mut sums, mut windows) = ([zero; FEW_ROWS], [window; FEW_ROWS]);
                for row in 0..FEW_ROWS {
                    windows[row] = &window[starts[row] + run * RUN..][..taps.len() + lanes - 1];
                }
                for (at, &tap) in taps.iter().enumerate() {
                    for row in 0..FEW_ROWS {
                        let values =
                            W::Vector::<S>::from_slice(simd, &windows[row][at..at + lanes]);
                        sums[row] = values.mul_add(tap, sums[row]);
                    }
                }
                for row in 0..FEW_ROWS {
                    totals[row] += sums[row];
                }
            }
            for row in 0..FEW_ROWS {
                totals[row].store_slice(&mut out[starts[row]..][..lanes]);
                least = least.min(totals[row].abs());
                nan_if_not_finite = totals[row].mul_add(zero, nan_if_not_finite);
            }
        }
        (least + nan_if_not_finite).simd_ge(faintest::<W>(taps.len())).all_true()
    }
    dispatch!(level, simd => run(simd, window, taps, out))
}

/// Fills `out`, which is at least a tile long. Returns whether no output is extreme.
#[inline(never)]
fn slide<W: Float>(level: Level, window: &[W], taps: &[W], out: &mut [W]) -> bool {
    dispatch!(level, simd => slide_with(simd, window, taps, out))
}

#[inline(always)]
fn slide_with<W: Float, S: Simd>(simd: S, window: &[W], taps: &[W], out: &mut [W]) -> bool {
    let lanes = W::Vector::<S>::LEN;
    let zero = W::Vector::<S>::splat(simd, W::zero());
    let (mut least, mut nan_if_not_finite) = (zero + W::infinity(), zero);
    let (mut next, last) = (0, out.len() - rows::<S>() * lanes);
    while next < out.len() {
        // The last tile overlaps the one before.
        let first = next.min(last);
        for line in (0..rows::<S>() * lanes * size_of::<W>()).step_by(64) {
            prefetch(simd, bytemuck::cast_slice(&window[first + taps.len()..]), 1024 + line);
            prefetch(simd, bytemuck::cast_slice(&out[first..]), 512 + line);
        }
        let mut totals = [zero; MOST_ROWS];
        for (run, taps) in taps.chunks(RUN).enumerate() {
            let mut sums = [zero; MOST_ROWS];
            for (group, taps) in taps.chunks(4 * lanes).enumerate() {
                let window = &window[first + run * RUN + group * 4 * lanes..];
                let (full, more) = (taps.len() / lanes, taps.len() % lanes);
                let phases = |count: usize| match (count == full, count == full + 1) {
                    (true, _) => more..lanes,
                    (_, true) => 0..more,
                    _ => 0..0,
                };
                add_phases::<4, W, S>(simd, &mut sums, window, taps, phases(4));
                add_phases::<3, W, S>(simd, &mut sums, window, taps, phases(3));
                add_phases::<2, W, S>(simd, &mut sums, window, taps, phases(2));
                add_phases::<1, W, S>(simd, &mut sums, window, taps, phases(1));
            }
            for (total, sum) in totals.iter_mut().zip(&sums) {
                *total += *sum;
            }
        }
        let out = &mut out[first..first + rows::<S>() * lanes];
        let (mut tile_least, mut all) = (least, zero);
        for (i, &total) in totals[..rows::<S>()].iter().enumerate() {
            total.store_slice(&mut out[i * lanes..(i + 1) * lanes]);
            (tile_least, all) = (tile_least.min(total.abs()), all + total);
        }
        (least, nan_if_not_finite) = (tile_least, all.mul_add(zero, nan_if_not_finite));
        next += rows::<S>() * lanes;
    }
    (least + nan_if_not_finite).simd_ge(faintest::<W>(taps.len())).all_true()
}

/// Adds `N` taps from each phase on. Taps a vector apart read the same vectors of the window, which
/// saves most of the loads, and those are unaligned.
#[inline(always)]
fn add_phases<const N: usize, W: Float, S: Simd>(
    simd: S,
    sums: &mut [W::Vector<S>; MOST_ROWS],
    window: &[W],
    taps: &[W],
    phases: Range<usize>,
) {
    let lanes = W::Vector::<S>::LEN;
    for phase in phases {
        let window = &window[phase..phase + (rows::<S>() + N - 1) * lanes];
        let taps = &taps[phase..=phase + (N - 1) * lanes];
        let mut weights = [sums[0]; N];
        for (tap, weight) in weights.iter_mut().enumerate() {
            *weight = W::Vector::<S>::splat(simd, taps[tap * lanes]);
        }
        // Written out, as a loop this long is not unrolled and its sums then leave the registers.
        macro_rules! add_vectors {
            ($($i:literal)*) => {$(
                add_vector::<$i, N, W, S>(simd, sums, window, &weights);
            )*};
        }
        // In this order each round adds to every sum once, and no addition waits for the last.
        add_vectors!(0 4 8 12 1 5 9 13 2 6 10 14 3 7 11);
    }
}

/// Uses up the window's vector numbered `I` before the next is loaded, so 16 registers are enough.
#[inline(always)]
fn add_vector<const I: usize, const N: usize, W: Float, S: Simd>(
    simd: S,
    sums: &mut [W::Vector<S>; MOST_ROWS],
    window: &[W],
    weights: &[W::Vector<S>; N],
) {
    if const { I < rows::<S>() + N - 1 } {
        let lanes = W::Vector::<S>::LEN;
        let vector = W::Vector::<S>::from_slice(simd, &window[I * lanes..(I + 1) * lanes]);
        for (tap, &weight) in weights.iter().enumerate() {
            if tap <= I && I - tap < rows::<S>() {
                sums[I - tap] = vector.mul_add(weight, sums[I - tap]);
            }
        }
    }
}

/// Fills a few outputs, with the vectors running along the taps.
#[inline(never)]
fn dots<W: Float>(level: Level, window: &[W], taps: &[W], out: &mut [W]) {
    dispatch!(level, simd => for (lag, out) in out.iter_mut().enumerate() {
        *out = dot(simd, &window[lag..lag + taps.len()], taps);
    });
}

#[inline(always)]
fn dot<W: Float, S: Simd>(simd: S, window: &[W], taps: &[W]) -> W {
    let lanes = W::Vector::<S>::LEN;
    let zero = W::Vector::<S>::splat(simd, W::zero());
    let whole = taps.len() - taps.len() % lanes;
    let (mut total, mut done) = (zero, 0);
    while done < whole {
        let end = whole.min(done + 4 * lanes * RUN);
        let mut sums = [zero; 4];
        let mut groups = window[done..end].chunks_exact(4 * lanes);
        let mut weights = taps[done..end].chunks_exact(4 * lanes);
        for (group, weights) in (&mut groups).zip(&mut weights) {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = add_product(&group[i * lanes..], &weights[i * lanes..], *sum);
            }
        }
        let weights = weights.remainder().chunks_exact(lanes);
        for (vector, weights) in groups.remainder().chunks_exact(lanes).zip(weights) {
            sums[0] = add_product(vector, weights, sums[0]);
        }
        total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
        done = end;
    }
    let rest = window[whole..].iter().zip(&taps[whole..]);
    total.reduce_sum() + rest.fold(W::zero(), |sum, (&value, &tap)| sum + value * tap)
}

#[inline(always)]
fn add_product<S: Simd, V: SimdFloat<S>>(a: &[V::Element], b: &[V::Element], sum: V) -> V {
    let (a, b) =
        (V::from_slice(sum.token(), &a[..V::LEN]), V::from_slice(sum.token(), &b[..V::LEN]));
    a.mul_add(b, sum)
}
