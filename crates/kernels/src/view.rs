//! Borrowed inputs: typed as they are stored, or converted a block at a time as they are read.

use std::any::TypeId;
use std::ops::Range;

use fearless_simd::Level;
use quernel_queue::backend::Room;

use crate::convert::convert;
use crate::map::strided::{Side, copy_flat, copy_plane};
use crate::{Element, Layout};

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
    pub(crate) fn untyped(&self) -> &Untyped<'a> {
        &self.untyped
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
            let (from, len) =
                (Side { memory: self.bytes, start, steps: [0, stride] }, count(out, self.stored));
            copy_plane(
                level,
                self.stored,
                [1, len],
                from,
                Side { memory: out, start: 0, steps: [0, 1] },
            );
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
    pub fn gather_flat(&self, level: Level, first: usize, out: &mut [u8]) {
        if self.layout.is_row_major() {
            self.gather(level, self.layout.offset() + first, 1, out);
        } else if let &[stride] = self.layout.strides() {
            let start = self.layout.offset().wrapping_add_signed(first as isize * stride);
            self.gather(level, start, stride, out);
        } else if !out.is_empty() {
            let (shape, steps) = (self.layout.shape(), self.layout.strides());
            let from = Side { memory: self.bytes, start: self.layout.offset(), steps };
            self.converting(level, out, |skipped, out| {
                copy_flat(level, self.stored, shape, from, first + skipped, out)
            });
        }
    }

    /// Fills `out` with every element: in memory's order if they are `packed`, and else row-major.
    pub fn gather_all(&self, level: Level, packed: bool, out: &mut [u8]) {
        match packed {
            true => self.gather(level, self.layout.span().start, 1, out),
            false => self.gather_flat(level, 0, out),
        }
    }

    /// Fills `out` by way of `copy`, which gives the elements as stored, from the nth on.
    #[inline(always)]
    fn converting(&self, level: Level, out: &mut [u8], copy: impl Fn(usize, &mut [u8])) {
        let Some(convert) = self.convert else { return copy(0, out) };
        let mut room = Room::<u8, 2048>::default();
        let staged = room.stale();
        let step = count(staged, self.stored);
        for (block, out) in out.chunks_mut(step * self.working).enumerate() {
            let run = &mut staged[..count(out, self.working) * self.stored];
            copy(block * step, run);
            convert(level, run, out);
        }
    }
}

/// How many elements of `size`, a power of two, `bytes` holds.
#[inline(always)]
fn count(bytes: &[u8], size: usize) -> usize {
    bytes.len() >> size.trailing_zeros()
}
