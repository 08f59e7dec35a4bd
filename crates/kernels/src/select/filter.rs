//! Counts the keys outside a bracket and collects those inside it.

use super::key::{Coding, Key, Keys, load_block, pack, store};
use crate::simd::*;

/// How many bytes ahead memory is asked for.
const AHEAD: usize = 8192;

/// How many keys of a lane lie up to each edge of a bracket. Ties with an end are only counted.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub below_low: usize,
    pub through_low: usize,
    pub inside: usize,
    pub through_high: usize,
    pub nans: usize,
}

/// Two keys of a lane that some of its quantiles are expected between.
pub struct Bracket<K> {
    pub lane: usize,
    pub low: K,
    pub high: K,
    /// Whether an answer may well equal an end. If not, ties with the ends go uncounted.
    pub tied: bool,
    /// The most keys that there is room for inside it.
    pub room: usize,
}

impl Counts {
    pub fn add(&mut self, more: Self) {
        self.below_low += more.below_low;
        self.through_low += more.through_low;
        self.inside += more.inside;
        self.through_high += more.through_high;
        self.nans += more.nans;
    }
}

/// Copies the keys strictly inside `bracket` to `found`, which has a line to spare.
#[inline(never)]
pub fn filter<K: Key>(
    level: Level,
    coding: Coding<K>,
    bracket: &Bracket<K>,
    bits: &[K],
    found: &mut [K],
) -> Counts {
    let Bracket { low, high, .. } = *bracket;
    if bracket.tied {
        return dispatch!(level, simd => filter_with::<true, K, _>(simd, coding, low, high, bits, found));
    }
    let counts =
        dispatch!(level, simd => filter_with::<false, K, _>(simd, coding, low, high, bits, found));
    Counts {
        below_low: counts.through_low,
        through_high: counts.through_low + counts.inside,
        ..counts
    }
}

#[inline(always)]
fn filter_with<const TIED: bool, K: Key, S: Simd>(
    simd: S,
    coding: Coding<K>,
    low: K,
    high: K,
    bits: &[K],
    found: &mut [K],
) -> Counts {
    let counter = || Counter::<K, S>::new(simd);
    let (mut below_low, mut above_low) = (counter(), counter());
    let (mut above_high, mut nans) = (counter(), counter());
    let mut inside = 0;
    let block_len = 4 * Keys::<K, S>::LEN;
    let (blocks, rest) = bits.split_at(bits.len() - bits.len() % block_len);
    if !blocks.is_empty() {
        let mut next = load_block(simd, blocks, 0);
        for block in 1..=blocks.len() / block_len {
            // Loading a block ahead keeps loads from waiting for the addresses of these stores.
            let at = (block * block_len).min(blocks.len() - block_len);
            let vectors = std::mem::replace(&mut next, load_block(simd, blocks, at));
            for line in (0..block_len * size_of::<K>()).step_by(64) {
                prefetch(simd, bytemuck::cast_slice(&blocks[at..]), AHEAD + line);
            }
            let (room, mut used) = (&mut found[inside..inside + block_len], 0);
            for &bits in &vectors {
                let keys = coding.encode_vector::<S>(bits);
                let is_above_low = keys.simd_gt(low);
                above_low.add(is_above_low);
                if TIED {
                    below_low.add(keys.simd_lt(low));
                    above_high.add(keys.simd_gt(high));
                }
                nans.add(keys.simd_gt(coding.top));
                let is_inside = is_above_low & keys.simd_lt(high);
                store::<K, S>(pack(keys, is_inside), room, used);
                used += is_inside.to_bitmask().count_ones() as usize;
            }
            inside += used;
        }
    }
    let mut counts = Counts {
        below_low: below_low.total(),
        through_low: blocks.len() - above_low.total(),
        inside,
        through_high: blocks.len() - above_high.total(),
        nans: nans.total(),
    };
    for key in rest.iter().map(|&bits| coding.encode(bits)) {
        found[counts.inside] = key;
        counts.add(Counts {
            below_low: (key < low).into(),
            through_low: (key <= low).into(),
            inside: (low < key && key < high).into(),
            through_high: (key <= high).into(),
            nans: (key > coding.top).into(),
        });
    }
    counts
}
