//! Elementwise functions and indexing by arrays, with NumPy's broadcasting and promotion.

mod indexing;
mod math;
mod operators;
mod selecting;

use std::borrow::Cow;

pub use indexing::*;
pub use math::*;
use quernel_kernels::broadcast_shapes;
use quernel_kernels::map::{self, Arithmetic, Dest, Op};
pub use selecting::*;

use crate::call::{Input, Output, Request};
use crate::dtype::with_dtype;
use crate::{Cx, DType, Layout, Result};

/// Declares a result of `dtype` in the shape that all the inputs given broadcast to.
fn broadcast_output(request: &mut Request<'_>, dtype: DType) -> Result<()> {
    ordered_output(request, dtype, &common_shape(request)?)
}

/// Declares a result that is column-major if the inputs are, as NumPy's is, which saves a transpose.
fn ordered_output(request: &mut Request<'_>, dtype: DType, shape: &[usize]) -> Result<()> {
    request.allow_wrapping();
    let order = |position| runs_down(request.optional(position)?.layout);
    let is_row_major =
        |position| request.optional(position).is_none_or(|input| input.layout.is_row_major());
    match !(0..3).all(is_row_major) && (0..3).filter_map(order).min() == Some(true) {
        true => request.output_by_columns(dtype, shape),
        false => request.output(dtype, shape),
    }
}

/// Whether the first axis is the fastest. A layout that varies along a single axis has no say.
#[inline]
pub(super) fn runs_down(layout: &Layout) -> Option<bool> {
    let axes = layout.shape().iter().zip(layout.strides());
    let mut steps = axes
        .filter(|&(&len, &stride)| len > 1 && stride != 0)
        .map(|(_, stride)| stride.unsigned_abs());
    let first = steps.next()?;
    Some(first < steps.min()?)
}

#[inline(always)]
fn common_shape<'a>(request: &Request<'a>) -> Result<Cow<'a, [usize]>> {
    let mut shape = Cow::Borrowed(request.input(0)?.shape());
    for input in (1..3).filter_map(|position| request.optional(position)) {
        let own = input.shape();
        // Most calls have one shape, or one that ends with the other.
        let ends = |long: &[usize], short: &[usize]| {
            long.len() >= short.len()
                && long.iter().rev().zip(short.iter().rev()).all(|(a, b)| a == b)
        };
        if !ends(&shape, own) {
            shape = match ends(own, &shape) {
                true => own.into(),
                false => broadcast_shapes(input.name, &shape, own)?.into_vec().into(),
            };
        }
    }
    Ok(shape)
}

#[inline(always)]
fn dest<'a>(output: &'a mut Output<'_>) -> Dest<'a> {
    let size = output.dtype().size();
    let (bytes, layout) = output.untyped();
    Dest::of_size(bytes, size, layout)
}

/// Stores `op` of the inputs, converted to `working`.
fn apply(cx: &Cx<'_>, op: Op, working: DType, inputs: &[Input<'_>], dest: Dest<'_>) -> Result<()> {
    fn typed<W: Arithmetic>(
        cx: &Cx<'_>,
        op: Op,
        inputs: &[Input<'_>],
        dest: Dest<'_>,
    ) -> Result<()> {
        let sources: &[_] = match inputs {
            [] => &[],
            [x] => &[x.source::<W>()],
            [a, b] => &[a.source(), b.source()],
            [a, b, c, ..] => &[a.source(), b.source(), c.source()],
        };
        map::apply(cx, op, sources, dest)
    }
    with_dtype!(working, W => typed::<W>(cx, op, inputs, dest))
}
