//! Plain references for bin counts, histograms and bin numbers.

#[allow(missing_docs)]
pub mod checks;
#[allow(missing_docs)]
pub mod columns;

use crate::exact::Exact;

/// A real number of any type, as its nearest `f64` and the rest. The derived order is exact.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Point(pub f64, pub i128);

impl From<f64> for Point {
    fn from(value: f64) -> Self {
        Self(value, 0)
    }
}

impl From<i128> for Point {
    fn from(value: i128) -> Self {
        Self(value as f64, value - value as f64 as i128)
    }
}

impl From<Point> for Exact {
    fn from(point: Point) -> Self {
        Self::from(point.0) + Self::from(point.1)
    }
}

/// The bin that holds `value`: each holds its left edge, and the last its right edge too.
pub fn bin_of(value: Point, edges: &[Point]) -> Option<usize> {
    let (first, last) = (edges.first()?, edges.last()?);
    let inside = edges.len() > 1 && *first <= value && value <= *last;
    inside.then(|| edges[1..edges.len() - 1].partition_point(|edge| *edge <= value))
}

/// NumPy's table of what `digitize` returns.
pub fn digitize(value: Point, edges: &[Point], right: bool) -> usize {
    let descending = edges.first() > edges.last();
    edges.partition_point(|edge| match (descending, right) {
        _ if value.0.is_nan() => !descending,
        (false, false) => *edge <= value,
        (false, true) => *edge < value,
        (true, false) => *edge > value,
        (true, true) => *edge >= value,
    })
}

/// How many of `bins` name each of `size` bins.
pub fn counts(bins: &[Option<usize>], size: usize) -> Vec<i64> {
    let mut counts = vec![0; size];
    bins.iter().flatten().for_each(|&bin| counts[bin] += 1);
    counts
}

/// Each bin's sum of weights, and of their magnitudes.
pub fn sums(bins: &[Option<usize>], weights: &[Point], size: usize) -> Vec<(Exact, Exact)> {
    let mut sums = vec![(Exact::default(), Exact::default()); size];
    for (bin, &weight) in bins.iter().zip(weights) {
        if let Some((sum, magnitude)) = bin.map(|bin| &mut sums[bin]) {
            let weight = Exact::from(weight);
            (*sum, *magnitude) = (&*sum + &weight, &*magnitude + weight.abs());
        }
    }
    sums
}
