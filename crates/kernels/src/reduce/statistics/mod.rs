//! The statistics that the engine runs: each is a state, and a vector accumulator that fills it.

mod careful;
mod deviations;
mod extremum;
mod integers;
mod lane;
mod moments;
mod position;
mod single;
mod spread;
mod total;

use quernel_queue::{Error, Fault};

pub(super) use extremum::{Extremum, Peaks};
pub(super) use integers::{Tally, Verdict};
pub(super) use lane::Lane;
pub use moments::Moments;
pub(super) use position::Position;
pub(super) use spread::{Describe, Description, Gather, Samples, Spread};
pub(super) use total::{Terms, Total};

/// Which values count, and how much.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counting {
    Every,
    SkipNan,
    Weighted,
}

impl Counting {
    pub const fn of(skip_nan: bool, weighted: bool) -> Self {
        match (skip_nan, weighted) {
            (_, true) => Self::Weighted,
            (true, _) => Self::SkipNan,
            _ => Self::Every,
        }
    }
}

#[cold]
fn zero_weights() -> Error {
    Fault::ZeroDivision.of("weights", "sum to zero, so they cannot be normalized")
}

/// What sums that are not finite must be, if any of `values` is not: an infinity or NaN.
fn non_finite_sum(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sum = 0.0;
    for value in values.filter(|value| !value.is_finite()) {
        sum += value;
        if sum.is_nan() {
            break;
        }
    }
    (sum != 0.0).then_some(sum)
}
