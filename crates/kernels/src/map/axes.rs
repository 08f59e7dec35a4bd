//! The axes of a map, in the order of its destination's memory and as few as they can be.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::Layout;
use crate::view::Untyped;

/// The most inputs that a map has.
pub const MAX_INPUTS: usize = 3;
/// The destination is operand 0, and the inputs follow.
pub const OPERANDS: usize = MAX_INPUTS + 1;

/// A tile of the widest operand. A few of these share the L1 cache.
pub const TILE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    /// Each operand's stride.
    pub steps: [isize; OPERANDS],
}

#[derive(Default)]
pub struct Axes {
    /// Where each operand holds its first element.
    pub starts: [usize; OPERANDS],
    /// At least one. The destination's positions rise in their row-major order.
    pub list: SmallVec<[Axis; 4]>,
    /// The size of the widest element that is read or written.
    pub widest: usize,
}

impl Axes {
    /// Takes the axes of `dest`, which has elements of `size` bytes and is not empty. The inputs broadcast to it.
    #[inline(always)]
    pub fn fill(&mut self, dest: &Layout, size: usize, inputs: &[&Untyped<'_>]) {
        let Self { starts, list, widest } = self;
        (starts[0], *widest) = (dest.offset(), size);
        list.extend(
            dest.shape()
                .iter()
                .zip(dest.strides())
                .map(|(&len, &stride)| Axis { len, steps: [stride, 0, 0, 0] }),
        );
        let all = &mut list[..];
        for (input, operand) in inputs.iter().zip(1..OPERANDS) {
            let layout = input.layout;
            (starts[operand], *widest) =
                (layout.offset(), input.stored.max(input.working).max(*widest));
            let own = all.len() - layout.ndim();
            for ((axis, &len), &stride) in
                all[own..].iter_mut().zip(layout.shape()).zip(layout.strides())
            {
                axis.steps[operand] = if len > 1 { stride } else { 0 };
            }
        }
        if !dest.is_row_major() {
            for axis in all.iter_mut().filter(|axis| axis.len > 1 && axis.steps[0] < 0) {
                for (start, step) in starts.iter_mut().zip(&mut axis.steps) {
                    *start = start.wrapping_add_signed((axis.len - 1) as isize * *step);
                    *step = -*step;
                }
            }
            all.sort_unstable_by_key(|axis| Reverse(axis.steps[0]));
        }
        let mut kept = 0;
        for next in 0..all.len() {
            let axis = all[next];
            match all[..kept].last_mut() {
                _ if axis.len == 1 => {}
                Some(outer) if (0..OPERANDS).all(|operand| axis.leads_to(outer, operand)) => {
                    *outer = Axis { len: outer.len * axis.len, ..axis };
                }
                _ => (all[kept], kept) = (axis, kept + 1),
            }
        }
        list.truncate(kept);
        if kept == 0 {
            list.push(Axis { len: 1, steps: [1; OPERANDS] });
        }
    }

    /// The axis along which an operand's elements lie closest, if they lie further apart along the last.
    #[inline]
    pub fn closer_axis(&self, operand: usize) -> Option<usize> {
        let steps = self.list.iter().map(|axis| axis.steps[operand].unsigned_abs());
        let mut moving = steps.enumerate().rev().filter(|&(_, step)| step != 0);
        let (_, last) = moving.next()?;
        moving.min_by_key(|&(_, step)| step).filter(|&(_, step)| step < last).map(|(axis, _)| axis)
    }

    /// The axis, if not the last, along which some input is best read, where that takes several tiles.
    #[inline]
    pub fn across(&self) -> Option<usize> {
        let spans_tiles = |&axis: &usize| {
            self.list[axis..].iter().map(|axis| axis.len).product::<usize>() > self.tile()
        };
        (1..OPERANDS).find_map(|operand| self.closer_axis(operand).filter(spans_tiles))
    }

    /// The elements in a tile.
    #[inline]
    pub fn tile(&self) -> usize {
        TILE_BYTES >> self.widest.ilog2()
    }
}

impl Axis {
    /// Whether a step along `outer` takes an operand on from where this axis ends.
    #[inline(always)]
    pub fn leads_to(&self, outer: &Self, operand: usize) -> bool {
        outer.steps[operand] == self.steps[operand].wrapping_mul(self.len as isize)
    }
}
