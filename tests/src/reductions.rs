//! The reductions, one element at a time in exact arithmetic.

#[allow(missing_docs)]
pub mod inputs;
#[allow(missing_docs)]
pub mod oracle;

use crate::exact::Exact;

/// A real element, or one part of a complex one.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Real {
    /// An integer or a boolean.
    Whole(i128),
    /// A float of any width.
    Float(f64),
}

impl Real {
    /// The nearest `f64`.
    pub fn rounded(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// Whether this is NaN.
    pub fn is_nan(self) -> bool {
        self.rounded().is_nan()
    }

    fn exact(self) -> Exact {
        match self {
            Self::Whole(value) => value.into(),
            Self::Float(value) => value.into(),
        }
    }
}

/// What a result must be.
#[derive(Clone, Debug)]
pub enum Expected {
    /// This and nothing else. Any NaN is NaN.
    Is(Real),
    /// `value`, within the tolerance of the result's type times `scale`.
    Near {
        /// The exact result.
        value: Exact,
        /// What its error is measured against.
        scale: Exact,
    },
    /// The call fails.
    Error,
}

const NAN: Expected = Expected::Is(Real::Float(f64::NAN));

/// For each result in row-major order, the row-major numbers of its elements, in order.
pub fn groups(shape: &[usize], reduced: &[bool]) -> Vec<Vec<usize>> {
    let kept = || (0..shape.len()).filter(|&axis| !reduced[axis]);
    let mut groups = vec![Vec::new(); kept().map(|axis| shape[axis]).product()];
    for element in 0..shape.iter().product() {
        let index =
            |axis: usize| element / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        groups[kept().fold(0, |result, axis| result * shape[axis] + index(axis))].push(element);
    }
    groups
}

/// The sum of the weighted values, or if `divide` that over the sum of the weights.
pub fn total(values: &[Real], weights: &[f64], divide: bool) -> Expected {
    let pairs = || values.iter().zip(weights);
    let unbounded: Vec<_> = pairs().filter(|(value, _)| !value.rounded().is_finite()).collect();
    if !unbounded.is_empty() {
        return Expected::Is(Real::Float(
            unbounded.iter().map(|(value, weight)| value.rounded() * *weight).sum(),
        ));
    }
    let terms = || pairs().map(|(value, &weight)| value.exact() * Exact::from(weight));
    let divisor = if divide {
        weights.iter().map(|&weight| Exact::from(weight)).sum()
    } else {
        Exact::from(1)
    };
    if divisor.is_zero() {
        return NAN;
    }
    let magnitude: Exact = terms().map(|term| term.abs()).sum();
    Expected::Near { value: terms().sum::<Exact>() / &divisor, scale: magnitude / divisor }
}

/// The sum of integers, which must lie in `low..=high`.
pub fn whole_sum(values: &[Real], low: i128, high: i128) -> Expected {
    let sum = values
        .iter()
        .map(|value| if let Real::Whole(value) = value { *value } else { unreachable!() })
        .sum();
    if (low..=high).contains(&sum) { Expected::Is(Real::Whole(sum)) } else { Expected::Error }
}

/// The variances of `parts` added up, or with `root` the square root of that.
pub fn variance(parts: &[Vec<Real>], weights: &[f64], ddof: f64, root: bool) -> Expected {
    let weight: Exact = weights.iter().map(|&weight| Exact::from(weight)).sum();
    let freedom = &weight - Exact::from(ddof);
    if weight.is_zero()
        || freedom <= Exact::default()
        || parts.iter().flatten().any(|value| !value.rounded().is_finite())
    {
        return NAN;
    }
    let spread = |part: &Vec<Real>| {
        let terms = || {
            part.iter().zip(weights).map(|(value, &weight)| (value.exact(), Exact::from(weight)))
        };
        let linear: Exact = terms().map(|(value, weight)| value * weight).sum();
        terms().map(|(value, weight)| value.square() * weight).sum::<Exact>() * &weight
            - linear.square()
    };
    let variance = parts.iter().map(spread).sum::<Exact>() / (&weight * freedom);
    let value = if root { variance.sqrt() } else { variance };
    Expected::Near { scale: value.clone(), value }
}

/// Where the first NaN is, unless those are skipped, or else the first greatest or least value.
pub fn position(values: &[Real], greatest: bool, skip_nan: bool) -> Option<usize> {
    let nan = values.iter().position(|value| value.is_nan()).filter(|_| !skip_nan);
    let better = |old: usize, new: usize| {
        if greatest { values[new] > values[old] } else { values[new] < values[old] }
    };
    let numbers = (0..values.len()).filter(|&i| !values[i].is_nan());
    nan.or_else(|| numbers.reduce(|old, new| if better(old, new) { new } else { old }))
}

/// The value at [`position`], or NaN.
pub fn extremum(values: &[Real], greatest: bool, skip_nan: bool) -> Real {
    position(values, greatest, skip_nan).map_or(Real::Float(f64::NAN), |i| values[i])
}

/// The greatest value less the least, which for integers must be at most `high`.
pub fn range(values: &[Real], high: i128) -> Expected {
    match [true, false].map(|greatest| extremum(values, greatest, false)) {
        [Real::Whole(top), Real::Whole(bottom)] => whole_sum(&[Real::Whole(top - bottom)], 0, high),
        [top, bottom] => total(&[top, bottom], &[1.0, -1.0], false),
    }
}
