//! Covariance and correlation matrices.

mod accumulator;
mod plan;

pub use accumulator::Covariance;
pub(super) use accumulator::{COMOMENTS, FINISH_COMOMENTS, MERGE_COMOMENTS};
use plan::{INPUTS, Plan, ddof, result_dtype};
use quernel_kernels::covariance::{Comoments, Statistic};

use super::Builtin;
use crate::call::{Output, Request, on_gpu};
use crate::options::CovOptions;
use crate::registry::Signature;
use crate::{Call, Complex, Cx, DType, Fault, Function, IntoOperand, Result};

/// The covariance of each pair of rows of `m`, whose columns are observations.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let table = [[0.0, 4.0], [1.0, 2.0], [2.0, 0.0]];
/// assert_eq!(quernel::cov(&table).rowvar(false).run()?.to_vec::<f64>()?, [1.0, -2.0, -2.0, 4.0]);
/// # Ok(()) }
/// ```
pub fn cov<'a>(m: impl IntoOperand<'a>) -> Call<'a, CovOptions> {
    Call::of(Function::Cov).input("m", m)
}

/// Pearson's correlation of each pair of rows of `x`, whose columns are observations.
pub fn corrcoef<'a>(x: impl IntoOperand<'a>) -> Call<'a, CovOptions<false>> {
    Call::of(Function::Corrcoef).input("x", x)
}

impl<'a, const SCALED: bool> Call<'a, CovOptions<SCALED>> {
    /// More variables, which follow those of the first input.
    pub fn y(self, y: impl IntoOperand<'a>) -> Self {
        self.input("y", y)
    }

    /// Whether rows are variables, as they are by default, or columns are.
    pub fn rowvar(self, rowvar: bool) -> Self {
        self.param("rowvar", rowvar)
    }

    /// The result's element type, if not `f64` or `Complex<f64>`.
    pub fn dtype(self, dtype: DType) -> Self {
        self.param("dtype", dtype)
    }
}

impl<'a> Call<'a, CovOptions> {
    /// Divides by the number of observations less this whole number, which is 1 by default.
    pub fn ddof(self, ddof: impl Into<f64>) -> Self {
        self.param("ddof", ddof.into())
    }

    /// How many times each observation occurred.
    pub fn fweights(self, fweights: impl IntoOperand<'a>) -> Self {
        self.input("fweights", fweights)
    }

    /// How much each observation is trusted, in any unit.
    pub fn aweights(self, aweights: impl IntoOperand<'a>) -> Self {
        self.input("aweights", aweights)
    }
}

pub(super) const COV: Builtin = Builtin {
    signature: Signature {
        name: "cov",
        inputs: INPUTS,
        keyed: 2,
        params: &["rowvar", "bias", "ddof", "dtype"],
    },
    result_dtype,
    body: |request| matrix(request, Statistic::Covariance { ddof: ddof(request.params())? }),
};

pub(super) const CORRCOEF: Builtin = Builtin {
    signature: Signature {
        name: "corrcoef",
        inputs: &["x", "y"],
        keyed: 2,
        params: &["rowvar", "dtype"],
    },
    result_dtype,
    body: |request| matrix(request, Statistic::Correlation),
};

fn matrix(request: &mut Request<'_>, statistic: Statistic) -> Result<()> {
    let plan = Plan::new(request)?;
    let dtype = request.params().get("dtype")?.unwrap_or(request.result_dtype());
    if !dtype.is_inexact() || plan.complex && !dtype.is_complex() {
        let kind = if plan.complex { "complex" } else { "floating-point" };
        return Err(Fault::Type.of("dtype", format!("must be a {kind} type, but is {dtype}")));
    }
    // NumPy gives one variable's result no axes.
    request.output(dtype, &[plan.variables; 2][..if plan.variables == 1 { 0 } else { 2 }])?;
    on_gpu!(
        request,
        crate::gpu::covariance::matrix(request, plan.layouts.to_vec(), plan.weighted_by, statistic)
    );
    request.run(move |cx, inputs, outputs| {
        let comoments = plan.comoments(cx, inputs)?;
        if let Some(name) = plan.weighted_by.filter(|_| comoments.is_weightless()) {
            return Err(Fault::ZeroDivision.of(name, "the weights sum to zero"));
        }
        write_matrix(cx, &comoments, (statistic, plan.complex), &mut outputs[0])
    })
}

fn write_matrix(
    cx: &Cx<'_>,
    comoments: &Comoments,
    (statistic, complex): (Statistic, bool),
    output: &mut Output<'_>,
) -> Result<()> {
    if complex {
        output.write_as::<Complex<f64>>(cx, |out| {
            comoments.finish(cx, statistic, bytemuck::cast_slice_mut(out))
        })
    } else {
        output.write_as(cx, |out| comoments.finish(cx, statistic, out))
    }
}
