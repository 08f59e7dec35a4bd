//! NumPy's rules for the number of bins.

use std::f64::consts::PI;
use std::str::FromStr;

use quernel_kernels::count::{Census, Edge, Edges, Precision, Within};
use quernel_kernels::reduce::Axes;
use quernel_kernels::select::{self, Method, Quantiles};

use super::bins::bounds;
use crate::call::Input;
use crate::functions::order;
use crate::{Cx, Error, Params, Result};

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
        let mut ends = found.map_or_else(|| bounds(cx, x), Ok)?;
        let within = Within { values: x.source(), range: range.map(Edge::to_f64) };
        let mut census =
            Census { below: 0, inside: x.layout.len(), above: 0, ends: ends.map(Edge::to_f64) };
        if !(range[0] <= ends[0] && ends[1] <= range[1]) {
            census = within.census(cx)?;
            ends = census.ends.map(Edge::Real);
        }
        if census.inside == 0 {
            return Ok(1);
        }
        // Lengths near the end of the range of `f64` are taken in larger units.
        let unit = if range[1].minus(range[0]) < f64::MAX / 8.0 { 1.0 } else { 8.0 };
        let sample = Sample { x, within, census, span: span(ends, precisions[0], unit), unit };
        let width = self.width(cx, &sample, even)?;
        let least = if x.dtype.is_inexact() { 0.0 } else { 1.0 };
        Ok(if width > 0.0 {
            ((span(range, precisions[1], unit) / width.max(least)).ceil() as usize).max(1)
        } else {
            1
        })
    }

    /// The width of a bin in the sample's unit, or 0 for a single bin.
    fn width(self, cx: &Cx<'_>, sample: &Sample<'_>, even: &Even<'_>) -> Result<f64> {
        let &Sample { within, census, span, unit, .. } = sample;
        let (n, other) = (census.inside as f64, |rule: Self| rule.width(cx, sample, even));
        Ok(match self {
            _ if span == 0.0 => 0.0,
            Self::Auto => other(Self::Fd)?.max(other(Self::Sqrt)? / 2.0).min(other(Self::Sturges)?),
            Self::Doane if census.inside <= 2 => 0.0,
            Self::Doane => {
                let [_, skewness] = within.shape(cx, census.ends, unit)?;
                let its_deviation = (6.0 * (n - 2.0) / ((n + 1.0) * (n + 3.0))).sqrt();
                span / (1.0 + n.log2() + (1.0 + skewness.abs() / its_deviation).log2())
            }
            Self::Fd => {
                let [lower, upper] = sample.quartiles(cx)?;
                2.0 * (upper / unit - lower / unit) * n.powf(-1.0 / 3.0)
            }
            Self::Rice => span / (2.0 * n.powf(1.0 / 3.0)),
            Self::Scott => {
                let [deviation, _] = within.shape(cx, census.ends, unit)?;
                (24.0 * PI.sqrt() / n).powf(1.0 / 3.0) * deviation
            }
            Self::Sqrt => span / n.sqrt(),
            Self::Stone => span / within.least_risk(cx, census.inside, even)? as f64,
            Self::Sturges => span / (n.log2() + 1.0),
        })
    }
}

/// The values of `x` that are in the range.
struct Sample<'a> {
    x: &'a Input<'a>,
    within: Within<'a>,
    census: Census,
    /// From the least of them to the greatest, in units of `unit`.
    span: f64,
    unit: f64,
}

impl Sample<'_> {
    /// The sample's ranks are a run of those of `x`, so they are selected there, with no copy.
    fn quartiles(&self, cx: &Cx<'_>) -> Result<[f64; 2]> {
        let Census { below, inside, above, .. } = self.census;
        let ranks = [0.25, 0.75].map(|q| (inside - 1) as f64 * q);
        let middle_of = |rank: f64| (below as f64 + rank + 0.5) / (below + inside + above) as f64;
        let q = ranks.map(|rank| [rank.floor(), rank.ceil()].map(middle_of));
        let (q, method) = (q.as_flattened(), Method::AveragedInvertedCdf);
        let (request, mut found) = (select::Request { q, method, skip_nan: true }, [[0.0; 2]; 2]);
        let out = Quantiles::F64(found.as_flattened_mut());
        select::quantiles(cx, order::values(*self.x), None, Axes::ALL, request, out)?;
        Ok([0, 1].map(|i| select::between(found[i][0], found[i][1], ranks[i].fract())))
    }
}
