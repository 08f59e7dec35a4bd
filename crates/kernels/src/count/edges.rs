//! The edges of bins: given ones, and even ones with the very bits of NumPy's.

use std::cmp::Ordering;

use half::f16;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Keys;
use super::keys::with_keys;
use super::tally::CHUNK;
use crate::layout::pieces;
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
pub struct Edges {
    bits: Scratch<u64>,
    kind: Kind,
    /// Whether each is known to be below the next.
    is_spaced: bool,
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
        cx.for_each(bits.chunks_mut(CHUNK).enumerate(), |(chunk, bits)| {
            match values {
                Keys::F64(source) => {
                    source.gather_flat(cx.simd(), chunk * CHUNK, bytemuck::cast_slice_mut(bits));
                }
                _ => with_keys!(values, source => widen(cx, source, chunk * CHUNK, bits)),
            }
            Ok(())
        })?;
        let kind = match values {
            Keys::I32(_) | Keys::I64(_) => Kind::Signed,
            Keys::U64(_) => Kind::Unsigned,
            Keys::F32(_) | Keys::F64(_) => Kind::Real,
        };
        Ok(Self { bits, kind, is_spaced: false })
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
        let edge = |i: f64| match step {
            0.0 => round(round(round(i) / count) * span) + low,
            _ if step.is_finite() && count.is_finite() => round(round(i) * step) + low,
            _ => 2.0 * (low / 2.0 + i * ((high / 2.0 - low / 2.0) / bins as f64)),
        };
        let mut bits = cx.recycled::<u64>(bins + 1)?;
        cx.for_each(bits.chunks_mut(CHUNK).enumerate(), |(chunk, bits)| {
            let (edges, first): (&mut [f64], _) = (bytemuck::cast_slice_mut(bits), chunk * CHUNK);
            if computed == Precision::Double && step.is_normal() {
                let (first, step, low) = (first as f64, step, low);
                dispatch!(cx.simd(), _ => for (i, out) in edges.iter_mut().enumerate() {
                    *out = (first + f64::from(i as i32)) * step + low;
                });
            } else {
                (first..).zip(&mut *edges).for_each(|(i, out)| *out = round(edge(i as f64)));
            }
            if stored != Precision::Double {
                edges.iter_mut().for_each(|edge| *edge = stored.round(*edge));
            }
            Ok(())
        })?;
        bits[bins] = stored.round(high).to_bits();
        // No edge is further from its place than a few roundings of the largest.
        let largest = low.abs().max(high.abs());
        let is_spaced = step > 16.0 * computed.spacing(largest).max(stored.spacing(largest))
            && stored.round(round(4.0 * largest)).is_finite();
        Ok(Self { bits, kind: Kind::Real, is_spaced })
    }

    /// The number of edges.
    #[inline]
    pub fn count(&self) -> usize {
        self.bits.len()
    }

    /// The number of bins between them.
    #[inline]
    pub fn bins(&self) -> usize {
        self.count().saturating_sub(1)
    }

    /// The edges, if they are floating-point numbers, as even ones are.
    pub fn reals(&self) -> Option<&[f64]> {
        matches!(self.kind, Kind::Real).then(|| bytemuck::cast_slice(&self.bits))
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Edge {
        match (self.kind, self.bits[index]) {
            (Kind::Signed, bits) => Edge::of(bits.cast_signed()),
            (Kind::Unsigned, bits) => Edge::of(bits),
            (Kind::Real, bits) => Edge::of(f64::from_bits(bits)),
        }
    }

    /// Whether none is NaN and each is below the next, or unless `strictly`, equal to it.
    pub fn ascend(&self, cx: &Cx<'_>, strictly: bool) -> Result<bool> {
        if self.is_spaced {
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

    pub(super) fn reverse(&mut self) {
        self.bits.reverse();
        self.is_spaced = false;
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
    const PIECE: usize = 64;
    let mut buffer = [K::default(); PIECE];
    for (range, bits) in pieces(first..first + bits.len(), PIECE).zip(bits.chunks_mut(PIECE)) {
        for (bits, &value) in bits.iter_mut().zip(source.flat(cx.simd(), range, &mut buffer)) {
            *bits = match Edge::of(value) {
                Edge::Whole(value) => value as u64,
                Edge::Real(value) => value.to_bits(),
            };
        }
    }
}
