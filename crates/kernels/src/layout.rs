//! Where the elements of an N-d array lie in a flat slice.

use std::fmt;
use std::ops::Range;

use quernel_queue::{Error, Fault, Result};
use smallvec::SmallVec;

/// Lengths or axis numbers, one per dimension.
pub type Dims = SmallVec<[usize; 4]>;
/// Steps in elements, one per dimension.
pub type Strides = SmallVec<[isize; 4]>;

/// The most axes that a layout holds without an allocation.
const FEW: usize = 4;

/// A shape, strides in elements (negative and zero too), and the position of the first element.
///
/// Sizes and positions fit `isize`, and no position is negative.
// Plain fields, so that a small call builds one in registers and asks it nothing that needs a loop.
#[derive(PartialEq, Eq)]
pub struct Layout {
    /// The first axes, and zeros after the last.
    shape: [usize; FEW],
    strides: [isize; FEW],
    /// All the axes, if there are more than those.
    many: Option<Box<(Vec<usize>, Vec<isize>)>>,
    offset: usize,
    len: usize,
    ndim: u8,
    is_row_major: bool,
}

impl Clone for Layout {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { many: self.many.as_ref().map(|many| boxed(&many.0, &many.1)), ..*self }
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({:?} by {:?} from {})", self.shape(), self.strides(), self.offset)
    }
}

#[inline(always)]
fn first_few<T: Copy + Default>(items: &[T]) -> [T; FEW] {
    let item = |index| items.get(index).copied().unwrap_or_default();
    [item(0), item(1), item(2), item(3)]
}

#[cold]
fn boxed(shape: &[usize], strides: &[isize]) -> Box<(Vec<usize>, Vec<isize>)> {
    Box::new((shape.to_vec(), strides.to_vec()))
}

impl Layout {
    /// The most dimensions that an array may have, as in NumPy.
    pub const MAX_DIMS: usize = 64;

    /// Checks and makes any layout.
    #[inline(always)]
    pub fn new(shape: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        Self::placed(shape, strides, Some(offset))
    }

    /// The layout of a 0-d array.
    #[inline(always)]
    pub const fn scalar() -> Self {
        let (shape, strides) = ([0; FEW], [0; FEW]);
        Self { shape, strides, many: None, offset: 0, len: 1, ndim: 0, is_row_major: true }
    }

    /// The layout of a slice's elements.
    #[inline(always)]
    pub fn of_slice<T>(elements: &[T]) -> Self {
        const { assert!(size_of::<T>() > 0, "only memory bounds a slice's length") };
        Self::unchecked(&[elements.len()], &[1], 0, elements.len())
    }

    /// The layout with these strides whose lowest position is 0.
    #[inline(always)]
    pub fn from_strides(shape: &[usize], strides: &[isize]) -> Result<Self> {
        Self::placed(shape, strides, None)
    }

    /// The dense layout whose last axis varies fastest.
    #[inline(always)]
    pub fn row_major(shape: &[usize]) -> Result<Self> {
        let len = Self::count(shape)?;
        Ok(match *shape {
            [] => Self::scalar(),
            [only] => Self::unchecked(&[only], &[1], 0, len),
            [rows, columns] => {
                Self::unchecked(&[rows, columns], &[columns.max(1) as isize, 1], 0, len)
            }
            _ => Self::deep_row_major(shape, len),
        })
    }

    /// [`column_major`](Self::column_major) or else [`row_major`](Self::row_major).
    #[doc(hidden)]
    pub fn dense(shape: &[usize], by_columns: bool) -> Result<Self> {
        if by_columns { Self::column_major(shape) } else { Self::row_major(shape) }
    }

    /// Makes a [`scalar`](Self::scalar) layout [`dense`](Self::dense) where it is, if it has few axes
    /// and from 1 to `most` elements. Otherwise it is left meaningless.
    #[doc(hidden)]
    #[inline(always)]
    pub fn grow_dense(&mut self, shape: &[usize], by_columns: bool, most: usize) -> bool {
        if shape.len() > FEW {
            return false;
        }
        let (mut count, mut long_axes) = (1, 0);
        for number in 0..shape.len() {
            let axis = if by_columns { number } else { shape.len() - 1 - number };
            let len = shape[axis];
            (self.shape[axis % FEW], self.strides[axis % FEW]) = (len, count as isize);
            if len.wrapping_sub(1) >= most || count * len > most {
                return false;
            }
            (count, long_axes) = (count * len, long_axes + usize::from(len > 1));
        }
        (self.len, self.ndim) = (count, shape.len() as u8);
        self.is_row_major = !by_columns || long_axes <= 1;
        true
    }

    /// Makes a [`scalar`](Self::scalar) layout [`from_strides`](Self::from_strides) where it is, for
    /// `steps` that are `1 << shift` times the strides, and returns the end of its span. Gives up,
    /// leaving it meaningless, unless it has elements, few axes, and nothing to refuse.
    #[doc(hidden)]
    #[inline(always)]
    pub fn grow_strided(&mut self, shape: &[usize], steps: &[isize], shift: u32) -> Option<usize> {
        if shape.len() > FEW || steps.len() != shape.len() {
            return None;
        }
        let (mut count, mut below, mut end, mut is_row_major) = (1_isize, 0, 1_isize, true);
        for axis in (0..shape.len()).rev() {
            let (len, stride) = (shape[axis] as isize, steps[axis] >> shift);
            (self.shape[axis % FEW], self.strides[axis % FEW]) = (len as usize, stride);
            if len <= 0 {
                return None;
            }
            is_row_major &= (len == 1) | (stride == count);
            let far = (len - 1).checked_mul(stride.checked_abs()?)?;
            (count, end) = (count.checked_mul(len)?, end.checked_add(far)?);
            below += if stride < 0 { far } else { 0 };
        }
        (self.len, self.offset) = (count as usize, below as usize);
        (self.ndim, self.is_row_major) = (shape.len() as u8, is_row_major);
        (count < isize::MAX).then_some(end as usize)
    }

    /// The dense layout whose first axis varies fastest.
    #[inline(always)]
    pub fn column_major(shape: &[usize]) -> Result<Self> {
        let len = Self::count(shape)?;
        let step = |axes: &[usize]| axes.iter().map(|&len| len.max(1) as isize).product();
        Ok(match *shape {
            [rows, columns] => Self::unchecked(&[rows, columns], &[1, step(&[rows])], 0, len),
            [a, b, c] => Self::unchecked(&[a, b, c], &[1, step(&[a]), step(&[a, b])], 0, len),
            _ => {
                let strides: Strides = (0..shape.len()).map(|axis| step(&shape[..axis])).collect();
                Self::unchecked(shape, &strides, 0, len)
            }
        })
    }

    fn deep_row_major(shape: &[usize], len: usize) -> Self {
        Self::unchecked(shape, &row_major_strides(shape), 0, len)
    }

    /// Checks a layout whose offset is the one given, or else the lowest that will do.
    #[inline(always)]
    fn placed(shape: &[usize], strides: &[isize], offset: Option<usize>) -> Result<Self> {
        let len = Self::count(shape)?;
        let (below, above) = if len == 0 { (0, 0) } else { reach(shape, strides) };
        let offset = offset.unwrap_or(below);
        if strides.len() != shape.len()
            || offset < below
            || offset.saturating_add(above) >= isize::MAX as usize
        {
            return Err(misplaced(shape, strides, offset));
        }
        Ok(Self::unchecked(shape, strides, offset, len))
    }

    #[inline(always)]
    fn unchecked(shape: &[usize], strides: &[isize], offset: usize, len: usize) -> Self {
        Self {
            is_row_major: len == 0 || is_dense(shape, strides),
            shape: first_few(shape),
            strides: first_few(strides),
            offset,
            len,
            ndim: shape.len() as u8,
            many: (shape.len() > FEW).then(|| boxed(shape, strides)),
        }
    }

    /// The number of elements of `shape`, if an array may have that shape.
    #[inline(always)]
    pub fn count(shape: &[usize]) -> Result<usize> {
        let (mut bound, mut is_empty) = (1_usize, false);
        for &len in shape {
            (bound, is_empty) = (bound.saturating_mul(len.max(1)), is_empty | (len == 0));
        }
        if shape.len() > Self::MAX_DIMS || bound >= isize::MAX as usize {
            return Err(too_large(shape));
        }
        Ok(if is_empty { 0 } else { bound })
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> &[usize] {
        self.many.as_ref().map_or(&self.shape[..self.ndim().min(FEW)], |many| &many.0)
    }

    /// The step along each axis, in elements.
    #[inline(always)]
    pub fn strides(&self) -> &[isize] {
        self.many.as_ref().map_or(&self.strides[..self.ndim().min(FEW)], |many| &many.1)
    }

    /// The position of the element at index 0.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.ndim.into()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The smallest range of positions that holds every element.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return 0..0;
        }
        let (below, above) = match self.is_row_major {
            true => (0, self.len - 1),
            false => reach(self.shape(), self.strides()),
        };
        self.offset - below..self.offset + above + 1
    }

    /// Whether the elements fill [`span`](Self::span) in row-major order.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.is_row_major
    }

    /// Whether the elements fill [`span`](Self::span) in some order of the axes, forwards or back.
    #[inline]
    pub(crate) fn is_packed(&self) -> bool {
        let (axes, mut filled) = (self.shape().iter().zip(self.strides()), 1);
        while filled < self.len {
            match axes.clone().find(|&(&len, stride)| len > 1 && stride.unsigned_abs() == filled) {
                Some((len, _)) => filled *= len,
                None => return false,
            }
        }
        true
    }

    /// Each element's position, in row-major order.
    pub fn offsets(&self) -> Offsets<'_> {
        Offsets::new(self.shape(), self.strides(), self.offset, 0..self.len)
    }
}

/// Whether `strides` put the elements of `shape` side by side in row-major order.
///
/// They go with its axes from the last back, and there may be more of them.
#[inline(always)]
pub(crate) fn is_dense(shape: &[usize], strides: &[isize]) -> bool {
    let (mut dense, mut expected) = (true, 1);
    for (&len, &stride) in shape.iter().rev().zip(strides.iter().rev()) {
        dense &= len == 1 || stride == expected;
        expected *= len as isize;
    }
    dense
}

/// The strides that put the elements of `shape` side by side in row-major order.
pub(crate) fn row_major_strides(shape: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(1, shape.len());
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
    }
    strides
}

/// How far below and above the first element the others lie, in an array that has elements.
#[inline(always)]
fn reach(shape: &[usize], strides: &[isize]) -> (usize, usize) {
    let (mut below, mut above) = (0_usize, 0_usize);
    for (&len, &stride) in shape.iter().zip(strides) {
        let far = (len - 1).saturating_mul(stride.unsigned_abs());
        if stride < 0 {
            below = below.saturating_add(far);
        } else {
            above = above.saturating_add(far);
        }
    }
    (below, above)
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
