//! The two sequences of a correlation, and what is measured of them.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use crate::Source;
use crate::simd::*;

/// Elements read at a time where any number will do.
pub const BLOCK: usize = 512;
/// Elements in a task that touches each once.
pub const STRETCH: usize = 1 << 15;

/// Up to this many spaced elements are read quicker than a general copy is set up.
const FEW: usize = 64;

/// A 1-D input, or a part of one, in either direction.
#[derive(Clone, Copy)]
pub struct Series<'a, W> {
    source: Source<'a, W>,
    start: usize,
    stride: isize,
    pub len: usize,
}

impl<'a, W: Float> Series<'a, W> {
    /// `source` has one axis, or none.
    pub fn new(source: Source<'a, W>) -> Self {
        let layout = source.layout();
        let stride = layout.strides().first().copied().filter(|_| layout.len() > 1).unwrap_or(1);
        Self { source, start: layout.offset(), stride, len: layout.len() }
    }

    fn position(&self, index: usize) -> usize {
        self.start.wrapping_add_signed(index as isize * self.stride)
    }

    pub fn reversed(self) -> Self {
        Self { start: self.position(self.len.saturating_sub(1)), stride: -self.stride, ..self }
    }

    pub fn part(self, range: Range<usize>) -> Self {
        Self { start: self.position(range.start), len: range.len(), ..self }
    }

    /// The indices that exist among the `len` from `first`.
    pub fn within(&self, first: isize, len: usize) -> Range<usize> {
        let clip = |index: isize| index.clamp(0, self.len as isize) as usize;
        clip(first)..clip(first.saturating_add_unsigned(len))
    }

    /// The `len` elements from `first`, if they all exist and are stored side by side.
    pub fn in_place(&self, first: isize, len: usize) -> Option<&'a [W]> {
        let inside = self.within(first, len);
        let data = self.source.native().filter(|_| self.stride == 1 && inside.len() == len)?;
        data.get(self.position(inside.start)..)?.get(..len)
    }

    /// The elements from `first`, with zeros beyond either end: in place, or else in `buffer`.
    pub fn window<'b>(&self, level: Level, first: isize, buffer: &'b mut [W]) -> &'b [W]
    where
        'a: 'b,
    {
        if let Some(window) = self.in_place(first, buffer.len()) {
            return window;
        }
        let inside = self.within(first, buffer.len());
        let (before, rest) = buffer.split_at_mut(first.min(0).unsigned_abs().min(buffer.len()));
        let (middle, after) = rest.split_at_mut(inside.len());
        before.fill(W::zero());
        match self.source.native().filter(|_| self.stride != 1 && middle.len() <= FEW) {
            Some(data) => {
                middle.iter_mut().zip(inside).for_each(|(out, at)| *out = data[self.position(at)])
            }
            None => self.source.gather(level, self.position(inside.start), self.stride, middle),
        }
        after.fill(W::zero());
        buffer
    }

    /// Shows `visit` each block of elements and the index of its first.
    pub fn for_blocks(
        &self,
        cx: &Cx<'_>,
        visit: &mut dyn FnMut(usize, &[W]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = None;
        for first in (0..self.len).step_by(BLOCK) {
            if first % STRETCH == STRETCH - BLOCK {
                cx.check()?;
            }
            let (start, len) = (first as isize, BLOCK.min(self.len - first));
            let block = match self.in_place(start, len) {
                Some(block) => block,
                None => {
                    let buffer = buffer.get_or_insert_with(|| [W::zero(); BLOCK]);
                    self.window(cx.simd(), start, &mut buffer[..len])
                }
            };
            visit(first, block)?;
        }
        Ok(())
    }

    pub fn extent(&self, cx: &Cx<'_>) -> Result<Extent> {
        let measure = |stretch: usize| {
            let mut extent = Extent::NONE;
            let part = self.part(stretch * STRETCH..self.len.min((stretch + 1) * STRETCH));
            part.for_blocks(cx, &mut |_, block| {
                extent = extent.and(Extent::of(cx.simd(), block));
                Ok(())
            })?;
            Ok(extent)
        };
        if self.len <= STRETCH {
            return measure(0);
        }
        let extents = cx.map_chunks(self.len.div_ceil(STRETCH), measure)?;
        Ok(extents.into_iter().fold(Extent::NONE, Extent::and))
    }
}

/// The magnitudes of some numbers. All but `finite` leave out infinities and NaNs.
#[derive(Clone, Copy)]
pub struct Extent {
    pub finite: bool,
    /// The least that is not zero, or infinity.
    pub least: f64,
    pub greatest: f64,
    pub sum: f64,
    pub sum_of_squares: f64,
}

impl Extent {
    const NONE: Self =
        Self { finite: true, least: f64::INFINITY, greatest: 0.0, sum: 0.0, sum_of_squares: 0.0 };

    fn and(self, more: Self) -> Self {
        Self {
            finite: self.finite && more.finite,
            least: self.least.min(more.least),
            greatest: self.greatest.max(more.greatest),
            sum: self.sum + more.sum,
            sum_of_squares: self.sum_of_squares + more.sum_of_squares,
        }
    }

    #[inline(never)]
    pub fn of<W: Float>(level: Level, values: &[W]) -> Self {
        let extent = dispatch!(level, simd => Self::of_with::<_, _, false>(simd, values));
        if extent.sum.is_finite() {
            return extent;
        }
        dispatch!(level, simd => Self::of_with::<_, _, true>(simd, values))
    }

    /// Unless it `SIFTS`, it takes every value to be finite.
    #[inline(always)]
    fn of_with<W: Float, S: Simd, const SIFTS: bool>(simd: S, values: &[W]) -> Self {
        let lanes = W::Vector::<S>::LEN;
        let zero = W::Vector::<S>::splat(simd, W::zero());
        let infinity = W::Vector::<S>::splat(simd, W::infinity());
        let (mut totals, mut finite) = ([[infinity, zero, zero, zero]; 2], zero.simd_eq(zero));
        let (whole, rest) = values.split_at(values.len() / (2 * lanes) * 2 * lanes);
        let mut last = [W::zero(); 32];
        last[..rest.len()].copy_from_slice(rest);
        for values in [whole, &last[..2 * lanes]] {
            for pair in values.chunks_exact(2 * lanes) {
                for (half, [least, greatest, sum, squares]) in totals.iter_mut().enumerate() {
                    let mut size =
                        W::Vector::<S>::from_slice(simd, &pair[half * lanes..][..lanes]).abs();
                    if SIFTS {
                        let is_finite = size.simd_lt(infinity);
                        (size, finite) = (is_finite.select(size, zero), finite & is_finite);
                    }
                    *least = least.min(size.simd_gt(zero).select(size, infinity));
                    (*greatest, *sum) = (greatest.max(size), *sum + size);
                    *squares = size.mul_add(size, *squares);
                }
            }
        }
        let [a, b] = totals;
        Self {
            finite: finite.all_true(),
            least: a[0].min(b[0]).reduce_min().cast(),
            greatest: a[1].max(b[1]).reduce_max().cast(),
            sum: (a[2] + b[2]).reduce_sum().cast(),
            sum_of_squares: (a[3] + b[3]).reduce_sum().cast(),
        }
    }
}

/// Multiplies by a power of two that may itself be too large or small for an `f64`.
#[derive(Clone, Copy)]
pub struct Scale([f64; 3]);

impl Scale {
    pub fn new(exponent: i32) -> Self {
        let third = exponent / 3;
        let power = |exponent: i32| f64::from_bits(((exponent.max(-1023) + 1023) as u64) << 52);
        Self([third, third, exponent - 2 * third].map(power))
    }

    #[inline(always)]
    pub fn apply(self, value: f64) -> f64 {
        value * self.0[0] * self.0[1] * self.0[2]
    }
}
