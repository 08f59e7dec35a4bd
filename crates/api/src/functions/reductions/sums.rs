//! Sums, means, counts and truth tests.

use quernel_kernels::Cast;
use quernel_kernels::reduce::{End, Results};

use super::arguments::{
    AXES, Checked, MASKED, PLAIN, Takes, WEIGHTED, check_range, initial, mean_dtype, real_results,
    result_dtype, results,
};
use super::reduction;
use crate::call::{Request, on_gpu};
use crate::options::{AverageOptions, AxesOptions, MeanOptions, SumOptions, TruthOptions};
use crate::{DType, Kind, Result};

const SUM_PARAMS: &[&str] = &["axis", "keepdims", "dtype", "initial"];
const MEAN_PARAMS: &[&str] = &["axis", "keepdims", "dtype"];

reduction! {
    /// The sum. Integers give a 64-bit integer, and a sum that overflows it is an error.
    ///
    /// ```
    /// # fn main() -> quernel::Result<()> {
    /// let totals = quernel::sum(&[[1, 2], [3, 4]]).axis(0).run()?;
    /// assert_eq!(totals.to_vec::<i64>()?, [4, 6]);
    /// # Ok(()) }
    /// ```
    sum, Sum, SUM: SumOptions = MASKED, SUM_PARAMS, sum_dtype, |request| sum_of(request, false);
    /// As [`sum`], leaving out NaN.
    nansum, Nansum, NANSUM: SumOptions = MASKED, SUM_PARAMS, sum_dtype, |request| sum_of(request, true);
    /// The mean, which is NaN for no values. Integers give `f64`.
    ///
    /// ```
    /// # fn main() -> quernel::Result<()> {
    /// assert_eq!(quernel::mean(&[3e38_f32, 3e38]).item::<f32>()?, 3e38);
    /// # Ok(()) }
    /// ```
    mean, Mean, MEAN: MeanOptions = MASKED, MEAN_PARAMS, mean_dtype, |request| mean_of(request, MASKED, false);
    /// As [`mean`], leaving out NaN.
    nanmean, Nanmean, NANMEAN: MeanOptions = MASKED, MEAN_PARAMS, mean_dtype, |request| mean_of(request, MASKED, true);
    /// The mean under any real weights. Weights that sum to zero are an error.
    average, Average, AVERAGE: AverageOptions = WEIGHTED, AXES, mean_dtype, |request| mean_of(request, WEIGHTED, false);
    /// How many values are not zero, as `i64`.
    count_nonzero, CountNonzero, COUNT_NONZERO: AxesOptions = PLAIN, AXES, |_, _| Some(DType::I64), count_of;
    /// Whether no value is zero.
    all, All, ALL: TruthOptions = MASKED, AXES, |_, _| Some(DType::Bool), |request| truth_of(request, true);
    /// Whether any value is not zero.
    any, Any, ANY: TruthOptions = MASKED, AXES, |_, _| Some(DType::Bool), |request| truth_of(request, false);
}

fn sum_dtype(a: DType, _: Option<DType>) -> Option<DType> {
    Some(match a.kind() {
        Kind::Bool | Kind::Signed => DType::I64,
        Kind::Unsigned => DType::U64,
        Kind::Float | Kind::Complex => a,
    })
}

fn sum_of(request: &mut Request<'_>, skip_nan: bool) -> Result<()> {
    let checked = Checked::new(request, MASKED, skip_nan)?;
    let least = if request.input(0)?.dtype.is_complex() { Kind::Complex } else { Kind::Bool };
    let dtype = result_dtype(request, least)?;
    let initial = initial(request, dtype)?;
    checked.declare(request, dtype)?;
    on_gpu!(request, checked.for_gpu().sum(request, dtype, initial));
    checked.run(request, move |cx, reduction, inputs, outputs| {
        // Each float becomes a 64-bit integer before it is added.
        if dtype.is_integer() && inputs[0].dtype.is_inexact() {
            for end in [End::Least, End::Greatest] {
                let find =
                    |out: Results<'_>| reduction.extremum(cx, end, Some(Cast::Real(0.0)), out);
                check_range(cx, &mut outputs[0], (inputs[0].dtype, DType::I64), &find)?;
            }
        }
        reduction.sum(cx, initial, results(&mut outputs[0]))
    })
}

fn mean_of(request: &mut Request<'_>, takes: Takes, skip_nan: bool) -> Result<()> {
    let checked = Checked::new(request, takes, skip_nan)?;
    let least = match request.input(0)?.dtype.kind() {
        Kind::Complex => Kind::Complex,
        Kind::Float if skip_nan => Kind::Float,
        _ => Kind::Bool,
    };
    let dtype = result_dtype(request, least)?;
    checked.declare(request, dtype)?;
    on_gpu!(request, checked.for_gpu().mean(request, dtype));
    checked.run(request, |cx, reduction, _, outputs| {
        real_results(cx, &mut outputs[0], |out| reduction.mean(cx, out))
    })
}

fn count_of(request: &mut Request<'_>) -> Result<()> {
    let checked = Checked::new(request, PLAIN, false)?;
    checked.declare(request, DType::I64)?;
    on_gpu!(request, checked.for_gpu().run(request, |values, out| values.count_nonzero(out)));
    checked
        .run(request, |cx, reduction, _, outputs| reduction.count_nonzero(cx, outputs[0].slice()))
}

fn truth_of(request: &mut Request<'_>, all: bool) -> Result<()> {
    let checked = Checked::new(request, MASKED, false)?;
    checked.declare(request, DType::Bool)?;
    on_gpu!(request, checked.for_gpu().run(request, move |values, out| values.truth(all, out)));
    checked.run(request, move |cx, reduction, _, outputs| match all {
        true => reduction.all(cx, outputs[0].slice()),
        false => reduction.any(cx, outputs[0].slice()),
    })
}
