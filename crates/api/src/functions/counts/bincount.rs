//! Counts of whole numbers.

use quernel_kernels::count::{Allocate, Counts, Indices, RealWeights, Weights};
use quernel_kernels::{Bool, Element, Source};

use super::check_bins;
use super::totals::{Tally, check_weights, totals};
use crate::call::{Argument, Input, Output, on_gpu};
use crate::functions::Builtin;
use crate::options::{BincountOptions, DenseBincountOptions};
use crate::registry::{Signature, Value};
use crate::{Call, Cx, DType, Fault, Function, IntoOperand, Kind, Result};

/// How often each number from 0 to the greatest occurs in the 1-d `x`, as `i64`.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// assert_eq!(quernel::bincount(&[3, 0, 3]).run()?.to_vec::<i64>()?, [1, 0, 0, 2]);
/// # Ok(()) }
/// ```
pub fn bincount<'a>(x: impl IntoOperand<'a>) -> Call<'a, BincountOptions> {
    Call::of(Function::Bincount).input("x", x)
}

impl<'a> Call<'a, BincountOptions> {
    /// Sums a real weight for each value, as `f64`.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }

    /// Gives at least this many bins.
    pub fn minlength(self, minlength: usize) -> Self {
        self.param("minlength", minlength)
    }
}

/// How often each number below `size` occurs in the 1-d `x`, or in each row of the 2-d `x`.
///
/// Greater values are dropped. Unlike [`bincount`]'s, the result's shape is known at once.
pub fn dense_bincount<'a>(x: impl IntoOperand<'a>, size: usize) -> Call<'a, DenseBincountOptions> {
    Call::of(Function::DenseBincount).input("x", x).param("size", size)
}

impl<'a> Call<'a, DenseBincountOptions> {
    /// Sums a weight for each value. The result has their type. Empty weights count as none.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }

    /// Gives 1 where a value occurs, whatever its weight.
    pub fn binary_output(self, binary_output: bool) -> Self {
        self.param("binary_output", binary_output)
    }
}

fn indices<'a>(x: &Input<'a>) -> Indices<'a> {
    let signed = x.dtype.kind() == Kind::Signed;
    let source = match x.dtype {
        DType::Bool => Source::new(x.view::<Bool>()),
        DType::U8 => Source::new(x.view::<u8>()),
        DType::I8 => Source::new(x.view::<i8>()),
        DType::U16 => Source::new(x.view::<u16>()),
        DType::I16 => Source::new(x.view::<i16>()),
        DType::U32 | DType::I32 => Source::new(x.view::<u32>()),
        _ => return Indices::Wide { source: Source::new(x.view::<u64>()), signed },
    };
    Indices::Narrow { source, signed }
}

impl<T: Element> Allocate<T> for Output<'_> {
    fn allocate(&mut self, cx: &Cx<'_>, len: usize) -> Result<&mut [T]> {
        Ok(Output::allocate(self, cx, &[len])?.slice())
    }
}

fn check_rank(x: Argument<'_>, most: usize, wanted: &str) -> Result<()> {
    if !(1..=most).contains(&x.shape().len()) {
        return Err(
            Fault::Shape.of("x", format!("must be {wanted}, and has the shape {:?}", x.shape()))
        );
    }
    Ok(())
}

pub(in crate::functions) const BINCOUNT: Builtin = Builtin {
    signature: Signature {
        name: "bincount",
        inputs: &["x", "weights"],
        keyed: 2,
        params: &["minlength"],
    },
    result_dtype: |x, weights| match weights {
        _ if x.is_inexact() => None,
        Some(weights) => (!weights.is_complex()).then_some(DType::F64),
        None => Some(DType::I64),
    },
    body: |request| {
        let x = request.input(0)?;
        check_rank(x, 1, "1-d")?;
        check_weights(x, request.optional(1))?;
        if let Some(&Value::Text(_)) = request.params().get("minlength")? {
            return Err(
                Fault::Type.of("minlength", "a 'str' object cannot be interpreted as an integer")
            );
        }
        let least = check_bins("minlength", request.params().get("minlength")?.unwrap_or(0))?;
        request.unshaped_output(request.result_dtype());
        on_gpu!(request, crate::gpu::counts::bincount(request, least));
        request.run(move |cx, inputs, outputs| {
            let (x, out) = (indices(&inputs[0]), &mut outputs[0]);
            match inputs.get(1).map(|weights| RealWeights::new(weights.source())) {
                Some(weights) => weights.bincount(cx, x, least, out),
                None => Counts::default().bincount(cx, x, least, out),
            }
        })
    },
};

struct Dense<'a>(Indices<'a>, usize);

impl Tally for Dense<'_> {
    fn tally<W: Weights>(&self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<()> {
        weights.dense_bincount(cx, self.0, self.1, out)
    }
}

pub(in crate::functions) const DENSE_BINCOUNT: Builtin = Builtin {
    signature: Signature {
        name: "dense_bincount",
        inputs: &["x", "weights"],
        keyed: 2,
        params: &["size", "binary_output"],
    },
    result_dtype: |x, weights| {
        (!x.is_inexact())
            .then(|| weights.filter(|&dtype| dtype != DType::Bool).unwrap_or(DType::I64))
    },
    body: |request| {
        let (x, params) = (request.input(0)?, request.params());
        check_rank(x, 2, "1-d or 2-d")?;
        let weights = request.optional(1).filter(|weights| !weights.layout.is_empty());
        check_weights(x, weights)?;
        let (size, binary) =
            (check_bins("size", params.require("size")?)?, params.flag("binary_output")?);
        let weighted = weights.is_some() && !binary;
        let shape = [x.shape()[0], size];
        request.output(
            if weighted { request.result_dtype() } else { DType::I64 },
            &shape[2 - x.shape().len()..],
        )?;
        on_gpu!(request, crate::gpu::counts::dense_bincount(request, weighted, binary));
        request.run(move |cx, inputs, outputs| {
            let kernel = Dense(indices(&inputs[0]), size);
            match weighted {
                true => totals(cx, &kernel, Some(inputs[1]), &mut outputs[0]),
                false => kernel.tally(cx, &Counts { binary }, outputs[0].slice()),
            }
        })
    },
};
