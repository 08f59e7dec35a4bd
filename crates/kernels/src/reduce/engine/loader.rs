//! Lends the values of a run or a tile: in place if possible, else from a small buffer.

use std::ops::Range;

use quernel_queue::{Cx, Result, baseline_simd};

use super::block::{Plane, VECTOR};
use super::buffer::Buffer;
use super::copy::{gather_pieces, gather_tile};
use super::region::{Region, Window, dense_rows, fill_offsets};
use super::transpose::{SQUARE, ShortRows};
use super::{ARRAYS, Group, Task};
use crate::simd::prefetch;
use crate::view::Untyped;

/// How far ahead of a tile's row memory is asked for: at least this many rows, and bytes.
const AHEAD: [usize; 2] = [8, 8192];

/// How many bytes of short lines are asked for ahead of one that is copied.
const LINES_AHEAD: usize = 2048;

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
            Part::Tile(window) => {
                self.tile(cx, operand, &Region::new(&task.split, array, window))?
            }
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
        let (len, size) = (range.len(), operand.stored);
        let stored = if group.line_stride(array) == 1 && group.is_one_line(&range) {
            &operand.bytes[group.position(array, base, range.start) * size..][..len * size]
        } else {
            let out = self.gathered.get(cx, len * size)?;
            if group.line_len() < SQUARE {
                self.columns.clear();
                fill_offsets(&mut self.columns, group, array, 0, range);
                gather_tile(size, operand.bytes, &[base], &self.columns, 0..len, out);
            } else {
                copy_lines(cx, operand, group, (array, base), range, out);
            }
            out
        };
        self.converted.convert(cx, operand, stored, len * operand.working)
    }

    fn tile<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        operand: &Untyped<'a>,
        region: &Region<'_>,
    ) -> Result<Plane<'a>> {
        let (Untyped { bytes, stored, working, convert, .. }, Region { width, height, .. }) =
            (*operand, *region);
        let dense = region.column_step == Some(1) && width * working >= VECTOR;
        let (mut pitch, mut next) = (pitch(width, working), None);
        let staged = match convert {
            None if dense => {
                region.list_rows(stored, &mut self.rows);
                return Ok(Plane {
                    bytes,
                    rows: &self.rows,
                    ahead: ahead(&self.rows, width * stored),
                });
            }
            Some(_) if dense && region.row_step == Some(width as isize) => {
                let (whole, rest) =
                    bytes[region.corner() * stored..].split_at(height * width * stored);
                (pitch, next) = (width, Some(rest));
                self.converted.convert(cx, operand, whole, height * width * working)?
            }
            Some(convert) if dense => {
                region.list_rows(stored, &mut self.rows);
                let (out, ahead) = (
                    self.converted.get(cx, height * pitch * working)?,
                    ahead(&self.rows, width * stored),
                );
                for (&row, out) in self.rows.iter().zip(out.chunks_exact_mut(pitch * working)) {
                    let row = &bytes[row..][..width * stored];
                    request(row, ahead);
                    convert(cx.simd(), row, &mut out[..width * working]);
                }
                out
            }
            _ if region.piece_step() == 1 && region.piece_len() > 2 => {
                // Room for the last piece's move to overshoot.
                pitch += SQUARE.max(VECTOR / stored.min(working));
                region.list_rows(stored, &mut self.rows);
                self.pieces.clear();
                region.for_pieces(|start, len| {
                    self.pieces.push((start.wrapping_mul(stored), len * stored))
                });
                let out = self.gathered.get(cx, height * pitch * stored)?;
                gather_pieces(bytes, &self.rows, &self.pieces, pitch * stored, out);
                self.converted.convert(cx, operand, out, height * pitch * working)?
            }
            _ => {
                let (out, mut done) = (self.gathered.get(cx, height * pitch * stored)?, 0);
                if let (Some(1), Some(step @ 1..), 2..) =
                    (region.row_step, region.column_step, height)
                {
                    let (bytes, step) = (&bytes[region.corner() * stored..], step as usize);
                    done = ShortRows { bytes, size: stored, count: width, len: height, step }
                        .transpose(cx.simd(), out);
                    next = bytes.get(width * step * stored..);
                }
                if done < width {
                    region.list_rows(1, &mut self.rows);
                    region.list_columns(&mut self.columns);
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

/// From a place in rows of `width` bytes to one that is read soon: lower down, or in the next tile.
fn ahead(rows: &[usize], width: usize) -> usize {
    if rows.len() < 2 * AHEAD[0] {
        return width;
    }
    let apart = rows[1].wrapping_sub(rows[0]);
    AHEAD[0].max(AHEAD[1] / rows[1].abs_diff(rows[0]).max(1)).wrapping_mul(apart)
}

/// Fills `out` with the stored elements numbered `range`, a line at a time.
fn copy_lines(
    cx: &Cx<'_>,
    operand: &Untyped<'_>,
    group: &Group<ARRAYS>,
    (array, base): (usize, usize),
    range: Range<usize>,
    mut out: &mut [u8],
) {
    let (size, stride) = (operand.stored, group.line_stride(array));
    let raw = Untyped { working: size, convert: None, ..*operand };
    // The hardware does not follow a jump from one short line to the next.
    let jump = group.strides(array).iter().rev().nth(1).filter(|_| stride == 1);
    let ahead = jump.map(|&jump| {
        (jump as usize).wrapping_mul(size * (1 + LINES_AHEAD / size / group.line_len()))
    });
    for (start, len) in group.lines(array, base, range) {
        if let Some(ahead) = ahead {
            request(&operand.bytes[start * size..][..len * size], ahead);
        }
        let (line, rest) = out.split_at_mut(len * size);
        raw.gather(cx.simd(), start, stride, line);
        out = rest;
    }
}
