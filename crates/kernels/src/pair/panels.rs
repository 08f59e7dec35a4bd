//! Rows of `y`, transposed so that one vector holds one coordinate of several rows.
//!
//! A wide panel holds a register tile's worth of rows, coordinate after coordinate. Rows that do
//! not fill one go in narrow panels of one vector, the last padded with copies of the last row.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::table::load;
use super::transpose::{pack_short_rows, store_square, transposed_square};
use super::{Rows, Table};
use crate::layout::pieces;
use crate::simd::{Float, Level, Select, Simd, SimdBase, SimdMask, dispatch, prefetch};

/// A number of rows that fills whole wide panels at every SIMD level.
pub const GROUP: usize = 64;
/// The most lanes in a vector.
pub(crate) const MAX_LANES: usize = 16;
/// The elements that one thread packs at a time.
const CHUNK: usize = 1 << 15;
/// The most columns whose next panel stays in the cache once it is fetched.
const FETCHED_COLUMNS: usize = 32;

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
        let (width, late) = (table.width(), table.prepares_panels());
        let early = &if late.is_some() { table.prepared(None) } else { *table };
        let lies = early.room(1) == 0;
        if let (true, Some(data)) = (early.is_columnar(), early.dense_columns()) {
            dispatch!(level, simd => pack_columns(simd, (early, data), rows.clone(), out));
        } else if early.is_columnar() && !(lies && width == 1) {
            gather_columns(level, early, rows.clone(), out);
        } else if width > 0 {
            for some in pieces(rows.clone(), if lies { rows.len().max(1) } else { GROUP }) {
                let out = &mut out[(some.start - rows.start) * width..];
                let some = early.rows(level, some, spare, buffer);
                dispatch!(level, simd => pack_rows(simd, some, out));
            }
        }
        if let Some(prepare) = late {
            for (first, room) in panels::<T>(level, rows.len()) {
                let panel = &mut out[first * width..][..room * width];
                let mut left = prepare.prepare_panel(level, panel, room);
                while left != 0 {
                    let lane = left.trailing_zeros() as usize;
                    let i = (rows.start + first + lane).min(rows.end - 1);
                    let row = table.rows(level, i..i + 1, spare, buffer).row(0);
                    panel.chunks_exact_mut(room).zip(row).for_each(|(line, &x)| line[lane] = x);
                    left &= left - 1;
                }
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

/// The first row and the room of each panel of `len` rows.
fn panels<T: Float>(level: Level, len: usize) -> impl Iterator<Item = (usize, usize)> {
    fn room<S: Simd, T: Float>(_: S, first: usize, len: usize) -> usize {
        panel_rows::<S, T>(first, len)
    }
    let at = move |first| {
        (first < len).then(|| (first, dispatch!(level, simd => room::<_, T>(simd, first, len))))
    };
    std::iter::successors(at(0), move |&(first, room)| at(first + room))
}

/// Packs columns of any type and stride.
fn gather_columns<T: Float>(level: Level, table: &Table<'_, T>, rows: Range<usize>, out: &mut [T]) {
    let (width, len) = (table.width(), rows.len());
    // The panels of a single column follow each other as its values do.
    let padded = len.next_multiple_of(lanes::<T>(level));
    let whole = (width == 1 && len > 0).then_some((0, padded));
    for (first, room) in whole.into_iter().chain(panels::<T>(level, len).take_while(|_| width > 1))
    {
        let count = room.min(len - first);
        for (column, line) in out[first * width..].chunks_exact_mut(room).take(width).enumerate() {
            let (line, padding) = line.split_at_mut(count);
            table.read_column(level, rows.start + first, column, line);
            padding.fill(line[count - 1]);
        }
    }
}

/// Packs columns that are dense in `data`.
#[inline(always)]
fn pack_columns<S: Simd, T: Float>(
    simd: S,
    (table, data): (&Table<'_, T>, &[T]),
    rows: Range<usize>,
    out: &mut [T],
) {
    let (width, lanes, mut first) = (table.width(), T::Vector::<S>::LEN, 0);
    let wide = vectors::<S>() * lanes;
    // Each column is a stream of its own, and they are too many for the hardware to follow.
    let ahead = size_of::<T>().wrapping_mul(match width {
        ..=FETCHED_COLUMNS => 2 * wide,
        _ => table.position(0, FETCHED_COLUMNS / 2).wrapping_sub(table.position(0, 0)),
    });
    while first < rows.len() {
        let room = panel_rows::<S, T>(first, rows.len());
        let count = room.min(rows.len() - first);
        let panel = &mut out[first * width..][..room * width];
        let held = SimdMask::from_bitmask(simd, (1 << (count + lanes - room)) - 1);
        for column in 0..width {
            let values = &data[table.position(rows.start + first, column)..];
            let line = &mut panel[column * room..][..room];
            for at in (0..wide).step_by(lanes).take(if room == wide { vectors::<S>() } else { 0 }) {
                prefetch(
                    simd,
                    bytemuck::cast_slice(values),
                    ahead.wrapping_add(at * size_of::<T>()),
                );
                if at + lanes < wide {
                    T::Vector::<S>::from_slice(simd, &values[at..][..lanes])
                        .store_slice(&mut line[at..][..lanes]);
                }
            }
            let (last, padding) = (load(simd, &values[room - lanes..]), values[count - 1]);
            let held: <T::Vector<S> as SimdBase<S>>::Mask = held;
            held.select(last, SimdBase::splat(simd, padding))
                .store_slice(&mut line[room - lanes..]);
        }
        first += room;
    }
}

#[inline(always)]
fn pack_rows<S: Simd, T: Float>(simd: S, rows: Rows<'_, T>, out: &mut [T]) {
    let ((len, width), lanes, mut first) = (rows.shape(), T::Vector::<S>::LEN, 0);
    macro_rules! short {
        ($($most:literal)*) => {$(if const { T::Vector::<S>::LEN > $most }
            && first == 0
            && (width..=$most).contains(&rows.stride)
        {
            first = pack_short_rows::<S, T, $most>(simd, rows, vectors::<S>() * lanes, out);
        })*};
    }
    short!(2 4 8);
    while first < len {
        let room = panel_rows::<S, T>(first, len);
        let panel = &mut out[first * width..][..room * width];
        for lane in (0..room).step_by(lanes) {
            for column in (0..width).step_by(lanes) {
                let square = transposed_square(simd, rows, first + lane, column);
                store_square::<S, T>(&square, room, &mut panel[column * room + lane..]);
            }
        }
        first += room;
    }
}
