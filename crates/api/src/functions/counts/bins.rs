//! The bins along one axis of a histogram: what the arguments ask for, and the edges that follow.

use quernel_kernels::count::{Edge, Edges, Precision};
use quernel_kernels::reduce::{Axes, Reduction};

use super::rules::BinRule;
use super::{check_bins, keys};
use crate::call::{Argument, Input, Output, Request};
use crate::functions::reductions::arguments::values;
use crate::registry::{FromValue, Value};
use crate::{Cx, DType, Fault, Number, Result};

/// NumPy's default.
const DEFAULT_BINS: usize = 10;

#[derive(Clone, Copy)]
enum Choice {
    /// The edges are an input.
    Given(usize),
    Even(usize),
    Rule(BinRule),
}

#[derive(Clone, Copy)]
pub(super) struct Bins {
    choice: Choice,
    range: Option<[Edge; 2]>,
    /// The types that even edges are computed in, and that the edges are returned in.
    computed: DType,
    stored: DType,
    /// Whether even edges that coincide are an error.
    pub distinct: bool,
}

fn floating(dtype: DType) -> DType {
    if dtype.is_inexact() { dtype } else { DType::F64 }
}

fn precision(dtype: DType) -> Precision {
    match dtype {
        DType::F16 => Precision::Half,
        DType::F32 => Precision::Single,
        _ => Precision::Double,
    }
}

/// Checks an input that holds edges, and gives their number.
pub(super) fn check_edges(edges: Argument<'_>) -> Result<usize> {
    let &[count] = edges.shape() else {
        return Err(Fault::Shape.of(
            "bins",
            format!("must be 1d, when an array, and has the shape {:?}", edges.shape()),
        ));
    };
    if edges.dtype.is_complex() {
        return Err(Fault::Type.of("bins", "must be real, and is complex"));
    }
    check_bins("bins", count.saturating_sub(1)).map(|_| count)
}

fn check_finite(name: &'static str, what: &str, range: [Edge; 2]) -> Result<[Edge; 2]> {
    match range.map(Edge::to_f64) {
        [first, last] if first.is_finite() && last.is_finite() => Ok(range),
        [first, last] => {
            Err(Fault::Value.of(name, format!("{what} range of [{first}, {last}] is not finite")))
        }
    }
}

fn read_range(range: &Value) -> Result<[Edge; 2]> {
    let [first, last] = range.items() else {
        return Err(
            Fault::Value.of("range", format!("must be a lower and an upper end, and is {range}"))
        );
    };
    let edge = |end: &Value| match *end {
        Value::Number(Number::Int(end)) if (i64::MIN.into()..=u64::MAX.into()).contains(&end) => {
            Ok(Edge::Whole(end))
        }
        _ => f64::from_value("range", end).map(Edge::Real),
    };
    match check_finite("range", "the supplied", [edge(first)?, edge(last)?])? {
        [first, last] if first > last => {
            Err(Fault::Value.of("range", format!("max must be larger than min in {range}")))
        }
        ends => Ok(ends),
    }
}

/// The least and the greatest of `x`, which has elements.
pub(super) fn bounds(cx: &Cx<'_>, x: &Input<'_>) -> Result<[Edge; 2]> {
    fn of<T: quernel_kernels::reduce::Stored>(cx: &Cx<'_>, x: &Input<'_>) -> Result<[Edge; 2]> {
        let mut ends = [T::default(); 2];
        let reduction = Reduction::new(values(x, x.layout), Axes::ALL);
        reduction.bounds(cx, ends.as_mut_slice().into())?;
        Ok(ends.map(Edge::of))
    }
    crate::dtype::with_dtype!(x.dtype, T => of::<T>(cx, x))
}

impl Bins {
    /// Reads the arguments for values of type `dtype`. `range_dtype` is that of a typed `range`.
    pub fn new(
        dtype: DType,
        edges: Option<Argument<'_>>,
        bins: Option<&Value>,
        range: Option<&Value>,
        range_dtype: Option<DType>,
    ) -> Result<Self> {
        if let Some(edges) = edges {
            let (choice, stored) = (Choice::Given(check_edges(edges)?), edges.dtype);
            return Ok(Self { choice, range: None, computed: stored, stored, distinct: false });
        }
        let choice = match bins {
            None => Choice::Even(DEFAULT_BINS),
            Some(Value::Text(name)) => Choice::Rule(name.parse()?),
            Some(&Value::Number(Number::Int(bins @ ..1))) => {
                return Err(Fault::Value
                    .of("bins", format!("must be positive, when an integer, and is {bins}")));
            }
            Some(bins) => Choice::Even(check_bins("bins", usize::from_value("bins", bins)?)?),
        };
        let range = range.map(read_range).transpose()?;
        let typed = if range.is_some() { range_dtype.map(DType::real) } else { Some(dtype) };
        let stored = floating(typed.map_or(dtype, |typed| typed.promote(dtype)));
        Ok(Self {
            choice,
            range,
            computed: typed.map_or(DType::F64, floating),
            stored,
            distinct: true,
        })
    }

    /// The number of bins, unless a rule has yet to find it.
    pub fn count(&self) -> Option<usize> {
        match self.choice {
            Choice::Given(edges) => Some(edges.saturating_sub(1)),
            Choice::Even(bins) => Some(bins),
            Choice::Rule(_) => None,
        }
    }

    /// Declares the result that holds the edges.
    pub fn declare(&self, request: &mut Request<'_>) -> Result<()> {
        match self.choice {
            Choice::Given(edges) => request.output(self.stored, &[edges])?,
            Choice::Even(bins) => request.output(self.stored, &[bins + 1])?,
            Choice::Rule(_) => request.unshaped_output(self.stored),
        }
        Ok(())
    }

    /// Finds the edges for the values `x`, the input `name`, and writes them to the declared result.
    pub fn edges(
        &self,
        cx: &Cx<'_>,
        (name, x): (&'static str, &Input<'_>),
        given: Option<&Input<'_>>,
        output: &mut Output<'_>,
    ) -> Result<Edges> {
        if let Some(given) = given {
            let edges = Edges::given(cx, keys(given))?;
            if !edges.ascend(cx, false)? {
                return Err(Fault::Value.of("bins", "must increase monotonically, when an array"));
            }
            return output.copy_from(cx, *given).map(|()| edges);
        }
        let found =
            (self.range.is_none() && !x.layout.is_empty()).then(|| bounds(cx, x)).transpose()?;
        let range = match self.range.or(found) {
            Some(range) => self.widened(check_finite(name, "the autodetected", range)?),
            None => [0.0, 1.0].map(Edge::Real),
        };
        let computed = if self.range.or(found).is_some() { self.computed } else { DType::F64 };
        let even = |bins| Edges::even(cx, range, bins, precision(computed), precision(self.stored));
        let bins = match self.choice {
            Choice::Given(bins) | Choice::Even(bins) => bins,
            Choice::Rule(rule) => {
                let rounded = [x.dtype, self.computed].map(precision);
                let bins = check_bins("bins", rule.bins(cx, x, found, range, rounded, &even)?)?;
                output.allocate(cx, &[bins + 1]).map(|_| bins)?
            }
        };
        let edges = even(bins)?;
        if self.distinct && !edges.ascend(cx, true)? {
            let cause = format!(
                "Too many bins for data range: {bins} of them would not all have a width in {}",
                self.stored
            );
            return Err(Fault::Value.of("bins", cause));
        }
        edges.write(cx, precision(self.stored), output.untyped().0)?;
        Ok(edges)
    }

    /// A range of one value gets a width of 1.
    fn widened(&self, [first, last]: [Edge; 2]) -> [Edge; 2] {
        let moved = |by: f64| Edge::Real(precision(self.computed).round(first.to_f64() + by));
        match [moved(-0.5), moved(0.5)] {
            [low, high] if first == last && low <= first && last <= high => [low, high],
            _ => [first, last],
        }
    }
}
