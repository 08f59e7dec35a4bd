//! Where the elements of an N-d array lie in a flat slice.

use std::ops::Range;

use quernel_queue::{Fault, Result};
use smallvec::SmallVec;

/// Lengths or axis numbers, one per dimension.
pub type Dims = SmallVec<[usize; 4]>;
/// Steps in elements, one per dimension.
pub type Strides = SmallVec<[isize; 4]>;

/// A shape, strides in elements (negative and zero too), and the position of the first element.
///
/// Sizes and positions fit `isize`, and no position is negative.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: Dims,
    strides: Strides,
    offset: usize,
}

impl Layout {
    /// The most dimensions that an array may have, as in NumPy.
    pub const MAX_DIMS: usize = 64;

    /// Checks and makes any layout.
    #[inline]
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        Self::count(shape)?;
        if strides.len() != shape.len() {
            let cause = format!("{} strides for {} dimensions", strides.len(), shape.len());
            return Err(Fault::Shape.of("strides", cause));
        }
        let (low, high) = reach(shape, strides);
        if offset as i128 + low < 0 || offset as i128 + high >= isize::MAX as i128 {
            let cause =
                format!("{strides:?} from offset {offset} leave the data at shape {shape:?}");
            return Err(Fault::OutOfRange.of("strides", cause));
        }
        Ok(Self { shape: Dims::from_slice(shape), strides: Strides::from_slice(strides), offset })
    }

    /// The layout of a 0-d array.
    #[inline]
    pub const fn scalar() -> Self {
        Self { shape: Dims::new_const(), strides: Strides::new_const(), offset: 0 }
    }

    /// The layout with these strides whose lowest position is 0.
    #[inline]
    pub fn from_strides(shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::count(shape)?;
        let offset = usize::try_from(-reach(shape, strides).0).unwrap_or(usize::MAX);
        Self::new(shape, strides, offset)
    }

    /// The dense layout whose last axis varies fastest.
    #[inline]
    pub fn row_major(shape: &[usize]) -> Result<Self> {
        Self::count(shape)?;
        let mut strides = Strides::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Ok(Self { shape: Dims::from_slice(shape), strides, offset: 0 })
    }

    /// The number of elements of `shape`, if an array may have that shape.
    #[inline]
    pub fn count(shape: &[usize]) -> Result<usize> {
        if shape.len() > Self::MAX_DIMS {
            let cause = format!("{} dimensions, and the limit is {}", shape.len(), Self::MAX_DIMS);
            return Err(Fault::Shape.of("shape", cause));
        }
        match shape.iter().try_fold(1, |count: usize, &len| count.checked_mul(len.max(1))) {
            Some(count) if count < isize::MAX as usize => Ok(shape.iter().product()),
            _ => Err(Fault::Shape.of("shape", format!("{shape:?} has too many elements"))),
        }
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
        self.shape.contains(&0)
    }

    /// The smallest range of positions that holds every element.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let (low, high) = reach(&self.shape, &self.strides);
        (self.offset as i128 + low) as usize..(self.offset as i128 + high + 1) as usize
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

/// How far below and above the first element the others lie.
#[inline]
fn reach(shape: &[usize], strides: &[isize]) -> (i128, i128) {
    if shape.contains(&0) {
        return (0, 0);
    }
    shape.iter().zip(strides).fold((0, 0), |(low, high), (&len, &stride)| {
        let far = (len - 1) as i128 * stride as i128;
        (low + far.min(0), high + far.max(0))
    })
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
