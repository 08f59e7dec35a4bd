//! Lends the values of a run or a tile: in place if possible, else from a small buffer.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::block::{self, Plane, Tables, VECTOR};
use super::buffer::Buffer;
use super::gather::{Patch, Pieces, gather_tile};
use super::region::{Region, Window, fill_offsets};
use super::transpose::SQUARE;
use super::{ARRAYS, Group, Task};
use crate::map::strided::{Side, copy_flat, request};
use crate::view::Untyped;

/// How far ahead of a tile's row memory is asked for: at least this many rows, and bytes.
const AHEAD: [usize; 2] = [8, 8192];

/// Tables that start up to this many bytes apart are asked for whole tables ahead.
const NEAR_TABLE: usize = 64 << 10;

/// Patches of fewer elements than this cost more than a table of their positions.
const SMALLEST_PATCH: usize = 32;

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

/// The buffers of one input array.
#[derive(Default)]
pub struct Loader {
    rows: Vec<usize>,
    columns: Vec<usize>,
    even_rows: Vec<usize>,
    pieces: Vec<Pieces>,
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
                self.run(cx, operand, &task.split.reduced, (array, base), first..first + len)?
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
    ) -> Result<Plane<'a>> {
        let (len, size) = (range.len(), operand.stored);
        if group.line_stride(array) == 1 && group.is_one_line(&range) {
            let start = group.position(array, base, range.start) * size;
            let (stored, next) = operand.bytes[start..].split_at(len * size);
            let bytes = self.converted.convert(cx, operand, stored, len * operand.working)?;
            let ahead = match group.tables(array) {
                _ if operand.convert.is_some() => distance(bytes, next),
                // What follows a short line in memory belongs to another result.
                (2.., step)
                    if group.line_len()
                        <= (4 * block::AHEAD / size).min(step.unsigned_abs() / 2) =>
                {
                    (step as usize).wrapping_mul(size)
                }
                _ => block::AHEAD,
            };
            return Ok(Plane::line(bytes, ahead));
        }
        let out = self.gathered.get(cx, len * size)?;
        if group.shape().iter().rev().take(2).product::<usize>() < SQUARE {
            self.columns.clear();
            fill_offsets(&mut self.columns, group, array, 0, range);
            gather_tile(size, operand.bytes, &[base], &self.columns, len, out);
        } else {
            let (shape, strides) = (group.shape(), group.strides(array));
            copy_flat(
                cx.simd(),
                size,
                shape,
                Side { memory: operand.bytes, start: base, steps: strides },
                range.start,
                out,
            );
        }
        let bytes = self.converted.convert(cx, operand, out, len * operand.working)?;
        Ok(Plane::line(bytes, 0))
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
        let tables = region.tables(stored).filter(|tables| {
            // The vectors of the very last table could reach past the input.
            let last = (width * stored / tables.width - 1) * tables.step;
            region.furthest_row() * stored + last + tables.width.max(VECTOR) <= bytes.len()
        });
        let (mut pitch, mut next) = (pitch(width, working), None);
        let staged = match convert {
            None if dense || tables.is_some() => {
                let plane = if let Some(step @ 0..) = region.row_step {
                    let bytes = &bytes[region.corner() * stored..];
                    Plane::even(bytes, &mut self.even_rows, step as usize * stored, height)
                } else {
                    region.list_rows(stored, &mut self.rows);
                    Plane { bytes, rows: &self.rows, ..Plane::default() }
                };
                let ahead = match tables {
                    Some(Tables { step: step @ 1..=NEAR_TABLE, .. }) => {
                        AHEAD[1].next_multiple_of(step)
                    }
                    _ => ahead(plane.rows, width * stored),
                };
                return Ok(Plane { ahead, tables, ..plane });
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
            _ if region.patch_area() < SMALLEST_PATCH => {
                region.list_rows(1, &mut self.rows);
                region.list_columns(&mut self.columns);
                let out = self.gathered.get(cx, height * pitch * stored)?;
                gather_tile(stored, bytes, &self.rows, &self.columns, pitch, out);
                self.converted.convert(cx, operand, out, height * pitch * working)?
            }
            _ => {
                region.list_pieces(&mut self.pieces);
                let down = region.row_step.unwrap_or(0);
                let first = Patch { bytes, size: stored, pieces: self.pieces[0], height, down };
                if self.pieces.len() > 1 || !first.fits(pitch * stored) {
                    // Room for the last move to overshoot.
                    pitch += SQUARE.max(VECTOR / stored.min(working));
                } else if first.transposes() {
                    let Pieces { count, step, .. } = first.pieces;
                    next = bytes.get((region.corner() + count * step as usize) * stored..);
                }
                let (out, mut top) = (self.gathered.get(cx, height * pitch * stored)?, 0);
                region.for_lines(|start, height, down| {
                    let mut place = top * pitch;
                    for &pieces in &self.pieces {
                        let pieces = Pieces { start: start.wrapping_add(pieces.start), ..pieces };
                        let patch = Patch { pieces, height, down, ..first };
                        patch.write(cx.simd(), &mut out[place * stored..], pitch * stored);
                        place += pieces.count * pieces.len;
                    }
                    top += height;
                });
                self.converted.convert(cx, operand, out, height * pitch * working)?
            }
        };
        let ahead = next.map_or(0, |next| distance(staged, next));
        Ok(Plane { ahead, ..Plane::even(staged, &mut self.even_rows, pitch * working, height) })
    }
}

/// From staged values to the memory that follows theirs, which is asked for while they are reduced.
fn distance(staged: &[u8], next: &[u8]) -> usize {
    next.as_ptr().addr().wrapping_sub(staged.as_ptr().addr())
}

/// From a place in rows of `width` bytes to one that is read soon: lower down, or in the next tile.
fn ahead(rows: &[usize], width: usize) -> usize {
    if rows.len() < 2 * AHEAD[0] {
        return width;
    }
    let apart = rows[1].wrapping_sub(rows[0]);
    AHEAD[0].max(AHEAD[1] / rows[1].abs_diff(rows[0]).max(1)).wrapping_mul(apart)
}
