//! The variance of a long run of `f32`, in `f32` arithmetic where that is accurate enough.
//!
//! Single precision takes half the work, but has few digits to spare: the deviations must be from a
//! point within a quarter of a standard deviation of the mean. The mean of a sample nearly always is.

use super::Moments;
use super::lane::{Lane, NAN_BITS, Sample};
use crate::reduce::engine::Run;
use crate::reduce::engine::fold::{Fold, along};
use crate::reduce::extended::{Extended, power_of_two};
use crate::simd::*;

/// The shortest run that repays its sample.
pub const SHORTEST: usize = 2048;

/// The sample is this many evenly spaced stretches, of this many values.
const SAMPLE: [usize; 2] = [8, 16];

/// How much the squares about the sample's mean may exceed those about the true one.
const SLACK: f64 = 1.0625;

/// A mean square above this has lost nothing to underflow.
const TINY: f64 = power_of_two(-90);

#[derive(Clone, Copy)]
struct Lanes<S: Simd, const SKIP: bool> {
    centre: S::f32s,
    linear: [S::f64s; 2],
    squares: [S::f64s; 2],
    count: Counter<i32, S>,
}

impl<S: Simd, const SKIP: bool> Lanes<S, SKIP> {
    #[inline(always)]
    fn new(simd: S, centre: f32) -> Self {
        let zero = [S::f64s::splat(simd, 0.0); 2];
        Self {
            centre: SimdBase::splat(simd, centre),
            linear: zero,
            squares: zero,
            count: Counter::new(simd),
        }
    }

    /// The centre, the count, and the sums of the deviations and of their squares.
    #[inline(always)]
    fn totals(&self, len: usize) -> (f64, f64, f64, f64) {
        let count = if SKIP { self.count.total() } else { len } as f64;
        (
            self.centre[0].into(),
            count,
            f32::add_up::<S>(self.linear),
            f32::add_up::<S>(self.squares),
        )
    }
}

impl<S: Simd, const SKIP: bool> Fold<S> for Lanes<S, SKIP> {
    #[inline(always)]
    fn take<const N: usize>(&mut self, values: [S::u8s; N], _: [S::u8s; N]) {
        let zero = S::f32s::splat(self.centre.token(), 0.0);
        // Two chains, so that no term is rounded more than five times.
        let (mut linear, mut squares) = ([zero; 2], [zero; 2]);
        for (i, bytes) in values.into_iter().enumerate() {
            let value = S::f32s::from_bytes(bytes);
            let mut deviation = value - self.centre;
            if SKIP {
                let number = value.simd_eq(value);
                deviation = number.select(deviation, zero);
                self.count.add(number);
            }
            linear[i % 2] = if i < 2 { deviation } else { linear[i % 2] + deviation };
            squares[i % 2] = deviation.mul_add(deviation, squares[i % 2]);
        }
        for (totals, [even, odd]) in [(&mut self.linear, linear), (&mut self.squares, squares)] {
            let (low, high) = (even + odd).widen();
            *totals = [totals[0] + low, totals[1] + high];
        }
    }
}

/// The mean of the sampled values that are not NaN.
#[inline(always)]
fn sample_mean<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let [stretches, len] = SAMPLE;
    let zero = S::f32s::splat(simd, 0.0);
    let (mut sum, mut count) = (zero, zero);
    for stretch in 0..stretches {
        let start = (2 * stretch + 1) * values.len() / (2 * stretches);
        for vector in values[start..start + len].chunks_exact(S::f32s::LEN) {
            let value = S::f32s::from_slice(simd, vector);
            let number = value.simd_eq(value);
            (sum, count) = (number.select(sum + value, sum), number.select(count + 1.0, count));
        }
    }
    sum.reduce_sum() / count.reduce_sum()
}

/// The moments of a run of at least [`SHORTEST`] values, unless they may be too far off.
///
/// The mean's error is small beside the deviation, which is all that a variance asks of it.
#[inline(never)]
pub fn of_run<const SKIP: bool>(level: Level, run: Run<'_>) -> Option<Moments> {
    let values = run.values::<f32>();
    let (centre, weight, linear, squares) = dispatch!(level, simd => {
        let centre = sample_mean(simd, values);
        let padding = f32::repeat(simd, if SKIP { NAN_BITS } else { centre.bits() });
        along(simd, run, padding, Lanes::<_, SKIP>::new(simd, centre)).totals(values.len())
    });
    let offset = linear / weight;
    let centred = squares - linear * offset;
    let sound = squares.is_finite() && squares > TINY * weight && centred * SLACK >= squares;
    sound.then(|| Moments {
        weight: weight.into(),
        mean: Extended::sum_of(centre, offset),
        squares: centred.into(),
    })
}
