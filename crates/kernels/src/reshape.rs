//! New layouts over the same memory: indexing, transposing, reshaping and broadcasting.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use quernel_queue::{Fault, Result};

use crate::{Dims, Layout, Strides};

/// What to take along one axis, as in NumPy's basic indexing. Negative positions count from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    /// One position; the axis goes.
    At(isize),
    /// Python's `start:stop:step`, clipped to the axis.
    Range {
        /// The first position, or the end that the step starts from.
        start: Option<isize>,
        /// The position to stop before, or none to run to the end.
        stop: Option<isize>,
        /// The step, which is not zero.
        step: isize,
    },
    /// A new axis of length 1.
    NewAxis,
    /// The whole of every axis that is not otherwise indexed.
    Ellipsis,
}

impl Slice {
    /// A whole axis by this step: `Slice::step(-1)` reverses it.
    pub const fn step(step: isize) -> Self {
        Self::Range { start: None, stop: None, step }
    }
}

impl From<isize> for Slice {
    fn from(position: isize) -> Self {
        Self::At(position)
    }
}

macro_rules! slices_from {
    ($($ty:ty: |$range:pat_param| $start:expr, $stop:expr;)*) => {$(
        impl From<$ty> for Slice {
            fn from($range: $ty) -> Self {
                Self::Range { start: $start, stop: $stop, step: 1 }
            }
        }
    )*};
}

slices_from! {
    Range<isize>: |range| Some(range.start), Some(range.end);
    RangeFrom<isize>: |range| Some(range.start), None;
    RangeTo<isize>: |range| None, Some(range.end);
    RangeFull: |_| None, None;
}

/// `position` counted from the start of `len` places, if it is one of them.
#[inline]
pub fn wrap_index(position: isize, len: usize) -> Option<usize> {
    let from_start =
        if position < 0 { len.checked_add_signed(position) } else { Some(position as usize) };
    from_start.filter(|&position| position < len)
}

/// The axis that `axis` names among `ndim`, blaming the argument `name` if there is none.
#[inline]
pub fn wrap_axis(name: &'static str, axis: isize, ndim: usize) -> Result<usize> {
    wrap_index(axis, ndim).ok_or_else(|| {
        Fault::Axis.of(name, format!("axis {axis} is out of bounds for array of dimension {ndim}"))
    })
}

/// The shape that both shapes broadcast to, blaming the argument `name` for the second.
pub fn broadcast_shapes(name: &'static str, a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(Fault::Shape
                .of(name, format!("shapes {a:?} and {b:?} cannot be broadcast together")));
        }
    }
    Ok(shape)
}

/// The first position and the count that `start:stop:step` picks among `len`.
fn clip(start: Option<isize>, stop: Option<isize>, step: isize, len: isize) -> (isize, usize) {
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let place =
        |position: isize| if position < 0 { position + len } else { position }.clamp(low, high);
    let (from, to) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(from, place), stop.map_or(to, place));
    let distance = ((stop - start) * step.signum()).max(0) as usize;
    (start, distance.div_ceil(step.unsigned_abs()))
}

impl Layout {
    /// The part that `slices` picks. Axes past the last slice are kept whole.
    pub fn slice(&self, slices: &[Slice]) -> Result<Self> {
        let indexed = slices
            .iter()
            .filter(|slice| matches!(slice, Slice::At(_) | Slice::Range { .. }))
            .count();
        let Some(unindexed) = self.ndim().checked_sub(indexed) else {
            let cause = format!("too many indices: {indexed} for {} dimensions", self.ndim());
            return Err(Fault::OutOfRange.of("index", cause));
        };
        if slices.iter().filter(|&&slice| slice == Slice::Ellipsis).count() > 1 {
            return Err(Fault::OutOfRange.of("index", "only one ellipsis is allowed"));
        }
        let mut axes = self.shape().iter().copied().zip(self.strides().iter().copied()).enumerate();
        let mut kept: Vec<(usize, isize)> = Vec::new();
        let mut offset = self.offset();
        for &slice in slices {
            let (axis, (len, stride)) = match slice {
                Slice::NewAxis => {
                    kept.push((1, 0));
                    continue;
                }
                Slice::Ellipsis => {
                    kept.extend(axes.by_ref().take(unindexed).map(|(_, axis)| axis));
                    continue;
                }
                _ => axes.next().expect("the indices were counted"),
            };
            let first = match slice {
                Slice::Range { step: 0, .. } => {
                    return Err(Fault::Value.of("index", "the step is zero"));
                }
                Slice::Range { start, stop, step } => {
                    let (first, count) = clip(start, stop, step, len as isize);
                    kept.push((count, if count > 1 { stride.wrapping_mul(step) } else { stride }));
                    first
                }
                Slice::At(position) => wrap_index(position, len).ok_or_else(|| {
                    let cause =
                        format!("{position} is out of bounds for axis {axis} with size {len}");
                    Fault::OutOfRange.of("index", cause)
                })? as isize,
                Slice::NewAxis | Slice::Ellipsis => 0,
            };
            offset = offset.wrapping_add_signed(first.wrapping_mul(stride));
        }
        let (shape, strides): (Dims, Strides) =
            kept.into_iter().chain(axes.map(|(_, axis)| axis)).unzip();
        Self::new(&shape, &strides, if shape.contains(&0) { 0 } else { offset })
    }

    /// The axes in reverse order.
    pub fn transposed(&self) -> Self {
        self.with_axes((0..self.ndim()).rev())
    }

    /// The axes in the order `axes`, which names each once.
    pub fn permuted(&self, axes: &[isize]) -> Result<Self> {
        let order: Dims =
            axes.iter().map(|&axis| wrap_axis("axes", axis, self.ndim())).collect::<Result<_>>()?;
        if order.len() != self.ndim() || !(0..self.ndim()).all(|axis| order.contains(&axis)) {
            return Err(Fault::Value
                .of("axes", format!("{axes:?} does not name each of {} axes once", self.ndim())));
        }
        Ok(self.with_axes(order))
    }

    fn with_axes(&self, order: impl IntoIterator<Item = usize>) -> Self {
        let (mut shape, mut strides) = (Dims::new(), Strides::new());
        for axis in order {
            shape.push(self.shape()[axis]);
            strides.push(self.strides()[axis]);
        }
        Self::new(&shape, &strides, self.offset()).expect("reordering axes moves no element")
    }

    /// Repeated to fill `shape`, blaming the argument `name` if it does not go.
    pub fn broadcast(&self, name: &'static str, shape: &[usize]) -> Result<Self> {
        if broadcast_shapes(name, self.shape(), shape)?.as_slice() != shape {
            let cause = format!("shape {:?} cannot be broadcast to {shape:?}", self.shape());
            return Err(Fault::Shape.of(name, cause));
        }
        let mut strides = Strides::from_elem(0, shape.len() - self.ndim());
        strides.extend(
            self.shape()
                .iter()
                .zip(self.strides())
                .map(|(&len, &stride)| if len == 1 { 0 } else { stride }),
        );
        Self::new(shape, &strides, self.offset())
    }

    /// The same elements in row-major order under `shape`, or `None` if that takes a copy.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Option<Self>> {
        if Self::count(shape)? != self.len() {
            return Err(Fault::Shape
                .of("shape", format!("cannot reshape {} elements into {shape:?}", self.len())));
        }
        if self.is_empty() {
            return Self::row_major(shape).map(Some);
        }
        // From the last axis on, each new axis is cut from a run of old axes with one even stride.
        let mut old = self.shape().iter().zip(self.strides()).rev().filter(|&(&len, _)| len != 1);
        let mut strides = Strides::from_elem(0, shape.len());
        let (mut left, mut stride) = (1, 1);
        for (&len, new_stride) in shape.iter().zip(&mut strides).rev() {
            while left % len != 0 {
                match old.next() {
                    Some((&more, &next)) if left == 1 => (left, stride) = (more, next),
                    Some((&more, &next)) if stride.checked_mul(left as isize) == Some(next) => {
                        left *= more
                    }
                    _ => return Ok(None),
                }
            }
            *new_stride = stride;
            (left, stride) = (left / len, stride.wrapping_mul(len as isize));
        }
        Self::new(shape, &strides, self.offset()).map(Some)
    }

    /// Whether no two indices name one element, so that each can be written.
    ///
    /// This asks that each stride clears all smaller ones, which slicing and transposing preserve.
    pub fn is_distinct(&self) -> bool {
        let axes = self.strides().iter().zip(self.shape()).filter(|&(_, &len)| len > 1);
        let mut axes: smallvec::SmallVec<[_; 4]> =
            axes.map(|(stride, &len)| (stride.unsigned_abs(), len)).collect();
        axes.sort_unstable();
        let clears = |reach: usize, &(stride, len): &(usize, usize)| {
            (stride > reach).then(|| reach + stride * (len - 1))
        };
        self.is_empty() || axes.iter().try_fold(0, clears).is_some()
    }
}
