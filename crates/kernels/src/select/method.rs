//! Where each quantile falls among the sorted values.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::place::{Wanted, place};
use crate::convert::{floor_small, small_to_real};
use crate::simd::dispatch;

/// Elements handled between two checks for cancellation.
pub const STRETCH: usize = 1 << 16;

/// How a quantile that falls between two values is estimated. These are NumPy's methods, of which
/// the first nine are Hyndman and Fan's, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The lowest value at which the empirical distribution reaches `q`.
    InvertedCdf,
    /// The same, but the mean of two values where the distribution equals `q` between them.
    AveragedInvertedCdf,
    /// The value numbered nearest to `n q`, counting from 1, with ties to even.
    ClosestObservation,
    /// Interpolates at `n q`, counting from 1.
    InterpolatedInvertedCdf,
    /// Interpolates at `n q + 1/2`.
    Hazen,
    /// Interpolates at `(n + 1) q`.
    Weibull,
    /// Interpolates at `(n - 1) q + 1`.
    #[default]
    Linear,
    /// Interpolates at `(n + 1/3) q + 1/3`.
    MedianUnbiased,
    /// Interpolates at `(n + 1/4) q + 3/8`.
    NormalUnbiased,
    /// The lower of the two values that [`Linear`](Self::Linear) uses.
    Lower,
    /// The higher of those two.
    Higher,
    /// The mean of those two.
    Midpoint,
    /// The nearer of those two.
    Nearest,
}

impl Method {
    /// Whether every result is one of the values, and so has their type.
    pub fn is_discrete(self) -> bool {
        use Method::*;
        matches!(self, InvertedCdf | ClosestObservation | Lower | Higher | Nearest)
    }

    /// The rank of quantile `q` among `n` values, counting from 0. A fraction means interpolation.
    ///
    /// The operations and their order are NumPy's, so that a `q` on a step rounds to the same side.
    #[inline(always)]
    pub fn rank(self, n: f64, q: f64) -> f64 {
        let (spread, inverse) = ((n - 1.0) * q, n * q - 1.0);
        let plotting = |alpha: f64, beta: f64| n * q + (alpha + q * (1.0 - alpha - beta)) - 1.0;
        let rank = match self {
            Self::InvertedCdf => inverse.ceil(),
            Self::AveragedInvertedCdf => 0.5 * (inverse.ceil() + inverse.floor() + 1.0),
            Self::ClosestObservation => (n * q).round_ties_even() - 1.0,
            Self::InterpolatedInvertedCdf => plotting(0.0, 1.0),
            Self::Hazen => plotting(0.5, 0.5),
            Self::Weibull => plotting(0.0, 0.0),
            Self::Linear => spread,
            Self::MedianUnbiased => plotting(1.0 / 3.0, 1.0 / 3.0),
            Self::NormalUnbiased => plotting(3.0 / 8.0, 3.0 / 8.0),
            Self::Lower => spread.floor(),
            Self::Higher => spread.ceil(),
            Self::Midpoint => 0.5 * (spread.floor() + spread.ceil()),
            Self::Nearest => spread.round_ties_even(),
        };
        rank.min(n - 1.0).max(0.0)
    }
}

/// What to compute from each lane of values.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The quantiles, each within `0..=1`, in any order.
    pub q: &'a [f64],
    /// How to estimate them.
    pub method: Method,
    /// Leaves NaNs out. Otherwise one NaN makes every quantile of its lane NaN.
    pub skip_nan: bool,
}

impl Request<'_> {
    /// How many of a lane's `len` values are ranked, or 0 if its results are NaN.
    #[inline(always)]
    pub(super) fn ranked(&self, len: usize, nans: usize) -> usize {
        if self.skip_nan || nans == 0 { len - nans } else { 0 }
    }
}

/// A point `fraction` of the way from the value of rank `low` to the next.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Position {
    pub low: usize,
    pub fraction: f64,
}

impl Position {
    #[inline(always)]
    fn at(rank: f64) -> Self {
        let low = floor_small(rank);
        Self { low: low as usize, fraction: rank - small_to_real(low) }
    }

    /// The higher of the ranks that it uses.
    #[inline(always)]
    pub fn high(self) -> usize {
        self.low + usize::from(self.fraction != 0.0)
    }
}

/// Working memory that costs no allocation while it is short.
pub enum Buffer<T, const SHORT: usize> {
    Short([T; SHORT], usize),
    Long(Scratch<T>),
}

impl<T: Pod, const SHORT: usize> Buffer<T, SHORT> {
    #[inline(always)]
    pub fn new(cx: &Cx<'_>, len: usize) -> Result<Self> {
        if len <= SHORT {
            return Ok(Self::Short([T::zeroed(); SHORT], len));
        }
        Ok(Self::Long(cx.recycled(len)?))
    }
}

impl<T: Pod, const SHORT: usize> Deref for Buffer<T, SHORT> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Short(array, len) => &array[..*len],
            Self::Long(scratch) => scratch,
        }
    }
}

impl<T: Pod, const SHORT: usize> DerefMut for Buffer<T, SHORT> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Short(array, len) => &mut array[..*len],
            Self::Long(scratch) => scratch,
        }
    }
}

/// A request's positions in a lane. They are kept while lanes have equally many values.
pub struct Targets<'a> {
    request: Request<'a>,
    count: usize,
    positions: Buffer<Position, 4>,
    /// The count that `ranks` was listed for.
    listed: usize,
    ranks: Buffer<i64, 8>,
}

impl<'a> Targets<'a> {
    /// Values to each quantile below which it is quicker to sort them all.
    const DENSE: usize = 48;

    /// For lanes of at most `len` values, or 0 if [`wanted`](Self::wanted) is not needed.
    #[inline(always)]
    pub fn new(cx: &Cx<'_>, request: Request<'a>, len: usize) -> Result<Self> {
        let positions = Buffer::new(cx, request.q.len())?;
        let listable = if Self::is_dense(request, len) { 0 } else { 2 * request.q.len() };
        Ok(Self { request, count: 0, positions, listed: 0, ranks: Buffer::new(cx, listable)? })
    }

    fn is_dense(request: Request<'_>, count: usize) -> bool {
        request.q.len() > count / Self::DENSE
    }

    /// Moves the positions to a lane of `count` values, which is not 0.
    #[inline]
    pub fn aim(&mut self, cx: &Cx<'_>, count: usize) -> Result<()> {
        if std::mem::replace(&mut self.count, count) == count {
            return Ok(());
        }
        if let ([0.5], Method::Linear) = (self.request.q, self.request.method) {
            let fraction = [0.5, 0.0][count % 2];
            self.positions[0] = Position { low: (count - 1) / 2, fraction };
            return Ok(());
        }
        self.aim_all(cx)
    }

    fn aim_all(&mut self, cx: &Cx<'_>) -> Result<()> {
        let (Request { q, method, .. }, n) = (self.request, self.count as f64);
        for (positions, q) in self.positions.chunks_mut(STRETCH).zip(q.chunks(STRETCH)) {
            if q.len() == STRETCH {
                cx.check()?;
            }
            let pairs = positions.iter_mut().zip(q);
            dispatch!(cx.simd(), _ => match method {
                // The usual method gets a loop without the choice in it.
                Method::Linear => for (at, &q) in pairs {
                    *at = Position::at(Method::Linear.rank(n, q));
                },
                _ => for (at, &q) in pairs {
                    *at = Position::at(method.rank(n, q));
                },
            });
        }
        Ok(())
    }

    /// One for each quantile, in the request's order.
    #[inline(always)]
    pub fn positions(&self) -> &[Position] {
        &self.positions
    }

    /// The ranks that the positions use.
    #[inline]
    pub fn wanted(&mut self, cx: &Cx<'_>) -> Result<Wanted<'_>> {
        if Self::is_dense(self.request, self.count) {
            return Ok(Wanted::All);
        }
        if std::mem::replace(&mut self.listed, self.count) != self.count {
            for (pair, at) in self.ranks.chunks_exact_mut(2).zip(self.positions.iter()) {
                (pair[0], pair[1]) = (at.low as i64, at.high() as i64);
            }
            if !self.ranks.is_sorted() {
                place(cx, &mut self.ranks, Wanted::All)?;
            }
        }
        Ok(Wanted::Ranks(&self.ranks))
    }
}
