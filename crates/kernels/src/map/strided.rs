//! Moves a small box of elements between any two sets of strides. Only their size matters.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::Level;
use quernel_queue::{baseline_simd, dispatch};

use super::plan::dense_strides;
use super::sized::with_sized_type;
use super::transpose;
use crate::simd::prefetch;
use crate::{Dims, Offsets};

/// Rows shorter than this are not worth a loop of their own.
const SHORT_ROW: usize = 12;
/// How far ahead the starts of rows are prefetched. The hardware follows once a row is under way.
const ROWS_AHEAD: usize = 8;

/// One side of a move: memory, the position of the first element, and the steps from it.
#[derive(Clone, Copy)]
pub struct Side<Memory, Steps> {
    pub memory: Memory,
    pub start: usize,
    pub steps: Steps,
}

/// Starts loading `bytes`.
#[inline(always)]
fn request(bytes: &[u8]) {
    (0..bytes.len()).step_by(64).for_each(|at| prefetch(baseline_simd(), bytes, at));
}

/// Copies a box of elements of `size` bytes. A side with no steps is dense and row-major.
pub fn copy_box(
    level: Level,
    size: usize,
    shape: &[usize],
    from: Side<&[u8], Option<&[isize]>>,
    to: Side<&mut [u8], Option<&[isize]>>,
) {
    let dense = dense_strides(shape);
    let (from_steps, to_steps) = (from.steps.unwrap_or(&dense), to.steps.unwrap_or(&dense));

    // Two axes make a plane, and an odometer runs over the others.
    let mut outer = Dims::from_slice(shape);
    let mut take = |choose: &dyn Fn(usize) -> usize| {
        let axis = (0..shape.len()).filter(|&axis| outer[axis] > 1).max_by_key(|&a| choose(a));
        axis.map_or((1, 1, 1), |a| {
            (std::mem::replace(&mut outer[a], 1), from_steps[a], to_steps[a])
        })
    };
    let (columns, from_column, to_column) = take(&|axis| axis);
    let (rows, from_row, to_row) = take(&|axis| match (from_steps[axis], shape[axis]) {
        (1, SHORT_ROW..) => usize::MAX,
        (_, len) => len,
    });
    let planes = 0..outer.iter().product();
    let from_starts = Offsets::new(&outer, from_steps, from.start, planes.clone());
    for (from_start, to_start) in from_starts.zip(Offsets::new(&outer, to_steps, to.start, planes))
    {
        let from = Side { memory: from.memory, start: from_start, steps: [from_row, from_column] };
        let to = Side { memory: &mut *to.memory, start: to_start, steps: [to_row, to_column] };
        copy_plane(level, size, [rows, columns], from, to);
    }
}

/// Copies rows by columns of elements of `size` bytes.
pub fn copy_plane(
    level: Level,
    size: usize,
    shape: [usize; 2],
    from: Side<&[u8], [isize; 2]>,
    mut to: Side<&mut [u8], [isize; 2]>,
) {
    let transposes = from.steps[0] == 1 && from.steps[1].abs() > 1 && to.steps[1] == 1;
    let [rows, columns] =
        if transposes { transpose::squares(level, size, shape, &from, &mut to) } else { [0, 0] };
    if rows == 0 {
        return with_sized_type!(size, T => plane::<T>(level, shape, from, to));
    }
    let right = ([0, columns], [rows, shape[1] - columns]);
    for ([row, column], shape) in [right, ([rows, 0], [shape[0] - rows, shape[1]])] {
        let from = Side { start: from.at(row, column), ..from };
        copy_plane(level, size, shape, from, Side { start: to.at(row, column), ..to.reborrow() });
    }
}

impl<T> Side<&mut [T], [isize; 2]> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> Side<&mut [T], [isize; 2]> {
        Side { memory: self.memory, start: self.start, steps: self.steps }
    }
}

impl<Memory> Side<Memory, [isize; 2]> {
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> usize {
        self.start
            .wrapping_add_signed(row as isize * self.steps[0] + column as isize * self.steps[1])
    }
}

fn plane<T: Pod>(
    level: Level,
    [mut rows, mut columns]: [usize; 2],
    from: Side<&[u8], [isize; 2]>,
    to: Side<&mut [u8], [isize; 2]>,
) {
    let mut from = Side { memory: cast_slice(from.memory), start: from.start, steps: from.steps };
    let mut to = Side { memory: cast_slice_mut(to.memory), start: to.start, steps: to.steps };
    if columns == 0 {
        return;
    }
    if rows > 1 && to.steps == [columns as isize, 1] && matches!(from.steps[1], 0 | 1) {
        let done = match columns * size_of::<T>() {
            ..=16 => short_rows::<T, 16>([rows, columns], from, to.reborrow()),
            17..=32 => short_rows::<T, 32>([rows, columns], from, to.reborrow()),
            33..=64 => short_rows::<T, 64>([rows, columns], from, to.reborrow()),
            _ => 0,
        };
        (from.start, to.start, rows) = (from.at(done, 0), to.at(done, 0), rows - done);
    }
    if columns < SHORT_ROW && rows > columns {
        (rows, columns) = (columns, rows);
        from.steps.reverse();
        to.steps.reverse();
    }
    for row in 0..rows {
        let (first, start) = (from.at(row, 0), to.at(row, 0));
        if from.steps[1] == 1 && row + ROWS_AHEAD < rows {
            request(cast_slice(
                &from.memory[from.at(row + ROWS_AHEAD, 0)..][..columns.min(256 / size_of::<T>())],
            ));
        }
        if to.steps[1] == 1 {
            line(level, from.memory, first, from.steps[1], &mut to.memory[start..][..columns]);
        } else {
            scatter_line(
                from.memory,
                to.memory,
                [first, start],
                [from.steps[1], to.steps[1]],
                columns,
            );
        }
    }
}

/// Moves `BYTES` for each row of a dense destination, where the next row overwrites the excess.
///
/// Returns the rows done: it stops where the excess would leave the plane or the source.
#[inline(never)]
fn short_rows<T: Pod, const BYTES: usize>(
    [rows, columns]: [usize; 2],
    from: Side<&[T], [isize; 2]>,
    to: Side<&mut [T], [isize; 2]>,
) -> usize {
    let (reach, out) = (BYTES / size_of::<T>(), &mut to.memory[to.start..][..rows * columns]);
    for row in 0..rows {
        let Some(out) = out.get_mut(row * columns..row * columns + reach) else { return row };
        let first = from.at(row, 0);
        if from.steps[1] == 0 {
            out.fill(from.memory[first]);
        } else if let Some(values) = from.memory.get(first..first + reach) {
            out.copy_from_slice(values);
        } else {
            return row;
        }
    }
    rows
}

/// Fills `out` with the values from `first` on, `step` apart.
#[inline(always)]
fn line<T: Copy>(level: Level, values: &[T], first: usize, step: isize, out: &mut [T]) {
    match step {
        0 => {
            let value = values[first];
            dispatch!(level, _ => out.fill(value));
        }
        1 => out.copy_from_slice(&values[first..][..out.len()]),
        -1 => {
            let pairs = values[first + 1 - out.len()..=first].iter().rev().zip(out);
            dispatch!(level, _ => pairs.for_each(|(&value, out)| *out = value));
        }
        2 if size_of::<T>() <= 4 => every::<T, 2>(level, &values[first..], out),
        3 if size_of::<T>() <= 4 => every::<T, 3>(level, &values[first..], out),
        4 if size_of::<T>() <= 4 => every::<T, 4>(level, &values[first..], out),
        _ => {
            for (i, out) in out.iter_mut().enumerate() {
                *out = values[first.wrapping_add_signed(i as isize * step)];
            }
        }
    }
}

/// Copies `len` values from one start and step to another.
#[inline(never)]
fn scatter_line<T: Copy>(
    from: &[T],
    to: &mut [T],
    starts: [usize; 2],
    steps: [isize; 2],
    len: usize,
) {
    for i in 0..len as isize {
        to[starts[1].wrapping_add_signed(i * steps[1])] =
            from[starts[0].wrapping_add_signed(i * steps[0])];
    }
}

/// Fills `out` with every `STEP`th value. A small constant step compiles to shuffles.
fn every<T: Copy, const STEP: usize>(level: Level, values: &[T], out: &mut [T]) {
    let Some((last, out)) = out.split_last_mut() else { return };
    *last = values[out.len() * STEP];
    let groups = values.as_chunks::<STEP>().0;
    dispatch!(level, _ => out.iter_mut().zip(groups).for_each(|(out, group)| *out = group[0]));
}
