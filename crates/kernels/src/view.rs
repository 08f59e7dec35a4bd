//! Borrowed inputs: typed as they are stored, or converted a block at a time as they are read.

use std::any::TypeId;
use std::ops::Range;

use fearless_simd::Level;
use quernel_queue::dispatch;

use crate::{Element, Layout, Offsets};

/// A strided array of `T`. The layout's positions index `data`.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    /// The memory that holds the elements.
    pub data: &'a [T],
    /// Where they lie in it.
    pub layout: &'a Layout,
}

type Gather<W> = fn(Level, &[u8], usize, isize, &mut [W]);

/// A strided array of any element type, read as the working type `W`.
///
/// Hot loops are compiled for a few working types only, and read everything else through this.
#[derive(Clone, Copy)]
pub struct Source<'a, W> {
    bytes: &'a [u8],
    layout: &'a Layout,
    native: Option<&'a [W]>,
    gather: Gather<W>,
}

impl<'a, W: Element> Source<'a, W> {
    /// Reads `view` as `W`.
    #[inline]
    pub fn new<T: Element>(view: View<'a, T>) -> Self {
        let native =
            (TypeId::of::<T>() == TypeId::of::<W>()).then(|| bytemuck::cast_slice(view.data));
        Self {
            bytes: bytemuck::cast_slice(view.data),
            layout: view.layout,
            native,
            gather: gather::<T, W>,
        }
    }

    /// Where the elements lie.
    #[inline]
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The same memory under another layout.
    #[inline]
    pub fn with_layout<'b>(&self, layout: &'b Layout) -> Source<'b, W>
    where
        'a: 'b,
    {
        Source { layout, ..*self }
    }

    /// The memory itself, if it is stored as `W`.
    #[inline]
    pub fn native(&self) -> Option<&'a [W]> {
        self.native
    }

    /// Fills `out` from the positions `start`, `start + stride`, ...
    #[inline]
    pub fn gather(&self, level: Level, start: usize, stride: isize, out: &mut [W]) {
        (self.gather)(level, self.bytes, start, stride, out);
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
            Some(data) if !range.is_empty() && self.layout.is_row_major() => {
                &data[self.layout.offset()..][range]
            }
            _ => {
                self.gather_flat(level, range.start, &mut buffer[..range.len()]);
                &buffer[..range.len()]
            }
        }
    }

    /// Fills `out` with the elements numbered from `first`, in row-major order.
    pub fn gather_flat(&self, level: Level, first: usize, mut out: &mut [W]) {
        let layout = self.layout;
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

fn gather<T: Element, W: Element>(
    level: Level,
    bytes: &[u8],
    start: usize,
    stride: isize,
    out: &mut [W],
) {
    let data: &[T] = bytemuck::cast_slice(bytes);
    if out.is_empty() {
        return;
    }
    if stride == 1 && TypeId::of::<T>() == TypeId::of::<W>() {
        out.copy_from_slice(bytemuck::cast_slice(&data[start..start + out.len()]));
    } else if stride == 1 {
        let data = &data[start..start + out.len()];
        dispatch!(level, _ => out.iter_mut().zip(data).for_each(|(to, from)| *to = from.cast()));
    } else {
        for (i, to) in out.iter_mut().enumerate() {
            *to = data[start.wrapping_add_signed(i as isize * stride)].cast();
        }
    }
}
