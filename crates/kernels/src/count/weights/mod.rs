//! What a value adds to its bin, and the private tables that such sums are kept in.

mod counts;
mod real;
#[cfg(target_arch = "x86_64")]
mod sliced;
mod terms;
mod whole;

use std::ops::{AddAssign, Range};

use bytemuck::Pod;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

pub use counts::Counts;
pub use real::RealWeights;
pub(super) use real::{carry, resolved};
pub use whole::WholeWeights;

use super::block::Block;
use super::spread::Spread;
use super::tally::Job;
use super::{Axis, Indices, histogram, indices};
use crate::simd::Level;
use crate::{Element, Source};

/// What each value adds to its bin: [`Counts`], [`RealWeights`] or [`WholeWeights`].
pub trait Weights {
    /// The type of the results.
    type Total: Element;

    /// Sums for each value of the 1-d `x`, into `result`. A negative value is an error.
    ///
    /// There are bins for every value, and at least `minlength`, which is at most [`MAX_BINS`](super::MAX_BINS).
    fn bincount(
        &self,
        cx: &Cx<'_>,
        x: Indices<'_>,
        minlength: usize,
        result: &mut dyn Allocate<Self::Total>,
    ) -> Result<()>;

    /// Sums for each value below `size`, in each row along the last axis of `x`.
    ///
    /// `size` is at most [`MAX_BINS`](super::MAX_BINS). A negative value is an error.
    fn dense_bincount(
        &self,
        cx: &Cx<'_>,
        x: Indices<'_>,
        size: usize,
        out: &mut [Self::Total],
    ) -> Result<()>;

    /// Sums in each cell of the grid of `axes`, whose values all have one shape.
    ///
    /// The grid has at most [`MAX_BINS`](super::MAX_BINS) cells. NaN and values outside it are dropped.
    fn histogram(&self, cx: &Cx<'_>, axes: &[Axis<'_>], out: &mut [Self::Total]) -> Result<()>;
}

/// A result whose length the values decide.
pub trait Allocate<T> {
    /// Its contents are stale. A later call replaces it.
    fn allocate(&mut self, cx: &Cx<'_>, len: usize) -> Result<&mut [T]>;
}

// Not one generic impl, so that the loops are compiled here and not in each caller's crate.
macro_rules! weights {
    ($($ty:ty => $total:ty),*) => {$(
        impl Weights for $ty {
            type Total = $total;

            fn bincount(&self, cx: &Cx<'_>, x: Indices<'_>, minlength: usize, result: &mut dyn Allocate<$total>) -> Result<()> {
                indices::bincount(cx, x, minlength, self, result)
            }

            fn dense_bincount(&self, cx: &Cx<'_>, x: Indices<'_>, size: usize, out: &mut [$total]) -> Result<()> {
                indices::dense_bincount(cx, x, size, self, out)
            }

            fn histogram(&self, cx: &Cx<'_>, axes: &[Axis<'_>], out: &mut [$total]) -> Result<()> {
                histogram::histogram(cx, axes, self, out)
            }
        }
    )*};
}

weights!(Counts => i64, RealWeights<'_> => f64, WholeWeights<'_> => i64);

/// What a table of `W` adds up to for a bin.
pub type Sum<W> = <<W as Summand>::Table as Table>::Sum;

/// Shows a visitor each block, and any hot bin with the sum that was taken out of the block for it.
pub type Blocks<'a, W> = &'a mut dyn FnMut(
    &mut dyn FnMut(&Block<'_, <W as Weights>::Total>, Option<(usize, Sum<W>)>),
) -> Result<()>;

/// How one kind of [`Weights`] is summed.
pub trait Summand: Weights + Copy + Sync {
    type Table: Table<Weight = Self::Total>;

    /// The most bins for which two tables and the result stay in the last cache.
    const CACHED_BINS: usize = 1 << 20;

    /// A weight for each value, if there are any.
    fn source(&self) -> Option<&Source<'_, Self::Total>>;

    fn table(&self, cx: &Cx<'_>, spread: Spread) -> Result<Self::Table>;

    /// Adds a short row straight to the zeroed `out`. Returns whether every total is right.
    fn add_few(&self, bins: &[u32], weights: &[Self::Total], out: &mut [Self::Total]) -> bool;

    /// As [`add_few`](Self::add_few), for at most `count` values.
    fn add_many(
        &self,
        cx: &Cx<'_>,
        count: usize,
        blocks: Blocks<'_, Self>,
        out: &mut [Self::Total],
    ) -> Result<bool>;

    /// The sum for the `count` values of `block` that are in `bin`.
    fn sum_in(
        &self,
        level: Level,
        block: &Block<'_, Self::Total>,
        bin: u32,
        count: usize,
    ) -> Sum<Self>;

    /// The result for a sum, and whether it is right.
    fn total(&self, sum: Sum<Self>) -> (Self::Total, bool);

    /// Mends `out` after some total was not right, or says why that cannot be done.
    fn recover(&self, cx: &Cx<'_>, job: Job<'_>, out: &mut [Self::Total]) -> Result<()>;
}

/// A sum for each slot, over fewer than 2^32 values.
pub trait Table: Send + Sync {
    type Weight;
    type Sum: Copy + Default + AddAssign;

    /// Adds a block whose slots have been spread.
    fn add(&mut self, cx: &Cx<'_>, block: &Block<'_, Self::Weight>) -> Result<()>;

    /// Adds what was summed apart.
    fn add_sum(&mut self, cx: &Cx<'_>, bin: usize, sum: Self::Sum) -> Result<()>;

    /// Adds a block of bins to their lanes, if there is a faster way than to spread it.
    fn add_to_lanes(&mut self, _: &Cx<'_>, _: &Block<'_, Self::Weight>) -> bool {
        false
    }

    /// Moves the sums of `lanes` to the slot `bin`.
    fn collapse(&mut self, cx: &Cx<'_>, lanes: Range<usize>, bin: usize) -> Result<()>;

    /// Follows the last block. It frees the bins' lanes, so that the next part reuses their memory.
    fn finish(&mut self, cx: &Cx<'_>) -> Result<()>;

    /// Adds the slots from `first` to `sums`.
    fn add_to(&self, first: usize, sums: &mut [Self::Sum]);
}

#[inline(always)]
fn add_each<T: Copy, S: AddAssign + From<T>>(sums: &mut [S], terms: &[T]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term.into());
}

/// A copy of the bins' own slots.
fn without_lanes<T: Pod>(cx: &Cx<'_>, slots: &[T], spread: Spread) -> Result<Scratch<T>> {
    let mut bins = cx.recycled(spread.size)?;
    bins.copy_from_slice(&slots[..spread.size]);
    Ok(bins)
}

/// `memory`, which is made on first use.
fn zeroed_once<'a, T: Pod>(
    cx: &Cx<'_>,
    memory: &'a mut Option<Scratch<T>>,
    len: usize,
) -> Result<&'a mut [T]> {
    Ok(match memory {
        Some(memory) => memory,
        None => memory.insert(cx.scratch(len)?),
    })
}
