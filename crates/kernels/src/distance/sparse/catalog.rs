//! The data, arranged by column.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::chebyshev::Peaks;
use super::finish::Tags;
use super::fold::{LANES, Panels, Postings};
use super::recipe::{Prepared, Recipe, spans};
use super::rows::{Row, Side, resize};
use super::union::Columns;
use super::vocabulary::Vocabulary;
use crate::distance::Metric;
use crate::distance::points::Exact;
use crate::distance::search::seeker::reserve;
use crate::pair::GROUP;
use crate::simd::Level;

/// The entries that one thread files at a time.
const CHUNK: usize = 1 << 14;

/// How a row of either side is read: its preparation, and the data's slots.
pub(super) struct Reader {
    pub(super) recipe: Recipe,
    pub(super) vocabulary: Vocabulary,
}

/// Some rows that a [`Reader`] has read.
pub(super) struct Filed {
    /// Their values in the dense block are zero here.
    pub(super) prepared: Prepared,
    /// The slot of each entry, or `u32::MAX`.
    pub(super) slots: Vec<u32>,
    /// Each row's value in each column of the dense block.
    pub(super) block: Vec<f64>,
}

impl Filed {
    pub(super) fn new(columns: &Columns) -> Self {
        Self { prepared: Prepared::new(columns), slots: Vec::new(), block: Vec::new() }
    }

    /// The slot and value of each entry in `span`.
    #[inline]
    pub(super) fn entries(&self, span: Range<usize>) -> impl Iterator<Item = (u32, f64)> {
        let values = &self.prepared.rows.values[span.clone()];
        self.slots[span].iter().copied().zip(values.iter().copied())
    }

    /// Each row's entries, values in a dense block of so many `columns`, and tags.
    #[inline]
    pub(super) fn rows(
        &self,
        columns: usize,
    ) -> impl Iterator<Item = (Range<usize>, &[f64], Tags<f64>)> {
        let rows = spans(&self.prepared.ends).zip(&self.prepared.tags).enumerate();
        rows.map(move |(at, (span, &tags))| (span, &self.block[at * columns..][..columns], tags))
    }
}

impl Reader {
    /// Reads the first of `rows` into `filed`, and more if they are short. Returns how many.
    pub(super) fn read(
        &self,
        level: Level,
        columns: &Columns,
        (side, rows): (&Side<'_>, Range<usize>),
        Filed { prepared, slots, block }: &mut Filed,
    ) -> Result<usize> {
        side.read_some(level, rows, (&mut prepared.rows, &mut prepared.ends))?;
        self.recipe.prepare(columns, prepared, false)?;
        resize(slots, prepared.rows.columns.len())?;
        self.vocabulary.look_up(&prepared.rows.columns, slots);
        let (count, width) = (prepared.ends.len(), self.vocabulary.block.len());
        block.clear();
        block.resize(count * width, 0.0);
        for (span, block) in spans(&prepared.ends).zip(block.chunks_exact_mut(width.max(1))) {
            for (&slot, value) in slots[span.clone()].iter().zip(&mut prepared.rows.values[span]) {
                if let Some(held) = block.get_mut(slot as usize) {
                    *held = std::mem::take(value);
                }
            }
        }
        self.recipe.tag(level, columns, prepared).map(|()| count)
    }

    /// Reads a row of [full](Vocabulary::is_full) data, with its zeros and its dense block.
    fn read_full(
        &self,
        level: Level,
        columns: &Columns,
        (data, index): (&Exact<'_>, usize),
        Filed { prepared, block, .. }: &mut Filed,
    ) -> Result<Tags<f64>> {
        let (Row { columns: all, values, .. }, width) = (&mut prepared.rows, data.table.width());
        reserve(all, width - all.len())?;
        all.extend(all.len()..width);
        resize(values, width)?;
        data.table.read(level, index, values);
        prepared.ends.resize(1, width);
        self.recipe.prepare(columns, prepared, true)?;
        block.clear();
        let values = &mut prepared.rows.values;
        block.extend(self.vocabulary.block.iter().map(|&at| std::mem::take(&mut values[at])));
        self.recipe.tag(level, columns, prepared)?;
        let held = self.vocabulary.block.iter().zip(&*block);
        held.for_each(|(&at, &value)| prepared.rows.values[at] = value);
        Ok(prepared.tags[0])
    }
}

/// The data's frequent columns in panels, its rare ones as postings, and each row's tags.
pub(super) struct Catalog {
    pub(super) reader: Reader,
    /// The rows in a panel.
    pub(super) stride: usize,
    panels: Scratch<f64>,
    /// Where each rare slot's postings start, and the last one's end.
    starts: Scratch<usize>,
    rows: Scratch<u32>,
    values: Scratch<f64>,
    /// Each row's two own sums, and its bar.
    tags: [Scratch<f64>; 3],
    pub(super) peaks: Option<Peaks>,
}

/// A rare entry on its way to its postings: its slot, row and value.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Posting(u32, u32, f64);

impl Catalog {
    /// Arranges the last of `samples`. Any before it holds all the queries.
    pub(super) fn new(
        cx: &Cx<'_>,
        columns: &Columns,
        recipe: Recipe,
        samples: &[Side<'_>],
    ) -> Result<Self> {
        let data = &samples[samples.len() - 1];
        let len = data.len();
        let stride = len.next_multiple_of(LANES).clamp(LANES, GROUP);
        let padded = len.next_multiple_of(stride);
        let vocabulary = Vocabulary::new(cx, samples, recipe.folds[0].as_ref(), padded)?;
        // Several panels let several threads fill them.
        let stride = if vocabulary.is_full && stride < GROUP { LANES } else { stride };
        let (rare, reader) = (vocabulary.rare, Reader { recipe, vocabulary });
        let mut panels = cx.recycled::<f64>(padded.saturating_mul(rare))?;
        let mut tags = [cx.scratch(padded)?, cx.scratch(padded)?, cx.scratch(padded)?];

        let step = (CHUNK / (data.stored() / len.max(1) + 8)).max(1).next_multiple_of(stride);
        let mut parts = Vec::new();
        reserve(&mut parts, len.div_ceil(step))?;
        parts.resize_with(len.div_ceil(step), || None);
        let [own, second, bars] = tags.each_mut().map(|tags| tags.chunks_mut(step));
        let mut left = &mut panels[..];
        let chunks =
            parts.iter_mut().zip(own.zip(second).zip(bars)).enumerate().map(|(number, chunk)| {
                (
                    number * step,
                    left.split_off_mut(..chunk.1.1.len() * rare).unwrap_or_default(),
                    chunk,
                )
            });
        let state = || Ok((Filed::new(columns), <[Vec<f64>; LANES]>::default(), Vec::new()));
        cx.for_each_with(chunks, state, |(filed, lanes, part), (top, panels, (kept, tags))| {
            let ((own, second), bars) = tags;
            if let (Side::Dense(data), true) = (data, reader.vocabulary.is_full) {
                // A vector's worth of rows goes in at once, so that each line is written once.
                for at in (0..bars.len()).step_by(LANES) {
                    for (at, lane) in (at..).zip(lanes.iter_mut()) {
                        cx.check()?;
                        if top + at < len {
                            let tags =
                                reader.read_full(cx.simd(), columns, (data, top + at), filed)?;
                            ([own[at], second[at]], bars[at]) = (tags.own, tags.bar);
                            std::mem::swap(lane, &mut filed.prepared.rows.values);
                        }
                    }
                    let first = at / stride * stride * rare + at % stride;
                    let panel = panels.get_mut(first..).unwrap_or_default();
                    let count = len.saturating_sub(top + at).min(LANES);
                    interleave(&lanes[..count], reader.vocabulary.slots(), (panel, stride));
                }
                return Ok(());
            }
            panels.fill(0.0);
            let (mut row, end) = (top, len.min(top + step));
            while row < end {
                cx.check()?;
                reader.read(cx.simd(), columns, (data, row..end), filed)?;
                reserve(part, filed.slots.len())?;
                for (span, block, tags) in filed.rows(reader.vocabulary.block.len()) {
                    let at = row - top;
                    ([own[at], second[at]], bars[at]) = (tags.own, tags.bar);
                    let first = at / stride * stride * rare + at % stride;
                    filed.entries(span).chain((0..).zip(block.iter().copied())).for_each(
                        |(slot, value)| {
                            if (slot as usize) < rare {
                                panels[first + slot as usize * stride] = value;
                            } else if slot != u32::MAX {
                                part.push(Posting(slot - rare as u32, row as u32, value));
                            }
                        },
                    );
                    row += 1;
                }
            }
            // The pool's memory is not faulted in anew by every call.
            kept.insert(cx.recycled(part.len())?).copy_from_slice(part);
            part.clear();
            Ok(())
        })?;

        let (starts, rows, values) = post(cx, reader.vocabulary.counts.len() - rare, parts)?;
        let is_chebyshev = columns.formula.metric == Metric::Chebyshev;
        let peaks = is_chebyshev.then(|| Peaks::new(cx, columns, &reader, data)).transpose()?;
        Ok(Self { reader, stride, panels, starts, rows, values, tags, peaks })
    }

    /// The panels of `rows`, whose ends are multiples of the stride, to be read at the slots `busy`.
    pub(super) fn panels(&self, rows: Range<usize>, busy: Range<usize>) -> Panels<'_> {
        let (slots, stride) = (self.reader.vocabulary.rare, self.stride);
        let ahead = (8 * stride * busy.start, 8 * stride * busy.end);
        Panels { values: &self.panels[rows.start * slots..rows.end * slots], stride, slots, ahead }
    }

    pub(super) fn postings(&self) -> Postings<'_> {
        Postings { rows: &self.rows, values: &self.values }
    }

    /// Where the first posting of a rare `slot` from `row` on lies, and its row.
    #[inline]
    pub(super) fn seek(&self, slot: u32, row: usize) -> (usize, u32) {
        let list = slot as usize - self.reader.vocabulary.rare;
        let mut at = self.starts[list];
        if row > 0 {
            at +=
                self.rows[at..self.starts[list + 1]].partition_point(|&held| (held as usize) < row);
        }
        (at, self.rows[at])
    }

    pub(super) fn tags(&self, rows: Range<usize>) -> Tags<&[f64]> {
        let [own, second, bar] = self.tags.each_ref().map(|tags| &tags[rows.clone()]);
        Tags { own: [own, second], bar }
    }
}

/// Writes each column of up to [`LANES`] `rows` to its slot in `panel`, padded with zeros.
fn interleave(rows: &[Vec<f64>], slots: &[u32], (panel, stride): (&mut [f64], usize)) {
    let full =
        <&[_; LANES]>::try_from(rows).map(|rows| rows.each_ref().map(|row| &row[..slots.len()]));
    for (column, &slot) in slots.iter().enumerate().filter(|(_, slot)| **slot != u32::MAX) {
        let cells = &mut panel[slot as usize * stride..][..LANES];
        if let Ok(rows) = &full {
            cells.copy_from_slice(&rows.map(|row| row[column]));
        } else {
            cells.fill(0.0);
            cells.iter_mut().zip(rows).for_each(|(cell, row)| *cell = row[column]);
        }
    }
}

/// Sorts entries, which come by rising row, into `lists` lists: their starts, rows and values.
fn post(
    cx: &Cx<'_>,
    lists: usize,
    parts: Vec<Option<Scratch<Posting>>>,
) -> Result<(Scratch<usize>, Scratch<u32>, Scratch<f64>)> {
    let mut starts = cx.scratch::<usize>(lists + 1)?;
    let next = &mut starts[1..];
    for part in parts.iter().flatten() {
        cx.check()?;
        part.iter().for_each(|&Posting(list, ..)| next[list as usize] += 1);
    }
    let mut count = 0;
    for start in next.iter_mut() {
        count += std::mem::replace(start, count) + 1;
    }
    let (mut all_rows, mut all_values) = (cx.recycled(count + LANES)?, cx.recycled(count + LANES)?);
    let (rows, values) = (&mut all_rows[..], &mut all_values[..]);
    for part in parts.into_iter().flatten() {
        cx.check()?;
        for &Posting(list, row, value) in part.iter() {
            let at = &mut next[list as usize];
            (rows[*at], values[*at]) = (row, value);
            *at += 1;
        }
    }
    for end in next {
        (rows[*end], values[*end]) = (u32::MAX, 0.0);
        *end += 1;
    }
    values[count..].fill(0.0);
    Ok((starts, all_rows, all_values))
}
