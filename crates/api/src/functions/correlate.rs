//! Correlation and convolution of two sequences.

use std::ops::Range;

use quernel_kernels::correlate::{self as kernels, Inexact, Integers, Pairing};

use super::Builtin;
use crate::call::{Argument, Input, Output, Request, on_gpu};
use crate::dtype::with_dtype;
use crate::options::CorrelateOptions;
use crate::registry::{Signature, Value};
use crate::{Call, Complex, Cx, DType, Fault, Function, IntoOperand, Kind, Number, Result};

/// Which outputs of a [`correlate`] or [`convolve`] to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// Those where the shorter input lies wholly within the longer.
    Valid,
    /// The middle ones, as many as the longer input has elements.
    Same,
    /// All that have any term.
    Full,
}

/// In the order of NumPy's numbers for them.
const MODES: &[(&str, Overlap)] =
    &[("valid", Overlap::Valid), ("same", Overlap::Same), ("full", Overlap::Full)];

impl Call<'_, CorrelateOptions> {
    /// Gives these outputs: NumPy's `mode`.
    pub fn mode(self, mode: Overlap) -> Self {
        self.param("mode", MODES[mode as usize].0)
    }

    /// Gives the outputs `c[k]` for these `k`, in place of a mode. Those with no terms are zero.
    pub fn lags(self, lags: Range<isize>) -> Self {
        self.param("lags", [lags.start, lags.end].as_slice())
    }
}

/// The cross-correlation `c[k] = sum(a[k + j] * conj(v[j]))`, by default where it is [valid](Overlap::Valid).
///
/// Integers give 64-bit integers, which are exact or else an error. A NaN, an infinity or a huge
/// value affects only the outputs whose terms it is in.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let (a, v) = ([1, 2, 3], [1, 10]);
/// assert_eq!(quernel::correlate(&a, &v).run()?.to_vec::<i64>()?, [21, 32]);
/// assert_eq!(quernel::correlate(&a, &v).lags(-2..1).run()?.to_vec::<i64>()?, [0, 10, 21]);
/// # Ok(()) }
/// ```
#[inline]
pub fn correlate<'a>(
    a: impl IntoOperand<'a>,
    v: impl IntoOperand<'a>,
) -> Call<'a, CorrelateOptions> {
    Call::of(Function::Correlate).input("a", a).input("v", v)
}

/// The convolution `c[k] = sum(a[k - j] * v[j])`, by default in [full](Overlap::Full).
///
/// Types and accuracy are those of [`correlate`].
#[inline]
pub fn convolve<'a>(
    a: impl IntoOperand<'a>,
    v: impl IntoOperand<'a>,
) -> Call<'a, CorrelateOptions> {
    Call::of(Function::Convolve).input("a", a).input("v", v)
}

pub(super) const CORRELATE: Builtin = Builtin {
    signature: Signature {
        name: "correlate",
        inputs: &["a", "v"],
        keyed: 2,
        params: &["mode", "lags"],
    },
    result_dtype,
    body: |request| run(request, false),
};

pub(super) const CONVOLVE: Builtin = Builtin {
    signature: Signature { name: "convolve", ..CORRELATE.signature },
    result_dtype,
    body: |request| run(request, true),
};

fn result_dtype(a: DType, v: Option<DType>) -> Option<DType> {
    let common = a.promote(v?);
    Some(match common.kind() {
        Kind::Unsigned => DType::U64,
        Kind::Signed => DType::I64,
        _ => common,
    })
}

fn run(request: &mut Request<'_>, convolve: bool) -> Result<()> {
    let pairing = plan(request, convolve)?;
    on_gpu!(request, crate::gpu::correlate::correlate(request, pairing));
    request
        .run(move |cx, inputs, outputs| compute(cx, inputs[0], inputs[1], pairing, &mut outputs[0]))
}

/// Checks the arguments and declares the result.
fn plan(request: &mut Request<'_>, convolve: bool) -> Result<Pairing> {
    let (a, v) = (length(request.input(0)?, convolve)?, length(request.input(1)?, convolve)?);
    let lags = match (request.params().get::<Vec<isize>>("lags")?, mode(request)?) {
        (Some(_), Some(_)) => return Err(Fault::Value.of("lags", "cannot be given with a mode")),
        (Some(lags), None) => {
            let &[start, stop] = &lags[..] else {
                return Err(
                    Fault::Value.of("lags", format!("expected a start and a stop, got {lags:?}"))
                );
            };
            let count = if stop > start { stop.abs_diff(start) } else { 0 };
            (start.saturating_sub(if convolve { v as isize - 1 } else { 0 }), count)
        }
        (None, mode) => {
            let (shorter, longer) = (a.min(v), a.max(v));
            let (skipped, count) =
                match mode.unwrap_or(if convolve { Overlap::Full } else { Overlap::Valid }) {
                    Overlap::Valid => (shorter - 1, longer - shorter + 1),
                    // NumPy swaps the inputs and reverses the result, which moves an even middle.
                    Overlap::Same if a < v && !convolve => (shorter / 2, longer),
                    Overlap::Same => ((shorter - 1) / 2, longer),
                    Overlap::Full => (0, longer + shorter - 1),
                };
            (skipped as isize + 1 - v as isize, count)
        }
    };
    request.output(request.result_dtype(), &[lags.1])?;
    Ok(Pairing { first_lag: lags.0, convolve })
}

fn length(input: Argument<'_>, allow_scalar: bool) -> Result<usize> {
    match *input.shape() {
        [0] => Err(Fault::Shape.of(input.name, format!("{} cannot be empty", input.name))),
        [len] => Ok(len),
        [] if allow_scalar => Ok(1),
        ref shape => {
            Err(Fault::Shape.of(input.name, format!("must have one axis, not shape {shape:?}")))
        }
    }
}

fn mode(request: &Request<'_>) -> Result<Option<Overlap>> {
    let Some(&Value::Number(Number::Int(number))) = request.params().get("mode")? else {
        return request.params().choice("mode", MODES);
    };
    match usize::try_from(number).ok().and_then(|number| MODES.get(number)) {
        Some(&(_, mode)) => Ok(Some(mode)),
        None => Err(Fault::Value.of("mode", format!("{number} is not 0, 1 or 2"))),
    }
}

fn compute(
    cx: &Cx<'_>,
    a: Input<'_>,
    v: Input<'_>,
    pairing: Pairing,
    out: &mut Output<'_>,
) -> Result<()> {
    let integers = |out: &mut [i64]| kernels::integer(cx, integers(a), integers(v), pairing, out);
    match out.dtype() {
        DType::F16 | DType::F32 => {
            out.write_as::<f32>(cx, |out| f32::correlate(cx, a.source(), v.source(), pairing, out))
        }
        DType::F64 => f64::correlate(cx, a.source(), v.source(), pairing, out.slice()),
        DType::C64 => Complex::<f32>::correlate(cx, a.source(), v.source(), pairing, out.slice()),
        DType::C128 => Complex::<f64>::correlate(cx, a.source(), v.source(), pairing, out.slice()),
        DType::Bool => out.write_as(cx, integers),
        _ => integers(out.slice()),
    }
}

fn integers(input: Input<'_>) -> Integers<'_> {
    with_dtype!(input.dtype, T => Integers::new(input.view::<T>()))
}
