//! Reading and writing the elements that an array of integers or booleans picks.

use std::ops::Range;

pub use quernel_kernels::map::OutOfBounds;
use quernel_kernels::map::{self, Indices, Selection};
use quernel_kernels::{Dims, Layout, Slice, View, wrap_axis};

use super::{broadcast_output, dest};
use crate::call::{Argument, Input, Output, Request, on_gpu};
use crate::dtype::with_dtype;
use crate::functions::Builtin;
use crate::options::{IndicesOptions, MaskOptions};
use crate::registry::{Params, Signature};
use crate::{Array, Call, Cx, DType, Fault, Function, IntoOperand, Kind, Operand, Result};

const MODES: [(&str, OutOfBounds); 3] =
    [("raise", OutOfBounds::Raise), ("wrap", OutOfBounds::Wrap), ("clip", OutOfBounds::Clip)];

impl Call<'_, IndicesOptions> {
    /// Indexes along this axis, and not the flattened array.
    pub fn axis(self, axis: isize) -> Self {
        self.param("axis", axis)
    }

    /// Chooses what becomes of an index that is out of bounds.
    pub fn mode(self, mode: OutOfBounds) -> Self {
        self.param("mode", MODES[mode as usize].0)
    }
}

impl Call<'_, MaskOptions> {
    /// Has the mask cover the axes from this one on, and not from the first.
    pub fn axis(self, axis: isize) -> Self {
        self.param("axis", axis)
    }
}

/// The elements of `a` at `indices`, as `numpy.take`. A negative index counts from the end.
pub fn take<'a>(
    a: impl IntoOperand<'a>,
    indices: impl IntoOperand<'a>,
) -> Call<'a, IndicesOptions> {
    Call::of(Function::Take).input("a", a).input("indices", indices)
}

pub(crate) const TAKE: Builtin = Builtin {
    signature: Signature {
        name: "take",
        inputs: &["a", "indices"],
        keyed: 1,
        params: &["axis", "mode"],
    },
    result_dtype: |a, _| Some(a),
    body: |request| {
        let (a, indices) = (request.input(0)?, integers(request.input(1)?)?);
        let (axes, mode) = (indexed_axes(request.params(), a.layout.ndim())?, mode(request)?);
        request.output(a.dtype, &replacing(a.shape(), &axes, indices.shape()))?;
        on_gpu!(request, crate::gpu::indexing::take(request, axes, mode));
        request.run(move |cx, inputs, outputs| {
            let (a, indices) = (inputs[0], as_indices(inputs[1], mode));
            with_dtype!(a.dtype, T => map::take::<T>(cx, a.view(), axes.clone(), indices, outputs[0].slice()))
        })
    },
};

/// Writes `value` to the elements of `target` that [`take`] would read: `target[indices] = value`.
///
/// Where an index repeats, the last value stays.
pub fn assign_at<'a>(
    target: &'a Array,
    indices: impl IntoOperand<'a>,
    value: impl IntoOperand<'a>,
) -> Call<'a, IndicesOptions> {
    Call::of(Function::AssignAt)
        .input("value", fitting(value, target))
        .input("indices", indices)
        .out(target)
}

pub(crate) const ASSIGN_AT: Builtin = Builtin {
    signature: Signature {
        name: "assign_at",
        inputs: &["value", "indices"],
        keyed: 1,
        params: &["axis", "mode"],
    },
    result_dtype: |value, _| Some(value),
    body: |request| {
        let (value, indices) = (request.input(0)?, integers(request.input(1)?)?);
        let (_, shape) = request.target(false)?;
        let (axes, mode) = (indexed_axes(request.params(), shape.len())?, mode(request)?);
        let layout = assigned_layout(value.layout, &replacing(&shape, &axes, indices.shape()))?;
        on_gpu!(request, crate::gpu::indexing::assign_at(request, axes, mode, layout));
        request.run(move |cx, inputs, outputs| {
            let (value, indices) = (inputs[0].with_layout(&layout), as_indices(inputs[1], mode));
            put(cx, &mut outputs[0], axes.clone(), indices, value)
        })
    },
};

fn put(
    cx: &Cx<'_>,
    target: &mut Output<'_>,
    axes: Range<usize>,
    indices: Indices<'_>,
    value: Input<'_>,
) -> Result<()> {
    with_dtype!(target.dtype(), T => map::put::<T>(cx, dest(target), axes, indices, value.source()))
}

/// The parts of `a` where `mask` is non-zero, along one axis: `a[mask]`.
///
/// The mask has the shape of the first axes of `a`. The result's shape depends on its values.
pub fn select_mask<'a>(
    a: impl IntoOperand<'a>,
    mask: impl IntoOperand<'a>,
) -> Call<'a, MaskOptions> {
    Call::of(Function::SelectMask).input("a", a).input("mask", mask)
}

pub(crate) const SELECT_MASK: Builtin = Builtin {
    signature: Signature {
        name: "select_mask",
        inputs: &["a", "mask"],
        keyed: 1,
        params: &["axis"],
    },
    result_dtype: |a, _| Some(a),
    body: |request| {
        let a = request.input(0)?;
        let axes = masked_axes(request, a.shape())?;
        request.unshaped_output(a.dtype);
        on_gpu!(request, crate::gpu::indexing::select_mask(request, axes));
        request.run(move |cx, inputs, outputs| {
            let (a, selection) = (inputs[0], Selection::new(cx, inputs[1].source())?);
            let out = outputs[0].allocate(cx, &replacing(a.layout.shape(), &axes, &[selection.count()]))?;
            with_dtype!(a.dtype, T => selection.compress::<T>(cx, a.view(), axes.start, out.slice()))
        })
    },
};

/// Writes `value` to the parts of `target` that [`select_mask`] would read: `target[mask] = value`.
pub fn assign_mask<'a>(
    target: &'a Array,
    mask: impl IntoOperand<'a>,
    value: impl IntoOperand<'a>,
) -> Call<'a, MaskOptions> {
    Call::of(Function::AssignMask)
        .input("value", fitting(value, target))
        .input("mask", mask)
        .out(target)
}

pub(crate) const ASSIGN_MASK: Builtin = Builtin {
    signature: Signature {
        name: "assign_mask",
        inputs: &["value", "mask"],
        keyed: 1,
        params: &["axis"],
    },
    result_dtype: |value, _| Some(value),
    body: run_assign_mask,
};

fn run_assign_mask(request: &mut Request<'_>) -> Result<()> {
    let (value, mask) = (request.input(0)?.layout, request.input(1)?.layout);
    let (dtype, shape) = request.target(false)?;
    let axes = masked_axes(request, &shape)?;
    let after = shape.len() - axes.end;
    let count = value.shape().iter().rev().nth(after).copied().unwrap_or(1);
    let value = assigned_layout(value, &replacing(&shape, &axes, &[count]))?;
    if count != 1 {
        on_gpu!(request, crate::gpu::indexing::assign_mask(request, axes, value));
        return request.run(move |cx, inputs, outputs| {
            let selection = Selection::new(cx, inputs[1].source())?;
            check_selected(count, selection.count())?;
            let (numbers, layout) = (selection.flat_indices(cx)?, Layout::row_major(&[count])?);
            let indices = Indices::from(View { data: &numbers, layout: &layout });
            put(cx, &mut outputs[0], axes.clone(), indices, inputs[0].with_layout(&value))
        });
    }
    // Every part selected gets the same value, so that and the mask are blended into the target.
    let whole = |count| std::iter::repeat_n(Slice::from(..), count);
    let new = |count| std::iter::repeat_n(Slice::NewAxis, count);
    let value = value.slice(
        &whole(axes.start).chain([Slice::At(0)]).chain(new(axes.len())).collect::<Vec<_>>(),
    )?;
    let mask = mask.slice(&whole(axes.len()).chain(new(after)).collect::<Vec<_>>())?;
    on_gpu!(request, crate::gpu::indexing::blend(request, value, mask));
    request.run(move |cx, inputs, outputs| {
        let (value, mask) = (inputs[0].with_layout(&value), inputs[1].with_layout(&mask).source());
        with_dtype!(dtype, T => map::put_where::<T>(cx, dest(&mut outputs[0]), mask, value.source()))
    })
}

/// Refuses a value of several `parts` unless the mask has `selected` as many.
pub(crate) fn check_selected(parts: usize, selected: usize) -> Result<()> {
    if parts != selected {
        let cause = format!("it has {parts} parts, and the mask selects {selected}");
        return Err(Fault::Shape.of("value", cause));
    }
    Ok(())
}

/// The indices of the non-zero elements of `a`, as `int64`, with one row for each axis.
pub fn nonzero<'a>(a: impl IntoOperand<'a>) -> Call<'a> {
    Call::of(Function::Nonzero).input("a", a)
}

pub(crate) const NONZERO: Builtin = Builtin {
    signature: Signature { name: "nonzero", inputs: &["a"], keyed: 1, params: &[] },
    result_dtype: |_, _| Some(DType::I64),
    body: |request| {
        let ndim = request.input(0)?.layout.ndim();
        if ndim == 0 {
            return Err(Fault::Shape.of("a", "it has no axes to give indices along"));
        }
        request.unshaped_output(DType::I64);
        on_gpu!(request, crate::gpu::indexing::nonzero(request));
        request.run(move |cx, inputs, outputs| {
            let selection = Selection::new(cx, inputs[0].source())?;
            selection.nonzero(cx, outputs[0].allocate(cx, &[ndim, selection.count()])?.slice())
        })
    },
};

/// `outer * size + indices` as `int64`: the flat indices `outer`, extended by an axis of `size`.
///
/// Each of `indices` is checked against `size`, and a negative one counts from the end. This turns
/// indices along several axes into those that [`take`] and [`assign_at`] accept.
pub fn ravel_index<'a>(
    outer: impl IntoOperand<'a>,
    indices: impl IntoOperand<'a>,
    size: usize,
) -> Call<'a> {
    Call::of(Function::RavelIndex)
        .input("outer", outer)
        .input("indices", indices)
        .param("size", size)
}

pub(crate) const RAVEL_INDEX: Builtin = Builtin {
    signature: Signature {
        name: "ravel_index",
        inputs: &["outer", "indices"],
        keyed: 1,
        params: &["size"],
    },
    result_dtype: |outer, _| outer.is_integer().then_some(DType::I64),
    body: |request| {
        integers(request.input(1)?)?;
        let size = Layout::count(&[request.params().require("size")?])?;
        broadcast_output(request, DType::I64)?;
        on_gpu!(request, crate::gpu::indexing::ravel_index(request, size));
        request.run(move |cx, inputs, outputs| {
            let indices = as_indices(inputs[1], OutOfBounds::Raise);
            map::ravel_index(cx, inputs[0].source(), indices, size, dest(&mut outputs[0]))
        })
    },
};

/// `value`, unless it is a plain number that `target` cannot hold.
pub(crate) fn fitting<'a>(value: impl IntoOperand<'a>, target: &Array) -> Result<Operand<'a>> {
    let value = value.into_operand()?;
    if let Operand::Number(number) = value {
        number.check("value", target.dtype())?;
    }
    Ok(value)
}

/// `value` broadcast to `shape`. As in NumPy, it may have extra leading axes of length 1.
pub(crate) fn assigned_layout(value: &Layout, shape: &[usize]) -> Result<Layout> {
    let extra = value.ndim().saturating_sub(shape.len());
    let squeezed = value.reshaped(&value.shape()[extra..]).ok().flatten();
    squeezed.as_ref().unwrap_or(value).broadcast("value", shape)
}

/// An empty list has no integer type, and passes all the same.
fn integers(indices: Argument<'_>) -> Result<Argument<'_>> {
    if indices.dtype.is_inexact() && !indices.layout.is_empty() {
        return Err(
            Fault::Type.of(indices.name, format!("expected integers, got {}", indices.dtype))
        );
    }
    Ok(indices)
}

fn mode(request: &Request<'_>) -> Result<OutOfBounds> {
    Ok(request.params().choice("mode", &MODES)?.unwrap_or_default())
}

fn as_indices(input: Input<'_>, mode: OutOfBounds) -> Indices<'_> {
    Indices { source: input.source(), unsigned: input.dtype.kind() == Kind::Unsigned, mode }
}

/// The axes that integers index as one: all of them, one, or a list of neighbours.
fn indexed_axes(params: &Params, ndim: usize) -> Result<Range<usize>> {
    let Some(given) = params.get::<Vec<isize>>("axis")? else { return Ok(0..ndim) };
    let axes: Dims =
        given.iter().map(|&axis| wrap_axis("axis", axis, ndim)).collect::<Result<_>>()?;
    match axes.first().map(|&first| first..first + axes.len()) {
        Some(range) if range.clone().eq(axes) => Ok(range),
        _ => Err(Fault::Value.of("axis", format!("{given:?} are not neighbouring axes in order"))),
    }
}

/// The axes of `shape` that the call's mask covers.
fn masked_axes(request: &Request<'_>, shape: &[usize]) -> Result<Range<usize>> {
    let (mask, axis) = (request.input(1)?.shape(), request.params().get("axis")?);
    let first = axis.map_or(Ok(0), |axis| wrap_axis("axis", axis, shape.len()))?;
    if !shape[first..].starts_with(mask) {
        let cause = format!("its shape {mask:?} does not match {shape:?} from axis {first}");
        return Err(Fault::OutOfRange.of("mask", cause));
    }
    Ok(first..first + mask.len())
}

/// `shape` with `new` in place of `axes`.
pub(crate) fn replacing(shape: &[usize], axes: &Range<usize>, new: &[usize]) -> Dims {
    shape[..axes.start].iter().chain(new).chain(&shape[axes.end..]).copied().collect()
}
