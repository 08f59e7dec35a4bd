//! Sliding sums of products, one term at a time.

#[allow(missing_docs)]
pub mod checks;
#[allow(missing_docs)]
pub mod signals;

use crate::exact::Exact;

/// The pairs whose products make `sum(a[lag + j] * v[j])`.
pub fn terms<'a, T: Copy>(a: &'a [T], v: &'a [T], lag: isize) -> impl Iterator<Item = (T, T)> + 'a {
    let met = move |(j, &v): (usize, &T)| Some((*a.get(j.checked_add_signed(lag)?)?, v));
    v.iter().enumerate().filter_map(met)
}

/// What one output must be.
#[derive(Debug)]
pub enum Sum {
    /// Some term has a NaN or an infinity in it, and so this is the sum.
    NotFinite(f64),
    /// The exact sum, and that of its terms' magnitudes.
    Finite(Exact, Exact),
}

/// Adds up the products of `terms`.
pub fn sum(terms: impl Iterator<Item = (f64, f64)>) -> Sum {
    let (finite, others): (Vec<_>, Vec<_>) =
        terms.partition(|(a, v)| a.is_finite() && v.is_finite());
    if !others.is_empty() {
        return Sum::NotFinite(others.iter().map(|(a, v)| a * v).sum());
    }
    let products = || finite.iter().map(|&(a, v)| Exact::from(a) * Exact::from(v));
    Sum::Finite(products().sum(), products().map(|product| product.abs()).sum())
}

/// The sum and that of its terms' magnitudes, with no rounding but that of each product.
///
/// It is far quicker than [`sum`], and holds while no product is near either end of the range.
pub fn compensated(terms: impl Iterator<Item = (f64, f64)>) -> (f64, f64) {
    let (mut sum, mut lost, mut size) = (0.0, 0.0, 0.0);
    for (a, v) in terms {
        let product = a * v;
        let next: f64 = sum + product;
        let taken = next - sum;
        lost += (sum - (next - taken)) + (product - taken);
        (sum, size) = (next, size + product.abs());
    }
    (if sum.is_finite() { sum + lost } else { sum }, size)
}
