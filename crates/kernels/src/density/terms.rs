//! What a term is, and a query's sum of them.
//!
//! The Gaussian and the exponential are `2^(-cost slope)`, where a point's weight is part of its
//! cost. Each sum is kept relative to a power of two near its largest term, so none that matters
//! underflows.

use std::f64::consts::{LN_2, LOG2_E};

use bytemuck::{Pod, Zeroable};

use super::Kernel;
use super::rung::Rung;
use super::weights::Weights;
use crate::Element;
use crate::simd::Float;

/// A query's `own` if it leaves no point out.
pub(super) const NOBODY: usize = usize::MAX;

/// The terms of one kernel and bandwidth, in one rung's coordinates.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub kernel: Kernel,
    pub rung: Rung,
    /// The numbers in a row.
    pub width: usize,
    /// The bandwidth.
    pub unit: f64,
    /// The halvings in one unit of cost, rounded to the rung's precision.
    pub slope: f64,
    /// How many halvings under the reference a term is left out.
    pub negligible: f64,
}

impl Terms {
    /// For sums of `len` points of `width` that may leave out a share `tolerance`.
    pub fn new(kernel: Kernel, rung: Rung, (len, width): (usize, usize), tolerance: f64) -> Self {
        // The reference may be a whole halving above the largest term.
        let negligible = (len as f64 / tolerance).log2() + 1.0;
        let width = width * rung.parts();
        Self { kernel, rung, width, unit: rung.unit(), slope: 0.0, negligible }.widened(1.0)
    }

    /// The same with `multiple` times the bandwidth.
    pub fn widened(self, multiple: f64) -> Self {
        let unit = self.unit * multiple;
        let slope = match self.kernel {
            _ if self.rung.form.is_product() => LOG2_E / (unit * unit),
            Kernel::Gaussian => 0.5 * LOG2_E / (unit * unit),
            _ => LOG2_E / unit,
        };
        Self { unit, slope: if self.rung.single { f64::from(slope as f32) } else { slope }, ..self }
    }

    /// How near to a compact kernel's edge a squared distance is taken to lie on it, and so outside.
    #[inline]
    pub fn edge(&self) -> f64 {
        if self.rung.raw.is_some() { 0.0 } else { 8.0 * f64::EPSILON * self.unit * self.unit }
    }

    /// Fills `tags` with the weights of `rows` as the tile takes them, and then with no weight.
    pub fn tag<T: Float>(
        &self,
        weights: &Weights,
        rows: impl ExactSizeIterator<Item = usize>,
        tags: &mut [T],
    ) {
        let (tags, padding) = tags.split_at_mut(rows.len());
        let (given, factor, plain, absent) = match self.kernel.is_compact() {
            true => (&weights.shares, 1.0, T::one(), T::zero()),
            false => (&weights.logs, -LOG2_E / self.slope, T::zero(), T::infinity()),
        };
        match given {
            Some(given) => {
                tags.iter_mut().zip(rows).for_each(|(tag, row)| *tag = (given[row] * factor).cast())
            }
            None => tags.fill(plain),
        }
        padding.fill(absent);
    }

    /// An empty sum that leaves out the point numbered `own`. Its costs all lack `base`.
    #[inline]
    pub fn sum(&self, own: usize, base: f64) -> Sum {
        let reference = if self.kernel.is_compact() { 0.0 } else { f64::INFINITY };
        Sum { reference, base: base * self.slope, total: 0.0, lost: 0.0, own }
    }
}

/// One query's sum so far: `total` halved `reference + base` times.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Sum {
    /// A whole number.
    pub reference: f64,
    pub base: f64,
    pub total: f64,
    lost: f64,
    pub own: usize,
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        let value = value + self.lost;
        let total = self.total + value;
        (self.total, self.lost) = (total, value - (total - self.total));
    }

    /// Makes room for a term that is halved this many times.
    #[inline(always)]
    pub fn lower(&mut self, halvings: f64) {
        let reference = halvings.floor();
        if reference < self.reference {
            let biased = (reference - self.reference + 1023.0).max(0.0);
            let ratio = f64::from_bits((biased as i64 as u64) << 52);
            (self.total, self.lost) = (self.total * ratio, self.lost * ratio);
            self.reference = reference;
        }
    }

    /// Its logarithm.
    #[inline]
    pub fn log(&self) -> f64 {
        self.total.ln() - (self.reference + self.base) * LN_2
    }
}
