//! Sequences that are hard on transforms, and the queues that they run on.

use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::device_per_level;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use quernel::Queue;

pub static LEVELS: LazyLock<Vec<Queue>> =
    LazyLock::new(|| device_per_level().iter().map(Queue::new).collect());

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Noise,
    Offset,
    Constant,
    Signs,
    Tone,
    Chirp,
    /// Mostly zeros.
    Spikes,
    /// Noise with a few values that are far larger.
    Outliers,
    /// Falls by many orders of magnitude on both sides of its middle.
    Bell,
    /// Loud, quiet and silent stretches.
    Bursts,
    /// Noise with a few NaNs, infinities and zeros.
    Holes,
}

pub fn signals() -> impl Strategy<Value = Signal> {
    use Signal::*;
    prop::sample::select(vec![
        Noise, Noise, Offset, Constant, Signs, Tone, Chirp, Spikes, Outliers, Bell, Bursts, Holes,
    ])
}

pub fn seeded(seed: u64) -> TestRng {
    TestRng::from_seed(
        RngAlgorithm::XorShift,
        &(u128::from(seed) << 64 | 0x9e37_79b9).to_le_bytes(),
    )
}

impl Signal {
    pub fn draw(self, len: usize, seed: u64) -> Vec<f64> {
        let mut rng = seeded(seed);
        let value = |i: usize| {
            let (bits, time) = (rng.next_u64(), i as f64 / len as f64);
            let noise = (bits >> 11) as f64 / (1_u64 << 52) as f64 - 1.0;
            let rare = rng.next_u64() % len as u64;
            match self {
                Self::Noise => noise,
                Self::Offset => noise + 1000.0,
                Self::Constant => 0.1,
                Self::Signs => noise.signum(),
                Self::Tone => (i as f64 * PI / (2 + seed % 7) as f64).sin(),
                Self::Chirp => (PI * time * i as f64 / 2.0).cos(),
                Self::Spikes => {
                    if rare <= len as u64 / 50 {
                        noise
                    } else {
                        0.0
                    }
                }
                Self::Outliers => {
                    if rare < 2 {
                        noise * 1e14
                    } else {
                        noise
                    }
                }
                Self::Bell => (-130.0 * (time - 0.5).powi(2)).exp(),
                Self::Bursts => noise * [1.0, 1e-9, 0.0, 1e5, 1e-3][(time * 5.0) as usize],
                Self::Holes => *[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 0.0]
                    .get((rare + seed % 3) as usize)
                    .unwrap_or(&noise),
            }
        };
        (0..len).map(value).collect()
    }
}
