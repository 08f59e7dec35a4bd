//! The set of axes that a reduction removes.

use quernel_queue::backend::Room;
use quernel_queue::{Fault, Result};

use crate::{Dims, Layout, wrap_axis};

/// Some of an array's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axes(u64);

impl Axes {
    /// Every axis, however many there are.
    pub const ALL: Self = Self(u64::MAX);

    /// Checks `axes` against an array of `ndim` dimensions. Negative ones count from the end.
    #[inline(always)]
    pub fn new(axes: &[isize], ndim: usize) -> Result<Self> {
        axes.iter().try_fold(Self(0), |set, &axis| {
            let index = wrap_axis("axis", axis, ndim.min(Layout::MAX_DIMS))?;
            if set.contains(index) {
                return Err(Fault::Value.of("axis", format!("duplicate value {axis} in {axes:?}")));
            }
            Ok(Self(set.0 | 1 << index))
        })
    }

    /// Whether the axis numbered `axis` is in the set.
    #[inline]
    pub fn contains(self, axis: usize) -> bool {
        axis < Layout::MAX_DIMS && self.0 >> axis & 1 == 1
    }

    /// Whether there is just one.
    pub fn is_single(self) -> bool {
        self.0.is_power_of_two()
    }

    /// The same axes of an array whose `ndim` axes, at least one, are in reverse order.
    pub fn mirrored(self, ndim: usize) -> Self {
        Self(self.0.reverse_bits() >> (Layout::MAX_DIMS - ndim))
    }

    /// The set less the axis numbered `axis`.
    pub(super) fn without(self, axis: usize) -> Self {
        Self(self.0 & !(1 << axis))
    }

    /// The shape that reducing `shape` leaves. With `keepdims`, reduced axes stay with length 1.
    #[inline(always)]
    pub fn result_shape(self, shape: &[usize], keepdims: bool) -> Dims {
        self.with_result_shape(shape, keepdims, Dims::from_slice)
    }

    /// Hands [`result_shape`](Self::result_shape) to `then`, without moving it.
    #[inline(always)]
    pub fn with_result_shape<R>(
        self,
        shape: &[usize],
        keepdims: bool,
        then: impl FnOnce(&[usize]) -> R,
    ) -> R {
        let (mut room, mut ndim) = (Room::<usize, { Layout::MAX_DIMS }>::default(), 0);
        let result = room.stale();
        for (axis, &len) in shape.iter().enumerate() {
            let is_kept = !self.contains(axis);
            result[ndim] = if is_kept { len } else { 1 };
            ndim += usize::from(is_kept || keepdims);
        }
        then(&result[..ndim])
    }

    /// How many elements of `shape` go into each result.
    #[inline]
    pub fn reduced_len(self, shape: &[usize]) -> usize {
        let reduced = shape.iter().enumerate().filter(|&(axis, _)| self.contains(axis));
        reduced.map(|(_, len)| len).product()
    }
}
