//! Overlap-save correlation in `f64`, with a bound on the error of each block of outputs.

use std::sync::{Arc, OnceLock};

use num_complex::Complex64;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use smallvec::SmallVec;

use super::blocks::{Blocks, LONGEST_KEPT};
use super::series::{BLOCK, Extent, STRETCH, Scale, Series};
use crate::simd::{Float, dispatch};

/// Inputs whose largest magnitude is within this factor of 1 need no scaling.
const MODERATE: f64 = (1_u128 << 127) as f64;

/// The forward and inverse transforms of one length.
#[derive(Clone)]
pub struct Plan {
    forward: Arc<dyn RealToComplex<f64>>,
    inverse: Arc<dyn ComplexToReal<f64>>,
}

/// The transform of a stretch of a series times two to the `-exponent`, less its NaNs and infinities.
pub struct Spectrum {
    /// Empty if the stretch is all zeros.
    bins: Scratch<Complex64>,
    exponent: i32,
    extent: Extent,
}

impl Spectrum {
    pub fn negate(&mut self) {
        self.bins.iter_mut().for_each(|bin| *bin = -*bin);
    }
}

/// A block of outputs times two to the `-exponent`, leaving out the terms that are not finite.
pub struct Estimate {
    pub values: Scratch<f64>,
    pub exponent: i32,
    /// No value is further than this from its exact sum.
    pub error: f64,
    /// No term that is not zero is smaller than this.
    pub least_term: f64,
    /// Whether no term was left out.
    pub complete: bool,
}

impl Plan {
    /// `size` is a power of two, or three times one.
    pub fn new(size: usize) -> Self {
        static KEPT: [OnceLock<Plan>; 2 * LONGEST_KEPT.ilog2() as usize + 1] =
            [const { OnceLock::new() }; _];
        let slot = KEPT.get(2 * size.ilog2() as usize + usize::from(!size.is_power_of_two()));
        if let Some(plan) = slot.and_then(OnceLock::get) {
            return plan.clone();
        }
        // Planning happens outside the slot, so that no thread waits for another.
        let mut planner = RealFftPlanner::new();
        let plan = Self {
            forward: planner.plan_fft_forward(size),
            inverse: planner.plan_fft_inverse(size),
        };
        slot.map_or(&plan, |slot| slot.get_or_init(|| plan.clone())).clone()
    }

    /// Transforms the `len` elements from `first`, or their magnitudes, padded with zeros.
    pub fn spectrum<W: Float>(
        &self,
        cx: &Cx<'_>,
        series: Series<'_, W>,
        (first, len): (isize, usize),
        magnitudes: bool,
    ) -> Result<Spectrum> {
        let (inside, level) = (series.within(first, len), cx.simd());
        let mut input = cx.recycled::<f64>(self.forward.len())?;
        let (before, rest) = input.split_at_mut(first.min(0).unsigned_abs().min(len));
        let (middle, after) = rest.split_at_mut(inside.len());
        before.fill(0.0);
        after.fill(0.0);
        let kept_bits = u64::MAX >> u32::from(magnitudes);
        series.part(inside).for_blocks(cx, &mut |at, block| {
            dispatch!(level, _ => widen(block, kept_bits, &mut middle[at..]));
            Ok(())
        })?;
        self.transform(cx, &mut input)
    }

    fn transform(&self, cx: &Cx<'_>, input: &mut [f64]) -> Result<Spectrum> {
        let (mut extent, mut exponent) = (Extent::of(cx.simd(), input), 0);
        if extent.greatest != 0.0 && !(1.0 / MODERATE..MODERATE).contains(&extent.greatest) {
            exponent = extent.greatest.log2() as i32;
        }
        if exponent != 0 || !extent.finite {
            let scale = Scale::new(-exponent);
            dispatch!(cx.simd(), _ => for value in input.iter_mut() {
                *value = if value.is_finite() { scale.apply(*value) } else { 0.0 };
            });
            let least = scale.apply(extent.least);
            extent = Extent { finite: extent.finite, least, ..Extent::of(cx.simd(), input) };
        }
        if extent.greatest == 0.0 {
            return Ok(Spectrum { bins: cx.recycled(0)?, exponent, extent });
        }
        let mut bins = cx.recycled(self.forward.complex_len())?;
        let mut scratch = cx.recycled(self.forward.get_scratch_len())?;
        let done = self.forward.process_with_scratch(input, &mut bins, &mut scratch);
        done.expect("the buffers have the plan's lengths");
        Ok(Spectrum { bins, exponent, extent })
    }

    /// Sums the correlations of each window with its chunk of taps.
    pub fn estimate(
        &self,
        cx: &Cx<'_>,
        blocks: Blocks,
        windows: &[Spectrum],
        chunks: &[Spectrum],
    ) -> Result<Estimate> {
        let pairs = || windows.iter().zip(chunks);
        let complete = pairs().all(|(window, chunk)| window.extent.finite && chunk.extent.finite);
        let pairs = || pairs().filter(|(a, b)| a.extent.greatest > 0.0 && b.extent.greatest > 0.0);
        let mut values = cx.recycled(blocks.size)?;
        let (mut error, mut least_term) = (0.0, f64::INFINITY);
        let Some(exponent) = pairs().map(|(a, b)| a.exponent + b.exponent).max() else {
            values.fill(0.0);
            return Ok(Estimate { values, exponent: 0, error, least_term, complete });
        };
        let mut terms = SmallVec::<[_; 1]>::new();
        for (window, chunk) in pairs() {
            let weight = Scale::new(window.exponent + chunk.exponent - exponent).apply(1.0);
            let (a, b) = (window.extent, chunk.extent);
            // The second bound is the lower one where a few values outweigh the rest.
            let largest_output = (a.greatest * b.sum).min(a.sum * b.greatest);
            let norms = (a.sum_of_squares * b.sum_of_squares).sqrt().min(3.0 * largest_output);
            error += weight * norms * blocks.relative_error(chunks.len());
            least_term = least_term.min(weight * a.least * b.least);
            terms.push((&window.bins[..], &chunk.bins[..], weight / blocks.size as f64));
        }
        let mut product = cx.recycled::<Complex64>(self.inverse.complex_len())?;
        for (first, sums) in (0..).step_by(BLOCK).zip(product.chunks_mut(BLOCK)) {
            if first % STRETCH == STRETCH - BLOCK {
                cx.check()?;
            }
            sums.fill(Complex64::ZERO);
            for &(window, chunk, factor) in &terms {
                let (window, chunk) = (&window[first..], &chunk[first..]);
                dispatch!(cx.simd(), _ => add_products(sums, window, chunk, factor));
            }
        }
        let mut scratch = cx.recycled(self.inverse.get_scratch_len())?;
        let done = self.inverse.process_with_scratch(&mut product, &mut values, &mut scratch);
        done.expect("the buffers have the plan's lengths, and the end bins are real");
        Ok(Estimate { values, exponent, error, least_term, complete })
    }
}

#[inline(always)]
fn widen<W: Float>(values: &[W], kept_bits: u64, out: &mut [f64]) {
    for (wide, value) in out.iter_mut().zip(values) {
        *wide = f64::from_bits(value.cast::<f64>().to_bits() & kept_bits);
    }
}

#[inline(always)]
fn add_products(sums: &mut [Complex64], window: &[Complex64], chunk: &[Complex64], factor: f64) {
    for (sum, (a, b)) in sums.iter_mut().zip(window.iter().zip(chunk)) {
        *sum += a * b.conj() * factor;
    }
}
