//! Counts the terms of plain sums, to set each aside before its roundings add up.

use std::mem::take;

use quernel_queue::{Cx, Result, Scratch};

use super::Block;
use crate::count::tally::CHUNK;

/// In a large table, the sums of one cache line share a count, so that the counts stay in the cache.
const SHARING: usize = 8;

/// How many terms each sum has had since it was last set aside, up to where a byte wraps.
pub(super) struct Terms {
    counts: Scratch<u8>,
}

impl Terms {
    pub fn new(cx: &Cx<'_>, sums: usize) -> Result<Self> {
        Ok(Self { counts: cx.scratch(if sums > CHUNK { sums / SHARING + 1 } else { sums })? })
    }

    /// Adds a block times `scale` to `sums`, and moves those to `due` that have had enough terms.
    pub fn add(
        &mut self,
        block: &Block<'_, f64>,
        scale: f64,
        sums: &mut [f64],
        due: &mut Vec<(usize, f64)>,
    ) {
        let add = if self.counts.len() < sums.len() { add::<SHARING> } else { add::<1> };
        add(block, scale, sums, &mut self.counts, due);
    }
}

/// As [`Terms::add`], where `N` sums share each count.
#[inline(never)]
fn add<const N: usize>(
    block: &Block<'_, f64>,
    scale: f64,
    sums: &mut [f64],
    counts: &mut [u8],
    due: &mut Vec<(usize, f64)>,
) {
    let counts = &mut counts[..sums.len().div_ceil(N)];
    block.each_in(
        sums,
        #[inline(always)]
        |sums, slot, weight| {
            let Some(sum) = sums.get_mut(slot) else { return };
            let count = &mut counts[slot / N];
            (*sum, *count) = (*sum + weight * scale, count.wrapping_add(1));
            if *count == 0 {
                set_aside(sums, slot / N * N, N, due);
            }
        },
    );
}

#[cold]
#[inline(never)]
fn set_aside(sums: &mut [f64], first: usize, len: usize, due: &mut Vec<(usize, f64)>) {
    let held = (first..).zip(&mut sums[first..]).take(len).filter(|(_, sum)| **sum != 0.0);
    due.extend(held.map(|(slot, sum)| (slot, take(sum))));
}
