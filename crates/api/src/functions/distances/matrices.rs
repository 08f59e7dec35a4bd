//! The distances between all pairs of rows.

use quernel_kernels::distance::{self, Measurable};
use quernel_kernels::{Element, Source};

use super::arguments::{Asked, check_width, float_result, matrix_dtype, points, rows, with_float};
use crate::call::{Input, Output, on_gpu};
use crate::functions::Builtin;
use crate::options::{MetricOptions, SquareformOptions};
use crate::registry::Signature;
use crate::{Call, Cx, Fault, Function, IntoOperand, Result};

/// The distance from each row of `x` (m by k) to each row of `y` (n by k), as an m by n matrix.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let (x, y) = ([[0.0, 0.0], [3.0, 4.0]], [[3.0, 0.0]]);
/// assert_eq!(quernel::cdist(&x, &x).run()?.to_vec::<f64>()?, [0.0, 5.0, 5.0, 0.0]);
/// assert_eq!(quernel::cdist(&x, &y).metric("l1").run()?.to_vec::<f64>()?, [3.0, 4.0]);
/// # Ok(()) }
/// ```
#[inline]
pub fn cdist<'a>(x: impl IntoOperand<'a>, y: impl IntoOperand<'a>) -> Call<'a, MetricOptions> {
    Call::of(Function::Cdist).input("x", x).input("y", y)
}

pub(in crate::functions) const CDIST: Builtin = Builtin {
    signature: Signature {
        name: "cdist",
        inputs: &["x", "y", "w", "V", "VI"],
        keyed: 2,
        params: &["metric", "p"],
    },
    result_dtype: |x, y| float_result(x, Some(y?)),
    body: |request| {
        let (x, y, dtype) = (request.input(0)?, request.input(1)?, matrix_dtype(request));
        let (m, width) = rows(x)?;
        request.output(dtype, &[m, check_width(y, x)?])?;
        let asked = Asked::new(request, 2, width)?;
        on_gpu!(request, crate::gpu::distances::matrix(request, asked, &[None; 2]));
        request.run(move |cx, inputs, outputs| {
            let distance = asked.read(cx, inputs)?;
            with_float!(dtype, T => {
                T::cdist(cx, &points(&inputs[0])?, &points(&inputs[1])?, &distance, outputs[0].slice())
            })
        })
    },
};

/// The distance between each pair of rows `i < j` of `x`, in the order (0, 1), (0, 2), ..., (1, 2), ...
#[inline]
pub fn pdist<'a>(x: impl IntoOperand<'a>) -> Call<'a, MetricOptions> {
    Call::of(Function::Pdist).input("x", x)
}

pub(in crate::functions) const PDIST: Builtin = Builtin {
    signature: Signature {
        name: "pdist",
        inputs: &["x", "w", "V", "VI"],
        keyed: 1,
        params: &["metric", "p"],
    },
    result_dtype: float_result,
    body: |request| {
        let ((n, width), dtype) = (rows(request.input(0)?)?, matrix_dtype(request));
        request.output(dtype, &[pairs(n)])?;
        let asked = Asked::new(request, 1, width)?;
        on_gpu!(request, crate::gpu::distances::matrix(request, asked, &[None]));
        request.run(move |cx, inputs, outputs| {
            let distance = asked.read(cx, inputs)?;
            with_float!(dtype, T => T::pdist(cx, &points(&inputs[0])?, &distance, outputs[0].slice()))
        })
    },
};

/// The number of pairs among `n` points. If that overflows, a number too large to allocate.
pub(crate) fn pairs(n: usize) -> usize {
    n.saturating_mul(n.saturating_sub(1)) / 2
}

/// Turns the result of [`pdist`] into a symmetric matrix with a zero diagonal, or such a matrix back.
pub fn squareform<'a>(x: impl IntoOperand<'a>) -> Call<'a, SquareformOptions> {
    Call::of(Function::Squareform).input("x", x)
}

impl Call<'_, SquareformOptions> {
    /// With `false`, takes a matrix's upper triangle whatever its diagonal and lower triangle hold.
    pub fn checks(self, checks: bool) -> Self {
        self.param("checks", checks)
    }

    /// With `"tomatrix"` or `"tovector"`, refuses an input that would convert the other way.
    pub fn force(self, direction: &'static str) -> Self {
        self.param("force", direction)
    }
}

pub(in crate::functions) const SQUAREFORM: Builtin = Builtin {
    signature: Signature {
        name: "squareform",
        inputs: &["x"],
        keyed: 1,
        params: &["force", "checks"],
    },
    result_dtype: |x, _| (!x.is_complex()).then_some(x),
    body: |request| {
        let (x, checks) = (request.input(0)?, request.params().get("checks")?.unwrap_or(true));
        check_forced(request.params().get("force")?.unwrap_or("no"), x.shape())?;
        let side = (2 * x.layout.len()).isqrt() + 1;
        match *x.shape() {
            [len] if pairs(side) == len => request.output(x.dtype, &[side, side])?,
            [n, width] if n == width => request.output(x.dtype, &[pairs(n)])?,
            ref shape => {
                let cause = format!("shape {shape:?} is neither square nor n (n - 1) / 2 long");
                return Err(Fault::Shape.of("x", cause));
            }
        }
        request.run(move |cx, inputs, outputs| {
            let x = &inputs[0];
            if checks && x.layout.ndim() == 2 {
                distance::check_square(cx, x.source())?;
            }
            let convert = match x.dtype.size() {
                1 => convert::<u8>,
                2 => convert::<u16>,
                4 => convert::<u32>,
                _ => convert::<u64>,
            };
            convert(cx, x, side, &mut outputs[0])
        })
    },
};

/// Checks that an input of `shape` converts in the direction that `force` names, if it names one.
fn check_forced(force: &str, shape: &[usize]) -> Result<()> {
    let directions = [("no", shape.len()), ("tomatrix", 1), ("tovector", 2)];
    match directions.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(force)) {
        Some((_, ndim)) if ndim == shape.len() => Ok(()),
        Some((name, ndim)) => {
            Err(Fault::Shape
                .of("x", format!("must be {ndim}-D for {name}, but has shape {shape:?}")))
        }
        None => {
            Err(Fault::Value.of("force", format!("{force:?} is not one of no, tomatrix, tovector")))
        }
    }
}

/// Moves the elements as the unsigned integers `Bits` of their size.
fn convert<Bits: Element>(
    cx: &Cx<'_>,
    x: &Input<'_>,
    side: usize,
    out: &mut Output<'_>,
) -> Result<()> {
    let source = Source::<Bits>::new(x.view::<Bits>());
    match x.layout.ndim() {
        1 => distance::expand(cx, source, side, out.slice()),
        _ => distance::condense(cx, source, out.slice()),
    }
}
