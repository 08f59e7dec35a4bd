//! One region's nodes, and the order in which points visit them.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::MOST_AXES;
use super::window::{Batch, Frame, LINE, Stencil};
use crate::density::points::CHUNK;
use crate::simd::dispatch;

/// The most nodes that stay in cache in whatever order they are visited.
const CACHED: usize = 1 << 16;
/// Beyond this, a node's number times the spacing is not exact.
const FARTHEST: f64 = (1_u64 << 44) as f64;
/// The chunks of points that are spread before their nodes are added up.
const WAVE: usize = 16;
/// The cycles between checks for cancellation.
const BATCH_COST: f64 = 1e6;
/// The start of a window that lies in no grid.
const NOWHERE: usize = usize::MAX;

pub(super) struct Grid {
    frame: Frame,
    nodes: Option<Scratch<f64>>,
    /// The nodes in all earlier grids.
    pub offset: usize,
}

impl Grid {
    /// A grid, with no nodes yet, for the windows in `bounds` and a margin, unless it is too large.
    pub fn around(
        stencil: &Stencil,
        bounds: &[[f64; 2]],
        margin: usize,
        most_nodes: f64,
    ) -> Option<Self> {
        let (mut first, mut shape) = ([0.0; MOST_AXES], [1.0; MOST_AXES]);
        for (axis, &[low, high]) in (MOST_AXES - stencil.width..).zip(bounds) {
            let line = if axis == MOST_AXES - 1 { LINE as f64 } else { 1.0 };
            let [start, last] =
                [stencil.first_node(low) - margin as f64, stencil.first_node(high) + margin as f64]
                    .map(|node| (node / line).floor() * line);
            if start < -FARTHEST || last > FARTHEST {
                return None;
            }
            (first[axis], shape[axis]) = (start, last - start + stencil.shape[axis] as f64);
        }
        // An odd number of cache lines in a row, and of rows, keeps a window from evicting itself.
        let odd = |len: f64| len as usize | 1;
        let rows = if stencil.width > 1 { odd(shape[1]) } else { 1 };
        let frame =
            Frame { first, shape: [shape[0] as usize, rows, odd(shape[2] / LINE as f64) * LINE] };
        (shape.iter().product::<f64>() <= most_nodes).then_some(Self {
            frame,
            nodes: None,
            offset: 0,
        })
    }

    fn len(&self) -> usize {
        self.frame.shape.iter().product()
    }

    pub fn end(&self) -> usize {
        self.offset + self.len()
    }

    /// Where the window of `point` starts, if all of it is in the grid.
    #[inline(always)]
    pub fn locate(&self, stencil: &Stencil, point: &[f64]) -> Option<usize> {
        let mut start = 0;
        for (axis, &coordinate) in (MOST_AXES - stencil.width..MOST_AXES).zip(point) {
            let node = (stencil.first_node(coordinate) - self.frame.first[axis]) as i64;
            let node =
                usize::try_from(if axis == MOST_AXES - 1 { node & -(LINE as i64) } else { node })
                    .ok()?;
            if node > self.frame.shape[axis] - stencil.shape[axis] {
                return None;
            }
            start = start * self.frame.shape[axis] + node;
        }
        Some(start)
    }

    /// Fills the nodes from `points`, each of which is its coordinates and then its weight.
    ///
    /// Chunks of them fill nodes of their own, which are added in order. That fixes the bits, and
    /// keeps any running sum short enough for the `tolerance`.
    pub fn spread(
        &mut self,
        cx: &Cx<'_>,
        stencil: &Stencil,
        points: &[f64],
        tolerance: f64,
    ) -> Result<()> {
        let (stride, frame) = (stencil.width + 1, self.frame);
        let (count, mut nodes) = (points.len() / stride, cx.scratch::<f64>(self.len())?);
        let visits = visits(
            cx,
            stencil,
            (count, self.len()),
            #[inline(always)]
            |index| self.locate(stencil, &points[index * stride..]),
        )?;
        let chunk =
            (count / WAVE + 1).clamp(2048, if tolerance < 1e-11 { 1 << 12 } else { 1 << 15 });
        for wave in visits.chunks(WAVE * chunk) {
            let slabs = cx.map_chunks(wave.len().div_ceil(chunk), |index| {
                let visits = &wave[index * chunk..wave.len().min((index + 1) * chunk)];
                let (base, last) = visits.iter().fold((NOWHERE, 0), |(low, high), &[_, start]| {
                    (low.min(start), high.max(start))
                });
                let mut slab = cx.recycled::<f64>(last - base + frame.span(stencil))?;
                slab.fill(0.0);
                for visits in visits.chunks(batch(stencil)) {
                    cx.check()?;
                    Batch { stencil, frame, visits, points, stride, base }
                        .spread(cx.simd(), &mut slab);
                }
                Ok((base, slab))
            })?;
            cx.for_each(nodes.chunks_mut(CHUNK).enumerate(), |(index, nodes)| {
                for (base, slab) in &slabs {
                    let start = (index * CHUNK).max(*base);
                    if let (Some(nodes), Some(slab)) = (nodes.get_mut(start - index * CHUNK..), slab.get(start - base..)) {
                        dispatch!(cx.simd(), _ => nodes.iter_mut().zip(slab).for_each(|(node, more)| *node += more));
                    }
                }
                Ok(())
            })?;
        }
        self.nodes = Some(nodes);
        Ok(())
    }
}

fn batch(stencil: &Stencil) -> usize {
    ((BATCH_COST / stencil.cost()) as usize).clamp(16, 4096)
}

/// Fills `out` with each query's sum over its window, or NaN if `locate` finds it in no grid.
pub(super) fn gather(
    cx: &Cx<'_>,
    grids: &[Grid],
    stencil: &Stencil,
    points: &[f64],
    locate: impl Fn(usize) -> Option<usize> + Sync,
    out: &mut [f64],
) -> Result<()> {
    let visits = visits(cx, stencil, (out.len(), grids.last().map_or(0, Grid::end)), locate)?;
    let mut sums = cx.recycled::<f64>(visits.len())?;
    let step = batch(stencil);
    cx.for_each(visits.chunks(step).zip(sums.chunks_mut(step)), |(mut visits, mut sums)| {
        while let Some(&[_, start]) = visits.first() {
            let grid = grids.get(grids.partition_point(|grid| grid.end() <= start));
            let alike = grid.map_or(NOWHERE..=NOWHERE, |grid| grid.offset..=grid.end() - 1);
            let count = visits.iter().take_while(|[_, start]| alike.contains(start)).count();
            match grid {
                Some(&Grid { frame, nodes: Some(ref nodes), offset: base }) => {
                    let batch = Batch {
                        stencil,
                        frame,
                        visits: &visits[..count],
                        points,
                        stride: stencil.width,
                        base,
                    };
                    batch.gather(cx.simd(), nodes, sums);
                }
                _ => sums[..count].fill(f64::NAN),
            }
            (visits, sums) = (&visits[count..], &mut sums[count..]);
        }
        Ok(())
    })?;
    for (visits, sums) in visits.chunks(CHUNK).zip(sums.chunks(CHUNK)) {
        cx.check()?;
        visits.iter().zip(sums).for_each(|(&[index, _], &sum)| out[index] = sum);
    }
    Ok(())
}

/// Each of `count` points' number and the start of its window, sorted by start where that pays.
fn visits(
    cx: &Cx<'_>,
    stencil: &Stencil,
    (count, nodes): (usize, usize),
    locate: impl Fn(usize) -> Option<usize> + Sync,
) -> Result<Scratch<[usize; 2]>> {
    let mut visits = cx.recycled::<[usize; 2]>(count)?;
    cx.for_each(visits.chunks_mut(CHUNK).enumerate(), |(chunk, visits)| {
        dispatch!(cx.simd(), _ => for (index, visit) in (chunk * CHUNK..).zip(visits) {
            *visit = [index, locate(index).unwrap_or(NOWHERE)];
        });
        Ok(())
    })?;
    if nodes <= CACHED && stencil.width < MOST_AXES {
        return Ok(visits);
    }
    // A counting sort, by single windows if there are enough points to share them.
    let shift = (nodes / (8 * count).max(1)).max(LINE).ilog2();
    let bucket = |start: usize| start.min(nodes) >> shift;
    let (mut places, mut sorted) = (cx.scratch::<usize>(bucket(nodes) + 1)?, cx.recycled(count)?);
    for visits in visits.chunks(CHUNK) {
        cx.check()?;
        visits.iter().for_each(|&[_, start]| places[bucket(start)] += 1);
    }
    places.iter_mut().fold(0, |before, place| before + std::mem::replace(place, before));
    for visits in visits.chunks(CHUNK) {
        cx.check()?;
        for &visit in visits {
            let place = &mut places[bucket(visit[1])];
            sorted[*place] = visit;
            *place += 1;
        }
    }
    Ok(sorted)
}
