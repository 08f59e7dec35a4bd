//! Overlap-save correlation in `f64`, with a bound on the error of each block of outputs.

use std::sync::{Arc, OnceLock};

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::blocks::{Blocks, LONGEST_KEPT};
use super::fourier::Fourier;
use super::series::{BLOCK, Extent, STRETCH, Scale, Series};
use crate::simd::{Float, dispatch};

/// Inputs whose largest magnitude is within this factor of 1 need no scaling.
const MODERATE: f64 = (1_u128 << 127) as f64;

/// The transforms of one length.
pub struct Plan(Arc<Fourier>);

/// The transform of a stretch of a series times two to the `-exponent`, less its NaNs and infinities.
pub struct Spectrum {
    /// The real parts, and then the imaginary ones.
    bins: Scratch<f64>,
    exponent: i32,
    extent: Extent,
}

impl Spectrum {
    pub fn negate(&mut self) {
        self.bins.iter_mut().for_each(|bin| *bin = -*bin);
    }

    fn size(&self) -> Size {
        (self.exponent, self.extent)
    }

    /// The two parts of the bins from `first`.
    #[inline(always)]
    fn parts(&self, first: usize) -> [&[f64]; 2] {
        let (re, im) = self.bins.split_at(self.bins.len() / 2);
        [&re[first..], &im[first..]]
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
    /// `size` is that of some [`Blocks`].
    pub fn new(size: usize) -> Result<Self> {
        static KEPT: [OnceLock<Arc<Fourier>>; LONGEST_KEPT.ilog2() as usize + 1] =
            [const { OnceLock::new() }; _];
        let slot = KEPT.get(size.ilog2() as usize);
        if let Some(fourier) = slot.and_then(OnceLock::get) {
            return Ok(Self(fourier.clone()));
        }
        // Planning happens outside the slot, so that no thread waits for another.
        let fourier = Arc::new(Fourier::new(size)?);
        Ok(Self(slot.map_or(&fourier, |slot| slot.get_or_init(|| fourier.clone())).clone()))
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
        let mut input = cx.recycled::<f64>(self.0.size())?;
        let (before, rest) = input.split_at_mut(first.min(0).unsigned_abs().min(len));
        let (middle, after) = rest.split_at_mut(inside.len());
        before.fill(0.0);
        after.fill(0.0);
        let kept_bits = u64::MAX >> u32::from(magnitudes);
        series.part(inside).for_blocks(cx, &mut |at, block| {
            dispatch!(level, _ => widen(block, kept_bits, &mut middle[at..]));
            Ok(())
        })?;
        Ok(self.transform(cx, input))
    }

    fn transform(&self, cx: &Cx<'_>, mut input: Scratch<f64>) -> Spectrum {
        let (mut extent, mut exponent) = (Extent::of(cx.simd(), &input), 0);
        if extent.greatest != 0.0 && !(1.0 / MODERATE..MODERATE).contains(&extent.greatest) {
            exponent = extent.greatest.log2() as i32;
        }
        if exponent != 0 || !extent.finite {
            let scale = Scale::new(-exponent);
            dispatch!(cx.simd(), _ => for value in input.iter_mut() {
                *value = if value.is_finite() { scale.apply(*value) } else { 0.0 };
            });
            let least = scale.apply(extent.least);
            extent = Extent { finite: extent.finite, least, ..Extent::of(cx.simd(), &input) };
        }
        if extent.greatest > 0.0 {
            self.0.forward(cx.simd(), &mut input);
        }
        Spectrum { bins: input, exponent, extent }
    }

    /// Sums the correlations of each window with its chunk of taps.
    pub fn estimate(
        &self,
        cx: &Cx<'_>,
        blocks: Blocks,
        windows: &[Spectrum],
        chunks: &[Spectrum],
    ) -> Result<Estimate> {
        let pairs = windows.iter().map(Spectrum::size).zip(chunks.iter().map(Spectrum::size));
        let mut estimate = Estimate::new(cx.recycled(blocks.size)?, blocks, pairs);
        let (re, im) = estimate.values.split_at_mut(blocks.size / 2);
        for (first, (re, im)) in
            (0..).step_by(BLOCK).zip(re.chunks_mut(BLOCK).zip(im.chunks_mut(BLOCK)))
        {
            if first % STRETCH == STRETCH - BLOCK {
                cx.check()?;
            }
            re.fill(0.0);
            im.fill(0.0);
            for (window, chunk) in windows.iter().zip(chunks) {
                let Some(weight) = weight((window.size(), chunk.size()), estimate.exponent) else {
                    continue;
                };
                let (window, chunk) = (window.parts(first), chunk.parts(first));
                let factor = weight / (blocks.size / 2) as f64;
                dispatch!(cx.simd(), _ => add_products(re, im, window, chunk, factor));
            }
        }
        self.0.inverse(cx.simd(), &mut estimate.values);
        Ok(estimate)
    }

    /// The same for one window, in its own memory.
    pub fn estimate_once(
        &self,
        cx: &Cx<'_>,
        blocks: Blocks,
        window: Spectrum,
        taps: &Spectrum,
    ) -> Estimate {
        let pair = (window.size(), taps.size());
        let mut estimate = Estimate::new(window.bins, blocks, [pair].into_iter());
        let ((re, im), factor) =
            (estimate.values.split_at_mut(blocks.size / 2), 2.0 / blocks.size as f64);
        dispatch!(cx.simd(), _ => multiply(re, im, taps.parts(0), factor));
        self.0.inverse(cx.simd(), &mut estimate.values);
        estimate
    }
}

/// A spectrum's exponent, and the extent of what was transformed.
type Size = (i32, Extent);

/// What brings a pair's products to a common `exponent`, unless they are all zero.
fn weight((a, b): (Size, Size), exponent: i32) -> Option<f64> {
    (a.1.greatest > 0.0 && b.1.greatest > 0.0).then(|| Scale::new(a.0 + b.0 - exponent).apply(1.0))
}

impl Estimate {
    /// The bounds for a sum of correlations of such pairs, whose `values` are yet to be found.
    fn new(
        values: Scratch<f64>,
        blocks: Blocks,
        pairs: impl ExactSizeIterator<Item = (Size, Size)> + Clone,
    ) -> Self {
        let complete = pairs.clone().all(|(a, b)| a.1.finite && b.1.finite);
        let counted = pairs.clone().filter(|(a, b)| a.1.greatest > 0.0 && b.1.greatest > 0.0);
        let exponent = counted.map(|(a, b)| a.0 + b.0).max().unwrap_or(0);
        let (mut error, mut least_term, relative) =
            (0.0, f64::INFINITY, blocks.relative_error(pairs.len()));
        for pair @ ((_, a), (_, b)) in pairs {
            let Some(weight) = weight(pair, exponent) else { continue };
            // The second bound is the lower one where a few values outweigh the rest.
            let largest_output = (a.greatest * b.sum).min(a.sum * b.greatest);
            let norms = (a.sum_of_squares * b.sum_of_squares).sqrt().min(3.0 * largest_output);
            error += weight * norms * relative;
            least_term = least_term.min(weight * a.least * b.least);
        }
        Self { values, exponent, error, least_term, complete }
    }
}

#[inline(always)]
fn widen<W: Float>(values: &[W], kept_bits: u64, out: &mut [f64]) {
    for (wide, value) in out.iter_mut().zip(values) {
        *wide = f64::from_bits(value.cast::<f64>().to_bits() & kept_bits);
    }
}

/// `factor` times `a` times the conjugate of `b`.
#[inline(always)]
fn product(a: [f64; 2], b: [f64; 2], factor: f64) -> [f64; 2] {
    [(a[0] * b[0] + a[1] * b[1]) * factor, (a[1] * b[0] - a[0] * b[1]) * factor]
}

#[inline(always)]
fn multiply(re: &mut [f64], im: &mut [f64], taps: [&[f64]; 2], factor: f64) {
    for ((re, im), (&a, &b)) in re.iter_mut().zip(im).zip(taps[0].iter().zip(taps[1])) {
        [*re, *im] = product([*re, *im], [a, b], factor);
    }
}

#[inline(always)]
fn add_products(
    re: &mut [f64],
    im: &mut [f64],
    window: [&[f64]; 2],
    chunk: [&[f64]; 2],
    factor: f64,
) {
    let pairs = window[0].iter().zip(window[1]).zip(chunk[0].iter().zip(chunk[1]));
    for ((re, im), ((&a, &b), (&c, &d))) in re.iter_mut().zip(im).zip(pairs) {
        let term = product([a, b], [c, d], factor);
        (*re, *im) = (*re + term[0], *im + term[1]);
    }
}
