//! Counts into at most 256 bins by population counts, where those are one instruction.
//!
//! The bins' bits are transposed so that a vector holds one bit of 512 values. Which values have a
//! given low or high half of their byte is then a mask, and a bin's count is the bits that two masks
//! share. That beats one increment a value, and takes the same time on any data.

use fearless_simd::{Avx512, u32x16};

use crate::count::block::{BLOCK, Block, STRETCH};
use crate::count::spread::LANES;
use crate::simd::{Level, Simd, SimdBase, SimdInt};

type Vector = u32x16<Avx512>;

/// The values whose bits fill a vector.
const SLICE: usize = 512;
const BINS: usize = 256;

/// Adds the block to the `lanes` of `size` bins, if it can.
pub(super) fn count(level: Level, block: &Block<'_, i64>, size: usize, lanes: &mut [u32]) -> bool {
    let (Some(simd), ..=BINS, BLOCK) = (level.as_avx512(), size, block.slots.len()) else {
        return false;
    };
    simd.vectorize(
        #[inline(always)]
        || count_block(simd, block, size, lanes.as_chunks_mut().0),
    );
    true
}

#[inline(always)]
fn count_block(simd: Avx512, block: &Block<'_, i64>, size: usize, lanes: &mut [[u32; LANES]]) {
    let [first, second] = block.slots.as_chunks::<SLICE>().0 else {
        unreachable!("a block is two slices")
    };
    let mut any = Vector::splat(simd, 0);
    let ([a, b, c, d, e, f, g, h], [i, j, k, l, m, n, o, p]) =
        (planes(simd, first), planes(simd, second));
    let (lows, highs) =
        ([masks([a, b, c, d]), masks([i, j, k, l])], [masks([e, f, g, h]), masks([m, n, o, p])]);
    let rows = &mut lanes.as_chunks_mut::<16>().0[..size.div_ceil(16)];
    for (high, (&first, &second)) in highs[0].iter().zip(&highs[1]).enumerate() {
        block.fetch(high * STRETCH);
        for bins in block.slots[high * STRETCH..][..STRETCH].as_chunks().0 {
            any |= Vector::load_array_ref(simd, bins);
        }
        let Some(row) = rows.get_mut(high) else { continue };
        for (low, lanes) in row.iter_mut().enumerate() {
            let count = (lows[0][low] & first).count_ones() + (lows[1][low] & second).count_ones();
            (Vector::load_array_ref(simd, lanes) + count).store_array(lanes);
        }
    }
    // A value that 256 bins drop has the byte of bin 0.
    if any.reduce_max() >= BINS as u32 {
        let mut sum = Vector::load_array_ref(simd, &lanes[0]);
        for bins in block.slots.as_chunks().0 {
            sum -= Vector::load_array_ref(simd, bins) >> 8;
        }
        sum.store_array(&mut lanes[0]);
    }
}

/// The bits of `a` where `mask` is set, and of `b` elsewhere.
#[inline(always)]
fn blend(mask: u32, a: Vector, b: Vector) -> Vector {
    (a & mask) | (b & !mask)
}

/// Each of the low 8 bits of every bin. A bin stays in its lane.
#[inline(always)]
fn planes(simd: Avx512, bins: &[u32; SLICE]) -> [Vector; 8] {
    let mut planes = [Vector::splat(simd, 0); 8];
    for (plane, [a, b, c, d]) in planes.iter_mut().zip(bins.as_chunks().0.as_chunks().0) {
        let (a, b) = (Vector::load_array_ref(simd, a), Vector::load_array_ref(simd, b));
        let (c, d) = (Vector::load_array_ref(simd, c), Vector::load_array_ref(simd, d));
        *plane = blend(0xffff, blend(0xff, a, b << 8), blend(0xff_0000, c << 16, d << 24));
    }
    let [a, b, c, d, e, f, g, h] = planes;
    let [[a, b], [c, d], [e, f], [g, h]] = swap::<1>([[a, b], [c, d], [e, f], [g, h]], 0x5555_5555);
    let [[a, c], [b, d], [e, g], [f, h]] = swap::<2>([[a, c], [b, d], [e, g], [f, h]], 0x3333_3333);
    let [[a, e], [b, f], [c, g], [d, h]] = swap::<4>([[a, e], [b, f], [c, g], [d, h]], 0x0f0f_0f0f);
    [a, b, c, d, e, f, g, h]
}

/// One step of a bit transposition: in each pair, the first's bits outside `mask` change places
/// with the second's inside it.
#[inline(always)]
fn swap<const SHIFT: u32>(mut pairs: [[Vector; 2]; 4], mask: u32) -> [[Vector; 2]; 4] {
    for [a, b] in &mut pairs {
        (*a, *b) = (blend(mask, *a, *b << SHIFT), blend(mask, *a >> SHIFT, *b));
    }
    pairs
}

/// For each number of 4 bits, where the planes spell it.
#[inline(always)]
fn masks([a, b, c, d]: [Vector; 4]) -> [Vector; 16] {
    let (lower, upper) = ([!a & !b, a & !b, !a & b, a & b], [!c & !d, c & !d, !c & d, c & d]);
    let mut masks = [a; 16];
    for (number, mask) in masks.iter_mut().enumerate() {
        *mask = lower[number % 4] & upper[number / 4];
    }
    masks
}
