//! What is computed for a pair: a [`Step`], and the [`Kernel`] that runs it over a block.

use std::ops::{Range, RangeInclusive};

use super::{Panels, Rows, along, tile};
use crate::simd::{Float, Level, Simd, SimdFloat, SimdMask, dispatch};

/// The most coordinates that one running sum takes in. Longer rows are summed in stages, so
/// that the rounding error hardly grows with the width.
pub(super) const CHAIN: usize = 128;
/// The most chains in the second stage.
pub(super) const CHAINS: usize = 32;

/// A function of two rows that folds their coordinates into `SUMS` running values.
///
/// Each lane belongs to another pair, or to another part of the same pair. Every method must be
/// `#[inline(always)]`.
pub trait Step<T: Float, const SUMS: usize = 1>: Send + Sync {
    /// The rows of `x` in a register tile, from 1 to 6. A long step wants few.
    const ROWS: usize = 6;
    /// Whether a row's last element is no coordinate but a tag for [`finish`](Self::finish).
    const TAGGED: bool = false;

    /// Takes in one coordinate. The sums start at zero, and `weight` is 1 without weights.
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        sums: [V; SUMS],
        x: V,
        y: V,
        weight: V,
    ) -> [V; SUMS];

    /// Combines the sums of two stretches of coordinates.
    #[inline(always)]
    fn merge<S: Simd, V: SimdFloat<S, Element = T>>(&self, a: V, b: V) -> V {
        a + b
    }

    /// The pair's value, from its sums and the tags of its `x` and `y`.
    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = T>>(&self, sums: [V; SUMS], _tags: [V; 2]) -> V {
        sums[0]
    }

    /// The magnitudes at which a value is sure to be accurate, if some are not.
    #[inline(always)]
    fn trusted(&self) -> Option<RangeInclusive<T>> {
        None
    }
}

/// Some rows of `y`, in either form that a kernel reads.
#[derive(Clone, Copy)]
pub enum Block<'a, T> {
    /// Packed: vectors run across rows.
    Panels(Panels<'a, T>),
    /// As they lie, each longer than a vector: vectors run along rows.
    Rows(Rows<'a, T>),
}

impl<T: Float> Block<'_, T> {
    /// The rows numbered `range`, whose ends are multiples of [`GROUP`](super::GROUP) or the last.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Panels(panels) => Self::Panels(panels.slice(range)),
            Self::Rows(rows) => Self::Rows(rows.slice(range)),
        }
    }
}

/// A compiled [`Step`].
pub trait Kernel<T>: Send + Sync {
    /// Sets `out[i][j]` for each row `i` of `x` and `j` of `y`. Says whether all are trusted.
    fn run(&self, level: Level, x: Rows<'_, T>, y: Block<'_, T>, out: &mut [&mut [T]]) -> bool;

    /// The step's [`trusted`](Step::trusted) magnitudes.
    fn trusted(&self) -> Option<RangeInclusive<T>>;
}

/// The [`Kernel`] of a [`Step`].
pub struct Tiled<T, P, const SUMS: usize = 1> {
    pub(super) step: P,
    pub(super) weights: Option<Vec<T>>,
}

impl<T: Float, P: Step<T, SUMS>, const SUMS: usize> Tiled<T, P, SUMS> {
    /// Runs `step`, with a weight for each coordinate if given.
    pub fn new(step: P, weights: Option<Vec<T>>) -> Self {
        Self { step, weights }
    }

    #[inline(always)]
    pub(super) fn merge<S: Simd>(
        &self,
        mut sums: [T::Vector<S>; SUMS],
        more: [T::Vector<S>; SUMS],
    ) -> [T::Vector<S>; SUMS] {
        for sum in 0..SUMS {
            sums[sum] = self.step.merge(sums[sum], more[sum]);
        }
        sums
    }
}

impl<T: Float, P: Step<T, SUMS>, const SUMS: usize> Kernel<T> for Tiled<T, P, SUMS> {
    fn run(&self, level: Level, x: Rows<'_, T>, y: Block<'_, T>, out: &mut [&mut [T]]) -> bool {
        match y {
            Block::Panels(y) => dispatch!(level, simd => tile::run(simd, self, x, y, out)),
            Block::Rows(y) => dispatch!(level, simd => along::run(simd, self, x, y, out)),
        }
    }

    fn trusted(&self) -> Option<RangeInclusive<T>> {
        self.step.trusted()
    }
}

/// Stores finished values, and remembers whether all were trusted.
pub(super) struct Outlet<S: Simd, V: SimdFloat<S>> {
    bounds: Option<[V; 2]>,
    trusted: V::Mask,
}

impl<S: Simd, V: SimdFloat<S>> Outlet<S, V> {
    #[inline(always)]
    pub(super) fn new(simd: S, trusted: Option<RangeInclusive<V::Element>>) -> Self {
        let mut bounds = None;
        if let Some(range) = trusted {
            bounds = Some([V::splat(simd, *range.start()), V::splat(simd, *range.end())]);
        }
        Self { bounds, trusted: SimdMask::splat(simd, true) }
    }

    /// Stores as many lanes of `value` as `out` holds.
    #[inline(always)]
    pub(super) fn store(&mut self, value: V, out: &mut [V::Element]) {
        if let Some([low, high]) = self.bounds {
            self.trusted &= value.abs().simd_ge(low) & value.abs().simd_le(high);
        }
        if out.len() == V::LEN {
            value.store_slice(out);
        } else {
            out.copy_from_slice(&value.as_slice()[..out.len()]);
        }
    }

    #[inline(always)]
    pub(super) fn all_trusted(&self) -> bool {
        self.trusted.all_true()
    }
}
