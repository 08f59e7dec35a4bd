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

/// The slots of one table: one for each bin, one for dropped values, and then the lanes.
#[derive(Clone, Copy)]
pub struct Spread {
    /// The number of bins.
    pub size: usize,
    /// Whether each bin has lanes. If not, one set is lent to a block's most repeated bin.
    each: bool,
}

/// Where the values of a block went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    Bins,
    OwnLanes,
    /// This bin's values are in the lent lanes.
    LentLanes(u32),
}

impl Spread {
    /// For a table that takes `count` values into `size` bins.
    pub fn new(size: usize, count: usize) -> Self {
        Self { size, each: size <= FEW_BINS && 2 * LANES * size <= count }
    }

    pub fn slots(self) -> usize {
        self.lanes_of(if self.each { self.lanes_of(0) } else { 1 })
    }

    /// All the bins' own lanes, if they have them.
    pub fn own_lanes(self) -> Option<Range<usize>> {
        self.each.then(|| self.lanes_of(0)..self.slots())
    }

    /// The first of a bin's own lanes. Those of bin 0 are the ones that get lent.
    pub fn lanes_of(self, bin: usize) -> usize {
        (self.size + 1).next_multiple_of(LANES) + bin * LANES
    }

    /// The slot for each of `bins`.
    pub fn apply<'a>(
        self,
        level: Level,
        bins: &'a [u32],
        slots: &'a mut [u32],
    ) -> (&'a [u32], Sent) {
        let Some(probe) = bins.first_chunk::<{ PROBE + 2 }>() else { return (bins, Sent::Bins) };
        let (slots, lanes) = (&mut slots[..bins.len()], self.lanes_of(0) as u32);
        let sent = dispatch!(level, _ => 'sent: {
            let mut repeats = 0;
            for i in 0..PROBE {
                repeats += u32::from((probe[i] == probe[i + 1]) | (probe[i] == probe[i + 2]));
            }
            if repeats < REPEATS {
                break 'sent Sent::Bins;
            }
            if self.each {
                send(bins, slots, #[inline(always)] |bin, lane| lanes + bin * LANES as u32 + lane);
                break 'sent Sent::OwnLanes;
            }
            let hot = most_repeated(probe);
            send(bins, slots, #[inline(always)] |bin, lane| if bin == hot { lanes + lane } else { bin });
            Sent::LentLanes(hot)
        });
        (if sent == Sent::Bins { bins } else { slots }, sent)
    }
}

/// Fills `slots` with the place of each bin, given a lane that differs from its neighbours'.
#[inline(always)]
fn send(bins: &[u32], slots: &mut [u32], place: impl Fn(u32, u32) -> u32) {
    for (i, (slot, &bin)) in slots.iter_mut().zip(bins).enumerate() {
        *slot = place(bin, i as u32 % LANES as u32);
    }
}

/// The most frequent of a few of the values.
#[inline(always)]
fn most_repeated(probe: &[u32; PROBE + 2]) -> u32 {
    let mut best = (0, 0);
    for candidate in [1, 22, 43, 64].map(|i| probe[i]) {
        let mut count = 0;
        for &bin in &probe[..PROBE] {
            count += u32::from(bin == candidate);
        }
        best = best.max((count, candidate));
    }
    best.1
}
