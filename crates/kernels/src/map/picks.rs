//! Integer indices, and the positions in an array that they pick.

use std::ops::Range;

use fearless_simd::Level;
use quernel_queue::{Cx, Fault, Result, dispatch};

use super::engine::{self, Body, Dest};
use super::tile::Tile;
use crate::{Layout, Offsets, Source, View};

/// The most indices that are resolved at a time.
pub(super) const BLOCK: usize = 256;

/// What becomes of an index that is out of bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutOfBounds {
    /// It is an error. A negative index counts from the end.
    #[default]
    Raise,
    /// It wraps around.
    Wrap,
    /// It moves to the nearer end.
    Clip,
}

/// An array of indices.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    /// Their values.
    pub source: Source<'a, i64>,
    /// Whether they are stored unsigned, so that what reads as negative is in fact huge.
    pub unsigned: bool,
    /// What becomes of those that are out of bounds.
    pub mode: OutOfBounds,
}

impl<'a> From<View<'a, i64>> for Indices<'a> {
    fn from(view: View<'a, i64>) -> Self {
        Self { source: Source::new(view), unsigned: false, mode: OutOfBounds::Raise }
    }
}

impl Indices<'_> {
    /// Fills `out` with the places, among `len`, that `indices` name.
    fn resolve(&self, level: Level, indices: &[i64], len: usize, out: &mut [u64]) -> Result<()> {
        let wraps = !self.unsigned && self.mode != OutOfBounds::Clip;
        let (len, lap) = (len as u64, if wraps { len as i64 } else { 0 });
        if dispatch!(level, _ => count_from_start(indices, lap, len, out)) {
            return Ok(());
        }
        for (out, &index) in out.iter_mut().zip(indices).filter(|(out, _)| **out >= len) {
            let index = if self.unsigned { i128::from(index as u64) } else { index.into() };
            *out = match self.mode {
                OutOfBounds::Wrap if len > 0 => index.rem_euclid(len.into()) as u64,
                OutOfBounds::Clip if len > 0 => index.clamp(0, (len - 1).into()) as u64,
                _ => {
                    let cause = format!("index {index} is out of bounds for size {len}");
                    return Err(Fault::OutOfRange.of("indices", cause));
                }
            };
        }
        Ok(())
    }

    /// Fills `out`, of at most a [`BLOCK`], with the places of the indices numbered from `first`.
    fn places(&self, level: Level, first: usize, len: usize, out: &mut [u64]) -> Result<()> {
        let range = first..first + out.len();
        match self.source.native().filter(|_| self.source.layout().is_row_major()) {
            Some(_) => self.resolve(level, self.source.flat(level, range, &mut []), len, out),
            None => self.resolve(level, self.source.flat(level, range, &mut [0; BLOCK]), len, out),
        }
    }

    /// Fails if any index has no place among `len`.
    pub(super) fn check(&self, cx: &Cx<'_>, len: usize) -> Result<()> {
        const CHUNK: usize = 256 * BLOCK;
        let count = self.source.layout().len();
        cx.for_chunks(count.div_ceil(CHUNK), |chunk| {
            let mut places = [0; BLOCK];
            (chunk * CHUNK..count.min((chunk + 1) * CHUNK)).step_by(BLOCK).try_for_each(|first| {
                self.places(cx.simd(), first, len, &mut places[..BLOCK.min(count - first)])
            })
        })
    }
}

/// Adds `lap` to the negative indices, and says whether all are then below `len`.
#[inline(always)]
fn count_from_start(indices: &[i64], lap: i64, len: u64, out: &mut [u64]) -> bool {
    let mut all_inside = true;
    for (out, &index) in out.iter_mut().zip(indices) {
        *out = (if index < 0 { index + lap } else { index }) as u64;
        all_inside &= *out < len;
    }
    all_inside
}

/// Stores `outer * len + index` as `i64`: a flat index, extended by an axis of `len`.
pub fn ravel_index(
    cx: &Cx<'_>,
    outer: Source<'_, i64>,
    indices: Indices<'_>,
    len: usize,
    dest: Dest<'_>,
) -> Result<()> {
    let body = |tile: Tile<'_>| {
        let (outer, inner) = (tile.input::<u64>(0), tile.input(1));
        let out = bytemuck::cast_slice_mut(tile.out);
        indices.resolve(tile.level, inner, len, out)?;
        let mut largest = 0;
        for (out, &outer) in out.iter_mut().zip(outer) {
            *out = outer.wrapping_mul(len as u64).wrapping_add(*out);
            largest = outer.max(largest);
        }
        if (u128::from(largest) + 1) * len as u128 > i64::MAX as u128 {
            return Err(
                Fault::OutOfRange.of("outer", format!("{} is no flat index", largest as i64))
            );
        }
        Ok(())
    };
    engine::run(cx, &[outer.untyped(), indices.source.untyped()], Body::light(&body), dest)
}

/// The elements that indices pick along some axes of an array, as a sequence of equal dense runs.
///
/// The sequence goes over the axes before, then the indices, then the axes after. Offsets wrap.
pub(super) struct Picks<'a> {
    layout: &'a Layout,
    axes: Range<usize>,
    indices: Indices<'a>,
    /// The stride of the picked axes, if they have one as a whole.
    stride: Option<isize>,
    /// The offsets of the runs that one index picks.
    cell: Vec<u64>,
    /// The offsets of the runs that all indices pick, if they are few and used many times.
    table: Vec<u64>,
    /// Whether the table goes on over evenly spaced axes before, for a whole block from any start.
    is_repeated: bool,
    /// The elements in a run.
    pub run: usize,
}

impl<'a> Picks<'a> {
    /// Picks at least one element. The axes from `depth` on are left to the caller.
    pub fn new(
        level: Level,
        layout: &'a Layout,
        axes: Range<usize>,
        depth: usize,
        indices: Indices<'a>,
    ) -> Result<Self> {
        let (shape, strides) = (layout.shape(), layout.strides());
        let stride_of = |axes: Range<usize>| -> Result<_> {
            let part = Layout::from_strides(&shape[axes.clone()], &strides[axes])?;
            Ok(part.reshaped(&[part.len()])?.map(|flat| flat.strides()[0]))
        };
        let stride = stride_of(axes.clone())?;
        let (mut run, mut end) = (1, depth);
        while end > axes.end && (shape[end - 1] == 1 || strides[end - 1] == run as isize) {
            (run, end) = (run * shape[end - 1], end - 1);
        }
        let (cell_shape, cell_strides) = (&shape[axes.end..end], &strides[axes.end..end]);
        let cell = Offsets::new(cell_shape, cell_strides, 0, 0..cell_shape.iter().product());
        let cell = cell.map(|offset| offset as u64).collect();
        let (table, is_repeated) = (Vec::new(), false);
        let mut picks = Self { layout, axes, indices, stride, cell, table, is_repeated, run };
        let per_outer = picks.per_outer();
        if per_outer <= BLOCK && picks.len() > per_outer {
            let mut table = vec![0; per_outer];
            picks.offsets(level, 0, &mut table)?;
            if picks.len() > 2 * BLOCK
                && let Some(step) = stride_of(0..picks.axes.start)?
            {
                (0..BLOCK).for_each(|at| table.push(table[at].wrapping_add_signed(step as i64)));
                picks.is_repeated = true;
            }
            picks.table = table;
        }
        Ok(picks)
    }

    /// The number of runs.
    pub fn len(&self) -> usize {
        self.layout.shape()[..self.axes.start].iter().product::<usize>() * self.per_outer()
    }

    fn per_outer(&self) -> usize {
        self.indices.source.layout().len() * self.cell.len()
    }

    /// Fills `out`, of at most a [`BLOCK`], with the positions of the runs numbered from `first`.
    pub fn positions(&self, level: Level, first: usize, mut out: &mut [u64]) -> Result<()> {
        let (layout, outer, per_outer) = (self.layout, ..self.axes.start, self.per_outer());
        let last = if self.is_repeated { first + 1 } else { first + out.len() };
        let numbers = first / per_outer..last.div_ceil(per_outer);
        let mut skipped = first % per_outer;
        let (shape, strides) = (&layout.shape()[outer], &layout.strides()[outer]);
        for base in Offsets::new(shape, strides, layout.offset(), numbers) {
            let len = if self.is_repeated { BLOCK } else { per_outer - skipped };
            let (piece, rest) = out.split_at_mut(len.min(out.len()));
            if self.table.is_empty() {
                self.offsets(level, skipped, piece)?;
                if base != 0 {
                    piece.iter_mut().for_each(|offset| *offset = offset.wrapping_add(base as u64));
                }
            } else {
                for (position, offset) in piece.iter_mut().zip(&self.table[skipped..]) {
                    *position = offset.wrapping_add(base as u64);
                }
            }
            (out, skipped) = (rest, 0);
        }
        Ok(())
    }

    /// As [`positions`](Self::positions), within one index of the axes before.
    fn offsets(&self, level: Level, first: usize, mut out: &mut [u64]) -> Result<()> {
        let per_index = self.cell.len();
        if per_index == 1 {
            return self.index_offsets(level, first, out);
        }
        let (mut skipped, mut bases) = (first % per_index, [0; BLOCK]);
        let bases = &mut bases[..(skipped + out.len()).div_ceil(per_index)];
        self.index_offsets(level, first / per_index, bases)?;
        for base in bases {
            let (piece, rest) = out.split_at_mut((per_index - skipped).min(out.len()));
            for (position, offset) in piece.iter_mut().zip(&self.cell[skipped..]) {
                *position = offset.wrapping_add(*base);
            }
            (out, skipped) = (rest, 0);
        }
        Ok(())
    }

    /// Fills `out` with the offsets of the indices numbered from `first`.
    fn index_offsets(&self, level: Level, first: usize, out: &mut [u64]) -> Result<()> {
        let shape = &self.layout.shape()[self.axes.clone()];
        let strides = &self.layout.strides()[self.axes.clone()];
        self.indices.places(level, first, shape.iter().product(), out)?;
        match self.stride {
            Some(1) => {}
            Some(step) => out.iter_mut().for_each(|place| *place = place.wrapping_mul(step as u64)),
            None => {
                for place in out {
                    let mut rest = std::mem::take(place);
                    for (&len, &step) in shape.iter().zip(strides).rev() {
                        *place = place.wrapping_add((rest % len as u64).wrapping_mul(step as u64));
                        rest /= len as u64;
                    }
                }
            }
        }
        Ok(())
    }
}
