//! The edges of bins: given ones, and even ones with the very bits of NumPy's.

use std::cmp::Ordering;

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result, Scratch};

use super::Keys;
use super::even::Even;
use super::keys::with_keys;
use super::tally::{CHUNK, light_part_len};
use crate::convert::convert;
use crate::layout::pieces;
use crate::parts::for_parts;
use crate::simd::dispatch;
use crate::{Cast, Element, Source};

/// A real number of any type. Comparisons between the two kinds are exact.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    /// An integer of at most 64 bits.
    Whole(i128),
    /// A floating-point number.
    Real(f64),
}

impl Edge {
    /// The value of an element, or its real part.
    #[inline]
    pub fn of(value: impl Element) -> Self {
        match value.to_cast() {
            Cast::Signed(value) => Self::Whole(value.into()),
            Cast::Unsigned(value) => Self::Whole(value.into()),
            real => Self::Real(f64::narrow(real)),
        }
    }

    /// The nearest `f64`.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Whole(value) => {
                i64::try_from(value).map_or(value as u64 as f64, |value| value as f64)
            }
            Self::Real(value) => value,
        }
    }

    /// `self - other`, with integers subtracted before they are rounded.
    #[inline]
    pub fn minus(self, other: Self) -> f64 {
        match (self, other) {
            (Self::Whole(a), Self::Whole(b)) => (a - b) as f64,
            _ => self.to_f64() - other.to_f64(),
        }
    }
}

impl PartialEq for Edge {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for Edge {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        if let (Self::Real(a), Self::Real(b)) = (self, other) {
            return a.partial_cmp(b);
        }
        // Rounding keeps order, and a float that ties with a rounded integer is whole.
        let whole = |edge| match edge {
            Self::Whole(value) => value,
            Self::Real(value) => value as i128,
        };
        let order = self.to_f64().partial_cmp(&other.to_f64())?;
        Some(order.then_with(|| whole(*self).cmp(&whole(*other))))
    }
}

/// A floating-point type that edges are computed or stored in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Precision {
    Half,
    Single,
    Double,
}

impl Precision {
    /// The nearest number of this type.
    #[inline]
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::Half => value.cast::<f16>().cast(),
            Self::Single => value.cast::<f32>().cast(),
            Self::Double => value,
        }
    }

    /// At least the gap between neighbours of this type that are no larger than `magnitude`.
    fn spacing(self, magnitude: f64) -> f64 {
        let (epsilon, least) = match self {
            Self::Half => (f16::EPSILON.into(), f16::MIN_POSITIVE.into()),
            Self::Single => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            Self::Double => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        (epsilon * magnitude).max(least)
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Signed,
    Unsigned,
    Real,
}

/// A list of edges, each with its exact value.
pub struct Edges(Form);

enum Form {
    Listed(Scratch<u64>, Kind),
    Even(Even),
}

impl PartialEq for Edges {
    fn eq(&self, other: &Self) -> bool {
        self.count() == other.count() && (0..self.count()).all(|i| self.get(i) == other.get(i))
    }
}

impl Edges {
    /// The elements of a 1-d array.
    pub fn given(cx: &Cx<'_>, values: Keys<'_>) -> Result<Self> {
        let mut bits = cx.recycled::<u64>(values.layout().len())?;
        for_parts(cx, &mut bits, CHUNK, |first, bits| {
            with_keys!(values, source => widen(cx, source, first, bits));
            Ok(())
        })?;
        let kind = match values {
            Keys::I32(_) | Keys::I64(_) => Kind::Signed,
            Keys::U64(_) => Kind::Unsigned,
            Keys::F32(_) | Keys::F64(_) => Kind::Real,
        };
        Ok(Self(Form::Listed(bits, kind)))
    }

    /// The edges of `bins` even bins between two finite numbers, as `numpy.linspace` finds them.
    ///
    /// An integer end that `f64` cannot hold is rounded outwards, so that it stays in its bin.
    pub fn even(
        cx: &Cx<'_>,
        [first, last]: [Edge; 2],
        bins: usize,
        computed: Precision,
        stored: Precision,
    ) -> Result<Self> {
        let (low, high) = (first.to_f64(), last.to_f64());
        let low = if Edge::Real(low) > first { low.next_down() } else { low };
        let high = if Edge::Real(high) < last { high.next_up() } else { high };
        let round = |value| computed.round(value);
        let (span, count) = (round(high - low), round(bins as f64));
        let step = round(span / count);
        // No edge is further from its place than a few roundings of the largest.
        let largest = low.abs().max(high.abs());
        if step > 16.0 * computed.spacing(largest).max(stored.spacing(largest))
            && stored.round(round(4.0 * largest)).is_finite()
            && ![computed, stored].contains(&Precision::Half)
        {
            let singles =
                [computed == Precision::Single, [computed, stored].contains(&Precision::Single)];
            return Ok(Self(Form::Even(Even {
                low,
                step,
                high: stored.round(high),
                bins,
                singles,
            })));
        }
        let edge = |i: f64| match step {
            0.0 => round(round(round(i) / count) * span) + low,
            _ if step.is_finite() && count.is_finite() => round(round(i) * step) + low,
            _ => 2.0 * (low / 2.0 + i * ((high / 2.0 - low / 2.0) / bins as f64)),
        };
        let mut bits = cx.recycled::<u64>(bins + 1)?;
        for_parts(cx, &mut bits, CHUNK, |first, bits| {
            for (i, bits) in (first..).zip(bits) {
                *bits = stored.round(round(edge(i as f64))).to_bits();
            }
            Ok(())
        })?;
        bits[bins] = stored.round(high).to_bits();
        Ok(Self(Form::Listed(bits, Kind::Real)))
    }

    /// Fills `out`, which is aligned, with even edges in the type that they were `stored` in.
    pub fn write(&self, cx: &Cx<'_>, stored: Precision, out: &mut [u8]) -> Result<()> {
        let (level, size) = (cx.simd(), out.len() / self.count());
        for_parts(cx, out, size * light_part_len(self.count()), |first, out| {
            let first = first / size;
            let reals =
                || cast_slice(&self.reals().expect("they are even")[first..][..out.len() / size]);
            match (&self.0, stored) {
                (Form::Even(even), Precision::Single) => {
                    even.fill::<f32>(level, first, cast_slice_mut(out))
                }
                (Form::Even(even), _) => even.fill::<f64>(level, first, cast_slice_mut(out)),
                (_, Precision::Half) => convert::<f64, f16>(level, reals(), out),
                (_, Precision::Single) => convert::<f64, f32>(level, reals(), out),
                (_, Precision::Double) => out.copy_from_slice(reals()),
            }
            Ok(())
        })
    }

    /// The number of edges.
    #[inline]
    pub fn count(&self) -> usize {
        match &self.0 {
            Form::Listed(bits, _) => bits.len(),
            Form::Even(even) => even.bins + 1,
        }
    }

    /// The number of bins between them.
    #[inline]
    pub fn bins(&self) -> usize {
        self.count().saturating_sub(1)
    }

    /// The edges, if they are a list of floating-point numbers.
    pub(super) fn reals(&self) -> Option<&[f64]> {
        match &self.0 {
            Form::Listed(bits, Kind::Real) => Some(cast_slice(bits)),
            _ => None,
        }
    }

    pub(super) fn formula(&self) -> Option<Even> {
        match self.0 {
            Form::Even(even) => Some(even),
            Form::Listed(..) => None,
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Edge {
        match &self.0 {
            Form::Listed(bits, Kind::Signed) => Edge::of(bits[index].cast_signed()),
            Form::Listed(bits, Kind::Unsigned) => Edge::of(bits[index]),
            Form::Listed(bits, Kind::Real) => Edge::Real(f64::from_bits(bits[index])),
            Form::Even(even) => Edge::Real(even.get(index)),
        }
    }

    /// Whether none is NaN and each is below the next, or unless `strictly`, equal to it.
    pub fn ascend(&self, cx: &Cx<'_>, strictly: bool) -> Result<bool> {
        if let Form::Even(_) = self.0 {
            return Ok(true);
        }
        let in_order = |a: Edge, b: Edge| if strictly { a < b } else { a <= b };
        for mut range in pieces(0..self.bins(), 4 * CHUNK) {
            cx.check()?;
            let ascends = match self.reals().map(|edges| &edges[range.start..=range.end]) {
                Some(edges) => dispatch!(cx.simd(), _ => reals_ascend(edges, strictly)),
                None => range.all(|i| in_order(self.get(i), self.get(i + 1))),
            };
            if !ascends {
                return Ok(false);
            }
        }
        Ok(self.count() != 1 || !self.get(0).to_f64().is_nan())
    }

    /// Turns round edges that do not ascend, which are listed.
    pub(super) fn reverse(&mut self) {
        if let Form::Listed(bits, _) = &mut self.0 {
            bits.reverse();
        }
    }
}

#[inline(always)]
fn reals_ascend(edges: &[f64], strictly: bool) -> bool {
    let mut all = true;
    for (edge, next) in edges.iter().zip(&edges[1..]) {
        all &= (edge < next) | (!strictly & (edge == next));
    }
    all
}

/// Fills `bits` from element number `first`, each in the widest type of its kind.
fn widen<K: Element>(cx: &Cx<'_>, source: Source<'_, K>, first: usize, bits: &mut [u64]) {
    const PIECE: usize = 512;
    let mut room = Room::<K, PIECE>::default();
    for (range, bits) in pieces(first..first + bits.len(), PIECE).zip(bits.chunks_mut(PIECE)) {
        let (values, bits) =
            (cast_slice(source.flat(cx.simd(), range, room.stale())), cast_slice_mut(bits));
        match size_of::<K>() {
            8 => bits.copy_from_slice(values),
            _ if K::INEXACT => convert::<f32, f64>(cx.simd(), values, bits),
            _ => convert::<i32, i64>(cx.simd(), values, bits),
        }
    }
}
