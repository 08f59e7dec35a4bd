//! Functions that copy or make elements without combining them.

use quernel_kernels::ramp;

use super::{Builtin, assigned_layout, fitting};
use crate::call::on_gpu;
use crate::dtype::with_dtype;
use crate::registry::Signature;
use crate::{Array, Call, DType, Fault, Function, IntoOperand, Kind, Number};

/// A row-major copy of `x` with elements of `dtype`.
///
/// Integers wrap, floats saturate to integers, and an imaginary part is dropped.
pub fn astype<'a>(x: impl IntoOperand<'a>, dtype: DType) -> Call<'a> {
    Call::of(Function::Astype).input("x", x).param("dtype", dtype)
}

pub(super) const ASTYPE: Builtin = Builtin {
    signature: Signature { name: "astype", inputs: &["x"], keyed: 1, params: &["dtype"] },
    result_dtype: |x, _| Some(x),
    body: |request| {
        let x = request.input(0)?;
        request.output(request.params().get("dtype")?.unwrap_or(x.dtype), x.shape())?;
        on_gpu!(request, crate::gpu::copying::astype(request));
        request.run(|cx, inputs, outputs| outputs[0].copy_from(cx, inputs[0]))
    },
};

/// Writes `value`, converted and broadcast, into `target`: NumPy's `target[...] = value`.
pub fn assign<'a>(target: &'a Array, value: impl IntoOperand<'a>) -> Call<'a> {
    Call::of(Function::Assign).input("value", fitting(value, target)).out(target)
}

pub(super) const ASSIGN: Builtin = Builtin {
    signature: Signature { name: "assign", inputs: &["value"], keyed: 1, params: &[] },
    result_dtype: |value, _| Some(value),
    body: |request| {
        let value = request.input(0)?.layout;
        let (_, target) = request.target(true)?;
        let layout = assigned_layout(value, &target)?;
        on_gpu!(request, crate::gpu::copying::assign(request, layout));
        request.run(move |cx, inputs, outputs| {
            outputs[0].copy_from(cx, inputs[0].with_layout(&layout))
        })
    },
};

/// `num` values from `start` by `step`, the last of them `last` if that is given.
pub(super) const ARANGE: Builtin = Builtin {
    signature: Signature {
        name: "arange",
        inputs: &["start"],
        keyed: 1,
        params: &["step", "num", "last", "dtype"],
    },
    result_dtype: |start, _| (!start.is_complex()).then_some(start),
    body: |request| {
        let (start, params) = (request.input(0)?, request.params());
        if start.layout.len() != 1 {
            return Err(
                Fault::Shape.of("start", format!("shape {:?} is not one element", start.shape()))
            );
        }
        let (step, last) = (params.require::<Number>("step")?, params.get::<f64>("last")?);
        let dtype = params.get("dtype")?.unwrap_or(start.dtype);
        let whole = start.dtype.kind() < Kind::Float
            && matches!(step, Number::Int(_))
            && dtype.is_integer();
        request.output(dtype, &[params.require("num")?])?;
        on_gpu!(request, crate::gpu::copying::arange(request, whole, step, last));
        request.run(move |cx, inputs, outputs| {
            let start = inputs[0].first();
            with_dtype!(dtype, T => match whole {
                true => ramp::whole::<T>(cx, start.cast(), step.cast(), outputs[0].slice()),
                false => ramp::real::<T>(cx, start.cast(), step.cast(), last, dtype.is_integer(), outputs[0].slice()),
            })
        })
    },
};
