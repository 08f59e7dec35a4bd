//! The unit of work: a block of values, few enough for every stage's buffer to stay in cache.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch, baseline_simd};

use super::spread::Sent;
use crate::reduce::{Axes, Split};
use crate::simd::{Level, prefetch};
use crate::{Element, Layout, Source};

pub(super) const BLOCK: usize = 1024;
/// The values between two rounds of prefetching. They fill whole cache lines in any type.
pub(super) const STRETCH: usize = 64;
/// How many values ahead of their use they are fetched.
const LEAD: usize = 512;

/// Turns values into bin numbers.
pub(super) trait Binner: Sync {
    /// The bins of at most [`BLOCK`] values. The number of bins stands for a value that is in none.
    fn bins<'a>(&'a self, level: Level, range: Range<usize>, work: Work<'a>) -> Result<&'a [u32]>;

    /// Adds the memory that [`bins`](Self::bins) reads.
    fn streams<'a>(&'a self, streams: &mut Streams<'a>);
}

/// A binner's buffers.
pub(super) struct Work<'a> {
    pub values: &'a mut [u64],
    pub bins: &'a mut [u32],
    pub spare: &'a mut [u32],
}

/// One thread's buffers.
pub(super) struct Buffers(Scratch<u64>);

impl Buffers {
    /// Room for blocks out of `count` values.
    pub fn new(cx: &Cx<'_>, count: usize) -> Result<Self> {
        cx.recycled(4 * count.clamp(1, BLOCK).next_multiple_of(STRETCH)).map(Self)
    }

    /// The binner's buffers, one for slots, and one for weights.
    pub fn split<W: Element>(&mut self) -> (Work<'_>, &mut [u32], &mut [W]) {
        let len = self.0.len() / 4;
        let (values, rest) = self.0.split_at_mut(len);
        let (weights, rest) = rest.split_at_mut(len);
        let (bins, rest) = bytemuck::cast_slice_mut(rest).split_at_mut(len);
        let (spare, slots) = rest.split_at_mut(len);
        (Work { values, bins, spare }, slots, bytemuck::cast_slice_mut(weights))
    }
}

/// The inputs that are read in place, each with the size of its elements.
///
/// The scalar loop loads little, so it fetches the next block while it works on this one.
#[derive(Default)]
pub struct Streams<'a> {
    inputs: [(&'a [u8], usize); 2],
    count: usize,
}

impl<'a> Streams<'a> {
    pub fn push<T: Element>(&mut self, source: &Source<'a, T>) {
        let layout = source.layout();
        if let Some(data) = source.native().filter(|_| layout.is_row_major())
            && let Some(input) = self.inputs.get_mut(self.count)
        {
            *input = (
                bytemuck::cast_slice(data[layout.span()].get(BLOCK + LEAD..).unwrap_or_default()),
                size_of::<T>(),
            );
            self.count += 1;
        }
    }

    /// Starts loading what is due at the [`STRETCH`] of values from number `first`.
    #[inline(always)]
    pub fn fetch(&self, first: usize) {
        for &(bytes, size) in self.inputs.iter().take(self.count) {
            let lines = |from| (from..from + 4).map(|line| first * size + line * STRETCH);
            lines(0).for_each(|at| prefetch(baseline_simd(), bytes, at));
            if size > 4 {
                lines(4).for_each(|at| prefetch(baseline_simd(), bytes, at));
            }
        }
    }
}

/// Starts loading half of the lines a block past `values`, so that memory is busy during every stage.
#[inline(always)]
pub(super) fn fetch_half<T: Element>(values: &[T; STRETCH]) {
    for line in 0..size_of::<T>() / 2 {
        let ahead = (BLOCK + LEAD) * size_of::<T>() + 2 * line * STRETCH;
        prefetch(baseline_simd(), bytemuck::cast_slice(values), ahead);
    }
}

/// Values that are ready to be added to a table.
pub struct Block<'a, W> {
    pub slots: &'a [u32],
    /// One for each slot.
    pub weights: &'a [W],
    pub sent: Sent,
    pub streams: &'a Streams<'a>,
    /// The number of its first value.
    pub first: usize,
}

impl<W: Element> Block<'_, W> {
    /// Starts loading what is due at the stretch from `offset`.
    #[inline(always)]
    pub fn fetch(&self, offset: usize) {
        self.streams.fetch(self.first + offset);
    }

    /// Calls `add` with each slot.
    #[inline(always)]
    pub fn each_slot(&self, mut add: impl FnMut(usize)) {
        self.walk::<false>(
            #[inline(always)]
            |_, slot, _| add(slot),
        );
    }

    /// Calls `add` with a number that counts up and is a constant in most calls, a slot and its weight.
    #[inline(always)]
    pub fn each(&self, add: impl FnMut(usize, usize, W)) {
        self.walk::<true>(add);
    }

    #[inline(always)]
    fn walk<const WEIGHTED: bool>(&self, mut add: impl FnMut(usize, usize, W)) {
        let (stretches, rest) = self.slots.as_chunks::<STRETCH>();
        let (weights, rest_weights) = self.weights.as_chunks::<STRETCH>();
        for (i, (slots, weights)) in stretches.iter().zip(weights).enumerate() {
            self.fetch(i * STRETCH);
            for (slots, weights) in
                slots.as_chunks::<16>().0.iter().zip(weights.as_chunks::<16>().0)
            {
                for line in (0..2).filter(|_| WEIGHTED) {
                    let ahead = LEAD * size_of::<W>() + line * STRETCH;
                    prefetch(baseline_simd(), bytemuck::cast_slice(weights), ahead);
                }
                for turn in 0..16 {
                    add(turn, slots[turn] as usize, weights[turn]);
                }
            }
        }
        for (turn, (&slot, &weight)) in rest.iter().zip(rest_weights).enumerate() {
            add(turn, slot as usize, weight);
        }
    }
}

/// Layouts of one shape, with their axes merged and put in the memory order of the first.
///
/// Elements that went together still do, so a histogram of the new layouts is the same.
pub fn memory_order<const N: usize>(layouts: [&Layout; N]) -> [Layout; N] {
    if layouts[0].is_empty() {
        return layouts.map(Layout::clone);
    }
    let Split { reduced, origins, .. } = Split::new(layouts, Axes::ALL);
    std::array::from_fn(|array| {
        let layout = Layout::new(reduced.shape(), reduced.strides(array), origins[array]);
        layout.expect("it has the positions of a valid layout")
    })
}
