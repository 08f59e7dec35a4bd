//! Takes values out of a block with vector code, so that the scalar loop never sees them.
//!
//! Those of a *hot* bin, which holds much of the block, are summed apart. Those outside a task's
//! *band* of bins are left to another.

use std::ops::Range;

use bytemuck::cast_slice;

use super::block::{Block, STRETCH};
use crate::Element;
use crate::simd::*;

/// Stands for no hot bin. A bin has fewer than 32 bits.
const NONE: u32 = u32::MAX;
/// Fewer values than this are not worth sifting.
pub(super) const LEAST: usize = 2 * STRETCH;
/// The tenths of a block that make a bin hot, and those that do if it has lanes.
pub(super) const HOT: usize = 3;
pub(super) const HOT_WITH_LANES: usize = 7;
/// So many of [`LEAST`] values in no bin are worth sifting out.
const MANY_OUTSIDE: u32 = 4;
/// The values that a hot bin is guessed from.
const SAMPLES: usize = 8;

/// A bin that holds at least so many `tenths` of `bins`, and how many of them.
#[inline]
pub(super) fn hot_bin(level: Level, bins: &[u32], tenths: usize) -> Option<(u32, usize)> {
    if bins.len() < LEAST {
        return None;
    }
    let (hot, count) = dispatch!(level, _ => most_sampled(bins, tenths * SAMPLES / 10))?;
    (10 * count >= tenths * bins.len()).then_some((hot, count))
}

/// Whether so many of `bins` are `none` that a branch for each would be slower than sifting.
#[inline]
pub(super) fn are_many_outside(level: Level, bins: &[u32], none: u32) -> bool {
    let sample = &bins[..bins.len().min(LEAST)];
    bins.len() >= LEAST && dispatch!(level, _ => occurrences(sample, none)) >= MANY_OUTSIDE
}

/// The commonest of some samples, if `least` of them have it, and how many of all `bins` do.
#[inline(always)]
fn most_sampled(bins: &[u32], least: usize) -> Option<(u32, usize)> {
    // An odd step keeps clear of most periods.
    let (mut samples, step) = ([0; SAMPLES], (bins.len() / SAMPLES) | 1);
    for (i, sample) in samples.iter_mut().enumerate() {
        *sample = bins[i * step];
    }
    let mut best = 0;
    for sample in samples {
        best = best.max(u64::from(occurrences(&samples, sample)) << 32 | u64::from(sample));
    }
    if best >> 32 < least as u64 {
        return None;
    }
    Some((best as u32, occurrences(bins, best as u32) as usize))
}

#[inline(always)]
fn occurrences(bins: &[u32], wanted: u32) -> u32 {
    let mut count = 0;
    for &bin in bins {
        count += u32::from(bin == wanted);
    }
    count
}

/// The values of `block` in `band` and not in the `hot` bin, with their bins counted from its start.
///
/// Unless they are `weighted`, their weights are stale.
pub(super) fn sift<'a, W: Element>(
    level: Level,
    block: &Block<'a, W>,
    (band, hot): (Range<u32>, Option<(u32, usize)>),
    weighted: bool,
    (bins, weights): (&'a mut [u32], &'a mut [u64]),
) -> Block<'a, W> {
    let (&Block { slots, in_lanes, ahead, .. }, (hot, count)) = (block, hot.unwrap_or((NONE, 0)));
    // Whichever loop takes longer does the fetching.
    let is_brief = 4 * count > 3 * slots.len();
    let at_pace = |pace| ahead.map(|stream| stream.resumed(0, pace));
    let from = Block {
        slots,
        weights: cast_slice(block.weights),
        in_lanes,
        ahead: at_pace(is_brief.into()),
    };
    let len = sift_bits(level, &from, (band, hot), weighted, (bins, weights));
    let pace = if is_brief { 0 } else { (slots.len() / STRETCH).div_ceil((len / STRETCH).max(1)) };
    Block {
        slots: &bins[..len],
        weights: cast_slice(&weights[..len]),
        in_lanes,
        ahead: at_pace(pace),
    }
}

#[inline(never)]
fn sift_bits(
    level: Level,
    block: &Block<'_, u64>,
    keep: (Range<u32>, u32),
    weighted: bool,
    kept: (&mut [u32], &mut [u64]),
) -> usize {
    dispatch!(level, simd => sift_with(simd, block, keep, weighted, kept))
}

#[inline(always)]
fn sift_with<S: Simd>(
    simd: S,
    block: &Block<'_, u64>,
    (band, hot): (Range<u32>, u32),
    weighted: bool,
    (bins, weights): (&mut [u32], &mut [u64]),
) -> usize {
    let (lanes, half, width, mut len) = (S::u32s::LEN, S::u64s::LEN, band.end - band.start, 0);
    let (stretches, rest) = block.slots.as_chunks::<STRETCH>();
    let (terms, rest_terms) = block.weights.as_chunks::<STRETCH>();
    for (number, (stretch, terms)) in stretches.iter().zip(terms).enumerate() {
        block.fetch(number * STRETCH);
        for (vector, terms) in stretch.chunks_exact(lanes).zip(terms.chunks_exact(lanes)) {
            let vector = S::u32s::from_slice(simd, vector);
            let stays = (vector - band.start).simd_lt(width) & vector.simd_ne(hot);
            (vector - band.start).compress(stays).store_slice(&mut bins[len..][..lanes]);
            let (bits, mut at) = (stays.to_bitmask(), len);
            for part in (0..2).filter(|_| weighted) {
                let bits = bits >> (part * half) & ((1 << half) - 1);
                let terms = S::u64s::from_slice(simd, &terms[part * half..][..half]);
                terms
                    .compress(S::mask64s::from_bitmask(simd, bits))
                    .store_slice(&mut weights[at..][..half]);
                at += bits.count_ones() as usize;
            }
            len += bits.count_ones() as usize;
        }
    }
    for (&bin, &term) in rest.iter().zip(rest_terms) {
        (bins[len], weights[len]) = (bin.wrapping_sub(band.start), term);
        len += usize::from(band.contains(&bin) & (bin != hot));
    }
    len
}
