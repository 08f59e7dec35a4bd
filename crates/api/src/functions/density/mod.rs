//! Kernel density estimation.

mod arguments;
mod fitted;

use arguments::{Sample, points, rows_like};
pub(super) use fitted::{KDE_EVALUATE, KDE_FIT, KDE_SAMPLE};
pub use fitted::{KernelDensity, KernelDensityBuilder};
pub use quernel_kernels::density::{Bandwidth, Kernel as KdeKernel};
use quernel_kernels::density::{Densities, Estimate, estimate};

use super::Builtin;
use super::distances::float_result;
use crate::call::on_gpu;
use crate::options::KdeOptions;
use crate::registry::{Signature, Value};
use crate::{Call, DType, Function, IntoOperand};

/// The kernel density of `data` (n by d) at each row of `x` (m by d). 1-D points have d = 1.
///
/// `bandwidth` is a number, a slice with one for each axis, a rule's name, or a [`Bandwidth`].
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let log_density: f64 = quernel::kde(&[[40.0]], &[[0.0]], 1.0).log(true).item()?;
/// assert!((log_density + 800.918_938_533).abs() < 1e-9);
/// # Ok(()) }
/// ```
pub fn kde<'a>(
    x: impl IntoOperand<'a>,
    data: impl IntoOperand<'a>,
    bandwidth: impl Into<Value>,
) -> Call<'a, KdeOptions> {
    kde_self(data, bandwidth).input("x", x)
}

/// As [`kde`], at each row of `data` given the others.
pub fn kde_self<'a>(
    data: impl IntoOperand<'a>,
    bandwidth: impl Into<Value>,
) -> Call<'a, KdeOptions> {
    Call::of(Function::Kde).input("data", data).param("bandwidth", bandwidth)
}

/// The mean leave-one-out log density of `data` under each of the `candidates`. The best is the largest.
///
/// They are bandwidths, or multiples of one that `.bandwidth(..)` gives.
pub fn kde_scores<'a>(
    data: impl IntoOperand<'a>,
    candidates: &[f64],
) -> Call<'a, KdeOptions<false>> {
    Call::of(Function::KdeScores).input("data", data).param("candidates", candidates)
}

/// What `bandwidth` comes to for `data`, as a d by d matrix for [`Bandwidth::Covariance`].
pub fn kde_bandwidth<'a>(
    data: impl IntoOperand<'a>,
    bandwidth: impl Into<Value>,
) -> Call<'a, KdeOptions<false>> {
    Call::of(Function::KdeBandwidth).input("data", data).param("bandwidth", bandwidth)
}

impl<'a, const DENSITIES: bool> Call<'a, KdeOptions<DENSITIES>> {
    /// One weight for each row of the data, in any unit.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }

    /// A [`KdeKernel`] or its name. The default is the Gaussian.
    pub fn kernel(self, kernel: impl Into<Value>) -> Self {
        self.param("kernel", kernel)
    }

    /// Allows each density this relative error, for speed.
    pub fn rtol(self, rtol: f64) -> Self {
        self.param("rtol", rtol)
    }

    /// Reflects the estimate at `[low, high]`, given for each axis or once for all. Either may be infinite.
    pub fn bounds(self, bounds: &[[f64; 2]]) -> Self {
        self.param("bounds", arguments::nested(bounds))
    }
}

impl Call<'_, KdeOptions<false>> {
    /// The bandwidth that the candidates of [`kde_scores`] are multiples of.
    pub fn bandwidth(self, bandwidth: impl Into<Value>) -> Self {
        self.param("bandwidth", bandwidth)
    }
}

impl Call<'_, KdeOptions> {
    /// Gives the logarithm, which stays accurate where the density itself underflows.
    pub fn log(self, log: bool) -> Self {
        self.param("log", log)
    }
}

pub(super) const KDE: Builtin = Builtin {
    signature: Signature {
        name: "kde",
        inputs: &["x", "data", "weights"],
        keyed: 2,
        params: &["bandwidth", "kernel", "rtol", "bounds", "log"],
    },
    result_dtype: float_result,
    body: |request| {
        let (x, log, dtype) =
            (request.optional(0), request.params().flag("log")?, request.result_dtype());
        let sample = Sample::new(request, 1, None, x.is_none())?;
        let rows = x.map(|x| rows_like(x, sample.shape().1)).transpose()?;
        request.output(dtype, &[rows.as_ref().map_or(sample.shape().0, |rows| rows.shape()[0])])?;
        on_gpu!(
            request,
            crate::gpu::density::kde(request, rows, sample.layout, sample.settings, log)
        );
        request.run(move |cx, inputs, outputs| {
            let (data, out) = (sample.read(cx, inputs)?, &mut outputs[0]);
            let x = rows
                .as_ref()
                .map(|rows| points(cx, inputs[0].with_layout(rows), dtype))
                .transpose()?;
            let out = match dtype {
                DType::F32 => Densities::Single(out.slice()),
                _ => Densities::Double(out.slice()),
            };
            estimate(cx, x.as_ref(), &data, (&sample.settings, log), out)
        })
    },
};

fn double_result(data: DType, _: Option<DType>) -> Option<DType> {
    float_result(data, None).map(|_| DType::F64)
}

pub(super) const KDE_SCORES: Builtin = Builtin {
    signature: Signature {
        name: "kde_scores",
        inputs: &["data", "weights"],
        keyed: 1,
        params: &["candidates", "bandwidth", "kernel", "rtol", "bounds"],
    },
    result_dtype: double_result,
    body: |request| {
        let sample = Sample::new(request, 0, Some(Bandwidth::Scalar(1.0)), true)?;
        let candidates: Vec<f64> = request.params().require("candidates")?;
        Estimate::check_candidates(&candidates)?;
        request.output(DType::F64, &[candidates.len()])?;
        request.run(move |cx, inputs, outputs| {
            let (data, estimate) = sample.estimate(cx, inputs)?;
            estimate.scores(cx, data, &candidates, outputs[0].slice())
        })
    },
};

pub(super) const KDE_BANDWIDTH: Builtin = Builtin {
    signature: Signature {
        name: "kde_bandwidth",
        inputs: &["data", "weights"],
        keyed: 1,
        params: &["bandwidth", "kernel", "rtol", "bounds"],
    },
    result_dtype: double_result,
    body: |request| {
        let sample = Sample::new(request, 0, Some(Bandwidth::Scott), false)?;
        request.output(DType::F64, &[sample.shape().1; 2])?;
        request.run(move |cx, inputs, outputs| {
            sample.estimate(cx, inputs)?.1.covariance(cx, outputs[0].slice())
        })
    },
};
