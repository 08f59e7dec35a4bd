//! One quantile of each of a few short lanes, found by counting the keys below each key.

use quernel_queue::backend::{Room, load_partial};
use quernel_queue::{Cx, Result};

use super::key::{Coding, Key, Keys, load, store};
use super::lanes::Bits;
use super::method::{Position, Request, Targets};
use super::network::leaf_len;
use super::results::{Batch, Format, Results};
use crate::Layout;
use crate::reduce::{Axes, Line};
use crate::simd::*;

/// The most lanes, the most keys in each, and the most in all.
const LANES: usize = 64;
const LONGEST: usize = 64;
pub const KEYS: usize = 1024;

/// The comparisons that take as long as it does to sort a leaf, to finish a lane, and to plan.
const LEAF: usize = 256;
const FINISH: usize = 24;
const PLAN: usize = 1000;

/// Writes each lane's result. Returns false, having done nothing, if another way is quicker.
#[inline(always)]
pub fn select<K: Key>(
    cx: &Cx<'_>,
    (bits, layout, axes): (&Bits<'_, K>, &Layout, Axes),
    request: Request<'_>,
    format: Format,
    out: &mut [u8],
) -> Result<bool> {
    let (level, (kept, reduced)) = (cx.simd(), Line::both(layout, axes));
    let (count, len, width) = (kept.len, reduced.len, leaf_len::<K>(level) / 8);
    let comparisons = len * ((len + width - 1) >> width.ilog2());
    let is_quick = comparisons <= LEAF && count * (comparisons + FINISH) <= PLAN + 3 * count * len;
    if !is_quick || count > LANES || len > LONGEST {
        return Ok(false);
    }
    let (mut starts, mut copy) = (Room::<usize, LANES>::default(), Room::<K, KEYS>::default());
    let starts = &mut starts.stale()[..count];
    kept.list((layout, axes), [layout.offset(), 1], starts);
    let data = match bits.source.native() {
        Some(data) if reduced.is_dense() => data,
        _ => {
            let (mut offsets, copy) = (Room::<usize, LONGEST>::default(), copy.stale());
            let offsets = &mut offsets.stale()[..len];
            reduced.list((layout, axes), [0, 1], offsets);
            for (lane, start) in starts.iter_mut().enumerate() {
                bits.pick(std::mem::replace(start, lane * len), offsets, &mut copy[lane * len..]);
            }
            copy
        }
    };
    let (mut batch, mut keys) = (Batch::default(), Room::<K, LONGEST>::default());
    let (mut results, keys) =
        (Results::new(level, bits.coding, format, out, &mut batch), keys.stale());
    let mut targets = Targets::new(cx, request, 0)?;
    dispatch!(level, simd => {
        for &start in &*starts {
            let ranked = request.ranked(len, encode(simd, bits.coding, &data[start..][..len], keys));
            if ranked == 0 {
                results.push_nans(1);
                continue;
            }
            targets.aim(cx, ranked)?;
            let at = targets.positions()[0];
            let (low, high) = neighbours(simd, keys, len, at);
            results.push(low, high, at.fraction);
        }
        Result::<()>::Ok(())
    })?;
    results.flush();
    Ok(true)
}

/// Fills whole vectors of `keys` from `bits` and then with the highest key, and counts the NaNs.
#[inline(always)]
fn encode<K: Key, S: Simd>(simd: S, coding: Coding<K>, bits: &[K], keys: &mut [K]) -> usize {
    let (width, mut nans, mut at) = (Keys::<K, S>::LEN, 0, 0);
    let padding = Keys::<K, S>::splat(simd, coding.decode(K::HIGHEST));
    while at < bits.len() {
        let vector = match bits[at..].get(..width) {
            Some(whole) => load(simd, whole, 0),
            None => load_partial(&bits[at..], padding),
        };
        let vector = coding.encode_vector::<S>(vector);
        store::<K, S>(vector, keys, at);
        (nans, at) =
            (nans + vector.simd_gt(coding.top).to_bitmask().count_ones() as usize, at + width);
    }
    nans.saturating_sub(at - bits.len())
}

/// The keys on either side of `at` among the first `len`. That of rank `r` is the highest with no
/// more than `r` below it.
#[inline(always)]
fn neighbours<K: Key, S: Simd>(simd: S, keys: &[K], len: usize, at: Position) -> (K, K) {
    let (mut found, mut first) = ([Keys::<K, S>::splat(simd, K::LOWEST); 2], 0);
    while first < len {
        // Two counts, so that neither waits for the last addition.
        let (vector, mut below) = (load(simd, keys, first), [Counter::<K, S>::new(simd); 2]);
        for pair in keys[..len.next_multiple_of(2)].as_chunks::<2>().0 {
            for (below, &key) in below.iter_mut().zip(pair) {
                below.add(vector.simd_gt(key));
            }
        }
        let below = load(simd, below[0].lanes(), 0) + load(simd, below[1].lanes(), 0);
        for (found, rank) in found.iter_mut().zip([at.low, at.high()]) {
            let is_candidate = below.simd_le(K::from(rank as i32));
            *found = is_candidate.select(vector.max(*found), *found);
        }
        first += Keys::<K, S>::LEN;
    }
    (found[0].reduce_max(), found[1].reduce_max())
}
