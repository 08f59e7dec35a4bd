//! The least and the greatest value, where they are, and the range between them.

use quernel_kernels::reduce::End::{self, Greatest, Least};

use super::arguments::{AXES, Checked, MASKED, PLAIN, initial, results};
use super::reduction;
use crate::call::{Request, on_gpu};
use crate::options::{AxesOptions, ExtremumOptions};
use crate::{DType, Fault, Kind, Result};

const PARAMS: &[&str] = &["axis", "keepdims", "initial"];

reduction! {
    /// The least of real values, or NaN if one is. No values and no `initial` is an error.
    min, Min, MIN: ExtremumOptions = MASKED, PARAMS, same, |request| extremum(request, Least, false);
    /// The greatest of real values, or NaN if one is. No values and no `initial` is an error.
    max, Max, MAX: ExtremumOptions = MASKED, PARAMS, same, |request| extremum(request, Greatest, false);
    /// As [`min`], but NaN only if every value is.
    nanmin, Nanmin, NANMIN: ExtremumOptions = MASKED, PARAMS, same, |request| extremum(request, Least, true);
    /// As [`max`], but NaN only if every value is.
    nanmax, Nanmax, NANMAX: ExtremumOptions = MASKED, PARAMS, same, |request| extremum(request, Greatest, true);
    /// Where the first least value or NaN is, as `i64`, counting the reduced axes in row-major order.
    argmin, Argmin, ARGMIN: AxesOptions = PLAIN, AXES, index, |request| position(request, Least, false);
    /// Where the first greatest value or NaN is, as `i64`, counting the reduced axes in row-major order.
    argmax, Argmax, ARGMAX: AxesOptions = PLAIN, AXES, index, |request| position(request, Greatest, false);
    /// As [`argmin`], leaving out NaN. Nothing but NaN is an error.
    nanargmin, Nanargmin, NANARGMIN: AxesOptions = PLAIN, AXES, index, |request| position(request, Least, true);
    /// As [`argmax`], leaving out NaN. Nothing but NaN is an error.
    nanargmax, Nanargmax, NANARGMAX: AxesOptions = PLAIN, AXES, index, |request| position(request, Greatest, true);
    /// The greatest value less the least. Signed integers give `i64`, so that it does not wrap.
    ptp, Ptp, PTP: AxesOptions = PLAIN, AXES, range_dtype, range;
}

fn same(a: DType, _: Option<DType>) -> Option<DType> {
    (!a.is_complex()).then_some(a)
}

fn index(a: DType, _: Option<DType>) -> Option<DType> {
    (!a.is_complex()).then_some(DType::I64)
}

fn range_dtype(a: DType, _: Option<DType>) -> Option<DType> {
    match a.kind() {
        Kind::Bool | Kind::Complex => None,
        Kind::Signed => Some(DType::I64),
        Kind::Unsigned | Kind::Float => Some(a),
    }
}

fn extremum(request: &mut Request<'_>, end: End, skip_nan: bool) -> Result<()> {
    let (checked, dtype) = (Checked::new(request, MASKED, skip_nan)?, request.result_dtype());
    let initial = initial(request, dtype)?;
    if initial.is_none() {
        checked.require_values(request, if end == Least { "min" } else { "max" })?;
        if request.optional(1).is_some() {
            return Err(
                Fault::Value.of("initial", "it is needed with `where`, which may leave no values")
            );
        }
    }
    checked.declare(request, dtype)?;
    on_gpu!(request, checked.for_gpu().extremum(request, end, initial));
    checked.run(request, move |cx, reduction, _, outputs| {
        reduction.extremum(cx, end, initial, results(&mut outputs[0]))
    })
}

fn position(request: &mut Request<'_>, end: End, skip_nan: bool) -> Result<()> {
    let checked = Checked::new(request, PLAIN, skip_nan)?;
    // Positions over several axes are counted in row-major order.
    let several = !checked.axes.is_single();
    let checked = checked.by_rows_if(several);
    checked.require_values(request, if end == Least { "argmin" } else { "argmax" })?;
    checked.declare(request, DType::I64)?;
    on_gpu!(request, checked.for_gpu().run(request, move |values, out| values.position(end, out)));
    checked.run(request, move |cx, reduction, _, outputs| {
        reduction.position(cx, end, outputs[0].slice())
    })
}

fn range(request: &mut Request<'_>) -> Result<()> {
    let checked = Checked::new(request, PLAIN, false)?;
    checked.require_values(request, "ptp")?;
    checked.declare(request, request.result_dtype())?;
    on_gpu!(request, checked.for_gpu().run(request, |values, out| values.range(out)));
    checked.run(request, |cx, reduction, _, outputs| reduction.range(cx, results(&mut outputs[0])))
}
