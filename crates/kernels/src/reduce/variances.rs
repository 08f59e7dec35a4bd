//! Variances, standard deviations, mergeable moments, and `describe`.

use std::ops::Range;

use num_complex::Complex;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::engine::{Job, Sink, reduce};
use super::statistics::{Describe, Description, Gather, Lane, Peaks, Samples, Spread};
use super::stored::{Class, Storage, Stored};
use super::{Moments, Reduction, Results};
use crate::Source;
use crate::reduce::Extended;
use crate::view::Convert;

/// The results that one chunk puts in their final form.
const FINISHED: usize = 16 << 10;

/// Which variance is wanted.
#[derive(Clone, Copy, Default)]
pub struct Variance<'a> {
    /// What is taken from the count, or from the weights' sum, to give the divisor.
    pub ddof: f64,
    /// Whether the result is the standard deviation.
    pub root: bool,
    /// What to measure each result's deviations from, in row-major order, if not the mean.
    pub centres: Option<Source<'a, Complex<f64>>>,
    /// The same centres if they are integers, wrapped, for the digits that a float drops.
    pub whole_centres: Option<Source<'a, i64>>,
}

impl Reduction<'_> {
    /// The variance, which is real. It is NaN where no degree of freedom is left.
    ///
    /// Weights count as frequencies. It is an error if one is negative or not finite, or all are zero.
    pub fn var(&self, cx: &Cx<'_>, variance: &Variance<'_>, out: Results<'_>) -> Result<()> {
        if variance.centres.is_some() {
            return self.var_from_moments(cx, variance, out);
        }
        if self.values.storage.class == Class::Complex {
            let mut parts = cx.recycled::<f64>(2 * out.count())?;
            self.by_parts(|real| real.var(cx, variance, (&mut *parts).into()))?;
            // A subnormal part has been rounded once too often.
            if parts.iter().any(|part| part.is_subnormal()) {
                return self.var_from_moments(cx, variance, out);
            }
            let join = if variance.root { join_deviations } else { |re, im| re + im };
            return fill(cx, out.storage.from_f64, out, &|results| {
                Ok(results.map(|i| join(parts[2 * i], parts[2 * i + 1]).to_bits()).collect())
            });
        }
        let (samples, job) = self.samples(out.storage);
        let Variance { ddof, root, .. } = *variance;
        reduce(
            cx,
            &Spread { samples, ddof, root, needs_weight: self.weights.is_some() },
            job,
            Sink::reals(out),
        )
    }

    /// The moments of each result's values. Complex values give two: one for each part.
    pub fn moments(&self, cx: &Cx<'_>, out: &mut [Moments]) -> Result<()> {
        if self.values.storage.class == Class::Complex {
            return self.by_parts(|parts| parts.moments(cx, out));
        }
        let (samples, job) = self.samples(f64::storage());
        reduce(cx, &Gather { samples }, job, Sink::of(out))
    }

    /// The count, mean, variance, least and greatest of real values, from one pass over them.
    ///
    /// The count is an integer type, and the last two have the values' type. There must be
    /// values in each result, and neither weights nor a mask.
    pub fn describe(&self, cx: &Cx<'_>, ddof: f64, out: [Results<'_>; 5]) -> Result<()> {
        let (samples, job) = self.samples(out[2].storage);
        let mut records = cx.recycled::<Description>(out[0].count())?;
        let (storage, sink) = (self.values.storage, Sink::of(&mut records));
        let integers = storage.is_integral() && storage.size == 8;
        fn describe<T: Lane>(
            samples: Samples,
            ddof: f64,
            bias: u64,
            skip_nan: bool,
        ) -> Describe<T> {
            Describe { samples, peaks: Peaks::new(bias, skip_nan), ddof }
        }
        match job.values.working {
            4 => reduce(cx, &describe::<f32>(samples, ddof, 0, self.skip_nan), job, sink),
            _ if integers => {
                reduce(cx, &describe::<u64>(samples, ddof, storage.bias(), false), job, sink)
            }
            _ => reduce(cx, &describe::<f64>(samples, ddof, 0, self.skip_nan), job, sink),
        }?;
        for (field, out) in out.into_iter().enumerate() {
            let convert = if field == 0 || (field > 2 && integers) {
                out.storage.from_i64
            } else {
                out.storage.from_f64
            };
            fill(cx, convert, out, &|results| {
                Ok(records[results].iter().map(|record| record[field]).collect())
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn samples(&self, result: &Storage) -> (Samples, Job<'_>) {
        let (storage, counting) = (self.values.storage, self.counting());
        // Narrower integers are exact as floats. These are centred first.
        let (samples, values) = if storage.is_integral() && storage.size == 8 {
            (Samples::integers(storage.bias(), counting), self.values.as_stored())
        } else {
            let values = self.floats(counting, result);
            (Samples::floats(values.working, counting), values)
        };
        (samples, self.counted_job(values, counting))
    }

    /// The variance about the centres that are given, or else about the means.
    fn var_from_moments(
        &self,
        cx: &Cx<'_>,
        variance: &Variance<'_>,
        out: Results<'_>,
    ) -> Result<()> {
        let parts = 1 + usize::from(self.values.storage.class == Class::Complex);
        let mut moments = cx.recycled(out.count() * parts)?;
        self.moments(cx, &mut moments)?;
        fill(cx, out.storage.from_f64, out, &|results| {
            let mut own = vec![Complex::ZERO; results.len()];
            if let Some(centres) = &variance.centres {
                centres.gather_flat(cx.simd(), results.start, &mut own);
            }
            let mut dropped = vec![0; results.len()];
            if let Some(whole) = &variance.whole_centres {
                whole.gather_flat(cx.simd(), results.start, &mut dropped);
                for (dropped, centre) in dropped.iter_mut().zip(&own) {
                    *dropped = dropped.wrapping_sub(centre.re as i128 as i64);
                }
            }
            let each = moments[results.start * parts..].chunks_exact(parts).zip(own).zip(dropped);
            each.map(|((parts, centre), dropped)| {
                let centre = [Extended::sum_of(centre.re, dropped as f64), centre.im.into()];
                let whole = Moments::about(parts, variance.centres.is_some().then_some(centre));
                Spread::result(&whole, variance.ddof, variance.root, self.weights.is_some())
                    .map(f64::to_bits)
            })
            .collect()
        })
    }
}

/// The standard deviation of complex values, from those of their parts.
fn join_deviations(re: f64, im: f64) -> f64 {
    if re.is_nan() || im.is_nan() { f64::NAN } else { re.hypot(im) }
}

/// Fills `out` a chunk at a time, with the 64-bit values that `make` gives for those results.
fn fill(
    cx: &Cx<'_>,
    convert: Convert,
    out: Results<'_>,
    make: &(dyn Fn(Range<usize>) -> Result<Vec<u64>> + Sync),
) -> Result<()> {
    let size = out.storage.size;
    cx.for_each(out.bytes.chunks_mut(FINISHED * size).enumerate(), |(chunk, bytes)| {
        let made = make(chunk * FINISHED..chunk * FINISHED + bytes.len() / size)?;
        convert(cx.simd(), bytemuck::cast_slice(&made), bytes);
        Ok(())
    })
}
