//! Quantiles by sorting, from Hyndman and Fan's definitions.

#[allow(missing_docs)]
pub mod cases;

use std::cmp::Ordering;

use quernel::QuantileMethod::{self, *};

use crate::exact::Exact;

/// Every method.
pub const METHODS: [QuantileMethod; 13] = [
    InvertedCdf,
    AveragedInvertedCdf,
    ClosestObservation,
    InterpolatedInvertedCdf,
    Hazen,
    Weibull,
    Linear,
    MedianUnbiased,
    NormalUnbiased,
    Lower,
    Higher,
    Midpoint,
    Nearest,
];

/// An element of any real type, without loss.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Real {
    /// An integer or a boolean.
    Whole(i128),
    /// A float.
    Float(f64),
}

impl Real {
    /// Whether this is NaN.
    pub fn is_nan(self) -> bool {
        matches!(self, Self::Float(value) if value.is_nan())
    }

    /// The value, unless it is NaN or infinite.
    pub fn exact(self) -> Option<Exact> {
        match self {
            Self::Whole(value) => Some(value.into()),
            Self::Float(value) => value.is_finite().then(|| value.into()),
        }
    }

    fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("NaNs are removed first")
    }
}

/// The values that are ranked, in order. There are none if the results are NaN.
pub fn ranked(mut values: Vec<Real>, skip_nan: bool) -> Vec<Real> {
    if !skip_nan && values.iter().any(|value| value.is_nan()) {
        return Vec::new();
    }
    values.retain(|value| !value.is_nan());
    values.sort_unstable_by(Real::order);
    values
}

/// The two values that quantile `q` lies between, and how far it is from the first to the second.
pub fn neighbours(sorted: &[Real], q: f64, method: QuantileMethod) -> (Real, Real, f64) {
    let n = sorted.len() as f64;
    let from_one = |offset: f64| n * q + offset;
    let place = match method {
        InvertedCdf | AveragedInvertedCdf | InterpolatedInvertedCdf => from_one(0.0) - 1.0,
        ClosestObservation => from_one(-0.5) - 1.0,
        Hazen => from_one(0.5) - 1.0,
        Weibull => from_one(q) - 1.0,
        MedianUnbiased => from_one(1.0 / 3.0 + q * (1.0 - 1.0 / 3.0 - 1.0 / 3.0)) - 1.0,
        NormalUnbiased => from_one(0.375 + q * 0.25) - 1.0,
        Linear | Lower | Higher | Midpoint | Nearest => (n - 1.0) * q,
    };
    let (index, rest) = (place.floor() as i64, place - place.floor());
    let step = |up: bool| f64::from(u8::from(up));
    let fraction = match method {
        InvertedCdf | Higher => step(rest > 0.0),
        AveragedInvertedCdf => 0.5 + 0.5 * step(rest > 0.0),
        ClosestObservation => step(rest > 0.0 || index % 2 == 0),
        Lower => 0.0,
        Midpoint => 0.5 * step(rest > 0.0),
        Nearest => step(rest > 0.5 || rest == 0.5 && index % 2 == 1),
        _ => rest,
    };
    let at = |index: i64| sorted[index.clamp(0, sorted.len() as i64 - 1) as usize];
    match fraction {
        0.0 => (at(index), at(index), 0.0),
        1.0 => (at(index + 1), at(index + 1), 0.0),
        _ => (at(index), at(index + 1), fraction),
    }
}

/// For each `q`, the lowest value with any weight at which the share of the weight reaches it.
pub fn weighted(values: &[Real], weights: &[u64], q: &[f64], skip_nan: bool) -> Vec<Real> {
    let mut pairs: Vec<_> =
        values.iter().zip(weights).filter(|(value, _)| !value.is_nan()).collect();
    if pairs.is_empty() || !skip_nan && pairs.len() < values.len() {
        return vec![Real::Float(f64::NAN); q.len()];
    }
    pairs.sort_by(|a, b| a.0.order(b.0));
    let running = pairs.iter().scan(0, |so_far, (_, weight)| {
        *so_far += **weight;
        Some(*so_far)
    });
    let running: Vec<u64> = running.collect();
    let total = running[running.len() - 1] as f64;
    let short = |q: f64| running.partition_point(|&sum| sum == 0 || (sum as f64 / total) < q);
    q.iter().map(|&q| *pairs[short(q)].0).collect()
}
