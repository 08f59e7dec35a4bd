//! The positions that a small reduction visits, found with no plan.

use super::Axes;
use crate::Layout;

/// The kept or the reduced positions, in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub len: usize,
    pub step: isize,
    /// Whether `step` leads from each to the next.
    pub is_even: bool,
    is_reduced: bool,
}

impl Line {
    /// The kept positions, and the reduced.
    #[inline(always)]
    pub fn both(layout: &Layout, axes: Axes) -> (Self, Self) {
        let mut kept = Self { len: 1, step: 1, is_even: true, is_reduced: false };
        let mut reduced = Self { is_reduced: true, ..kept };
        for (axis, (&len, &stride)) in layout.shape().iter().zip(layout.strides()).enumerate() {
            let extended = |line: Self| Self {
                len: line.len * len,
                step: stride,
                is_even: line.len == 1
                    || line.is_even && line.step == stride.wrapping_mul(len as isize),
                ..line
            };
            match (len, axes.contains(axis)) {
                (1, _) => {}
                (_, true) => reduced = extended(reduced),
                (_, false) => kept = extended(kept),
            }
        }
        (kept, reduced)
    }

    #[inline(always)]
    pub fn is_dense(self) -> bool {
        self.is_even && self.step == 1
    }

    /// Fills `table` with the positions from `first`, times `scale`.
    #[inline(always)]
    pub fn list(
        self,
        (layout, axes): (&Layout, Axes),
        [first, scale]: [usize; 2],
        table: &mut [usize],
    ) {
        let (mut position, step) = (first * scale, self.step.wrapping_mul(scale as isize));
        table[0] = position;
        if self.is_even {
            for place in table {
                (*place, position) = (position, position.wrapping_add_signed(step));
            }
        } else {
            self.list_uneven(layout, axes, scale, table);
        }
    }

    /// As [`list`](Self::list), given the first position.
    fn list_uneven(self, layout: &Layout, axes: Axes, scale: usize, table: &mut [usize]) {
        let (mut len, all) = (1, layout.shape().iter().zip(layout.strides()).enumerate().rev());
        for (_, (&extent, &stride)) in
            all.filter(|&(axis, _)| axes.contains(axis) == self.is_reduced)
        {
            let step = stride.wrapping_mul(scale as isize);
            for place in len..len * extent {
                table[place] = table[place - len].wrapping_add_signed(step);
            }
            len *= extent;
        }
    }
}
