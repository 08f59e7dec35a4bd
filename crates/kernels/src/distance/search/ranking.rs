//! Finds the least few keys, or a bound on them, with few branches to mispredict.

use quernel_queue::Result;

use super::seeker::reserve;
use crate::distance::measure::Entry;
use crate::pair::{GROUP, ordered};
use crate::simd::math::Floats;
use crate::simd::{Float, Level, Select, Simd, SimdBase, dispatch};

/// Up to so many entries are sorted by counting those under each.
const FEW: usize = 24;
/// The most times that a range of keys is halved.
const HALVINGS: usize = 14;

/// No less than the `k`-th least of `keys`, which fill whole groups. `k` is half a group at most.
///
/// It is the `k`-th of the least keys at each position of a group.
#[inline(always)]
pub(super) fn guess_kth<S: Simd, T: Float>(simd: S, keys: &[T], k: usize) -> T {
    let lanes = T::Vector::<S>::LEN;
    let span = (2 * k).next_power_of_two().max(lanes);
    let mut least = [T::infinity(); GROUP];
    for (index, least) in least[..span].chunks_exact_mut(lanes).enumerate() {
        let mut vector = T::Vector::<S>::splat(simd, T::infinity());
        for group in keys.chunks_exact(span) {
            vector = vector.at_most(SimdBase::from_slice(simd, &group[index * lanes..][..lanes]));
        }
        vector.store_slice(least);
    }
    if k == 1 {
        return T::Vector::<S>::from_slice(simd, &least[..lanes]).reduce_min();
    }
    kth_by_counting(simd, &least, span, k)
}

/// The `k`-th least of the first `len` of `keys`. The others are infinite.
#[inline(always)]
fn kth_by_counting<S: Simd, T: Float>(simd: S, keys: &[T; GROUP], len: usize, k: usize) -> T {
    let (lanes, mut kth) = (T::Vector::<S>::LEN, T::infinity());
    for at in (0..len).step_by(lanes) {
        let own = T::Vector::<S>::from_slice(simd, &keys[at..][..lanes]);
        let mut ranks = [own.constant(0.0); 2];
        for pair in keys[..len.next_multiple_of(2)].chunks_exact(2) {
            for (rank, &key) in ranks.iter_mut().zip(pair) {
                *rank = own.simd_ge(key).select(*rank + T::one(), *rank);
            }
        }
        let is_bound = (ranks[0] + ranks[1]).simd_ge(own.constant(k as f64));
        kth = kth.min(is_bound.select(own, own.constant(f64::INFINITY)).reduce_min());
    }
    kth
}

/// The `k`-th least key of more `entries` than that, or a little more. It may reorder them.
pub(super) fn kth(level: Level, entries: &mut [Entry], k: usize) -> f64 {
    if entries.len() <= 2 * FEW {
        let mut keys = [f64::INFINITY; GROUP];
        keys.iter_mut().zip(&*entries).for_each(|(key, entry)| *key = entry.0);
        return dispatch!(level, simd => kth_by_counting(simd, &keys, entries.len(), k));
    }
    dispatch!(level, _ => bisect(entries, k))
        .unwrap_or_else(|| entries.select_nth_unstable_by_key(k - 1, |entry| ordered(entry.0)).1.0)
}

/// A value with `k` keys or a few more up to it, if halving their range soon finds one.
#[inline(always)]
fn bisect(entries: &[Entry], k: usize) -> Option<f64> {
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    // A sample will do, since a range that misses only makes the search fail.
    for &(key, _) in entries.iter().step_by((k / 16).max(1)) {
        (low, high) = (if key < low { key } else { low }, if key > high { key } else { high });
    }
    for _ in 0..HALVINGS {
        let (middle, mut count) = (0.5 * low + 0.5 * high, 0);
        for entry in entries {
            count += usize::from(entry.0 <= middle);
        }
        if count.wrapping_sub(k) <= k / 16 + 1 {
            return Some(middle);
        }
        (low, high) = std::hint::select_unpredictable(count < k, (middle, high), (low, middle));
    }
    None
}

/// Cuts `entries` down to the `k` least, in order of distance and then of row.
pub(crate) fn keep_nearest(entries: &mut Vec<Entry>, k: usize) -> Result<()> {
    // Plain words sort several times faster than entries. Each holds its position in its last
    // bits, so only distances that are equal or nearly so can be left in the wrong order.
    let (len, rank) = (entries.len(), |&(distance, row): &Entry| (ordered(distance), row));
    let position = len.next_power_of_two() as i64 - 1;
    let word = |(at, entry): (i64, &Entry)| ordered(entry.0) & !position | at;
    if len > FEW {
        let mut words = Vec::new();
        reserve(&mut words, len)?;
        reserve(entries, len)?;
        words.extend((0..).zip(&*entries).map(word));
        words.sort_unstable();
        entries.extend_from_within(..);
        let (sorted, before) = entries.split_at_mut(len);
        sorted
            .iter_mut()
            .zip(words)
            .for_each(|(to, word)| *to = before[(word & position) as usize]);
        entries.truncate(len);
    } else if len > 1 {
        let (mut words, mut before) = ([0; FEW], [(0.0, 0); FEW]);
        for (at, entry) in (0..).zip(&*entries) {
            (words[at as usize], before[at as usize]) = (word((at, entry)), *entry);
        }
        for (&own, &entry) in words[..len].iter().zip(&before) {
            entries[words[..len].iter().filter(|&&other| other < own).count()] = entry;
        }
    }
    if !entries.is_sorted_by_key(rank) {
        entries.sort_unstable_by_key(rank);
    }
    entries.truncate(k);
    Ok(())
}
