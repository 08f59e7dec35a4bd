//! The arguments that the functions on pairs of rows share.

use quernel_queue::backend::Recycle;
use std::borrow::Cow;
use std::sync::Arc;

use quernel_kernels::distance::Points;
pub use quernel_kernels::distance::{CustomMetric, Distance, Metric};
use quernel_kernels::pair::{self, Table};
use quernel_kernels::simd::Float;

use crate::call::{Argument, Input, Inputs, Request};
use crate::options::MetricOptions;
use crate::registry::Value;
use crate::{Call, Cx, DType, Fault, IntoOperand, Result};

/// Runs `$body` with `$T` as the float type that `$dtype` names.
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype == $crate::DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(crate) use with_float;

/// `f32` if all inputs are `f32` or all are `f16`, and `f64` for any other real inputs.
pub(crate) fn float_result(first: DType, second: Option<DType>) -> Option<DType> {
    match (first, second.unwrap_or(first)) {
        (DType::F32, DType::F32) | (DType::F16, DType::F16) => Some(DType::F32),
        (first, second) => (!first.is_complex() && !second.is_complex()).then_some(DType::F64),
    }
}

/// The type that a matrix of distances is computed in: the entry's, or `f64` for such an `out`.
#[inline]
pub(crate) fn matrix_dtype(request: &Request<'_>) -> DType {
    request.out_dtype().filter(|&out| out == DType::F64).unwrap_or(request.result_dtype())
}

/// The number of rows of a matrix of points, and their width.
#[inline]
pub(crate) fn rows(points: Argument<'_>) -> Result<(usize, usize)> {
    pair::shape_of(points.name, points.layout)
}

/// The number of rows of `points`, which must be as wide as those of `other`.
#[inline]
pub(crate) fn check_width(points: Argument<'_>, other: Argument<'_>) -> Result<usize> {
    let ((len, width), (_, expected)) = (rows(points)?, rows(other)?);
    check_same_width((points.name, width), (other.name, expected)).map(|()| len)
}

/// Checks that one argument's rows are as wide as another's.
#[inline]
pub(crate) fn check_same_width(
    (name, width): (&'static str, usize),
    (other, expected): (&str, usize),
) -> Result<()> {
    if width != expected {
        let cause = format!("its rows have width {width}, and those of {other} {expected}");
        return Err(Fault::Shape.of(name, cause));
    }
    Ok(())
}

/// An input that has passed [`rows`], for the pair engine.
#[inline]
pub(crate) fn table<'a, T: Float>(input: &Input<'a>) -> Result<Table<'a, T>> {
    Table::new("x", input.source(), input.source())
}

/// As [`table`], for the distance kernels.
#[inline]
pub(crate) fn points<'a, T: Float>(input: &Input<'a>) -> Result<Points<'a, T>> {
    let is_long = matches!(input.dtype, DType::I64 | DType::U64);
    Ok(Points::new(table(input)?, is_long.then(|| input.source())))
}

impl<'a, R> Call<'a, MetricOptions, R> {
    /// Measures by a [`Metric`], its name, or a [`Distance`]. The default is Euclidean.
    #[inline]
    pub fn metric(self, metric: impl Into<Value>) -> Self {
        self.param("metric", metric)
    }

    /// Weights the coordinates by an array, as [`Distance::weights`] does by a slice.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("w", weights)
    }
}

impl From<Metric> for Value {
    #[inline]
    fn from(metric: Metric) -> Self {
        metric.names()[0].into()
    }
}

impl From<Distance> for Value {
    fn from(distance: Distance) -> Self {
        match distance.metric().filter(|_| !distance.has_parameters()) {
            Some(metric) => metric.into(),
            None => Self::Object(Arc::new(distance)),
        }
    }
}

/// The metric that a call asks for: the parameters `metric` and `p`, and the inputs `w`, `V`, `VI`.
pub(crate) struct Asked {
    pub distance: Distance,
    /// The place of `w` among the inputs. `V` and `VI` follow it.
    pub first: usize,
    pub width: usize,
}

impl Asked {
    /// Checks all but the values of the three inputs, for rows of `width`.
    #[inline]
    pub fn new(request: &Request<'_>, first: usize, width: usize) -> Result<Self> {
        let unknown = || Fault::Type.of("metric", "expected a name or a Distance");
        let mut distance = match request.params().get::<&Value>("metric")? {
            None => Distance::default(),
            Some(Value::Object(object)) => object.downcast_ref().cloned().ok_or_else(unknown)?,
            Some(_) => request.params().require::<&str>("metric")?.parse::<Metric>()?.into(),
        };
        if let Some(p) = request.params().get("p")? {
            distance = distance.p(p);
        }
        distance.check(width)?;
        for (position, ndim) in (first..).zip([1, 1, 2]) {
            let Some(given) = request.optional(position) else { continue };
            distance.check_takes(given.name)?;
            let expected = &[width, width][..ndim];
            if given.dtype.is_complex() {
                return Err(
                    Fault::Type.of(given.name, format!("must be real, not {}", given.dtype))
                );
            } else if given.shape() != expected {
                let cause =
                    format!("has shape {:?}, but the rows call for {expected:?}", given.shape());
                return Err(Fault::Shape.of(given.name, cause));
            }
        }
        Ok(Self { distance, first, width })
    }

    /// The distance with the three inputs read and checked.
    #[inline]
    pub fn read(&self, cx: &Cx<'_>, inputs: &Inputs<'_>) -> Result<Cow<'_, Distance>> {
        self.with_values(|position| {
            let Some(input) = inputs.get(position) else { return Ok(None) };
            let mut values = cx.recycled(input.layout.len())?;
            input.source::<f64>().gather_flat(cx.simd(), 0, &mut values);
            Ok(Some(values[..].into()))
        })
    }

    /// As [`read`](Self::read), where `values_at` reads the input at a position, if there is one.
    #[inline]
    pub fn with_values(
        &self,
        values_at: impl Fn(usize) -> Result<Option<Arc<[f64]>>>,
    ) -> Result<Cow<'_, Distance>> {
        type Setter = fn(Distance, Arc<[f64]>) -> Distance;
        let setters: [Setter; 3] =
            [Distance::weights, Distance::variances, Distance::inverse_covariance];
        let mut distance = Cow::Borrowed(&self.distance);
        for (position, set) in (self.first..).zip(setters) {
            let Some(values) = values_at(position)? else { continue };
            distance = Cow::Owned(set(distance.into_owned(), values));
            distance.check(self.width)?;
        }
        Ok(distance)
    }
}
