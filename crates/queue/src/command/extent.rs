//! Ranges of one, two and three dimensions, and the blocks of a buffer that they cut out.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

use crate::{Fault, Result};

/// An extent or index in three dimensions. Fewer take the last places.
pub(super) type Dims = [usize; 3];

pub trait Padded: Copy + Send + Sync + 'static {
    /// Fills the missing leading dimensions with `padding`.
    fn to_dims(self, padding: usize) -> Dims;

    fn from_dims(dims: Dims) -> Self;
}

/// The size of a kernel's range, and also an index into it: `usize`, `[usize; 2]` or `[usize; 3]`.
///
/// Buffers are row-major, so the last dimension is contiguous.
pub trait Extent: Padded {
    /// A work-group's own part of a buffer: a slice in one dimension, otherwise a [`Tile`].
    type Block<'a, T: 'a>;

    /// # Safety
    ///
    /// For `'a` the caller must own the elements of the box of `size` that begins at `first`, in a
    /// row-major buffer of the shape `whole`.
    #[doc(hidden)]
    unsafe fn block<'a, T: 'a>(first: *mut T, size: Dims, whole: Dims) -> Self::Block<'a, T>;
}

impl Padded for usize {
    #[inline(always)]
    fn to_dims(self, padding: usize) -> Dims {
        [padding, padding, self]
    }

    #[inline(always)]
    fn from_dims(dims: Dims) -> Self {
        dims[2]
    }
}

impl Extent for usize {
    type Block<'a, T: 'a> = &'a mut [T];

    #[inline(always)]
    unsafe fn block<'a, T: 'a>(first: *mut T, size: Dims, _: Dims) -> &'a mut [T] {
        // SAFETY: the caller's promise, for a box of one row.
        unsafe { std::slice::from_raw_parts_mut(first, size[2]) }
    }
}

macro_rules! arrays {
    ($($n:literal),*) => {$(
        impl Padded for [usize; $n] {
            #[inline(always)]
            fn to_dims(self, padding: usize) -> Dims {
                std::array::from_fn(|axis| (axis + $n).checked_sub(3).map_or(padding, |axis| self[axis]))
            }

            #[inline(always)]
            fn from_dims(dims: Dims) -> Self {
                std::array::from_fn(|axis| dims[axis + 3 - $n])
            }
        }

        impl Extent for [usize; $n] {
            type Block<'a, T: 'a> = Tile<'a, T, Self>;

            #[inline(always)]
            unsafe fn block<'a, T: 'a>(first: *mut T, size: Dims, whole: Dims) -> Tile<'a, T, Self> {
                Tile { first, size, whole, borrow: PhantomData }
            }
        }
    )*};
}
arrays!(2, 3);

/// The number of items in an extent.
pub(super) fn volume(dims: Dims) -> Result<usize> {
    let product = dims.iter().try_fold(1usize, |product, &len| product.checked_mul(len));
    let product = if dims.contains(&0) { Some(0) } else { product };
    let counted = product.filter(|&items| items <= isize::MAX as usize / 2);
    counted.ok_or_else(|| Fault::Overflow.of("range", "has too many items to count"))
}

/// The row-major position of an index.
#[inline(always)]
pub(super) fn flatten(index: Dims, dims: Dims) -> usize {
    (index[0] * dims[1] + index[1]) * dims[2] + index[2]
}

/// The index at a row-major position, which must be within `dims`.
#[inline(always)]
pub(super) fn unflatten(position: usize, dims: Dims) -> Dims {
    if position < dims[2] {
        return [0, 0, position];
    }
    let row = position / dims[2];
    [row / dims[1], row % dims[1], position % dims[2]]
}

/// Some items that follow each other in one row.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub first: Dims,
    /// The row-major position of `first`.
    pub position: usize,
    pub len: usize,
}

impl Stretch {
    /// The index `offset` places along.
    #[inline(always)]
    pub fn index(&self, offset: usize) -> Dims {
        [self.first[0], self.first[1], self.first[2] + offset]
    }
}

/// Cuts a span of row-major positions at the ends of rows.
pub(super) struct Stretches {
    next: Dims,
    span: Range<usize>,
    dims: Dims,
}

impl Stretches {
    #[inline(always)]
    pub fn new(span: Range<usize>, dims: Dims) -> Self {
        Self { next: unflatten(span.start, dims), span, dims }
    }
}

impl Iterator for Stretches {
    type Item = Stretch;

    #[inline(always)]
    fn next(&mut self) -> Option<Stretch> {
        if self.span.is_empty() {
            return None;
        }
        let [plane, row, column] = self.next;
        let len = (self.dims[2] - column).min(self.span.len());
        let stretch = Stretch { first: self.next, position: self.span.start, len };
        self.span.start += len;
        self.next = if row + 1 < self.dims[1] { [plane, row + 1, 0] } else { [plane + 1, 0, 0] };
        Some(stretch)
    }
}

/// A work-group's own box of a buffer of two or three dimensions, indexed by local id.
pub struct Tile<'a, T, E> {
    first: *mut T,
    size: Dims,
    whole: Dims,
    borrow: PhantomData<(&'a mut [T], E)>,
}

impl<T, E: Extent> Tile<'_, T, E> {
    /// The extent of the box, which is short at the edges of the range.
    #[inline(always)]
    pub fn size(&self) -> E {
        E::from_dims(self.size)
    }

    /// The elements from `index` to the end of its row in the box. Panics if it is outside.
    #[inline(always)]
    pub fn row_mut(&mut self, index: E) -> &mut [T] {
        let len = self.size[2].saturating_sub(index.to_dims(0)[2]);
        // SAFETY: the index is in the box, as is the rest of its row, and the box is ours.
        unsafe { std::slice::from_raw_parts_mut(self.at(index), len) }
    }

    #[inline(always)]
    fn at(&self, index: E) -> *mut T {
        let index = index.to_dims(0);
        assert!((0..3).all(|axis| index[axis] < self.size[axis]), "the index is outside the tile");
        // SAFETY: the index is in the box, which is in the buffer.
        unsafe { self.first.add(flatten(index, self.whole)) }
    }
}

impl<T, E: Extent> Index<E> for Tile<'_, T, E> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: E) -> &T {
        // SAFETY: `at` stays in the box, which is ours.
        unsafe { &*self.at(index) }
    }
}

impl<T, E: Extent> IndexMut<E> for Tile<'_, T, E> {
    #[inline(always)]
    fn index_mut(&mut self, index: E) -> &mut T {
        // SAFETY: `at` stays in the box, which is ours, and `self` is borrowed exclusively.
        unsafe { &mut *self.at(index) }
    }
}
