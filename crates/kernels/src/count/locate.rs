//! Finds each value's *rank*: how many edges it reaches. NaN reaches none, or all.
//!
//! Edges are first turned into thresholds of the values' own type, so every comparison is exact.

use std::hint::select_unpredictable;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::block::{STRETCH, fetch_half};
use super::keys::{Key, reaches};
use super::line::Line;
use super::tally::CHUNK;
use super::{Edge, Edges};
use crate::Element;
use crate::simd::{Float, Level, dispatch};

/// Comparing with up to this many thresholds on vectors is faster than a search.
const FEW: usize = 12;

pub(super) struct Locator<'a, K: Key> {
    /// The least key that reaches each edge, for the edges that any key reaches.
    thresholds: Scratch<K>,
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
        if let Some(edges) = edges.reals().filter(|edges| is_exact && count < edges.len() / 16) {
            return Ok(Self {
                thresholds: cx.recycled(0)?,
                method: Method::Direct { edges, strict },
            });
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
        let method = match line {
            Some(line) => Method::Line(line),
            None if len <= FEW => Method::Compare,
            None if count >= 4 * len => {
                Guide::new(cx, &thresholds)?.map_or(Method::Search, Method::Guide)
            }
            None => Method::Search,
        };
        Ok(Self { thresholds, method })
    }

    /// Whether each value takes a whole binary search.
    pub fn searches(&self) -> bool {
        matches!(self.method, Method::Search | Method::Direct { .. })
    }

    pub fn rank(&self, level: Level, values: &[K], cut: Cut, ranks: &mut [u32]) {
        let thresholds = &*self.thresholds;
        match &self.method {
            Method::Line(line) => return line.rank(level, thresholds, values, cut, ranks),
            Method::Guide(guide) => {
                dispatch!(level, _ => guide.scale.cells(values, ranks));
                ranks.iter_mut().for_each(|rank| *rank = guide.ranks[*rank as usize]);
                search(thresholds, guide.crowd, values, ranks);
            }
            Method::Compare => dispatch!(level, _ => compare(thresholds, values, ranks)),
            Method::Search => search_all(thresholds, values, ranks),
            &Method::Direct { edges, strict } => search_edges(edges, strict, values, ranks),
        }
        cut.apply(level, ranks);
    }
}

/// Narrows the search among uneven edges to those in a value's cell.
struct Guide<F> {
    scale: Scale<F>,
    /// The number of thresholds before each cell.
    ranks: Scratch<u32>,
    /// The most thresholds in a cell.
    crowd: usize,
}

/// Cells that widen with the distance from the origin, which suits edges that grow as well as not.
#[derive(Clone, Copy)]
struct Scale<F> {
    origin: F,
    factor: F,
    least: f32,
    shift: u32,
}

impl<F: Float> Scale<F> {
    /// The leading bits of a positive float are in its order, and stand for its logarithm.
    #[inline(always)]
    fn cell<K: Key>(&self, key: K) -> u32 {
        let distance = ((key.cast::<F>() - self.origin) * self.factor).cast::<f32>();
        let distance = if distance > self.least { distance } else { self.least };
        let distance = if distance < 2.0 { distance } else { 2.0 };
        (distance.to_bits() - self.least.to_bits()) >> self.shift
    }

    #[inline(always)]
    fn cells<K: Key>(self, values: &[K], cells: &mut [u32]) {
        for (cell, &value) in cells.iter_mut().zip(values) {
            *cell = self.cell(value);
        }
    }
}

impl<F: Float> Guide<F> {
    fn new<K: Key>(cx: &Cx<'_>, thresholds: &[K]) -> Result<Option<Self>> {
        let mut finite = thresholds.iter().map(|key| key.cast::<F>()).filter(|key| key.is_finite());
        let (Some(origin), Some(last)) = (finite.next(), finite.next_back()) else {
            return Ok(None);
        };
        let factor = (last - origin).recip();
        if !factor.is_normal() {
            return Ok(None);
        }
        let second = finite.find(|&key| key > origin).unwrap_or(last);
        let least =
            ((second - origin) * factor / 2.cast::<F>()).cast::<f32>().max(f32::MIN_POSITIVE);
        let (span, wanted) =
            (2_f32.to_bits() - least.to_bits(), 16 * thresholds.len().min(1 << 18) as u32);
        let scale = Scale { origin, factor, least, shift: (span / wanted).max(1).ilog2() + 1 };
        let mut ranks = cx.recycled::<u32>((span >> scale.shift) as usize + 1)?;
        let (mut next, mut crowd) = (0, 0);
        for (rank, &threshold) in thresholds.iter().enumerate() {
            if rank % CHUNK == 0 {
                cx.check()?;
            }
            let cell = scale.cell(threshold) as usize;
            ranks[next..cell + 1].fill(rank as u32);
            (next, crowd) = (cell + 1, crowd.max(rank + 1 - ranks[cell] as usize));
        }
        ranks[next..].fill(thresholds.len() as u32);
        Ok(Some(Self { scale, ranks, crowd }))
    }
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
    search_all(thresholds, rest, rest_ranks);
}

fn search_all<K: Key>(thresholds: &[K], values: &[K], ranks: &mut [u32]) {
    ranks.fill(0);
    search(thresholds, thresholds.len(), values, ranks);
}

/// For keys that `f64` holds exactly. The `edges` from number `strict` on must be exceeded.
fn search_edges<K: Key>(edges: &[f64], strict: usize, values: &[K], ranks: &mut [u32]) {
    let (reached, exceeded) = edges.split_at(strict.min(edges.len()));
    let (mut reals, mut more) = ([0.0; STRETCH], [0; STRETCH]);
    for (values, ranks) in values.chunks(STRETCH).zip(ranks.chunks_mut(STRETCH)) {
        let (reals, more) = (&mut reals[..values.len()], &mut more[..values.len()]);
        reals.iter_mut().zip(values).for_each(|(real, value)| *real = value.cast());
        search_all(reached, reals, ranks);
        if !exceeded.is_empty() {
            reals.iter_mut().for_each(|real| *real = real.previous().unwrap_or(f64::NAN));
            search_all(exceeded, reals, more);
            ranks.iter_mut().zip(&*more).for_each(|(rank, more)| *rank += more);
        }
    }
}

/// Corrects `ranks`, which are at most `reach` too low.
///
/// All the binary searches take each step together, which hides their latency.
#[inline(never)]
fn search<K: Key>(thresholds: &[K], mut reach: usize, values: &[K], ranks: &mut [u32]) {
    let highest = (thresholds.len() - reach) as u32;
    ranks.iter_mut().for_each(|rank| *rank = highest.min(*rank));
    while reach > 0 {
        let step = reach - reach / 2;
        let probes = &thresholds[step - 1..];
        let advance = |(rank, value): (&mut u32, &K)| {
            *rank =
                select_unpredictable(*value >= probes[*rank as usize], *rank + step as u32, *rank);
        };
        let ((ranks, rest_ranks), (values, rest)) =
            (ranks.as_chunks_mut::<8>(), values.as_chunks::<8>());
        for (ranks, values) in ranks.iter_mut().zip(values) {
            ranks.iter_mut().zip(values).for_each(advance);
        }
        rest_ranks.iter_mut().zip(rest).for_each(advance);
        reach -= step;
    }
}
