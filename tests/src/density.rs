//! Kernel density estimates by a plain log-sum-exp over every point and every mirror image.

#[allow(missing_docs)]
pub mod cases;

use std::f64::consts::{FRAC_PI_2, PI};

/// An estimate, with every point as a `Vec` of coordinates.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// The points.
    pub data: Vec<Vec<f64>>,
    /// One weight each.
    pub weights: Vec<f64>,
    /// The kernel's name.
    pub kernel: &'static str,
    /// The lower-triangular matrix that stretches a unit kernel.
    pub root: Vec<Vec<f64>>,
    /// Each axis's walls.
    pub bounds: Vec<[f64; 2]>,
}

/// The logarithm of a kernel at a distance of `r` bandwidths, before it is normalised.
fn log_kernel(kernel: &str, r: f64) -> f64 {
    match kernel {
        "gaussian" => -r * r / 2.0,
        "exponential" => -r,
        _ if r >= 1.0 => f64::NEG_INFINITY,
        "tophat" => 0.0,
        "epanechnikov" => ((1.0 - r) * (1.0 + r)).ln(),
        "linear" => (1.0 - r).ln(),
        _ => (FRAC_PI_2 * (1.0 - r)).sin().ln(),
    }
}

/// `ln Γ(halves / 2)`.
fn log_gamma(halves: usize) -> f64 {
    let start = if halves % 2 == 1 { PI.ln() / 2.0 } else { 0.0 };
    start + sum((1..halves).rev().skip(1).step_by(2).map(|k| (k as f64 / 2.0).ln()))
}

/// The logarithm of a kernel's integral: the sphere's area times a radial integral.
fn log_integral(kernel: &str, width: usize) -> f64 {
    let d = width as f64;
    let radial = match kernel {
        "gaussian" => (d / 2.0 - 1.0) * 2_f64.ln() + log_gamma(width),
        "exponential" => log_gamma(2 * width),
        "tophat" => -d.ln(),
        "epanechnikov" => (2.0 / d / (d + 2.0)).ln(),
        "linear" => -(d * (d + 1.0)).ln(),
        _ => {
            const STEPS: usize = 20_000;
            let simpson = |at: usize| {
                let (r, count) =
                    (at as f64 / STEPS as f64, if at == 0 { 1 } else { 2 + 2 * (at % 2) });
                count as f64 * r.powi(width as i32 - 1) * (FRAC_PI_2 * r).cos()
            };
            (sum((0..STEPS).map(simpson)) / (3 * STEPS) as f64).ln()
        }
    };
    2_f64.ln() + d / 2.0 * PI.ln() - log_gamma(width) + radial
}

/// A compensated sum.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (total, lost) = terms.fold((0.0, 0.0), |(total, lost): (f64, f64), term| {
        let next = total + term;
        (
            next,
            lost + if total.abs() > term.abs() { total - next + term } else { term - next + total },
        )
    });
    if total.is_finite() { total + lost } else { total }
}

impl Estimate {
    /// Each query's log density, leaving out the row beside it, if the distances were `stretch` times as long.
    pub fn log_densities(&self, queries: &[(&[f64], Option<usize>)], stretch: f64) -> Vec<f64> {
        let width = self.root.len();
        let volume =
            log_integral(self.kernel, width) + sum((0..width).map(|k| self.root[k][k].ln()));
        let one = |&(query, own): &(&[f64], Option<usize>)| {
            let others = || (0..self.data.len()).filter(move |&row| Some(row) != own);
            let mut logs = Vec::new();
            for shift in self.images(query, own) {
                let term = |row: usize| {
                    self.weights[row].ln()
                        + log_kernel(self.kernel, self.distance(query, &shift, row) * stretch)
                };
                logs.extend(others().map(term));
            }
            let top = logs.iter().copied().fold(f64::MIN, f64::max);
            let total = sum(others().map(|row| self.weights[row]));
            top + sum(logs.iter().map(|log| (log - top).exp())).ln() - total.ln() - volume
        };
        queries.iter().map(one).collect()
    }

    fn distance(&self, query: &[f64], shift: &[f64], row: usize) -> f64 {
        let mut solved = Vec::with_capacity(query.len());
        for (k, line) in self.root.iter().enumerate() {
            let known: f64 = line.iter().zip(&solved).map(|(entry, u)| entry * u).sum();
            solved.push((query[k] - self.data[row][k] + shift[k] - known) / line[k]);
        }
        sum(solved.iter().map(|u| u * u)).sqrt()
    }

    /// The shifts from the query to itself and to all its images that could matter, or none if it is
    /// out of bounds. The images themselves might be rounded.
    fn images(&self, query: &[f64], own: Option<usize>) -> Vec<Vec<f64>> {
        let weighted =
            (0..self.data.len()).filter(|&row| Some(row) != own && self.weights[row] > 0.0);
        let still = vec![0.0; query.len()];
        let nearest =
            weighted.map(|row| self.distance(query, &still, row)).fold(f64::INFINITY, f64::min);
        let is_correlated = self
            .root
            .iter()
            .enumerate()
            .any(|(k, line)| line[..k].iter().any(|&entry| entry != 0.0));
        let reach = match self.kernel {
            "gaussian" if is_correlated => nearest + 12.0,
            "exponential" if is_correlated => nearest + 60.0,
            "gaussian" => 12.0,
            "exponential" => (60.0 * (60.0 + 2.0 * nearest)).sqrt(),
            _ => 1.0,
        };
        let mut images = vec![vec![]];
        for ((&x, &[low, high]), line) in query.iter().zip(&self.bounds).zip(&self.root) {
            let size = line.iter().map(|entry| entry * entry).sum::<f64>().sqrt();
            let along: Vec<f64> = match (low.is_finite(), high.is_finite()) {
                _ if x < low || x > high => vec![],
                (false, false) => vec![0.0],
                (true, false) => vec![0.0, 2.0 * (low - x)],
                (false, true) => vec![0.0, 2.0 * (high - x)],
                (true, true) => {
                    let turns = (reach * size / (high - low) / 2.0) as i32 + 2;
                    let shifts = (-turns..=turns).map(|turn| f64::from(2 * turn) * (high - low));
                    shifts.flat_map(|shift| [shift, shift + 2.0 * (low - x)]).collect()
                }
            };
            images = images
                .iter()
                .flat_map(|image: &Vec<f64>| along.iter().map(|&x| [&image[..], &[x]].concat()))
                .collect();
        }
        images
    }
}
