//! Borrowed inputs: typed as they are stored, or converted a block at a time as they are read.

use std::any::TypeId;
use std::ops::Range;

use fearless_simd::Level;
use quernel_queue::dispatch;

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
    pub fn gather_flat(&self, level: Level, first: usize, mut out: &mut [W]) {
        let layout = self.layout();
        if out.is_empty() {
            return;
        }
        if layout.is_row_major() {
            return self.gather(level, layout.offset() + first, 1, out);
        }
        let last = layout.ndim() - 1;
        let (width, stride) = (layout.shape()[last], layout.strides()[last]);
        let rows = first / width..(first + out.len()).div_ceil(width);
        let mut column = first % width;
        for row in
            Offsets::new(&layout.shape()[..last], &layout.strides()[..last], layout.offset(), rows)
        {
            let (piece, rest) = out.split_at_mut((width - column).min(out.len()));
            self.gather(level, row.wrapping_add_signed(column as isize * stride), stride, piece);
            (out, column) = (rest, 0);
        }
    }
}

impl Untyped<'_> {
    /// Fills `out` from the positions `start`, `start + stride`, ...
    pub fn gather(&self, level: Level, start: usize, stride: isize, out: &mut [u8]) {
        const STAGED: usize = 128;
        let len = out.len() >> self.working.trailing_zeros();
        let pick = |first: usize, len: usize, memory: &mut [u8]| {
            let start = start.wrapping_add_signed(first as isize * stride);
            let from = Side { memory: self.bytes, start, steps: [0, stride] };
            copy_plane(
                level,
                self.stored,
                [1, len],
                from,
                Side { memory, start: 0, steps: [0, 1] },
            );
        };
        let dense = || &self.bytes[start * self.stored..][..len * self.stored];
        match self.convert {
            _ if len == 0 => {}
            None if stride == 1 => out.copy_from_slice(dense()),
            None => pick(0, len, out),
            Some(convert) if stride == 1 => convert(level, dense(), out),
            Some(convert) => {
                let mut staged = [0_u64; STAGED];
                let staged: &mut [u8] = bytemuck::cast_slice_mut(&mut staged);
                let step = staged.len() >> self.stored.trailing_zeros();
                for first in (0..len).step_by(step) {
                    let count = step.min(len - first);
                    let run = &mut staged[..count * self.stored];
                    pick(first, count, run);
                    convert(level, run, &mut out[first * self.working..][..count * self.working]);
                }
            }
        }
    }
}

fn convert<T: Element, W: Element>(level: Level, from: &[u8], to: &mut [u8]) {
    let (from, to): (&[T], &mut [W]) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
    dispatch!(level, _ => to.iter_mut().zip(from).for_each(|(to, from)| *to = from.cast()));
}
