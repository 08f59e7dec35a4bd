//! Lends the values of a run or a tile: in place if possible, else from a small buffer.

use std::ops::Range;

use quernel_queue::{Cx, Result, Scratch, baseline_simd};

use super::block::{Plane, VECTOR};
use super::copy::{gather_pieces, gather_tile};
use super::transpose::{SQUARE, ShortRows};
use super::{ARRAYS, Group, Split, Task};
use crate::simd::prefetch;
use crate::view::Untyped;

/// How far ahead of a tile in place its memory is asked for: at least this many rows, and bytes.
const AHEAD: [usize; 2] = [8, 8192];

/// Working memory that is only asked for once it is needed.
#[derive(Default)]
pub struct Buffer(Option<Scratch<u8>>);

impl Buffer {
    /// `len` bytes with stale contents.
    pub fn get(&mut self, cx: &Cx<'_>, len: usize) -> Result<&mut [u8]> {
        let memory = match self.0.take() {
            Some(memory) if memory.len() >= len => memory,
            _ => cx.recycled(len)?,
        };
        Ok(&mut self.0.insert(memory)[..len])
    }

    /// `stored` as `len` bytes of the working type.
    fn convert<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        operand: &Untyped<'_>,
        stored: &'a [u8],
        len: usize,
    ) -> Result<&'a [u8]> {
        let Some(convert) = operand.convert else { return Ok(stored) };
        let out = self.get(cx, len)?;
        convert(cx.simd(), stored, out);
        Ok(out)
    }
}

/// Some values of some results: `rows` numbers the values, and `results` the results.
pub struct Window {
    pub results: Range<usize>,
    pub rows: Range<usize>,
    /// How many rows lie side by side in one row of the tile. If several, all are in one line.
    pub fold: usize,
}

/// A part of the input, and the shape that it is wanted in.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Run { result: usize, first: usize, len: usize },
    Tile(&'a Window),
}

impl Part<'_> {
    pub fn columns(self) -> usize {
        match self {
            Self::Run { len, .. } => len,
            Self::Tile(window) => window.results.len() * window.fold,
        }
    }
}

/// The elements from one staged row to the next, for `columns` of `size` bytes.
pub fn pitch(columns: usize, size: usize) -> usize {
    columns.next_multiple_of(SQUARE.max(VECTOR / size))
}

/// Asks for as much memory as `bytes`, `ahead` bytes further on.
fn request(bytes: &[u8], ahead: usize) {
    for at in (0..bytes.len() + VECTOR - 1).step_by(VECTOR) {
        prefetch(baseline_simd(), bytes, at.wrapping_add(ahead));
    }
}

fn fill_evenly(table: &mut Vec<usize>, start: usize, step: isize, len: usize) {
    table.extend((0..len).map(|i| start.wrapping_add_signed(step.wrapping_mul(i as isize))));
}

fn fill_offsets(
    table: &mut Vec<usize>,
    group: &Group<ARRAYS>,
    array: usize,
    base: usize,
    range: Range<usize>,
) {
    for (start, len) in group.lines(array, base, range) {
        fill_evenly(table, start, group.line_stride(array), len);
    }
}

/// Makes `table` the starts of `height` rows of `pitch` bytes.
pub fn dense_rows(table: &mut Vec<usize>, pitch: usize, height: usize) -> &[usize] {
    table.clear();
    fill_evenly(table, 0, pitch as isize, height);
    table
}

/// The rows or the columns of a tile. An element's position is its row's plus its column's.
struct Side<'a> {
    group: &'a Group<ARRAYS>,
    array: usize,
    first: usize,
    len: usize,
    /// The distance between neighbours, if it is always the same.
    step: Option<isize>,
}

impl<'a> Side<'a> {
    fn new(group: &'a Group<ARRAYS>, array: usize, range: &Range<usize>) -> Self {
        let step = group.is_one_line(range).then(|| group.line_stride(array));
        Self { group, array, first: range.start, len: range.len(), step }
    }

    fn start(&self, base: usize) -> usize {
        self.group.position(self.array, base, self.first)
    }

    fn list(&self, base: usize, table: &mut Vec<usize>) {
        table.clear();
        match self.step {
            Some(step) => fill_evenly(table, self.start(base), step, self.len),
            None => {
                fill_offsets(table, self.group, self.array, base, self.first..self.first + self.len)
            }
        }
    }
}

/// The buffers of one input array.
#[derive(Default)]
pub struct Loader {
    rows: Vec<usize>,
    columns: Vec<usize>,
    pieces: Vec<(usize, usize)>,
    gathered: Buffer,
    converted: Buffer,
}

impl Loader {
    pub fn load<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        task: &'a Task<'_>,
        array: usize,
        part: Part<'_>,
    ) -> Result<Option<Plane<'a>>> {
        let Some(operand) = &task.operands[array] else { return Ok(None) };
        Ok(Some(match part {
            Part::Run { result, first, len } => {
                let base = task.split.kept.position(array, task.split.origins[array], result);
                let bytes =
                    self.run(cx, operand, &task.split.reduced, (array, base), first..first + len)?;
                Plane { bytes, rows: &[0], ahead: 0 }
            }
            Part::Tile(window) => self.tile(cx, operand, &task.split, array, window)?,
        }))
    }

    /// The elements numbered `range` of one array, whose element 0 lies at `base`.
    #[inline(always)]
    fn run<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        operand: &Untyped<'a>,
        group: &Group<ARRAYS>,
        (array, base): (usize, usize),
        range: Range<usize>,
    ) -> Result<&'a [u8]> {
        let (len, line, stride) = (range.len(), group.line_len(), group.line_stride(array));
        let stored = if stride == 1 && group.is_one_line(&range) {
            &operand.bytes[group.position(array, base, range.start) * operand.stored..]
                [..len * operand.stored]
        } else {
            let out = self.gathered.get(cx, len * operand.stored)?;
            if line < SQUARE {
                self.columns.clear();
                fill_offsets(&mut self.columns, group, array, 0, range);
                gather_tile(operand.stored, operand.bytes, &[base], &self.columns, 0..len, out);
            } else {
                let (raw, mut filled) =
                    (Untyped { working: operand.stored, convert: None, ..*operand }, 0);
                let outer = group.strides(array).iter().rev().nth(1).filter(|_| stride == 1);
                let ahead = outer.map(|&outer| {
                    (outer as usize)
                        .wrapping_mul(operand.stored * (1 + AHEAD[1] / 4 / (line * operand.stored)))
                });
                for (start, len) in group.lines(array, base, range) {
                    // The hardware does not follow a jump from one short line to the next.
                    if let Some(ahead) = ahead {
                        request(
                            &operand.bytes[start * operand.stored..][..len * operand.stored],
                            ahead,
                        );
                    }
                    raw.gather(
                        cx.simd(),
                        start,
                        stride,
                        &mut out[filled..][..len * operand.stored],
                    );
                    filled += len * operand.stored;
                }
            }
            out
        };
        self.converted.convert(cx, operand, stored, len * operand.working)
    }

    fn tile<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        operand: &Untyped<'a>,
        split: &Split<ARRAYS>,
        array: usize,
        window: &Window,
    ) -> Result<Plane<'a>> {
        let (Untyped { bytes, stored, working, convert, .. }, fold) = (*operand, window.fold);
        let columns = Side::new(&split.kept, array, &window.results);
        let mut rows = Side::new(&split.reduced, array, &window.rows);
        let stride = split.reduced.line_stride(array);
        if fold > 1 {
            (rows.len, rows.step) = (rows.len / fold, Some(stride * fold as isize));
        }
        let (width, height, origin) = (columns.len * fold, rows.len, split.origins[array]);
        let corner = rows.start(columns.start(origin));
        let dense = width * working >= VECTOR
            && columns.step == Some(1)
            && (fold == 1 || stride == columns.len as isize);
        let (mut pitch, mut next) = (pitch(width, working), None);
        let staged = match convert {
            None if dense => {
                rows.list(columns.start(origin), &mut self.rows);
                self.rows.iter_mut().for_each(|row| *row *= stored);
                let apart = stride * (fold * stored) as isize;
                let ahead = AHEAD[0].max(AHEAD[1] / apart.unsigned_abs().max(1));
                let ahead = if height < AHEAD[0] {
                    width * stored
                } else {
                    ahead.wrapping_mul(apart as usize)
                };
                return Ok(Plane { bytes, rows: &self.rows, ahead });
            }
            Some(_) if dense && rows.step == Some(width as isize) => {
                let (whole, rest) = bytes[corner * stored..].split_at(height * width * stored);
                (pitch, next) = (width, Some(rest));
                self.converted.convert(cx, operand, whole, height * width * working)?
            }
            Some(convert) if dense => {
                rows.list(columns.start(origin), &mut self.rows);
                let out = self.converted.get(cx, height * pitch * working)?;
                for (row, out) in self.rows.iter().zip(out.chunks_exact_mut(pitch * working)) {
                    let row = &bytes[row * stored..][..width * stored];
                    request(row, (stride as usize).wrapping_mul(AHEAD[0] * fold * stored));
                    convert(cx.simd(), row, &mut out[..width * working]);
                }
                out
            }
            _ if split.kept.line_stride(array) == 1 && split.kept.line_len() > 2 => {
                rows.list(origin, &mut self.rows);
                self.rows.iter_mut().for_each(|row| *row = row.wrapping_mul(stored));
                pitch += VECTOR / stored.min(working).min(4);
                self.pieces.clear();
                for beside in 0..fold {
                    let lines = split.kept.lines(
                        array,
                        beside.wrapping_mul(stride as usize),
                        window.results.clone(),
                    );
                    self.pieces.extend(
                        lines.map(|(start, len)| (start.wrapping_mul(stored), len * stored)),
                    );
                }
                let out = self.gathered.get(cx, height * pitch * stored)?;
                gather_pieces(bytes, &self.rows, &self.pieces, pitch * stored, out);
                self.converted.convert(cx, operand, out, height * pitch * working)?
            }
            _ => {
                let out = self.gathered.get(cx, height * pitch * stored)?;
                let mut done = 0;
                if let (Some(1), Some(step @ 1..), 1, 2..) = (rows.step, columns.step, fold, height)
                {
                    let (bytes, step) = (&bytes[corner * stored..], step as usize);
                    let short = ShortRows { bytes, size: stored, count: width, len: height, step };
                    (done, next) =
                        (short.transpose(cx.simd(), out), bytes.get(width * step * stored..));
                }
                if done < width {
                    rows.list(origin, &mut self.rows);
                    columns.list(0, &mut self.columns);
                    for column in 0..width - columns.len {
                        self.columns.push(self.columns[column].wrapping_add_signed(stride));
                    }
                    gather_tile(stored, bytes, &self.rows, &self.columns[done..], done..pitch, out);
                }
                self.converted.convert(cx, operand, out, height * pitch * working)?
            }
        };
        // While a staged tile is reduced, the memory of the next one is asked for.
        let ahead =
            next.map_or(0, |next: &[u8]| next.as_ptr().addr().wrapping_sub(staged.as_ptr().addr()));
        Ok(Plane {
            bytes: staged,
            rows: dense_rows(&mut self.rows, pitch * working, height),
            ahead,
        })
    }
}
