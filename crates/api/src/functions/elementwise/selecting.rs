//! Functions that pick, for each element, one of three inputs.

use quernel_kernels::map::{self, Op};
use smallvec::SmallVec;

use super::{apply, broadcast_output, dest};
use crate::call::{Input, Request, on_gpu};
use crate::dtype::with_dtype;
use crate::functions::Builtin;
use crate::registry::Signature;
use crate::{Call, Function, HostArray, IntoOperand, Number, Operand, Result};

/// `x` where `condition` is non-zero and `y` elsewhere. Its name in the registry is `where`.
pub fn r#where<'a>(
    condition: impl IntoOperand<'a>,
    x: impl IntoOperand<'a>,
    y: impl IntoOperand<'a>,
) -> Call<'a> {
    Call::of(Function::Where).input("x", x).input("y", y).input("condition", condition)
}

pub(crate) const WHERE: Builtin = Builtin {
    signature: Signature { name: "where", inputs: &["x", "y", "condition"], keyed: 2, params: &[] },
    result_dtype: |x, y| Some(x.promote(y?)),
    body: |request| {
        let dtype = request.result_dtype();
        request.input(2)?;
        broadcast_output(request, dtype)?;
        on_gpu!(request, crate::gpu::elementwise::choose(request));
        request.run(move |cx, inputs, outputs| {
            let (condition, dest) = (inputs[2].source(), dest(&mut outputs[0]));
            with_dtype!(dtype, T => {
                map::choose::<T>(cx, condition, [inputs[0], inputs[1]].map(|x| x.source()), dest)
            })
        })
    },
};

/// `x`, raised to `min` and then lowered to `max`. NaN in any of them gives NaN.
pub fn clip<'a>(
    x: impl IntoOperand<'a>,
    min: impl IntoOperand<'a>,
    max: impl IntoOperand<'a>,
) -> Call<'a> {
    let bounds = BOUNDS.into_iter().zip([min.into_operand(), max.into_operand()]);
    bounds.fold(Call::of(Function::Clip).input("x", x), |call, (name, bound)| match bound {
        Ok(Operand::Number(number)) => call.param(name, number),
        array => call.input(name, array),
    })
}

/// A bound is an input if it is an array, and a parameter if it is a number with no type of its own.
const BOUNDS: [&str; 2] = ["min", "max"];

pub(crate) const CLIP: Builtin = Builtin {
    signature: Signature { name: "clip", inputs: &["x", "min", "max"], keyed: 1, params: &BOUNDS },
    result_dtype: |x, _| Some(x),
    body: run_clip,
};

fn run_clip(request: &mut Request<'_>) -> Result<()> {
    let arrays = (1..3).filter_map(|position| request.optional(position));
    let dtype = arrays.fold(request.result_dtype(), |dtype, bound| dtype.promote(bound.dtype));
    let numbers = [request.params().get::<Number>("min")?, request.params().get("max")?];
    let dtype = numbers.iter().flatten().fold(dtype, |dtype, number| number.dtype_beside(dtype));
    let mut scalars = [None, None];
    for (side, number) in numbers.into_iter().enumerate() {
        match number {
            // A bound beyond the end of an integer type's range clips nothing.
            Some(bound @ Number::Int(value))
                if !bound.fits(dtype) && (value < 0) == (side == 0) => {}
            Some(bound) => {
                bound.check(BOUNDS[side], dtype)?;
                scalars[side] = Some(HostArray::scalar(bound, dtype));
            }
            None => {}
        }
    }
    broadcast_output(request, dtype)?;
    on_gpu!(request, crate::gpu::elementwise::clip(request, scalars));
    request.run(move |cx, inputs, outputs| {
        let bound =
            |side: usize| inputs.get(side + 1).copied().or(scalars[side].as_ref().map(Input::from));
        let op = clipping(bound(0).is_some(), bound(1).is_some());
        let given: SmallVec<[_; 3]> =
            [inputs[0]].into_iter().chain(bound(0)).chain(bound(1)).collect();
        apply(cx, op, dtype, &given, dest(&mut outputs[0]))
    })
}

/// The function that applies the bounds that there are.
pub(crate) fn clipping(has_min: bool, has_max: bool) -> Op {
    match (has_min, has_max) {
        (true, true) => Op::Clip,
        (true, false) => Op::Maximum,
        (false, true) => Op::Minimum,
        (false, false) => Op::Positive,
    }
}
