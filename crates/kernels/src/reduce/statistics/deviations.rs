//! The moments of a run or a tile in one pass, as sums of deviations from a guess at the mean.
//!
//! The guess is an early value. Afterwards the sums show whether it was close
//! enough, and whether anything overflowed or underflowed. If not, only that block is done again.

use super::lane::Sample;
use super::{Counting, Moments, careful};
use crate::reduce::engine::fold::{
    Condense, Fold, across, add_neighbours, along, along_each, load, load_padded, store,
};
use crate::reduce::engine::{Run, Tile, Whole};
use crate::reduce::extended::{Extended, power_of_two};
use crate::simd::*;

/// Sums of squares between these have not overflowed, and have lost nothing to underflow.
const SOUND: [f64; 2] = [power_of_two(-800), power_of_two(900)];

/// The rows that are searched for three values that count.
const PROBED: usize = 8;

/// How much the squares about the guess may exceed those about the mean.
const fn slack<T>() -> f64 {
    if size_of::<T>() == 4 { 65536.0 } else { 4.0 }
}

/// A value as it was before `bias` made it unsigned.
#[inline(always)]
fn exact<T: Sample>(value: T, bias: u64) -> Extended {
    if T::IS_FLOAT {
        return value.real().into();
    }
    let (high, low) = (value.bits() >> 32, value.bits() as u32);
    Extended::sum_of((high as i64 - (bias >> 32) as i64) as f64 * power_of_two(32), low.into())
}

/// Sums over some values of `w`, `w d` and `w d^2`, for weights `w` and deviations `d`.
#[derive(Clone, Copy)]
struct Sums<S: Simd> {
    weight: S::f64s,
    linear: S::f64s,
    squares: S::f64s,
    /// Zero if every deviation that has weight is.
    spread: S::f64s,
    lightest: S::f64s,
}

impl<S: Simd> Sums<S> {
    /// The mean deviation, and the squares about the mean. Those are NaN if they may be wrong.
    #[inline(always)]
    fn centred(&self, slack: f64) -> (S::f64s, S::f64s) {
        let offset = self.weight.simd_eq(0.0).select(self.linear, self.linear / self.weight);
        let squares = self.squares - self.linear * offset;
        let in_range = self.squares.simd_lt(SOUND[1])
            & (self.squares.simd_gt(SOUND[0]) | self.spread.simd_eq(0.0));
        let weighable = self.lightest.simd_ge(0.0) & self.weight.simd_lt(SOUND[1]);
        let sound = in_range & weighable & (squares * slack).simd_ge(self.squares);
        (offset, sound.select(squares, S::f64s::splat(squares.token(), f64::NAN)))
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> {
    centre: T::Vector<S>,
    bias: S::u8s,
    linear: [S::f64s; 2],
    squares: [S::f64s; 2],
    /// The weights' sum as `f64`, or how many NaNs were skipped as `T`.
    tally: S::u8s,
    spread: S::u64s,
    lightest: S::f64s,
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Lanes<S, T, SKIP, WEIGHTED> {
    /// Only these can have squares that underflow.
    const TRACKS_SPREAD: bool = WEIGHTED || (T::IS_FLOAT && T::HALVES == 1);

    #[inline(always)]
    fn new(simd: S, centre: T::Vector<S>, bias: u64) -> Self {
        let zero = S::f64s::splat(simd, 0.0);
        let (linear, squares, tally, spread) =
            ([zero; 2], [zero; 2], zero.to_bytes(), zero.to_bits());
        Self { centre, bias: T::repeat(simd, bias), linear, squares, tally, spread, lightest: zero }
    }

    /// Starts on a run, whose spare lanes are padded with `centre`.
    #[inline(always)]
    fn padded(simd: S, centre: T, bias: u64) -> (S::u8s, Self) {
        let lanes = Self::new(simd, SimdBase::splat(simd, centre), bias);
        (Self::read(lanes.centre.to_bytes(), lanes.bias).to_bytes(), lanes)
    }

    #[inline(always)]
    fn read(bytes: S::u8s, bias: S::u8s) -> T::Vector<S> {
        T::Vector::<S>::from_bytes(if T::IS_FLOAT { bytes } else { bytes ^ bias })
    }

    /// One half's sums, in lanes that have taken `count` values.
    #[inline(always)]
    fn sums(&self, half: usize, count: f64) -> Sums<S> {
        let weight = match WEIGHTED {
            true => S::f64s::from_bytes(self.tally),
            false => -T::halves::<S>(T::Vector::<S>::from_bytes(self.tally))[half] + count,
        };
        let spread = S::f64s::from_bits(self.spread);
        Sums {
            weight,
            linear: self.linear[half],
            squares: self.squares[half],
            spread,
            lightest: self.lightest,
        }
    }

    /// The sums of all lanes together, in every lane.
    #[inline(always)]
    fn totals(&self, simd: S, count: f64) -> Sums<S> {
        let weight = match (SKIP, WEIGHTED) {
            (false, false) => count,
            (true, _) => count - T::Vector::<S>::from_bytes(self.tally).reduce_sum().real(),
            (_, true) => S::f64s::from_bytes(self.tally).reduce_sum(),
        };
        let spread = S::f64s::from_bits(self.spread).simd_eq(0.0).any_false();
        Sums {
            weight: S::f64s::splat(simd, weight),
            linear: S::f64s::splat(simd, T::add_up::<S>(self.linear)),
            squares: S::f64s::splat(simd, T::add_up::<S>(self.squares)),
            spread: S::f64s::splat(simd, spread.into()),
            lightest: S::f64s::splat(simd, if WEIGHTED { self.lightest.reduce_min() } else { 0.0 }),
        }
    }

    /// Starts on the strip at `at`, from the median of each lane's first three values that count.
    #[inline(always)]
    fn probe(simd: S, tile: &Tile<'_>, at: usize, bias: u64) -> Self {
        let (zero, end) = (T::Vector::<S>::splat(simd, T::default()), at + S::u8s::LEN);
        let mut lanes = Self::new(simd, zero, bias);
        let mut three = [zero; 3];
        let mut started = zero.simd_lt(zero);
        for row in (0..tile.height().min(if SKIP || WEIGHTED { PROBED } else { 3 })).rev() {
            let value = Self::read(
                load_padded(simd, tile.values.bytes, tile.values.rows[row] + at),
                lanes.bias,
            );
            let counts = if WEIGHTED {
                T::Vector::<S>::from_bytes(load(simd, tile.weights.row(row, end), at)).simd_gt(zero)
            } else {
                value.simd_eq(value)
            };
            let shifted = [value, started.select(three[0], value), started.select(three[1], value)];
            for (kept, shifted) in three.iter_mut().zip(shifted) {
                *kept = counts.select(shifted, *kept);
            }
            started |= counts;
        }
        let [a, b, c] = three;
        lanes.centre = a.min(b).max(a.max(b).min(c));
        lanes
    }
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Fold<S>
    for Lanes<S, T, SKIP, WEIGHTED>
{
    const WEIGHTED: bool = WEIGHTED;

    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], weights: [S::u8s; N]) {
        let zero = S::f64s::splat(self.centre.token(), 0.0);
        let (mut linear, mut squares, mut weight) =
            ([zero; 2], if N == 1 { self.squares } else { [zero; 2] }, zero);
        let mut skipped = T::Vector::<S>::from_bytes(zero.to_bytes());
        for i in 0..N {
            let mut value = Self::read(values[i], self.bias);
            if SKIP {
                let number = value.simd_eq(value);
                (value, skipped) = (
                    number.select(value, self.centre),
                    number.select(skipped, skipped + T::from(true)),
                );
            }
            let deviations = T::deviations::<S>(value, self.centre);
            for half in 0..T::HALVES {
                let (mut counted, mut term) = (deviations[half], deviations[half]);
                if WEIGHTED {
                    let own = S::f64s::from_bytes(weights[i]);
                    (term, weight) = (term * own, weight + own);
                    counted = own.simd_eq(zero).select(zero, counted);
                    self.lightest = self.lightest.min(own);
                }
                if Self::TRACKS_SPREAD {
                    self.spread |= counted.to_bits();
                }
                linear[half] = if i == 0 { term } else { linear[half] + term };
                squares[half] = term.mul_add(deviations[half], squares[half]);
            }
        }
        for half in 0..T::HALVES {
            self.linear[half] += linear[half];
            self.squares[half] =
                if N == 1 { squares[half] } else { self.squares[half] + squares[half] };
        }
        if WEIGHTED {
            self.tally = (S::f64s::from_bytes(self.tally) + weight).to_bytes();
        } else if SKIP {
            self.tally = (T::Vector::<S>::from_bytes(self.tally) + skipped).to_bytes();
        }
    }
}

impl<S: Simd, T: Sample, const SKIP: bool, const WEIGHTED: bool> Condense<S>
    for Lanes<S, T, SKIP, WEIGHTED>
{
    const LANES: usize = T::Vector::<S>::LEN;

    /// Neighbouring lanes have the same centre.
    #[inline(always)]
    fn condense(mut self, next: Self) -> Self {
        self.centre = self.centre.unzip_low(next.centre);
        self.linear = T::condense::<S>(self.linear, next.linear);
        self.squares = T::condense::<S>(self.squares, next.squares);
        if SKIP {
            self.tally =
                add_neighbours(T::Vector::<S>::from_bytes(self.tally), next.tally.bitcast())
                    .to_bytes();
        }
        if Self::TRACKS_SPREAD {
            self.spread = self.spread.unzip_low(next.spread) | self.spread.unzip_high(next.spread);
        }
        self
    }
}

/// The median of the first three values that count, or with slack to spare just the first.
#[inline(always)]
fn guess<T: Sample, const SKIP: bool, const WEIGHTED: bool>(run: Run<'_>, bias: u64) -> T {
    let values = run.values.chunks_exact(size_of::<T>()).map(|bytes| {
        T::with_bits(
            bytemuck::pod_read_unaligned::<T>(bytes).bits() ^ if T::IS_FLOAT { 0 } else { bias },
        )
    });
    let counts = |&(i, value): &(usize, T)| {
        if WEIGHTED { run.weights()[i] > 0.0 } else { !SKIP || !value.is_nan() }
    };
    let mut early = values.enumerate().filter(counts).map(|(_, value)| value);
    let a = early.next().unwrap_or_default();
    if size_of::<T>() == 4 {
        return a;
    }
    let (b, c) = (early.next().unwrap_or(a), early.next().unwrap_or(a));
    let (low, high) = (if a < b { a } else { b }, if a > b { a } else { b });
    let upper = if c < high { c } else { high };
    if low < upper { upper } else { low }
}

#[inline(always)]
fn moments<T: Sample>(centre: T, bias: u64, [weight, offset, squares]: [f64; 3]) -> Moments {
    let mean = if T::IS_FLOAT {
        Extended::sum_of(centre.real(), offset)
    } else {
        exact(centre, bias) + offset.into()
    };
    Moments { weight: weight.into(), mean, squares: squares.into() }
}

/// The weight, the mean's offset from `centre`, and the squares or NaN.
#[inline(never)]
fn sum_run<T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    level: Level,
    run: Run<'_>,
    centre: T,
    bias: u64,
) -> [f64; 3] {
    dispatch!(level, simd => {
        let (padding, lanes) = Lanes::<_, T, SKIP, WEIGHTED>::padded(simd, centre, bias);
        let lanes = along(simd, run, padding, lanes);
        let sums = lanes.totals(simd, (run.values.len() / size_of::<T>()) as f64);
        let (offset, squares) = sums.centred(slack::<T>());
        [sums.weight[0], offset[0], squares[0]]
    })
}

/// The moments of a run of `T`, to which `bias` was not yet added.
pub fn of_run<T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    level: Level,
    run: Run<'_>,
    bias: u64,
) -> Moments {
    let values = run.values::<T>().iter().map(|value| T::with_bits(value.bits() ^ bias));
    let mut centre = guess::<T, SKIP, WEIGHTED>(run, bias);
    for _ in 0..2 {
        let sums @ [_, offset, squares] = sum_run::<T, SKIP, WEIGHTED>(level, run, centre, bias);
        if !squares.is_nan() {
            return moments(centre, bias, sums);
        } else if !offset.is_finite() {
            break;
        }
        centre = centre.moved(offset);
    }
    let counting = Counting::of(SKIP, WEIGHTED);
    if let Some(moments) = careful::unbounded(values.clone().map(T::real), run.weights(), counting)
    {
        return moments;
    }
    let rescaled = match (T::IS_FLOAT && T::HALVES == 1, WEIGHTED) {
        (true, false) => {
            careful::rescaled(run.values(), &|run| of_run::<T, SKIP, WEIGHTED>(level, run, bias))
        }
        _ => None,
    };
    let mut numbers = values.filter(|value| !value.is_nan()).map(|value| exact(value, bias));
    rescaled.unwrap_or_else(|| careful::one_by_one(&mut numbers, run.weights()))
}

/// Where a tile's moments go. Those that must be done again have NaN for their squares or result.
pub enum Out<'a> {
    States(&'a mut [Moments]),
    /// Variances, or with `root` standard deviations. Weights are too wide-ranging for these.
    Results {
        results: &'a mut [f64],
        ddof: f64,
        root: bool,
    },
}

/// Returns whether any must be done again.
pub fn of_each<T: Sample, const SKIP: bool, const WEIGHTED: bool>(
    level: Level,
    whole: Whole<'_>,
    bias: u64,
    mut out: Out<'_>,
) -> bool {
    let (count, mut doubtful) = (whole.depth(size_of::<T>()) as f64, false);
    match whole {
        Whole::Runs(runs) if !WEIGHTED => dispatch!(level, simd => along_each(
            simd,
            runs,
            #[inline(always)] |run| Lanes::<_, T, SKIP, WEIGHTED>::padded(simd, guess::<T, SKIP, WEIGHTED>(run, bias), bias),
            #[inline(always)] |first, lanes| doubtful |= out.put(first, lanes, count, bias),
        )),
        Whole::Runs(_) => unreachable!("weighted values are staged"),
        Whole::Columns(tile) => dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |at| Lanes::<_, T, SKIP, WEIGHTED>::probe(simd, tile, at, bias),
            #[inline(always)] |at, lanes| doubtful |= out.put(at / size_of::<T>(), lanes, count, bias),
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
        bias: u64,
    ) -> bool {
        let mut doubtful = false;
        for half in 0..T::HALVES {
            let (skipped, sums) = (half * S::f64s::LEN, lanes.sums(half, count));
            let (offset, squares) = sums.centred(slack::<T>());
            doubtful |= squares.is_nan().any_true();
            match self {
                Self::States(states) => {
                    let states = states.get_mut(first + skipped..).unwrap_or_default();
                    let centres = &lanes.centre.as_slice()[skipped..][..S::f64s::LEN];
                    put_states(
                        states,
                        centres,
                        bias,
                        [sums.weight.as_slice(), offset.as_slice(), squares.as_slice()],
                    );
                }
                Self::Results { results, ddof, root } => {
                    let freedom = sums.weight - *ddof;
                    let nan = S::f64s::splat(freedom.token(), f64::NAN);
                    let variance = (freedom.simd_gt(0.0) & sums.weight.simd_gt(0.0))
                        .select(squares / freedom, nan);
                    store(if *root { variance.sqrt() } else { variance }, results, first + skipped);
                }
            }
        }
        doubtful
    }
}

#[inline(never)]
fn put_states<T: Sample>(states: &mut [Moments], centres: &[T], bias: u64, sums: [&[f64]; 3]) {
    for (lane, (state, &centre)) in states.iter_mut().zip(centres).enumerate() {
        *state = moments(centre, bias, sums.map(|sum| sum[lane]));
    }
}
