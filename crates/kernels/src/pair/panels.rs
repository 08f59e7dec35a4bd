//! Rows of `y`, transposed so that one vector holds one coordinate of several rows.
//!
//! A wide panel holds a register tile's worth of rows, coordinate after coordinate. Rows that do
//! not fill one go in narrow panels of one vector, the last padded with copies of the last row.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::{Rows, Table};
use crate::simd::{Float, Level, Simd, SimdBase, dispatch, prefetch, shuffle};

/// A number of rows that fills whole wide panels at every SIMD level.
pub const GROUP: usize = 64;
/// The most lanes in a vector.
pub(super) const MAX_LANES: usize = 16;
/// The elements that one thread packs at a time.
const CHUNK: usize = 1 << 15;

/// The vectors across a wide panel: four where there are 32 registers, else two.
#[inline(always)]
pub(crate) const fn vectors<S: Simd>() -> usize {
    if S::f32s::LEN == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// The lanes in a vector of `T` at `level`.
#[inline]
pub(super) fn lanes<T: Float>(level: Level) -> usize {
    fn of<S: Simd, T: Float>(_: S) -> usize {
        T::Vector::<S>::LEN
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
        let width = table.width();
        let step = if table.room(1) == 0 { rows.len().max(1) } else { GROUP };
        if table.is_columnar() {
            dispatch!(level, simd => pack_columns(simd, table, rows.clone(), out));
        } else if width > 0 {
            for first in rows.clone().step_by(step) {
                let group = table.rows(level, first..rows.end.min(first + step), spare, buffer);
                let out = &mut out[(first - rows.start) * width..];
                dispatch!(level, simd => pack_rows(simd, group, out));
            }
        }
        Self { data: out, len: rows.len(), width }
    }

    /// The rows numbered `range`, whose ends are multiples of [`GROUP`] or the last row.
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

#[inline(always)]
fn pack_columns<S: Simd, T: Float>(
    simd: S,
    table: &Table<'_, T>,
    rows: Range<usize>,
    out: &mut [T],
) {
    let (width, mut first) = (table.width(), 0);
    while first < rows.len() {
        let room = panel_rows::<S, T>(first, rows.len());
        let count = room.min(rows.len() - first);
        for (column, line) in out[first * width..].chunks_exact_mut(room).take(width).enumerate() {
            let (line, padding) = line.split_at_mut(count);
            table.read_column(simd, rows.start + first, column, line);
            padding.fill(line[count - 1]);
        }
        first += room;
    }
}

#[inline(always)]
fn pack_rows<S: Simd, T: Float>(simd: S, rows: Rows<'_, T>, out: &mut [T]) {
    let ((len, width), lanes, mut first) = (rows.shape(), T::Vector::<S>::LEN, 0);
    while first < len {
        let room = panel_rows::<S, T>(first, len);
        let panel = &mut out[first * width..][..room * width];
        for lane in (0..room).step_by(lanes) {
            for column in (0..width).step_by(lanes) {
                let square = transposed_square(simd, rows, first + lane, column);
                let lines = &mut panel[column * room + lane..];
                for k in 0..lanes {
                    if column + k < width {
                        square[k].store_slice(&mut lines[k * room..][..lanes]);
                    }
                }
            }
        }
        first += room;
    }
}

/// One vector for each column from `column`, holding the rows from `first`.
///
/// Rows past the last repeat it, and columns past the last hold anything.
#[inline(always)]
pub(crate) fn transposed_square<S: Simd, T: Float>(
    simd: S,
    rows: Rows<'_, T>,
    first: usize,
    column: usize,
) -> [T::Vector<S>; MAX_LANES] {
    let (lanes, mut staged) = (T::Vector::<S>::LEN, None);
    let (mut data, mut stride) =
        (rows.data.get(first * rows.stride + column..).unwrap_or_default(), rows.stride);
    if first + lanes > rows.shape().0 || (lanes - 1) * stride + lanes > data.len() {
        (data, stride) = (staged.insert(edge_square(rows, first, column, lanes)), lanes);
    }
    let mut square = [T::Vector::<S>::splat(simd, T::zero()); MAX_LANES];
    for (lane, vector) in square[..lanes].iter_mut().enumerate() {
        let values = &data[lane * stride..][..lanes];
        prefetch(simd, bytemuck::cast_slice(values), lanes * stride * size_of::<T>());
        *vector = SimdBase::from_slice(simd, values);
    }
    transposed::<S, T>(square)
}

/// Swaps the roles of vectors and lanes, in as many vectors as there are lanes.
#[inline(always)]
pub(super) fn transposed<S: Simd, T: Float>(
    mut square: [T::Vector<S>; MAX_LANES],
) -> [T::Vector<S>; MAX_LANES] {
    // Written out, since the compiler would keep a loop's vectors in memory.
    let lanes = T::Vector::<S>::LEN;
    macro_rules! rounds {
        ($($least:literal)*) => {$(if const { T::Vector::<S>::LEN >= $least } {
            shuffle::transpose(&mut square, lanes, 2);
        })*};
    }
    rounds!(2 4 8 16);
    square
}

/// A copy of a square of `rows` that reaches past their end.
#[inline(never)]
fn edge_square<T: Float>(
    rows: Rows<'_, T>,
    first: usize,
    column: usize,
    lanes: usize,
) -> [T; MAX_LANES * MAX_LANES] {
    let mut square = [T::zero(); MAX_LANES * MAX_LANES];
    for (i, line) in (first..).zip(square.chunks_exact_mut(lanes).take(lanes)) {
        let row = &rows.row(i.min(rows.shape().0 - 1))[column..];
        line.iter_mut().zip(row).for_each(|(cell, &value)| *cell = value);
    }
    square
}
