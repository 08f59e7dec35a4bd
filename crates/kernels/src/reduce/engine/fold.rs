//! The hot loops, along runs and across tiles, that every statistic shares.

use std::ops::Range;

use bytemuck::Pod;
use quernel_queue::backend::{load_partial, store_partial};
use smallvec::SmallVec;

use super::block::{AHEAD, Plane, Run, Runs, Tables, Tile, VECTOR};
use crate::simd::*;

/// The vectors that an accumulator takes in one step.
const BAND: usize = 8;

/// An accumulator with one lane for each element of a vector.
pub trait Fold<S: Simd>: Copy {
    /// Whether it reads weights. If not, it is handed the values twice.
    const WEIGHTED: bool = false;

    /// Takes in `N` vectors, whose bytes it reads as its own type.
    fn take<const N: usize>(&mut self, values: [S::u8s; N], weights: [S::u8s; N]);
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, bytes: &[u8], at: usize) -> S::u8s {
    S::u8s::from_slice(simd, &bytes[at..][..S::u8s::LEN])
}

/// As [`load`], with zeros for what lies past the end.
#[inline(always)]
pub fn load_padded<S: Simd>(simd: S, bytes: &[u8], at: usize) -> S::u8s {
    match bytes[at..].get(..S::u8s::LEN) {
        Some(whole) => S::u8s::from_slice(simd, whole),
        None => load_partial(&bytes[at..], S::u8s::splat(simd, 0)),
    }
}

/// The bytes after the last whole vector, in any lanes, with `padding` in the others.
#[inline(always)]
fn load_tail<S: Simd>(simd: S, bytes: &[u8], padding: S::u8s) -> S::u8s {
    let len = S::u8s::LEN;
    if bytes.len() < len {
        return load_partial(bytes, padding);
    }
    let unseen = S::mask8s::from_bitmask(simd, u64::MAX << (len - bytes.len() % len));
    unseen.select(load(simd, bytes, bytes.len() - len), padding)
}

/// Takes a run into `fold`. Spare lanes get `padding`, with weight 0.
#[inline(always)]
pub fn along<S: Simd, F: Fold<S>>(simd: S, run: Run<'_>, padding: S::u8s, mut fold: F) -> F {
    let (len, zero) = (S::u8s::LEN, S::u8s::splat(simd, 0));
    let values = run.values;
    let weights = if F::WEIGHTED { &run.weights[..values.len()] } else { values };
    for (values, weights) in values.chunks_exact(BAND * len).zip(weights.chunks_exact(BAND * len)) {
        let mut band = ([zero; BAND], [zero; BAND]);
        for i in 0..BAND {
            if run.ahead != 0 && i * len % VECTOR == 0 {
                prefetch(simd, values, run.ahead.wrapping_add(i * len));
            }
            (band.0[i], band.1[i]) = (load(simd, values, i * len), load(simd, weights, i * len));
        }
        fold.take(band.0, band.1);
    }
    let mut at = values.len() - values.len() % (BAND * len);
    while at + len <= values.len() {
        fold.take([load(simd, values, at)], [load(simd, weights, at)]);
        at += len;
    }
    if at < values.len() {
        let weights = if F::WEIGHTED { load_tail(simd, weights, zero) } else { zero };
        fold.take([load_tail(simd, values, padding)], [weights]);
    }
    fold
}

/// The short runs that are taken side by side.
const ABREAST: usize = 4;

/// An accumulator whose lanes can be merged among themselves.
pub trait Condense<S: Simd>: Fold<S> {
    const LANES: usize;

    /// Merges each lane with its neighbour: ours fill the low half, and those of `next` the high.
    fn condense(self, next: Self) -> Self;
}

/// The even and the odd lanes of `a` and then `b`, added.
#[inline(always)]
pub fn add_neighbours<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
    let (even, odd) = a.deinterleave(b);
    even + odd
}

/// Takes each run into one lane of an accumulator, as [`across`] does for each column of a tile.
///
/// `start` gives a run's padding and accumulator. `finish` is given the first lane's run.
#[inline(always)]
pub fn along_each<S: Simd, F: Condense<S>>(
    simd: S,
    runs: &Runs<'_>,
    start: impl Fn(Run<'_>) -> (S::u8s, F),
    mut finish: impl FnMut(usize, &F),
) {
    let abreast = ABREAST.min(F::LANES);
    // As in a binary counter, `waiting[k]` holds 2^k groups of runs until as many more come.
    let mut waiting = [start(runs.get(0)).1; (VECTOR / ABREAST).ilog2() as usize + 1];
    for first in (0..runs.count).step_by(F::LANES) {
        for group in 0..F::LANES / abreast {
            let mut fold = along_abreast(simd, runs, first + group * abreast, &start);
            let carries = group.trailing_ones() as usize;
            for earlier in &waiting[..carries] {
                fold = earlier.condense(fold);
            }
            waiting[carries] = fold;
        }
        finish(first, &waiting[(F::LANES / abreast).ilog2() as usize]);
    }
}

/// Takes a group of runs side by side, and condenses them into one accumulator.
#[inline(always)]
fn along_abreast<S: Simd, F: Condense<S>>(
    simd: S,
    runs: &Runs<'_>,
    first: usize,
    start: &impl Fn(Run<'_>) -> (S::u8s, F),
) -> F {
    let (len, abreast) = (S::u8s::LEN, ABREAST.min(F::LANES));
    let mut group = [runs.get(first.min(runs.count - 1)); ABREAST];
    let mut folds = [start(group[0]); ABREAST];
    for i in 1..abreast {
        group[i] = runs.get((first + i).min(runs.count - 1));
        folds[i] = start(group[i]);
    }
    let mut at = 0;
    while at + len <= runs.len {
        for i in 0..abreast {
            prefetch(simd, group[i].values, at + AHEAD);
            let vector = [load(simd, group[i].values, at)];
            folds[i].1.take(vector, vector);
        }
        at += len;
    }
    if at < runs.len {
        for i in 0..abreast {
            prefetch(simd, group[i].values, at + AHEAD);
            let vector = [load_tail(simd, group[i].values, folds[i].0)];
            folds[i].1.take(vector, vector);
        }
    }
    let pair = folds[0].1.condense(folds[1].1);
    if abreast == 2 { pair } else { pair.condense(folds[2].1.condense(folds[3].1)) }
}

/// A tile of up to this many vectors is done before bands would be set up.
const FEW_VECTORS: usize = 48;

/// Whether a tile is taken a row at a time. Such a one may end with its last value.
#[inline(always)]
pub fn is_low(height: usize, width: usize) -> bool {
    height < 2 * BAND || height * width <= FEW_VECTORS * VECTOR && height <= FEW_VECTORS
}

/// The accumulators that one sweep down a tile carries.
const SWEEP: usize = 32;

/// Takes each vector-wide strip of a tile into an accumulator of its own.
///
/// `start` is given the strip's place in a row, and `finish` its place among the results, in bytes.
/// The last strip of a table may overlap the one before, or reach past it: later ones overwrite that.
#[inline(always)]
pub fn across<S: Simd, F: Fold<S>>(
    simd: S,
    tile: &Tile<'_>,
    start: impl Fn(usize) -> F,
    mut finish: impl FnMut(usize, &F),
) {
    let len = S::u8s::LEN;
    let weights = if F::WEIGHTED { &tile.weights } else { &tile.values };
    let Tables { width, step } =
        tile.values.tables.unwrap_or(Tables { width: tile.width, step: 0 });
    let mut folds = SmallVec::<[F; SWEEP]>::new();
    let (mut table, mut done) = (0, 0);
    while done < tile.width {
        let (mut left, last) = (table, table + width.max(len) - len);
        while left < table + width {
            if is_low(tile.height(), tile.width) {
                // So few rows are read side by side anyway, and the accumulator can stay in registers.
                let (at, bytes) = (left.min(last), tile.values.bytes);
                let mut fold = start(at);
                for (&row, &weight_row) in tile.values.rows.iter().zip(weights.rows) {
                    prefetch(simd, bytes, (row + at).wrapping_add(tile.values.ahead));
                    let values = load_padded(simd, bytes, row + at);
                    let weights = if F::WEIGHTED {
                        load(simd, weights.bytes, weight_row + at)
                    } else {
                        values
                    };
                    fold.take([values], [weights]);
                }
                finish(done + at - table, &fold);
                left += len;
                continue;
            }
            let strips = (table + width - left).div_ceil(len).min(SWEEP);
            folds.clear();
            for strip in 0..strips {
                folds.push(start((left + strip * len).min(last)));
            }
            let (planes, banded) = ([&tile.values, weights], tile.height() / BAND * BAND);
            take_rows::<S, F, BAND>(simd, planes, 0..banded, [left, last], &mut folds);
            take_rows::<S, F, 1>(simd, planes, banded..tile.height(), [left, last], &mut folds);
            for (strip, fold) in folds.iter().enumerate() {
                finish(done + (left + strip * len).min(last) - table, fold);
            }
            left += strips * len;
        }
        (table, done) = (table + step, done + width);
    }
}

/// Takes some rows, `N` at a time, into the accumulators of the strips from `left` on.
#[inline(always)]
fn take_rows<S: Simd, F: Fold<S>, const N: usize>(
    simd: S,
    [values, weights]: [&Plane<'_>; 2],
    rows: Range<usize>,
    [left, last]: [usize; 2],
    folds: &mut [F],
) {
    let (len, zero) = (S::u8s::LEN, S::u8s::splat(simd, 0));
    // Evenly spaced bands are all read through one set of views, with one check of their bounds.
    let pitch = values.pitch.filter(|_| !F::WEIGHTED || weights.pitch == values.pitch);
    let (bands, step) = pitch.map_or((1, 0), |pitch| (rows.len() / N, N * pitch));
    // A few accumulators would wait for their own stores, so each takes all the bands in one go. But
    // a large tile is read in the order of memory.
    let one_go = folds.len() == 1 || folds.len() <= 4 && bands * step <= AHEAD;
    let held = if one_go { bands } else { 1 };
    let mut top = rows.start;
    while top < rows.end {
        let span = (bands - 1) * step + last + len;
        let mut views: [[&[u8]; 2]; N] = [[&[]; 2]; N];
        for (i, views) in views.iter_mut().enumerate() {
            let own = values.row(top + i, span);
            *views = [own, if F::WEIGHTED { weights.row(top + i, span) } else { own }];
        }
        let mut done = 0;
        while done < bands {
            let next = bands.min(done + held);
            for (strip, kept) in folds.iter_mut().enumerate() {
                let (mut fold, column) = (*kept, (left + strip * len).min(last));
                for at in (done..next).map(|band| band * step + column) {
                    let mut band = ([zero; N], [zero; N]);
                    for (i, &[own, weights]) in views.iter().enumerate() {
                        prefetch(simd, own, at.wrapping_add(values.ahead));
                        (band.0[i], band.1[i]) = (load(simd, own, at), load(simd, weights, at));
                    }
                    fold.take(band.0, band.1);
                }
                *kept = fold;
            }
            done = next;
        }
        top += bands * N;
    }
}

/// Stores as many of a vector's lanes as `out` has room for after `at`.
#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S, Element: Pod>>(vector: V, out: &mut [V::Element], at: usize) {
    if let Some(whole) = out.get_mut(at..at + V::LEN) {
        vector.store_slice(whole);
    } else if let Some(part) = out.get_mut(at..) {
        store_partial(vector, part);
    }
}
