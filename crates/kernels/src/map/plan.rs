//! The order in which a map visits its elements, and how it is cut into tasks and tiles.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use crate::{Dims, Layout, Strides};

/// The most inputs that a map has.
pub const MAX_INPUTS: usize = 3;
/// The destination is operand 0, and the inputs follow.
const OPERANDS: usize = MAX_INPUTS + 1;

/// A tile of the widest operand. A few of these share the L1 cache.
pub const TILE_BYTES: usize = 8 << 10;
/// A transposing tile, which is larger so that both sides are streamed in long runs.
const TRANSPOSING_TILE_BYTES: usize = 128 << 10;
/// How far a transposing tile reaches along the input's dense axis: the lesser of these.
const ACROSS_BYTES: usize = 1024;
const ACROSS_ELEMENTS: usize = 256;
/// A task of the widest operand.
pub const TASK_BYTES: usize = 256 << 10;
/// Up to this size a transposing task takes whole rows, so that it can write them in place.
const BAND_BYTES: usize = 4 << 20;

/// A box of indices.
#[derive(Clone)]
pub struct Block {
    /// Where each operand holds its first element.
    pub starts: [usize; OPERANDS],
    /// Its length along each axis.
    pub shape: Dims,
}

impl Block {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// How many pieces of shape `step` cover it.
    pub fn count(&self, step: &[usize]) -> usize {
        self.shape.iter().zip(step).map(|(len, &step)| len.div_ceil(step)).product()
    }
}

/// Axes in which the destination's positions rise in row-major order.
pub struct Plan {
    pub whole: Block,
    pub strides: [Strides; OPERANDS],
    pub task: Dims,
    pub tile: Dims,
    /// The axis, if not the last, along which some input is best read.
    pub across: Option<usize>,
    /// `across`, if several inputs are, so that transposing their result instead is less work.
    pub shared_across: Option<usize>,
}

impl Plan {
    /// Plans for non-empty operands that broadcast to the first, whose widest element has `size` bytes.
    pub fn new<'a>(layouts: impl Iterator<Item = &'a Layout>, size: usize) -> Self {
        let (whole, strides) = merged_axes(&layouts.collect::<SmallVec<[_; OPERANDS]>>());
        let shape = &whole.shape;
        let across = strides[1..].iter().find_map(|strides| {
            let spans_tiles =
                |&axis: &usize| shape[axis..].iter().product::<usize>() > TILE_BYTES / size;
            closer_axis(shape, strides).filter(spans_tiles)
        });
        let mut tile = Dims::from_elem(1, shape.len());
        if let Some(axis) = across {
            let elements = TRANSPOSING_TILE_BYTES / size;
            tile[axis] = shape[axis].min(ACROSS_ELEMENTS).min(ACROSS_BYTES / size);
            grow(&mut tile, shape, elements);
        } else {
            grow(&mut tile, shape, TILE_BYTES / size);
        }
        let mut task = tile.clone();
        if let Some(axis) = across {
            let band = tile[axis] * shape[axis + 1..].iter().product::<usize>();
            if band <= (BAND_BYTES / size).min(whole.len() / 8) {
                task[axis + 1..].copy_from_slice(&shape[axis + 1..]);
            }
        }
        grow(&mut task, shape, TASK_BYTES / size);
        let sharing = strides[1..].iter().filter(|strides| closer_axis(shape, strides) == across);
        let shared_across = across.filter(|_| sharing.count() > 1);
        Self { whole, strides, task, tile, across, shared_across }
    }

    /// Piece `number`, in row-major order, of `block` cut into pieces of shape `step`.
    pub fn piece(&self, block: &Block, step: &[usize], mut number: usize) -> Block {
        let mut piece = block.clone();
        for (axis, (len, &step)) in piece.shape.iter_mut().zip(step).enumerate().rev() {
            if *len > step {
                let count = len.div_ceil(step);
                let first = number % count * step;
                (*len, number) = (step.min(*len - first), number / count);
                for (start, strides) in piece.starts.iter_mut().zip(&self.strides) {
                    *start = start.wrapping_add_signed(first as isize * strides[axis]);
                }
            }
        }
        piece
    }

    /// The positions of the destination that a block of `shape` spans from `start`.
    pub fn dest_span(&self, start: usize, shape: &[usize]) -> Range<usize> {
        let steps = shape.iter().rev().zip(self.strides[0].iter().rev());
        start..start + steps.map(|(len, &stride)| (len - 1) * stride as usize).sum::<usize>() + 1
    }
}

/// Sorts the axes by the first layout's strides, makes those positive, and joins what can be joined.
fn merged_axes(layouts: &[&Layout]) -> (Block, [Strides; OPERANDS]) {
    let dest = layouts[0];
    let mut order: Dims = (0..dest.ndim()).filter(|&axis| dest.shape()[axis] > 1).collect();
    order.sort_unstable_by_key(|&axis| Reverse(dest.strides()[axis].unsigned_abs()));
    let mut starts = std::array::from_fn(|i| layouts.get(i).map_or(0, |layout| layout.offset()));
    let mut shape = Dims::new();
    let mut strides: [Strides; OPERANDS] = Default::default();
    for axis in order {
        let len = dest.shape()[axis];
        let mut steps: [isize; OPERANDS] = std::array::from_fn(|i| {
            layouts.get(i).map_or(0, |layout| step(layout, dest.ndim() - axis))
        });
        if steps[0] < 0 {
            for (start, step) in starts.iter_mut().zip(&mut steps) {
                *start = start.wrapping_add_signed((len - 1) as isize * *step);
                *step = -*step;
            }
        }
        let continues = |(outer, step): (&Strides, isize)| {
            outer.last() == Some(&step.wrapping_mul(len as isize))
        };
        if strides.iter().zip(steps).all(continues) {
            *shape.last_mut().expect("there is an outer axis") *= len;
            strides.iter_mut().for_each(|strides| _ = strides.pop());
        } else {
            shape.push(len);
        }
        strides.iter_mut().zip(steps).for_each(|(strides, step)| strides.push(step));
    }
    (Block { starts, shape }, strides)
}

/// The stride of the axis `back` places from the end, once `layout` is broadcast.
fn step(layout: &Layout, back: usize) -> isize {
    let axis = layout.ndim().checked_sub(back).filter(|&axis| layout.shape()[axis] > 1);
    axis.map_or(0, |axis| layout.strides()[axis])
}

/// The axis along which elements lie closest, if they lie further apart along the last.
fn closer_axis(shape: &[usize], strides: &[isize]) -> Option<usize> {
    let moving = || (0..shape.len()).filter(|&axis| strides[axis] != 0);
    let closest = moving().rev().min_by_key(|&axis| strides[axis].unsigned_abs())?;
    (Some(closest) != moving().next_back()).then_some(closest)
}

/// Enlarges `piece` by whole multiples, from the last axis on, to about `elements`.
fn grow(piece: &mut [usize], shape: &[usize], elements: usize) {
    for axis in (0..shape.len()).rev() {
        let factor = (elements / piece.iter().product::<usize>()).max(1);
        piece[axis] = shape[axis].min(piece[axis] * factor);
        if piece[axis] < shape[axis] {
            return;
        }
    }
}
