//! From comoments to the matrices that users ask for.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Comoments;
use super::squares::LINE;
use crate::effort::tasks;
use crate::parts::for_parts;
use crate::reduce::Extended;
use crate::simd::dispatch;

/// A matrix of all pairs of variables.
#[derive(Clone, Copy, Debug)]
pub enum Statistic {
    /// Covariances, with this many degrees of freedom taken away.
    Covariance {
        /// NumPy's `ddof`.
        ddof: f64,
    },
    /// Pearson's coefficients.
    Correlation,
}

impl Comoments {
    /// The real numbers in one element of a result.
    fn parts(&self) -> usize {
        1 + usize::from(self.complex)
    }

    /// Each variable's mean, as pairs of parts if they are complex.
    pub fn means(&self, out: &mut [f64]) {
        let (parts, len) = (self.parts(), self.len / self.parts());
        for (at, out) in out.iter_mut().enumerate() {
            let mean = self.mean(at % parts * len + at / parts);
            *out = if self.is_weightless() { f64::NAN } else { mean.to_f64() };
        }
    }

    /// The standard deviation of real variable `i`, which has a wider range than its variance.
    pub(crate) fn deviation(&self, i: usize, ddof: f64) -> f64 {
        (self.mass.correction(ddof) * self.variance(i).into()).sqrt() * self.unit(i)
    }

    /// Fills `out` with a row-major matrix, as pairs of parts if the variables are complex.
    pub fn finish(&self, cx: &Cx<'_>, statistic: Statistic, out: &mut [f64]) -> Result<()> {
        let (width, len, panels) = (self.len, self.len / self.parts(), self.centres.len());
        if out.is_empty() {
            return Ok(());
        }
        let correction = match statistic {
            Statistic::Covariance { ddof } => self.mass.correction(ddof),
            Statistic::Correlation => 1.0.into(),
        };
        let is_plain = self.centres.iter().all(|centres| centres.scale == [1.0; LINE])
            && correction.to_f64() < f64::INFINITY;
        let factor = if is_plain { correction.to_f64() } else { 1.0 };
        let tasks = tasks((panels * panels).saturating_mul(self.products.cost()));
        let band = len.div_ceil(LINE * tasks) * LINE;
        let step = band * width;
        if is_plain && !self.complex && matches!(statistic, Statistic::Covariance { .. }) {
            return for_parts(cx, out, step, |at, rows| self.rows(cx, at / width, factor, rows));
        }

        let mut factors = cx.recycled::<f64>(width + 2 * len)?;
        let (ratios, rest) = factors.split_at_mut(width);
        let (units, inverse_deviations) = rest.split_at_mut(len);
        for i in 0..len {
            let variance;
            (units[i], variance) = self.common_unit(i, ratios);
            inverse_deviations[i] = 1.0 / variance.sqrt();
        }
        let write = |spare: &mut Option<Scratch<f64>>, (index, rows): (usize, &mut [f64])| {
            for (first, rows) in (index * band..).step_by(LINE).zip(rows.chunks_mut(LINE * width)) {
                match spare {
                    Some(spare) => self.complex_rows(cx, first, (factor, ratios), spare, rows)?,
                    None => self.rows(cx, first, factor, rows)?,
                }
                for (i, row) in (first..).zip(rows.chunks_mut(width)) {
                    if let Statistic::Correlation = statistic {
                        dispatch!(cx.simd(), _ => normalise(i, inverse_deviations, row));
                    } else if !is_plain {
                        for (at, value) in row.iter_mut().enumerate() {
                            let other = units[at >> usize::from(self.complex)];
                            let unit = Extended::from(units[i]) * other.into();
                            *value = (correction * (*value).into() * unit).to_f64();
                        }
                    }
                }
            }
            Ok(())
        };
        let spare = || self.complex.then(|| cx.recycled(3 * LINE * width)).transpose();
        cx.for_each_with(out.chunks_mut(step).enumerate(), spare, write)
    }

    /// The unit of the wider part of variable `i`, and its variance in that unit.
    ///
    /// Sets the `ratios` that bring each part to that unit.
    fn common_unit(&self, i: usize, ratios: &mut [f64]) -> (f64, f64) {
        if !self.complex {
            return (self.unit(i), self.variance(i));
        }
        let parts = [i, i + ratios.len() / 2];
        let [real, imaginary] = parts.map(|part| self.variance(part).sqrt() * self.unit(part));
        let second_is_wider = imaginary > real || self.variance(i) == 0.0;
        let (unit, mut variance) = (self.unit(parts[usize::from(second_is_wider)]), 0.0);
        for part in parts {
            ratios[part] = if self.variance(part) == 0.0 { 0.0 } else { self.unit(part) / unit };
            variance += self.variance(part) * ratios[part] * ratios[part];
        }
        (unit, variance)
    }

    /// As [`rows`](Self::rows), for up to a panel of complex variables in their common units.
    fn complex_rows(
        &self,
        cx: &Cx<'_>,
        first: usize,
        (factor, ratios): (f64, &[f64]),
        spare: &mut [f64],
        out: &mut [f64],
    ) -> Result<()> {
        let (width, len, skipped) = (self.len, self.len / 2, (self.len / 2) % LINE);
        let (reals, imaginaries) = spare.split_at_mut(out.len());
        let imaginaries = &mut imaginaries[..skipped * width + out.len()];
        self.rows(cx, first, factor, reals)?;
        self.rows(cx, len + first - skipped, factor, imaginaries)?;
        let rows = reals.chunks_mut(width).zip(imaginaries.chunks_mut(width).skip(skipped));
        for ((i, (real, imaginary)), out) in (first..).zip(rows).zip(out.chunks_mut(width)) {
            for (own, row) in [(ratios[i], &mut *real), (ratios[len + i], &mut *imaginary)] {
                row.iter_mut().zip(ratios).for_each(|(value, ratio)| *value = *value * own * ratio);
            }
            for (j, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                *out = [real[j] + imaginary[len + j], imaginary[j] - real[len + j]];
            }
        }
        Ok(())
    }
}

/// Turns row `i` of the covariances, real or in pairs of parts, into correlations.
#[inline(always)]
fn normalise(i: usize, inverse_deviations: &[f64], row: &mut [f64]) {
    let (own, parts) = (inverse_deviations[i], row.len() / inverse_deviations.len());
    if parts == 1 {
        for (value, other) in row.iter_mut().zip(inverse_deviations) {
            *value = (*value * (own * other)).clamp(-1.0, 1.0);
        }
    } else {
        for (at, value) in row.iter_mut().enumerate() {
            *value = (*value * (own * inverse_deviations[at / 2])).clamp(-1.0, 1.0);
        }
    }
    if !row[i * parts].is_nan() {
        row[i * parts] = 1.0;
    }
}
