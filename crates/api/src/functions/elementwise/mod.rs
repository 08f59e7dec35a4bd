//! Elementwise functions and indexing by arrays, with NumPy's broadcasting and promotion.

mod indexing;
mod math;
mod operators;
mod selecting;

pub use indexing::*;
pub use math::*;
use quernel_kernels::map::{self, Arithmetic, Dest, Op};
use quernel_kernels::{Dims, broadcast_shapes};
pub use selecting::*;
use smallvec::SmallVec;

use crate::call::{Input, Output, Request};
use crate::dtype::with_dtype;
use crate::{Cx, DType, Result};

/// Declares a result of `dtype` in the shape that all the inputs given broadcast to.
fn broadcast_output(request: &mut Request<'_>, dtype: DType) -> Result<()> {
    ordered_output(request, dtype, &common_shape(request)?)
}

/// Declares a result that is column-major if the inputs are, as NumPy's is, which saves a transpose.
fn ordered_output(request: &mut Request<'_>, dtype: DType, shape: &[usize]) -> Result<()> {
    request.allow_wrapping();
    // Whether an input's first axis is its fastest. One that varies along a single axis has no say.
    let runs_down = |position| {
        let layout = request.optional(position)?.layout;
        let axes = layout.shape().iter().zip(layout.strides());
        let mut steps = axes
            .filter(|&(&len, &stride)| len > 1 && stride != 0)
            .map(|(_, stride)| stride.unsigned_abs());
        let first = steps.next()?;
        Some(first < steps.min()?)
    };
    match shape.len() > 1 && (0..3).filter_map(runs_down).min() == Some(true) {
        true => request.output_by_columns(dtype, shape),
        false => request.output(dtype, shape),
    }
}

fn common_shape(request: &Request<'_>) -> Result<Dims> {
    let mut shape = Dims::from_slice(request.input(0)?.shape());
    for input in (1..3).filter_map(|position| request.optional(position)) {
        if input.shape() != shape.as_slice() {
            shape = broadcast_shapes(input.name, &shape, input.shape())?;
        }
    }
    Ok(shape)
}

fn dest<'a>(output: &'a mut Output<'_>) -> Dest<'a> {
    with_dtype!(output.dtype(), T => {
        let (data, layout) = output.parts::<T>();
        Dest::new(data, layout)
    })
}

/// Stores `op` of the inputs, converted to `working`.
fn apply(cx: &Cx<'_>, op: Op, working: DType, inputs: &[Input<'_>], dest: Dest<'_>) -> Result<()> {
    fn typed<W: Arithmetic>(
        cx: &Cx<'_>,
        op: Op,
        inputs: &[Input<'_>],
        dest: Dest<'_>,
    ) -> Result<()> {
        let mut sources = SmallVec::<[_; 3]>::new();
        inputs.iter().for_each(|input| sources.push(input.source::<W>()));
        map::apply(cx, op, &sources, dest)
    }
    with_dtype!(working, W => typed::<W>(cx, op, inputs, dest))
}
