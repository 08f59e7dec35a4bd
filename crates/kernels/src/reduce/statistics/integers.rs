//! Exact sums of integers, and the counts and truth tests that are such sums.

use std::ops::RangeInclusive;

use quernel_queue::backend::Room;
use quernel_queue::{Fault, Result};

use super::lane::Lane;
use crate::reduce::engine::fold::{Fold, across, along, store};
use crate::reduce::engine::{Needs, Reducer, Run, Tile, WIDE, Whole};
use crate::simd::*;

/// The words that hold a tile's sums, which are twice as wide as its values.
const COLUMNS: usize = 2 * WIDE / size_of::<u64>();

/// What a sum of terms says. Its output is the bits of a 64-bit integer, or of an `f64`.
pub enum Verdict {
    /// The sum plus `initial`, which must be in `range`.
    Integer { initial: i128, range: RangeInclusive<i128> },
    /// The sum plus `initial`, over `divisor`.
    Real { initial: f64, divisor: f64 },
    /// Whether a term was 1, or `initial` is true.
    Any { initial: bool },
    /// Whether every term was 1.
    All,
}

/// Sums `min((value ^ flip) & keep, cap) - bias` over unsigned values of `size` bytes.
pub struct Tally {
    size: usize,
    flip: u64,
    keep: u64,
    cap: u64,
    bias: u64,
    verdict: Verdict,
}

impl Tally {
    /// Sums integers that `bias` makes unsigned.
    #[inline(always)]
    pub fn of_integers(size: usize, bias: u64, verdict: Verdict) -> Self {
        Self { size, flip: bias, keep: u64::MAX, cap: u64::MAX, bias, verdict }
    }

    /// Counts the values that have any bit of `keep`.
    #[inline(always)]
    pub fn of_nonzero(size: usize, keep: u64, verdict: Verdict) -> Self {
        // Counting the zeros instead lets the first one settle the answer.
        let bias = matches!(verdict, Verdict::All).into();
        Self { size, flip: 0, keep, cap: 1, bias, verdict }
    }
}

/// Evaluates `$body` with `$T` naming the unsigned type of `$size` bytes.
macro_rules! with_word {
    ($size:expr, $T:ident => $body:expr) => {
        with_word!($size, $T => $body, 1: u8, 2: u16, 4: u32, _: u64)
    };
    ($size:expr, $T:ident => $body:expr, $($case:tt: $ty:ty),*) => {
        match $size {
            $($case => {
                type $T = $ty;
                $body
            })*
        }
    };
}

impl Reducer for Tally {
    type State = i128;
    type Output = u64;

    #[inline(always)]
    fn needs(&self) -> Needs {
        let gap = matches!(self.verdict, Verdict::All).into();
        Needs {
            size: self.size,
            depth: if self.size == 1 { 256 } else { 4096 },
            gap,
            takes_runs: false,
            cost: 2,
        }
    }

    #[inline(always)]
    fn empty(&self) -> i128 {
        0
    }

    fn along(&self, level: Level, run: Run<'_>, sum: &mut i128) {
        let bias = (run.values.len() >> self.size.ilog2()) as i128 * i128::from(self.bias);
        *sum += with_word!(self.size, T => dispatch!(level, simd => {
            along(simd, run, T::repeat(simd, self.flip), Lanes::<_, T>::new(simd, self)).total()
        })) - bias;
    }

    fn across(&self, level: Level, tile: &Tile<'_>, sums: &mut [i128]) {
        let (bias, mut room) = (tile.height() as i128 * i128::from(self.bias), Room::default());
        let columns = self.sum_columns(level, tile, &mut room);
        if self.size == 8 {
            let (low, high) = columns.split_at(COLUMNS / 2);
            for ((sum, &low), &high) in sums.iter_mut().zip(low).zip(high) {
                *sum = i128::from(low) + (i128::from(high) << 32) - bias;
            }
        } else {
            with_word!(self.size, T => widen::<T, _>(columns, sums, |sum| i128::from(sum) - bias));
        }
    }

    /// The sums of one tile nearly always fit 63 bits, and then they can be finished in vectors.
    fn finish_whole(&self, level: Level, whole: Whole<'_>, outputs: &mut [u64]) -> Result<bool> {
        let Whole::Columns(tile) = whole else { return Ok(false) };
        let (height, mut room) = (tile.height() as i64, Room::default());
        let bias = height.wrapping_mul(self.bias as i64);
        let bounds = match self.size {
            8 => [if self.bias == 0 { 0 } else { -1 << 62 }, 1 << 62],
            _ => [-bias, (height << (8 * self.size)) - bias],
        };
        let start = match &self.verdict {
            Verdict::Integer { initial, range }
                if bounds.iter().all(|bound| range.contains(&(i128::from(*bound) + initial))) =>
            {
                *initial as i64
            }
            Verdict::Integer { .. } => return Ok(false),
            _ => 0,
        };
        let columns = self.sum_columns(level, tile, &mut room);
        let start = start.wrapping_sub(bias);
        if self.size < 8 {
            with_word!(self.size, T => dispatch!(level, _ => {
                widen::<T, _>(columns, outputs, #[inline(always)] |sum| sum.wrapping_add_signed(start));
            }));
        } else if !dispatch!(level, _ => join(columns, [start as u64, height as u64 * (self.bias >> 32)], outputs))
        {
            return Ok(false);
        }
        match self.verdict {
            Verdict::Integer { .. } => {}
            Verdict::Real { initial, divisor } => {
                dispatch!(level, _ => for sum in outputs.iter_mut() {
                    *sum = ((*sum as i64 as f64 + initial) / divisor).to_bits();
                })
            }
            Verdict::Any { initial } => {
                outputs.iter_mut().for_each(|sum| *sum = (*sum != 0 || initial).into())
            }
            Verdict::All => outputs.iter_mut().for_each(|sum| *sum = (*sum == 0).into()),
        }
        Ok(true)
    }

    #[inline(always)]
    fn merge(&self, sum: &mut i128, other: &i128) {
        *sum += other;
    }

    #[inline(always)]
    fn settles_soon(&self) -> bool {
        matches!(self.verdict, Verdict::Any { .. } | Verdict::All)
    }

    #[inline(always)]
    fn is_settled(&self, &sum: &i128) -> bool {
        self.settles_soon() && sum != 0
    }

    #[inline(always)]
    fn finish(&self, &sum: &i128) -> Result<u64> {
        Ok(match &self.verdict {
            Verdict::Integer { initial, range } if range.contains(&(sum + initial)) => {
                (sum + initial) as u64
            }
            Verdict::Integer { initial, range } => return Err(overflow(sum + initial, range)),
            Verdict::Real { initial, divisor } => {
                ((i64::try_from(sum).map_or_else(|_| rounded(sum), |sum| sum as f64) + initial)
                    / divisor)
                    .to_bits()
            }
            Verdict::Any { initial } => (sum != 0 || *initial).into(),
            Verdict::All => (sum == 0).into(),
        })
    }
}

/// Kept out of line, or this slow conversion is made whether or not it is needed.
#[inline(never)]
fn rounded(sum: i128) -> f64 {
    sum as f64
}

#[cold]
fn overflow(sum: i128, range: &RangeInclusive<i128>) -> quernel_queue::Error {
    let (low, high) = (range.start(), range.end());
    Fault::Overflow.of("a", format!("its sum, {sum}, is outside the result type's {low} to {high}"))
}

/// An unsigned type, and the type whose two halves are summed apart so that neither overflows.
///
/// The halves are two neighbouring values, except that a `u64` is itself cut in two.
trait Word: Lane {
    type Wide: Lane;

    /// The high halves.
    fn high<S: Simd>(wide: Wide<S, Self>) -> Wide<S, Self>;

    /// The sums of the low halves, given the wrapped sums of the wholes and those of the high ones.
    fn low<S: Simd>(wholes: Wide<S, Self>, high: Wide<S, Self>) -> Wide<S, Self>;
}

type Wide<S, T> = <<T as Word>::Wide as Lane>::Vector<S>;

macro_rules! words {
    ($($ty:ty: $wide:ty, $vector:ident;)*) => {$(
        impl Word for $ty {
            type Wide = $wide;

            #[inline(always)]
            fn high<S: Simd>(wide: S::$vector) -> S::$vector {
                wide >> (<$wide>::BITS / 2)
            }

            #[inline(always)]
            fn low<S: Simd>(wholes: S::$vector, high: S::$vector) -> S::$vector {
                wholes - (high << (<$wide>::BITS / 2))
            }
        }
    )*};
}

words! {
    u8: u16, u16s;
    u16: u32, u32s;
    u32: u64, u64s;
    u64: u64, u64s;
}

/// Fills `out` from the wide sums that [`Tally::sum_columns`] left in `columns`.
#[inline(always)]
fn widen<T: Word, O>(columns: &[u64], out: &mut [O], finish: impl Fn(u64) -> O) {
    for (out, sum) in out.iter_mut().zip(bytemuck::cast_slice::<_, T::Wide>(columns)) {
        *out = finish(sum.bits());
    }
}

/// Fills `out` with `start` plus the sums that `columns` holds in halves. Returns whether all are
/// within 2^62 of zero, once `bias` is taken from their high halves.
#[inline(always)]
fn join(columns: &[u64], [start, bias]: [u64; 2], out: &mut [u64]) -> bool {
    let ((low, high), mut far) = (columns.split_at(COLUMNS / 2), 0);
    for ((out, &low), &high) in out.iter_mut().zip(low).zip(high) {
        *out = low.wrapping_add(high << 32).wrapping_add(start);
        far |= (high + (low >> 32) + (1 << 29)).wrapping_sub(bias) >> 30;
    }
    far == 0
}

impl Tally {
    /// A wide sum for each column. Those of `u64` have their high halves further on.
    fn sum_columns<'a>(
        &self,
        level: Level,
        tile: &Tile<'_>,
        room: &'a mut Room<u64, COLUMNS>,
    ) -> &'a [u64] {
        let columns = room.stale();
        with_word!(self.size, T => dispatch!(level, simd => across(
            simd,
            tile,
            #[inline(always)] |_| Lanes::<_, T>::new(simd, self),
            #[inline(always)] |at, lanes| lanes.put(bytemuck::cast_slice_mut(columns), at / size_of::<T>()),
        )));
        columns
    }
}

#[derive(Clone, Copy)]
struct Lanes<S: Simd, T: Word> {
    flip: S::u8s,
    keep: S::u8s,
    cap: T::Vector<S>,
    wholes: Wide<S, T>,
    high: Wide<S, T>,
}

impl<S: Simd, T: Word> Lanes<S, T> {
    #[inline(always)]
    fn new(simd: S, tally: &Tally) -> Self {
        let (cap, zero) = (
            SimdBase::splat(simd, T::with_bits(tally.cap)),
            SimdBase::splat(simd, T::Wide::default()),
        );
        Self {
            flip: T::repeat(simd, tally.flip),
            keep: T::repeat(simd, tally.keep),
            cap,
            wholes: zero,
            high: zero,
        }
    }

    #[inline(always)]
    fn put(&self, sums: &mut [T::Wide], first: usize) {
        let low = T::low::<S>(self.wholes, self.high);
        let (halves, apart) = match size_of::<T>() {
            8 => ((low, self.high), COLUMNS / 2),
            _ => (low.interleave(self.high), low.as_slice().len()),
        };
        store(halves.0, sums, first);
        store(halves.1, sums, first + apart);
    }

    #[inline(always)]
    fn total(&self) -> i128 {
        let (mut low, mut high) = (0, 0);
        for (a, b) in
            T::low::<S>(self.wholes, self.high).as_slice().iter().zip(self.high.as_slice())
        {
            (low, high) = (low + a.bits(), high + b.bits());
        }
        i128::from(low) + (i128::from(high) << if size_of::<T>() == 8 { 32 } else { 0 })
    }
}

impl<S: Simd, T: Word> Fold<S> for Lanes<S, T> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], _: [S::u8s; N]) {
        for bytes in values {
            let terms = T::Vector::<S>::from_bytes((bytes ^ self.flip) & self.keep).min(self.cap);
            let wide = Wide::<S, T>::from_bytes(terms.to_bytes());
            (self.wholes, self.high) = (self.wholes + wide, self.high + T::high::<S>(wide));
        }
    }
}
