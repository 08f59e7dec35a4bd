//! Keeps repeated bins from slowing the count.
//!
//! Each addition to a slot waits several cycles for the one before it. So where a block repeats
//! itself, neighbouring values are sent to different *lanes* of a bin, which are summed afterwards.

use std::ops::Range;

use crate::simd::{Level, dispatch};

pub(super) const LANES: usize = 16;
/// How many neighbours are compared, and how many must be equal for a block to be spread.
const PROBE: usize = 64;
const REPEATS: u32 = 8;
/// Up to this many bins, each can have lanes.
const FEW_BINS: usize = 2048;

/// The slots of one table: one for each bin, one for dropped values, and then any lanes.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The number of bins.
    pub size: usize,
    /// Whether the bins have lanes.
    has_lanes: bool,
}

impl Spread {
    /// For a table that takes `count` values into `size` bins.
    pub fn new(size: usize, count: usize) -> Self {
        Self { size, has_lanes: size <= FEW_BINS && 2 * LANES * size <= count }
    }

    pub fn slots(self) -> usize {
        self.lanes_of(if self.has_lanes { self.lanes_of(0) } else { 0 })
    }

    /// All the bins' lanes, if they have them.
    pub fn lanes(self) -> Option<Range<usize>> {
        self.has_lanes.then(|| self.lanes_of(0)..self.slots())
    }

    /// The first of a bin's lanes.
    pub fn lanes_of(self, bin: usize) -> usize {
        (self.size + 1).next_multiple_of(LANES) + bin * LANES
    }

    /// A lane for each of `bins` that differs from its neighbours', if they repeat and have lanes.
    pub fn apply<'a>(self, level: Level, bins: &[u32], slots: &'a mut [u32]) -> Option<&'a [u32]> {
        let probe = bins.first_chunk::<{ PROBE + 2 }>().filter(|_| self.has_lanes)?;
        let slots = &mut slots[..bins.len()];
        dispatch!(level, _ => send(probe, bins, self.lanes_of(0) as u32, slots)).then_some(slots)
    }
}

#[inline(always)]
fn send(probe: &[u32; PROBE + 2], bins: &[u32], lanes: u32, slots: &mut [u32]) -> bool {
    let mut repeats = 0;
    for i in 0..PROBE {
        repeats += u32::from((probe[i] == probe[i + 1]) | (probe[i] == probe[i + 2]));
    }
    if repeats >= REPEATS {
        for (i, (slot, &bin)) in slots.iter_mut().zip(bins).enumerate() {
            *slot = lanes + bin * LANES as u32 + i as u32 % LANES as u32;
        }
    }
    repeats >= REPEATS
}
