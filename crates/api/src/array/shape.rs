//! Views: other shapes over the same memory.

use quernel_kernels::{Dims, Layout, Slice};

use super::Array;
use crate::{Fault, Result};

/// A list of [`Slice`]s from positions, ranges and slices: `array.slice(s![1.., -1, Slice::step(2)])`.
#[macro_export]
macro_rules! s {
    ($($slice:expr),* $(,)?) => {
        &[$({
            #[allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the back")]
            let slice = $crate::Slice::from($slice);
            slice
        }),*]
    };
}

impl Array {
    fn with_layout(&self, layout: &Layout) -> Result<Self> {
        Self::from_bytes(&self.queue, &self.memory, self.dtype, layout)
    }

    /// The part that `slices` picks, as in NumPy's basic indexing. See [`s!`].
    pub fn slice(&self, slices: &[Slice]) -> Result<Self> {
        self.with_layout(&self.layout.slice(slices)?)
    }

    /// The axes in reverse order.
    #[must_use]
    pub fn transpose(&self) -> Self {
        Self { layout: self.layout.transposed(), ..self.clone() }
    }

    /// The axes in the order `axes`.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        self.with_layout(&self.layout.permuted(axes)?)
    }

    /// Repeated to fill `shape`. Repeated elements cannot be written.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        self.with_layout(&self.layout.broadcast("shape", shape)?)
    }

    /// The elements in row-major order under `shape`, in which one length may be -1 for "the rest".
    ///
    /// This is a view where strides can describe it, and otherwise a copy.
    pub fn reshape(&self, shape: &[isize]) -> Result<Self> {
        let mut lengths: Dims = shape.iter().map(|len| len.unsigned_abs()).collect();
        let known = Layout::count(&lengths)?;
        let mut open = shape.iter().enumerate().filter(|&(_, &len)| len < 0);
        match (open.next(), open.next()) {
            (None, _) => {}
            (Some((axis, -1)), None) if known > 0 && self.len().is_multiple_of(known) => {
                lengths[axis] = self.len() / known
            }
            _ => {
                return Err(Fault::Shape.of(
                    "shape",
                    format!("cannot reshape {} elements into {shape:?}", self.len()),
                ));
            }
        }
        match self.layout.reshaped(&lengths)? {
            Some(layout) => self.with_layout(&layout),
            None => self.copy()?.with_layout(&Layout::row_major(&lengths)?),
        }
    }
}
