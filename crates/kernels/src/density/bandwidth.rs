//! The ways to state a bandwidth.

use quernel_queue::{Fault, Result};

/// How far two entries that mirror each other may differ, as a correlation.
const ASYMMETRY: f64 = 1e-5;

/// The width of the kernels, in the data's units: the Gaussian's standard deviation, the
/// exponential's decay length, or the others' radius.
#[derive(Clone, Debug, PartialEq)]
pub enum Bandwidth {
    /// The same along every axis.
    Scalar(f64),
    /// One for each axis.
    PerAxis(Vec<f64>),
    /// The rows of a symmetric, positive definite matrix, which is the Gaussian's covariance.
    Covariance(Vec<Vec<f64>>),
    /// The data's covariance times `n^(-2 / (d + 4))`.
    Scott,
    /// The data's covariance times `(n (d + 2) / 4)^(-2 / (d + 4))`.
    Silverman,
    /// The multiple of the data's covariance with the greatest leave-one-out likelihood.
    Likelihood,
}

impl Bandwidth {
    /// The rules under their names.
    pub const RULES: &[(&str, &Self)] = &[
        ("scott", &Self::Scott),
        ("silverman", &Self::Silverman),
        ("likelihood", &Self::Likelihood),
    ];

    pub(super) fn is_rule(&self) -> bool {
        matches!(self, Self::Scott | Self::Silverman | Self::Likelihood)
    }

    /// Checks all but definiteness, for data of this shape.
    #[inline]
    pub(super) fn check(&self, len: usize, width: usize) -> Result<()> {
        let misfit = |what: String| {
            Err(Fault::Shape
                .of("bandwidth", format!("{what}, but the data has {width} dimensions")))
        };
        match self {
            Self::Scalar(size) => positive("bandwidth", *size),
            Self::PerAxis(sizes) if sizes.len() != width => {
                misfit(format!("has {} values", sizes.len()))
            }
            Self::PerAxis(sizes) => sizes.iter().try_for_each(|&size| positive("bandwidth", size)),
            Self::Covariance(rows) if rows.len() != width => {
                misfit(format!("has {} rows", rows.len()))
            }
            Self::Covariance(rows) => match rows.iter().find(|row| row.len() != width) {
                Some(row) => misfit(format!("has a row of {} values", row.len())),
                None => check_symmetric(rows),
            },
            _ if len <= width => {
                let cause = format!(
                    "the covariance of {len} rows in {width} dimensions is singular, so no rule applies"
                );
                Err(Fault::Value.of("bandwidth", cause))
            }
            _ => Ok(()),
        }
    }
}

#[inline]
pub(super) fn positive(name: &'static str, value: f64) -> Result<()> {
    match value > 0.0 && value.is_finite() {
        true => Ok(()),
        false => {
            Err(Fault::Value.of(name, format!("must be positive and finite, but is {value:?}")))
        }
    }
}

fn check_symmetric(rows: &[Vec<f64>]) -> Result<()> {
    for (i, row) in rows.iter().enumerate() {
        let refuse = |need: &str, j: usize| {
            Err(Fault::Value
                .of("bandwidth", format!("must be {need}, but [{i}, {j}] is {:?}", row[j])))
        };
        if let Some(j) = row.iter().position(|entry| !entry.is_finite()) {
            return refuse("finite", j);
        } else if row[i] <= 0.0 {
            return refuse("positive definite, and so not singular", i);
        }
        let allowed = |j: usize| ASYMMETRY * row[i].sqrt() * rows[j][j].sqrt();
        if let Some(j) = (0..i).find(|&j| (row[j] - rows[j][i]).abs() > allowed(j)) {
            return refuse("symmetric", j);
        }
    }
    Ok(())
}
