//! Borrowed inputs: typed as they are stored, or converted a block at a time as they are read.

use std::any::TypeId;
use std::ops::Range;

use fearless_simd::Level;

use crate::convert::convert;
use crate::map::strided::{Side, copy_plane};
use crate::{Element, Layout, Offsets};

/// A strided array of `T`. The layout's positions index `data`.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    /// The memory that holds the elements.
    pub data: &'a [T],
    /// Where they lie in it.
    pub layout: &'a Layout,
}

/// Converts a dense run from one element type to another.
pub(crate) type Convert = fn(Level, &[u8], &mut [u8]);

/// A [`Source`] with no type, for the code that only moves bytes.
#[derive(Clone, Copy)]
pub(crate) struct Untyped<'a> {
    pub bytes: &'a [u8],
    pub layout: &'a Layout,
    /// The size of an element in memory.
    pub stored: usize,
    /// The size of an element as it is read.
    pub working: usize,
    pub convert: Option<Convert>,
}

/// A strided array of any element type, read as the working type `W`.
///
/// Hot loops are compiled for a few working types only, and read everything else through this.
#[derive(Clone, Copy)]
pub struct Source<'a, W> {
    untyped: Untyped<'a>,
    native: Option<&'a [W]>,
}

impl<'a, W: Element> Source<'a, W> {
    /// Reads `view` as `W`.
    #[inline]
    pub fn new<T: Element>(view: View<'a, T>) -> Self {
        let native =
            (TypeId::of::<T>() == TypeId::of::<W>()).then(|| bytemuck::cast_slice(view.data));
        let untyped = Untyped {
            bytes: bytemuck::cast_slice(view.data),
            layout: view.layout,
            stored: size_of::<T>(),
            working: size_of::<W>(),
            convert: native.is_none().then_some(convert::<T, W>),
        };
        Self { untyped, native }
    }

    #[inline]
    pub(crate) fn untyped(&self) -> Untyped<'a> {
        self.untyped
    }

    /// Where the elements lie.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        self.untyped.layout
    }

    /// The same memory under another layout.
    #[inline]
    pub fn with_layout<'b>(&self, layout: &'b Layout) -> Source<'b, W>
    where
        'a: 'b,
    {
        Source { untyped: Untyped { layout, ..self.untyped }, native: self.native }
    }

    /// The memory itself, if it is stored as `W`.
    #[inline]
    pub fn native(&self) -> Option<&'a [W]> {
        self.native
    }

    /// Fills `out` from the positions `start`, `start + stride`, ...
    #[inline]
    pub fn gather(&self, level: Level, start: usize, stride: isize, out: &mut [W]) {
        self.untyped.gather(level, start, stride, bytemuck::cast_slice_mut(out));
    }

    /// `len` elements from `start` by `stride`: in place if possible, else gathered into `buffer`.
    #[inline]
    pub fn run<'b>(
        &'b self,
        level: Level,
        start: usize,
        stride: isize,
        len: usize,
        buffer: &'b mut [W],
    ) -> &'b [W] {
        match self.native {
            Some(data) if stride == 1 => &data[start..start + len],
            _ => {
                self.gather(level, start, stride, &mut buffer[..len]);
                &buffer[..len]
            }
        }
    }

    /// The elements numbered `range` in row-major order: in place if possible, else in `buffer`.
    #[inline]
    pub fn flat<'b>(&'b self, level: Level, range: Range<usize>, buffer: &'b mut [W]) -> &'b [W] {
        match self.native {
            Some(data) if !range.is_empty() && self.layout().is_row_major() => {
                &data[self.layout().offset()..][range]
            }
            _ => {
                self.gather_flat(level, range.start, &mut buffer[..range.len()]);
                &buffer[..range.len()]
            }
        }
    }

    /// Fills `out` with the elements numbered from `first`, in row-major order.
    #[inline]
    pub fn gather_flat(&self, level: Level, first: usize, out: &mut [W]) {
        self.untyped.gather_flat(level, first, bytemuck::cast_slice_mut(out));
    }
}

impl Untyped<'_> {
    /// As [`Source::gather`].
    pub fn gather(&self, level: Level, start: usize, stride: isize, out: &mut [u8]) {
        if out.is_empty() {
            return;
        }
        if stride == 1 {
            let run = &self.bytes[start * self.stored..][..count(out, self.working) * self.stored];
            return match self.convert {
                Some(convert) => convert(level, run, out),
                None => out.copy_from_slice(run),
            };
        }
        self.converting(level, out, |skipped, out| {
            let start = start.wrapping_add_signed(skipped as isize * stride);
            self.copy_rows(level, start, [0, stride], [1, count(out, self.stored)], out);
        });
    }

    /// As [`Source::flat`].
    pub fn flat<'b>(&'b self, level: Level, range: Range<usize>, buffer: &'b mut [u8]) -> &'b [u8] {
        let bytes = range.len() * self.working;
        if self.convert.is_none() && self.layout.is_row_major() {
            return &self.bytes[(self.layout.offset() + range.start) * self.stored..][..bytes];
        }
        self.gather_flat(level, range.start, &mut buffer[..bytes]);
        &buffer[..bytes]
    }

    /// As [`Source::gather_flat`].
    fn gather_flat(&self, level: Level, first: usize, out: &mut [u8]) {
        if self.layout.is_row_major() {
            self.gather(level, self.layout.offset() + first, 1, out);
        } else if !out.is_empty() {
            self.converting(level, out, |skipped, out| self.copy_flat(level, first + skipped, out));
        }
    }

    /// Fills `out` by way of `copy`, which gives the elements as stored, from the nth on.
    #[inline(always)]
    fn converting(&self, level: Level, out: &mut [u8], copy: impl Fn(usize, &mut [u8])) {
        let Some(convert) = self.convert else { return copy(0, out) };
        let mut staged = [0_u64; 128];
        let staged: &mut [u8] = bytemuck::cast_slice_mut(&mut staged);
        let step = count(staged, self.stored);
        for (block, out) in out.chunks_mut(step * self.working).enumerate() {
            let run = &mut staged[..count(out, self.working) * self.stored];
            copy(block * step, run);
            convert(level, run, out);
        }
    }

    /// Fills `out` with the elements numbered from `first`, as stored, many rows at a time.
    fn copy_flat(&self, level: Level, first: usize, mut out: &mut [u8]) {
        let (shape, strides) = (self.layout.shape(), self.layout.strides());
        let (outer, last) = (shape.len().saturating_sub(2), shape.len() - 1);
        let (height, width) = (if outer < last { shape[outer] } else { 1 }, shape[last]);
        let (steps, area) = ([strides[outer], strides[last]], height * width);
        let planes = first / area..(first + count(out, self.stored)).div_ceil(area);
        let (mut row, mut column) = (first % area / width, first % width);
        for plane in Offsets::new(&shape[..outer], &strides[..outer], self.layout.offset(), planes)
        {
            while row < height && !out.is_empty() {
                let left = count(out, self.stored);
                let piece = if column == 0 && left >= width {
                    [(left / width).min(height - row), width]
                } else {
                    [1, left.min(width - column)]
                };
                let offset = row as isize * steps[0] + column as isize * steps[1];
                self.copy_rows(level, plane.wrapping_add_signed(offset), steps, piece, out);
                (out, row, column) =
                    (&mut out[piece[0] * piece[1] * self.stored..], row + piece[0], 0);
            }
            row = 0;
        }
    }

    fn copy_rows(
        &self,
        level: Level,
        start: usize,
        steps: [isize; 2],
        shape: [usize; 2],
        out: &mut [u8],
    ) {
        let to = Side { memory: out, start: 0, steps: [shape[1] as isize, 1] };
        copy_plane(level, self.stored, shape, Side { memory: self.bytes, start, steps }, to);
    }
}

/// How many elements of `size`, a power of two, `bytes` holds.
#[inline(always)]
fn count(bytes: &[u8], size: usize) -> usize {
    bytes.len() >> size.trailing_zeros()
}
