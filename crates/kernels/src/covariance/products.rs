//! The sums of products of deviations, in whichever form is cheaper.

use quernel_queue::{Cx, Result};

use super::deviations::Deviations;
use super::factors::Factors;
use super::triangle::Triangle;
use crate::simd::Level;

/// The rows that are best asked for together.
pub(super) const BAND: usize = 4;

/// A symmetric matrix, and a sum for each of its rows.
pub(super) enum Products {
    Stored(Triangle),
    Factored(Factors),
}

impl Products {
    /// Multiplies every pair of variables. There is at least one variable and one observation.
    pub fn new(cx: &Cx<'_>, deviations: &Deviations<'_>) -> Result<Self> {
        if Factors::suit(deviations.variables) {
            return Factors::new(cx, deviations).map(Self::Factored);
        }
        Triangle::new(cx, deviations).map(Self::Stored)
    }

    /// A matrix of `len` rows whose sums are zero, with `entry(i, j)` where `j <= i`.
    pub fn from_fn(cx: &Cx<'_>, len: usize, entry: &dyn Fn(usize, usize) -> f64) -> Result<Self> {
        Triangle::from_fn(cx, len, entry).map(Self::Stored)
    }

    /// The sum of variable `i`'s deviations, and that of their squares.
    #[inline]
    pub fn sums(&self, i: usize) -> [f64; 2] {
        match self {
            Self::Stored(triangle) => triangle.sums(i),
            Self::Factored(factors) => factors.sums(i),
        }
    }

    /// Fills `out` with at most a [`BAND`] of rows of `len`, from row `first`.
    pub fn rows(&self, level: Level, first: usize, len: usize, out: &mut [f64]) {
        match self {
            Self::Stored(triangle) => {
                (first..).zip(out.chunks_mut(len)).for_each(|(i, row)| triangle.row(i, row));
            }
            Self::Factored(factors) => factors.rows(level, first, len, out),
        }
    }
}
