//! Where the greatest or the least value first occurs.

use bytemuck::{Pod, Zeroable};
use quernel_queue::{Fault, Result};

use super::Extremum;
use super::lane::Lane;
use crate::reduce::engine::fold::{Fold, across};
use crate::reduce::engine::{Needs, Reducer, Run, Tile};
use crate::simd::*;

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
        Needs { depth: 256, takes_runs: false, ..self.0.needs() }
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
        dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |_| Lanes::new(simd, &self.0),
            #[inline(always)] |at, lanes| {
                put_states(states, at / size_of::<T>(), tile, lanes.best.as_slice(), lanes.best_row.as_slice());
            },
        ));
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
    let (len, mut at) = (T::Vector::<S>::LEN, 0);
    while !wanted.is_nan() && at + len <= values.len() {
        let equal = T::Vector::<S>::from_slice(simd, &values[at..at + len]).simd_eq(wanted);
        if equal.any_true() {
            return at + equal.to_bitmask().trailing_zeros() as usize;
        }
        at += len;
    }
    at + values[at..]
        .iter()
        .take_while(|&&value| value != wanted && !(value.is_nan() && wanted.is_nan()))
        .count()
}

#[inline(never)]
fn put_states<T: Lane>(
    states: &mut [Found],
    first: usize,
    tile: &Tile<'_>,
    keys: &[T],
    rows: &[T],
) {
    for (lane, ((state, key), row)) in states[first..].iter_mut().zip(keys).zip(rows).enumerate() {
        let row = if T::IS_FLOAT { row.real() as i32 as usize } else { row.bits() as usize };
        *state = Found { key: key.bits(), index: tile.numbering.of(row, first + lane) as u64 };
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Lane> {
    flip: S::u8s,
    best: T::Vector<S>,
    best_row: T::Vector<S>,
    row: T::Vector<S>,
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
            row: zero,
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
            self.best_row = beats.select(self.row, self.best_row);
            self.row += T::from(true);
        }
    }
}
