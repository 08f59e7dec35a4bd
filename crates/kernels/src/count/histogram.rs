//! Histograms in one and two dimensions, and bin numbers.

use std::ops::{Div, Range};

use quernel_queue::{Cx, Fault, Result};

use super::block::{BLOCK, Binner, Buffers, STRETCH, Stream, Work};
use super::keys::{Key, with_keys};
use super::locate::{Cut, Locator};
use super::tally::{CHUNK, Job};
use super::weights::Summand;
use super::{Edges, Keys};
use crate::Source;
use crate::layout::pieces;
use crate::simd::{Level, dispatch};

/// Values with the edges to rank them among.
trait Ranker: Sync {
    /// Writes the ranks of a block as `cut` has them, with `nan` for NaN unless that is 0.
    fn rank(
        &self,
        level: Level,
        range: Range<usize>,
        cut: Cut,
        nan: u32,
        buffer: &mut [u64],
        ranks: &mut [u32],
    );

    fn stream(&self) -> Stream<'_>;

    /// The values that are worth a task.
    fn chunk(&self) -> usize;
}

impl<K: Key> Ranker for (Source<'_, K>, Locator<'_, K>) {
    fn rank(
        &self,
        level: Level,
        range: Range<usize>,
        cut: Cut,
        nan: u32,
        buffer: &mut [u64],
        ranks: &mut [u32],
    ) {
        let values = self.0.flat(level, range, bytemuck::cast_slice_mut(buffer));
        self.1.rank(level, values, cut, ranks);
        if nan != 0 {
            dispatch!(level, _ => for (rank, value) in ranks.iter_mut().zip(values) {
                *rank = if value.is_nan() { nan } else { *rank };
            });
        }
    }

    fn stream(&self) -> Stream<'_> {
        Stream::of(&self.0)
    }

    fn chunk(&self) -> usize {
        if self.1.searches() { BLOCK } else { CHUNK }
    }
}

fn ranker<'a>(
    cx: &Cx<'_>,
    values: Keys<'a>,
    edges: &'a Edges,
    strict: usize,
) -> Result<Box<dyn Ranker + 'a>> {
    let count = values.layout().len();
    with_keys!(values, source => Ok(Box::new((source, Locator::new(cx, edges, strict, count)?))))
}

/// One dimension of a histogram. Each bin holds its left edge, and the last its right edge too.
pub struct Axis<'a> {
    ranker: Box<dyn Ranker + 'a>,
    count: usize,
    bins: u32,
}

impl<'a> Axis<'a> {
    /// Bins `values` between `edges`, which ascend.
    pub fn new(cx: &Cx<'_>, values: Keys<'a>, edges: &'a Edges) -> Result<Self> {
        let ranker = ranker(cx, values, edges, edges.bins())?;
        Ok(Self { ranker, count: values.layout().len(), bins: edges.bins() as u32 })
    }
}

struct Grid<'a>(&'a [Axis<'a>]);

impl Binner for Grid<'_> {
    fn bins<'a>(&'a self, level: Level, range: Range<usize>, work: Work<'a>) -> Result<&'a [u32]> {
        let (bins, ranks) = (&mut work.bins[..range.len()], &mut work.spare[..range.len()]);
        let (first, others) = self.0.split_first().expect("a histogram has an axis");
        let mut size = first.bins;
        first.ranker.rank(level, range.clone(), Cut::to(size), 0, work.values, bins);
        for &Axis { ref ranker, bins: columns, .. } in others {
            ranker.rank(level, range.clone(), Cut::to(columns), 0, work.values, ranks);
            size *= columns;
            dispatch!(level, _ => for (bin, &column) in bins.iter_mut().zip(&*ranks) {
                *bin = if column < columns { size.min(*bin * columns + column) } else { size };
            });
        }
        Ok(bins)
    }

    fn stream(&self) -> Stream<'_> {
        self.0[0].ranker.stream()
    }
}

pub fn histogram<W: Summand>(
    cx: &Cx<'_>,
    axes: &[Axis<'_>],
    weights: &W,
    out: &mut [W::Total],
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    Job { binner: &Grid(axes), rows: 1, width: axes[0].count, size: out.len() }
        .run(cx, weights, out)
}

/// Divides each cell of a histogram over `edges` by its volume and by `total`.
pub fn density<T>(cx: &Cx<'_>, edges: &[&Edges], total: T, cells: &mut [T]) -> Result<()>
where
    T: Copy + Send + Sync + Div<Output = T> + Div<f64, Output = T>,
{
    cx.for_each(cells.chunks_mut(CHUNK).enumerate(), |(chunk, cells)| {
        for (cell, number) in cells.iter_mut().zip(chunk * CHUNK..) {
            let (mut value, mut rest) = (*cell, number);
            for edges in edges.iter().rev() {
                let bin = rest % edges.bins();
                (value, rest) =
                    (value / edges.get(bin + 1).minus(edges.get(bin)), rest / edges.bins());
            }
            *cell = value / total;
        }
        Ok(())
    })
}

/// Writes the number of each value's bin among `edges`, which ascend or descend, as NumPy does.
///
/// With `right`, a bin holds its right edge and not its left. NaN is past the greatest edge.
pub fn digitize(
    cx: &Cx<'_>,
    values: Keys<'_>,
    mut edges: Edges,
    right: bool,
    out: &mut [i64],
) -> Result<()> {
    let descend = !edges.ascend(cx, false)?;
    if descend {
        edges.reverse();
        if !edges.ascend(cx, false)? {
            return Err(Fault::Value.of("bins", "must be monotonically increasing or decreasing"));
        }
    }
    let (level, count, last) = (cx.simd(), out.len(), edges.count() as u32);
    let ranker = ranker(cx, values, &edges, if right { 0 } else { usize::MAX })?;
    let stream = ranker.stream();
    let chunks = pieces(0..count, ranker.chunk()).zip(out.chunks_mut(ranker.chunk()));
    cx.for_each_with(
        chunks,
        || Buffers::new(cx, count),
        |buffers, (range, out)| {
            for (block, out) in pieces(range, 4 * STRETCH).zip(out.chunks_mut(4 * STRETCH)) {
                block.clone().step_by(STRETCH).for_each(|first| stream.fetch(first));
                let Work { values, bins, .. } = buffers.split::<u64>().0;
                ranker.rank(level, block, Cut::NONE, last, values, &mut bins[..out.len()]);
                dispatch!(level, _ => for (out, &rank) in out.iter_mut().zip(&*bins) {
                    *out = i64::from(if descend { last - rank } else { rank });
                });
            }
            Ok(())
        },
    )
}
