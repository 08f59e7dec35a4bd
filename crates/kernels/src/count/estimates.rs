//! What the rules for the number of bins need, beyond reductions and quantiles.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::block::{BLOCK, Buffers};
use super::keys::with_keys;
use super::tally::CHUNK;
use super::{Edge, Edges, Keys};
use crate::layout::pieces;
use crate::{Element, Source};

/// The values from `first` to `last`, as `f64`.
pub fn within(cx: &Cx<'_>, values: Keys<'_>, [first, last]: [Edge; 2]) -> Result<Scratch<f64>> {
    let count = values.layout().len();
    let (mut kept, mut len, mut buffers) = (cx.recycled(count)?, 0, Buffers::new(cx, count)?);
    for range in pieces(0..count, BLOCK) {
        cx.check()?;
        let buffer = buffers.split::<u64>().0.values;
        with_keys!(values, source => {
            for &value in source.flat(cx.simd(), range, bytemuck::cast_slice_mut(buffer)) {
                kept[len] = value.cast();
                len += usize::from((first <= Edge::of(value)) & (Edge::of(value) <= last));
            }
        });
    }
    kept.truncate(len);
    Ok(kept)
}

/// The mean cube of the values' distances from `mean`, in units of `deviation`.
pub fn skewness(cx: &Cx<'_>, values: Source<'_, f64>, mean: f64, deviation: f64) -> Result<f64> {
    let count = values.layout().len();
    let sums = cx.map_chunks(count.div_ceil(CHUNK), |chunk| {
        let (mut sums, mut buffers) = ([0.0; 8], Buffers::new(cx, count)?);
        for range in pieces(chunk * CHUNK..count.min((chunk + 1) * CHUNK), BLOCK) {
            for values in values.flat(cx.simd(), range, buffers.split().2).chunks(sums.len()) {
                for (sum, value) in sums.iter_mut().zip(values) {
                    // Halves, so that the difference cannot overflow.
                    *sum += ((value / 2.0 - mean / 2.0) / deviation * 2.0).powi(3);
                }
            }
        }
        Ok(sums.iter().sum::<f64>())
    })?;
    Ok(sums.iter().sum::<f64>() / count as f64)
}

/// Stone's rule: the number of bins with the least leave-one-out estimate of the squared error.
///
/// `edges` gives the edges of so many bins, which take in all of the `sorted` values.
pub fn least_risk(
    cx: &Cx<'_>,
    sorted: &[f64],
    edges: &(dyn Fn(usize) -> Result<Edges> + Sync),
) -> Result<usize> {
    let count = sorted.len() as f64;
    let risks = cx.map_chunks(sorted.len().isqrt().max(100), |chunk| {
        let (edges, mut rest, mut squares) = (edges(chunk + 1)?, sorted, 0.0);
        for edge in (1..edges.bins()).map(|inner| edges.get(inner).to_f64()) {
            let inside = rest.partition_point(|&value| value < edge);
            (rest, squares) = (&rest[inside..], squares + (inside as f64 / count).powi(2));
        }
        squares += (rest.len() as f64 / count).powi(2);
        Ok((2.0 - (count + 1.0) * squares) * edges.bins() as f64)
    })?;
    let best = risks.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1));
    Ok(best.map_or(1, |(chunk, _)| chunk + 1))
}
