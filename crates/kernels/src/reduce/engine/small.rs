//! The short cut for so few values that a plan would cost more than reducing them.

use std::cmp::Reverse;

use bytemuck::cast_slice_mut;
use quernel_queue::backend::Room;
use quernel_queue::{Cx, Result};

use super::block::{Numbering, Plane, Run, Runs, Tile, VECTOR, WIDE, Whole};
use super::buffer::Buffer;
use super::dense::AnyState;
use super::fold::is_low;
use super::gather::{Patch, Pieces, gather_tile};
use super::loader::pitch;
use super::reducer::AnyReducer;
use super::transpose::SQUARE;
use super::{Sink, vector_size};
use crate::layout::pieces;
use crate::reduce::{Axes, Line};
use crate::view::Untyped;

/// The most rows of a tile, and the most columns that are listed. Every statistic takes as many.
const PLACES: usize = 256;

/// The bytes in a run that every statistic takes.
pub const RUN: usize = 4096;

/// The bytes in a run that is sooner loaded whole than copied value by value.
const SHORTEST_RUN: usize = 24;

/// The bytes on the stack for values that are copied.
const ROOM: usize = 16 << 10;

/// The most values that are copied one by one.
const GATHERED: usize = 1536;

/// The rows of a tile that take as long as one more run does.
const TALL: usize = 48;

/// The least values, and the most bytes, for which short rows are transposed.
const TURNED: [usize; 2] = [384, 32 << 10];

/// The most bytes that are read in place.
const IN_PLACE: usize = 64 << 10;

/// Reduces `values` with no plan. Returns false, having done nothing, if there are too many.
pub fn reduce(
    cx: &Cx<'_>,
    reducer: &dyn AnyReducer,
    values: &Untyped<'_>,
    axes: Axes,
    sink: &mut Sink<'_>,
) -> Result<bool> {
    let Untyped { layout, working, convert, .. } = *values;
    if layout.len() > IN_PLACE >> working.ilog2() {
        return Ok(false);
    }
    let (kept, reduced) = Line::both(layout, axes);
    let (small, run) = (Small { cx, reducer, values, axes, kept, reduced }, reduced.len * working);
    if kept.len == 1 {
        // Values that are not in row-major order in memory are better left to a plan.
        if !reduced.is_even
            && !layout.strides().is_sorted_by_key(|step| Reverse(step.unsigned_abs()))
        {
            return Ok(false);
        }
        return small.as_copied_runs(sink).map(|()| true);
    }
    let are_runs = convert.is_none() && kept.is_even && reduced.is_dense();
    if are_runs && (2 * VECTOR..=RUN).contains(&run) && small.as_runs(sink)? {
        return Ok(true);
    }
    // A tile of two columns leaves most lanes idle, and every other value is quick to copy.
    if kept.len == 2 && reduced.len >= TALL && reduced.is_even {
        return small.as_copied_runs(sink).map(|()| true);
    }
    if reduced.len > PLACES {
        return Ok(false);
    }
    // Only the widest vectors have a quick load for a part of one.
    let is_loadable = (SHORTEST_RUN..2 * VECTOR).contains(&run)
        && reduced.len > 3
        && vector_size(cx.simd()) == VECTOR;
    let turns = layout.len() >= TURNED[0] && layout.len() * working <= TURNED[1];
    Ok(are_runs && (turns && small.as_turned_tiles(sink)? || is_loadable && small.as_runs(sink)?)
        || small.as_tiles(sink)?)
}

struct Small<'a> {
    cx: &'a Cx<'a>,
    reducer: &'a dyn AnyReducer,
    values: &'a Untyped<'a>,
    axes: Axes,
    kept: Line,
    reduced: Line,
}

impl Small<'_> {
    /// For evenly spaced results whose values each lie end to end.
    fn as_runs(&self, sink: &mut Sink<'_>) -> Result<bool> {
        let Self { cx, reducer, values, kept, reduced, .. } = *self;
        let (needs, size) = (reducer.wants(), values.stored);
        let (start, step) = (values.layout.offset() * size, kept.step * size as isize);
        let runs =
            Runs { bytes: values.bytes, start, step, len: reduced.len * size, count: kept.len };
        // Side by side, they take the time of a whole vector of runs.
        let are_enough = kept.len * size * 4 >= VECTOR;
        let fit = runs.len <= WIDE.min(needs.depth * vector_size(cx.simd()) / 8);
        if needs.takes_runs && are_enough && fit {
            let whole = Whole::Runs(&runs);
            self.write(sink, |outputs| reducer.whole_outputs(cx.simd(), whole, outputs).map(drop))?;
        } else if reduced.len >= 4 * kept.len.min(16) {
            self.write(sink, |outputs| {
                let mut each = outputs.chunks_exact_mut(reducer.output_size()).enumerate();
                each.try_for_each(|(run, output)| {
                    self.finish(output, |state| {
                        _ = reducer.take_run(cx.simd(), runs.get(run), state)
                    })
                })
            })?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// For one result, or evenly spaced ones that are each of many evenly spaced values.
    #[inline(never)]
    fn as_copied_runs(&self, sink: &mut Sink<'_>) -> Result<()> {
        let Self { cx, reducer, values, kept, reduced, .. } = *self;
        let longest =
            ROOM.min(reducer.wants().depth * vector_size(cx.simd())) >> values.working.ilog2();
        let mut room = Room::<u8, ROOM>::default();
        let room = room.stale();
        self.write(sink, |outputs| {
            let mut start = values.layout.offset();
            outputs.chunks_exact_mut(reducer.output_size()).try_for_each(|output| {
                self.finish(output, |state| {
                    let mut first = 0;
                    while first < reduced.len {
                        let run = &mut room[..longest.min(reduced.len - first) * values.working];
                        match reduced.is_even {
                            true => {
                                let start =
                                    start.wrapping_add_signed(first as isize * reduced.step);
                                values.gather(cx.simd(), start, reduced.step, run)
                            }
                            false => values.gather_flat(cx.simd(), first, run),
                        }
                        reducer.take_run(cx.simd(), Run { first, ..Run::of(run) }, state);
                        first += longest;
                    }
                    start = start.wrapping_add_signed(kept.step);
                })
            })
        })
    }

    /// For many evenly spaced results, each of a few values that lie end to end.
    #[inline(never)]
    fn as_turned_tiles(&self, sink: &mut Sink<'_>) -> Result<bool> {
        let Self { cx, values, kept, reduced, .. } = *self;
        let size = values.stored;
        // Room for whole squares, and for the last move to overshoot.
        let spare = SQUARE * size + VECTOR;
        let widest = (ROOM / reduced.len).saturating_sub(spare).min(WIDE) / VECTOR * VECTOR / size;
        if reduced.len == 1 || kept.step <= 1 || kept.len.min(widest) < SQUARE {
            return Ok(false);
        }
        let (mut rows, mut room) = (Room::<usize, PLACES>::default(), Room::<u8, ROOM>::default());
        let (rows, room) = (&mut rows.stale()[..reduced.len], room.stale());
        for columns in pieces(0..kept.len, widest) {
            let pitch = pitch(columns.len(), size) * size;
            let start = values.layout.offset() + columns.start * kept.step as usize;
            let pieces = Pieces { start, count: columns.len(), step: kept.step, len: 1 };
            for (number, row) in rows.iter_mut().enumerate() {
                *row = number * pitch;
            }
            Patch { bytes: values.bytes, size, pieces, height: reduced.len, down: 1 }.write(
                cx.simd(),
                room,
                pitch,
            );
            self.finish_tile(room, rows, columns.len(), &mut sink.part(columns))?;
        }
        Ok(true)
    }

    fn as_tiles(&self, sink: &mut Sink<'_>) -> Result<bool> {
        let Self { cx, axes, kept, reduced, .. } = *self;
        let Untyped { bytes, layout, stored, working, convert } = *self.values;
        let (mut rows, mut room) = (Room::<usize, PLACES>::default(), Room::<u8, ROOM>::default());
        let (rows, room) = (&mut rows.stale()[..reduced.len], room.stale());
        let (width, widest) = (kept.len * working, WIDE >> working.ilog2());
        let has_tail = kept.len > widest && (1..VECTOR).contains(&(width % WIDE));
        if kept.is_dense() {
            let can_be_read =
                width >= VECTOR && !has_tail || width < VECTOR && is_low(reduced.len, width);
            let (bytes, first) = if convert.is_none() && can_be_read {
                (bytes, layout.offset())
            } else if let span = layout.span()
                && span.len() * working + VECTOR <= ROOM / 2
                && span.len() <= 4 * layout.len()
            {
                // A whole vector can be read from the last row of the copy.
                let (copy, rest) = room.split_at_mut(span.len() * working);
                rest[..VECTOR].fill(0);
                self.values.gather(cx.simd(), span.start, 1, copy);
                (&room[..], layout.offset() - span.start)
            } else {
                return Ok(false);
            };
            reduced.list((layout, axes), [first, working], rows);
            // Not `pieces`, whose division takes as long as a small tile does.
            let mut left = 0;
            while left < kept.len {
                let (columns, bytes) =
                    (left..kept.len.min(left + widest), &bytes[left * working..]);
                self.finish_tile(bytes, rows, columns.len(), &mut sink.part(columns))?;
                left += widest;
            }
            return Ok(true);
        }
        let pitch = width.next_multiple_of(VECTOR) >> working.ilog2();
        let (tile_size, staged_size) =
            (reduced.len * pitch * working, reduced.len * pitch * stored);
        let needed = tile_size + convert.map_or(0, |_| staged_size);
        if kept.len > PLACES || layout.len() > GATHERED || needed > ROOM {
            return Ok(false);
        }
        let mut columns = Room::<usize, PLACES>::default();
        let columns = &mut columns.stale()[..kept.len];
        kept.list((layout, axes), [0, 1], columns);
        reduced.list((layout, axes), [layout.offset(), 1], rows);
        let (tile, staged) = room.split_at_mut(tile_size);
        let copy = if convert.is_some() { &mut staged[..staged_size] } else { &mut *tile };
        if pitch > kept.len {
            // Idle lanes could hold subnormals, which are slow.
            copy.fill(0);
        }
        gather_tile(stored, bytes, rows, columns, pitch, copy);
        if let Some(convert) = convert {
            convert(cx.simd(), &staged[..staged_size], tile);
        }
        rows.iter_mut().enumerate().for_each(|(number, row)| *row = number * pitch * working);
        self.finish_tile(tile, rows, kept.len, sink).map(|()| true)
    }

    #[inline(always)]
    fn write(
        &self,
        sink: &mut Sink<'_>,
        mut fill: impl FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        sink.write(self.cx, self.reducer, &mut Buffer::default(), &mut fill)
    }

    /// Writes the result of the values that `take` puts in a state.
    #[inline(always)]
    fn finish(&self, output: &mut [u8], take: impl FnOnce(&mut [u8])) -> Result<()> {
        let mut state = Room::<AnyState, 1>::default();
        let state = &mut cast_slice_mut(state.stale())[..self.reducer.state_size()];
        self.reducer.clear(state);
        take(state);
        self.reducer.finish_all(state, output)
    }

    #[inline(always)]
    fn finish_tile(
        &self,
        bytes: &[u8],
        rows: &[usize],
        results: usize,
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        let tile = Tile {
            values: Plane { bytes, rows, ..Plane::default() },
            weights: Plane::default(),
            width: results * self.values.working,
            numbering: Numbering { first: 0, fold: 1, results },
        };
        self.write(sink, |outputs| {
            self.reducer.finish_tile(self.cx, &tile, &mut Buffer::default(), outputs)
        })
    }
}
