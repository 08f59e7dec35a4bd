//! Where the greatest or the least value first occurs.

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Room;
use quernel_queue::{Fault, Result};

use super::Extremum;
use super::lane::Lane;
use crate::reduce::engine::fold::{Fold, across, store};
use crate::reduce::engine::{Needs, Reducer, Run, Tile, WIDE, Whole};
use crate::simd::*;

/// The words that hold a row of a tile.
const WORDS: usize = WIDE / size_of::<u64>();

/// The vectors that are searched for a value in one go.
const SEARCHED: usize = 32;

/// The values whose comparisons fill a word, and the fewest that repay being searched so.
const MASK: usize = u64::BITS as usize;
const LONG: usize = 4 * MASK;

/// The number of the first value that is an extremum.
pub struct Position<T>(pub Extremum<T>);

/// The bits of the best key so far, and its number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Found {
    key: u64,
    index: u64,
}

impl<T: Lane> Position<T> {
    /// Each column's best key, and the number of its row as the bits of a lane.
    #[inline(never)]
    fn best_rows<'a>(
        &self,
        level: Level,
        tile: &Tile<'_>,
        room: &'a mut Room<[u64; WORDS], 2>,
    ) -> [&'a [T]; 2] {
        let [keys, rows] = room.stale().each_mut().map(|words| bytemuck::cast_slice_mut(words));
        dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |_| Lanes::new(simd, &self.0),
            #[inline(always)] |at, lanes| {
                store(lanes.best, keys, at / size_of::<T>());
                store(lanes.best_row, rows, at / size_of::<T>());
            },
        ));
        [keys, rows]
    }

    #[inline(always)]
    fn improves(&self, new: &Found, old: &Found) -> bool {
        let (key, best) = (T::with_bits(new.key), T::with_bits(old.key));
        self.0.beats(key, best) || (new.index < old.index && !self.0.beats(best, key))
    }
}

impl<T: Lane> Reducer for Position<T> {
    type State = Found;
    type Output = u64;

    const ORDERED: bool = true;

    fn needs(&self) -> Needs {
        // A byte can number the rows, and a run stays in the cache to be searched.
        Needs { depth: 256, takes_runs: false, cost: 2, ..self.0.needs() }
    }

    fn empty(&self) -> Found {
        Found { key: self.0.empty().bits(), index: u64::MAX }
    }

    fn along(&self, level: Level, run: Run<'_>, state: &mut Found) {
        let key = self.0.of_run(level, run);
        let mut found = Found { key: key.bits(), index: run.first as u64 };
        if self.improves(&found, state) {
            found.index +=
                dispatch!(level, simd => find(simd, run.values(), self.0.flipped(key))) as u64;
            *state = found;
        }
    }

    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [Found]) {
        let mut room = Room::default();
        let [keys, rows] = self.best_rows(level, tile, &mut room);
        for (column, ((state, key), row)) in states.iter_mut().zip(keys).zip(rows).enumerate() {
            let index = tile.numbering.of(row.bits() as usize, column) as u64;
            *state = Found { key: key.bits(), index };
        }
    }

    fn finish_whole(&self, level: Level, whole: Whole<'_>, outputs: &mut [u64]) -> Result<bool> {
        let Whole::Columns(tile) = whole else { return Ok(false) };
        let mut room = Room::default();
        let [keys, rows] = self.best_rows(level, tile, &mut room);
        dispatch!(level, _ => for (output, row) in outputs.iter_mut().zip(rows) {
            *output = row.bits();
        });
        Ok(!(self.0.skip_nan && keys[..outputs.len()].iter().any(|key| key.is_nan())))
    }

    #[inline(always)]
    fn merge(&self, state: &mut Found, other: &Found) {
        if self.improves(other, state) {
            *state = *other;
        }
    }

    fn is_settled(&self, state: &Found) -> bool {
        self.0.is_settled(&T::with_bits(state.key))
    }

    #[inline(always)]
    fn finish(&self, state: &Found) -> Result<u64> {
        if self.0.skip_nan && T::with_bits(state.key).is_nan() {
            return Err(Fault::Value.of("a", "All-NaN slice encountered"));
        }
        Ok(state.index)
    }
}

/// Where `wanted` first is among `values`, which hold it. Any NaN stands for any other.
#[inline(always)]
fn find<S: Simd, T: Lane>(simd: S, values: &[T], wanted: T) -> usize {
    let len = T::Vector::<S>::LEN;
    if wanted.is_nan() || values.len() < len {
        let is_wanted = |&value: &T| value == wanted || value.is_nan() && wanted.is_nan();
        return values.iter().position(is_wanted).unwrap_or(0);
    }
    match values.len() {
        ..LONG => find_by(simd, values, wanted, len),
        _ => find_by(simd, values, wanted, MASK),
    }
}

/// As [`find`], for a number among at least `step` values, which fill whole vectors.
#[inline(always)]
fn find_by<S: Simd, T: Lane>(simd: S, values: &[T], wanted: T, step: usize) -> usize {
    let len = T::Vector::<S>::LEN;
    // Each stretch is searched whole and backwards, as a branch on each step would be mispredicted.
    let (mut start, mut first) = (0, usize::MAX);
    while first == usize::MAX && start < values.len() {
        let mut end = values.len().min(start + SEARCHED * len);
        let next = end;
        while end > start {
            end = end.saturating_sub(step);
            let mut equal = 0;
            for (i, vector) in values[end..][..step].chunks_exact(len).enumerate() {
                let mask = T::Vector::<S>::from_slice(simd, vector).simd_eq(wanted);
                equal |= mask.to_bitmask() << (i * len);
            }
            first = std::hint::select_unpredictable(
                equal != 0,
                end + equal.trailing_zeros() as usize,
                first,
            );
        }
        start = next;
    }
    first
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Lane> {
    flip: S::u8s,
    best: T::Vector<S>,
    best_row: T::Vector<S>,
    /// The next row's number, in the low byte of each lane.
    row: S::u8s,
    skip_nan: bool,
}

impl<S: Simd, T: Lane> Lanes<S, T> {
    #[inline(always)]
    fn new(simd: S, extremum: &Extremum<T>) -> Self {
        let (best, zero) =
            (SimdBase::splat(simd, extremum.empty()), SimdBase::splat(simd, T::default()));
        Self {
            flip: T::repeat(simd, extremum.flip),
            best,
            best_row: zero,
            row: zero.to_bytes(),
            skip_nan: extremum.skip_nan,
        }
    }
}

impl<S: Simd, T: Lane> Fold<S> for Lanes<S, T> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], _: [S::u8s; N]) {
        for bytes in values {
            let key = T::Vector::<S>::from_bytes(bytes ^ self.flip);
            let mut beats = !key.simd_le(self.best);
            if T::IS_FLOAT {
                // So far a NaN on either side wins. Rule out the side on which it must not.
                let number = if self.skip_nan { key } else { self.best };
                beats &= number.simd_eq(number);
            }
            self.best = beats.select(key, self.best);
            self.best_row = beats.select(T::Vector::<S>::from_bytes(self.row), self.best_row);
            self.row += T::repeat(self.row.token(), 1);
        }
    }
}
