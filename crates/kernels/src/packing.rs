//! Lays the rows of any strided matrix across the lanes of vectors.
//!
//! A panel holds a few rows, as one line for each column.

use std::ops::Range;

use bytemuck::cast_slice;
use quernel_queue::baseline_simd;

use crate::simd::{Bytes, Float, Level, Select, Simd, SimdBase, SimdMask, dispatch, prefetch};
use crate::{Element, Layout, Source};

/// Rows of this many elements are worth a conversion each.
const LONG_ROW: usize = 24;
/// Up to this many elements are read quicker than a general copy is set up.
const FEW: usize = 96;

/// Evenly spaced rows and columns of a source. It is not empty.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    pub source: Source<'a, T>,
    pub start: usize,
    pub shape: [usize; 2],
    pub strides: [isize; 2],
    /// Whether it is better read down the columns. Its parts keep this.
    pub is_columnar: bool,
}

impl<'a, T: Element> Matrix<'a, T> {
    /// All of a source that has two axes.
    #[inline]
    pub fn new(source: Source<'a, T>) -> Self {
        let layout = source.layout();
        let (shape, strides) = (layout.shape(), layout.strides());
        Self::at(source, layout.offset(), [shape[0], shape[1]], [strides[0], strides[1]])
    }

    #[inline]
    pub fn at(source: Source<'a, T>, start: usize, shape: [usize; 2], strides: [isize; 2]) -> Self {
        let [down, across] = strides.map(isize::unsigned_abs);
        let is_columnar = shape[1] == 1 || shape[0] > 1 && down < across;
        Self { source, start, shape, strides, is_columnar }
    }

    #[inline]
    pub fn rows(self, rows: Range<usize>) -> Self {
        Self { start: self.position(rows.start, 0), shape: [rows.len(), self.shape[1]], ..self }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        let Self { shape: [len, width], strides: [down, across], .. } = self;
        Self {
            shape: [width, len],
            strides: [across, down],
            is_columnar: !self.is_columnar,
            ..self
        }
    }

    #[inline]
    pub fn position(&self, row: usize, column: usize) -> usize {
        let [down, across] = self.strides;
        let step = (row as isize).wrapping_mul(down).wrapping_add(column as isize * across);
        self.start.wrapping_add_signed(step)
    }

    /// Whether [`grid`](Self::grid) needs no staging.
    #[inline]
    pub fn is_in_place(&self) -> bool {
        let [along, apart] =
            [!self.is_columnar, self.is_columnar].map(|axis| self.strides[usize::from(axis)]);
        self.source.native().is_some() && along == 1 && apart >= 0
    }

    /// The elements in row-major order, if that is how they lie.
    #[inline]
    pub fn dense(&self) -> Option<&'a [T]> {
        let ([len, width], [down, across]) = (self.shape, self.strides);
        let is_dense = (len == 1 || down == width as isize) && (width == 1 || across == 1);
        Some(&self.source.native().filter(|_| is_dense)?[self.start..][..len * width])
    }

    /// Copies the elements to `out` in row-major order.
    pub fn read(&self, level: Level, out: &mut [T]) {
        let ([len, width], [down, across]) = (self.shape, self.strides);
        let (out, stored) = (&mut out[..len * width], self.source.untyped());
        if let Some(values) = self.source.native().filter(|_| out.len() <= FEW) {
            for (row, out) in out.chunks_exact_mut(width).enumerate() {
                (0..).zip(out).for_each(|(k, out)| *out = values[self.position(row, k)]);
            }
        } else if width == 1 {
            self.source.gather(level, self.start, down, out);
        } else if len == 1 || down == across.wrapping_mul(width as isize) {
            self.source.gather(level, self.start, across, out);
        } else if stored.convert.is_some() && across == 1 && width >= LONG_ROW {
            // What is read next lies below rows that are near each other, and else beside them.
            let is_near = down.unsigned_abs() <= 4 * width;
            let ahead = if is_near { down * len as isize } else { width as isize };
            for (row, out) in out.chunks_exact_mut(width).enumerate() {
                let start = self.position(row, 0);
                let next = start.wrapping_add_signed(ahead).wrapping_mul(stored.stored);
                // The rows are too many streams for the hardware to follow.
                for at in (0..width * stored.stored).step_by(64) {
                    prefetch(baseline_simd(), stored.bytes, next.wrapping_add(at));
                }
                self.source.gather(level, start, 1, out);
            }
        } else {
            let layout = Layout::new(&self.shape, &self.strides, self.start);
            let layout = layout.expect("it is part of a layout");
            self.source.with_layout(&layout).gather_flat(level, 0, out);
        }
    }

    /// The elements as whole rows or whole columns: in place if possible, else in `staging`.
    #[inline]
    pub fn grid<'b>(&self, level: Level, staging: &'b mut [T]) -> Grid<'b, T>
    where
        'a: 'b,
    {
        let (shape, is_columnar) = (self.shape, self.is_columnar);
        if let Some(values) = self.source.native().filter(|_| self.is_in_place()) {
            let stride = self.strides[usize::from(is_columnar)] as usize;
            return Grid { values: &values[self.start..], stride, shape, is_columnar, ahead: 0 };
        }
        if is_columnar { self.transposed() } else { *self }.read(level, staging);
        Grid::dense(staging, shape, is_columnar)
    }
}

/// A matrix whose rows, or else whose columns, are contiguous.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a, T> {
    /// From the first element to the end of the memory.
    values: &'a [T],
    /// From one of those to the next.
    stride: usize,
    pub shape: [usize; 2],
    pub is_columnar: bool,
    /// How many bytes further on lies what will be read next.
    ahead: usize,
}

/// Room for panels.
pub(crate) struct Panels<'a, T> {
    pub values: &'a mut [T],
    /// The rows in a panel, which fill whole vectors.
    pub side: usize,
    /// The elements from one panel to the next.
    pub pitch: usize,
    /// The rows to write. Those that the matrix lacks hold `fill`.
    pub len: usize,
    pub fill: T,
}

impl<'a, T> Grid<'a, T> {
    /// Rows of `width` that follow each other.
    #[inline]
    pub fn of_rows(values: &'a [T], width: usize) -> Self {
        Self::dense(values, [values.len() / width, width], width == 1)
    }

    #[inline]
    pub fn dense(values: &'a [T], shape: [usize; 2], is_columnar: bool) -> Self {
        let stride = shape[usize::from(!is_columnar)];
        Self { values, stride, shape, is_columnar, ahead: 0 }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], is_columnar: !self.is_columnar, ..self }
    }

    /// Packing will ask for as many rows again, or else for as many columns.
    #[inline]
    pub fn followed(self, by_rows: bool) -> Self {
        let step = if by_rows == self.is_columnar { 1 } else { self.stride };
        let count = self.shape[usize::from(!by_rows)] * size_of::<T>();
        Self { ahead: count.wrapping_mul(step), ..self }
    }

    /// Its rows from `first` on.
    #[inline(always)]
    pub fn below(self, first: usize) -> Self {
        let values = &self.values[first * if self.is_columnar { 1 } else { self.stride }..];
        Self { values, shape: [self.shape[0] - first, self.shape[1]], ..self }
    }

    /// The start of a [`line`](Self::line). It asks for what follows, as packing does.
    #[inline(always)]
    pub fn start_of<const N: usize>(&self, simd: impl Simd, index: usize) -> &'a [T; N]
    where
        T: Element,
    {
        let start = &self.values[index * self.stride..][..N];
        prefetch(simd, cast_slice(start), self.ahead);
        start.first_chunk().expect("it has that length")
    }

    /// One of its contiguous rows or columns.
    #[inline(always)]
    pub fn line(&self, index: usize) -> &'a [T] {
        &self.values[index * self.stride..][..self.shape[usize::from(!self.is_columnar)]]
    }
}

/// The lanes in a vector of `T` at `level`.
#[inline]
pub(crate) fn lanes<T: Float>(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd, T: Float>(_: S) -> usize {
        T::Vector::<S>::LEN
    }
    dispatch!(level, simd => of::<_, T>(simd))
}

impl<T: Float> Grid<'_, T> {
    /// Writes the rows to panels.
    pub fn pack(&self, level: Level, mut panels: Panels<'_, T>) {
        let (lanes, [len, width], out) = (lanes::<T>(level), self.shape, &mut panels);
        // SSE2 has no instruction that could spread several rows over a vector.
        let fits = |room: usize| {
            let reach = ((lanes >> room.ilog2()) - 1).saturating_mul(self.stride);
            lanes * size_of::<T>() > 16 && width <= room && reach <= lanes - width
        };
        let [top, left] = if self.is_columnar {
            dispatch!(level, simd => self.copy(simd, out))
        } else if lanes == 2 || fits(2) {
            dispatch!(level, simd => self.transpose::<_, 2>(simd, out))
        } else if lanes == 4 || fits(4) {
            dispatch!(level, simd => self.transpose::<_, 4>(simd, out))
        } else if lanes == 8 || fits(8) {
            dispatch!(level, simd => self.transpose::<_, 8>(simd, out))
        } else {
            dispatch!(level, simd => self.transpose::<_, 16>(simd, out))
        };
        if len < panels.len {
            dispatch!(level, simd => panels.pad(simd, self.shape));
        }
        // A vector could not be loaded for these without leaving the memory.
        let [down, across] = if self.is_columnar { [1, self.stride] } else { [self.stride, 1] };
        for first in (top..len).step_by(lanes) {
            let (start, side) = (panels.position(first), panels.side);
            for k in left..width {
                let out = &mut panels.values[start + k * side..][..lanes.min(len - first)];
                for (row, out) in (first..).zip(out) {
                    *out = self.values[row * down + k * across];
                }
            }
        }
    }

    /// Returns the row and the column where it had to stop.
    #[inline(always)]
    fn copy<S: Simd>(self, simd: S, panels: &mut Panels<'_, T>) -> [usize; 2] {
        let (lanes, [len, width]) = (T::Vector::<S>::LEN, self.shape);
        let Panels { values: &mut ref mut out, side, pitch, .. } = *panels;
        let (Some(last), Some(end)) =
            (self.values.len().checked_sub(lanes), out.len().checked_sub(lanes))
        else {
            return [0, 0];
        };
        let mut place = Place { at: 0, left: side };
        for first in (0..len.div_ceil(lanes)).map(|vector| vector * lanes) {
            let (mut from, mut to) = (first, place.at);
            for k in 0..width {
                if from > last {
                    return [first, k];
                }
                let values = &self.values[from..][..lanes];
                prefetch(simd, cast_slice(values), self.ahead);
                T::Vector::<S>::from_slice(simd, values)
                    .store_slice(&mut out[to.min(end)..][..lanes]);
                (from, to) = (from + self.stride, to + side);
            }
            place.advance(lanes, side, pitch);
        }
        [len, 0]
    }

    /// The same for contiguous rows. Each gets `ROOM` lanes of a vector, and `ROOM` such vectors are
    /// then sorted by column.
    #[inline(always)]
    fn transpose<S: Simd, const ROOM: usize>(
        self,
        simd: S,
        panels: &mut Panels<'_, T>,
    ) -> [usize; 2] {
        if const { ROOM > T::Vector::<S>::LEN || ROOM < T::Vector::<S>::LEN && S::u8s::LEN == 16 } {
            return [0, 0];
        }
        let (lanes, [len, width], size) = (T::Vector::<S>::LEN, self.shape, size_of::<T>());
        let Panels { values: &mut ref mut out, side, pitch, .. } = *panels;
        let (held, gap) = (lanes / ROOM, (self.stride as u8).wrapping_mul(size as u8));
        let spread = <T::Vector<S> as Bytes>::Bytes::from_fn(
            simd,
            #[inline(always)]
            |byte| {
                let (row, within) = (byte / (ROOM * size), byte % (ROOM * size));
                gap.wrapping_mul(row as u8).wrapping_add(within as u8)
            },
        );
        let (Some(last), Some(end)) =
            (self.values.len().checked_sub(lanes), out.len().checked_sub(lanes))
        else {
            return [0, 0];
        };
        let (mut place, step) = (Place { at: 0, left: side }, held * self.stride);
        // The last square of a wide row overlaps the one before, but a narrow row may be overrun.
        let (squares, rightmost) =
            if ROOM < lanes { (1, 0) } else { (width.div_ceil(ROOM), width.saturating_sub(ROOM)) };
        let done = match (len - 1) / held * step <= last {
            true => len,
            false => (last / self.stride + 1) / lanes * lanes,
        };
        for first in (0..done.div_ceil(lanes)).map(|vector| vector * lanes) {
            for column in (0..squares).map(|square| rightmost.min(square * ROOM)) {
                // The bounds move only the loads past the last row, and they spare the checks.
                let (mut from, mut to) = (first * self.stride + column, place.at + column * side);
                let mut vectors = [T::Vector::<S>::splat(simd, T::zero()); ROOM];
                // Written out, since the compiler would keep a loop's vectors in memory.
                macro_rules! load {
                    ($($i:literal)*) => {$(if const { $i < ROOM } {
                        from = last.min(if $i == 0 { from } else { from + step });
                        let values = &self.values[from..][..lanes];
                        prefetch(simd, cast_slice(values), self.ahead);
                        let rows = T::Vector::<S>::from_slice(simd, values);
                        vectors[$i % ROOM] = if ROOM < lanes { rows.swizzle_dyn(spread) } else { rows };
                    })*};
                }
                macro_rules! rounds {
                    ($($least:literal)*) => {$(if const { ROOM >= $least } {
                        let before = vectors;
                        for i in 0..ROOM / 2 {
                            (vectors[i], vectors[i + ROOM / 2]) = before[2 * i].deinterleave(before[2 * i + 1]);
                        }
                    })*};
                }
                macro_rules! store {
                    ($($k:literal)*) => {$(if const { $k < ROOM } && $k < width {
                        to = end.min(if $k == 0 { to } else { to + side });
                        vectors[$k % ROOM].store_slice(&mut out[to..][..lanes]);
                    })*};
                }
                load!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
                rounds!(2 4 8 16);
                store!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
            }
            place.advance(lanes, side, pitch);
        }
        [done, 0]
    }
}

impl<T: Float> Panels<'_, T> {
    /// Where a row's first column goes.
    #[inline(always)]
    fn position(&self, row: usize) -> usize {
        if row < self.side { row } else { row / self.side * self.pitch + row % self.side }
    }

    /// Fills the rows that a matrix of this shape lacks.
    #[inline(always)]
    fn pad<S: Simd>(&mut self, simd: S, [len, width]: [usize; 2]) {
        let (lanes, side, fill) =
            (T::Vector::<S>::LEN, self.side, T::Vector::<S>::splat(simd, self.fill));
        for first in (len / lanes..self.len.div_ceil(lanes)).map(|vector| vector * lanes) {
            let lacking = u64::MAX << len.saturating_sub(first);
            let lacking = <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, lacking);
            let start = self.position(first);
            let panel = &mut self.values[start..];
            for k in 0..width {
                let place = &mut panel[k * side..][..lanes];
                lacking.select(fill, SimdBase::from_slice(simd, place)).store_slice(place);
            }
        }
    }
}

/// Where a vector of rows goes, and the rows from there to the end of its panel.
struct Place {
    at: usize,
    left: usize,
}

impl Place {
    #[inline(always)]
    fn advance(&mut self, lanes: usize, side: usize, pitch: usize) {
        (self.at, self.left) = (self.at + lanes, self.left - lanes);
        if self.left == 0 {
            (self.at, self.left) = (self.at - side + pitch, side);
        }
    }
}
