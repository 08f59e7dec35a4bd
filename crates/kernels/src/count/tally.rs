//! Cuts a count into rows and parts, by shape alone, and sums the parts' tables in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quernel_queue::{Cx, Result};

use super::block::{BLOCK, Binner, Block, Buffers, STRETCH, Stages, Stream};
use super::sieve::{self, HOT, HOT_WITH_LANES, are_many_outside, hot_bin, sift};
use super::spread::{LANES, Spread};
use super::weights::{Blocks, Sum, Summand, Table};
use crate::layout::pieces;
use crate::parts::for_parts;
use crate::simd::{Level, dispatch};

/// A row this short is added straight to its result. So many roundings stay within the bound.
pub(super) const SHORT_ROW: usize = 768;
/// The values or bins that are worth a chunk of their own.
pub(super) const CHUNK: usize = 1 << 15;
/// So many are worth sharing between two threads.
const SHARED: usize = CHUNK / 2;
/// A row is added in place if it has more bins than this, and too few values for two tables.
const FEW_BINS: usize = 64;
const MAX_PARTS: usize = 64;
/// The parts' tables have at most this many bins together, unless there are only two.
const MAX_TABLE_BINS: usize = 1 << 24;
/// The bins that are summed over the tables at a time.
const MERGE: usize = 256;

/// Rows of values, each with its own totals.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub(super) binner: &'a dyn Binner,
    pub(super) rows: usize,
    /// The values in a row.
    pub(super) width: usize,
    /// The bins in a row.
    pub(super) size: usize,
}

type Visit<'a, W> = &'a mut dyn for<'b> FnMut(
    Block<'b, W>,
    (&'b mut [u32], &'b mut [u64]),
    &'b mut [u32],
) -> Result<()>;

impl Job<'_> {
    /// Writes the totals of each row to `out`.
    pub(super) fn run<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        out: &mut [W::Total],
    ) -> Result<()> {
        let has_lanes = self.width > SHORT_ROW
            && self.size <= FEW_BINS
            && Spread::new(self.size, self.width).lanes().is_some();
        let right = match (self.width, self.size) {
            _ if out.is_empty() => self.by_tables(cx, weights, out)?,
            (width @ 1..=SHORT_ROW, ..CHUNK) if self.rows > 1 || width < sieve::LEAST => {
                self.directly(cx, weights, out)?
            }
            _ if self.parts::<W>() == 1 && !has_lanes => self.in_place(cx, weights, out)?,
            _ => self.by_tables(cx, weights, out)?,
        };
        if right { Ok(()) } else { weights.recover(cx, self, out) }
    }

    /// Runs `body` on groups of rows with their results, and says whether it always gave true.
    #[inline]
    fn in_groups<T: Send>(
        self,
        cx: &Cx<'_>,
        out: &mut [T],
        body: impl Fn(Range<usize>, &mut [T]) -> Result<bool> + Sync,
    ) -> Result<bool> {
        if self.rows == 1 {
            return body(0..1, out);
        }
        let (kept, work) = (out.len() / self.rows, self.width + self.size / 4 + 4);
        let rows = part_len(self.rows.saturating_mul(work)).div_ceil(work);
        all_parts(cx, out, rows * kept, |first, out| {
            body(first / kept..(first + out.len()) / kept, out)
        })
    }

    fn directly<W: Summand>(self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<bool> {
        let (Self { width, size, .. }, level) = (self, cx.simd());
        self.in_groups(cx, out, |rows, out| {
            let (mut buffers, at_once, mut right) = (Buffers::default(), BLOCK / width, true);
            for (batch, rows) in pieces(rows, at_once).enumerate() {
                let out = &mut out[batch * at_once * size..];
                out[..rows.len() * size].fill(W::Total::default());
                let (range, Stages { work, weights: terms, .. }) =
                    (rows.start * width..rows.end * width, buffers.split());
                let bins = self.binner.bins(level, range.clone(), work)?;
                let terms = terms_of(cx, weights, range, terms);
                for (row, (bins, terms)) in bins.chunks(width).zip(terms.chunks(width)).enumerate()
                {
                    // The next row's first bin takes the values that are in none, which spares a branch.
                    let out = &mut out[row * size..];
                    right &= weights.add_few(bins, terms, out);
                    if let Some(borrowed) = out.get_mut(size) {
                        *borrowed = W::Total::default();
                    }
                }
            }
            Ok(right)
        })
    }

    /// Adds each row straight to its result. Tasks share a row by bands of bins, and each reads all of it.
    fn in_place<W: Summand>(self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<bool> {
        let Self { width, size, .. } = self;
        let bands = match (size / CHUNK.max(16 * width)).next_multiple_of(2) {
            0 if self.rows > 1 || width + size / 8 < SHARED * 3 / 4 => 1,
            bands => bands.max(2),
        };
        let add_band = |row: usize, first: usize, out: &mut [W::Total]| {
            for out in out.chunks_mut(16 * CHUNK) {
                out.fill(W::Total::default());
                cx.check()?;
            }
            let (values, band) =
                (row * width..(row + 1) * width, first as u32..(first + out.len()) as u32);
            let blocks: Blocks<'_, W> = &mut |add| {
                self.each_block(cx, weights, values.clone(), &mut |block, sifted, _| {
                    let hot = hot_bin(cx.simd(), block.slots, HOT);
                    let sum = hot.filter(|(bin, _)| band.contains(bin)).map(|(bin, count)| {
                        (bin as usize - first, weights.sum_in(cx.simd(), &block, bin, count))
                    });
                    let keep = (band.clone(), hot);
                    let is_plain = hot.is_none() && bands == 1;
                    match is_plain && !are_many_outside(cx.simd(), block.slots, size as u32) {
                        true => add(&block, None),
                        false => add(
                            &sift(cx.simd(), &block, keep, weights.source().is_some(), sifted),
                            sum,
                        ),
                    }
                    Ok(())
                })
            };
            weights.add_many(cx, width, blocks, out)
        };
        self.in_groups(cx, out, |rows, out| {
            rows.zip(out.chunks_mut(size)).try_fold(true, |right, (row, out)| {
                let len = size.div_ceil(bands).next_multiple_of(8);
                Ok(all_parts(cx, out, len, |first, out| add_band(row, first, out))? & right)
            })
        })
    }

    /// Shows `visit` each block of the values numbered `range`, with room to sift it and to spread it.
    #[inline(never)]
    fn each_block<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        range: Range<usize>,
        visit: Visit<'_, W::Total>,
    ) -> Result<()> {
        let (mut buffers, streams) = (
            Buffers::default(),
            [self.binner.stream(), weights.source().map(Stream::of).unwrap_or_default()],
        );
        let Stages { mut work, weights: terms, sifted, slots } = buffers.split();
        for (number, range) in pieces(range, BLOCK).enumerate() {
            if number % (CHUNK / BLOCK) == CHUNK / BLOCK - 1 {
                cx.check()?;
            }
            let (first, work, sifted) =
                (range.start, work.reborrow(), (&mut *sifted.0, &mut *sifted.1));
            let bins = self.binner.bins(cx.simd(), range.clone(), work)?;
            let terms = terms_of(cx, weights, range, terms);
            visit(
                Block {
                    slots: bins,
                    weights: terms,
                    in_lanes: false,
                    ahead: streams.map(|stream| stream.resumed(first, 1)),
                },
                sifted,
                slots,
            )?;
        }
        Ok(())
    }

    /// Writes the first totals of each row to `out`, and says whether they are all right.
    pub(super) fn by_tables<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        out: &mut [W::Total],
    ) -> Result<bool> {
        let kept = out.len() / self.rows.max(1);
        if kept == 0 {
            // There is nothing to write, but a bad value is still an error.
            return Self { rows: 1, width: self.rows * self.width, ..self }
                .tables(cx, weights, 0)
                .map(|_| true);
        }
        if self.parts::<W>() > 1 || kept > CHUNK {
            return out.chunks_mut(kept).enumerate().try_fold(true, |right, (row, out)| {
                Ok(merge(cx, weights, &self.tables(cx, weights, row)?, out)? & right)
            });
        }
        self.in_groups(cx, out, |rows, out| {
            rows.zip(out.chunks_mut(kept)).try_fold(true, |right, (row, out)| {
                let table = self.table(cx, weights, row * self.width..(row + 1) * self.width)?;
                Ok(store(cx.simd(), weights, &[table], 0, out) & right)
            })
        })
    }

    /// A part must repay the making and the summing of its table.
    pub(super) fn parts<W: Summand>(self) -> usize {
        let shared = if self.rows == 1 && self.width >= SHARED { 2 } else { 0 };
        let (chunks, slots) =
            (shared.max(self.width / CHUNK), Spread::new(self.size, self.width).slots());
        let repaid = if self.size > W::CACHED_BINS { 8 } else { 1 };
        let halves = (self.width / repaid / (self.size + 1)).min(2);
        let worthwhile = chunks.min(halves.max(self.width / (32 * slots)));
        let allowed = (MAX_TABLE_BINS / (self.size + 1)).clamp(2, MAX_PARTS);
        (1_usize << worthwhile.clamp(1, allowed).ilog2()).max(self.width.div_ceil(1 << 31))
    }

    /// The table of each part of a row.
    pub(super) fn tables<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        row: usize,
    ) -> Result<Vec<W::Table>> {
        let (parts, first) = (self.parts::<W>(), row * self.width);
        let len = self.width.div_ceil(parts).next_multiple_of(STRETCH);
        cx.map_chunks(parts, |part| {
            let [start, end] = [part, part + 1].map(|part| first + self.width.min(part * len));
            self.table(cx, weights, start..end)
        })
    }

    fn table<W: Summand>(self, cx: &Cx<'_>, weights: &W, range: Range<usize>) -> Result<W::Table> {
        let (level, spread) = (cx.simd(), Spread::new(self.size, range.len()));
        let (mut table, mut used_lanes) = (weights.table(cx, spread)?, false);
        let tenths = if spread.lanes().is_some() { HOT_WITH_LANES } else { HOT };
        self.each_block(cx, weights, range, &mut |mut block, sifted, slots| {
            if table.add_to_lanes(cx, &block) {
                used_lanes = true;
                return Ok(());
            }
            if let Some((bin, count)) = hot_bin(level, block.slots, tenths) {
                table.add_sum(cx, bin as usize, weights.sum_in(level, &block, bin, count))?;
                block = sift(
                    level,
                    &block,
                    (0..self.size as u32, Some((bin, count))),
                    weights.source().is_some(),
                    sifted,
                );
            }
            if let Some(slots) = spread.apply(level, block.slots, slots) {
                (block.slots, block.in_lanes, used_lanes) = (slots, true, true);
            }
            table.add(cx, &block)
        })?;
        for bin in (0..self.size).take_while(|_| used_lanes) {
            table.collapse(cx, spread.lanes_of(bin)..spread.lanes_of(bin) + LANES, bin)?;
        }
        table.finish(cx).map(|()| table)
    }
}

/// The length of the parts that `len` values or bins are shared out in.
fn part_len(len: usize) -> usize {
    if len < SHARED {
        SHARED
    } else {
        len.div_ceil(len.div_ceil(CHUNK).next_multiple_of(2)).next_multiple_of(STRETCH)
    }
}

/// As [`part_len`], for vector work.
pub(super) fn light_part_len(len: usize) -> usize {
    4 * part_len(len.div_ceil(4))
}

/// As [`for_parts`], and says whether `body` always gave true.
#[inline]
fn all_parts<T: Send>(
    cx: &Cx<'_>,
    out: &mut [T],
    len: usize,
    body: impl Fn(usize, &mut [T]) -> Result<bool> + Sync,
) -> Result<bool> {
    let right = AtomicBool::new(true);
    for_parts(cx, out, len, |first, out| {
        if !body(first, out)? {
            right.store(false, Relaxed);
        }
        Ok(())
    })?;
    Ok(right.into_inner())
}

/// The weights of the values numbered `range`. Counts have none, and get stale ones.
#[inline]
pub(super) fn terms_of<'a, W: Summand>(
    cx: &Cx<'_>,
    weights: &'a W,
    range: Range<usize>,
    buffer: &'a mut [W::Total],
) -> &'a [W::Total] {
    match weights.source() {
        Some(source) => source.flat(cx.simd(), range, buffer),
        None => &buffer[..range.len()],
    }
}

/// Writes the first totals over `tables` to `out`, and says whether they are all right.
pub(super) fn merge<W: Summand>(
    cx: &Cx<'_>,
    weights: &W,
    tables: &[W::Table],
    out: &mut [W::Total],
) -> Result<bool> {
    let len = (light_part_len(out.len() * tables.len()) / tables.len()).next_multiple_of(MERGE);
    all_parts(cx, out, len, |first, out| Ok(store(cx.simd(), weights, tables, first, out)))
}

fn store<W: Summand>(
    level: Level,
    weights: &W,
    tables: &[W::Table],
    first: usize,
    out: &mut [W::Total],
) -> bool {
    dispatch!(level, _ => store_all(*weights, tables, first, out))
}

#[inline(always)]
fn store_all<W: Summand>(
    weights: W,
    tables: &[W::Table],
    first: usize,
    out: &mut [W::Total],
) -> bool {
    let mut right = true;
    for (piece, out) in out.chunks_mut(MERGE).enumerate() {
        let sums = &mut [Sum::<W>::default(); MERGE][..out.len()];
        for table in tables {
            table.add_to(first + piece * MERGE, sums);
        }
        for (out, &sum) in out.iter_mut().zip(&*sums) {
            let total = weights.total(sum);
            (*out, right) = (total.0, right & total.1);
        }
    }
    right
}
