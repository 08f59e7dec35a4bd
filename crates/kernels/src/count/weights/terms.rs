//! Counts the terms of plain sums, to set each aside before its roundings add up.

use std::mem::take;

use quernel_queue::{Cx, Result, Scratch};

use super::Block;
use crate::count::tally::CHUNK;

/// How many terms each sum has had since it was last set aside, up to where a byte wraps.
pub(super) struct Terms {
    counts: Scratch<u8>,
    /// In a large table, the sums of one cache line share a count, so that the counts stay in the cache.
    shift: u32,
}

impl Terms {
    pub fn new(cx: &Cx<'_>, sums: usize) -> Result<Self> {
        let shift = if sums > CHUNK { 3 } else { 0 };
        Ok(Self { counts: cx.scratch((sums >> shift) + 1)?, shift })
    }

    /// Adds a block times `scale` to `sums`, and moves those to `due` that have had enough terms.
    #[inline(never)]
    pub fn add(
        &mut self,
        block: &Block<'_, f64>,
        scale: f64,
        sums: &mut [f64],
        due: &mut Vec<(usize, f64)>,
    ) {
        let (counts, shift) = (&mut *self.counts, self.shift);
        block.request(sums);
        block.each(|_, slot, weight| {
            let Some(sum) = sums.get_mut(slot) else { return };
            let count = &mut counts[slot >> shift];
            (*sum, *count) = (*sum + weight * scale, count.wrapping_add(1));
            if *count == 0 {
                set_aside(sums, slot >> shift << shift, 1 << shift, due);
            }
        });
    }
}

#[cold]
#[inline(never)]
fn set_aside(sums: &mut [f64], first: usize, len: usize, due: &mut Vec<(usize, f64)>) {
    let held = (first..).zip(&mut sums[first..]).take(len).filter(|(_, sum)| **sum != 0.0);
    due.extend(held.map(|(slot, sum)| (slot, take(sum))));
}
