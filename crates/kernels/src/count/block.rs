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
/// How far ahead values are fetched. A block's first stage reads them all at once.
const LEAD: usize = 2 * BLOCK;
/// How far ahead weights are fetched, which are read one by one.
const WEIGHT_LEAD: usize = BLOCK / 2;

/// Turns values into bin numbers.
pub(super) trait Binner: Sync {
    /// The bins of at most [`BLOCK`] values. The number of bins stands for a value that is in none.
    fn bins<'a>(&'a self, level: Level, range: Range<usize>, work: Work<'a>) -> Result<&'a [u32]>;

    /// The first input that [`bins`](Self::bins) reads.
    fn stream(&self) -> Stream<'_>;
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
        cx.recycled(4 * count.clamp(1, BLOCK).next_multiple_of(16)).map(Self)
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

/// An input that is read in place, or none.
///
/// The loop that adds a block loads little, so it fetches a later block meanwhile.
#[derive(Clone, Copy, Default)]
pub struct Stream<'a> {
    /// From the value that is due first.
    bytes: &'a [u8],
    /// The size of a value.
    size: usize,
}

impl<'a> Stream<'a> {
    pub fn of<T: Element>(source: &Source<'a, T>) -> Self {
        let layout = source.layout();
        let data = source.native().filter(|_| layout.is_row_major());
        let due = data.and_then(|data| data[layout.span()].get(LEAD..));
        due.map(|due| Self { bytes: bytemuck::cast_slice(due), size: size_of::<T>() })
            .unwrap_or_default()
    }

    /// Starts loading what is due at the [`STRETCH`] of values from number `first`.
    #[inline(always)]
    pub fn fetch(self, first: usize) {
        for half in (0..2).filter(|half| self.size > 4 * half) {
            for line in 4 * half..4 * half + 4 {
                prefetch(baseline_simd(), self.bytes, first * self.size + line * STRETCH);
            }
        }
    }
}

/// Starts loading half of the lines that lie ahead of `values`, so that memory is busy during every stage.
#[inline(always)]
pub(super) fn fetch_half<T: Element>(values: &[T; STRETCH]) {
    for line in 0..size_of::<T>() / 2 {
        let ahead = LEAD * size_of::<T>() + 2 * line * STRETCH;
        prefetch(baseline_simd(), bytemuck::cast_slice(values), ahead);
    }
}

/// Values that are ready to be added to a table.
pub struct Block<'a, W> {
    pub slots: &'a [u32],
    /// One for each slot.
    pub weights: &'a [W],
    pub sent: Sent,
    pub stream: Stream<'a>,
    /// The number of its first value.
    pub first: usize,
}

impl<W: Element> Block<'_, W> {
    /// Starts loading what is due at the stretch from `offset`.
    #[inline(always)]
    pub fn fetch(&self, offset: usize) {
        self.stream.fetch(self.first + offset);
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
                    let ahead = WEIGHT_LEAD * size_of::<W>() + line * STRETCH;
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
    if layouts[0].is_empty() || layouts.iter().all(|layout| layout.is_row_major()) {
        return layouts.map(Layout::clone);
    }
    let Split { reduced, origins, .. } = Split::new(layouts, Axes::ALL);
    std::array::from_fn(|array| {
        let layout = Layout::new(reduced.shape(), reduced.strides(array), origins[array]);
        layout.expect("it has the positions of a valid layout")
    })
}
