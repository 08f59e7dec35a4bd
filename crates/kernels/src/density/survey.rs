//! The data's place and spread, from a sample of it.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::Points;
use super::scale::Scale;

/// The most rows in the sample.
const SAMPLE: usize = 48;

/// What a sample says of the data.
pub(super) struct Survey {
    /// Each coordinate's median.
    pub centre: Vec<f64>,
    /// The mean squared distance from it, in bandwidths.
    pub spread: f64,
    /// Minus the logarithm of the mean Gaussian term at a typical point, were the data normal.
    pub depth: f64,
}

impl Survey {
    pub fn new(cx: &Cx<'_>, data: &Points<'_>, scale: &Scale) -> Result<Self> {
        let (count, width) = ((data.len() / 8).clamp(7, SAMPLE).min(data.len()), data.width());
        let mut rows = cx.recycled::<f64>(count.saturating_mul(width))?;
        for (at, row) in rows.chunks_exact_mut(width).enumerate() {
            data.read(cx, at * (data.len() / count), row, &mut []);
        }
        let median = |k: usize| {
            let column = &mut [0.0; SAMPLE][..count];
            column
                .iter_mut()
                .zip(rows[k..].iter().step_by(width))
                .for_each(|(slot, value)| *slot = *value);
            *column.select_nth_unstable_by(count / 2, f64::total_cmp).1
        };
        let centre: Vec<_> = (0..width).map(median).collect();
        scale.whiten(&centre, &mut rows, &[]);
        let (mut spread, mut depth) = (0.0, 0.0);
        for k in 0..width {
            let square = rows[k..].iter().step_by(width).map(|u| u * u).sum::<f64>() / count as f64;
            spread += square;
            depth += 0.5 * (square.ln_1p() + square / (1.0 + square));
        }
        Ok(Self { centre, spread, depth })
    }
}
