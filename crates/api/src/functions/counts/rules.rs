//! NumPy's rules for the number of bins.

use quernel_queue::backend::Recycle;
use std::f64::consts::PI;
use std::str::FromStr;

use quernel_kernels::count::{self, Edge, Edges, Precision};
use quernel_kernels::reduce::{Axes, Reduction, Variance};
use quernel_kernels::select::{self, Method, Quantiles};
use quernel_kernels::{Layout, View};

use super::bins::bounds;
use super::keys;
use crate::call::Input;
use crate::functions::order;
use crate::functions::reductions::arguments::values;
use crate::{Cx, Error, HostArray, Params, Result};

/// A way to choose the width of a histogram's bins from the `n` values in its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinRule {
    /// The narrower of `Sturges` and `Fd`, but with at most twice the bins of `Sqrt`.
    Auto,
    /// `Sturges`, with more bins for skewed values.
    Doane,
    /// Freedman and Diaconis: twice the interquartile range, over the cube root of `n`.
    Fd,
    /// Twice the cube root of `n` bins.
    Rice,
    /// 3.49 standard deviations, over the cube root of `n`.
    Scott,
    /// The square root of `n` bins.
    Sqrt,
    /// The least leave-one-out estimate of the integrated squared error.
    Stone,
    /// `log2(n) + 1` bins.
    Sturges,
}

const NAMES: [(&str, BinRule); 8] = [
    ("auto", BinRule::Auto),
    ("doane", BinRule::Doane),
    ("fd", BinRule::Fd),
    ("rice", BinRule::Rice),
    ("scott", BinRule::Scott),
    ("sqrt", BinRule::Sqrt),
    ("stone", BinRule::Stone),
    ("sturges", BinRule::Sturges),
];

impl FromStr for BinRule {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(Params::new().with("bins", name.to_owned()).choice("bins", &NAMES)?.expect("it is set"))
    }
}

/// The even edges of so many bins.
type Even<'a> = dyn Fn(usize) -> Result<Edges> + Sync + 'a;

/// `last - first`, rounded as NumPy rounds it, in units of `unit`.
fn span([first, last]: [Edge; 2], precision: Precision, unit: f64) -> f64 {
    match last.minus(first) {
        span if precision.round(span).is_finite() => precision.round(span) / unit,
        _ => last.to_f64() / unit - first.to_f64() / unit,
    }
}

impl BinRule {
    /// NumPy's name for it.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    /// The number of bins over `range`. `found` is the bounds of `x`, if they are known.
    ///
    /// The span of the values and that of the range are rounded to the two `precisions`.
    pub(super) fn bins(
        self,
        cx: &Cx<'_>,
        x: &Input<'_>,
        found: Option<[Edge; 2]>,
        range: [Edge; 2],
        precisions: [Precision; 2],
        even: &Even<'_>,
    ) -> Result<usize> {
        if x.layout.is_empty() {
            return Ok(1);
        }
        let (mut sample, mut ends) = (*x, found.map_or_else(|| bounds(cx, x), Ok)?);
        let (inside, host);
        if !(range[0] <= ends[0] && ends[1] <= range[1]) {
            inside = count::within(cx, keys(x), range)?;
            if inside.is_empty() {
                return Ok(1);
            }
            host = HostArray::new(&inside, &[inside.len()])?;
            sample = Input::from(&host);
            ends = bounds(cx, &sample)?;
        }
        // Lengths near the end of the range of `f64` are taken in larger units.
        let unit = if range[1].minus(range[0]) < f64::MAX / 8.0 { 1.0 } else { 8.0 };
        let width = self.width(cx, &sample, span(ends, precisions[0], unit), unit, even)?;
        let least = if x.dtype.is_inexact() { 0.0 } else { 1.0 };
        Ok(if width > 0.0 {
            ((span(range, precisions[1], unit) / width.max(least)).ceil() as usize).max(1)
        } else {
            1
        })
    }

    /// The width of a bin in units of `unit`, or 0 for a single bin.
    fn width(
        self,
        cx: &Cx<'_>,
        x: &Input<'_>,
        span: f64,
        unit: f64,
        even: &Even<'_>,
    ) -> Result<f64> {
        let (count, reduction) = (x.layout.len(), Reduction::new(values(x, x.layout), Axes::ALL));
        let (n, other) = (count as f64, |rule: Self| rule.width(cx, x, span, unit, even));
        let deviation = || {
            let (mut out, variance) = ([0.0], Variance { root: true, ..Variance::default() });
            reduction.var(cx, &variance, out.as_mut_slice().into()).map(|()| out[0])
        };
        let quantiles = |q: &[f64], out: &mut [f64]| {
            let request = select::Request { q, method: Method::Linear, skip_nan: false };
            select::quantiles(cx, order::values(*x), None, Axes::ALL, request, Quantiles::F64(out))
        };
        Ok(match self {
            _ if span == 0.0 => 0.0,
            Self::Auto => other(Self::Fd)?.max(other(Self::Sqrt)? / 2.0).min(other(Self::Sturges)?),
            Self::Doane if count <= 2 => 0.0,
            Self::Doane => {
                let mut mean = [0.0];
                reduction.mean(cx, mean.as_mut_slice().into())?;
                let skewness = count::skewness(cx, x.source(), mean[0], deviation()?)?;
                let its_deviation = (6.0 * (n - 2.0) / ((n + 1.0) * (n + 3.0))).sqrt();
                span / (1.0 + n.log2() + (1.0 + skewness.abs() / its_deviation).log2())
            }
            Self::Fd => {
                let mut quartiles = [0.0; 2];
                quantiles(&[0.25, 0.75], &mut quartiles)?;
                2.0 * (quartiles[1] / unit - quartiles[0] / unit) * n.powf(-1.0 / 3.0)
            }
            Self::Rice => span / (2.0 * n.powf(1.0 / 3.0)),
            Self::Scott => (24.0 * PI.sqrt() / n).powf(1.0 / 3.0) * (deviation()? / unit),
            Self::Sqrt => span / n.sqrt(),
            Self::Stone => span / count::least_risk(cx, &sorted(cx, x)?, even)? as f64,
            Self::Sturges => span / (n.log2() + 1.0),
        })
    }
}

/// The quantile at every rank.
fn sorted(cx: &Cx<'_>, x: &Input<'_>) -> Result<crate::Scratch<f64>> {
    let count = x.layout.len();
    let (mut q, mut out) = (cx.recycled::<f64>(count)?, cx.recycled::<f64>(count)?);
    quernel_kernels::ramp::real(cx, 0.5 / count as f64, 1.0 / count as f64, None, false, &mut q)?;
    let data = &count::within(cx, keys(x), [f64::MIN, f64::MAX].map(Edge::Real))?;
    let copy = View::<f64> { data, layout: &Layout::row_major(&[count])? };
    let request = select::Request { q: &q, method: Method::InvertedCdf, skip_nan: false };
    select::quantiles(
        cx,
        copy.into(),
        None,
        Axes::ALL,
        request,
        Quantiles::Bits64(bytemuck::cast_slice_mut(&mut out)),
    )
    .map(|()| out)
}
