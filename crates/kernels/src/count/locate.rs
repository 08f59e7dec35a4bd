//! Finds each value's *rank*: how many edges it reaches. NaN reaches none, or all.
//!
//! Edges are first turned into thresholds of the values' own type, so every comparison is exact.

use std::hint::select_unpredictable;

use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result, Scratch};

use super::block::{STRETCH, fetch_half};
use super::even::Even;
use super::guide::Guide;
use super::keys::{Key, reaches};
use super::line::Line;
use super::tally::CHUNK;
use super::{Edge, Edges};
use crate::simd::{Level, Simd, SimdBase, dispatch};

/// Comparing with this many thresholds for each lane of a vector is as fast as a guide.
const FEW: usize = 3;
/// So many values repay the thresholds and the line of one even edge.
const VALUES_PER_EDGE: usize = 64;

pub(super) struct Locator<'a, K: Key> {
    /// The least key that reaches each edge, for the edges that any key reaches.
    thresholds: Option<Scratch<K>>,
    method: Method<'a, K::Real>,
}

/// Turns a rank into a bin: `skipped` less, or `most` if that is negative or greater.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cut {
    pub skipped: u32,
    pub most: u32,
}

impl Cut {
    pub const NONE: Self = Self { skipped: 0, most: u32::MAX };

    /// For a histogram, where `bins` stands for a value that is in none.
    pub fn to(bins: u32) -> Self {
        Self { skipped: 1, most: bins }
    }

    #[inline(always)]
    pub fn of(self, rank: u32) -> u32 {
        rank.wrapping_sub(self.skipped).min(self.most)
    }

    fn apply(self, level: Level, ranks: &mut [u32]) {
        if self != Self::NONE {
            dispatch!(level, _ => for rank in ranks {
                *rank = self.of(*rank);
            });
        }
    }
}

enum Method<'a, F> {
    /// Needs no thresholds, and is a little slower than a line.
    Even(Even),
    Line(Line<F>),
    Guide(Guide<F>),
    Compare,
    Search,
    /// A search with no thresholds, for too few values to repay them.
    Direct {
        edges: &'a [f64],
        strict: usize,
    },
}

impl<'a, K: Key> Locator<'a, K> {
    /// For `count` values. `edges` ascend, and those from number `strict` on must be exceeded.
    pub fn new(cx: &Cx<'_>, edges: &'a Edges, strict: usize, count: usize) -> Result<Self> {
        let is_exact = K::INEXACT || size_of::<K>() < size_of::<f64>();
        // A key that `f64` rounds is then past every edge either way.
        let is_within = |even: &Even| even.low.abs().max(even.high.abs()) < (1_u64 << 52) as f64;
        if let Some(even) =
            edges.formula().filter(|even| strict == even.bins && (is_exact || is_within(even)))
            && count / VALUES_PER_EDGE < even.bins + 16
        {
            return Ok(Self { thresholds: None, method: Method::Even(even) });
        }
        if let Some(edges) = edges.reals().filter(|edges| is_exact && count < 32 + edges.len() / 2)
        {
            return Ok(Self { thresholds: None, method: Method::Direct { edges, strict } });
        }
        let reachable = |&i: &usize| reaches(K::GREATEST, edges.get(i), i >= strict);
        let len = (0..edges.count()).rfind(reachable).map_or(0, |last| last + 1);
        let mut thresholds = cx.recycled(len)?;
        cx.for_each(thresholds.chunks_mut(CHUNK).enumerate(), |(chunk, thresholds)| {
            let (first, numbers) = (chunk * CHUNK, chunk * CHUNK..);
            if let Some(reals) = edges.reals() {
                for ((threshold, &edge), i) in
                    thresholds.iter_mut().zip(&reals[first..]).zip(numbers)
                {
                    *threshold = K::threshold(Edge::Real(edge), i >= strict);
                }
            } else {
                for (threshold, i) in thresholds.iter_mut().zip(numbers) {
                    *threshold = K::threshold(edges.get(i), i >= strict);
                }
            }
            Ok(())
        })?;
        let worthwhile = len > 4 && count >= len / 4;
        let line = if worthwhile { Line::fit(cx, edges, &thresholds)? } else { None };
        let few = FEW * (dispatch!(cx.simd(), simd => vector_bytes(simd)) / size_of::<K>()).max(4);
        let method = match line {
            Some(line) => Method::Line(line),
            None if len <= few || len <= 3 * few && count < 16 * len => Method::Compare,
            None if count >= 3 * len => {
                Guide::new(cx, &thresholds)?.map_or(Method::Search, Method::Guide)
            }
            None => Method::Search,
        };
        Ok(Self { thresholds: Some(thresholds), method })
    }

    /// The values that are worth a task.
    pub fn chunk(&self) -> usize {
        match self.method {
            Method::Search | Method::Direct { .. } => CHUNK / 64,
            Method::Guide(_) => CHUNK / 16,
            _ => CHUNK / 8,
        }
    }

    pub fn rank(&self, level: Level, values: &[K], cut: Cut, ranks: &mut [u32]) {
        let thresholds = self.thresholds.as_deref().unwrap_or_default();
        match &self.method {
            Method::Even(even) => return even.rank(level, values, cut, ranks),
            Method::Line(line) => return line.rank(level, thresholds, values, cut, ranks),
            Method::Guide(guide) => guide.rank(level, thresholds, values, ranks),
            Method::Compare => dispatch!(level, _ => compare(thresholds, values, ranks)),
            Method::Search => search(thresholds, values, ranks),
            &Method::Direct { edges, strict } => search_edges(edges, strict, values, ranks),
        }
        cut.apply(level, ranks);
    }
}

#[inline(always)]
fn vector_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

#[inline(always)]
fn compare<K: Key>(thresholds: &[K], values: &[K], ranks: &mut [u32]) {
    let (stretches, rest) = values.as_chunks::<STRETCH>();
    let (whole, rest_ranks) = ranks.as_chunks_mut::<STRETCH>();
    for (values, ranks) in stretches.iter().zip(whole) {
        fetch_half(values);
        let mut reached = [0; STRETCH];
        for threshold in thresholds {
            for (reached, value) in reached.iter_mut().zip(values) {
                *reached += u32::from(value >= threshold);
            }
        }
        *ranks = reached;
    }
    search(thresholds, rest, rest_ranks);
}

/// For keys that `f64` holds exactly. The `edges` from number `strict` on must be exceeded.
fn search_edges<K: Key>(edges: &[f64], strict: usize, values: &[K], ranks: &mut [u32]) {
    let (reached, exceeded) = edges.split_at(strict.min(edges.len()));
    let (mut reals, mut more) = (Room::<f64, STRETCH>::default(), Room::<u32, STRETCH>::default());
    let (reals, more) = (reals.stale(), more.stale());
    for (values, ranks) in values.chunks(STRETCH).zip(ranks.chunks_mut(STRETCH)) {
        let (reals, more) = (&mut reals[..values.len()], &mut more[..values.len()]);
        reals.iter_mut().zip(values).for_each(|(real, value)| *real = value.cast());
        search(reached, reals, ranks);
        if !exceeded.is_empty() {
            reals.iter_mut().for_each(|real| *real = real.previous().unwrap_or(f64::NAN));
            search(exceeded, reals, more);
            ranks.iter_mut().zip(&*more).for_each(|(rank, more)| *rank += more);
        }
    }
}

/// Several binary searches take each step together, which hides their latency.
#[inline(never)]
fn search<K: Key>(thresholds: &[K], values: &[K], ranks: &mut [u32]) {
    const TOGETHER: usize = 8;
    let ((groups, rest), (whole, rest_ranks)) = (values.as_chunks(), ranks.as_chunks_mut());
    for (values, ranks) in groups.iter().zip(whole) {
        *ranks = search_together::<K, TOGETHER>(thresholds, values);
    }
    for (&value, rank) in rest.iter().zip(rest_ranks) {
        [*rank] = search_together(thresholds, &[value]);
    }
}

#[inline(always)]
fn search_together<K: Key, const N: usize>(thresholds: &[K], values: &[K; N]) -> [u32; N] {
    let (mut ranks, mut reach) = ([0; N], thresholds.len());
    while reach > 0 {
        let step = reach - reach / 2;
        let probes = &thresholds[step - 1..];
        for (rank, value) in ranks.iter_mut().zip(values) {
            *rank = select_unpredictable(*value >= probes[*rank], *rank + step, *rank);
        }
        reach -= step;
    }
    ranks.map(|rank| rank as u32)
}
