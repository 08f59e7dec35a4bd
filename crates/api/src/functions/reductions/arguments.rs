//! The arguments that the reductions share, checked once and handed to the kernels.

use quernel_kernels::reduce::{Axes, Reduction, Results, Storage, Stored, Values};
use quernel_kernels::{Cast, Dims, Layout, Strides, wrap_axis};
use smallvec::SmallVec;

use crate::call::{Argument, Input, Inputs, Output, Request};
use crate::dtype::with_dtype;
use crate::functions::Builtin;
use crate::host_array::byte_len;
use crate::registry::{FromValue, Signature, Value};
use crate::{Cx, DType, Fault, Kind, Number, Result};

/// A reduction's inputs. The values come first, and weights, which choose the entry too, second.
#[derive(Clone, Copy)]
pub(super) struct Takes {
    pub names: &'static [&'static str],
    pub weighted: bool,
    /// The place of `where`.
    pub mask: Option<usize>,
}

pub(super) const PLAIN: Takes = Takes { names: &["a"], weighted: false, mask: None };
pub(super) const MASKED: Takes = Takes { names: &["a", "where"], weighted: false, mask: Some(1) };
pub(super) const WEIGHTED: Takes = Takes { names: &["a", "weights"], weighted: true, mask: None };

pub(super) const AXES: &[&str] = &["axis", "keepdims"];

pub(super) const fn builtin(
    name: &'static str,
    takes: Takes,
    params: &'static [&'static str],
    result_dtype: fn(DType, Option<DType>) -> Option<DType>,
    body: fn(&mut Request<'_>) -> Result<()>,
) -> Builtin {
    let keyed = if takes.weighted { 2 } else { 1 };
    Builtin {
        signature: Signature { name, inputs: takes.names, keyed, params },
        result_dtype,
        body,
    }
}

/// The type of a mean: floats and complex numbers keep theirs, and weights take part.
pub(super) fn mean_dtype(a: DType, weights: Option<DType>) -> Option<DType> {
    let a = if a.is_inexact() { a } else { DType::F64 };
    weights.map_or(Some(a), |weights| (!weights.is_complex()).then(|| a.promote(weights)))
}

/// An input's place in the signature, and its layout in the values' shape.
type Companion = (usize, Layout);

/// A reduction whose common arguments are valid.
pub(super) struct Checked {
    pub axes: Axes,
    pub keepdims: bool,
    skip_nan: bool,
    /// Whether the results are column-major, as the values are.
    by_columns: bool,
    /// The mask and the weights.
    companions: Option<Box<[Option<Companion>; 2]>>,
}

impl Checked {
    #[inline(always)]
    pub fn new(request: &Request<'_>, takes: Takes, skip_nan: bool) -> Result<Self> {
        let params = request.params();
        let (keepdims, axis) = (params.flag("keepdims")?, params.get::<&Value>("axis")?);
        let axes = match axis {
            Some(axis) => reduced_axes(axis, request.input(0)?.layout.ndim())?,
            None => Axes::ALL,
        };
        let masked = takes.mask.is_some_and(|place| request.optional(place).is_some());
        let companions = match masked || takes.weighted && request.optional(1).is_some() {
            true => Some(companions(request, takes)?),
            false => None,
        };
        let layout = request.input(0)?.layout;
        let by_columns = layout.ndim() > 2
            && !layout.is_row_major()
            && companions.is_none()
            && !request.is_on_gpu()
            && kept_axes_run_down(layout, axes);
        Ok(Self { axes, keepdims, skip_nan, by_columns, companions })
    }

    /// Makes the results row-major if `needed`, whatever the values are.
    #[inline(always)]
    pub fn by_rows_if(mut self, needed: bool) -> Self {
        self.by_columns &= !needed;
        self
    }

    pub fn result_shape(&self, request: &Request<'_>) -> Result<Dims> {
        Ok(self.axes.result_shape(request.input(0)?.shape(), self.keepdims))
    }

    /// Declares the next result.
    #[inline(always)]
    pub fn declare(&self, request: &mut Request<'_>, dtype: DType) -> Result<()> {
        match self.by_columns {
            true => self.declare_by_columns(request, dtype),
            false => declare(request, dtype, self.axes, self.keepdims),
        }
    }

    #[inline(never)]
    fn declare_by_columns(&self, request: &mut Request<'_>, dtype: DType) -> Result<()> {
        request.dense_output(dtype, &self.result_shape(request)?, true)
    }

    /// Refuses to find an extreme among no values.
    #[inline(always)]
    pub fn require_values(&self, request: &Request<'_>, name: &str) -> Result<()> {
        let layout = request.input(0)?.layout;
        let shape = layout.shape();
        if layout.is_empty() && self.axes.reduced_len(shape) == 0 {
            let cause = format!(
                "attempt to get {name} of an empty sequence (a zero-size array, of shape {shape:?})"
            );
            return Err(Fault::Value.of("a", cause));
        }
        Ok(())
    }

    /// These arguments, for a GPU's queue.
    #[cfg(feature = "gpu")]
    pub fn for_gpu(self) -> crate::gpu::reductions::Shared {
        let [mask, weights] = self.companions.map_or([None, None], |companions| *companions);
        let (axes, skip_nan, has_weights) = (self.axes, self.skip_nan, weights.is_some());
        crate::gpu::reductions::Shared { axes, skip_nan, mask, has_weights }
    }

    /// Runs or queues `statistic`.
    #[inline(always)]
    pub fn run(
        self,
        request: &mut Request<'_>,
        statistic: impl Fn(&Cx<'_>, &Reduction<'_>, &Inputs<'_>, &mut [Output<'_>]) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> Result<()> {
        request.run(move |cx, inputs, outputs| {
            let (mut layout, mut axes, transposed) = (inputs[0].layout, self.axes, &mut None);
            if self.by_columns {
                (layout, axes) =
                    (transposed.insert(layout.transposed()), axes.mirrored(layout.ndim()));
            }
            let mut reduction = Reduction::new(values(&inputs[0], layout), axes);
            reduction.skip_nan = self.skip_nan;
            if let Some(companions) = &self.companions {
                [reduction.mask, reduction.weights] = companions.each_ref().map(|found| {
                    found.as_ref().map(|(place, layout)| values(&inputs[*place], layout))
                });
            }
            statistic(cx, &reduction, inputs, outputs)
        })
    }
}

/// Whether several axes are kept, and each has a longer step than the one before.
#[inline(never)]
fn kept_axes_run_down(layout: &Layout, axes: Axes) -> bool {
    let kept = layout.shape().iter().zip(layout.strides()).enumerate();
    let kept = kept.filter(|&(axis, (&len, _))| len > 1 && !axes.contains(axis));
    let steps = kept.map(|(_, (_, step))| step.unsigned_abs());
    steps.clone().nth(1).is_some() && steps.is_sorted_by(|inner, outer| (1..*outer).contains(inner))
}

/// Declares the result of reducing the first input along `axes`.
#[inline(always)]
pub(in crate::functions) fn declare(
    request: &mut Request<'_>,
    dtype: DType,
    axes: Axes,
    keep: bool,
) -> Result<()> {
    if axes == Axes::ALL && !keep {
        request.output(dtype, &[])
    } else {
        declare_shaped(request, dtype, axes, keep)
    }
}

fn declare_shaped(request: &mut Request<'_>, dtype: DType, axes: Axes, keep: bool) -> Result<()> {
    axes.with_result_shape(request.input(0)?.shape(), keep, |shape| request.output(dtype, shape))
}

/// The axes that the `axis` parameter names among `ndim`.
#[inline(always)]
fn reduced_axes(axis: &Value, ndim: usize) -> Result<Axes> {
    if let Value::List(_) = axis {
        return Axes::new(&listed_axes(axis)?, ndim);
    }
    match isize::from_value("axis", axis)? {
        // NumPy lets a lone number be reduced along the axis that it would have as a list.
        0 | -1 if ndim == 0 => Ok(Axes::ALL),
        axis => Axes::new(&[axis], ndim),
    }
}

/// The mask and the weights.
fn companions(request: &Request<'_>, takes: Takes) -> Result<Box<[Option<Companion>; 2]>> {
    let a = request.input(0)?;
    let listed = request.params().get("axis")?.map(listed_axes).transpose()?;
    let mask = takes.mask.and_then(|place| {
        request.optional(place).map(|mask| mask_layout(a, mask).map(|layout| (place, layout)))
    });
    let weights = request
        .optional(1)
        .filter(|_| takes.weighted)
        .map(|weights| weights_layout(a, weights, listed.as_deref()).map(|layout| (1, layout)));
    Ok(Box::new([mask.transpose()?, weights.transpose()?]))
}

/// The `axis` parameter, which is one axis or several.
pub(in crate::functions) fn listed_axes(axis: &Value) -> Result<SmallVec<[isize; 4]>> {
    axis.items().iter().map(|axis| isize::from_value("axis", axis)).collect()
}

fn mask_layout(a: Argument<'_>, mask: Argument<'_>) -> Result<Layout> {
    if mask.dtype != DType::Bool {
        return Err(Fault::Type.of("where", format!("expected booleans, got {}", mask.dtype)));
    }
    mask.layout.broadcast("where", a.shape())
}

/// NumPy's rule: weights have the values' shape, or that of the axes `listed`, in that order.
pub(in crate::functions) fn weights_layout(
    a: Argument<'_>,
    weights: Argument<'_>,
    listed: Option<&[isize]>,
) -> Result<Layout> {
    let (shape, given) = (a.shape(), weights.shape());
    if given == shape {
        return Ok(weights.layout.clone());
    }
    let Some(listed) = listed else {
        let cause = format!(
            "Axis must be specified when shapes of a and weights differ: {shape:?} and {given:?}"
        );
        return Err(Fault::Type.of("weights", cause));
    };
    let axes: Dims =
        listed.iter().map(|&axis| wrap_axis("axis", axis, shape.len())).collect::<Result<_>>()?;
    if !axes.iter().map(|&axis| &shape[axis]).eq(given) {
        let cause = format!(
            "Shape of weights must be consistent with shape of a along specified axis: got {given:?} for axes {listed:?} of {shape:?}"
        );
        return Err(Fault::Shape.of("weights", cause));
    }
    let mut strides = Strides::from_elem(0, shape.len());
    axes.iter().zip(weights.layout.strides()).for_each(|(&axis, &stride)| strides[axis] = stride);
    Layout::new(shape, &strides, weights.layout.offset())
}

/// The result type: the `dtype` parameter, or else that of `out`, or else the entry's.
///
/// `least` is the narrowest kind that the statistic of these values can be given as.
#[inline(always)]
pub(super) fn result_dtype(request: &Request<'_>, least: Kind) -> Result<DType> {
    match request.params().get::<DType>("dtype")? {
        None => {
            let default = request.result_dtype();
            let family =
                |dtype: DType| (dtype.is_integer(), dtype.is_inexact(), dtype.is_complex());
            let suits = |out: &DType| {
                family(*out) == family(default) || default.is_integer() && out.kind() == Kind::Float
            };
            Ok(request.out_dtype().filter(suits).unwrap_or(default))
        }
        Some(dtype) if dtype.kind() >= least => Ok(dtype),
        Some(dtype) => {
            let cause =
                format!("{dtype} cannot hold this statistic of {} values", request.input(0)?.dtype);
            Err(Fault::Type.of("dtype", cause))
        }
    }
}

/// The `initial` parameter, as a value of `dtype`.
#[inline(always)]
pub(super) fn initial(request: &Request<'_>, dtype: DType) -> Result<Option<Cast>> {
    fn converted(initial: Number, dtype: DType) -> Result<Cast> {
        initial.check("initial", dtype)?;
        Ok(with_dtype!(dtype, T => quernel_kernels::Element::to_cast(initial.cast::<T>())))
    }
    request.params().get("initial")?.map(|initial| converted(initial, dtype)).transpose()
}

#[inline(always)]
fn storage(dtype: DType) -> &'static Storage {
    with_dtype!(dtype, T => T::storage())
}

#[inline(always)]
pub(in crate::functions) fn values<'a>(input: &Input<'a>, layout: &'a Layout) -> Values<'a> {
    Values::new(input.bytes, layout, storage(input.dtype))
}

#[inline(always)]
pub(in crate::functions) fn results<'a>(output: &'a mut Output<'_>) -> Results<'a> {
    let storage = storage(output.dtype());
    Results::new(output.untyped().0, storage)
}

/// Refuses the integer `dtype` unless it can hold each real that `compute` gives, as `computed`.
///
/// This is a pass of its own, which only a call that asks for such a type pays for.
#[cold]
pub(super) fn check_range(
    cx: &Cx<'_>,
    output: &mut Output<'_>,
    (computed, dtype): (DType, DType),
    compute: &dyn Fn(Results<'_>) -> Result<()>,
) -> Result<()> {
    let count = output.untyped().1.len();
    let mut reals = cx.scratch::<u8>(byte_len(computed, count)?)?;
    compute(Results::new(&mut reals, storage(computed)))?;
    reals
        .chunks(computed.size())
        .try_for_each(|real| Number::read(computed, real).check("dtype", dtype))
}

/// Has `compute` fill a result that is real by nature, whatever type was asked for.
#[inline(always)]
pub(super) fn real_results(
    cx: &Cx<'_>,
    output: &mut Output<'_>,
    compute: impl Fn(Results<'_>) -> Result<()>,
) -> Result<()> {
    if output.dtype().is_integer() {
        check_range(cx, output, (DType::F64, output.dtype()), &compute)?;
    }
    compute(results(output))
}
