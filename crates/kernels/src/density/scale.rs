//! A bandwidth as a linear map, under which every kernel is round and one unit wide.

use std::sync::Arc;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Error, Fault, Result};

use super::bandwidth::positive;
use super::factor::Factor;
use super::twofold::{product, quotient, root};
use super::volume::Volume;
use super::weights::Weights;
use super::{Bandwidth, Points};
use crate::covariance::{self, Comoments, Statistic, Variables};

/// Data is singular if the other axes explain all but this share of one's deviation.
const LEAST_FREE: f64 = 1e-6;
/// The coordinates that are divided by their sizes in one loop.
const RUN: usize = 192;

#[derive(Clone)]
pub(super) struct Scale {
    /// How far a kernel reaches along each axis.
    pub sizes: Vec<f64>,
    /// The factor of the correlations between the axes, if there are any.
    factor: Option<Arc<Factor>>,
    /// What each size lacks, as a share of it.
    excesses: Vec<f64>,
}

impl Scale {
    pub fn round(size: f64, width: usize) -> Self {
        Self::upright(vec![size; width])
    }

    fn upright(sizes: Vec<f64>) -> Self {
        Self { excesses: vec![0.0; sizes.len()], sizes, factor: None }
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
            Bandwidth::PerAxis(sizes) => Ok(Self::upright(sizes.clone())),
            Bandwidth::Covariance(rows) => {
                let roots: Vec<_> = (0..width).map(|k| root([rows[k][k], 0.0])).collect();
                let (sizes, excesses) =
                    roots.iter().map(|[size, rest]| (size, rest / size)).unzip();
                let correlation = |i: usize, j: usize| {
                    let mean = f64::midpoint(rows[i][j], rows[j][i]);
                    quotient(quotient([mean, 0.0], roots[i]), roots[j])
                };
                Self { sizes, excesses, factor: None }.correlated(cx, &correlation)?.ok_or_else(
                    || {
                        Fault::Value.of(
                            "bandwidth",
                            "must be positive definite, but is singular or indefinite",
                        )
                    },
                )
            }
            Bandwidth::Scott | Bandwidth::Likelihood => rule(count),
            Bandwidth::Silverman => rule(count * (width + 2) as f64 / 4.0),
        }
    }

    fn of_data(cx: &Cx<'_>, data: &Points<'_>, weights: &Weights) -> Result<Self> {
        let (width, by_rows) = (data.width(), data.wide.layout().transposed());
        let listed = crate::Layout::row_major(&[data.len()])?;
        let reliabilities = weights
            .shares
            .as_deref()
            .map(|data| crate::Source::new(crate::View { data, layout: &listed }));
        let variables = &mut Variables::new(data.samples(&by_rows), None);
        let comoments = Comoments::new(
            cx,
            variables,
            &covariance::Weights { frequencies: None, reliabilities },
        )?;
        let sizes: Vec<_> = (0..width).map(|k| comoments.deviation(k, 1.0)).collect();
        let mut correlations = cx.recycled(width * width)?;
        comoments.finish(cx, Statistic::Correlation, &mut correlations)?;
        if !sizes.iter().all(|&size| size > 0.0) {
            return Err(singular());
        }
        Self::upright(sizes)
            .correlated(cx, &|i, j| [if i == j { 1.0 } else { correlations[i * width + j] }, 0.0])?
            .filter(|scale| scale.condition() * LEAST_FREE < 1.0)
            .ok_or_else(singular)
    }

    fn correlated(
        self,
        cx: &Cx<'_>,
        entry: &dyn Fn(usize, usize) -> [f64; 2],
    ) -> Result<Option<Self>> {
        let width = self.sizes.len();
        if (0..width).all(|i| (i + 1..width).all(|j| entry(i, j)[0] == 0.0)) {
            return Ok(Some(self));
        }
        Ok(Factor::new(cx, width, entry)?
            .map(|factor| Self { factor: Some(Arc::new(factor)), ..self }))
    }

    /// The same shape, `multiple` times as wide.
    pub fn times(&self, multiple: f64) -> Result<Self> {
        let sizes: Vec<_> = self.sizes.iter().map(|size| size * multiple).collect();
        sizes.iter().try_for_each(|&size| positive("bandwidth", size))?;
        let lost = self.sizes.iter().map(|&size| product(size, multiple));
        let excesses = lost.zip(&self.excesses).map(|([size, rest], excess)| excess + rest / size);
        Ok(Self { sizes, excesses: excesses.collect(), factor: self.factor.clone() })
    }

    pub fn is_correlated(&self) -> bool {
        self.factor.is_some()
    }

    /// The one size, if the kernels are round already.
    pub fn round_size(&self) -> Option<f64> {
        let size = self.sizes[0];
        (!self.is_correlated() && self.sizes.iter().all(|&other| other == size)).then_some(size)
    }

    fn pivots(&self) -> impl Iterator<Item = [f64; 2]> {
        let axes = 0..self.sizes.len();
        self.factor
            .iter()
            .flat_map(move |factor| axes.clone().map(|k| [factor.row(k)[0], factor.rests(k)[0]]))
    }

    #[inline(always)]
    fn exact_sizes(&self) -> impl Iterator<Item = [f64; 2]> {
        self.sizes.iter().zip(&self.excesses).map(|(&size, excess)| [size, size * excess])
    }

    /// About how much the map magnifies a relative error.
    pub fn condition(&self) -> f64 {
        self.pivots().map(|[pivot, _]| 1.0 / pivot).fold(1.0, f64::max)
    }

    /// A `volume` of the mapped space, in the data's units.
    pub fn stretch(&self, volume: Volume) -> Volume {
        self.exact_sizes().chain(self.pivots()).fold(volume, Volume::times_both)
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

    /// Maps whole `rows`, measured from `centre`. Their `rests` are empty if they have none.
    #[inline(always)]
    pub fn whiten(&self, centre: &[f64], rows: &mut [f64], rests: &[f64]) {
        let width = self.sizes.len();
        // Long runs of rows make whole vectors, however few the axes.
        let run = (RUN / width).max(1) * width;
        let mut repeated = [[0.0; RUN]; 2];
        let (mut centre, mut sizes) = (&centre[..width], &self.sizes[..]);
        if run > width && rows.len() > run {
            for (out, axes) in repeated.iter_mut().zip([centre, sizes]) {
                out.iter_mut().zip(axes.iter().cycle()).for_each(|(out, value)| *out = *value);
            }
            (centre, sizes) = (&repeated[0][..run], &repeated[1][..run]);
        }
        for (start, run) in (0..).step_by(sizes.len()).zip(rows.chunks_mut(sizes.len())) {
            let axes = run.iter_mut().zip(centre).zip(sizes);
            // Halves cannot overflow, and lose nothing that a large size would show.
            let part = |size: f64| if size > 1.0 { 0.5 } else { 1.0 };
            if rests.is_empty() {
                for ((value, centre), &size) in axes {
                    *value = (*value * part(size) - centre * part(size)) / (size * part(size));
                }
            } else {
                for (((value, centre), &size), rest) in axes.zip(&rests[start..]) {
                    let part = part(size);
                    *value = (*value * part - centre * part + rest * part) / (size * part);
                }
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

    /// Maps one row of pairs whose sums have twice the digits, so that any difference is accurate.
    #[inline(always)]
    pub fn whiten_split(&self, out: &mut [[f64; 2]]) {
        for (pair, size) in out.iter_mut().zip(self.exact_sizes()) {
            *pair = quotient(*pair, size);
        }
        if let Some(factor) = &self.factor {
            factor.solve(out);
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

fn singular() -> Error {
    let cause = "the data's covariance is singular, so no rule applies: a column is constant or depends on the others";
    Fault::Value.of("bandwidth", cause)
}
