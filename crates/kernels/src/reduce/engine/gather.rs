//! The copies that make scattered values a dense tile.

use super::block::VECTOR;
use super::transpose::ShortRows;
use crate::map::strided::{Side, copy_plane};
use crate::simd::*;

/// The least and the most bytes by which memory is asked for ahead of a piece.
const AHEAD: [usize; 2] = [4 << 10, 256 << 10];

/// The rows that are filled together, so that they stay in the first-level cache.
const BAND: usize = 128;

/// Fills rows of `pitch` elements of `size` bytes from the positions `row + column`, one by one.
pub fn gather_tile(
    size: usize,
    bytes: &[u8],
    rows: &[usize],
    columns: &[usize],
    pitch: usize,
    out: &mut [u8],
) {
    fn gather<const N: usize>(
        bytes: &[u8],
        rows: &[usize],
        columns: &[usize],
        pitch: usize,
        out: &mut [u8],
    ) {
        let (data, out) = (bytes.as_chunks::<N>().0, out.as_chunks_mut::<N>().0);
        for (number, row) in rows.iter().enumerate() {
            for (column, element) in columns.iter().zip(&mut out[number * pitch..]) {
                *element = data[row.wrapping_add(*column)];
            }
        }
    }
    let by_size = [gather::<1>, gather::<2>, gather::<4>, gather::<8>, gather::<16>];
    by_size[size.ilog2() as usize](bytes, rows, columns, pitch, out);
}

/// Evenly spaced pieces of `len` elements that lie end to end. `start` and `step` count elements too.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub start: usize,
    pub count: usize,
    pub step: isize,
    pub len: usize,
}

/// A part of a tile: `height` rows, `down` elements apart, that each hold the same pieces.
#[derive(Clone, Copy)]
pub struct Patch<'a> {
    pub bytes: &'a [u8],
    /// The bytes in an element.
    pub size: usize,
    pub pieces: Pieces,
    pub height: usize,
    pub down: isize,
}

/// A number of moves, and the bytes from one to the next in the input and in the tile.
#[derive(Clone, Copy)]
struct Moves {
    count: usize,
    from: usize,
    to: usize,
}

impl Patch<'_> {
    /// Whether its rows follow each other in memory, and shuffles can pull them apart.
    pub fn transposes(&self) -> bool {
        let Pieces { count, step, len, .. } = self.pieces;
        let fits = matches!(len * self.size, 1 | 2 | 4 | 8);
        fits && self.down == len as isize && self.height > 1 && step > 0 && count >= 4
    }

    /// Whether it stays within rows of `pitch` bytes that it has to itself.
    pub fn fits(&self, pitch: usize) -> bool {
        let unit = self.pieces.len * self.size;
        unit == self.size || unit.is_power_of_two() && unit >= 8 && pitch.is_multiple_of(VECTOR)
    }

    /// Fills the start of each row of `pitch` bytes.
    ///
    /// Up to [`VECTOR`] bytes after that are overwritten too, as one fixed move beats a counted one.
    pub fn write(mut self, level: Level, mut out: &mut [u8], pitch: usize) {
        let Self { bytes, size, pieces: Pieces { start, count, step, len }, height, down } = self;
        let unit = len * size;
        if self.transposes() {
            let (bytes, step) = (&bytes[start * size..], step as usize * size);
            let done = ShortRows { bytes, size: unit, count, len: height, step }
                .transpose(level, out, pitch);
            if done == count {
                return;
            }
            self.pieces.start += done * self.pieces.step as usize;
            (self.pieces.count, out) = (count - done, &mut out[done * unit..]);
        }
        let Pieces { start, count, .. } = self.pieces;
        let mut plane = |start: usize, place: usize, step: isize, columns: usize| {
            let to = Side { memory: &mut *out, start: place, steps: [(pitch / size) as isize, 1] };
            copy_plane(
                level,
                size,
                [height, columns],
                Side { memory: bytes, start, steps: [down, step] },
                to,
            );
        };
        if len == 1 {
            return plane(start, 0, step, count);
        }
        if unit > VECTOR || step < 0 || down < 0 {
            let first = |piece: usize| start.wrapping_add_signed(piece as isize * step);
            return (0..count).for_each(|piece| plane(first(piece), piece * len, 1, len));
        }
        match unit {
            ..=8 => self.move_pieces::<8>(level, out, pitch),
            9..=16 => self.move_pieces::<16>(level, out, pitch),
            17..=32 => self.move_pieces::<32>(level, out, pitch),
            _ => self.move_pieces::<VECTOR>(level, out, pitch),
        }
    }

    /// Moves `N` bytes for each piece, in the order of memory unless that makes for short loops.
    fn move_pieces<const N: usize>(&self, level: Level, out: &mut [u8], pitch: usize) {
        let Self { bytes, size, pieces, height, down } = *self;
        let along =
            Moves { count: pieces.count, from: pieces.step as usize * size, to: pieces.len * size };
        let rows = Moves { count: height, from: down as usize * size, to: pitch };
        let by_rows = match along.count.min(rows.count) {
            ..8 => along.count > rows.count,
            _ => along.from < rows.from,
        };
        // The next tile follows this one's pieces, unless its rows reach further.
        let span = along.from.saturating_mul(along.count);
        let ahead = if span <= AHEAD[1] { span.max(AHEAD[0]) } else { AHEAD[0] };
        for top in (0..height).step_by(BAND) {
            let rows = Moves { count: BAND.min(height - top), ..rows };
            let from = pieces.start * size + top * rows.from;
            let (order, out) =
                (if by_rows { [rows, along] } else { [along, rows] }, &mut out[top * pitch..]);
            dispatch!(level, simd => move_all::<_, N>(simd, (bytes, from), order, [along.to, ahead], out));
        }
    }
}

#[inline(always)]
fn move_all<S: Simd, const N: usize>(
    simd: S,
    (bytes, first): (&[u8], usize),
    [outer, inner]: [Moves; 2],
    [unit, ahead]: [usize; 2],
    out: &mut [u8],
) {
    for number in 0..outer.count {
        let (mut from, mut to) = (first + number * outer.from, number * outer.to);
        for _ in 0..inner.count {
            prefetch(simd, bytes, from + ahead);
            match bytes[from..].first_chunk::<N>().zip(out[to..].first_chunk_mut()) {
                Some((from, to)) => *to = *from,
                None => copy_counted(bytes, from, &mut out[to..], unit),
            }
            (from, to) = (from + inner.from, to + inner.to);
        }
    }
}

/// Kept out of line, or the fixed move beside it is merged into it.
#[cold]
#[inline(never)]
fn copy_counted(bytes: &[u8], from: usize, to: &mut [u8], len: usize) {
    to[..len].copy_from_slice(&bytes[from..][..len]);
}
