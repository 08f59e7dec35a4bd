//! Where the elements of an N-d array lie in a flat slice.

use std::ops::Range;

use quernel_queue::{Error, Fault, Result};
use smallvec::SmallVec;

/// Lengths or axis numbers, one per dimension.
pub type Dims = SmallVec<[usize; 4]>;
/// Steps in elements, one per dimension.
pub type Strides = SmallVec<[isize; 4]>;

/// A shape, strides in elements (negative and zero too), and the position of the first element.
///
/// Sizes and positions fit `isize`, and no position is negative.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    shape: Dims,
    strides: Strides,
    offset: usize,
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { shape: copied(&self.shape), strides: copied(&self.strides), offset: self.offset }
    }
}

/// A copy that stays in registers when it is short. `from_slice` calls `memcpy`, which small calls feel.
#[inline(always)]
fn copied<T: Copy + Default>(items: &[T]) -> SmallVec<[T; 4]> {
    if items.len() > 4 {
        return SmallVec::from_vec(items.to_vec());
    }
    let item = |index| items.get(index).copied().unwrap_or_default();
    SmallVec::from_buf_and_len([item(0), item(1), item(2), item(3)], items.len())
}

impl Layout {
    /// The most dimensions that an array may have, as in NumPy.
    pub const MAX_DIMS: usize = 64;

    /// Checks and makes any layout.
    #[inline(always)]
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        let offset = place(shape, strides, Some(offset))?;
        Ok(Self { shape: copied(shape), strides: copied(strides), offset })
    }

    /// The layout of a 0-d array.
    #[inline]
    pub const fn scalar() -> Self {
        Self { shape: Dims::new_const(), strides: Strides::new_const(), offset: 0 }
    }

    /// The layout with these strides whose lowest position is 0.
    #[inline(always)]
    pub fn from_strides(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let offset = place(shape, strides, None)?;
        Ok(Self { shape: copied(shape), strides: copied(strides), offset })
    }

    /// The dense layout whose last axis varies fastest.
    #[inline(always)]
    pub fn row_major(shape: &[usize]) -> Result<Self> {
        Self::count(shape)?;
        let strides = match shape {
            [] | [_] => copied(&[1][..shape.len()]),
            _ => row_major_strides(shape),
        };
        Ok(Self { shape: copied(shape), strides, offset: 0 })
    }

    /// The number of elements of `shape`, if an array may have that shape.
    #[inline(always)]
    pub fn count(shape: &[usize]) -> Result<usize> {
        let bound = shape.iter().fold(1, |count: usize, &len| count.saturating_mul(len.max(1)));
        if shape.len() > Self::MAX_DIMS || bound >= isize::MAX as usize {
            return Err(too_large(shape));
        }
        Ok(if is_empty(shape) { 0 } else { bound })
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis, in elements.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The position of the element at index 0.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        is_empty(&self.shape)
    }

    /// The smallest range of positions that holds every element.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let (below, above) = reach(&self.shape, &self.strides);
        self.offset - below..self.offset + above + 1
    }

    /// Whether the elements fill [`span`](Self::span) in row-major order.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        let mut expected = 1;
        let dense = self.shape.iter().zip(&self.strides).rev().all(|(&len, &stride)| {
            let fits = len == 1 || stride == expected;
            expected *= len as isize;
            fits
        });
        dense || self.is_empty()
    }

    /// Each element's position, in row-major order.
    pub fn offsets(&self) -> Offsets<'_> {
        Offsets::new(&self.shape, &self.strides, self.offset, 0..self.len())
    }
}

#[inline(always)]
#[expect(clippy::manual_contains, reason = "`contains` is built for long slices")]
fn is_empty(shape: &[usize]) -> bool {
    shape.iter().any(|&len| len == 0)
}

fn row_major_strides(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
    }
    strides
}

/// How far below and above the first element the others lie, in an array that has elements.
#[inline(always)]
fn reach(shape: &[usize], strides: &[isize]) -> (usize, usize) {
    shape.iter().zip(strides).fold((0, 0), |(below, above): (usize, usize), (&len, &stride)| {
        let far = (len - 1).saturating_mul(stride.unsigned_abs());
        if stride < 0 {
            (below.saturating_add(far), above)
        } else {
            (below, above.saturating_add(far))
        }
    })
}

/// Checks a layout, and returns its offset: the one given, or else the lowest that will do.
#[inline(always)]
fn place(shape: &[usize], strides: &[isize], offset: Option<usize>) -> Result<usize> {
    let (below, above) = if Layout::count(shape)? == 0 { (0, 0) } else { reach(shape, strides) };
    let offset = offset.unwrap_or(below);
    if strides.len() != shape.len()
        || offset < below
        || offset.saturating_add(above) >= isize::MAX as usize
    {
        return Err(misplaced(shape, strides, offset));
    }
    Ok(offset)
}

#[cold]
fn too_large(shape: &[usize]) -> Error {
    let cause = match shape.len() {
        ndim if ndim > Layout::MAX_DIMS => {
            format!("{ndim} dimensions, and the limit is {}", Layout::MAX_DIMS)
        }
        _ => format!("{shape:?} has too many elements"),
    };
    Fault::Shape.of("shape", cause)
}

#[cold]
fn misplaced(shape: &[usize], strides: &[isize], offset: usize) -> Error {
    if strides.len() != shape.len() {
        return Fault::Shape
            .of("strides", format!("{} strides for {} dimensions", strides.len(), shape.len()));
    }
    Fault::OutOfRange.of(
        "strides",
        format!("{strides:?} from offset {offset} leave the data at shape {shape:?}"),
    )
}

/// `range` in consecutive pieces of at most `len`.
pub(crate) fn pieces(
    range: Range<usize>,
    len: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}

/// An odometer over the positions of some axes, in row-major order.
#[derive(Clone)]
pub struct Offsets<'a> {
    shape: &'a [usize],
    strides: &'a [isize],
    index: Dims,
    position: usize,
    remaining: usize,
}

impl<'a> Offsets<'a> {
    /// The positions of the elements numbered `range`, where element 0 lies at `offset`.
    #[inline]
    pub fn new(
        shape: &'a [usize],
        strides: &'a [isize],
        offset: usize,
        range: Range<usize>,
    ) -> Self {
        let mut index = Dims::from_elem(0, shape.len());
        let (mut rest, mut position) = (if range.is_empty() { 0 } else { range.start }, offset);
        for axis in (0..shape.len()).rev() {
            if rest == 0 {
                break;
            }
            (index[axis], rest) = (rest % shape[axis], rest / shape[axis]);
            position = position.wrapping_add_signed(index[axis] as isize * strides[axis]);
        }
        Self { shape, strides, index, position, remaining: range.len() }
    }
}

impl Iterator for Offsets<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(1)?;
        let position = self.position;
        for ((index, &len), &stride) in
            self.index.iter_mut().zip(self.shape).zip(self.strides).rev()
        {
            if *index + 1 < len {
                *index += 1;
                self.position = self.position.wrapping_add_signed(stride);
                break;
            }
            self.position = self.position.wrapping_add_signed(-(*index as isize * stride));
            *index = 0;
        }
        Some(position)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Offsets<'_> {}
