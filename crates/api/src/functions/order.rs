//! Medians, quantiles and percentiles along any axes.

use quernel_kernels::reduce::Axes;
pub use quernel_kernels::select::Method as QuantileMethod;
use quernel_kernels::select::{self, Quantiles, Values};
use quernel_kernels::{Dims, Layout, Source};
use quernel_queue::backend::Recycle;

use super::Builtin;
use super::reductions::arguments::{declare, listed_axes, weights_layout};
use crate::call::{Argument, Input, Output, Request, on_gpu};
use crate::options::{AxesOptions, QuantileOptions};
use crate::registry::{FromValue, Signature, Value};
use crate::{
    Bool, Call, Cx, DType, Fault, Function, IntoOperand, Kind, Number, Operand, Result, f16,
};

const METHODS: &[(&str, QuantileMethod)] = &[
    ("inverted_cdf", QuantileMethod::InvertedCdf),
    ("averaged_inverted_cdf", QuantileMethod::AveragedInvertedCdf),
    ("closest_observation", QuantileMethod::ClosestObservation),
    ("interpolated_inverted_cdf", QuantileMethod::InterpolatedInvertedCdf),
    ("hazen", QuantileMethod::Hazen),
    ("weibull", QuantileMethod::Weibull),
    ("linear", QuantileMethod::Linear),
    ("median_unbiased", QuantileMethod::MedianUnbiased),
    ("normal_unbiased", QuantileMethod::NormalUnbiased),
    ("lower", QuantileMethod::Lower),
    ("higher", QuantileMethod::Higher),
    ("midpoint", QuantileMethod::Midpoint),
    ("nearest", QuantileMethod::Nearest),
];

impl Call<'_, QuantileOptions> {
    /// Estimates by this method. Weights go with [`QuantileMethod::InvertedCdf`] only.
    pub fn method(self, method: QuantileMethod) -> Self {
        let named = METHODS.iter().find(|(_, known)| *known == method);
        self.param("method", named.expect("every method has a name").0)
    }
}

macro_rules! medians {
    ($($(#[$doc:meta])* $name:ident, $variant:ident, $builtin:ident, skip_nan: $skip_nan:literal;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<'a>(a: impl IntoOperand<'a>) -> Call<'a, AxesOptions> {
            Call::of(Function::$variant).input("a", a)
        }

        pub(super) const $builtin: Builtin = Builtin {
            signature: Signature {
                name: stringify!($name),
                inputs: &["a"],
                keyed: 1,
                // NumPy's callers may permit overwriting, and the input is left alone all the same.
                params: &["axis", "keepdims", "overwrite_input"],
            },
            result_dtype: interpolated_dtype,
            body: |request| Plan::median(request, $skip_nan)?.run(request),
        };
    )*};
}

medians! {
    /// The middle value, or the mean of the middle two. Integers give `f64`, and one NaN gives NaN.
    ///
    /// ```
    /// # fn main() -> quernel::Result<()> {
    /// assert_eq!(quernel::median(&[7, 1, 4, 2]).item::<f64>()?, 3.0);
    /// # Ok(()) }
    /// ```
    median, Median, MEDIAN, skip_nan: false;
    /// As [`median`], leaving out NaN.
    nanmedian, Nanmedian, NANMEDIAN, skip_nan: true;
}

macro_rules! quantiles {
    ($($(#[$doc:meta])* $name:ident, $variant:ident, $builtin:ident, $whole:literal, skip_nan: $skip_nan:literal;)*) => {$(
        $(#[$doc])*
        pub fn $name<'a>(a: impl IntoOperand<'a>, q: impl IntoOperand<'a>) -> Call<'a, QuantileOptions> {
            with_q(Call::of(Function::$variant).input("a", a), q.into_operand())
        }

        pub(super) const $builtin: Builtin = Builtin {
            signature: Signature {
                name: stringify!($name),
                inputs: &["a", "q", "weights"],
                keyed: 1,
                // `q` is the parameter if it is a plain number, and otherwise the input.
                params: &["q", "axis", "keepdims", "method", "overwrite_input"],
            },
            result_dtype: interpolated_dtype,
            body: |request| Plan::quantile(request, $whole, $skip_nan)?.run(request),
        };
    )*};
}

quantiles! {
    /// The quantiles `q`, each from 0 to 1. The result's shape starts with that of `q`.
    ///
    /// A method that picks one of the values keeps their type. The others give a float: the type
    /// that `a` and an array `q` promote to, or for a plain number `q` that of [`median`].
    ///
    /// ```
    /// # fn main() -> quernel::Result<()> {
    /// use quernel::{QuantileMethod, quantile};
    ///
    /// let rows = [[10, 7, 4], [3, 2, 1]];
    /// let quartiles = quantile(&rows, &[0.25, 0.75]).axis(1).run()?;
    /// assert_eq!(quartiles.to_vec::<f64>()?, [5.5, 1.5, 8.5, 2.5]);
    /// assert_eq!(quantile(&rows, 0.5).method(QuantileMethod::Higher).item::<i32>()?, 4);
    /// # Ok(()) }
    /// ```
    quantile, Quantile, QUANTILE, 1.0, skip_nan: false;
    /// As [`quantile`], leaving out NaN.
    nanquantile, Nanquantile, NANQUANTILE, 1.0, skip_nan: true;
    /// As [`quantile`], with `q` from 0 to 100.
    percentile, Percentile, PERCENTILE, 100.0, skip_nan: false;
    /// As [`percentile`], leaving out NaN.
    nanpercentile, Nanpercentile, NANPERCENTILE, 100.0, skip_nan: true;
}

/// A plain number goes as a parameter, which the call checks and which has no element type.
fn with_q<'a>(
    call: Call<'a, QuantileOptions>,
    q: Result<Operand<'a>>,
) -> Call<'a, QuantileOptions> {
    match q {
        Ok(Operand::Number(q)) => call.param("q", q),
        array => call.input("q", array),
    }
}

fn interpolated_dtype(a: DType, _: Option<DType>) -> Option<DType> {
    (!a.is_complex()).then_some(if a.is_inexact() { a } else { DType::F64 })
}

/// The float that points between values are rounded to: `dtype`, or that of a more precise `out`.
#[inline]
fn widened(request: &Request<'_>, dtype: DType) -> DType {
    let out = request.out_dtype().filter(|out| out.is_inexact());
    out.map_or(dtype, |out| dtype.promote(out.real()))
}

/// A call whose arguments are valid.
pub(crate) struct Plan {
    pub axes: Axes,
    /// The only quantile, unless they are an input.
    pub q: Option<f64>,
    /// What `q` is out of.
    pub whole: f64,
    pub method: QuantileMethod,
    pub skip_nan: bool,
    /// The weights in the values' shape.
    pub weights: Option<Box<Layout>>,
}

impl Plan {
    #[inline(always)]
    fn median(request: &mut Request<'_>, skip_nan: bool) -> Result<Self> {
        let (axes, method) = (checked_axes(request)?, QuantileMethod::Linear);
        let (dtype, keepdims) =
            (widened(request, request.result_dtype()), request.params().flag("keepdims")?);
        declare(request, dtype, axes, keepdims)?;
        Ok(Self { axes, q: Some(0.5), whole: 1.0, method, skip_nan, weights: None })
    }

    fn quantile(request: &mut Request<'_>, whole: f64, skip_nan: bool) -> Result<Self> {
        let (a, params, axes) = (request.input(0)?, request.params(), checked_axes(request)?);
        let mut method = params.choice("method", METHODS)?.unwrap_or_default();
        let weights =
            request.optional(2).map(|weights| checked_weights(request, a, weights, method));
        let weights = weights.transpose()?.map(Box::new);

        let scalar = params.get::<Number>("q")?;
        let (q_dtype, mut shape) = match (scalar, request.optional(1)) {
            (Some(_), Some(_)) => {
                return Err(Fault::Value.of("q", "was given both as a number and as an array"));
            }
            (Some(q), None) => (q.dtype(), Dims::new()),
            _ => request.input(1).map(|q| (q.dtype, q.shape().into()))?,
        };
        if q_dtype.is_complex() {
            return Err(Fault::Type.of("q", format!("must be real, not {q_dtype}")));
        }
        if shape.len() > 2 {
            return Err(
                Fault::Shape.of("q", format!("must be a scalar or 1d, not of shape {shape:?}"))
            );
        }
        let q = scalar.map(|q| q.cast::<f64>() / whole);
        check_range(q.as_slice(), whole)?;

        // Whole quantiles are the ends, which NumPy gives in the values' type.
        if method == QuantileMethod::Linear && whole == 1.0 && q_dtype.kind() < Kind::Float {
            method = QuantileMethod::Lower;
        }
        let dtype = match scalar {
            _ if method.is_discrete() => a.dtype,
            Some(_) => widened(request, request.result_dtype()),
            None if q_dtype.is_inexact() => widened(request, a.dtype.promote(q_dtype)),
            None => DType::F64,
        };
        shape.extend(axes.result_shape(a.shape(), params.flag("keepdims")?));
        if !dtype.is_inexact() && axes.reduced_len(a.shape()) == 0 && !shape.contains(&0) {
            return Err(
                Fault::Shape.of("a", format!("has no values to pick from, and {dtype} has no NaN"))
            );
        }
        request.output(dtype, &shape)?;
        Ok(Self { axes, q, whole, method, skip_nan, weights })
    }

    #[inline(always)]
    fn run(self, request: &mut Request<'_>) -> Result<()> {
        on_gpu!(request, crate::gpu::order::quantiles(request, self));
        request.run(move |cx, inputs, outputs| {
            let weights =
                self.weights.as_deref().map(|layout| inputs[2].with_layout(layout).source());
            if let Some(q) = self.q {
                return self.select(cx, inputs[0], &[q], weights, &mut outputs[0]);
            }
            let mut q = cx.recycled::<f64>(inputs[1].layout.len())?;
            quernel_kernels::map::copy(
                cx,
                inputs[1].source(),
                &mut q,
                &Layout::row_major(inputs[1].layout.shape())?,
            )?;
            if self.whole != 1.0 {
                q.iter_mut().for_each(|q| *q /= self.whole);
            }
            check_range(&q, self.whole)?;
            self.select(cx, inputs[0], &q, weights, &mut outputs[0])
        })
    }

    fn select(
        &self,
        cx: &Cx<'_>,
        a: Input<'_>,
        q: &[f64],
        weights: Option<Source<'_, f64>>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let request = select::Request { q, method: self.method, skip_nan: self.skip_nan };
        let out = match (out.dtype(), out.dtype().size()) {
            (DType::F16, _) => Quantiles::F16(out.slice()),
            (DType::F32, _) => Quantiles::F32(out.slice()),
            (DType::F64, _) => Quantiles::F64(out.slice()),
            (_, 1) => Quantiles::Bits8(out.slice()),
            (_, 2) => Quantiles::Bits16(out.slice()),
            (_, 4) => Quantiles::Bits32(out.slice()),
            _ => Quantiles::Bits64(out.slice()),
        };
        select::quantiles(cx, values(a), weights, self.axes, request, out)
    }
}

#[inline(always)]
fn checked_axes(request: &Request<'_>) -> Result<Axes> {
    let Some(axis) = request.params().get::<&Value>("axis")? else { return Ok(Axes::ALL) };
    let ndim = request.input(0)?.shape().len();
    match axis {
        Value::List(_) => Axes::new(&listed_axes(axis)?, ndim),
        _ => Axes::new(&[isize::from_value("axis", axis)?], ndim),
    }
}

fn checked_weights(
    request: &Request<'_>,
    a: Argument<'_>,
    weights: Argument<'_>,
    method: QuantileMethod,
) -> Result<Layout> {
    if method != QuantileMethod::InvertedCdf {
        return Err(Fault::Value.of("weights", "Only method 'inverted_cdf' supports weights"));
    }
    if weights.dtype.is_complex() {
        return Err(Fault::Type.of("weights", format!("must be real, not {}", weights.dtype)));
    }
    let listed = request.params().get::<&Value>("axis")?.map(listed_axes).transpose()?;
    weights_layout(a, weights, listed.as_deref())
}

pub(crate) fn check_range(q: &[f64], whole: f64) -> Result<()> {
    if q.iter().fold(true, |all, q| all & (0.0..=1.0).contains(q)) {
        return Ok(());
    }
    let what = if whole == 1.0 { "Quantiles" } else { "Percentiles" };
    Err(Fault::Value.of("q", format!("{what} must be in the range [0, {whole}]")))
}

#[inline(always)]
pub(super) fn values(a: Input<'_>) -> Values<'_> {
    match a.dtype {
        DType::Bool => a.view::<Bool>().into(),
        DType::U8 => a.view::<u8>().into(),
        DType::I8 => a.view::<i8>().into(),
        DType::U16 => a.view::<u16>().into(),
        DType::I16 => a.view::<i16>().into(),
        DType::U32 => a.view::<u32>().into(),
        DType::I32 => a.view::<i32>().into(),
        DType::U64 => a.view::<u64>().into(),
        DType::I64 => a.view::<i64>().into(),
        DType::F16 => a.view::<f16>().into(),
        DType::F32 => a.view::<f32>().into(),
        DType::F64 => a.view::<f64>().into(),
        DType::C64 | DType::C128 => unreachable!("no entry takes complex values"),
    }
}
