//! Sums, means, counts and truth tests.

use num_complex::Complex;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::engine::{Sink, reduce};
use super::statistics::{Counting, Tally, Terms, Total, Verdict};
use super::stored::Class;
use super::{Reduction, Results};
use crate::convert::convert;
use crate::{Bool, Cast, Element};

impl Reduction<'_> {
    /// The sum of the values and any `initial`. An integer sum that `out` cannot hold is an error.
    ///
    /// `out` is complex if the values are. If it is an integer type, floats are truncated first,
    /// and booleans are added by "or".
    pub fn sum(&self, cx: &Cx<'_>, initial: Option<Cast>, out: Results<'_>) -> Result<()> {
        let storage = self.values.storage;
        if out.storage.class == Class::Bool {
            let verdict = Verdict::Any {
                initial: initial.is_some_and(|initial| Bool::narrow(initial).get()),
            };
            return self.tally_nonzero(cx, verdict, Sink::integers(out));
        }
        if out.storage.is_integral() {
            return self.sum_integers(cx, initial.unwrap_or(Cast::Signed(0)), out);
        }
        let start = initial.map_or(Complex::ZERO, Complex::<f64>::narrow);
        if out.storage.class == Class::Complex && start != Complex::ZERO {
            let mut sums = cx.recycled::<Complex<f64>>(out.count())?;
            self.sum(cx, None, (&mut *sums).into())?;
            sums.iter_mut().for_each(|sum| *sum += start);
            (out.storage.part().from_f64)(cx.simd(), bytemuck::cast_slice(&sums), out.bytes);
            return Ok(());
        }
        if storage.class == Class::Complex {
            return self.by_parts(|parts| parts.sum(cx, None, out.parts()));
        }
        if storage.is_integral() {
            return self.tally(
                cx,
                Verdict::Real { initial: start.re, divisor: 1.0 },
                Sink::reals(out),
            );
        }
        let counting = Counting::of(self.skip_nan, false);
        let values = self.floats(counting, out.storage);
        let terms = Terms::new(values.working, counting);
        let sum = Total { terms, initial: start.re, divide: false, needs_weight: false };
        reduce(cx, &sum, self.job(values), Sink::reals(out))
    }

    fn sum_integers(&self, cx: &Cx<'_>, initial: Cast, out: Results<'_>) -> Result<()> {
        let initial = match initial {
            Cast::Unsigned(initial) => initial.into(),
            initial => i64::narrow(initial).into(),
        };
        let (bias, top) = (i128::from(out.storage.bias()), i128::from(out.storage.top_bit()));
        let verdict = Verdict::Integer { initial, range: -bias..=2 * top - 1 - bias };
        if self.values.storage.is_integral() {
            return self.tally(cx, verdict, Sink::integers(out));
        }
        let job = self.job(self.values.converted(8, self.values.storage.to_i64));
        reduce(cx, &Tally::of_integers(8, 1 << 63, verdict), job, Sink::integers(out))
    }

    /// The mean, which is NaN for no values. Weights that sum to zero are an error.
    ///
    /// `out` is complex if the values are.
    pub fn mean(&self, cx: &Cx<'_>, out: Results<'_>) -> Result<()> {
        let (storage, counting) = (self.values.storage, self.counting());
        if storage.class == Class::Complex {
            return self.by_parts(|parts| parts.mean(cx, out.parts()));
        }
        if storage.is_integral() && counting == Counting::Every {
            return self.tally(
                cx,
                Verdict::Real { initial: 0.0, divisor: self.reduced_len() as f64 },
                Sink::reals(out),
            );
        }
        let values = self.floats(counting, out.storage);
        let terms = Terms::new(values.working, counting);
        let mean =
            Total { terms, initial: 0.0, divide: true, needs_weight: self.weights.is_some() };
        reduce(cx, &mean, self.counted_job(values, counting), Sink::reals(out))
    }

    /// How many values are not zero. NaN is not zero.
    pub fn count_nonzero(&self, cx: &Cx<'_>, out: &mut [i64]) -> Result<()> {
        self.tally_nonzero(
            cx,
            Verdict::Integer { initial: 0, range: 0..=i64::MAX.into() },
            Sink::of(out),
        )
    }

    /// Whether any value is not zero.
    pub fn any(&self, cx: &Cx<'_>, out: &mut [Bool]) -> Result<()> {
        self.tally_nonzero(cx, Verdict::Any { initial: false }, Sink::integers(out.into()))
    }

    /// Whether no value is zero.
    pub fn all(&self, cx: &Cx<'_>, out: &mut [Bool]) -> Result<()> {
        self.tally_nonzero(cx, Verdict::All, Sink::integers(out.into()))
    }

    fn tally(&self, cx: &Cx<'_>, verdict: Verdict, sink: Sink<'_>) -> Result<()> {
        let storage = self.values.storage;
        if storage.class == Class::Bool {
            return self.tally_nonzero(cx, verdict, sink);
        }
        reduce(
            cx,
            &Tally::of_integers(storage.size, storage.bias(), verdict),
            self.job(self.values.as_stored()),
            sink,
        )
    }

    fn tally_nonzero(&self, cx: &Cx<'_>, verdict: Verdict, sink: Sink<'_>) -> Result<()> {
        let storage = self.values.storage;
        let (values, keep) = match (storage.class, storage.size) {
            (Class::Complex, 8) => {
                (self.values.converted(1, convert::<Complex<f32>, Bool>), u64::MAX)
            }
            (Class::Complex, _) => {
                (self.values.converted(1, convert::<Complex<f64>, Bool>), u64::MAX)
            }
            (Class::Float, _) => (self.values.as_stored(), !storage.top_bit()),
            _ => (self.values.as_stored(), u64::MAX),
        };
        reduce(cx, &Tally::of_nonzero(values.working, keep, verdict), self.job(values), sink)
    }
}
