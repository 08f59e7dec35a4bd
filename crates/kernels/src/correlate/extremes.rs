//! Redoes the outputs whose terms overflowed or underflowed, or met the padding with an infinity.

use quernel_queue::{Cx, Result};

use super::series::{BLOCK, Scale};
use super::sums::Sums;
use crate::Element;
use crate::simd::*;

/// A sum of `terms` products that is at least this large has lost nothing to underflow.
#[inline(always)]
pub fn faintest<W: Float>(terms: usize) -> W {
    W::min_positive_value() * (terms as u64).cast::<W>()
}

/// Powers of two that bring the faintest and the largest `f64` terms into range.
const RAISE: i32 = 128;
const LOWER: i32 = -1088;

impl<W: Float> Sums<'_, W> {
    /// Finds extreme outputs, and redoes them if the inputs' magnitudes allow that they are wrong.
    pub fn mend_extremes(&self, cx: &Cx<'_>, out: &mut [W]) -> Result<()> {
        let (len, faint) = (self.taps.len, faintest::<W>(self.taps.len));
        if out.iter().fold(true, |all, sum| all & (sum.abs() >= faint) & sum.is_finite()) {
            return Ok(());
        }
        let used = self.signal.within(self.first, out.len() + len - 1);
        let (signal, taps) = (self.signal.part(used).extent(cx)?, self.taps.extent(cx)?);
        let underflows = signal.least * taps.least < W::min_positive_value().cast();
        let overflows = signal.greatest * taps.greatest * (2 * len) as f64 > W::max_value().cast();
        if !underflows && !overflows && taps.finite {
            return Ok(());
        }
        for (index, out) in out.iter_mut().enumerate() {
            let sum = self.from(index).clipped(1);
            let met_padding = !taps.finite && sum.taps.len < len;
            if underflows && out.abs() < faint {
                // It overflows only if large terms cancelled, beside which underflow is nothing.
                let raised = sum.rescaled(cx, RAISE)?;
                *out = if raised.is_finite() { raised.cast() } else { *out };
            } else if !out.is_finite() && (overflows || met_padding) {
                let plain = sum.rescaled(cx, 0)?;
                let settled = plain.is_finite() || !overflows;
                *out = if settled { plain } else { sum.rescaled(cx, LOWER)? }.cast();
            }
        }
        Ok(())
    }

    /// The first output in `f64`, summed at two to the `exponent` times its size.
    ///
    /// Each term's smaller factor is raised, or its larger one lowered, so neither leaves the range.
    fn rescaled(&self, cx: &Cx<'_>, exponent: i32) -> Result<f64> {
        cx.check()?;
        let scale = Scale::new(exponent);
        let term = |(a, b): (&W, &W)| {
            let (a, b): (f64, f64) = (a.cast(), b.cast());
            let (chosen, other) =
                if (a.abs() > b.abs()) == (exponent < 0) { (a, b) } else { (b, a) };
            scale.apply(chosen) * other
        };
        let (mut buffer, mut total) = ([W::zero(); BLOCK], 0.0);
        self.taps.for_blocks(cx, &mut |tap, taps| {
            let first = self.first + tap as isize;
            let window = self.signal.window(cx.simd(), first, &mut buffer[..taps.len()]);
            total += window.iter().zip(taps).map(term).sum::<f64>();
            Ok(())
        })?;
        Ok(Scale::new(-exponent).apply(total))
    }
}
