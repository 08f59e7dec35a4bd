//! How a map that transposes, or whose destination has gaps, is cut into boxes: tasks and tiles.

use std::ops::Range;

use super::axes::{Axes, OPERANDS};
use crate::{Dims, Strides};

/// A transposing tile, which is large so that both sides are streamed in long runs.
const TRANSPOSING_TILE_BYTES: usize = 128 << 10;
/// How far a transposing tile reaches along the input's dense axis: the lesser of these.
const ACROSS_BYTES: usize = 1024;
const ACROSS_ELEMENTS: usize = 256;
/// An operand up to this size is in the cache, where a tile a quarter of that size does better.
const CACHED_BYTES: usize = 4 << 20;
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
    pub fn new(axes: &Axes) -> Self {
        let whole =
            Block { starts: axes.starts, shape: axes.list.iter().map(|axis| axis.len).collect() };
        let strides = std::array::from_fn(|i| axes.list.iter().map(|axis| axis.steps[i]).collect());
        let (shape, size, across) = (&whole.shape, axes.widest, axes.across());
        let shrink = if whole.len() <= CACHED_BYTES / size { 4 } else { 1 };
        let mut tile = Dims::from_elem(1, shape.len());
        if across.is_some() && whole.len() <= TRANSPOSING_TILE_BYTES / size {
            tile.clone_from(shape);
        } else if let Some(axis) = across {
            tile[axis] = shape[axis].min(ACROSS_ELEMENTS.min(ACROSS_BYTES / size) / shrink);
            grow(&mut tile, shape, TRANSPOSING_TILE_BYTES / size / shrink);
        } else {
            grow(&mut tile, shape, axes.tile());
        }
        let mut task = tile.clone();
        if let Some(axis) = across {
            let band = tile[axis] * shape[axis + 1..].iter().product::<usize>();
            if band <= (BAND_BYTES / size).min(whole.len() / 8) {
                task[axis + 1..].copy_from_slice(&shape[axis + 1..]);
            }
        }
        grow(&mut task, shape, TASK_BYTES / size / shrink.min(2));
        let sharing = (1..OPERANDS).filter(|&operand| axes.closer_axis(operand) == across);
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
