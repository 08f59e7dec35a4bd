//! The engine's input: a strided matrix whose rows are read, and perhaps prepared, on demand.

use std::ops::Range;

use quernel_queue::{Fault, Result};

use super::MAX_LANES;
use super::kernel::copy_few;
use crate::packing::Matrix;
use crate::simd::{Float, Level, Simd, SimdBase, prefetch};
use crate::{Element, Layout, Source, View};

/// Up to this width, a strided row is read quicker than a general copy is set up.
const SHORT_ROW: usize = 64;
/// About how many bytes ahead short rows are fetched.
const AHEAD: usize = 4096;

/// Some rows whose coordinates are contiguous.
#[derive(Clone, Copy)]
pub struct Rows<'a, T> {
    pub(super) data: &'a [T],
    pub(super) stride: usize,
    len: usize,
    width: usize,
}

impl<'a, T> Rows<'a, T> {
    /// `len` rows of `width` that follow each other in `data`.
    #[inline(always)]
    pub fn new(data: &'a [T], len: usize, width: usize) -> Self {
        Self { data, stride: width, len, width }
    }

    /// The numbers of rows and of coordinates.
    #[inline(always)]
    pub fn shape(&self) -> (usize, usize) {
        (self.len, self.width)
    }

    /// Row `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.data[index * self.stride..][..self.width]
    }

    /// The first `width` coordinates of each row.
    #[inline(always)]
    pub fn leading(&self, width: usize) -> Self {
        Self { width: width.min(self.width), ..*self }
    }

    /// The rows numbered `range`, which is not empty.
    #[inline(always)]
    pub fn slice(&self, range: Range<usize>) -> Self {
        Self { data: &self.data[range.start * self.stride..], len: range.len(), ..*self }
    }
}

impl<T: Float> Rows<'_, T> {
    /// The coordinates of row `index` from `column`. Lanes past its end hold anything.
    #[inline(always)]
    pub(crate) fn vector<S: Simd>(&self, simd: S, index: usize, column: usize) -> T::Vector<S> {
        let (values, lanes) = (&self.data[index * self.stride + column..], T::Vector::<S>::LEN);
        if let Some(values) = values.get(..lanes) {
            return SimdBase::from_slice(simd, values);
        }
        let mut padded = [T::zero(); MAX_LANES];
        copy_few(values, &mut padded, lanes);
        SimdBase::from_slice(simd, &padded[..lanes])
    }

    /// How many bytes after a row lies the one to fetch, if `together` are read at a time.
    #[inline(always)]
    pub(crate) fn bytes_ahead(&self, together: usize) -> usize {
        let rows = AHEAD >> (self.width * size_of::<T>()).clamp(1, AHEAD).ilog2();
        rows.max(together).wrapping_mul(self.stride * size_of::<T>())
    }

    /// Starts loading the first `bytes` of row `index`.
    #[inline(always)]
    pub fn fetch(&self, simd: impl Simd, index: usize, bytes: usize) {
        for at in (0..bytes).step_by(64) {
            prefetch(
                simd,
                bytemuck::cast_slice(self.data),
                index * self.stride * size_of::<T>() + at,
            );
        }
    }
}

/// Turns the rows of an input into the rows that a [`Step`](super::Step) sees.
pub trait Prepare<T>: Send + Sync {
    /// The width of a prepared row, given that of a raw one.
    fn width(&self, raw: usize) -> usize {
        raw
    }

    /// The length of the `spare` that it needs: by default a raw row and a prepared one.
    fn spare(&self, raw: usize) -> usize {
        raw.saturating_add(self.width(raw))
    }

    /// How many raw rows it reads at a time. If they must be gathered, `spare` has more room for them.
    fn batch(&self, _raw: usize) -> usize {
        0
    }

    /// Writes the prepared form of `raw`'s `rows` to `out`, one after another.
    fn prepare(
        &self,
        level: Level,
        raw: &Table<'_, T>,
        rows: Range<usize>,
        spare: &mut [f64],
        out: &mut [T],
    );

    /// Whether raw rows are better packed first, for [`prepare_panel`](Self::prepare_panel).
    fn takes_panels(&self) -> bool {
        false
    }

    /// Prepares a panel of `room` rows in place. Returns a bit for each row that it could not.
    fn prepare_panel(&self, _level: Level, _panel: &mut [T], room: usize) -> u64 {
        u64::MAX >> (64 - room)
    }
}

/// The number of rows of the argument `name` and their width, if it is a matrix.
#[inline]
pub fn shape_of(name: &'static str, layout: &Layout) -> Result<(usize, usize)> {
    match *layout.shape() {
        [len, width] => Ok((len, width)),
        ref shape => {
            let cause = format!("must be 2-D, with a point in each row, but has shape {shape:?}");
            Err(Fault::Shape.of(name, cause))
        }
    }
}

/// A 2-D input of any element type and strides, read as rows of `T`.
#[derive(Clone, Copy)]
pub struct Table<'a, T> {
    source: Source<'a, T>,
    wide: Source<'a, f64>,
    len: usize,
    raw_width: usize,
    strides: [isize; 2],
    prepare: Option<&'a dyn Prepare<T>>,
}

impl<'a, T: Float> Table<'a, T> {
    /// The argument `name`, given as `T` for the hot loops and as `f64` for the careful ones.
    #[inline]
    pub fn new(name: &'static str, source: Source<'a, T>, wide: Source<'a, f64>) -> Result<Self> {
        let (len, raw_width) = shape_of(name, source.layout())?;
        let strides = [0, 1].map(|axis| source.layout().strides()[axis]);
        Ok(Self { source, wide, len, raw_width, strides, prepare: None })
    }

    /// As [`new`](Self::new), from a typed view.
    pub fn of_view<E: Element>(name: &'static str, view: View<'a, E>) -> Result<Self> {
        Self::new(name, Source::new(view), Source::new(view))
    }

    /// The same input with each row passed through `prepare`.
    #[inline]
    pub fn prepared(self, prepare: Option<&'a dyn Prepare<T>>) -> Self {
        Self { prepare, ..self }
    }

    /// A table of the same length whose rows come from `prepare` alone, which reads its own input.
    pub fn recast<U: Float>(&self, prepare: &'a dyn Prepare<U>) -> Table<'a, U> {
        let Self { wide, len, raw_width, strides, .. } = *self;
        let source = Source::new(View::<U> { data: &[], layout: self.layout() });
        Table { source, wide, len, raw_width, strides, prepare: Some(prepare) }
    }

    /// Whether both tables are known to read the same elements of the same memory.
    pub fn is(&self, other: &Self) -> bool {
        let (own, other) = (self.source.untyped(), other.source.untyped());
        std::ptr::eq(own.bytes, other.bytes)
            && own.layout == other.layout
            && own.convert.map(|convert| convert as usize)
                == other.convert.map(|convert| convert as usize)
            && own.stored == other.stored
    }

    /// The raw input, read as `f64`.
    #[inline]
    pub fn widened(&self) -> Table<'a, f64> {
        let Self { wide, len, raw_width, strides, .. } = *self;
        Table { source: wide, wide, len, raw_width, strides, prepare: None }
    }

    /// The raw input, if it is stored as `f32` and read so.
    #[inline]
    pub fn single(&self) -> Option<Table<'a, f32>> {
        let Self { wide, len, raw_width, strides, .. } = *self;
        let data = bytemuck::cast_slice(self.source.native().filter(|_| size_of::<T>() == 4)?);
        let source = Source::new(View::<f32> { data, layout: self.layout() });
        Some(Table { source, wide, len, raw_width, strides, prepare: None })
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The width of a row, once prepared.
    #[inline]
    pub fn width(&self) -> usize {
        self.prepare.map_or(self.raw_width, |prepare| prepare.width(self.raw_width))
    }

    /// Where the raw elements lie.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        self.source.layout()
    }

    /// The raw values.
    pub(crate) fn source(&self) -> &Source<'a, T> {
        &self.source
    }

    /// The length of the `spare` that [`rows`](Self::rows) needs.
    #[inline]
    pub fn spare(&self) -> usize {
        self.prepare.map_or(0, |prepare| {
            let gathered = self.prepared(None).room(prepare.batch(self.raw_width).min(self.len));
            prepare.spare(self.raw_width).saturating_add(gathered)
        })
    }

    /// The memory that holds the rows, if they can be used where they lie.
    #[inline]
    fn in_place(&self) -> Option<&'a [T]> {
        let [down, across] = self.strides;
        let fits = self.raw_width > 0 && (across == 1 || self.raw_width == 1) && down >= 0;
        self.source.native().filter(|_| fits && self.prepare.is_none())
    }

    /// The length of the `buffer` that [`rows`](Self::rows) needs for `count` rows.
    #[inline]
    pub fn room(&self, count: usize) -> usize {
        self.in_place().map_or(count.saturating_mul(self.width()), |_| 0)
    }

    /// The prepared rows numbered `range`, not empty: in place if possible, else in `buffer`.
    #[inline]
    pub fn rows<'b>(
        &'b self,
        level: Level,
        range: Range<usize>,
        spare: &mut [f64],
        buffer: &'b mut [T],
    ) -> Rows<'b, T> {
        let (len, width) = (range.len(), self.width());
        if let Some(data) = self.in_place() {
            let data = &data[self.position(range.start, 0)..];
            return Rows { data, stride: self.strides[0] as usize, len, width };
        }
        let out = &mut buffer[..len * width];
        match self.prepare {
            Some(prepare) => prepare.prepare(level, &self.prepared(None), range, spare, out),
            None => self.read(level, range.start, out),
        }
        Rows::new(buffer, len, width)
    }

    /// Fills `out` with raw rows, from row `first`.
    #[inline]
    pub fn read(&self, level: Level, first: usize, out: &mut [T]) {
        if out.len() == self.raw_width {
            let (start, stride) = (self.position(first, 0), self.strides[1]);
            match self.source.native().filter(|_| stride != 1 && out.len() <= SHORT_ROW) {
                Some(data) => (0..).zip(out).for_each(|(k, value)| {
                    *value = data[start.wrapping_add_signed(k * stride)];
                }),
                None => self.source.gather(level, start, stride, out),
            }
        } else {
            self.source.gather_flat(level, first * self.raw_width, out);
        }
    }

    /// The values of the raw `rows`, one after another: in place if possible, else in `buffer`.
    #[inline]
    pub fn values<'b>(&'b self, level: Level, rows: Range<usize>, buffer: &'b mut [T]) -> &'b [T] {
        self.source.flat(level, rows.start * self.raw_width..rows.end * self.raw_width, buffer)
    }

    /// Whether it has no preparation.
    #[inline]
    pub(super) fn is_raw(&self) -> bool {
        self.prepare.is_none()
    }

    /// Its preparation, if that is done on panels.
    #[inline]
    pub(super) fn prepares_panels(&self) -> Option<&'a dyn Prepare<T>> {
        self.prepare.filter(|prepare| prepare.takes_panels())
    }

    /// Whether the raw rows lie in columns, and can be packed from there.
    #[inline]
    pub(super) fn is_columnar(&self) -> bool {
        let [down, across] = self.strides.map(isize::unsigned_abs);
        (self.raw_width == 1 || down < across)
            && self.prepare.is_none_or(|prepare| prepare.takes_panels())
    }

    /// How many passes over a row it takes to read it.
    #[inline]
    pub(super) fn passes(&self) -> usize {
        usize::from(self.prepared(None).in_place().is_none()) + usize::from(self.prepare.is_some())
    }

    /// The raw elements, of which there are some, to be packed.
    #[inline]
    pub(super) fn matrix(&self) -> Matrix<'a, T> {
        let is_columnar = self.is_columnar() && self.prepared(None).in_place().is_none();
        Matrix { is_columnar, ..Matrix::new(self.source) }
    }

    #[inline]
    fn position(&self, row: usize, column: usize) -> usize {
        let [down, across] = self.strides;
        let step = (row as isize).wrapping_mul(down).wrapping_add(column as isize * across);
        self.layout().offset().wrapping_add_signed(step)
    }
}
