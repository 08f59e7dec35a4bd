//! What the rules for the number of bins need to know of the values in a range.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::Edges;
use super::block::{BLOCK, Buffers};
use super::tally::CHUNK;
use crate::Source;
use crate::layout::pieces;
use crate::select::sort;
use crate::simd::*;

/// The values of an array that are within a range. They are read in place.
#[derive(Clone, Copy)]
pub struct Within<'a> {
    /// All the values.
    pub values: Source<'a, f64>,
    /// The ends of the range, which are in it.
    pub range: [f64; 2],
}

/// How many values lie on each side of a range and in it. NaN is nowhere.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Census {
    pub below: usize,
    pub inside: usize,
    pub above: usize,
    /// The least and the greatest value inside.
    pub ends: [f64; 2],
}

/// A census, and the sums of the first three powers of the deviations inside.
type Sums = (Census, [f64; 3]);

const NONE: Sums =
    (Census { below: 0, inside: 0, above: 0, ends: [f64::INFINITY, f64::NEG_INFINITY] }, [0.0; 3]);

fn merged((a, sums): Sums, (b, more): Sums) -> Sums {
    let (below, inside, above) = (a.below + b.below, a.inside + b.inside, a.above + b.above);
    let ends = [a.ends[0].min(b.ends[0]), a.ends[1].max(b.ends[1])];
    (Census { below, inside, above, ends }, [0, 1, 2].map(|power| sums[power] + more[power]))
}

/// A value's deviation is `(value * shrink - centre) / span`.
#[derive(Clone, Copy)]
struct Ruler {
    shrink: f64,
    centre: f64,
    span: f64,
}

impl Within<'_> {
    /// Counts the values.
    pub fn census(&self, cx: &Cx<'_>) -> Result<Census> {
        Ok(self.sums(cx, Ruler { shrink: 0.0, centre: 0.0, span: 1.0 })?.0)
    }

    /// The standard deviation in units of `unit`, and the skewness, of values between unequal `ends`.
    pub fn shape(&self, cx: &Cx<'_>, ends: [f64; 2], unit: f64) -> Result<[f64; 2]> {
        let [least, greatest] = ends.map(|end| end / unit);
        let ruler = Ruler { shrink: 1.0 / unit, centre: least, span: greatest - least };
        let means = |(census, sums): Sums| sums.map(|sum| sum / census.inside as f64);
        let centre = least + means(self.sums(cx, ruler)?)[0] * ruler.span;
        let [offset, square, cube] = means(self.sums(cx, Ruler { centre, ..ruler })?);
        let deviation = (square - offset * offset).sqrt();
        let third = cube - offset * (3.0 * square - 2.0 * offset * offset);
        Ok([deviation * ruler.span, third / deviation.powi(3)])
    }

    fn sums(&self, cx: &Cx<'_>, ruler: Ruler) -> Result<Sums> {
        let (level, count) = (cx.simd(), self.values.layout().len());
        let chunks = cx.map_chunks(count.div_ceil(CHUNK), |chunk| {
            let (mut sums, mut buffers) = (NONE, Buffers::default());
            for range in pieces(chunk * CHUNK..count.min((chunk + 1) * CHUNK), BLOCK) {
                let values = self.values.flat(level, range, buffers.split().weights);
                sums = merged(sums, dispatch!(level, simd => sum(simd, values, self.range, ruler)));
            }
            Ok(sums)
        })?;
        Ok(chunks.into_iter().fold(NONE, merged))
    }

    /// Stone's rule: the number of bins with the least leave-one-out estimate of the squared error.
    ///
    /// `edges` gives the edges of so many bins over the range, which holds `count` values. It tries
    /// about the root of that many binnings, and so sorts a copy first.
    pub fn least_risk(
        &self,
        cx: &Cx<'_>,
        count: usize,
        edges: &(dyn Fn(usize) -> Result<Edges> + Sync),
    ) -> Result<usize> {
        let (mut copy, mut len) = (cx.recycled::<f64>(count + 1)?, 0);
        let (mut buffers, [low, high]) = (Buffers::default(), self.range);
        for range in pieces(0..self.values.layout().len(), BLOCK) {
            cx.check()?;
            for &value in self.values.flat(cx.simd(), range, buffers.split().weights) {
                copy[len.min(count)] = value;
                len += usize::from((low <= value) & (value <= high));
            }
        }
        sort(cx, &mut copy[..count])?;
        let (sorted, total) = (&copy[..count], count as f64);
        let risks = cx.map_chunks(count.isqrt().max(100), |chunk| {
            let (edges, mut rest, mut squares) = (edges(chunk + 1)?, sorted, 0.0);
            for edge in (1..edges.bins()).map(|inner| edges.get(inner).to_f64()) {
                let inside = rest.partition_point(|&value| value < edge);
                (rest, squares) = (&rest[inside..], squares + (inside as f64 / total).powi(2));
            }
            squares += (rest.len() as f64 / total).powi(2);
            Ok((2.0 - (total + 1.0) * squares) * edges.bins() as f64)
        })?;
        let best = risks.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
        Ok(best.map_or(1, |(chunk, _)| chunk + 1))
    }
}

#[inline(always)]
fn sum<S: Simd>(simd: S, values: &[f64], [low, high]: [f64; 2], ruler: Ruler) -> Sums {
    let (lanes, zero) = (S::f64s::LEN, S::f64s::splat(simd, 0.0));
    let (mut least, mut greatest) = (zero + f64::INFINITY, zero - f64::INFINITY);
    let (mut below, mut inside, mut above) = (zero, zero, zero);
    let (mut first, mut second, mut third) = (zero, zero, zero);
    let (vectors, mut last) = (values.chunks_exact(lanes), [f64::NAN; 8]);
    last[..vectors.remainder().len()].copy_from_slice(vectors.remainder());
    for vector in vectors.chain([&last[..lanes]]) {
        let value = S::f64s::from_slice(simd, vector);
        let is_inside = value.simd_ge(low) & value.simd_le(high);
        below = value.simd_lt(low).select(below + 1.0, below);
        above = value.simd_gt(high).select(above + 1.0, above);
        inside = is_inside.select(inside + 1.0, inside);
        least = is_inside.select(least.min(value), least);
        greatest = is_inside.select(greatest.max(value), greatest);
        let deviation = is_inside.select((value * ruler.shrink - ruler.centre) / ruler.span, zero);
        let square = deviation * deviation;
        (first, second, third) = (first + deviation, second + square, third + square * deviation);
    }
    let census = Census {
        below: below.reduce_sum() as usize,
        inside: inside.reduce_sum() as usize,
        above: above.reduce_sum() as usize,
        ends: [least.reduce_min(), greatest.reduce_max()],
    };
    (census, [first.reduce_sum(), second.reduce_sum(), third.reduce_sum()])
}
