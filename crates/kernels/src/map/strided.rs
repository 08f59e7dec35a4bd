//! Moves a small box of elements between any two sets of strides. Only their size matters.

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use quernel_queue::baseline_simd;

use super::sized::with_sized_type;
use super::{shuffled, transpose};
use crate::layout::row_major_strides;
use crate::simd::*;
use crate::{Dims, Offsets};

/// Rows shorter than this are not worth a loop of their own.
const SHORT_ROW: usize = 12;
/// So few elements are moved before a better way could be chosen.
const TINY: usize = 32;
/// The bytes in the widest vector.
const VECTOR: usize = 64;
/// Rows of more bytes than this are worth a call to `memcpy`.
const LONG_ROW: usize = 1024;
/// How far ahead the starts of rows are prefetched. The hardware follows once a row is under way.
const ROWS_AHEAD: usize = 8;
/// How far ahead of a line's spaced values memory is asked for.
pub(super) const BYTES_AHEAD: isize = 8192;

/// One side of a move: memory, the position of the first element, and the steps from it.
#[derive(Clone, Copy)]
pub struct Side<Memory, Steps> {
    pub memory: Memory,
    pub start: usize,
    pub steps: Steps,
}

/// Starts loading as much memory as `bytes`, `ahead` bytes further on.
#[inline(always)]
pub fn request(bytes: &[u8], ahead: usize) {
    for at in (0..bytes.len() + 63).step_by(64) {
        prefetch(baseline_simd(), bytes, at.wrapping_add(ahead));
    }
}

/// Copies a box of elements of `size` bytes. A side with no steps is dense and row-major.
pub fn copy_box(
    level: Level,
    size: usize,
    shape: &[usize],
    from: Side<&[u8], Option<&[isize]>>,
    to: Side<&mut [u8], Option<&[isize]>>,
) {
    let dense = row_major_strides(shape);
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

/// Fills `out` with the elements of a box that are numbered from `first`, many rows at a time.
pub fn copy_flat(
    level: Level,
    size: usize,
    shape: &[usize],
    from: Side<&[u8], &[isize]>,
    first: usize,
    mut out: &mut [u8],
) {
    let (outer, last) = (shape.len().saturating_sub(2), shape.len() - 1);
    let (height, width) = (if outer < last { shape[outer] } else { 1 }, shape[last]);
    let (steps, area) = ([from.steps[outer], from.steps[last]], height * width);
    let planes = first / area..(first + (out.len() >> size.ilog2())).div_ceil(area);
    let (mut row, mut column) = (first % area / width, first % width);
    for start in Offsets::new(&shape[..outer], &from.steps[..outer], from.start, planes) {
        let plane = Side { memory: from.memory, start, steps };
        while row < height && !out.is_empty() {
            let left = out.len() >> size.ilog2();
            let piece = if column == 0 && left >= width {
                [(left / width).min(height - row), width]
            } else {
                [1, left.min(width - column)]
            };
            let to = Side { memory: &mut *out, start: 0, steps: [piece[1] as isize, 1] };
            copy_plane(level, size, piece, Side { start: plane.at(row, column), ..plane }, to);
            (out, row, column) = (&mut out[piece[0] * piece[1] * size..], row + piece[0], 0);
        }
        row = 0;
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
    if shape[0] * shape[1] <= TINY && from.steps[1] != 0 {
        return with_sized_type!(size, T => one_by_one::<T>(shape, from, to));
    }
    let transposes = from.steps[0] == 1 && from.steps[1].abs() > 1 && to.steps[1] == 1;
    let is_done = transposes && transpose::squares(level, size, shape, &from, &mut to)
        || shuffled::rows(level, size, shape, &from, &mut to);
    if !is_done {
        with_sized_type!(size, T => plane::<T>(level, shape, from, to));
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

#[inline(always)]
fn one_by_one<T: Pod>(
    [rows, columns]: [usize; 2],
    from: Side<&[u8], [isize; 2]>,
    to: Side<&mut [u8], [isize; 2]>,
) {
    for row in 0..rows {
        let (starts, steps) = ([from.at(row, 0), to.at(row, 0)], [from.steps[1], to.steps[1]]);
        scatter_line::<T>(
            cast_slice(from.memory),
            cast_slice_mut(to.memory),
            starts,
            steps,
            columns,
        );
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
    if rows == 0 || columns == 0 {
        return;
    }
    if [from.steps, to.steps]
        .iter()
        .all(|[down, along]| *down == along.wrapping_mul(columns as isize))
    {
        (rows, columns) = (1, rows * columns);
    }
    let bytes = columns * size_of::<T>();
    let by_vectors = match from.steps[1] {
        -1 => size_of::<T>() <= 8,
        0 => size_of::<T>() <= 8,
        step => step == 1 && bytes <= LONG_ROW,
    };
    if by_vectors && to.steps[1] == 1 && bytes >= VECTOR {
        return dispatch!(level, simd => whole_rows(simd, [rows, columns], from, to));
    }
    if rows > 1 && to.steps == [columns as isize, 1] && matches!(from.steps[1], 0 | 1) {
        let done = match bytes {
            ..=16 => short_rows::<T, 16>([rows, columns], from, to.reborrow()),
            17..=32 => short_rows::<T, 32>([rows, columns], from, to.reborrow()),
            33..=VECTOR => short_rows::<T, VECTOR>([rows, columns], from, to.reborrow()),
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
            let later = &from.memory[from.at(row + ROWS_AHEAD, 0)..];
            request(cast_slice(&later[..columns.min(192 / size_of::<T>())]), 0);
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

/// Copies rows that are dense, reversed or one value, a vector at a time. The last overlaps the one before.
#[inline(always)]
fn whole_rows<S: Simd, T: Pod>(
    simd: S,
    [rows, columns]: [usize; 2],
    from: Side<&[T], [isize; 2]>,
    to: Side<&mut [T], [isize; 2]>,
) {
    let (size, width, reversed) = (size_of::<T>(), S::u8s::LEN, from.steps[1] < 0);
    let ahead = match rows {
        1 => from.steps[1] * BYTES_AHEAD,
        _ => from.steps[0]
            .wrapping_mul((size * (1 + BYTES_AHEAD as usize / size / columns)) as isize),
    };
    for row in 0..rows {
        let start = to.at(row, 0);
        let out: &mut [u8] = cast_slice_mut(&mut to.memory[start..][..columns]);
        let (last, lowest) =
            (out.len() - width, from.at(row, if reversed { columns - 1 } else { 0 }));
        if from.steps[1] == 0 {
            let bytes = repeated(simd, bytemuck::bytes_of(&from.memory[lowest]));
            bytes.store_slice(&mut out[last..][..width]);
            out.chunks_exact_mut(width).for_each(
                #[inline(always)]
                |out| bytes.store_slice(out),
            );
            continue;
        }
        let values: &[u8] = cast_slice(&from.memory[lowest..][..columns]);
        let (head, tail) = (&values[..width], &values[last..]);
        if reversed {
            for (values, out) in values.rchunks_exact(width).zip(out.chunks_exact_mut(width)) {
                prefetch(simd, values, ahead as usize);
                reverse::<S>(S::u8s::from_slice(simd, values), size).store_slice(out);
            }
            reverse::<S>(S::u8s::from_slice(simd, head), size).store_slice(&mut out[last..]);
        } else {
            for (values, out) in values.chunks_exact(width).zip(out.chunks_exact_mut(width)) {
                prefetch(simd, values, ahead as usize);
                S::u8s::from_slice(simd, values).store_slice(out);
            }
            S::u8s::from_slice(simd, tail).store_slice(&mut out[last..]);
        }
    }
}

/// A vector full of one element of at most 8 bytes.
#[inline(always)]
fn repeated<S: Simd>(simd: S, element: &[u8]) -> S::u8s {
    match element.len() {
        1 => S::u8s::splat(simd, element[0]),
        2 => S::u16s::splat(simd, pod_read_unaligned(element)).to_bytes(),
        4 => S::u32s::splat(simd, pod_read_unaligned(element)).to_bytes(),
        _ => S::u64s::splat(simd, pod_read_unaligned(element)).to_bytes(),
    }
}

/// The elements of `size` bytes in the opposite order.
#[inline(always)]
fn reverse<S: Simd>(bytes: S::u8s, size: usize) -> S::u8s {
    match size {
        1 => bytes.reverse(),
        2 => S::u16s::from_bytes(bytes).reverse().to_bytes(),
        4 => S::u32s::from_bytes(bytes).reverse().to_bytes(),
        _ => S::u64s::from_bytes(bytes).reverse().to_bytes(),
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
fn line<T: Pod>(level: Level, values: &[T], first: usize, step: isize, out: &mut [T]) {
    match step {
        0 => out.fill(values[first]),
        1 => out.copy_from_slice(&values[first..][..out.len()]),
        3 if size_of::<T>() <= 4 => every_third(level, &values[first..], out),
        2 | 4 if size_of::<T>() <= 8 => {
            let (from, to) = (cast_slice(&values[first..]), cast_slice_mut(out));
            let done =
                dispatch!(level, simd => thin_out(simd, size_of::<T>(), step == 4, from, to));
            let done = done / size_of::<T>();
            spaced(values, first + done * step as usize, step, &mut out[done..]);
        }
        _ => spaced(values, first, step, out),
    }
}

/// As [`line`], one value at a time.
#[inline(never)]
fn spaced<T: Pod>(values: &[T], mut at: usize, step: isize, out: &mut [T]) {
    const GROUP: usize = 8;
    let apart = step.wrapping_mul(size_of::<T>() as isize);
    let ahead = apart.wrapping_mul((BYTES_AHEAD >> apart.unsigned_abs().max(1).ilog2()).max(16));
    // One request serves a cache line.
    let requests = (GROUP * apart.unsigned_abs().min(64)).div_ceil(64).next_power_of_two();
    let between = apart.wrapping_mul((GROUP >> requests.ilog2()) as isize);
    let (groups, rest) = out.as_chunks_mut::<GROUP>();
    for group in groups {
        let mut place = at.wrapping_mul(size_of::<T>()).wrapping_add_signed(ahead);
        for _ in 0..requests {
            prefetch(baseline_simd(), cast_slice(values), place);
            place = place.wrapping_add_signed(between);
        }
        for out in group {
            (*out, at) = (values[at], at.wrapping_add_signed(step));
        }
    }
    for out in rest {
        (*out, at) = (values[at], at.wrapping_add_signed(step));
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

/// Fills `out` with every third value. A small constant step compiles to shuffles.
fn every_third<T: Copy>(level: Level, values: &[T], out: &mut [T]) {
    let Some((last, out)) = out.split_last_mut() else { return };
    let groups = values.as_chunks::<3>().0;
    dispatch!(level, _ => out.iter_mut().zip(groups).for_each(|(out, group)| *out = group[0]));
    *last = values[out.len() * 3];
}

/// Fills whole vectors of `out` with every second or `fourth` element, and returns their bytes.
#[inline(always)]
fn thin_out<S: Simd>(simd: S, size: usize, fourth: bool, from: &[u8], out: &mut [u8]) -> usize {
    let (width, mut done) = (S::u8s::LEN, 0);
    let groups = from.chunks_exact(if fourth { 4 * width } else { 2 * width });
    for (group, out) in groups.zip(out.chunks_exact_mut(width)) {
        let mut kept = every_second(simd, size, group);
        if fourth {
            kept = evens::<S>(size, kept, every_second(simd, size, &group[2 * width..]));
        }
        kept.store_slice(out);
        done += width;
    }
    done
}

/// The even elements of the first two vectors in `bytes`.
#[inline(always)]
fn every_second<S: Simd>(simd: S, size: usize, bytes: &[u8]) -> S::u8s {
    let (a, b) = bytes[..2 * S::u8s::LEN].split_at(S::u8s::LEN);
    prefetch(simd, a, BYTES_AHEAD as usize);
    prefetch(simd, b, BYTES_AHEAD as usize);
    evens::<S>(size, S::u8s::from_slice(simd, a), S::u8s::from_slice(simd, b))
}

/// The even elements of `size` bytes of `a`, and then those of `b`.
#[inline(always)]
fn evens<S: Simd>(size: usize, a: S::u8s, b: S::u8s) -> S::u8s {
    match size {
        1 => a.unzip_low(b),
        2 => S::u16s::from_bytes(a).unzip_low(S::u16s::from_bytes(b)).to_bytes(),
        4 => S::u32s::from_bytes(a).unzip_low(S::u32s::from_bytes(b)).to_bytes(),
        _ => S::u64s::from_bytes(a).unzip_low(S::u64s::from_bytes(b)).to_bytes(),
    }
}
