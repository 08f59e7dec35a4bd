//! A bandwidth as a linear map, under which every kernel is round and one unit wide.

use std::sync::Arc;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result};

use super::bandwidth::positive;
use super::weights::Weights;
use super::{Bandwidth, Points};
use crate::covariance::{self, Comoments, Samples, Statistic, Variables};
use crate::distance::Factor;
use crate::reduce::two_sum;

/// Data is singular if the other axes explain all but this share of one's deviation.
const LEAST_FREE: f64 = 1e-6;

#[derive(Clone)]
pub(super) struct Scale {
    /// How far a kernel reaches along each axis.
    pub sizes: Vec<f64>,
    /// The factor of the correlations between the axes, if there are any.
    factor: Option<Arc<Factor>>,
}

impl Scale {
    pub fn round(size: f64, width: usize) -> Self {
        Self { sizes: vec![size; width], factor: None }
    }

    /// Resolves a checked bandwidth. A search by likelihood starts from Scott's rule.
    pub fn new(
        cx: &Cx<'_>,
        bandwidth: &Bandwidth,
        data: &Points<'_>,
        weights: &Weights,
    ) -> Result<Self> {
        let (width, count) = (data.width(), weights.effective_count);
        let rule = |count: f64| {
            Self::of_data(cx, data, weights)?.times(count.powf(-1.0 / (width + 4) as f64))
        };
        match bandwidth {
            Bandwidth::Scalar(size) => Ok(Self::round(*size, width)),
            Bandwidth::PerAxis(sizes) => Ok(Self { sizes: sizes.clone(), factor: None }),
            Bandwidth::Covariance(rows) => {
                let sizes: Vec<_> = (0..width).map(|k| rows[k][k].sqrt()).collect();
                let mut correlations = cx.recycled(width * width)?;
                for (at, entry) in correlations.iter_mut().enumerate() {
                    let (i, j) = (at / width, at % width);
                    *entry = if i == j { 1.0 } else { rows[i][j] / sizes[i] / sizes[j] };
                }
                let indefinite = || {
                    Fault::Value
                        .of("bandwidth", "must be positive definite, but is singular or indefinite")
                };
                Self::correlated(cx, sizes, &correlations)?.ok_or_else(indefinite)
            }
            Bandwidth::Scott | Bandwidth::Likelihood => rule(count),
            Bandwidth::Silverman => rule(count * (width + 2) as f64 / 4.0),
        }
    }

    fn of_data(cx: &Cx<'_>, data: &Points<'_>, weights: &Weights) -> Result<Self> {
        let (width, by_rows) = (data.width(), data.source.layout().transposed());
        let listed = crate::Layout::row_major(&[data.len()])?;
        let reliabilities = weights
            .shares
            .as_deref()
            .map(|data| crate::Source::new(crate::View { data, layout: &listed }));
        let variables = Variables::new(&[Samples::Real(data.source.with_layout(&by_rows))]);
        let comoments = Comoments::new(
            cx,
            variables,
            covariance::Weights { frequencies: None, reliabilities },
        )?;
        let sizes: Vec<_> = (0..width).map(|k| comoments.deviation(k, 1.0)).collect();
        let mut correlations = cx.recycled(width * width)?;
        comoments.finish(cx, Statistic::Correlation, &mut correlations)?;
        if !sizes.iter().all(|&size| size > 0.0) {
            return Err(singular());
        }
        Self::correlated(cx, sizes, &correlations)?
            .filter(|scale| scale.condition() * LEAST_FREE < 1.0)
            .ok_or_else(singular)
    }

    fn correlated(cx: &Cx<'_>, sizes: Vec<f64>, correlations: &[f64]) -> Result<Option<Self>> {
        let width = sizes.len();
        if correlations.iter().enumerate().all(|(at, &entry)| entry == 0.0 || at % (width + 1) == 0)
        {
            return Ok(Some(Self { sizes, factor: None }));
        }
        Ok(Factor::new(cx, correlations, width)?
            .map(|factor| Self { sizes, factor: Some(Arc::new(factor)) }))
    }

    /// The same shape, `multiple` times as wide.
    pub fn times(&self, multiple: f64) -> Result<Self> {
        let sizes: Vec<_> = self.sizes.iter().map(|size| size * multiple).collect();
        sizes.iter().try_for_each(|&size| positive("bandwidth", size))?;
        Ok(Self { sizes, factor: self.factor.clone() })
    }

    pub fn is_correlated(&self) -> bool {
        self.factor.is_some()
    }

    /// The one size, if the kernels are round already.
    pub fn round_size(&self) -> Option<f64> {
        let size = self.sizes[0];
        (!self.is_correlated() && self.sizes.iter().all(|&other| other == size)).then_some(size)
    }

    fn pivot(&self, k: usize) -> f64 {
        self.factor.as_ref().map_or(1.0, |factor| factor.row(k)[0])
    }

    /// About how much the map magnifies a relative error.
    pub fn condition(&self) -> f64 {
        (0..self.sizes.len()).map(|k| 1.0 / self.pivot(k)).fold(1.0, f64::max)
    }

    /// The logarithm of the volume that one unit of the mapped space stands for.
    pub fn log_volume(&self) -> f64 {
        if let Some(size) = self.round_size() {
            return self.sizes.len() as f64 * size.ln();
        }
        let logs = self.sizes.iter().enumerate().map(|(k, size)| size.ln() + self.pivot(k).ln());
        logs.fold(crate::reduce::Extended::default(), |sum, log| sum + log.into()).to_f64()
    }

    /// Fills `out` with the matrix that [`Bandwidth::Covariance`] would take.
    pub fn covariance(&self, cx: &Cx<'_>, out: &mut [f64]) -> Result<()> {
        let width = self.sizes.len();
        cx.for_each(out.chunks_mut(width).enumerate(), |(i, row)| {
            row.fill(0.0);
            if let Some(factor) = &self.factor {
                for k in 0..=i {
                    let own = factor.row(k)[i - k];
                    row[k..]
                        .iter_mut()
                        .zip(factor.row(k))
                        .for_each(|(sum, other)| *sum += own * other);
                }
            }
            row[i] = 1.0;
            for (entry, size) in row.iter_mut().zip(&self.sizes).filter(|(entry, _)| **entry != 0.0)
            {
                *entry *= self.sizes[i] * size;
            }
            Ok(())
        })
    }

    /// Maps whole `rows`, measured from `centre`.
    #[inline(always)]
    pub fn whiten(&self, centre: &[f64], rows: &mut [f64]) {
        let width = self.sizes.len();
        for row in rows.chunks_exact_mut(width) {
            for ((value, centre), &size) in row.iter_mut().zip(centre).zip(&self.sizes) {
                // Halves cannot overflow, and lose nothing that a large size would show.
                let part = if size > 1.0 { 0.5 } else { 1.0 };
                *value = (*value * part - centre * part) / (size * part);
            }
        }
        let Some(factor) = &self.factor else { return };
        for k in 0..width {
            let (pivot, rest) = (factor.row(k)[0], &factor.row(k)[1..]);
            for row in rows.chunks_exact_mut(width) {
                let solved = row[k] / pivot;
                row[k] = solved;
                for (value, entry) in row[k + 1..].iter_mut().zip(rest) {
                    *value -= solved * entry;
                }
            }
        }
    }

    /// Maps one row to pairs whose sums have twice the digits, so that any difference is accurate.
    #[inline(always)]
    pub fn whiten_split(&self, row: &[f64], out: &mut [[f64; 2]]) {
        for ((pair, &value), &size) in out.iter_mut().zip(row).zip(&self.sizes) {
            *pair = divided([value, 0.0], size);
        }
        let Some(factor) = &self.factor else { return };
        for k in 0..out.len() {
            let [high, low] = divided(two_sum(out[k][0], out[k][1]).into(), factor.row(k)[0]);
            out[k] = [high, low];
            for (pair, &entry) in out[k + 1..].iter_mut().zip(&factor.row(k)[1..]) {
                let product = high * entry;
                let (sum, lost) = two_sum(pair[0], -product);
                *pair = [sum, pair[1] + lost - (high.mul_add(entry, -product) + low * entry)];
            }
        }
    }

    /// Maps a step back to the data's units.
    pub fn colour(&self, step: &mut [f64]) {
        if let Some(factor) = &self.factor {
            for k in (0..step.len()).rev() {
                let own = std::mem::take(&mut step[k]);
                step[k..]
                    .iter_mut()
                    .zip(factor.row(k))
                    .for_each(|(value, entry)| *value += own * entry);
            }
        }
        step.iter_mut().zip(&self.sizes).for_each(|(value, size)| *value *= size);
    }
}

#[inline(always)]
fn divided([high, low]: [f64; 2], divisor: f64) -> [f64; 2] {
    let quotient = high / divisor;
    [quotient, (quotient.mul_add(-divisor, high) + low) / divisor]
}

fn singular() -> Error {
    let cause = "the data's covariance is singular, so no rule applies: a column is constant or depends on the others";
    Fault::Value.of("bandwidth", cause)
}
