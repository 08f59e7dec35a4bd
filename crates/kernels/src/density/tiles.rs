//! The data in spatial tiles, under a tree that knows each branch's box, weight and spread.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::absorb::Block;
use super::terms::Terms;
use super::tile::pack;
use super::weights::Weights;
use crate::packing::Grid;
use crate::pair::{self, GROUP, Table};
use crate::simd::Float;

/// The panels that one thread packs at a time.
const PANELS: usize = 32;

/// Consecutive points of the tiles' order. Its first child, if it has any, is the next branch.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Branch {
    start: usize,
    end: usize,
    pub second_child: usize,
}

impl Branch {
    pub fn points(&self) -> Range<usize> {
        self.start..self.end
    }
}

/// What is known of a branch's points.
#[derive(Clone, Copy)]
pub(super) struct Summary<'a> {
    pub weight: f64,
    /// The weighted sum of squared distances from the mean.
    pub scatter: f64,
    /// For each axis the least coordinate, the greatest, and how far the mean is above the least.
    pub axes: &'a [[f64; 3]],
}

impl<'a> Summary<'a> {
    fn len(width: usize) -> usize {
        2 + 3 * width
    }

    #[inline]
    fn of(words: &'a [f64]) -> Self {
        Self { weight: words[0], scatter: words[1], axes: words[2..].as_chunks().0 }
    }
}

pub(super) struct Tiles<T> {
    lines: Scratch<T>,
    tags: Scratch<T>,
    /// The numbers in a row.
    width: usize,
    /// Where each row of the data lies in the tiles' order.
    pub places: Scratch<usize>,
    pub branches: Scratch<Branch>,
    summaries: Scratch<f64>,
    /// The words in a summary.
    words: usize,
}

impl<T: Float> Tiles<T> {
    /// Orders and packs the data, unless some value is not finite.
    pub fn new(
        cx: &Cx<'_>,
        terms: &Terms,
        data: Table<'_, T>,
        weights: &Weights,
    ) -> Result<Option<Self>> {
        let Some(tree) = pair::Tree::new(cx, &data)? else { return Ok(None) };
        let (width, parts, panels) = (terms.width, terms.rung.parts(), data.len().div_ceil(GROUP));
        let words = Summary::len(width / parts);
        let (mut lines, mut tags) =
            (cx.recycled(panels * GROUP * width)?, cx.recycled(panels * GROUP)?);
        let mut leaves = cx.recycled::<f64>(panels * words)?;
        let step = PANELS * GROUP;
        let chunks = (tree.order().chunks(step).zip(lines.chunks_mut(step * width)))
            .zip(tags.chunks_mut(step).zip(leaves.chunks_mut(PANELS * words)));
        cx.for_each_with(
            chunks,
            || cx.recycled::<T>(step.min(data.len()) * width),
            |rows, ((order, lines), (tags, leaves))| {
                for (&row, out) in order.iter().zip(rows.chunks_exact_mut(width)) {
                    data.read(cx.simd(), row, out);
                }
                pack(cx.simd(), Grid::of_rows(&rows[..order.len() * width], width), lines);
                terms.tag(weights, order.iter().copied(), tags);
                let groups =
                    order.chunks(GROUP).zip(rows[..order.len() * width].chunks(GROUP * width));
                for ((order, rows), leaf) in groups.zip(leaves.chunks_mut(words)) {
                    let shares = std::array::from_fn(|at| {
                        order.get(at).map_or(0.0, |&row| weights.share(row))
                    });
                    summarise(rows, (width, parts), &shares, leaf);
                }
                Ok(())
            },
        )?;
        let mut places = cx.recycled(data.len())?;
        for (first, order) in (0..).step_by(step).zip(tree.order().chunks(step)) {
            cx.check()?;
            order.iter().zip(first..).for_each(|(&row, place)| places[row] = place);
        }
        let (branches, summaries) =
            (cx.recycled(2 * panels - 1)?, cx.recycled((2 * panels - 1) * words)?);
        let mut tiles = Self { lines, tags, width, places, branches, summaries, words };
        tiles.grow(tree.root(), 0, &leaves);
        Ok(Some(tiles))
    }

    /// Writes the branches under `node` from `index` on, and returns the index after them.
    fn grow(&mut self, node: pair::Node, index: usize, leaves: &[f64]) -> usize {
        let (Range { start, end }, words) = (node.rows(), self.words);
        let (mut second_child, mut next) = (0, index + 1);
        if let Some([first, second]) = node.children() {
            second_child = self.grow(first, next, leaves);
            next = self.grow(second, second_child, leaves);
            let (own, under) = self.summaries[index * words..].split_at_mut(words);
            combine(
                [0, second_child - index - 1].map(|at| Summary::of(&under[at * words..][..words])),
                own,
            );
        } else {
            self.summaries[index * words..][..words]
                .copy_from_slice(&leaves[start / GROUP * words..][..words]);
        }
        self.branches[index] = Branch { start, end, second_child };
        next
    }

    #[inline]
    pub fn summary(&self, branch: usize) -> Summary<'_> {
        Summary::of(&self.summaries[branch * self.words..][..self.words])
    }

    #[inline]
    pub fn block(&self, points: Range<usize>) -> Block<'_, T> {
        let tags = &self.tags[points.start..points.end.next_multiple_of(GROUP)];
        Block { lines: &self.lines[points.start * self.width..], tags, first: points.start }
    }
}

fn summarise<T: Float>(
    rows: &[T],
    (width, parts): (usize, usize),
    shares: &[f64; GROUP],
    out: &mut [f64],
) {
    let (weight, mut scatter) = (shares.iter().sum::<f64>(), 0.0);
    for (k, axis) in (0..).step_by(parts).zip(out[2..].as_chunks_mut().0) {
        let line: [f64; GROUP] =
            std::array::from_fn(|at| rows.get(at * width + k).unwrap_or(&rows[k]).cast());
        let (mut low, mut high) = (line[0], line[0]);
        for value in line {
            (low, high) =
                (if value < low { value } else { low }, if value > high { value } else { high });
        }
        let moment = |term: fn(f64) -> f64, about: f64| -> f64 {
            line.iter().zip(shares).map(|(value, share)| share * term(value - low - about)).sum()
        };
        let mean = if weight > 0.0 { moment(|gap| gap, 0.0) / weight } else { 0.0 };
        scatter += moment(|gap| gap * gap, mean);
        // The box must hold the second parts of split coordinates too, and those of nearby queries.
        let slack = if parts > 1 { 4.0 * f64::EPSILON * low.abs().max(high.abs()) } else { 0.0 };
        *axis = [low - slack, high + slack, mean + slack];
    }
    (out[0], out[1]) = (weight, scatter);
}

fn combine([a, b]: [Summary<'_>; 2], out: &mut [f64]) {
    let (weight, mut scatter) = (a.weight + b.weight, a.scatter + b.scatter);
    let share = if weight > 0.0 { b.weight / weight } else { 0.0 };
    for ((ours, theirs), axis) in a.axes.iter().zip(b.axes).zip(out[2..].as_chunks_mut().0) {
        let low = ours[0].min(theirs[0]);
        let [our_mean, their_mean] = [ours, theirs].map(|axis| axis[0] - low + axis[2]);
        scatter += (their_mean - our_mean).powi(2) * a.weight * share;
        *axis = [low, ours[1].max(theirs[1]), our_mean + (their_mean - our_mean) * share];
    }
    (out[0], out[1]) = (weight, scatter);
}
