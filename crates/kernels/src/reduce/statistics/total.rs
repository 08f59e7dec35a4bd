//! Sums and means of floats, plain, without NaN, or weighted.

use bytemuck::{Pod, Zeroable};
use quernel_queue::Result;

use super::lane::{NAN_BITS, Sample};
use super::{Counting, non_finite_sum, zero_weights};
use crate::reduce::engine::fold::{
    Condense, Fold, across, add_neighbours, along, along_each, store,
};
use crate::reduce::engine::{Needs, Reducer, Run, Tile, Whole};
use crate::reduce::extended::{Extended, power_of_two};
use crate::simd::*;

/// Beside products that add up to this, those that underflow do not matter.
const TINY: f64 = power_of_two(-900);

/// The loops for one type of value and one way of counting.
#[derive(Clone, Copy)]
pub struct Terms {
    size: usize,
    counting: Counting,
    along: fn(Level, &Run<'_>) -> (f64, f64),
    each: fn(Level, Whole<'_>, Out<'_>) -> bool,
}

impl Terms {
    /// For floats of `size` bytes. Weighted ones have 8.
    #[inline(always)]
    pub fn new(size: usize, counting: Counting) -> Self {
        macro_rules! terms {
            ($($parameters:tt)*) => {
                Self { size, counting, along: sum_run::<$($parameters)*>, each: sum_each::<$($parameters)*> }
            };
        }
        match (size, counting) {
            (4, Counting::Every) => terms!(f32, false, false),
            (4, _) => terms!(f32, true, false),
            (_, Counting::Every) => terms!(f64, false, false),
            (_, Counting::SkipNan) => terms!(f64, true, false),
            (_, Counting::Weighted) => terms!(f64, false, true),
        }
    }

    /// One result whose fast sum was not finite.
    fn redo(&self, whole: Whole<'_>, result: usize, room: &mut Vec<u64>) -> Sum {
        if self.counting == Counting::Every && whole.has(result, self.size, true) {
            return Sum::new(f64::NAN, whole.depth(self.size) as f64);
        }
        careful(self.counting, self.size, whole.run(result, self.size, room))
    }
}

/// A sum that starts from `initial`, or with `divide` a mean.
pub struct Total {
    pub terms: Terms,
    pub initial: f64,
    pub divide: bool,
    /// Whether weights that sum to zero are an error, and not NaN.
    pub needs_weight: bool,
}

/// The sum of some terms, and of their weights.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Sum {
    terms: Extended,
    weights: Extended,
}

impl Sum {
    #[inline(always)]
    fn new(terms: f64, weights: f64) -> Self {
        Self { terms: terms.into(), weights: weights.into() }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self { terms: self.terms + other.terms, weights: self.weights + other.weights }
    }
}

impl Reducer for Total {
    type State = Sum;
    type Output = f64;

    #[inline(always)]
    fn needs(&self) -> Needs {
        let gap = if self.terms.counting == Counting::SkipNan { NAN_BITS } else { 0 };
        let cost = if self.terms.counting == Counting::Every { 1 } else { 2 };
        Needs { size: self.terms.size, depth: 2048, gap, takes_runs: true, cost }
    }

    #[inline(always)]
    fn empty(&self) -> Sum {
        Sum::default()
    }

    #[inline(always)]
    fn along(&self, level: Level, run: Run<'_>, state: &mut Sum) {
        let (terms, weights) = (self.terms.along)(level, &run);
        if terms.is_nan() {
            *state = state.plus(careful(self.terms.counting, self.terms.size, run));
            return;
        }
        let sum = Sum::new(terms, weights);
        *state =
            if state.weights.is_zero() && state.terms.is_zero() { sum } else { state.plus(sum) };
    }

    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [Sum]) {
        let (whole, mut room) = (Whole::Columns(tile), Vec::new());
        (self.terms.each)(level, whole, Out::States(states));
        for (column, state) in
            states.iter_mut().enumerate().filter(|(_, state)| !state.terms.is_finite())
        {
            *state = self.terms.redo(whole, column, &mut room);
        }
    }

    fn finish_whole(&self, level: Level, whole: Whole<'_>, outputs: &mut [f64]) -> Result<bool> {
        if (self.terms.each)(level, whole, Out::Results(outputs, self)) {
            let mut room = Vec::new();
            for (result, output) in
                outputs.iter_mut().enumerate().filter(|(_, output)| !output.is_finite())
            {
                *output = self.finish(&self.terms.redo(whole, result, &mut room))?;
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn merge(&self, state: &mut Sum, other: &Sum) {
        *state = state.plus(*other);
    }

    #[inline(always)]
    fn is_settled(&self, state: &Sum) -> bool {
        state.terms.to_f64().is_nan() && !self.needs_weight
    }

    #[inline(always)]
    fn finish(&self, state: &Sum) -> Result<f64> {
        if !self.divide {
            return Ok(if self.initial == 0.0 {
                state.terms
            } else {
                state.terms + self.initial.into()
            }
            .to_f64());
        }
        if self.needs_weight && state.weights.is_zero() {
            return Err(zero_weights());
        }
        Ok((state.terms / state.weights).to_f64())
    }
}

/// The sum where the fast one overflowed, underflowed, or met something that is not finite.
#[cold]
fn careful(counting: Counting, size: usize, run: Run<'_>) -> Sum {
    let len = run.values.len() / size;
    let values = (0..len)
        .map(|i| if size == 4 { run.values::<f32>()[i].into() } else { run.values::<f64>()[i] });
    let weights = run.weights().iter().copied().chain(std::iter::repeat(1.0));
    let terms =
        values.zip(weights).filter(|(value, _)| counting != Counting::SkipNan || !value.is_nan());
    let unbounded =
        terms.clone().filter(|(value, weight)| !value.is_finite() || !weight.is_finite());
    match non_finite_sum(unbounded.map(|(value, weight)| value * weight)) {
        Some(sum) if counting != Counting::Weighted => Sum::new(sum, len as f64),
        Some(sum) => Sum::new(sum, terms.map(|(_, weight)| weight).sum()),
        None => terms.fold(Sum::default(), |sum, (value, weight)| {
            sum.plus(Sum { terms: Extended::from(value) * weight.into(), weights: weight.into() })
        }),
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> {
    sums: [S::f64s; 2],
    /// The weights' sum, or how many NaNs were skipped.
    tally: T::Vector<S>,
    /// The largest weighted term, and the largest of the terms' smaller factors.
    largest: [T::Vector<S>; 2],
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Lanes<S, T, SKIP, WEIGHTED> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = T::Vector::<S>::splat(simd, T::default());
        Self { sums: [S::f64s::splat(simd, 0.0); 2], tally: zero, largest: [zero; 2] }
    }

    /// The weights' sum in lanes that have taken `count` values.
    #[inline(always)]
    fn weights(&self, count: f64) -> [S::f64s; 2] {
        let tally = T::halves::<S>(self.tally);
        if WEIGHTED { tally } else { [-tally[0] + count, -tally[1] + count] }
    }

    /// The sums, with NaN where products underflowed or the weights' sum overflowed.
    #[inline(always)]
    fn checked_sums(&self) -> [S::f64s; 2] {
        if !WEIGHTED {
            return self.sums;
        }
        let (term, factor) =
            (T::halves::<S>(self.largest[0])[0], T::halves::<S>(self.largest[1])[0]);
        let sound = (term.simd_ge(TINY) | factor.simd_eq(0.0)) & self.weights(0.0)[0].is_finite();
        [sound.select(self.sums[0], S::f64s::splat(term.token(), f64::NAN)); 2]
    }
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Fold<S>
    for Lanes<S, T, SKIP, WEIGHTED>
{
    const WEIGHTED: bool = WEIGHTED;

    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], weights: [S::u8s; N]) {
        let zero = T::Vector::<S>::splat(self.tally.token(), T::default());
        // So few terms can be added in their own precision, and widened together.
        let (mut sum, mut tally) = (zero, zero);
        for i in 0..N {
            let (mut term, weight) =
                (T::Vector::<S>::from_bytes(values[i]), T::Vector::<S>::from_bytes(weights[i]));
            if SKIP {
                let number = term.simd_eq(term);
                (term, tally) =
                    (number.select(term, zero), number.select(tally, tally + T::from(true)));
            }
            if WEIGHTED {
                self.largest[1] = self.largest[1].max(term.abs().min(weight.abs()));
                (term, tally) = (term * weight, tally + weight);
                self.largest[0] = self.largest[0].max(term.abs());
            }
            sum = if i == 0 { term } else { sum + term };
        }
        for (total, half) in self.sums.iter_mut().zip(T::halves::<S>(sum)).take(T::HALVES) {
            *total += half;
        }
        if SKIP || WEIGHTED {
            self.tally += tally;
        }
    }
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Condense<S>
    for Lanes<S, T, SKIP, WEIGHTED>
{
    const LANES: usize = T::Vector::<S>::LEN;

    #[inline(always)]
    fn condense(self, next: Self) -> Self {
        let tally = if SKIP { add_neighbours(self.tally, next.tally) } else { self.tally };
        Self { sums: T::condense::<S>(self.sums, next.sums), tally, ..self }
    }
}

/// The sum of the terms, which is NaN if it must be done again, and that of the weights.
fn sum_run<T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    level: Level,
    run: &Run<'_>,
) -> (f64, f64) {
    let (terms, weights) = dispatch!(level, simd => sum_lanes::<_, T, SKIP, WEIGHTED>(simd, *run));
    // A sum that met NaN or the other infinity would be NaN, so one infinite value settles it.
    let is_settled = || {
        let mut values = run.values::<T>().iter();
        !WEIGHTED && terms.is_infinite() && values.any(|value| value.real().is_infinite())
    };
    let is_sound = terms.is_finite() && weights.is_finite() || is_settled();
    (if is_sound { terms } else { f64::NAN }, weights)
}

#[inline(always)]
fn sum_lanes<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    simd: S,
    run: Run<'_>,
) -> (f64, f64) {
    let lanes = along(simd, run, S::u8s::splat(simd, 0), Lanes::<S, T, SKIP, WEIGHTED>::new(simd));
    let count = (run.values.len() / size_of::<T>()) as f64;
    let weights = match (SKIP, WEIGHTED) {
        (false, false) => count,
        (true, _) => count - lanes.tally.reduce_sum().real(),
        (_, true) => lanes.tally.reduce_sum().real(),
    };
    (T::add_up::<S>(lanes.checked_sums()), weights)
}

/// Where a tile's sums go.
enum Out<'a> {
    States(&'a mut [Sum]),
    Results(&'a mut [f64], &'a Total),
}

/// Returns whether a result is not finite, and so must be done again.
fn sum_each<T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    level: Level,
    whole: Whole<'_>,
    mut out: Out<'_>,
) -> bool {
    let (count, mut doubtful) = (whole.depth(size_of::<T>()) as f64, false);
    match whole {
        Whole::Runs(runs) if !WEIGHTED => dispatch!(level, simd => along_each(
            simd,
            runs,
            #[inline(always)] |_| (SimdBase::splat(simd, 0), Lanes::<_, T, SKIP, WEIGHTED>::new(simd)),
            #[inline(always)] |first, lanes| doubtful |= out.put(first, lanes, count),
        )),
        Whole::Runs(_) => unreachable!("weighted values are staged"),
        Whole::Columns(tile) => dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |_| Lanes::<_, T, SKIP, WEIGHTED>::new(simd),
            #[inline(always)] |at, lanes| doubtful |= out.put(at / size_of::<T>(), lanes, count),
        )),
    }
    doubtful
}

impl Out<'_> {
    #[inline(always)]
    fn put<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool>(
        &mut self,
        first: usize,
        lanes: &Lanes<S, T, SKIP, WEIGHTED>,
        count: f64,
    ) -> bool {
        let (sums, weights, mut doubtful) = (lanes.checked_sums(), lanes.weights(count), false);
        for half in 0..T::HALVES {
            let (first, sums, weights) = (first + half * S::f64s::LEN, sums[half], weights[half]);
            match self {
                Self::States(states) => {
                    put_states(states, first, sums.as_slice(), weights.as_slice())
                }
                Self::Results(results, total) => {
                    let outputs = if total.divide { sums / weights } else { sums + total.initial };
                    doubtful |=
                        if total.needs_weight { outputs } else { sums }.is_finite().any_false();
                    store(outputs, results, first);
                }
            }
        }
        doubtful
    }
}

#[inline(never)]
fn put_states(states: &mut [Sum], first: usize, sums: &[f64], weights: &[f64]) {
    for ((state, &sum), &weight) in states.iter_mut().skip(first).zip(sums).zip(weights) {
        *state = Sum::new(sum, weight);
    }
}
