//! The six kernels, as functions of the distance in bandwidths.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::volume::Volume;

/// The shape of the bump that each point adds to a density. `r` is the distance in bandwidths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernel {
    /// `exp(-r² / 2)`.
    #[default]
    Gaussian,
    /// 1 where `r < 1`.
    Tophat,
    /// `1 - r²` where `r < 1`.
    Epanechnikov,
    /// `exp(-r)`.
    Exponential,
    /// `1 - r` where `r < 1`.
    Linear,
    /// `cos(πr / 2)` where `r < 1`.
    Cosine,
}

/// `sin(πq / 2) / q` as a series in `q²`, to the last place for `q` up to 1.
pub(super) const QUARTER_SINE: [f64; 11] = {
    let (mut series, mut k) = ([FRAC_PI_2; 11], 1);
    while k < series.len() {
        series[k] = -series[k - 1] * FRAC_PI_2 * FRAC_PI_2 / (2 * k * (2 * k + 1)) as f64;
        k += 1;
    }
    series
};

impl Kernel {
    /// Every kernel under its name, in the order of the variants.
    pub const NAMED: &[(&str, Self)] = &[
        ("gaussian", Self::Gaussian),
        ("tophat", Self::Tophat),
        ("epanechnikov", Self::Epanechnikov),
        ("exponential", Self::Exponential),
        ("linear", Self::Linear),
        ("cosine", Self::Cosine),
    ];

    /// Whether it is zero from one bandwidth on.
    #[inline]
    pub(super) fn is_compact(self) -> bool {
        !matches!(self, Self::Gaussian | Self::Exponential)
    }

    /// The squared distance from which it is at most `exp(-nats)`.
    #[inline]
    pub(super) fn reach(self, nats: f64) -> f64 {
        match self {
            Self::Gaussian => 2.0 * nats,
            Self::Exponential => nats * nats.abs(),
            _ => 1.0,
        }
    }

    /// Its integral over `width` dimensions.
    pub(super) fn volume(self, width: usize) -> Volume {
        let d = width as f64;
        // Each second dimension brings a turn: the ball's is over k, and d! balls times k - 1.
        let steps = |odd: f64, ratio: fn(usize) -> (usize, usize)| {
            let start = Volume::ONE.times(if width % 2 == 1 { odd } else { 1.0 });
            let ratios = (2..=width).rev().step_by(2).map(ratio);
            ratios.fold(start, |volume, (above, below)| volume.turned(above, below))
        };
        let mean = match self {
            Self::Gaussian => return steps(TAU.sqrt(), |_| (1, 1)),
            Self::Exponential => return steps(2.0, |k| (k - 1, 1)),
            Self::Tophat => 1.0,
            Self::Epanechnikov => 2.0 / (d + 2.0),
            Self::Linear => 1.0 / (d + 1.0),
            // The mean of sin(π(1 - r) / 2) over the ball, term by term.
            Self::Cosine => {
                let (mut term, mut mean) = (FRAC_PI_2 / (d + 1.0), 0.0);
                for k in (2..2 * QUARTER_SINE.len() + 2).step_by(2).map(|k| k as f64) {
                    mean += term;
                    term *= -FRAC_PI_2 * FRAC_PI_2 / ((d + k) * (d + k + 1.0));
                }
                mean
            }
        };
        steps(2.0, |k| (1, k)).times(mean)
    }
}
