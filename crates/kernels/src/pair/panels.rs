//! Rows of `y`, transposed so that one vector holds one coordinate of several rows.
//!
//! A wide panel holds a register tile's worth of rows, coordinate after coordinate. Rows that do
//! not fill one go in narrow panels of one vector, the last padded with copies of the last row.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Table;
use crate::layout::pieces;
use crate::packing::{self, Grid, Matrix, lanes};
use crate::simd::{Float, Level, Select, Simd, SimdBase, SimdMask, dispatch};

/// A number of rows that fills whole wide panels at every SIMD level.
pub const GROUP: usize = 64;
/// The most lanes in a vector.
pub(crate) const MAX_LANES: usize = 16;
/// The elements that one thread packs at a time.
const CHUNK: usize = 1 << 15;
/// About the bytes that are packed while the next as many are fetched.
const RUN_BYTES: usize = 8 << 10;
/// The bytes in a row from which the hardware fetches it well enough.
const LONG_ROW_BYTES: usize = 2 << 10;
/// The most columns whose next panel stays in the cache, and how many of more are read at a time.
const STREAMS: (usize, usize) = (128, 16);

/// The vectors across a wide panel: four where there are 32 registers, else two.
#[inline(always)]
pub(crate) const fn vectors<S: Simd>() -> usize {
    if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// The rows in a wide panel of `T` at `level`.
#[inline]
pub(super) fn wide_rows<T: Float>(level: Level) -> usize {
    fn of<S: Simd, T: Float>(_: S) -> usize {
        vectors::<S>() * T::Vector::<S>::LEN
    }
    dispatch!(level, simd => of::<_, T>(simd))
}

/// Some packed rows. They are valid only at the SIMD level that packed them.
#[derive(Clone, Copy)]
pub struct Panels<'a, T> {
    pub(super) data: &'a [T],
    pub(super) len: usize,
    pub(super) width: usize,
}

impl<'a, T: Float> Panels<'a, T> {
    /// The elements that `len` packed rows of `width` take.
    pub(super) fn size(level: Level, len: usize, width: usize) -> usize {
        len.next_multiple_of(lanes::<T>(level)).saturating_mul(width)
    }

    /// Packs `table`'s `rows` into `out`. `buffer` has the table's room for a [`GROUP`] of them.
    pub(super) fn pack(
        level: Level,
        table: &Table<'_, T>,
        rows: Range<usize>,
        (spare, buffer): (&mut [f64], &mut [T]),
        out: &'a mut [T],
    ) -> Self {
        let (len, width, late) = (rows.len(), table.width(), table.prepares_panels());
        if len == 0 || width == 0 {
            return Self { data: out, len, width };
        }
        let (lanes, wide) = (lanes::<T>(level), wide_rows::<T>(level));
        // The rows before this lie in wide panels.
        let narrow = (len + lanes - 1) / wide * wide;
        let room = |first| if first < narrow { wide } else { lanes };
        if !table.is_raw() && late.is_none() {
            for some in pieces(0..narrow.min(len), GROUP).chain(pieces(narrow.min(len)..len, GROUP))
            {
                let prepared = table.rows(
                    level,
                    rows.start + some.start..rows.start + some.end,
                    spare,
                    buffer,
                );
                let grid = Grid::dense(prepared.data, [some.len(), width], width == 1);
                pack_grid(level, grid, (room(some.start), width), &mut out[some.start * width..]);
            }
        } else if width == 1 {
            // The panels of a single column follow each other as its values do.
            table.matrix().rows(rows.clone()).read(level, out);
        } else {
            let matrix = table.matrix();
            for part in
                [0..narrow.min(len), narrow..len].into_iter().filter(|part| !part.is_empty())
            {
                let matrix = matrix.rows(rows.start + part.start..rows.start + part.end);
                pack_matrix(
                    level,
                    matrix,
                    room(part.start),
                    buffer,
                    &mut out[part.start * width..],
                );
            }
        }
        let last = if len <= narrow { narrow - wide } else { (len - 1) / lanes * lanes };
        if len % lanes > 0 {
            let (room, panel) = (room(last), &mut out[last * width..][..room(last) * width]);
            dispatch!(level, simd => pad(simd, panel, room, len - last));
        }
        if let Some(prepare) = late {
            for first in (0..narrow).step_by(wide).chain((narrow..len).step_by(lanes)) {
                let panel = &mut out[first * width..][..room(first) * width];
                let mut left = prepare.prepare_panel(level, panel, room(first));
                while left != 0 {
                    let lane = left.trailing_zeros() as usize;
                    let i = rows.start + (first + lane).min(len - 1);
                    let row = table.rows(level, i..i + 1, spare, buffer).row(0);
                    let lines = panel.chunks_exact_mut(room(first));
                    lines.zip(row).for_each(|(line, &value)| line[lane] = value);
                    left &= left - 1;
                }
            }
        }
        Self { data: out, len, width }
    }

    /// The rows numbered `range`, whose ends are those of wide panels or the last row.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        Self { data: &self.data[range.start * self.width..], len: range.len(), ..*self }
    }
}

/// A whole table, packed once for many sweeps.
pub struct Packed<T> {
    data: Scratch<T>,
    len: usize,
    width: usize,
}

impl<T: Float> Packed<T> {
    /// Prepares and packs every row of `table`, in parallel.
    pub fn new(cx: &Cx<'_>, table: &Table<'_, T>) -> Result<Self> {
        let (level, len, width) = (cx.simd(), table.len(), table.width());
        let mut data = cx.recycled(Panels::<T>::size(level, len, width))?;
        let step = (CHUNK / width.max(1)).max(1).next_multiple_of(GROUP);
        cx.for_each_with(
            data.chunks_mut(step.saturating_mul(width.max(1))).enumerate(),
            || Ok((cx.recycled(table.spare())?, cx.recycled(table.room(GROUP.min(len)))?)),
            |(spare, buffer), (chunk, out)| {
                let rows = chunk * step..len.min((chunk + 1) * step);
                Panels::pack(level, table, rows, (spare, buffer), out);
                Ok(())
            },
        )?;
        Ok(Self { data, len, width })
    }

    /// `len` rows of `width`, of which `pack` writes one [`GROUP`] at a time.
    pub(super) fn from_groups(
        cx: &Cx<'_>,
        len: usize,
        width: usize,
        pack: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Self> {
        let mut data = cx.recycled(Panels::<T>::size(cx.simd(), len, width))?;
        let groups = (CHUNK / width / GROUP).max(1);
        cx.for_each(data.chunks_mut(groups * GROUP * width).enumerate(), |(chunk, out)| {
            let firsts = (chunk * groups * GROUP..).step_by(GROUP);
            firsts
                .zip(out.chunks_mut(GROUP * width))
                .try_for_each(|(first, out)| pack(first..len.min(first + GROUP), out))
        })?;
        Ok(Self { data, len, width })
    }

    /// All the rows.
    pub fn panels(&self) -> Panels<'_, T> {
        Panels { data: &self.data, len: self.len, width: self.width }
    }
}

/// How many rows the panel that starts at row `first` of `len` has room for.
#[inline(always)]
pub(super) fn panel_rows<S: Simd, T: Float>(first: usize, len: usize) -> usize {
    let lanes = T::Vector::<S>::LEN;
    if len - first > (vectors::<S>() - 1) * lanes { vectors::<S>() * lanes } else { lanes }
}

/// Writes `grid` to panels of `side` rows of `width`, which it may be some columns of.
#[inline]
fn pack_grid<T: Float>(
    level: Level,
    grid: Grid<'_, T>,
    (side, width): (usize, usize),
    out: &mut [T],
) {
    let (pitch, len) = (side * width, grid.shape[0]);
    grid.pack(level, packing::Panels { values: out, side, pitch, len, fill: T::zero() });
}

/// Writes `matrix` to panels of `side` rows. `buffer` has room for a [`GROUP`] if it needs any.
fn pack_matrix<T: Float>(
    level: Level,
    matrix: Matrix<'_, T>,
    side: usize,
    buffer: &mut [T],
    out: &mut [T],
) {
    let ([len, width], bytes) = (matrix.shape, matrix.shape[1] * size_of::<T>());
    let run = if matrix.is_in_place() { RUN_BYTES >> bytes.min(RUN_BYTES).ilog2() } else { 0 };
    for rows in pieces(0..len, run.max(GROUP)) {
        let out = &mut out[rows.start * width..];
        let grid = matrix.rows(rows).grid(level, buffer);
        if grid.is_columnar && width > STREAMS.0 {
            for columns in pieces(0..width, STREAMS.1) {
                let mut some = grid.transposed().below(columns.start).transposed();
                some.shape[1] = columns.len();
                pack_grid(
                    level,
                    some.followed(false),
                    (side, width),
                    &mut out[columns.start * side..],
                );
            }
        } else {
            let is_fetched = matrix.is_in_place() && (grid.is_columnar || bytes < LONG_ROW_BYTES);
            pack_grid(
                level,
                if is_fetched { grid.followed(true) } else { grid },
                (side, width),
                out,
            );
        }
    }
}

/// Copies the last of the `len` rows of `panel` to the rest of its `room`, less than a vector.
#[inline(always)]
fn pad<S: Simd, T: Float>(simd: S, panel: &mut [T], room: usize, len: usize) {
    let lanes = T::Vector::<S>::LEN;
    let held = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << (len % lanes)) - 1);
    for line in panel.chunks_exact_mut(room) {
        let (last, line) = (SimdBase::splat(simd, line[len - 1]), &mut line[room - lanes..]);
        held.select(T::Vector::<S>::from_slice(simd, line), last).store_slice(line);
    }
}
