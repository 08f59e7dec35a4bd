//! The data, the weights and the settings of an estimate, as every language gives them.

use quernel_kernels::Source;
use quernel_kernels::covariance::Samples;
use quernel_kernels::density::{Bandwidth, Estimate, Kernel, Points, Settings};

use crate::call::{Argument, Input, Inputs, Request};
use crate::functions::distances::float_result;
use crate::registry::{Value, missing};
use crate::{Cx, DType, Fault, Layout, Params, Result};

/// Checked data, with any weights in the next input.
pub(super) struct Sample {
    position: usize,
    pub layout: Layout,
    /// The type of the densities.
    dtype: DType,
    pub settings: Settings,
}

impl Sample {
    /// The input at `position`. Without a `default`, the bandwidth must be given.
    #[inline]
    pub fn new(
        request: &Request<'_>,
        position: usize,
        default: Option<Bandwidth>,
        leave_one_out: bool,
    ) -> Result<Self> {
        let (data, params) = (request.input(position)?, request.params());
        let settings = Settings {
            bandwidth: bandwidth(params)?.or(default).ok_or_else(|| missing("bandwidth"))?,
            kernel: params.choice("kernel", Kernel::NAMED)?.unwrap_or_default(),
            rtol: params.get("rtol")?.unwrap_or(0.0),
            bounds: params.get("bounds")?.map(|value| bounds(params, value)).transpose()?,
        };
        let dtype = float_result(request.optional(0).unwrap_or(data).dtype, Some(data.dtype))
            .unwrap_or(DType::F64);
        let sample = Self { position, layout: rows(data)?, dtype, settings };
        let (len, _) = sample.shape();
        sample.settings.check(sample.shape(), leave_one_out)?;
        match request.optional(position + 1) {
            Some(weights) if weights.dtype.is_complex() => {
                Err(Fault::Type.of("weights", "must be real"))
            }
            Some(weights) if weights.shape() != [len] => Err(Fault::Shape.of(
                "weights",
                format!("has shape {:?}, but the data has {len} rows", weights.shape()),
            )),
            _ => Ok(sample),
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.layout.shape()[0], self.layout.shape()[1])
    }

    /// The data and any weights.
    #[inline]
    pub fn read<'a>(
        &'a self,
        cx: &Cx<'_>,
        inputs: &'a Inputs<'_>,
    ) -> Result<(Points<'a>, Option<Source<'a, f64>>)> {
        let data = points(cx, inputs[self.position].with_layout(&self.layout), self.dtype)?;
        Ok((data, inputs.get(self.position + 1).map(Input::source)))
    }

    pub fn estimate<'a>(
        &'a self,
        cx: &Cx<'_>,
        inputs: &'a Inputs<'_>,
    ) -> Result<(Points<'a>, Estimate)> {
        let (data, weights) = self.read(cx, inputs)?;
        Ok((data, Estimate::new(cx, data, weights, &self.settings)?))
    }
}

/// An input as points whose densities are to be of type `dtype`.
#[inline]
pub(super) fn points<'a>(cx: &Cx<'_>, input: Input<'a>, dtype: DType) -> Result<Points<'a>> {
    let points = Points::new(input.source(), (dtype == DType::F32).then(|| input.source()));
    match input.dtype {
        DType::I64 => points.exactly(cx, Samples::Signed(input.view())),
        DType::U64 => points.exactly(cx, Samples::Unsigned(input.view())),
        _ => Ok(points),
    }
}

/// The layout with a row for each point.
#[inline]
fn rows(points: Argument<'_>) -> Result<Layout> {
    match (points.shape(), points.layout.strides()) {
        (&[len], &[step]) => Layout::new(&[len, 1], &[step, 1], points.layout.offset()),
        ([_, _], _) => Ok(points.layout.clone()),
        (shape, _) => Err(Fault::Shape.of(
            points.name,
            format!("must be 2-D, one row a point, or 1-D, but has shape {shape:?}"),
        )),
    }
}

/// The rows of queries, which must be as wide as those of the data.
#[inline]
pub(super) fn rows_like(x: Argument<'_>, width: usize) -> Result<Layout> {
    let layout = rows(x)?;
    if layout.shape()[1] != width {
        let cause = format!("its rows have width {}, and those of data {width}", layout.shape()[1]);
        return Err(Fault::Shape.of(x.name, cause));
    }
    Ok(layout)
}

fn is_nested(value: &Value) -> bool {
    value.items().iter().any(|item| matches!(item, Value::List(_)))
}

fn bandwidth(params: &Params) -> Result<Option<Bandwidth>> {
    const NAME: &str = "bandwidth";
    Ok(match params.get::<&Value>(NAME)? {
        None => None,
        Some(Value::Number(_)) => params.get(NAME)?.map(Bandwidth::Scalar),
        Some(Value::Text(_)) => params.choice(NAME, Bandwidth::RULES)?.cloned(),
        Some(value) if is_nested(value) => params.get(NAME)?.map(Bandwidth::Covariance),
        Some(_) => params.get(NAME)?.map(Bandwidth::PerAxis),
    })
}

fn bounds(params: &Params, value: &Value) -> Result<Vec<[f64; 2]>> {
    let pairs: Vec<Vec<f64>> =
        if is_nested(value) { params.require("bounds")? } else { vec![params.require("bounds")?] };
    let refuse = |pair| {
        Fault::Shape.of("bounds", format!("must be pairs of low and high, but holds {pair:?}"))
    };
    pairs.into_iter().map(|pair| pair.try_into().map_err(refuse)).collect()
}

pub(super) fn nested(rows: &[impl AsRef<[f64]>]) -> Value {
    Value::List(rows.iter().map(|row| row.as_ref().into()).collect())
}

fn name_of<T: PartialEq>(named: &[(&'static str, T)], wanted: T) -> Value {
    named.iter().find(|(_, each)| *each == wanted).map_or("", |(name, _)| *name).into()
}

impl From<Bandwidth> for Value {
    fn from(bandwidth: Bandwidth) -> Self {
        match bandwidth {
            Bandwidth::Scalar(size) => size.into(),
            Bandwidth::PerAxis(sizes) => sizes.as_slice().into(),
            Bandwidth::Covariance(rows) => nested(&rows),
            rule => name_of(Bandwidth::RULES, &rule),
        }
    }
}

impl From<Kernel> for Value {
    fn from(kernel: Kernel) -> Self {
        name_of(Kernel::NAMED, kernel)
    }
}
