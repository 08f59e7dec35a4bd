//! Weighted covariances in exact arithmetic.

#[allow(missing_docs)]
pub mod cases;

use crate::exact::Exact;

/// A variable's observations, each as its real and imaginary part.
pub type Variable = Vec<[Exact; 2]>;

/// The covariance matrix as NumPy defines it, or `None` if no degrees of freedom are left.
pub fn cov(
    variables: &[Variable],
    fweights: &[f64],
    aweights: &[f64],
    ddof: i64,
) -> Option<Vec<Variable>> {
    let trust: Vec<Exact> = aweights.iter().map(|&a| a.into()).collect();
    let weights: Vec<Exact> =
        fweights.iter().zip(&trust).map(|(&f, a)| Exact::from(f) * a).collect();
    let weighted = |value: &dyn Fn(usize) -> Exact| -> Exact {
        weights.iter().enumerate().map(|(k, weight)| weight * value(k)).sum()
    };
    let total = weighted(&|_| 1.0.into());
    let freedom = total.square() - Exact::from(ddof) * weighted(&|k| trust[k].clone());
    if freedom <= Exact::default() {
        return None;
    }
    let product = |x: &Variable, p: usize, y: &Variable, q: usize| {
        let both = &total * weighted(&|k| &x[k][p] * &y[k][q]);
        both - weighted(&|k| x[k][p].clone()) * weighted(&|k| y[k][q].clone())
    };
    let entry = |x, y| {
        let real = product(x, 0, y, 0) + product(x, 1, y, 1);
        [real / &freedom, (product(x, 1, y, 0) - product(x, 0, y, 1)) / &freedom]
    };
    Some(variables.iter().map(|x| variables.iter().map(|y| entry(x, y)).collect()).collect())
}
