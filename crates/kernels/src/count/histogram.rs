//! Histograms in one and two dimensions, and bin numbers.

use std::ops::{Div, Range};

use quernel_queue::backend::Room;
use quernel_queue::{Cx, Fault, Result};

use super::block::{Binner, STRETCH, Stream, Work};
use super::keys::{Key, with_keys};
use super::locate::{Cut, Locator};
use super::tally::{CHUNK, Job};
use super::weights::Summand;
use super::{Edges, Keys};
use crate::Source;
use crate::layout::pieces;
use crate::parts::for_parts;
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
        self.1.chunk()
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
    const PIECE: usize = 4 * STRETCH;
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
    let parts = if count < 2 * ranker.chunk() {
        1
    } else {
        count.div_ceil(16 * ranker.chunk()).next_multiple_of(2)
    };
    let len = count.div_ceil(parts).next_multiple_of(STRETCH);
    for_parts(cx, out, len, |first, out| {
        let (mut values, mut ranks) =
            (Room::<u64, PIECE>::default(), Room::<u32, PIECE>::default());
        let (values, ranks) = (values.stale(), ranks.stale());
        for (piece, out) in pieces(first..first + out.len(), PIECE).zip(out.chunks_mut(PIECE)) {
            piece.clone().step_by(STRETCH).for_each(|first| stream.fetch(first));
            ranker.rank(level, piece, Cut::NONE, last, values, &mut ranks[..out.len()]);
            dispatch!(level, _ => widen(ranks, descend.then_some(last), out));
        }
        Ok(())
    })
}

/// Copies `ranks`, or counts them back from the `last`.
#[inline(always)]
fn widen(ranks: &[u32], last: Option<u32>, out: &mut [i64]) {
    for (out, &rank) in out.iter_mut().zip(ranks) {
        *out = last.map_or(rank, |last| last - rank).into();
    }
}
