//! From comoments to the matrices that users ask for.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::Comoments;
use super::products::BAND;
use crate::reduce::Extended;
use crate::simd::dispatch;

/// The elements of the result that one thread writes at a time.
const CHUNK: usize = 1 << 15;
/// The rows that share the cache lines of a column.
const LEAST_BAND: usize = 2 * BAND;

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
        let (parts, len) = (self.parts(), self.means.len() / self.parts());
        for (at, out) in out.iter_mut().enumerate() {
            let mean = self.means[at % parts * len + at / parts];
            *out = if self.is_weightless() { f64::NAN } else { mean.to_f64() };
        }
    }

    /// The standard deviation of real variable `i`, which has a wider range than its variance.
    pub(crate) fn deviation(&self, i: usize, ddof: f64) -> f64 {
        (self.mass.correction(ddof) * self.variance(i).into()).sqrt() * self.units[i]
    }

    /// Fills `out` with a row-major matrix, as pairs of parts if the variables are complex.
    pub fn finish(&self, cx: &Cx<'_>, statistic: Statistic, out: &mut [f64]) -> Result<()> {
        let (width, len) = (self.units.len(), self.units.len() / self.parts());
        let mut factors = cx.recycled::<f64>(width + 2 * len)?;
        let (ratios, rest) = factors.split_at_mut(width);
        let (units, inverse_deviations) = rest.split_at_mut(len);
        for i in 0..len {
            let variance;
            (units[i], variance) = self.common_unit(i, ratios);
            if let Statistic::Correlation = statistic {
                inverse_deviations[i] = 1.0 / variance.sqrt();
            }
        }
        let correction = match statistic {
            Statistic::Covariance { ddof } => self.mass.correction(ddof),
            Statistic::Correlation => 1.0.into(),
        };
        let is_plain = units.iter().all(|&unit| unit == 1.0) && correction.to_f64() < f64::INFINITY;
        let factor = if is_plain { correction.to_f64() } else { 1.0 };

        let band = (CHUNK / width.max(1)).max(1).next_multiple_of(LEAST_BAND);
        let write = |spare: &mut Option<Scratch<f64>>, (index, rows): (usize, &mut [f64])| {
            for (at, i) in (0..rows.len()).step_by(width).zip(index * band..) {
                let end = rows.len().min(at + BAND * width);
                match spare {
                    Some(spare) => {
                        self.complex_row(cx, i, factor, ratios, spare, &mut rows[at..at + width])
                    }
                    None if i % BAND == 0 => self.rows(cx, i, factor, &mut rows[at..end]),
                    None => {}
                }
                let row = &mut rows[at..at + width];
                let shift = usize::from(self.complex);
                if let Statistic::Correlation = statistic {
                    dispatch!(cx.simd(), _ => normalise(i, inverse_deviations, row));
                } else if !is_plain {
                    for (at, value) in row.iter_mut().enumerate() {
                        let unit = Extended::from(units[i]) * units[at >> shift].into();
                        *value = (correction * (*value).into() * unit).to_f64();
                    }
                }
            }
            Ok(())
        };
        let spare = || self.complex.then(|| cx.recycled(2 * width)).transpose();
        cx.for_each_with(out.chunks_mut(band * width.max(1)).enumerate(), spare, write)
    }

    /// The unit of the wider part of variable `i`, and its variance in that unit.
    ///
    /// Sets the `ratios` that bring each part to that unit.
    fn common_unit(&self, i: usize, ratios: &mut [f64]) -> (f64, f64) {
        if !self.complex {
            return (self.units[i], self.variance(i));
        }
        let parts = [i, i + ratios.len() / 2];
        let [real, imaginary] = parts.map(|part| self.variance(part).sqrt() * self.units[part]);
        let second_is_wider = imaginary > real || self.variance(i) == 0.0;
        let (unit, mut variance) = (self.units[parts[usize::from(second_is_wider)]], 0.0);
        for part in parts {
            ratios[part] = if self.variance(part) == 0.0 { 0.0 } else { self.units[part] / unit };
            variance += self.variance(part) * ratios[part] * ratios[part];
        }
        (unit, variance)
    }

    fn complex_row(
        &self,
        cx: &Cx<'_>,
        i: usize,
        factor: f64,
        ratios: &[f64],
        spare: &mut [f64],
        out: &mut [f64],
    ) {
        let len = out.len() / 2;
        let (real, imaginary) = spare.split_at_mut(2 * len);
        for (part, row) in [(i, &mut *real), (len + i, &mut *imaginary)] {
            self.rows(cx, part, factor, row);
            row.iter_mut()
                .zip(ratios)
                .for_each(|(value, ratio)| *value = *value * ratios[part] * ratio);
        }
        for (j, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
            *out = [real[j] + imaginary[len + j], imaginary[j] - real[len + j]];
        }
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
