//! Quickselect for any number of ranks, up to a whole sort.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::key::Key;
use super::network::{LARGEST_LEAF, leaf_len, sort_leaf};
use super::partition::{Front, Item, PIECE, partition, partition_in_pieces, short_len};
use crate::Element;
use crate::simd::Level;

/// Parts no longer than this are not shared between threads.
const SERIAL: usize = 8192;
/// From this length a sorted sample picks the pivot, and below it nine keys do.
const SAMPLED: usize = 2048;

/// The ranks to put in place.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    All,
    /// In ascending order, with repeats allowed.
    Ranks(&'a [i64]),
}

/// A stretch of the items that holds the right ones, in the wrong order.
#[derive(Clone, Copy)]
struct Part<'a, K> {
    wanted: Wanted<'a>,
    first_rank: i64,
    /// Bounds on the keys. They meet once a part is all ties, which ends the work on it.
    lowest: K,
    highest: K,
    /// Splits left before pivots give way to bisecting the bounds, which no input can slow.
    patience: u32,
}

/// Reorders `items` so that each wanted rank is where a sort would put it.
pub fn place<I: Item>(cx: &Cx<'_>, items: &mut [I], wanted: Wanted<'_>) -> Result<()> {
    let len = items.len();
    let whole = Part {
        wanted,
        first_rank: 0,
        lowest: I::Key::LOWEST,
        highest: I::Key::HIGHEST,
        patience: 2 * (len | 1).ilog2(),
    };
    let one_side = matches!(wanted, Wanted::Ranks(ranks) if ranks.len() <= 2);
    if len <= if one_side { 2 * PIECE } else { SERIAL } {
        return finish(cx, items, 0..len, whole);
    }

    // Long parts are split a generation at a time, until there are enough to share evenly.
    let short = (len / 6).clamp(SERIAL, 2 * PIECE);
    let (mut long, mut ready) = (vec![(items, whole)], Vec::new());
    while !long.is_empty() {
        let mut splits = vec![None; long.len()];
        cx.for_each(long.iter_mut().zip(&mut splits), |((items, part), split)| {
            let limit = part.limit(cx.simd(), items);
            *split = Some((limit, partition_in_pieces(cx, items, limit)?));
            Ok(())
        })?;
        let parents = std::mem::take(&mut long);
        for ((items, part), (limit, front)) in parents.into_iter().zip(splits.into_iter().flatten())
        {
            let halves: [_; 2] = items.split_at_mut(front.len).into();
            for (items, part) in halves.into_iter().zip(part.halves(limit, front)) {
                if !part.is_done() {
                    if items.len() > short { &mut long } else { &mut ready }.push((items, part));
                }
            }
        }
    }
    ready.sort_by_key(|(items, _)| std::cmp::Reverse(items.len()));
    cx.for_each(ready.into_iter(), |(items, part)| finish(cx, items, 0..items.len(), part))
}

fn finish<I: Item>(
    cx: &Cx<'_>,
    items: &mut [I],
    mut range: Range<usize>,
    mut part: Part<'_, I::Key>,
) -> Result<()> {
    let level = cx.simd();
    let short = short_len::<I>(level);
    while range.len() > 1 && !part.is_done() {
        if range.len() <= short {
            I::sort_short(level, items, range);
            break;
        }
        if range.len() > SERIAL {
            cx.check()?;
        }
        let limit = part.limit(level, &items[range.clone()]);
        let front = partition(level, &mut items[range.clone()], limit);
        let ([low, high], middle) = (part.halves(limit, front), range.start + front.len);
        if high.is_done() {
            (range.end, part) = (middle, low);
        } else {
            if !low.is_done() {
                finish(cx, items, range.start..middle, low)?;
            }
            (range.start, part) = (middle, high);
        }
    }
    Ok(())
}

impl<K: Key> Part<'_, K> {
    #[inline(always)]
    fn is_done(&self) -> bool {
        self.lowest == self.highest || matches!(self.wanted, Wanted::Ranks([]))
    }

    /// The highest key of the low half. It is below `highest`, so that both halves' bounds shrink.
    #[inline(always)]
    fn limit<I: Item<Key = K>>(&self, level: Level, items: &[I]) -> K {
        let pivot = if self.patience == 0 {
            let (lowest, highest): (i64, i64) = (self.lowest.into(), self.highest.into());
            lowest.midpoint(highest).cast()
        } else if items.len() < SAMPLED {
            let step = items.len() / 9;
            let three = |third: usize| {
                let first = 3 * third * step + jitter(items.len() + third, step);
                middle([
                    items[first].key(),
                    items[first + step].key(),
                    items[first + 2 * step].key(),
                ])
            };
            middle([three(0), three(1), three(2)])
        } else {
            self.sampled_pivot(level, items)
        };
        pivot.min(self.highest - K::from(1))
    }

    /// The sample's median, or a key just inside the wanted ranks if they all lie to one side.
    #[inline(never)]
    fn sampled_pivot<I: Item<Key = K>>(&self, level: Level, items: &[I]) -> K {
        let count = leaf_len::<K>(level);
        let mut sample = [K::HIGHEST; LARGEST_LEAF];
        for (key, index) in sample.iter_mut().zip(scattered(items.len(), count)) {
            *key = items[index].key();
        }
        sort_leaf(level, &mut sample);
        let mut aim = count as f64 / 2.0;
        if let Wanted::Ranks(ranks @ &[first, ..]) = self.wanted
            && !I::WEIGHTED
        {
            let scale = |rank| (rank - self.first_rank) as f64 * count as f64 / items.len() as f64;
            let (first, last) = (scale(first), scale(ranks[ranks.len() - 1]));
            let margin = |from_end: f64| 1.0 + 1.5 * from_end.sqrt();
            aim = aim.min(last + margin(last)).max(first - margin(count as f64 - first));
        }
        sample[(aim as usize).min(count - 1)]
    }

    #[inline(always)]
    fn halves(&self, limit: K, front: Front) -> [Self; 2] {
        let border = self.first_rank + front.ranks;
        let (low, high) = match self.wanted {
            Wanted::All => (Wanted::All, Wanted::All),
            Wanted::Ranks(ranks) => {
                let (low, high) = ranks.split_at(ranks.partition_point(|&rank| rank < border));
                (Wanted::Ranks(low), Wanted::Ranks(high))
            }
        };
        let patience = self.patience.saturating_sub(1);
        [
            Self { wanted: low, highest: limit, patience, ..*self },
            Self {
                wanted: high,
                first_rank: border,
                lowest: limit + K::from(1),
                patience,
                ..*self
            },
        ]
    }
}

#[inline(always)]
fn middle<K: Key>([a, b, c]: [K; 3]) -> K {
    a.min(b).max(a.max(b).min(c))
}

/// One index from each of `count` equal stretches of `0..len`, placed so as to follow no period.
#[inline(always)]
pub fn scattered(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let (step, whole_step) = (len as f64 / count as f64, len / count);
    let start = move |i: usize| (i as i64 as f64 * step) as i64 as usize;
    (0..count).map(move |i| (start(i) + jitter(len + i, whole_step)).min(len - 1))
}

/// A number below `bound` that looks random.
#[inline(always)]
fn jitter(seed: usize, bound: usize) -> usize {
    let seed = (seed as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let noise = (seed ^ seed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((u128::from(noise) * bound as u128) >> 64) as usize
}

#[cfg(test)]
mod tests {
    use quernel_queue::Device;

    use super::*;

    #[test]
    fn bisection_sorts_once_patience_is_spent() {
        let spread = |i: i64| i.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as i64) >> (i % 64);
        let mut keys: Vec<i64> = (0..5000).map(spread).chain([i64::MIN, i64::MAX]).collect();
        let mut sorted = keys.clone();
        sorted.sort();
        let (lowest, highest) = (i64::MIN, i64::MAX);
        let part = Part { wanted: Wanted::All, first_rank: 0, lowest, highest, patience: 0 };
        let device = Device::builder().threads(1).build().unwrap();
        device.direct(|cx| finish(cx, &mut keys, 0..sorted.len(), part)).unwrap();
        assert_eq!(keys, sorted);
    }
}
