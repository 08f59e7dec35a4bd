//! Cuts a count into rows and parts, by shape alone, and sums the parts' tables in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quernel_queue::{Cx, Result};

use super::block::{BLOCK, Binner, Block, Buffers, STRETCH};
use super::spread::{LANES, Sent, Spread};
use super::weights::{Blocks, Summand, Table};
use crate::layout::pieces;
use crate::simd::{Level, dispatch};

/// A row this short is added straight to its result. So many roundings stay within the bound.
pub(super) const SHORT_ROW: usize = 768;
/// The values or bins that are worth a chunk of their own.
pub(super) const CHUNK: usize = 1 << 15;
/// Past this many bins, a row is zeroed in parallel.
const LONG_RESULT: usize = 4 * CHUNK;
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

impl Job<'_> {
    /// Writes the totals of each row to `out`.
    pub(super) fn run<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        out: &mut [W::Total],
    ) -> Result<()> {
        let is_short = (1..=SHORT_ROW).contains(&self.width);
        let right = match self.size {
            1..=LONG_RESULT if is_short => self.directly(cx, weights, out)?,
            size if size > 4 * self.width && !out.is_empty() => self.sparsely(cx, weights, out)?,
            _ => self.by_tables(cx, weights, out)?,
        };
        if right { Ok(()) } else { weights.recover(cx, self, out) }
    }

    /// Runs `body` on groups of rows with their results, and says whether it always gave true.
    fn in_groups<T: Send>(
        self,
        cx: &Cx<'_>,
        out: &mut [T],
        body: impl Fn(&mut Buffers, Range<usize>, &mut [T]) -> Result<bool> + Sync,
    ) -> Result<bool> {
        let (rows, right) =
            ((CHUNK / (self.width + self.size / 4 + 1)).max(1), AtomicBool::new(true));
        let groups = pieces(0..self.rows, rows).zip(out.chunks_mut(rows * (out.len() / self.rows)));
        let buffers = || Buffers::new(cx, self.rows * self.width);
        cx.for_each_with(groups, buffers, |buffers, (rows, out)| {
            if !body(buffers, rows, out)? {
                right.store(false, Relaxed);
            }
            Ok(())
        })?;
        Ok(right.into_inner())
    }

    fn directly<W: Summand>(self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<bool> {
        let (Self { width, size, .. }, level) = (self, cx.simd());
        if out.is_empty() {
            return Ok(true);
        }
        self.in_groups(cx, out, |buffers, rows, out| {
            let (at_once, mut right) = (BLOCK / width, true);
            for (rows, out) in pieces(rows, at_once).zip(out.chunks_mut(at_once * size)) {
                let (range, (work, _, terms)) =
                    (rows.start * width..rows.end * width, buffers.split());
                let bins = self.binner.bins(level, range.clone(), work)?;
                let terms = terms_of(cx, weights, range, terms);
                out.fill(W::Total::default());
                for ((bins, terms), out) in
                    bins.chunks(width).zip(terms.chunks(width)).zip(out.chunks_mut(size))
                {
                    right &= weights.add_few(bins, terms, out);
                }
            }
            Ok(right)
        })
    }

    /// For rows with far more bins than values, where a table would cost more than the count.
    fn sparsely<W: Summand>(self, cx: &Cx<'_>, weights: &W, out: &mut [W::Total]) -> Result<bool> {
        self.in_groups(cx, out, |buffers, rows, out| {
            rows.zip(out.chunks_mut(self.size)).try_fold(true, |right, (row, out)| {
                cx.for_each(out.chunks_mut(LONG_RESULT / 2), |out| {
                    out.fill(W::Total::default());
                    Ok(())
                })?;
                let blocks: Blocks<'_, W::Total> = &mut |add| {
                    pieces(row * self.width..(row + 1) * self.width, BLOCK).try_for_each(|range| {
                        let (work, _, terms) = buffers.split();
                        let bins = self.binner.bins(cx.simd(), range.clone(), work)?;
                        add(bins, terms_of(cx, weights, range, terms));
                        cx.check()
                    })
                };
                Ok(weights.add_many(cx, self.width, blocks, out)? & right)
            })
        })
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
        if self.parts() > 1 || kept > CHUNK {
            return out.chunks_mut(kept).enumerate().try_fold(true, |right, (row, out)| {
                Ok(merge(cx, weights, &self.tables(cx, weights, row)?, out)? & right)
            });
        }
        self.in_groups(cx, out, |buffers, rows, out| {
            rows.zip(out.chunks_mut(kept)).try_fold(true, |right, (row, out)| {
                let table =
                    self.table(cx, weights, buffers, row * self.width..(row + 1) * self.width)?;
                Ok(store(weights, &[table], 0, out) & right)
            })
        })
    }

    /// A part must repay the making and the summing of its table.
    fn parts(self) -> usize {
        let (chunks, slots) = (self.width / CHUNK, Spread::new(self.size, self.width).slots());
        let halves = (self.width / (self.size + 1)).min(2);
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
        let (parts, first) = (self.parts(), row * self.width);
        let len = self.width.div_ceil(parts).next_multiple_of(STRETCH);
        cx.map_chunks(parts, |part| {
            let [start, end] = [part, part + 1].map(|part| first + self.width.min(part * len));
            self.table(cx, weights, &mut Buffers::new(cx, len)?, start..end)
        })
    }

    fn table<W: Summand>(
        self,
        cx: &Cx<'_>,
        weights: &W,
        buffers: &mut Buffers,
        range: Range<usize>,
    ) -> Result<W::Table> {
        let (level, spread) = (cx.simd(), Spread::new(self.size, range.len()));
        let (mut table, mut own_lanes) = (weights.table(cx, spread)?, false);
        let lanes = |bin| spread.lanes_of(bin)..spread.lanes_of(bin) + LANES;
        let stream = self.binner.stream();
        for (number, range) in pieces(range, BLOCK).enumerate() {
            if number % (CHUNK / BLOCK) == CHUNK / BLOCK - 1 {
                cx.check()?;
            }
            let (work, slots, terms) = buffers.split();
            let bins = self.binner.bins(level, range.clone(), work)?;
            let (first, sent) = (range.start, Sent::Bins);
            let terms = terms_of(cx, weights, range, terms);
            let mut block = Block { slots: bins, weights: terms, sent, stream, first };
            if table.add_to_lanes(cx, &block) {
                own_lanes = true;
                continue;
            }
            (block.slots, block.sent) = spread.apply(level, bins, slots);
            table.add(cx, &block)?;
            match block.sent {
                Sent::Bins => {}
                Sent::OwnLanes => own_lanes = true,
                Sent::LentLanes(bin) => table.collapse(cx, lanes(0), bin as usize)?,
            }
        }
        if own_lanes {
            (0..self.size).try_for_each(|bin| table.collapse(cx, lanes(bin), bin))?;
        }
        table.finish(cx).map(|()| table)
    }
}

/// Whether a block may be added straight to its result, as a short row is.
///
/// If under a quarter of the neighbours are equal, no bin has more values than such a row.
pub(super) fn needs_no_table(level: Level, bins: &[u32]) -> bool {
    const { assert!(5 * BLOCK / 8 < SHORT_ROW) };
    bins.len() <= SHORT_ROW || {
        let mut repeats = 0;
        dispatch!(level, _ => for (bin, next) in bins.iter().zip(&bins[1..]) {
            repeats += u32::from(bin == next);
        });
        (repeats as usize) < bins.len() / 4
    }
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
    let (len, right) = ((4 * CHUNK / tables.len()).max(MERGE), AtomicBool::new(true));
    cx.for_each(out.chunks_mut(len).enumerate(), |(chunk, out)| {
        right.fetch_and(store(weights, tables, chunk * len, out), Relaxed);
        Ok(())
    })?;
    Ok(right.into_inner())
}

fn store<W: Summand>(weights: &W, tables: &[W::Table], first: usize, out: &mut [W::Total]) -> bool {
    let mut right = true;
    for (piece, out) in out.chunks_mut(MERGE).enumerate() {
        let sums = &mut [<W::Table as Table>::Sum::default(); MERGE][..out.len()];
        tables.iter().for_each(|table| table.add_to(first + piece * MERGE, sums));
        for (out, &sum) in out.iter_mut().zip(&*sums) {
            let total = weights.total(sum);
            (*out, right) = (total.0, right & total.1);
        }
    }
    right
}
