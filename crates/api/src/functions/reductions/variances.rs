//! Variances, standard deviations, and the one-pass summary.

use quernel_kernels::Layout;
use quernel_kernels::reduce::Variance;

use super::arguments::{
    Checked, PLAIN, Takes, builtin, mean_dtype, real_results, result_dtype, results,
};
use super::reduction;
use crate::call::{Argument, Request, exactly, on_gpu};
use crate::functions::Builtin;
use crate::options::{DescribeOptions, VarOptions};
use crate::{Array, Call, DType, Fault, Function, IntoOperand, Kind, Result, Results};

const WEIGHTED: Takes =
    Takes { names: &["a", "weights", "where", "mean"], weighted: true, mask: Some(2) };
const PARAMS: &[&str] = &["axis", "keepdims", "dtype", "ddof", "correction"];

reduction! {
    /// The variance, which is real. With no degree of freedom left it is NaN.
    ///
    /// Weights count as frequencies: the divisor is their sum less `ddof`.
    ///
    /// ```
    /// # fn main() -> quernel::Result<()> {
    /// assert_eq!(quernel::var(&[1_i64 << 62, (1 << 62) + 1]).item::<f64>()?, 0.25);
    /// assert_eq!(quernel::var(&[0.0, 4.0]).weights(&[3, 1]).ddof(1).item::<f64>()?, 4.0);
    /// # Ok(()) }
    /// ```
    var, Var, VAR: VarOptions = WEIGHTED, PARAMS, var_dtype, |request| variance(request, false, false);
    /// The square root of [`var`], even where that overflows or underflows.
    std, Std, STD: VarOptions = WEIGHTED, PARAMS, var_dtype, |request| variance(request, false, true);
    /// As [`var`], leaving out NaN and its weight.
    nanvar, Nanvar, NANVAR: VarOptions = WEIGHTED, PARAMS, var_dtype, |request| variance(request, true, false);
    /// As [`std()`], leaving out NaN and its weight.
    nanstd, Nanstd, NANSTD: VarOptions = WEIGHTED, PARAMS, var_dtype, |request| variance(request, true, true);
}

fn var_dtype(a: DType, weights: Option<DType>) -> Option<DType> {
    mean_dtype(a, weights).map(DType::real)
}

#[inline(always)]
pub(super) fn ddof(request: &Request<'_>) -> Result<f64> {
    let ddof = match (request.params().get::<f64>("ddof")?, request.params().get("correction")?) {
        (Some(ddof), Some(_)) if ddof != 0.0 => {
            return Err(Fault::Value
                .of("correction", "ddof and correction can't be provided simultaneously."));
        }
        (ddof, correction) => correction.or(ddof).unwrap_or(0.0),
    };
    if ddof.is_finite() {
        Ok(ddof)
    } else {
        Err(Fault::Value.of("ddof", format!("{ddof} is not finite")))
    }
}

fn variance(request: &mut Request<'_>, skip_nan: bool, root: bool) -> Result<()> {
    let (a, ddof) = (request.input(0)?, ddof(request)?);
    let place = WEIGHTED.names.len() - 1;
    let checked =
        Checked::new(request, WEIGHTED, skip_nan)?.by_rows_if(request.optional(place).is_some());
    let centres =
        request.optional(place).map(|mean| centres_layout(&checked, a, mean)).transpose()?;
    let least = if skip_nan && a.dtype.is_inexact() { Kind::Float } else { Kind::Bool };
    let dtype = result_dtype(request, least)?;
    checked.declare(request, dtype)?;
    on_gpu!(request, checked.for_gpu().var(request, dtype, ddof, root));
    checked.run(request, move |cx, reduction, inputs, outputs| {
        let centres = centres.as_ref().map(|layout| inputs[place].source().with_layout(layout));
        let whole = centres.filter(|_| inputs[place].dtype.is_integer());
        let whole_centres =
            whole.map(|centres| inputs[place].source().with_layout(centres.layout()));
        let variance = Variance { ddof, root, centres, whole_centres };
        real_results(cx, &mut outputs[0], |out| reduction.var(cx, &variance, out))
    })
}

/// The given means, as one for each result.
fn centres_layout(checked: &Checked, a: Argument<'_>, mean: Argument<'_>) -> Result<Box<Layout>> {
    if mean.dtype.is_complex() && !a.dtype.is_complex() {
        return Err(Fault::Type.of("mean", "it is complex, and the values are not"));
    }
    mean.layout.broadcast("mean", &checked.axes.result_shape(a.shape(), true)).map(Box::new)
}

/// What [`describe`] gives.
#[derive(Clone, Debug)]
pub struct Description {
    /// How many values there are, as `i64`.
    pub count: Array,
    /// As [`mean`](crate::mean).
    pub mean: Array,
    /// As [`var`].
    pub var: Array,
    /// As [`min`](crate::min).
    pub min: Array,
    /// As [`max`](crate::max).
    pub max: Array,
}

impl Results for Description {
    fn from_arrays(arrays: Vec<Array>) -> Result<Self> {
        exactly(arrays).map(|[count, mean, var, min, max]| Self { count, mean, var, min, max })
    }
}

/// The count, mean, variance, least and greatest of real values, from one pass over them.
pub fn describe<'a>(a: impl IntoOperand<'a>) -> Call<'a, DescribeOptions, Description> {
    Call::of(Function::Describe).input("a", a)
}

impl<R> Call<'_, DescribeOptions, R> {
    /// Leaves out NaN, as the `nan` functions do.
    pub fn skip_nan(self, skip: bool) -> Self {
        self.param("skip_nan", skip)
    }
}

pub(crate) const DESCRIBE: Builtin = builtin(
    "describe",
    PLAIN,
    &["axis", "keepdims", "ddof", "skip_nan"],
    |a, _| (!a.is_complex()).then_some(DType::I64),
    |request| {
        let (a, ddof) = (request.input(0)?.dtype, ddof(request)?);
        let checked = Checked::new(request, PLAIN, request.params().flag("skip_nan")?)?;
        checked.require_values(request, "min")?;
        let real = if a.is_inexact() { a } else { DType::F64 };
        for dtype in [DType::I64, real, real, a, a] {
            checked.declare(request, dtype)?;
        }
        on_gpu!(request, checked.for_gpu().describe(request, ddof));
        checked.run(request, move |cx, reduction, _, outputs| {
            let outputs: &mut [_; 5] = outputs.try_into().expect("five results were declared");
            reduction.describe(cx, ddof, outputs.each_mut().map(results))
        })
    },
);
