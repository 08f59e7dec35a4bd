//! The greatest and the least value, and the range between them.
//!
//! Flipping some bits turns every type and both directions into one job: find the greatest *key*.

use quernel_queue::{Fault, Result};

use super::lane::{Lane, NAN_BITS};
use crate::reduce::engine::fold::{
    Condense, Fold, across, add_neighbours, along, along_each, store,
};
use crate::reduce::engine::{Needs, Reducer, Run, Tile, Whole};
use crate::simd::*;

/// The greatest or the least value. Its state is a key.
#[derive(Clone, Copy)]
pub struct Extremum<T> {
    /// The bits in which a value and its key differ.
    pub(super) flip: u64,
    pub(super) skip_nan: bool,
    /// The key of a value that takes part in every result.
    initial: Option<T>,
}

impl<T: Lane> Extremum<T> {
    /// For floats, or for integers that `bias` makes unsigned.
    #[inline(always)]
    pub fn new(greatest: bool, bias: u64, skip_nan: bool, initial: Option<u64>) -> Self {
        let reverse = if T::IS_FLOAT { 1 << (8 * size_of::<T>() - 1) } else { u64::MAX };
        let flip = if greatest { bias } else { bias ^ reverse };
        let initial = initial.map(|bits| T::with_bits(bits ^ flip));
        Self { flip, skip_nan: skip_nan && T::IS_FLOAT, initial }
    }

    /// Whether `key` takes the place of `best`. NaN takes every other's, or with `skip_nan` none.
    #[inline(always)]
    pub(super) fn beats(&self, key: T, best: T) -> bool {
        (key > best) | ((key.is_nan() != best.is_nan()) & (best.is_nan() == self.skip_nan))
    }

    /// The key of a value, or the value of a key.
    #[inline(always)]
    pub(super) fn flipped(&self, value: T) -> T {
        T::with_bits(value.bits() ^ self.flip)
    }

    #[inline(always)]
    fn result(&self, key: T) -> T {
        self.flipped(self.initial.filter(|&initial| self.beats(initial, key)).unwrap_or(key))
    }

    /// Fills `keys` with the best of each result.
    fn of_each(&self, level: Level, whole: Whole<'_>, keys: &mut [T]) {
        if greatest_keys(level, whole, self, keys) {
            for (result, key) in keys.iter_mut().enumerate().filter(|(_, key)| **key == T::LOWEST) {
                if !whole.has(result, size_of::<T>(), false) {
                    *key = T::with_bits(NAN_BITS);
                }
            }
        }
    }

    /// The best key of a run.
    #[inline(always)]
    pub(super) fn of_run(&self, level: Level, run: Run<'_>) -> T {
        let (best, nan) = greatest_key::<T>(level, run, self.flip);
        let only_nan = || best == T::LOWEST && run.values::<T>().iter().all(|value| value.is_nan());
        if nan && (!self.skip_nan || only_nan()) { T::with_bits(NAN_BITS) } else { best }
    }
}

impl<T: Lane> Reducer for Extremum<T> {
    type State = T;
    type Output = T;

    #[inline(always)]
    fn needs(&self) -> Needs {
        Needs {
            size: size_of::<T>(),
            depth: 4096,
            gap: self.flipped(self.empty()).bits(),
            takes_runs: true,
            cost: 1,
        }
    }

    #[inline(always)]
    fn empty(&self) -> T {
        if self.skip_nan { T::with_bits(NAN_BITS) } else { T::LOWEST }
    }

    #[inline(always)]
    fn along(&self, level: Level, run: Run<'_>, state: &mut T) {
        self.merge(state, &self.of_run(level, run));
    }

    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [T]) {
        self.of_each(level, Whole::Columns(tile), states);
    }

    fn finish_whole(&self, level: Level, whole: Whole<'_>, outputs: &mut [T]) -> Result<bool> {
        self.of_each(level, whole, outputs);
        if self.initial.is_some() {
            outputs.iter_mut().for_each(|output| *output = self.result(*output));
        } else if self.flip != 0 {
            let own = *self;
            dispatch!(level, _ => for output in outputs.iter_mut() {
                *output = own.flipped(*output);
            });
        }
        Ok(true)
    }

    #[inline(always)]
    fn merge(&self, state: &mut T, &other: &T) {
        *state = if self.beats(other, *state) { other } else { *state };
    }

    #[inline(always)]
    fn is_settled(&self, state: &T) -> bool {
        if T::IS_FLOAT {
            state.is_nan() && !self.skip_nan
        } else {
            *state == T::with_bits(u64::MAX)
        }
    }

    #[inline(always)]
    fn finish(&self, &key: &T) -> Result<T> {
        Ok(self.result(key))
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Lane> {
    flip: S::u8s,
    /// The greatest key that is not NaN.
    best: T::Vector<S>,
    /// A sum of squares, which is NaN only if a key was. It is cheaper than a comparison, and
    /// starting from 1 keeps it clear of slow subnormals.
    squares: T::Vector<S>,
}

impl<S: Simd, T: Lane> Lanes<S, T> {
    #[inline(always)]
    fn new(simd: S, flip: u64) -> Self {
        let (best, squares) =
            (SimdBase::splat(simd, T::LOWEST), SimdBase::splat(simd, T::from(true)));
        Self { flip: T::repeat(simd, flip), best, squares }
    }

    /// Starts on a run, whose spare lanes are padded with the lowest key.
    #[inline(always)]
    fn padded(simd: S, flip: u64) -> (S::u8s, Self) {
        let lanes = Self::new(simd, flip);
        (lanes.best.to_bytes() ^ lanes.flip, lanes)
    }

    /// Stores the keys from `first` on, and returns whether one may be of nothing but skipped NaNs.
    #[inline(always)]
    fn put(&self, skip_nan: bool, keys: &mut [T], first: usize) -> bool {
        let (nan, mut best) = (self.squares.simd_ne(self.squares), self.best);
        if T::IS_FLOAT && !skip_nan {
            best = nan.select(SimdBase::splat(best.token(), T::with_bits(NAN_BITS)), best);
        }
        store(best, keys, first);
        skip_nan && (best.simd_eq(T::LOWEST) & nan).any_true()
    }
}

impl<S: Simd, T: Lane> Fold<S> for Lanes<S, T> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], _: [S::u8s; N]) {
        // A band has chains of its own, which need not wait for those of the band before.
        let Self { mut best, mut squares, .. } =
            if N == 1 { *self } else { Self::new(self.best.token(), 0) };
        for bytes in values {
            let key = T::Vector::<S>::from_bytes(bytes ^ self.flip);
            if T::IS_FLOAT {
                squares = T::add_square::<S>(squares, key);
            }
            // Where there is a NaN, x86's plain maximum gives its second operand.
            best = if cfg!(target_arch = "x86_64") { key.max(best) } else { key.max_precise(best) };
        }
        self.best = if N == 1 { best } else { self.best.max(best) };
        if T::IS_FLOAT {
            self.squares = if N == 1 { squares } else { self.squares + squares };
        }
    }
}

impl<S: Simd, T: Lane> Condense<S> for Lanes<S, T> {
    const LANES: usize = T::Vector::<S>::LEN;

    #[inline(always)]
    fn condense(self, next: Self) -> Self {
        let (even, odd) = self.best.deinterleave(next.best);
        let squares =
            if T::IS_FLOAT { add_neighbours(self.squares, next.squares) } else { self.squares };
        Self { best: even.max(odd), squares, ..self }
    }
}

/// The greatest key that is not NaN, and whether there was a NaN.
#[inline(never)]
fn greatest_key<T: Lane>(level: Level, run: Run<'_>, flip: u64) -> (T, bool) {
    dispatch!(level, simd => {
        let (padding, lanes) = Lanes::<_, T>::padded(simd, flip);
        let lanes = along(simd, run, padding, lanes);
        (lanes.best.reduce_max(), T::IS_FLOAT && lanes.squares.simd_eq(lanes.squares).any_false())
    })
}

/// Fills `keys`, and returns whether one of them may be of a column that is all skipped NaNs.
#[inline(never)]
fn greatest_keys<T: Lane>(
    level: Level,
    whole: Whole<'_>,
    extremum: &Extremum<T>,
    keys: &mut [T],
) -> bool {
    let (Extremum { flip, skip_nan, .. }, mut doubtful) = (*extremum, false);
    match whole {
        Whole::Runs(runs) => dispatch!(level, simd => along_each(
            simd,
            runs,
            #[inline(always)] |_| Lanes::<_, T>::padded(simd, flip),
            #[inline(always)] |first, lanes| doubtful |= lanes.put(skip_nan, keys, first),
        )),
        Whole::Columns(tile) => dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |_| Lanes::<_, T>::new(simd, flip),
            #[inline(always)] |at, lanes| doubtful |= lanes.put(skip_nan, keys, at / size_of::<T>()),
        )),
    }
    doubtful
}

/// With `N` 1 the range from the least value to the greatest, and with `N` 2 those values. Each
/// is the bits of an `f64` or of an integer.
pub struct Peaks<T, const N: usize> {
    /// The least, then the greatest.
    both: [Extremum<T>; 2],
    signed: bool,
}

impl<T: Lane, const N: usize> Peaks<T, N> {
    pub fn new(bias: u64, skip_nan: bool) -> Self {
        Self {
            both: [false, true].map(|greatest| Extremum::new(greatest, bias, skip_nan, None)),
            signed: bias != 0,
        }
    }
}

impl<T: Lane, const N: usize> Reducer for Peaks<T, N> {
    type State = [T; 2];
    type Output = [u64; N];

    fn needs(&self) -> Needs {
        // Each block is read twice, so it should stay in the cache.
        Needs { size: size_of::<T>(), depth: 256, gap: 0, takes_runs: false, cost: 2 }
    }

    fn empty(&self) -> [T; 2] {
        [self.both[0].empty(); 2]
    }

    fn along(&self, level: Level, run: Run<'_>, keys: &mut [T; 2]) {
        self.both.iter().zip(keys).for_each(|(end, key)| end.along(level, run, key));
    }

    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [[T; 2]]) {
        let mut keys = vec![T::LOWEST; states.len()];
        for (end, extremum) in self.both.iter().enumerate() {
            extremum.across(level, tile, &mut keys);
            states.iter_mut().zip(&keys).for_each(|(state, &key)| state[end] = key);
        }
    }

    #[inline(always)]
    fn merge(&self, keys: &mut [T; 2], others: &[T; 2]) {
        keys.iter_mut().zip(others).for_each(|(key, other)| self.both[0].merge(key, other));
    }

    #[inline(always)]
    fn finish(&self, keys: &[T; 2]) -> Result<[u64; N]> {
        let ends @ [least, greatest] =
            [self.both[0].flipped(keys[0]), self.both[1].flipped(keys[1])];
        if N == 2 {
            return Ok(std::array::from_fn(|end| {
                if T::IS_FLOAT { ends[end].real().to_bits() } else { ends[end].bits() }
            }));
        }
        if T::IS_FLOAT {
            return Ok([(greatest.real() - least.real()).to_bits(); N]);
        }
        let range = T::with_bits(greatest.bits().wrapping_sub(least.bits())).bits();
        if self.signed && i64::try_from(range).is_err() {
            return Err(Fault::Overflow.of("a", format!("its range, {range}, does not fit int64")));
        }
        Ok([range; N])
    }
}
