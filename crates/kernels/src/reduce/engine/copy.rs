//! The copies that make scattered or masked values look like a dense tile.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use quernel_queue::baseline_simd;

use super::block::{Plane, VECTOR};
use crate::simd::*;

/// The least and the most bytes by which memory is asked for ahead of a piece.
const AHEAD: [usize; 2] = [4 << 10, 64 << 10];

/// Fills rows of `places.end` elements from `places.start` on, from the positions `row + column`.
pub fn gather_tile(
    size: usize,
    bytes: &[u8],
    rows: &[usize],
    columns: &[usize],
    places: Range<usize>,
    out: &mut [u8],
) {
    fn gather<const N: usize>(
        bytes: &[u8],
        rows: &[usize],
        columns: &[usize],
        places: Range<usize>,
        out: &mut [u8],
    ) {
        let (data, out) = (bytes.as_chunks::<N>().0, out.as_chunks_mut::<N>().0);
        for (row, out) in rows.iter().zip(out.chunks_exact_mut(places.end)) {
            for (column, element) in columns.iter().zip(&mut out[places.start..]) {
                *element = data[row.wrapping_add(*column)];
            }
        }
    }
    let by_size = [gather::<1>, gather::<2>, gather::<4>, gather::<8>, gather::<16>];
    by_size[size.ilog2() as usize](bytes, rows, columns, places, out);
}

/// Fills rows of `pitch` bytes with pieces of lines: each one's start past the row's, and its length.
///
/// Up to [`VECTOR`] bytes after them are overwritten too, as one fixed move beats a counted one.
pub fn gather_pieces(
    bytes: &[u8],
    rows: &[usize],
    pieces: &[(usize, usize)],
    pitch: usize,
    out: &mut [u8],
) {
    fn gather<const N: usize>(
        bytes: &[u8],
        rows: &[usize],
        pieces: &[(usize, usize)],
        pitch: usize,
        out: &mut [u8],
    ) {
        let span = pieces[pieces.len() - 1].0.wrapping_sub(pieces[0].0);
        let ahead = span.clamp(AHEAD[0], AHEAD[1]);
        for (row, out) in rows.iter().zip(out.chunks_exact_mut(pitch)) {
            let mut to = 0;
            for &(start, len) in pieces {
                let from = row.wrapping_add(start);
                prefetch(baseline_simd(), bytes, from + ahead);
                match bytes[from..].first_chunk::<N>().zip(out[to..].first_chunk_mut()) {
                    Some((from, to)) if len <= N => *to = *from,
                    _ => copy_counted(&bytes[from..][..len], &mut out[to..]),
                }
                to += len;
            }
        }
    }
    // Only the first piece and the last can be short.
    let gather = match pieces[pieces.len() / 2].1 {
        ..=16 => gather::<16>,
        17..=32 => gather::<32>,
        _ => gather::<VECTOR>,
    };
    gather(bytes, rows, pieces, pitch, out);
}

/// Kept out of line, or the fixed move beside it is merged into it.
#[inline(never)]
fn copy_counted(from: &[u8], to: &mut [u8]) {
    to[..from.len()].copy_from_slice(from);
}

/// The values that a mask keeps, and what stands in for the others.
pub struct Blend<'a> {
    pub values: Plane<'a>,
    pub mask: Plane<'a>,
    pub columns: usize,
    pub gap: u64,
}

impl Blend<'_> {
    /// Fills rows of `pitch` elements of `size` bytes.
    pub fn write(&self, level: Level, size: usize, pitch: usize, out: &mut [u8]) {
        match size {
            1 => dispatch!(level, _ => self.write_as::<u8>(pitch, out)),
            2 => dispatch!(level, _ => self.write_as::<u16>(pitch, out)),
            4 => dispatch!(level, _ => self.write_as::<u32>(pitch, out)),
            _ => dispatch!(level, _ => self.write_as::<u64>(pitch, out)),
        }
    }

    #[inline(always)]
    fn write_as<T: Pod>(&self, pitch: usize, out: &mut [u8]) {
        let gap: T = pod_read_unaligned(&self.gap.to_le_bytes()[..size_of::<T>()]);
        for (row, out) in cast_slice_mut::<_, T>(out).chunks_exact_mut(pitch).enumerate() {
            let values: &[T] = cast_slice(self.values.row(row, self.columns * size_of::<T>()));
            for ((out, &value), &keep) in
                out.iter_mut().zip(values).zip(self.mask.row(row, self.columns))
            {
                *out = std::hint::select_unpredictable(keep != 0, value, gap);
            }
        }
    }
}
