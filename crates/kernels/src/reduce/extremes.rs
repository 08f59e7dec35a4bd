//! The least and the greatest value, where they are, and the range between them.

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use quernel_queue::{Cx, Result};

use super::engine::{Sink, reduce};
use super::statistics::{Extremum, Peaks, Position};
use super::stored::Class;
use super::{Reduction, Results};
use crate::simd::{Level, dispatch};
use crate::{Cast, Element};

/// One end of the values' order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The minimum.
    Least,
    /// The maximum.
    Greatest,
}

/// Evaluates `$body` with `$T` naming the lane that values of this class are compared as.
macro_rules! with_lane {
    ($class:expr, $size:expr, $T:ident => $body:expr) => {
        with_lane!(($class, $size), $T => $body,
            (Class::Float, 4) => f32, (Class::Float, _) => f64,
            (_, 1) => u8, (_, 2) => u16, (_, 4) => u32, _ => u64)
    };
    ($key:expr, $T:ident => $body:expr, $($case:pat => $ty:ty),*) => {
        match $key {
            $($case => {
                type $T = $ty;
                $body
            })*
        }
    };
}

/// Makes every true byte the greatest there is, so that they tie and the first ends the search.
fn saturate_booleans(level: Level, from: &[u8], to: &mut [u8]) {
    dispatch!(level, _ => for (to, &from) in to.iter_mut().zip(from) {
        *to = if from == 0 { 0 } else { u8::MAX };
    });
}

/// The bits of an `f16` as an integer in the same order, with NaN at one end.
#[inline(always)]
fn rank_half(bits: u16, nan_is_high: bool) -> u16 {
    let rank = bits ^ ((bits.cast_signed() >> 15).cast_unsigned() | 0x8000);
    let is_nan = bits & 0x7fff > f16::INFINITY.to_bits();
    if is_nan { if nan_is_high { u16::MAX } else { 0 } } else { rank }
}

fn rank_halves<const NAN_IS_HIGH: bool>(level: Level, from: &[u8], to: &mut [u8]) {
    let (from, to): (&[u16], &mut [u16]) = (cast_slice(from), cast_slice_mut(to));
    dispatch!(level, _ => for (rank, &bits) in to.iter_mut().zip(from) {
        *rank = rank_half(bits, NAN_IS_HIGH);
    });
}

/// The reverse of [`rank_halves`]. Both ends become NaN.
fn unrank_halves(_: Level, from: &[u8], to: &mut [u8]) {
    for (bits, &rank) in cast_slice_mut::<_, u16>(to).iter_mut().zip(cast_slice::<_, u16>(from)) {
        *bits = if rank >= 0x8000 { rank ^ 0x8000 } else { !rank };
    }
}

impl Reduction<'_> {
    /// The least or greatest of real values and any `initial`, in their own type.
    ///
    /// Without `initial`, there must be values in each result.
    pub fn extremum(
        &self,
        cx: &Cx<'_>,
        end: End,
        initial: Option<Cast>,
        out: Results<'_>,
    ) -> Result<()> {
        let (storage, greatest) = (self.values.storage, end == End::Greatest);
        let (mut values, mut class, mut sink) =
            (self.values.as_stored(), storage.class, Sink::bits(out));
        // NaN is ranked so that it wins, or so that it loses if it is skipped.
        let nan_is_high = greatest != self.skip_nan;
        if storage.is(Class::Float, 2) {
            let rank = if nan_is_high { rank_halves::<true> } else { rank_halves::<false> };
            (values, class, sink) =
                (self.values.converted(2, rank), Class::Unsigned, sink.through(unrank_halves));
        }
        let initial = initial.map(|initial| match (storage.class, storage.size) {
            (Class::Float, 2) => rank_half(f16::narrow(initial).to_bits(), nan_is_high).into(),
            (Class::Float, 4) => f32::narrow(initial).to_bits().into(),
            (Class::Float, _) => f64::narrow(initial).to_bits(),
            (Class::Signed, _) => i64::narrow(initial) as u64,
            _ => u64::narrow(initial),
        });
        with_lane!(class, storage.size, T => {
            let extremum = Extremum::<T>::new(greatest, storage.bias(), self.skip_nan, initial);
            reduce(cx, &extremum, self.job(values), sink)
        })
    }

    /// Where the first least or greatest of real values is, counting in row-major order.
    ///
    /// There must be values in each result, and no mask. If all are skipped NaNs, that is an error.
    pub fn position(&self, cx: &Cx<'_>, end: End, out: &mut [i64]) -> Result<()> {
        let storage = self.values.storage;
        if out.len() == self.values.layout.len() && !self.skip_nan {
            // Each result has one value.
            out.fill(0);
            return Ok(());
        }
        let values = if storage.class == Class::Bool {
            self.values.converted(1, saturate_booleans)
        } else {
            self.values.as_lanes()
        };
        with_lane!(storage.class, values.working, T => {
            let extremum = Extremum::<T>::new(end == End::Greatest, storage.bias(), self.skip_nan, None);
            reduce(cx, &Position(extremum), self.job(values), Sink::of(out))
        })
    }

    /// The greatest of real values less the least. For signed integers `out` is `i64`.
    ///
    /// There must be values in each result, and no mask.
    pub fn range(&self, cx: &Cx<'_>, out: Results<'_>) -> Result<()> {
        let (storage, values) = (self.values.storage, self.values.as_lanes());
        let sink = if storage.is_integral() { Sink::integers(out) } else { Sink::reals(out) };
        with_lane!(storage.class, values.working, T => {
            reduce(cx, &Peaks::<T, 1>::new(storage.bias(), self.skip_nan), self.job(values), sink)
        })
    }

    /// The least and then the greatest of real values, as two of `out`, which has their type.
    ///
    /// There must be values, one result, and no mask.
    pub fn bounds(&self, cx: &Cx<'_>, out: Results<'_>) -> Result<()> {
        let (storage, values, mut bounds) =
            (self.values.storage, self.values.as_lanes(), [[0_u64; 2]]);
        with_lane!(storage.class, values.working, T => {
            reduce(cx, &Peaks::<T, 2>::new(storage.bias(), self.skip_nan), self.job(values), Sink::of(&mut bounds))
        })?;
        let convert = if storage.is_integral() { storage.from_i64 } else { storage.from_f64 };
        convert(cx.simd(), bytemuck::cast_slice(&bounds), out.bytes);
        Ok(())
    }
}
