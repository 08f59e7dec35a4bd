//! Sorting networks: down the columns of a tile, and through eight vectors at once.
//!
//! Both are bitonic sorts in the form whose comparators all point one way, so padding at the end
//! stays there.

use std::ops::Range;

use super::key::{Key, Keys, load, store};
use crate::simd::*;

/// The most keys that [`sort_leaf`] takes at any level.
pub const LARGEST_LEAF: usize = 128;

macro_rules! compare {
    ($v:ident: $($a:literal $b:literal),*) => {$(
        ($v[$a], $v[$b]) = ($v[$a].min($v[$b]), $v[$a].max($v[$b]));
    )*};
}

#[inline(always)]
fn sort_eight<S: Simd, V: SimdBase<S>>(v: &mut [V; 8]) {
    compare!(v: 0 1, 2 3, 4 5, 6 7, 0 2, 1 3, 4 6, 5 7, 1 2, 5 6);
    merge_halves(v);
}

/// Sorts each lane, given that its two halves are sorted.
#[inline(always)]
fn merge_halves<S: Simd, V: SimdBase<S>>(v: &mut [V; 8]) {
    compare!(v: 0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6);
}

/// Sorts each lane, given that it rises and then falls, or is a rotation of one that does.
#[inline(always)]
fn merge_eight<S: Simd, V: SimdBase<S>>(v: &mut [V; 8]) {
    compare!(v: 0 4, 1 5, 2 6, 3 7, 0 2, 1 3, 4 6, 5 7, 0 1, 2 3, 4 5, 6 7);
}

/// Swaps each lane with the one whose number differs in the bits of `BITS`.
#[inline(always)]
pub fn swap_lanes<const BITS: usize, S: Simd, V: SimdBase<S>>(v: V) -> V {
    V::from_fn(
        v.token(),
        #[inline(always)]
        |lane| v[(lane ^ BITS) % V::LEN],
    )
}

/// True in the lanes whose number has `bit` set.
#[inline(always)]
pub fn lanes_with<S: Simd, V: SimdBase<S>>(simd: S, bit: usize) -> V::Mask {
    V::Mask::from_bitmask(simd, [0xaaaa, 0xcccc, 0xf0f0, 0xff00][bit.ilog2() as usize])
}

/// How many keys [`sort_leaf`] takes.
#[inline]
pub fn leaf_len<K: Key>(level: Level) -> usize {
    #[inline(always)]
    fn at<K: Key, S: Simd>(_: S) -> usize {
        8 * Keys::<K, S>::LEN
    }
    dispatch!(level, simd => at::<K, _>(simd))
}

/// Sorts exactly [`leaf_len`] keys.
#[inline(never)]
pub fn sort_leaf<K: Key>(level: Level, keys: &mut [K]) {
    dispatch!(level, simd => sort_vectors(simd, keys));
}

/// The order runs down each lane and then on to the next, so most comparators need no shuffle.
#[inline(always)]
fn sort_vectors<K: Key, S: Simd>(simd: S, keys: &mut [K]) {
    let lanes = Keys::<K, S>::LEN;
    let keys = &mut keys[..8 * lanes];
    let mut v = [load(simd, keys, 0); 8];
    for (row, v) in v.iter_mut().enumerate() {
        *v = load(simd, keys, row * lanes);
    }
    sort_eight(&mut v);
    merge_lanes::<1, S, _>(&mut v);
    if const { Keys::<K, S>::LEN > 2 } {
        merge_lanes::<3, S, _>(&mut v);
    }
    if const { Keys::<K, S>::LEN > 4 } {
        merge_lanes::<7, S, _>(&mut v);
    }
    if const { Keys::<K, S>::LEN > 8 } {
        merge_lanes::<15, S, _>(&mut v);
    }
    shuffle::transpose(&mut v, 8, 8);
    for (row, &v) in v.iter().enumerate() {
        store::<K, S>(v, keys, row * lanes);
    }
}

/// Merges the two sorted halves of each set of `LAST + 1` lanes.
#[inline(always)]
fn merge_lanes<const LAST: usize, S: Simd, V: SimdBase<S>>(v: &mut [V; 8]) {
    let upper = lanes_with::<S, V>(v[0].token(), LAST.div_ceil(2));
    for row in 0..4 {
        let mirror = swap_lanes::<LAST, S, V>(v[7 - row]);
        let (low, high) = (v[row].min(mirror), v[row].max(mirror));
        v[row] = upper.select(high, low);
        v[7 - row] = swap_lanes::<LAST, S, V>(upper.select(low, high));
    }
    if const { LAST > 7 } {
        compare_lanes::<4, S, V>(v);
    }
    if const { LAST > 3 } {
        compare_lanes::<2, S, V>(v);
    }
    if const { LAST > 1 } {
        compare_lanes::<1, S, V>(v);
    }
    merge_eight(v);
}

#[inline(always)]
fn compare_lanes<const APART: usize, S: Simd, V: SimdBase<S>>(v: &mut [V; 8]) {
    let upper = lanes_with::<S, V>(v[0].token(), APART);
    for v in v {
        let other = swap_lanes::<APART, S, V>(*v);
        *v = upper.select(v.max(other), v.min(other));
    }
}

/// The size of a tile of columns: as much as stays in the first-level cache.
pub const TILE_BYTES: usize = 32 << 10;

/// The keys that such a tile has room for.
pub const fn tile_len<K>() -> usize {
    TILE_BYTES / size_of::<K>()
}

/// Orders each column of a tile of `rows` rows, so that the rows `wanted` are as a sort leaves them.
///
/// `width` is a whole number of lines. The tile has room for one more row, which stands for all
/// padding, and is a line longer than [`tile_len`].
#[inline(never)]
pub fn sort_columns<K: Key>(
    level: Level,
    tile: &mut [K],
    rows: usize,
    width: usize,
    wanted: Range<usize>,
) {
    tile[rows * width..][..width].fill(K::HIGHEST);
    dispatch!(level, simd => sort_columns_with(simd, Columns { tile, rows, width }, wanted));
}

struct Columns<'a, K> {
    tile: &'a mut [K],
    rows: usize,
    width: usize,
}

/// What is known of each column of the eight rows in a step.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    None,
    TwoSortedHalves,
    Bitonic,
}

/// Each step takes eight rows through three layers of comparators while they are in registers.
#[inline(always)]
fn sort_columns_with<K: Key, S: Simd>(simd: S, mut columns: Columns<'_, K>, wanted: Range<usize>) {
    let rows = columns.rows;
    for first in (0..rows).step_by(8) {
        columns.step(simd, [first, first + 4], 1, Order::None);
    }
    let mut merged = 16;
    while merged / 2 < rows {
        // A merge has nothing to do where its second half is all padding.
        let end = rows.min((rows + merged / 2 - 1) & !(merged - 1));
        let (mut first, mut apart) = (0, merged / 8);
        while first < end {
            for i in 0..apart {
                let firsts = [first + i, first + 5 * apart - 1 - i];
                columns.step(simd, firsts, apart, Order::TwoSortedHalves);
            }
            first += merged;
        }
        let needed = if merged < rows { 0..end } else { wanted.clone() };
        while apart > 1 {
            apart = (apart / 8).max(1);
            first = needed.start & !(8 * apart - 1);
            while first < needed.end {
                for i in first..first + apart {
                    columns.step(simd, [i, i + 4 * apart], apart, Order::Bitonic);
                }
                first += 8 * apart;
            }
        }
        merged *= 2;
    }
}

impl<K: Key> Columns<'_, K> {
    /// Sorts the four rows from each of `firsts`, as one set.
    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, firsts: [usize; 2], apart: usize, order: Order) {
        let tile = &mut self.tile[..tile_len::<K>() + K::LINE];
        let mut starts = [0; 8];
        for (i, start) in starts.iter_mut().enumerate() {
            *start = (firsts[i / 4] + i % 4 * apart).min(self.rows) * self.width;
        }
        let mut column = 0;
        while column < self.width {
            // The remainder changes nothing, but it spares the bounds checks.
            let at = |row: usize| (starts[row] + column) % tile_len::<K>();
            let mut v = [Keys::<K, S>::splat(simd, K::HIGHEST); 8];
            for (row, v) in v.iter_mut().enumerate() {
                *v = load(simd, tile, at(row));
            }
            match order {
                Order::None => sort_eight(&mut v),
                Order::TwoSortedHalves => merge_halves(&mut v),
                Order::Bitonic => merge_eight(&mut v),
            }
            for (row, &v) in v.iter().enumerate() {
                store::<K, S>(v, tile, at(row));
            }
            column += Keys::<K, S>::LEN;
        }
    }
}
