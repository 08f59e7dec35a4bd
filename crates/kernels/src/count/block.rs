//! The unit of work: a block of values, few enough for every stage's buffer to stay in cache.

use std::ops::Range;

use quernel_queue::backend::Room;
use quernel_queue::{Result, baseline_simd};

use crate::reduce::{Axes, Split};
use crate::simd::{Level, prefetch};
use crate::view::Untyped;
use crate::{Element, Layout, Source};

pub(super) const BLOCK: usize = 1024;
/// The values between two rounds of prefetching. They fill whole cache lines in any type.
pub(super) const STRETCH: usize = 64;
/// How far ahead values are fetched. A block's first stage reads them all at once.
const LEAD: usize = 2 * BLOCK;
/// Fewer values than this are in a near cache, or not worth fetching.
const FETCHED: usize = 1 << 16;
/// A table of more bytes than this is not in a near cache.
const NEAR_BYTES: usize = 4 << 20;
/// How far ahead the slots of such a table are fetched. A whole block of requests at once is slower.
const SLOTS_AHEAD: usize = 64;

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

impl Work<'_> {
    #[inline(always)]
    pub fn reborrow(&mut self) -> Work<'_> {
        Work { values: self.values, bins: self.bins, spare: self.spare }
    }
}

/// One task's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    wide: Room<[u64; BLOCK], 3>,
    narrow: Room<[u32; BLOCK], 4>,
}

/// The buffers of each stage.
pub(super) struct Stages<'a, W> {
    pub work: Work<'a>,
    pub weights: &'a mut [W],
    pub sifted: (&'a mut [u32], &'a mut [u64]),
    pub slots: &'a mut [u32],
}

impl Buffers {
    #[inline(always)]
    pub fn split<W: Element>(&mut self) -> Stages<'_, W> {
        let ([values, weights, kept_weights], [bins, spare, kept, slots]) =
            (self.wide.stale(), self.narrow.stale());
        let (work, weights) = (Work { values, bins, spare }, bytemuck::cast_slice_mut(weights));
        Stages { work, weights, sifted: (kept, kept_weights), slots }
    }
}

/// An input whose values lie close together and evenly spaced, or none.
///
/// The loop that adds a block loads little, so it fetches a later block meanwhile.
#[derive(Clone, Copy, Default)]
pub struct Stream<'a> {
    bytes: &'a [u8],
    /// Where the value that is due first lies, and the bytes from each to the next.
    start: usize,
    pitch: isize,
}

impl<'a> Stream<'a> {
    pub fn of<T: Element>(source: &Source<'a, T>) -> Self {
        let Untyped { bytes, layout, stored, .. } = *source.untyped();
        let pitch = match *layout.strides() {
            _ if layout.len() < FETCHED => 0,
            _ if layout.is_row_major() => stored as isize,
            [stride @ -4..=4] => stride * stored as isize,
            _ => 0,
        };
        Self {
            bytes,
            start: (layout.offset() * stored).wrapping_add_signed(LEAD as isize * pitch),
            pitch,
        }
    }

    /// The stream from value number `first` on, with each value standing for `pace` of them.
    #[inline(always)]
    pub fn resumed(self, first: usize, pace: usize) -> Self {
        let start = self.start.wrapping_add_signed(first as isize * self.pitch);
        Self { start, pitch: self.pitch * pace as isize, ..self }
    }

    /// Starts loading what is due at the [`STRETCH`] of values from number `first`.
    #[inline(always)]
    pub fn fetch(self, first: usize) {
        let (start, lines) = (self.resumed(first, 1).start, self.pitch.unsigned_abs());
        let mut done = 0;
        while done < lines {
            for line in done..done + 4 {
                prefetch(baseline_simd(), self.bytes, start.wrapping_add(64 * line));
            }
            done += 4;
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
    /// Whether the slots are lanes, and not bins.
    pub in_lanes: bool,
    /// The values and the weights that are fetched meanwhile.
    pub ahead: [Stream<'a>; 2],
}

impl<W: Element> Block<'_, W> {
    /// Starts loading what is due at the stretch from `offset`.
    #[inline(always)]
    pub fn fetch(&self, offset: usize) {
        self.ahead[0].fetch(offset);
        self.ahead[1].fetch(offset);
    }

    /// Calls `add` with `table`, each slot and its weight. A table that is too large for a near
    /// cache has its slots loaded a little ahead.
    #[inline(always)]
    pub fn each_in<T: Element>(&self, table: &mut [T], mut add: impl FnMut(&mut [T], usize, W)) {
        if size_of_val(table) <= NEAR_BYTES {
            return self.each(
                #[inline(always)]
                |_, slot, weight| add(table, slot, weight),
            );
        }
        let request = |table: &[T], &slot: &u32| {
            prefetch(baseline_simd(), bytemuck::cast_slice(table), slot as usize * size_of::<T>())
        };
        let (first, later) = self.slots.split_at(self.slots.len().min(SLOTS_AHEAD));
        first.iter().for_each(|slot| request(table, slot));
        let mut later = later.iter();
        self.each(
            #[inline(always)]
            |_, slot, weight| {
                later.next().inspect(|slot| request(table, slot));
                add(table, slot, weight)
            },
        );
    }

    /// Calls `add` with each slot.
    #[inline(always)]
    pub fn each_slot(&self, mut add: impl FnMut(usize)) {
        self.each(
            #[inline(always)]
            |_, slot, _| add(slot),
        );
    }

    /// Calls `add` with a number that counts up and is a constant in most calls, a slot and its weight.
    #[inline(always)]
    pub fn each(&self, mut add: impl FnMut(usize, usize, W)) {
        let (stretches, rest) = self.slots.as_chunks::<STRETCH>();
        let (weights, rest_weights) = self.weights.as_chunks::<STRETCH>();
        for (i, (slots, weights)) in stretches.iter().zip(weights).enumerate() {
            self.fetch(i * STRETCH);
            for (slots, weights) in
                slots.as_chunks::<16>().0.iter().zip(weights.as_chunks::<16>().0)
            {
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
