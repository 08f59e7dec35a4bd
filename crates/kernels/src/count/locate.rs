//! Finds each value's *rank*: how many edges it reaches. NaN reaches none.
//!
//! Edges are first turned into thresholds of the values' own type, so every comparison is exact.

use std::hint::select_unpredictable;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Edges;
use super::block::{STRETCH, fetch_half};
use super::keys::{Key, reaches};
use super::tally::CHUNK;
use crate::Element;
use crate::simd::{Float, Level, dispatch};

/// Comparing with up to this many thresholds on vectors is faster than a search.
const FEW: usize = 12;

pub(super) struct Locator<K: Key> {
    /// The least key that reaches each edge, for the edges that any key reaches.
    thresholds: Scratch<K>,
    method: Method<K::Real>,
}

enum Method<F> {
    Line(Line<F>),
    Guide(Guide<F>),
    Compare,
    Search,
}

impl<K: Key> Locator<K> {
    /// For `count` values. `edges` ascend, and those from number `strict` on must be exceeded.
    pub fn new(cx: &Cx<'_>, edges: &Edges, strict: usize, count: usize) -> Result<Self> {
        let reachable = |&i: &usize| reaches(K::GREATEST, edges.get(i), i >= strict);
        let len = (0..edges.count()).rfind(reachable).map_or(0, |last| last + 1);
        let mut thresholds = cx.recycled(len)?;
        cx.for_each(thresholds.chunks_mut(CHUNK).enumerate(), |(chunk, thresholds)| {
            for (threshold, i) in thresholds.iter_mut().zip(chunk * CHUNK..) {
                *threshold = K::threshold(edges.get(i), i >= strict);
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

    pub fn rank(&self, level: Level, values: &[K], ranks: &mut [u32]) {
        let thresholds = &*self.thresholds;
        match &self.method {
            Method::Line(line) => dispatch!(level, _ => line.rank(thresholds, values, ranks)),
            Method::Guide(guide) => {
                dispatch!(level, _ => guide.scale.cells(values, ranks));
                ranks.iter_mut().for_each(|rank| *rank = guide.ranks[*rank as usize]);
                search(thresholds, guide.crowd, values, ranks);
            }
            Method::Compare => dispatch!(level, _ => compare(thresholds, values, ranks)),
            Method::Search => search_all(thresholds, values, ranks),
        }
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

/// A map that takes each of some nearly even edges to about its number, and never decreases.
///
/// A value's position, less the nearest whole number, tells on which side of that edge it lies.
/// How far rounding blurs this is measured on the thresholds themselves.
#[derive(Clone, Copy)]
struct Line<F> {
    origin: F,
    scale: F,
    /// Where positions are cut off, past the last edge.
    end: F,
    /// No value that is short of an edge lies further past its number than this.
    short: F,
    /// No value that reaches an edge lies less far past its number than this.
    reached: F,
}

/// A fit needs `short` and `reached` to be within this of 0.
const TOLERANCE: f64 = 0.25;
/// How far outside the edges positions are cut off: past the tolerance, and less than a half.
const MARGIN: f64 = 0.375;

impl<F: Float> Line<F> {
    fn fit<K: Key>(cx: &Cx<'_>, edges: &Edges, thresholds: &[K]) -> Result<Option<Self>> {
        let last = thresholds.len() - 1;
        let (origin, scale) =
            (edges.get(0).to_f64(), last as f64 / edges.get(last).minus(edges.get(0)));
        let (origin, scale, end) =
            (origin.cast::<F>(), scale.cast::<F>(), (last as f64 + MARGIN).cast::<F>());
        let tolerance = TOLERANCE.cast::<F>();
        let mut line = Self { origin, scale, end, short: -tolerance, reached: tolerance };
        if !(origin.is_finite() && scale.is_normal() && end.cast::<f64>() == last as f64 + MARGIN) {
            return Ok(None);
        }
        let blurs = cx.map_chunks(thresholds.len().div_ceil(CHUNK), |chunk| {
            let (first, mut blur) = (chunk * CHUNK, line);
            for (&threshold, i) in thresholds[first..].iter().take(CHUNK).zip(first as i64..) {
                let past = |key| line.position(key) - i.cast::<F>();
                blur.admit(threshold.previous().map_or(line.short, past), past(threshold));
            }
            Ok(blur)
        })?;
        blurs.iter().for_each(|blur| line.admit(blur.short, blur.reached));
        Ok((line.short <= tolerance && line.reached >= -tolerance).then_some(line))
    }

    #[inline(always)]
    fn admit(&mut self, short: F, reached: F) {
        self.short = if short > self.short { short } else { self.short };
        self.reached = if reached < self.reached { reached } else { self.reached };
    }

    #[inline(always)]
    fn position<K: Key>(&self, key: K) -> F {
        (key.cast::<F>() - self.origin) * self.scale
    }

    /// The ranks, of which some may be one too low, and whether that is so.
    #[inline(always)]
    fn estimate<K: Key>(&self, values: &[K], ranks: &mut [u32]) -> bool {
        // Adding this leaves the nearest whole number in the low bits.
        let (shift, start) = (1.5.cast::<F>() / F::epsilon(), (-MARGIN).cast::<F>());
        let low_bits = |value: F| {
            bytemuck::cast_slice::<F, u32>(&[value])
                [usize::from(cfg!(target_endian = "big") && size_of::<F>() == 8)]
        };
        let mut doubt = false;
        for (rank, &value) in ranks.iter_mut().zip(values) {
            let position = self.position(value);
            let position = if position > start { position } else { start };
            let position = if position < self.end { position } else { self.end };
            let shifted = position + shift;
            let past = position - (shifted - shift);
            let beyond = past > self.short;
            let shifted = if beyond { shifted + F::one() } else { shifted };
            *rank = low_bits(shifted).wrapping_sub(low_bits(shift));
            doubt |= !beyond & (past >= self.reached);
        }
        doubt
    }

    #[inline(always)]
    fn rank<K: Key>(&self, thresholds: &[K], values: &[K], ranks: &mut [u32]) {
        let (stretches, rest) = values.as_chunks::<STRETCH>();
        let (whole, rest_ranks) = ranks.as_chunks_mut::<STRETCH>();
        for (values, ranks) in stretches.iter().zip(whole) {
            fetch_half(values);
            if self.estimate(values, ranks) {
                search(thresholds, 1, values, ranks);
            }
        }
        if self.estimate(rest, rest_ranks) {
            search(thresholds, 1, rest, rest_ranks);
        }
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
