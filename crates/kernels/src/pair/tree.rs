//! Rows in k-d order, so that a sweep in few dimensions can skip the groups that are too far.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::{GROUP, Packed, Panels, Table};
use crate::simd::math::Floats;
use crate::simd::{Float, Simd, SimdBase, SimdFloat, SimdMask, dispatch};
use crate::{Layout, View};

/// The rows that one thread takes at a time, where nodes are smaller.
const CHUNK: usize = 1 << 13;

/// A subtree: some consecutive rows of the k-d order, from a multiple of [`GROUP`].
#[derive(Clone, Copy, Debug)]
pub struct Node {
    /// The root is 1, and the children of `i` are `2i` and `2i + 1`.
    index: usize,
    start: usize,
    end: usize,
}

impl Node {
    /// Its positions in the k-d order.
    #[inline]
    pub fn rows(&self) -> Range<usize> {
        self.start..self.end
    }

    /// Its two halves, unless it is a leaf of one [`GROUP`].
    #[inline]
    pub fn children(&self) -> Option<[Self; 2]> {
        let Self { index, start, end } = *self;
        let middle = start + (end - start).div_ceil(2 * GROUP) * GROUP;
        (middle < end).then_some([
            Self { index: 2 * index, start, end: middle },
            Self { index: 2 * index + 1, start: middle, end },
        ])
    }
}

/// A table's rows, split again and again at the median of their widest coordinate, and packed.
pub struct Tree<T> {
    packed: Packed<T>,
    order: Scratch<usize>,
    /// Each node's least coordinates, then its greatest.
    boxes: Scratch<T>,
    /// The width, rounded up to a multiple of 4.
    side: usize,
}

/// The rows of one level's nodes. Each node holds its own a column at a time.
struct Level<T> {
    values: Scratch<T>,
    order: Scratch<usize>,
}

impl<T: Float> Tree<T> {
    /// Orders the prepared rows of `table`, unless it is empty or some value is not finite.
    pub fn new(cx: &Cx<'_>, table: &Table<'_, T>) -> Result<Option<Self>> {
        let (len, width) = (table.len(), table.width());
        if len == 0 || width == 0 {
            return Ok(None);
        }
        let level = || -> Result<_> {
            Ok(Level { values: cx.recycled(len.saturating_mul(width))?, order: cx.recycled(len)? })
        };
        let (mut from, mut to) = (level()?, level()?);
        read_columns(cx, table, &mut from)?;
        let side = width.next_multiple_of(4);
        let mut boxes = cx.scratch(4 * side * len.div_ceil(GROUP).next_power_of_two())?;
        let mut keys = cx.recycled::<i64>(len)?;
        let mut nodes = vec![Node { index: 1, start: 0, end: len }];
        loop {
            let level_boxes = &mut boxes[2 * side * nodes[0].index..];
            if !split_level(cx, &nodes, (&from, &mut to), &mut keys, level_boxes)? {
                return Ok(None);
            }
            std::mem::swap(&mut from, &mut to);
            if nodes[0].children().is_none() {
                break;
            }
            // A leaf that ends a level early goes on as its own left child, beside an empty one.
            let halves = |node: &Node| {
                let (index, end) = (2 * node.index, node.end);
                node.children().unwrap_or([
                    Node { index, ..*node },
                    Node { index: index + 1, start: end, end },
                ])
            };
            nodes = nodes.iter().flat_map(halves).collect();
        }
        drop((to, keys));
        let packed = Packed::from_groups(cx, len, width, |rows, out| {
            let layout =
                Layout::new(&[rows.len(), width], &[1, rows.len() as isize], rows.start * width)?;
            let leaf = Table::of_view("data", View { data: &from.values, layout: &layout })?;
            Panels::pack(cx.simd(), &leaf, 0..rows.len(), (&mut [], &mut []), out);
            Ok(())
        })?;
        Ok(Some(Self { packed, order: from.order, boxes, side }))
    }

    /// The node that holds every row.
    pub fn root(&self) -> Node {
        Node { index: 1, start: 0, end: self.order.len() }
    }

    /// The least and the greatest of each coordinate among the rows of `node`.
    ///
    /// Both are padded with zeros to a multiple of 4.
    #[inline]
    pub fn bounds(&self, node: Node) -> (&[T], &[T]) {
        self.boxes[2 * self.side * node.index..][..2 * self.side].split_at(self.side)
    }

    /// The table's row at each position of the k-d order.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// The rows, in k-d order.
    pub fn panels(&self) -> Panels<'_, T> {
        self.packed.panels()
    }
}

/// Fills `root` with the prepared rows, a column at a time.
fn read_columns<T: Float>(cx: &Cx<'_>, table: &Table<'_, T>, root: &mut Level<T>) -> Result<()> {
    let mut columns: Vec<_> =
        root.values.chunks_mut(table.len()).map(|all| all.chunks_mut(CHUNK)).collect();
    let chunks = root.order.chunks_mut(CHUNK).enumerate().map(|(chunk, order)| {
        (chunk * CHUNK, order, columns.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
    });
    let memory =
        || Ok((cx.recycled(table.spare())?, cx.recycled(table.room(CHUNK.min(table.len())))?));
    cx.for_each_with(chunks, memory, |(spare, buffer), (first, order, columns)| {
        let rows = table.rows(cx.simd(), first..first + order.len(), spare, buffer);
        order.iter_mut().zip(first..).for_each(|(slot, row)| *slot = row);
        for (k, column) in columns.into_iter().enumerate() {
            column.iter_mut().enumerate().for_each(|(i, value)| *value = rows.row(i)[k]);
        }
        Ok(())
    })
}

/// Finds the box of each of a level's `nodes`, and moves its rows to its children.
///
/// Says whether every value is finite.
fn split_level<T: Float>(
    cx: &Cx<'_>,
    nodes: &[Node],
    (from, to): (&Level<T>, &mut Level<T>),
    mut keys: &mut [i64],
    boxes: &mut [T],
) -> Result<bool> {
    let width = from.values.len() / from.order.len();
    let side = width.next_multiple_of(4);
    let (mut values, mut order) = (&mut to.values[..], &mut to.order[..]);
    let step = (CHUNK / nodes[0].end).max(1);
    let mut finite = vec![true; nodes.len().div_ceil(step)];
    let parts = nodes.chunks(step).zip(boxes.chunks_mut(2 * side * step)).zip(&mut finite);
    let parts = parts.map(|((nodes, boxes), finite)| {
        let len = nodes[nodes.len() - 1].end - nodes[0].start;
        let values = values.split_off_mut(..len * width).unwrap_or_default();
        let order = order.split_off_mut(..len).unwrap_or_default();
        (nodes, boxes, finite, values, order, keys.split_off_mut(..len).unwrap_or_default())
    });
    cx.for_each(parts, |(nodes, boxes, finite, values, order, keys)| {
        let filled = nodes.iter().zip(boxes.chunks_mut(2 * side));
        for (node, bounds) in filled.filter(|(node, _)| node.start < node.end) {
            let (len, at) = (node.rows().len(), node.start - nodes[0].start);
            let block = &from.values[node.start * width..][..len * width];
            *finite &= dispatch!(cx.simd(), simd => measure(simd, block, len, bounds));
            let extent = |k: &usize| (bounds[side + k] - bounds[*k]).cast::<f64>();
            let widest = (0..width).max_by(|a, b| extent(a).total_cmp(&extent(b))).unwrap_or(0);
            let low = node.children().map_or(len, |[low, _]| low.rows().len());
            let places = &mut keys[at..at + len];
            rank(&block[widest * len..][..len], low, places);
            scatter(places, low, &from.order[node.rows()], &mut order[at..], low);
            for (k, column) in block.chunks_exact(len).enumerate() {
                cx.check()?;
                scatter(
                    places,
                    low,
                    column,
                    &mut values[at * width + k * low..],
                    (width - k) * low + k * (len - low),
                );
            }
        }
        Ok(())
    })?;
    Ok(!finite.contains(&false))
}

/// Fills `bounds` from a node's columns of `len`. Says whether every value is finite.
#[inline(always)]
fn measure<S: Simd, T: Float>(simd: S, block: &[T], len: usize, bounds: &mut [T]) -> bool {
    let (lanes, side, mut finite) = (T::Vector::<S>::LEN, bounds.len() / 2, true);
    for (k, column) in block.chunks_exact(len).enumerate() {
        let first = T::Vector::<S>::splat(simd, column[0]);
        let (mut low, mut high, mut sound) = (first, first, first.is_finite());
        let vectors = column.chunks_exact(lanes);
        let rest = vectors.remainder();
        for index in 0..column.len() / lanes + rest.len() {
            let vector = match index.checked_sub(column.len() / lanes) {
                None => T::Vector::<S>::from_slice(simd, &column[index * lanes..][..lanes]),
                Some(index) => T::Vector::<S>::splat(simd, rest[index]),
            };
            (low, high, sound) =
                (low.at_most(vector), high.at_least(vector), sound & vector.is_finite());
        }
        (bounds[k], bounds[side + k]) = (low.reduce_min(), high.reduce_max());
        finite &= sound.all_true();
    }
    finite
}

/// Gives each value a place: under `low` for that many of the least, and from `low` for the rest.
fn rank<T: Float>(column: &[T], low: usize, places: &mut [i64]) {
    let key = |value: &T| ordered(value.cast());
    let (mut pivot, mut ties) = (i64::MAX, 0);
    if low < column.len() {
        places.iter_mut().zip(column).for_each(|(place, value)| *place = key(value));
        let (least, &mut median, _) = places.select_nth_unstable(low);
        (pivot, ties) = (median, least.iter().filter(|&&key| key == median).count());
    }
    let (mut below, mut above) = (0, low as i64);
    for (place, key) in places.iter_mut().zip(column.iter().map(key)) {
        let is_tie = (key == pivot) & (ties > 0);
        let is_low = (key < pivot) | is_tie | (low == column.len());
        *place = std::hint::select_unpredictable(is_low, below, above);
        ties -= usize::from(is_tie);
        (below, above) = (below + i64::from(is_low), above + i64::from(!is_low));
    }
}

/// Moves `values` to their `places` in `out`, where place `low` and those after it start at `high`.
fn scatter<E: Copy>(places: &[i64], low: usize, values: &[E], out: &mut [E], high: usize) {
    for (&place, &value) in places.iter().zip(values) {
        let place = place as usize;
        out[place + std::hint::select_unpredictable(place < low, 0, high - low)] = value;
    }
}

/// An integer that sorts as `value` does.
#[inline(always)]
pub(crate) fn ordered(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
