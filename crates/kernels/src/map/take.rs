//! Reads and writes the elements that integer indices pick.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, baseline_simd};

use super::engine::{self, Dest};
use super::picks::{BLOCK, Indices, OutOfBounds, Picks};
use super::plan::TASK_BYTES;
use super::sized::{with_run_length, with_sized_type};
use crate::simd::prefetch;
use crate::view::Untyped;
use crate::{Element, Layout, Offsets, Source, View};

/// When one index picks more bytes than this, the map engine copies them, in parallel.
const LARGE_CELL: usize = TASK_BYTES;

/// Random access to an array up to this size is fast without prefetching.
const CACHED_BYTES: usize = 4 << 20;

/// Fills `out` with what `indices` pick along `axes` of `x`, which they index as one flat axis.
///
/// `out` is row-major, with the shape of `indices` in place of `axes`.
#[inline]
pub fn take<T: Element>(
    cx: &Cx<'_>,
    x: View<'_, T>,
    axes: Range<usize>,
    indices: Indices<'_>,
    out: &mut [T],
) -> Result<()> {
    take_bytes(cx, *Source::<T>::new(x).untyped(), axes, indices, cast_slice_mut(out))
}

pub(super) fn take_bytes(
    cx: &Cx<'_>,
    x: Untyped<'_>,
    axes: Range<usize>,
    indices: Indices<'_>,
    out: &mut [u8],
) -> Result<()> {
    let (level, size, layout) = (cx.simd(), x.stored, x.layout);
    if out.is_empty() || layout.is_empty() {
        return indices.check(cx, layout.shape()[axes].iter().product());
    }
    let cell = Layout::row_major(&layout.shape()[axes.end..])?;
    if cell.len() * size > LARGE_CELL {
        return for_large_cells(cx, layout, axes, indices, &mut |number, from| {
            let bytes = &mut out[number * cell.len() * size..];
            let dest = Dest { bytes, size, layout: &cell, is_read: false };
            engine::run(cx, &[&Untyped { layout: from, ..x }], None, dest)
        });
    }
    let picks = Picks::new(level, layout, axes, layout.ndim(), indices)?;
    let run = picks.run * size;
    // A short run costs as much as a cache line.
    let per_task = (2 * TASK_BYTES / run.max(64)).max(1);
    cx.for_each(out.chunks_mut(per_task * run).enumerate(), |(task, out)| {
        let mut positions = [0; BLOCK];
        for (block, out) in out.chunks_mut(BLOCK * run).enumerate() {
            let positions = &mut positions[..out.len() / run];
            picks.positions(level, task * per_task + block * BLOCK, positions)?;
            request_all(x.bytes, size, positions);
            gather(x.bytes, size, positions, out);
        }
        Ok(())
    })
}

/// Writes `values`, which have the shape that [`take`] would give, to where it would read.
///
/// The last value for a place stays. If an index is out of bounds, nothing is written.
#[inline]
pub fn put<T: Element>(
    cx: &Cx<'_>,
    dest: Dest<'_>,
    axes: Range<usize>,
    indices: Indices<'_>,
    values: Source<'_, T>,
) -> Result<()> {
    put_bytes(cx, dest, axes, indices, *values.untyped())
}

fn put_bytes(
    cx: &Cx<'_>,
    dest: Dest<'_>,
    axes: Range<usize>,
    indices: Indices<'_>,
    values: Untyped<'_>,
) -> Result<()> {
    let (level, Dest { bytes, size, layout, .. }) = (cx.simd(), dest);
    let places = layout.shape()[axes.clone()].iter().product();
    if indices.mode == OutOfBounds::Raise || places == 0 {
        indices.check(cx, places)?;
    }
    if values.layout.is_empty() {
        return Ok(());
    }
    let cell = &layout.shape()[axes.end..];
    if cell.iter().product::<usize>() * size > LARGE_CELL {
        let (shape, offset) = (values.layout.shape(), values.layout.offset());
        let (outer, inner) = values.layout.strides().split_at(shape.len() - cell.len());
        let shape = &shape[..outer.len()];
        let mut starts = Offsets::new(shape, outer, offset, 0..shape.iter().product());
        return for_large_cells(cx, layout, axes, indices, &mut |_, layout| {
            let from = Layout::new(cell, inner, starts.next().expect("each cell has its values"))?;
            let dest = Dest { bytes, size, layout, is_read: false };
            engine::run(cx, &[&Untyped { layout: &from, ..values }], None, dest)
        });
    }
    // Repeated indices make the order of the writes matter, so one thread makes them.
    let picks = Picks::new(level, layout, axes, layout.ndim(), indices)?;
    let run = picks.run * size;
    let step = (TASK_BYTES / 8 / run).clamp(1, BLOCK).min(picks.len());
    let (mut positions, mut buffer) = ([0; BLOCK], cx.recycled(step * run)?);
    for first in (0..picks.len()).step_by(step) {
        cx.check()?;
        let positions = &mut positions[..step.min(picks.len() - first)];
        picks.positions(level, first, positions)?;
        let elements = first * picks.run..(first + positions.len()) * picks.run;
        // More single stores than requests can be under way at once.
        if run > size {
            request_all(bytes, size, positions);
        }
        scatter(values.flat(level, elements, &mut buffer), size, positions, bytes);
    }
    Ok(())
}

/// Starts loading `positions` of `data`, if it is too large to be in the cache.
fn request_all(data: &[u8], size: usize, positions: &[u64]) {
    if data.len() > CACHED_BYTES {
        positions.iter().for_each(|&at| prefetch(baseline_simd(), data, at as usize * size));
    }
}

/// Fills `out` with equal runs from `positions` in `data`, whose elements have `size` bytes.
#[inline(never)]
fn gather(data: &[u8], size: usize, positions: &[u64], out: &mut [u8]) {
    let run = out.len() / positions.len();
    if run == size {
        return with_sized_type!(size, T => {
            let (data, out): (&[T], &mut [T]) = (cast_slice(data), cast_slice_mut(out));
            out.iter_mut().zip(positions).for_each(|(out, &at)| *out = data[at as usize]);
        });
    }
    with_run_length!(run, run => {
        for (out, &position) in out.chunks_exact_mut(run).zip(positions) {
            out.copy_from_slice(&data[position as usize * size..][..run]);
        }
    });
}

/// The reverse of [`gather`].
#[inline(never)]
fn scatter(values: &[u8], size: usize, positions: &[u64], data: &mut [u8]) {
    let run = values.len() / positions.len();
    if run == size {
        return with_sized_type!(size, T => {
            let (data, values): (&mut [T], &[T]) = (cast_slice_mut(data), cast_slice(values));
            values.iter().zip(positions).for_each(|(&value, &at)| data[at as usize] = value);
        });
    }
    with_run_length!(run, run => {
        for (values, &position) in values.chunks_exact(run).zip(positions) {
            data[position as usize * size..][..run].copy_from_slice(values);
        }
    });
}

/// Hands `visit` the number and the layout of each part of the array that one index picks.
fn for_large_cells(
    cx: &Cx<'_>,
    layout: &Layout,
    axes: Range<usize>,
    indices: Indices<'_>,
    visit: &mut dyn FnMut(usize, &Layout) -> Result<()>,
) -> Result<()> {
    let (shape, strides) = (&layout.shape()[axes.end..], &layout.strides()[axes.end..]);
    let picks = Picks::new(cx.simd(), layout, axes.clone(), axes.end, indices)?;
    (0..picks.len()).try_for_each(|number| {
        let mut start = [0];
        picks.positions(cx.simd(), number, &mut start)?;
        visit(number, &Layout::new(shape, strides, start[0] as usize)?)
    })
}
