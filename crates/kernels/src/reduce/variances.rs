//! Variances, standard deviations, mergeable moments, and `describe`.

use num_complex::Complex;
use quernel_queue::{Cx, Result};

use super::engine::{Job, Sink, reduce};
use super::statistics::{Describe, Description, Gather, Lane, Peaks, Samples, Spread};
use super::stored::{Class, Storage, Stored};
use super::{Moments, Reduction, Results};
use crate::Source;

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
}

impl<'a> Reduction<'a> {
    /// The variance, which is real. It is NaN where no degree of freedom is left.
    ///
    /// Weights count as frequencies. It is an error if one is negative or not finite, or all are zero.
    pub fn var(&self, cx: &Cx<'_>, variance: &Variance<'_>, out: Results<'_>) -> Result<()> {
        if variance.centres.is_some() || self.values.storage.class == Class::Complex {
            return self.var_from_moments(cx, variance, out);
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

    /// The moments of each result's values. Complex values give two, of their real and imaginary parts.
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
            cx.for_each(
                records.chunks(FINISHED).zip(out.bytes.chunks_mut(FINISHED * out.storage.size)),
                |(records, out)| {
                    let column: Vec<u64> = records.iter().map(|record| record[field]).collect();
                    convert(cx.simd(), bytemuck::cast_slice(&column), out);
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    #[inline(always)]
    fn samples(&self, result: &Storage) -> (Samples, Job<'a>) {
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

    fn var_from_moments(
        &self,
        cx: &Cx<'_>,
        variance: &Variance<'_>,
        out: Results<'_>,
    ) -> Result<()> {
        let parts = 1 + usize::from(self.values.storage.class == Class::Complex);
        let mut moments = cx.recycled(out.count() * parts)?;
        self.moments(cx, &mut moments)?;
        let chunks =
            moments.chunks(FINISHED * parts).zip(out.bytes.chunks_mut(FINISHED * out.storage.size));
        cx.for_each(chunks.enumerate(), |(chunk, (moments, bytes))| {
            let centres = variance.centres.map(|source| {
                let mut centres = vec![Complex::ZERO; moments.len() / parts];
                source.gather_flat(cx.simd(), chunk * FINISHED, &mut centres);
                centres
            });
            let results = moments.chunks_exact(parts).enumerate().map(|(i, parts)| {
                let whole = Moments::of_parts(parts, centres.as_ref().map(|centres| centres[i]));
                Spread::result(&whole, variance.ddof, variance.root, self.weights.is_some())
            });
            (out.storage.from_f64)(
                cx.simd(),
                bytemuck::cast_slice(&results.collect::<Result<Vec<f64>>>()?),
                bytes,
            );
            Ok(())
        })
    }
}
