//! Histograms in one and two dimensions, their edges, and bin numbers.

use quernel_kernels::count::{self, Axis, Edges, Weights, memory_order};
use quernel_kernels::reduce::{Axes, Reduction, Stored};
use quernel_kernels::{Layout, View};

use super::bins::{Bins, check_edges};
use super::totals::{Tally, check_weights, totals};
use super::{BinRule, check_bins, keys};
use crate::call::{Input, Output, Request};
use crate::functions::Builtin;
use crate::functions::elementwise::runs_down;
use crate::options::{DigitizeOptions, Histogram2dOptions, HistogramOptions};
use crate::registry::{Signature, Value};
use crate::{Array, Call, Complex, Cx, DType, Fault, Function, IntoOperand, Kind, Number, Result};

/// The counts of all of `a` in bins, and the bins' edges. There are 10 even bins unless others are set.
///
/// A bin holds its left edge, and the last its right edge too. NaN and values outside are dropped.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// let (counts, edges) = quernel::histogram(&[0.5, 1.5, 2.0, 9.0]).bins(2).range(0.0, 2.0).run()?;
/// assert_eq!(counts.to_vec::<i64>()?, [1, 2]);
/// assert_eq!(edges.to_vec::<f64>()?, [0.0, 1.0, 2.0]);
/// # Ok(()) }
/// ```
pub fn histogram<'a>(a: impl IntoOperand<'a>) -> Call<'a, HistogramOptions, (Array, Array)> {
    Call::of(Function::Histogram).input("a", a)
}

/// The edges that [`histogram`] would use.
pub fn histogram_bin_edges<'a>(a: impl IntoOperand<'a>) -> Call<'a, HistogramOptions> {
    Call::of(Function::HistogramBinEdges).input("a", a)
}

fn ends(low: impl Into<Number>, high: impl Into<Number>) -> Value {
    Value::List(vec![Value::Number(low.into()), Value::Number(high.into())])
}

impl<'a, R> Call<'a, HistogramOptions, R> {
    /// Uses this many even bins.
    pub fn bins(self, bins: usize) -> Self {
        self.param("bins", bins)
    }

    /// Uses as many even bins as a rule says. It takes no weights.
    pub fn rule(self, rule: BinRule) -> Self {
        self.param("bins", rule.name())
    }

    /// Uses the bins between these ascending edges.
    pub fn edges(self, edges: impl IntoOperand<'a>) -> Self {
        self.input("bins", edges)
    }

    /// Lays even bins over this range, and not from the least value to the greatest.
    pub fn range(self, low: impl Into<Number>, high: impl Into<Number>) -> Self {
        self.param("range", ends(low, high))
    }
}

impl<'a> Call<'a, HistogramOptions, (Array, Array)> {
    /// Sums a weight for each value. The result has their type, or 64 bits if they are integers.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }

    /// Divides each bin by its width and by the total, so that the result integrates to 1.
    pub fn density(self, density: bool) -> Self {
        self.param("density", density)
    }
}

/// The counts, as `f64`, of the points of the 1-d `x` and `y` in a grid, and its edges along each.
///
/// The first axis of the counts is that of `x`.
pub fn histogram2d<'a>(
    x: impl IntoOperand<'a>,
    y: impl IntoOperand<'a>,
) -> Call<'a, Histogram2dOptions, (Array, Array, Array)> {
    Call::of(Function::Histogram2d).input("x", x).input("y", y)
}

impl<'a> Call<'a, Histogram2dOptions, (Array, Array, Array)> {
    /// Uses this many even bins along each axis that has no edges set.
    pub fn bins(self, x_bins: usize, y_bins: usize) -> Self {
        self.param("x_bins", x_bins).param("y_bins", y_bins)
    }

    /// Uses these ascending edges for `x`.
    pub fn x_edges(self, edges: impl IntoOperand<'a>) -> Self {
        self.input("x_edges", edges)
    }

    /// Uses these ascending edges for `y`.
    pub fn y_edges(self, edges: impl IntoOperand<'a>) -> Self {
        self.input("y_edges", edges)
    }

    /// Lays the even bins of `x` over this range.
    pub fn x_range(self, low: impl Into<Number>, high: impl Into<Number>) -> Self {
        self.param("x_range", ends(low, high))
    }

    /// Lays the even bins of `y` over this range.
    pub fn y_range(self, low: impl Into<Number>, high: impl Into<Number>) -> Self {
        self.param("y_range", ends(low, high))
    }

    /// Sums a real weight for each point.
    pub fn weights(self, weights: impl IntoOperand<'a>) -> Self {
        self.input("weights", weights)
    }

    /// Divides each cell by its area and by the total, so that the result integrates to 1.
    pub fn density(self, density: bool) -> Self {
        self.param("density", density)
    }
}

/// The number of each value's bin among the ascending or descending edges `bins`, as `i64`.
///
/// For ascending edges that is how many of them the value reaches. NaN is past them all.
pub fn digitize<'a>(
    x: impl IntoOperand<'a>,
    bins: impl IntoOperand<'a>,
) -> Call<'a, DigitizeOptions> {
    Call::of(Function::Digitize).input("x", x).input("bins", bins)
}

impl Call<'_, DigitizeOptions> {
    /// Has each bin hold its right edge, and not its left.
    pub fn right(self, right: bool) -> Self {
        self.param("right", right)
    }
}

struct Grid<'a>(&'a [Axis<'a>]);

impl Tally for Grid<'_> {
    fn tally<W: Weights>(&self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<()> {
        weights.histogram(cx, self.0, out)
    }
}

pub(super) fn normalise(cx: &Cx<'_>, edges: &[&Edges], output: &mut Output<'_>) -> Result<()> {
    fn total<T: Stored>(cx: &Cx<'_>, data: &[T]) -> Result<T> {
        let (mut total, layout) = ([T::default()], &Layout::row_major(&[data.len()])?);
        Reduction::new(View { data, layout }, Axes::ALL).sum(
            cx,
            None,
            total.as_mut_slice().into(),
        )?;
        Ok(total[0])
    }

    // A density does not depend on the weights' scale, so one whose total could overflow is shrunk.
    let is_complex = output.dtype().is_complex();
    let parts: &mut [f64] = if is_complex {
        bytemuck::cast_slice_mut(output.slice::<Complex<f64>>())
    } else {
        output.slice()
    };
    if parts.iter().any(|part| part.abs() > 1e280) {
        parts.iter_mut().for_each(|part| *part *= 2f64.powi(-128));
    }
    if is_complex {
        let cells = output.slice::<Complex<f64>>();
        return count::density(cx, edges, total(cx, cells)?, cells);
    }
    let cells = output.slice::<f64>();
    count::density(cx, edges, total(cx, cells)?, cells)
}

fn complex_weights() -> crate::Error {
    Fault::Type.of("weights", "must be real, and are complex")
}

/// `bins` is an input if it is edges, and a parameter if it is their number or a rule.
const INPUTS: &[&str] = &["a", "weights", "bins"];

/// Validates what `histogram` and `histogram_bin_edges` share.
fn bins_of(request: &Request<'_>) -> Result<Bins> {
    let (a, weights, params) = (request.input(0)?, request.optional(1), request.params());
    check_weights(a, weights)?;
    let (bins, range) = (params.get("bins")?, params.get("range")?);
    let bins = Bins::new(a.dtype, request.optional(2), bins, range, params.get("range_dtype")?)?;
    if bins.count().is_none() && weights.is_some() {
        return Err(Fault::Type.of("bins", "a rule cannot choose the bins of weighted data"));
    }
    Ok(bins)
}

pub(in crate::functions) const HISTOGRAM: Builtin = Builtin {
    signature: Signature {
        name: "histogram",
        inputs: INPUTS,
        keyed: 2,
        params: &["bins", "range", "range_dtype", "density", "widen"],
    },
    result_dtype: |a, weights| match weights.map(|weights| (weights, weights.kind())) {
        _ if a.is_complex() => None,
        None | Some((_, Kind::Bool | Kind::Signed)) => Some(DType::I64),
        Some((_, Kind::Unsigned)) => Some(DType::U64),
        Some((inexact, _)) => Some(inexact),
    },
    body: |request| {
        let (bins, density) = (bins_of(request)?, request.params().flag("density")?);
        let dtype = match request.result_dtype() {
            dtype if density => dtype.promote(DType::F64),
            // An accumulator's state is signed, and rounds only once.
            DType::U64 if request.params().flag("widen")? => DType::I64,
            DType::F16 | DType::F32 if request.params().flag("widen")? => DType::F64,
            DType::C64 | DType::C128 if request.params().flag("widen")? => {
                return Err(complex_weights());
            }
            dtype => dtype,
        };
        match bins.count() {
            Some(count) => request.output(dtype, &[count])?,
            None => request.unshaped_output(dtype),
        }
        bins.declare(request)?;
        request.run(move |cx, inputs, outputs| {
            let (a, weights) = (inputs[0], inputs.get(1));
            let layouts =
                memory_order([a.layout, weights.map_or(a.layout, |weights| weights.layout)]);
            let a = a.with_layout(&layouts[0]);
            let edges = bins.edges(cx, ("a", &a), inputs.get(2), &mut outputs[1])?;
            if bins.count().is_none() {
                outputs[0].allocate(cx, &[edges.bins()])?;
            }
            let weights: Option<Input<'_>> =
                weights.map(|weights| weights.with_layout(&layouts[1]));
            totals(cx, &Grid(&[Axis::new(cx, keys(&a), &edges)?]), weights, &mut outputs[0])?;
            if density { normalise(cx, &[&edges], &mut outputs[0]) } else { Ok(()) }
        })
    },
};

pub(in crate::functions) const HISTOGRAM_BIN_EDGES: Builtin = Builtin {
    signature: Signature {
        name: "histogram_bin_edges",
        inputs: INPUTS,
        keyed: 1,
        params: &["bins", "range", "range_dtype"],
    },
    result_dtype: |a, _| (!a.is_complex()).then_some(if a.is_inexact() { a } else { DType::F64 }),
    body: |request| {
        let bins = bins_of(request)?;
        bins.declare(request)?;
        request.run(move |cx, inputs, outputs| {
            bins.edges(cx, ("a", &inputs[0]), inputs.get(2), &mut outputs[0]).map(drop)
        })
    },
};

pub(in crate::functions) const HISTOGRAM2D: Builtin = Builtin {
    signature: Signature {
        name: "histogram2d",
        inputs: &["x", "y", "weights", "x_edges", "y_edges"],
        keyed: 2,
        params: &["x_bins", "y_bins", "x_range", "y_range", "density"],
    },
    result_dtype: |x, y| (!x.promote(y?).is_complex()).then_some(DType::F64),
    body: |request| {
        let (x, y, weights, params) =
            (request.input(0)?, request.input(1)?, request.optional(2), request.params());
        if x.shape().len() != 1 || x.shape() != y.shape() {
            let shapes = format!(
                "They must be 1-d, and have the shapes {:?} and {:?}",
                x.shape(),
                y.shape()
            );
            return Err(
                Fault::Shape.of("y", format!("x and y must have the same length. {shapes}"))
            );
        }
        check_weights(x, weights)?;
        if weights.is_some_and(|weights| weights.dtype.is_complex()) {
            return Err(complex_weights());
        }
        let axis = |edges, bins, range| -> Result<_> {
            let (edges, dtype) = (request.optional(edges), x.dtype.promote(y.dtype));
            let mut bins =
                Bins::new(dtype, edges, params.get(bins)?, params.get(range)?, Some(DType::F64))?;
            let count = bins
                .count()
                .ok_or_else(|| Fault::Type.of("bins", "a rule is for one dimension"))?;
            bins.distinct = false;
            Ok((bins, count))
        };
        let ((x_bins, rows), (y_bins, columns)) =
            (axis(3, "x_bins", "x_range")?, axis(4, "y_bins", "y_range")?);
        check_bins("bins", rows.saturating_mul(columns))?;
        let density = params.flag("density")?;
        request.output(DType::F64, &[rows, columns])?;
        x_bins.declare(request)?;
        y_bins.declare(request)?;
        request.run(move |cx, inputs, outputs| {
            let x_edges = x_bins.edges(cx, ("x", &inputs[0]), inputs.get(3), &mut outputs[1])?;
            let y_edges = y_bins.edges(cx, ("y", &inputs[1]), inputs.get(4), &mut outputs[2])?;
            let axes = [
                Axis::new(cx, keys(&inputs[0]), &x_edges)?,
                Axis::new(cx, keys(&inputs[1]), &y_edges)?,
            ];
            totals(cx, &Grid(&axes), inputs.get(2).copied(), &mut outputs[0])?;
            if density { normalise(cx, &[&x_edges, &y_edges], &mut outputs[0]) } else { Ok(()) }
        })
    },
};

pub(in crate::functions) const DIGITIZE: Builtin = Builtin {
    // `bins` is not keyed, so that a plain number is compared as it is and not in the edges' type.
    signature: Signature { name: "digitize", inputs: &["x", "bins"], keyed: 1, params: &["right"] },
    result_dtype: |x, _| (!x.is_complex()).then_some(DType::I64),
    body: |request| {
        check_edges(request.input(1)?)?;
        let right = request.params().flag("right")?;
        let x = request.input(0)?;
        let turned = (request.out_dtype().is_none() && runs_down(x.layout) == Some(true))
            .then(|| x.layout.transposed());
        match turned {
            Some(_) => request.output_by_columns(DType::I64, x.shape())?,
            None => request.output(DType::I64, x.shape())?,
        }
        request.run(move |cx, inputs, outputs| {
            let x = inputs[0].with_layout(turned.as_ref().unwrap_or(inputs[0].layout));
            let edges = Edges::given(cx, keys(&inputs[1]))?;
            count::digitize(cx, keys(&x), edges, right, outputs[0].slice())
        })
    },
};
