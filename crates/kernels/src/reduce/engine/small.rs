//! The short cut for so few values that a plan would cost more than reducing them.

use bytemuck::cast_slice_mut;
use quernel_queue::{Cx, Result};

use super::Sink;
use super::block::{Numbering, Plane, Run, Tile, VECTOR};
use super::buffer::Buffer;
use super::dense::AnyState;
use super::gather::gather_tile;
use super::reducer::AnyReducer;
use crate::Layout;
use crate::reduce::Axes;
use crate::view::Untyped;

/// The most rows and columns together. Every statistic takes a tile of that many of either.
const PLACES: usize = 128;

/// The words on the stack for values that are copied. Every statistic takes a run of as many.
const ROOM: usize = 512;

/// Reduces `values` as one run or one tile. Returns false, having done nothing, if there are too many.
#[inline(always)]
pub fn reduce(
    cx: &Cx<'_>,
    reducer: &dyn AnyReducer,
    values: &Untyped<'_>,
    axes: Axes,
    sink: &mut Sink<'_>,
) -> Result<bool> {
    let (Untyped { bytes, layout, stored, working, convert }, level) = (*values, cx.simd());
    let mut outputs = Buffer::default();
    if sink.is_single() {
        let mut state = AnyState::default();
        let state = &mut bytemuck::bytes_of_mut(&mut state)[..reducer.state_size()];
        if layout.len() * working > 8 * ROOM {
            return Ok(false);
        }
        let mut words = [0_u64; ROOM];
        reducer.clear(state);
        reducer.take_run(
            level,
            Run::of(values.flat(level, 0..layout.len(), cast_slice_mut(&mut words))),
            state,
        );
        sink.write(cx, reducer, &mut outputs, &mut |outputs| reducer.finish_all(state, outputs))?;
        return Ok(true);
    }
    let (height, width) = (axes.reduced_len(layout.shape()), sink.count());
    if height + width > PLACES {
        return Ok(false);
    }
    let mut places = [0; PLACES];
    let (rows, columns) = places[..height + width].split_at_mut(height);
    list_positions(layout, |axis| !axes.contains(axis), 0, columns);
    list_positions(layout, |axis| axes.contains(axis), layout.offset(), rows);
    let is_dense = columns.iter().enumerate().all(|(number, &column)| column == number);
    let (span, pitch) =
        (layout.span(), (width * working).next_multiple_of(VECTOR) >> working.ilog2());
    let mut words;
    let bytes = if is_dense && convert.is_none() && width * working >= VECTOR {
        rows.iter_mut().for_each(|row| *row *= stored);
        bytes
    } else if is_dense && span.len() * working + VECTOR <= 8 * ROOM {
        // The copy has room for a whole vector to be read from its last row.
        words = [0_u64; ROOM];
        let room: &mut [u8] = cast_slice_mut(&mut words);
        values.gather(level, span.start, 1, &mut room[..span.len() * working]);
        rows.iter_mut().for_each(|row| *row = (*row - span.start) * working);
        room
    } else if height * pitch * (working + convert.map_or(0, |_| stored)) <= 8 * ROOM {
        words = [0_u64; ROOM];
        let (tile, rest) = cast_slice_mut(&mut words).split_at_mut(height * pitch * working);
        gather_tile(
            stored,
            bytes,
            rows,
            columns,
            pitch,
            if convert.is_some() { rest } else { tile },
        );
        if let Some(convert) = convert {
            convert(level, &rest[..height * pitch * stored], tile);
        }
        rows.iter_mut().enumerate().for_each(|(number, row)| *row = number * pitch * working);
        tile
    } else {
        return Ok(false);
    };
    let tile = Tile {
        values: Plane { bytes, rows, ..Plane::default() },
        weights: Plane::default(),
        width: width * working,
        numbering: Numbering { first: 0, fold: 1, results: width },
    };
    sink.write(cx, reducer, &mut outputs, &mut |outputs| {
        reducer.finish_tile(cx, &tile, &mut Buffer::default(), outputs)
    })?;
    Ok(true)
}

/// Fills `table` with the positions along the axes that are `wanted`, in row-major order.
#[inline(always)]
fn list_positions(
    layout: &Layout,
    wanted: impl Fn(usize) -> bool,
    first: usize,
    table: &mut [usize],
) {
    let mut len = 1;
    table[0] = first;
    for (axis, (&extent, &stride)) in layout.shape().iter().zip(layout.strides()).enumerate().rev()
    {
        if wanted(axis) {
            let (known, rest) = table[..len * extent].split_at_mut(len);
            let (mut shift, mut number) = (stride as usize, 0);
            for place in rest {
                *place = known[number].wrapping_add(shift);
                number += 1;
                if number == len {
                    (shift, number) = (shift.wrapping_add_signed(stride), 0);
                }
            }
            len *= extent;
        }
    }
}
