//! A bandwidth as the linear map under which a term is `2^-|x - y|²`.

use quernel_kernels::density::{Bandwidth, Weights};
use quernel_kernels::distance::Factor;
use quernel_queue::Result;

use super::refuse_bandwidth;
use crate::pair::ranged::parts;
use crate::pair::rows::Table;
use crate::{Session, covariance};

/// `sqrt(log2(e) / 2)`, with twice the digits.
const UNIT: [f64; 2] = [0.849_321_800_288_019_1, -2.595_946_410_459_740_3e-17];
/// Data is singular if the other axes explain all but this share of one's deviation.
const LEAST_FREE: f64 = 1e-6;

pub struct Scale {
    /// The power of two that each coordinate is divided by first.
    pub exponents: Vec<i32>,
    /// The diagonal of the map or, if the axes are correlated, its lower triangle row by row.
    pub map: Vec<[f64; 2]>,
    /// The logarithm of the product of the bandwidth's axes.
    pub log_volume: f64,
}

impl Scale {
    pub fn new(
        session: &Session<'_>,
        bandwidth: &Bandwidth,
        data: &Table,
        weights: &Weights,
    ) -> Result<Self> {
        let (width, count) = (data.width, weights.effective_count);
        let rule = |count: f64| {
            Self::of_data(session, data, weights, count.powf(-1.0 / (width + 4) as f64))
        };
        match bandwidth {
            Bandwidth::Scalar(size) => Ok(Self::of(&vec![*size; width], None)),
            Bandwidth::PerAxis(sizes) => Ok(Self::of(sizes, None)),
            Bandwidth::Covariance(rows) => {
                let sizes: Vec<_> = (0..width).map(|k| rows[k][k].sqrt()).collect();
                let entry = |at: usize| {
                    rows[at / width][at % width] / sizes[at / width] / sizes[at % width]
                };
                let correlations: Vec<_> = (0..width * width).map(entry).collect();
                let indefinite =
                    || refuse_bandwidth("must be positive definite, but is singular or indefinite");
                Ok(Self::of(
                    &sizes,
                    Some(&Factor::new(session.cx(), &correlations, width)?.ok_or_else(indefinite)?),
                ))
            }
            Bandwidth::Scott | Bandwidth::Likelihood => rule(count),
            Bandwidth::Silverman => rule(count * (width + 2) as f64 / 4.0),
        }
    }

    /// The data's own spread, times `multiple`.
    fn of_data(
        session: &Session<'_>,
        data: &Table,
        weights: &Weights,
        multiple: f64,
    ) -> Result<Self> {
        let width = data.width;
        let (deviations, correlations) =
            covariance::spread(session, &data.values, weights.shares.as_deref())?;
        if deviations.iter().any(|deviation| deviation.is_nan()) && weights.effective_count > 1.0 {
            // Mapping the data finds what is not finite in it.
            return Ok(Self::of(&vec![1.0; width], None));
        }
        let sizes: Vec<_> = deviations.iter().map(|deviation| deviation * multiple).collect();
        let is_free = |factor: &Factor| (0..width).all(|k| factor.row(k)[0] > LEAST_FREE);
        match Factor::new(session.cx(), &correlations, width)?.filter(is_free) {
            Some(factor) if sizes.iter().all(|size| *size > 0.0 && size.is_finite()) => {
                Ok(Self::of(&sizes, Some(&factor)))
            }
            _ => Err(refuse_bandwidth(
                "the data's covariance is singular, so no rule applies: a column is constant or depends on the others",
            )),
        }
    }

    /// From each axis's size, and the factor of the correlations between them.
    fn of(sizes: &[f64], factor: Option<&Factor>) -> Self {
        let (fractions, exponents): (Vec<_>, Vec<_>) =
            sizes.iter().map(|&size| parts(size)).unzip();
        let pivot = |k: usize| factor.map_or(1.0, |factor| factor.row(k)[0]);
        let mut map: Vec<[f64; 2]> = Vec::new();
        for (k, &fraction) in fractions.iter().enumerate() {
            if let Some(factor) = factor {
                for j in 0..k {
                    let known = (j..k).map(|i| factor.row(i)[k - i] * map[i * (i + 1) / 2 + j][0]);
                    map.push([-known.sum::<f64>() / pivot(k), 0.0]);
                }
            }
            let size = fraction * pivot(k);
            let quotient = UNIT[0] / size;
            map.push([quotient, (quotient.mul_add(-size, UNIT[0]) + UNIT[1]) / size]);
        }
        // The product is kept in range by hand, since a sum of logarithms would drift.
        let (mut volume, mut doublings) =
            (1.0, exponents.iter().map(|&each| f64::from(each)).sum::<f64>());
        for (k, fraction) in fractions.iter().enumerate() {
            let (kept, exponent) = parts(volume * fraction * pivot(k));
            (volume, doublings) = (kept, doublings + f64::from(exponent));
        }
        Self { exponents, map, log_volume: doublings.mul_add(std::f64::consts::LN_2, volume.ln()) }
    }

    pub fn is_correlated(&self) -> bool {
        self.map.len() > self.exponents.len()
    }

    /// A coordinate on axis `k`, over that axis's power of two.
    pub fn reduced(&self, k: usize, value: f64) -> f64 {
        let half = self.exponents[k] / 2;
        value * 2_f64.powi(-half) * 2_f64.powi(half - self.exponents[k])
    }

    /// How far apart two points are, once mapped.
    pub fn distance(&self, x: &[f64], y: &[f64]) -> f64 {
        let mut entries = self.map.iter();
        let mapped = (0..x.len()).map(|k| {
            let axes = if self.is_correlated() { 0 } else { k }..=k;
            axes.zip(&mut entries)
                .map(|(j, entry)| entry[0] * self.reduced(j, x[j] - y[j]))
                .sum::<f64>()
        });
        mapped.map(|gap| gap * gap).sum::<f64>().sqrt()
    }
}
