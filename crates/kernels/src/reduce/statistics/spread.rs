//! The statistics that are made of moments: variance, deviation, the moments themselves, describe.

use bytemuck::{Pod, Zeroable};
use quernel_queue::{Fault, Result};

use super::deviations::{Out, of_each, of_run};
use super::lane::NAN_BITS;
use super::{Counting, Lane, Moments, Peaks, single, zero_weights};
use crate::reduce::engine::{Needs, Reducer, Run, Tile, Whole};
use crate::simd::Level;

/// The loops for one type of value and one way of counting.
#[derive(Clone, Copy)]
pub struct Samples {
    size: usize,
    is_float: bool,
    counting: Counting,
    bias: u64,
    along: fn(Level, Run<'_>, u64) -> Moments,
    each: fn(Level, Whole<'_>, u64, Out<'_>) -> bool,
}

macro_rules! samples {
    ($counting:expr, $bias:expr, $ty:ty, $skip:literal, $weighted:literal) => {
        Samples {
            size: size_of::<$ty>(),
            is_float: <$ty>::IS_FLOAT,
            counting: $counting,
            bias: $bias,
            along: of_run::<$ty, $skip, $weighted>,
            each: of_each::<$ty, $skip, $weighted>,
        }
    };
}

impl Samples {
    /// For floats of `size` bytes. Weighted ones have 8.
    #[inline(always)]
    pub fn floats(size: usize, counting: Counting) -> Self {
        match (size, counting) {
            (4, Counting::Every) => samples!(counting, 0, f32, false, false),
            (4, _) => samples!(counting, 0, f32, true, false),
            (_, Counting::Every) => samples!(counting, 0, f64, false, false),
            (_, Counting::SkipNan) => samples!(counting, 0, f64, true, false),
            (_, Counting::Weighted) => samples!(counting, 0, f64, false, true),
        }
    }

    /// For 64-bit integers that `bias` makes unsigned.
    #[inline(always)]
    pub fn integers(bias: u64, counting: Counting) -> Self {
        match counting {
            Counting::Weighted => samples!(counting, bias, u64, false, true),
            _ => samples!(Counting::Every, bias, u64, false, false),
        }
    }

    #[inline(always)]
    fn needs(&self, takes_runs: bool) -> Needs {
        let gap = if self.counting == Counting::SkipNan { NAN_BITS } else { 0 };
        // Single precision is summed in double, which has digits to spare.
        Needs {
            size: self.size,
            depth: if self.size == 4 { 2048 } else { 512 },
            gap,
            takes_runs,
            cost: 3,
        }
    }

    #[inline(always)]
    fn take_run(&self, level: Level, run: Run<'_>, state: &mut Moments, needs_mean: bool) {
        let quick = match self.counting {
            _ if needs_mean || self.size != 4 || run.values.len() < 4 * single::SHORTEST => None,
            Counting::Every => single::of_run::<false>(level, run),
            _ => single::of_run::<true>(level, run),
        };
        let moments = quick.unwrap_or_else(|| (self.along)(level, run, self.bias));
        if state.weight.is_zero() && state.squares.is_zero() {
            *state = moments;
        } else {
            merge(state, &moments);
        }
    }

    /// One result whose fast moments were in doubt.
    fn redo(&self, level: Level, whole: Whole<'_>, result: usize, room: &mut Vec<u64>) -> Moments {
        if self.is_float && self.counting == Counting::Every && whole.has(result, self.size, true) {
            let (weight, nan) = ((whole.depth(self.size) as f64).into(), f64::NAN.into());
            return Moments { weight, mean: nan, squares: nan };
        }
        (self.along)(level, whole.run(result, self.size, room), self.bias)
    }

    fn tile_states(&self, level: Level, tile: &Tile<'_>, states: &mut [Moments]) {
        let (whole, mut room) = (Whole::Columns(tile), Vec::new());
        if (self.each)(level, whole, self.bias, Out::States(states)) {
            for (column, state) in
                states.iter_mut().enumerate().filter(|(_, state)| !state.squares.is_finite())
            {
                *state = self.redo(level, whole, column, &mut room);
            }
        }
    }
}

#[inline(never)]
fn merge(state: &mut Moments, other: &Moments) {
    state.merge(other);
}

/// Refuses the weights that the loops marked as negative or not finite.
#[inline(always)]
fn check_weights(moments: &Moments) -> Result<()> {
    if moments.weight.is_finite() {
        return Ok(());
    }
    Err(Fault::Value.of("weights", "must be finite and not negative"))
}

/// Implements the part of [`Reducer`] that fills moments from `self.samples`.
macro_rules! fills_moments {
    (needs_mean: $needs_mean:literal) => {
        type State = Moments;

        #[inline(always)]
        fn needs(&self) -> Needs {
            self.samples.needs(!$needs_mean)
        }

        #[inline(always)]
        fn empty(&self) -> Moments {
            Moments::default()
        }

        #[inline(always)]
        fn along(&self, level: Level, run: Run<'_>, state: &mut Moments) {
            self.samples.take_run(level, run, state, $needs_mean);
        }

        fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [Moments]) {
            self.samples.tile_states(level, tile, states);
        }

        fn merge(&self, state: &mut Moments, other: &Moments) {
            merge(state, other);
        }
    };
}

/// The variance, or with `root` the standard deviation.
pub struct Spread {
    pub samples: Samples,
    pub ddof: f64,
    pub root: bool,
    /// Whether weights that sum to zero are an error, and not NaN.
    pub needs_weight: bool,
}

impl Reducer for Spread {
    type Output = f64;

    fills_moments!(needs_mean: false);

    fn finish_whole(&self, level: Level, whole: Whole<'_>, results: &mut [f64]) -> Result<bool> {
        let Self { samples, ddof, root, needs_weight } = *self;
        if needs_weight {
            return Ok(false);
        }
        if (samples.each)(level, whole, samples.bias, Out::Results { results, ddof, root }) {
            let mut room = Vec::new();
            for (number, result) in
                results.iter_mut().enumerate().filter(|(_, result)| result.is_nan())
            {
                *result = self.finish(&samples.redo(level, whole, number, &mut room))?;
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn is_settled(&self, moments: &Moments) -> bool {
        !moments.squares.is_finite() && !self.needs_weight
    }

    #[inline(always)]
    fn finish(&self, moments: &Moments) -> Result<f64> {
        Self::result(moments, self.ddof, self.root, self.needs_weight)
    }
}

impl Spread {
    #[inline(always)]
    pub fn result(moments: &Moments, ddof: f64, root: bool, needs_weight: bool) -> Result<f64> {
        if needs_weight {
            check_weights(moments)?;
            if moments.weight.is_zero() {
                return Err(zero_weights());
            }
        }
        Ok(if root { moments.std(ddof) } else { moments.var(ddof) })
    }
}

/// The moments themselves.
pub struct Gather {
    pub samples: Samples,
}

impl Reducer for Gather {
    type Output = Moments;

    fills_moments!(needs_mean: true);

    fn finish(&self, moments: &Moments) -> Result<Moments> {
        check_weights(moments).map(|()| *moments)
    }
}

/// Moments and both extremes, from one pass over memory.
pub struct Describe<T> {
    pub samples: Samples,
    pub peaks: Peaks<T, 2>,
    pub ddof: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Seen {
    moments: Moments,
    /// The bits of the state of [`Peaks`].
    peaks: [u64; 2],
}

/// The count as an integer, the mean and variance as `f64`, and the least and the greatest value
/// as `f64` or as integers: the bits of each.
pub type Description = [u64; 5];

impl<T: Lane> Reducer for Describe<T> {
    type State = Seen;
    type Output = Description;

    fn needs(&self) -> Needs {
        Needs { depth: self.peaks.needs().depth, ..self.samples.needs(false) }
    }

    fn empty(&self) -> Seen {
        Seen { moments: Moments::default(), peaks: self.peaks.empty().map(T::bits) }
    }

    fn along(&self, level: Level, run: Run<'_>, state: &mut Seen) {
        self.samples.take_run(level, run, &mut state.moments, true);
        let mut peaks = state.peaks.map(T::with_bits);
        self.peaks.along(level, run, &mut peaks);
        state.peaks = peaks.map(T::bits);
    }

    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [Seen]) {
        let (mut moments, mut peaks) =
            (vec![Moments::default(); states.len()], vec![self.peaks.empty(); states.len()]);
        self.samples.tile_states(level, tile, &mut moments);
        self.peaks.across(level, tile, &mut peaks);
        for ((state, moments), peaks) in states.iter_mut().zip(moments).zip(peaks) {
            *state = Seen { moments, peaks: peaks.map(T::bits) };
        }
    }

    fn merge(&self, state: &mut Seen, other: &Seen) {
        merge(&mut state.moments, &other.moments);
        let mut peaks = state.peaks.map(T::with_bits);
        self.peaks.merge(&mut peaks, &other.peaks.map(T::with_bits));
        state.peaks = peaks.map(T::bits);
    }

    fn finish(&self, Seen { moments, peaks }: &Seen) -> Result<Description> {
        let [least, greatest] = self.peaks.finish(&peaks.map(T::with_bits))?;
        Ok([
            moments.count() as u64,
            moments.mean().to_bits(),
            moments.var(self.ddof).to_bits(),
            least,
            greatest,
        ])
    }
}
