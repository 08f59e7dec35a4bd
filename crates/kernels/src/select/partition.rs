//! Splits items in place around a key, a vector at a time.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use quernel_queue::{Cx, Result};

use super::key::{Key, Keys, load, load_block, pack, store};
use super::network::{LARGEST_LEAF, lanes_with, leaf_len, sort_leaf, swap_lanes};
use crate::simd::*;

/// Items in each piece of a parallel partition.
pub const PIECE: usize = 1 << 18;

/// What is put in order: a key, alone or followed by its weight.
pub trait Item: Pod + Send + Sync {
    type Key: Key;
    const WEIGHTED: bool;

    fn key(self) -> Self::Key;

    /// Sorts `range`, which fits a leaf. Nothing before it is higher and nothing after it is lower.
    fn sort_short(level: Level, items: &mut [Self], range: Range<usize>);
}

impl<K: Key> Item for K {
    type Key = K;
    const WEIGHTED: bool = false;

    #[inline(always)]
    fn key(self) -> K {
        self
    }

    #[inline]
    fn sort_short(level: Level, keys: &mut [K], range: Range<usize>) {
        let leaf = leaf_len::<K>(level);
        if let Some(last) = keys.len().checked_sub(leaf) {
            // Neighbours serve as padding: a sort keeps each within its own part.
            return sort_leaf(level, &mut keys[range.start.min(last)..]);
        }
        let mut padded = [K::HIGHEST; LARGEST_LEAF];
        padded[..keys.len()].copy_from_slice(keys);
        sort_leaf(level, &mut padded);
        keys.copy_from_slice(&padded[..keys.len()]);
    }
}

/// A key that takes up `weight` ranks.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Weighted {
    pub key: i64,
    pub weight: i64,
}

impl Item for Weighted {
    type Key = i64;
    const WEIGHTED: bool = true;

    #[inline(always)]
    fn key(self) -> i64 {
        self.key
    }

    fn sort_short(_: Level, items: &mut [Self], range: Range<usize>) {
        let items = &mut items[range];
        for end in 1..items.len() {
            let (item, mut place) = (items[end], end);
            while place > 0 && items[place - 1].key > item.key {
                items[place] = items[place - 1];
                place -= 1;
            }
            items[place] = item;
        }
    }
}

/// The most items that [`Item::sort_short`] takes, and the fewest that [`partition`] does.
#[inline]
pub fn short_len<I: Item>(level: Level) -> usize {
    leaf_len::<I::Key>(level) >> usize::from(I::WEIGHTED)
}

/// The items that a partition moved to the front.
#[derive(Clone, Copy)]
pub struct Front {
    pub len: usize,
    /// The ranks that they take up.
    pub ranks: i64,
}

/// Moves the items whose keys are at most `limit` to the front.
#[inline(never)]
pub fn partition<I: Item>(level: Level, items: &mut [I], limit: I::Key) -> Front {
    let words = bytemuck::cast_slice_mut(items);
    dispatch!(level, simd => partition_with::<I, _>(simd, words, limit))
}

/// Sets four vectors aside at each end, then reads from whichever end has less room to write.
#[inline(always)]
fn partition_with<I: Item, S: Simd>(simd: S, words: &mut [I::Key], limit: I::Key) -> Front {
    let (lanes, len) = (Keys::<I::Key, S>::LEN, words.len());
    let block = 4 * lanes;
    let mut aside = [load_block(simd, words, 0), load_block(simd, words, len - block)];
    let splat = Keys::<I::Key, S>::splat;
    let mut ends = Ends::<I, S> {
        words,
        front: 0,
        back: len,
        limit: splat(simd, limit),
        weights: splat(simd, 0.into()),
    };
    let mut unread = block..len - block;
    while unread.end - unread.start >= block {
        let at = ends.take(&mut unread, block);
        // Loading a block ahead keeps loads from waiting for the addresses of these stores.
        let [a, b, c, d] = std::mem::replace(&mut aside[1], load_block(simd, ends.words, at));
        ends.put(a, lanes);
        ends.put(b, lanes);
        ends.put(c, lanes);
        ends.put(d, lanes);
    }
    while !unread.is_empty() {
        let count = lanes.min(unread.end - unread.start);
        let at = ends.take(&mut unread, count);
        ends.put(load(simd, ends.words, at), count);
    }
    for &vector in aside.as_flattened() {
        ends.put(vector, lanes);
    }
    if I::WEIGHTED {
        let weights = ends.weights.as_slice().iter().skip(1).step_by(2);
        Front { len: ends.front / 2, ranks: weights.map(|&weight| weight.into()).sum() }
    } else {
        Front { len: ends.front, ranks: ends.front as i64 }
    }
}

/// The low items so far lie before `front`, and the high ones from `back` on.
struct Ends<'a, I: Item, S: Simd> {
    words: &'a mut [I::Key],
    front: usize,
    back: usize,
    limit: Keys<I::Key, S>,
    /// The odd lanes sum the low items' weights.
    weights: Keys<I::Key, S>,
}

impl<I: Item, S: Simd> Ends<'_, I, S> {
    /// Where to read the next `count` words.
    #[inline(always)]
    fn take(&self, unread: &mut Range<usize>, count: usize) -> usize {
        if unread.start - self.front <= self.back - unread.end {
            unread.start += count;
            unread.start - count
        } else {
            unread.end -= count;
            unread.end
        }
    }

    /// Files the first `count` lanes. One vector, low lanes first, is stored at both ends.
    #[inline(always)]
    fn put(&mut self, vector: Keys<I::Key, S>, count: usize) {
        let (simd, lanes) = (vector.token(), Keys::<I::Key, S>::LEN);
        let mut keys = vector;
        if const { I::WEIGHTED } {
            let odd = lanes_with::<S, Keys<I::Key, S>>(simd, 1);
            keys = odd.select(swap_lanes::<1, S, _>(vector), vector);
        }
        let (mut low, mut high) = (keys.simd_le(self.limit), keys.simd_gt(self.limit));
        if count < lanes {
            let filled = SimdMask::from_bitmask(simd, (1 << count) - 1);
            (low, high) = (low & filled, high & filled);
        }
        let highs = if const { I::WEIGHTED } {
            self.weights = low.select(self.weights + vector, self.weights);
            swap_lanes::<14, S, _>(pack(vector, high))
        } else {
            pack(vector, high).reverse()
        };
        let both = vector.compress_merge(low, highs);
        store::<I::Key, S>(both, self.words, self.front);
        store::<I::Key, S>(both, self.words, self.back - lanes);
        let lows = low.to_bitmask().count_ones() as usize;
        self.front += lows;
        self.back -= count - lows;
    }
}

/// As [`partition`]. Pieces are split in parallel, and then what lies on the wrong side is swapped.
pub fn partition_in_pieces<I: Item>(cx: &Cx<'_>, items: &mut [I], limit: I::Key) -> Result<Front> {
    let count = (items.len() / PIECE).max(1);
    let start = |piece: usize| if piece < count { piece * PIECE } else { usize::MAX };
    let len = items.len();
    let range = |piece: usize| start(piece)..start(piece + 1).min(len);

    let mut fronts = vec![Front { len: 0, ranks: 0 }; count];
    let pieces = cut(items, (0..count).map(range));
    cx.for_each(pieces.into_iter().zip(&mut fronts), |(piece, front)| {
        *front = partition(cx.simd(), piece, limit);
        Ok(())
    })?;
    let border = fronts.iter().map(|front| front.len).sum();
    let middle = |piece: usize| start(piece) + fronts[piece].len;
    let highs = (0..count).map(|piece| middle(piece)..range(piece).end.min(border));
    let lows = (0..count).map(|piece| start(piece).max(border)..middle(piece));
    let mut strays = cut(items, highs.chain(lows));

    // The strays before the border are as many as those after it, so the two ends meet there.
    let mut swaps = Vec::new();
    let mut rest = strays.iter_mut().map(std::mem::take);
    let (mut high, mut low) = (rest.next(), rest.next_back());
    while let (Some(highs), Some(lows)) = (high, low) {
        let len = highs.len().min(lows.len());
        let ((highs, more_highs), (lows, more_lows)) =
            (highs.split_at_mut(len), lows.split_at_mut(len));
        swaps.push((highs, lows));
        high = if more_highs.is_empty() { rest.next() } else { Some(more_highs) };
        low = if more_lows.is_empty() { rest.next_back() } else { Some(more_lows) };
    }
    cx.for_each(swaps.into_iter(), |(highs, lows)| {
        dispatch!(cx.simd(), _ => highs.swap_with_slice(lows));
        Ok(())
    })?;
    Ok(Front { len: border, ranks: fronts.iter().map(|front| front.ranks).sum() })
}

/// The parts of `items` at those of the ascending `ranges` that are not empty.
fn cut<I>(mut items: &mut [I], ranges: impl Iterator<Item = Range<usize>>) -> Vec<&mut [I]> {
    let (mut parts, mut done) = (Vec::new(), 0);
    for range in ranges.filter(|range| !range.is_empty()) {
        let (part, rest) = items[range.start - done..].split_at_mut(range.len());
        parts.push(part);
        (items, done) = (rest, range.end);
    }
    parts
}
