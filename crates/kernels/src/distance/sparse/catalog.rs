//! The data, arranged by column.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::chebyshev::Peaks;
use super::finish::Tags;
use super::fold::{LANES, Panels, Postings};
use super::recipe::{Prepared, Recipe};
use super::rows::{Side, resize};
use super::union::Columns;
use super::vocabulary::Vocabulary;
use crate::distance::Metric;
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

/// A row that a [`Reader`] has read.
pub(super) struct Filed {
    /// Its values in the dense block are zero here.
    pub(super) prepared: Prepared,
    /// The slot of each entry, or `u32::MAX`.
    pub(super) slots: Vec<u32>,
    /// Its value in each column of the dense block.
    pub(super) block: Vec<f64>,
}

impl Filed {
    pub(super) fn new(columns: &Columns) -> Self {
        Self { prepared: Prepared::new(columns), slots: Vec::new(), block: Vec::new() }
    }

    /// Each entry's slot and value.
    pub(super) fn entries(&self) -> impl Iterator<Item = (u32, f64)> {
        self.slots.iter().copied().zip(self.prepared.row.values.iter().copied())
    }
}

impl Reader {
    /// Reads a row into `filed`, and returns its tags.
    pub(super) fn read(
        &self,
        level: Level,
        columns: &Columns,
        (side, index): (&Side<'_>, usize),
        Filed { prepared, slots, block }: &mut Filed,
    ) -> Result<Tags<f64>> {
        side.read(level, index, &mut prepared.row)?;
        let tags = self.recipe.prepare(columns, prepared)?;
        resize(slots, prepared.row.columns.len())?;
        self.vocabulary.look_up(&prepared.row.columns, slots);
        block.clear();
        block.resize(self.vocabulary.block.len(), 0.0);
        if !block.is_empty() {
            for (&slot, value) in slots.iter().zip(&mut prepared.row.values) {
                if let Some(held) = block.get_mut(slot as usize) {
                    *held = std::mem::take(value);
                }
            }
        }
        self.recipe.tags(level, columns, prepared, tags)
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
type Posting = (u32, u32, f64);

impl Catalog {
    /// Arranges `data`, for about this many `lookups` of a column.
    pub(super) fn new(
        cx: &Cx<'_>,
        columns: &Columns,
        recipe: Recipe,
        data: &Side<'_>,
        lookups: usize,
    ) -> Result<Self> {
        let len = data.len();
        let stride = len.next_multiple_of(LANES).clamp(LANES, GROUP);
        let padded = len.next_multiple_of(stride);
        let vocabulary = Vocabulary::new(cx, (data, lookups), recipe.folds[0].as_ref(), padded)?;
        let (rare, reader) = (vocabulary.rare, Reader { recipe, vocabulary });
        let mut panels = cx.recycled::<f64>(padded.saturating_mul(rare))?;
        let mut tags = [cx.scratch(padded)?, cx.scratch(padded)?, cx.scratch(padded)?];

        let step = (CHUNK / (data.stored() / len.max(1) + 8)).max(1).next_multiple_of(stride);
        let mut parts: Vec<Vec<Posting>> = Vec::new();
        resize(&mut parts, len.div_ceil(step))?;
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
        let state = || Ok(Filed::new(columns));
        cx.for_each_with(chunks, state, |filed, (top, panels, (part, ((own, second), bars)))| {
            panels.fill(0.0);
            for (at, row) in (top..len.min(top + step)).enumerate() {
                cx.check()?;
                let tags = reader.read(cx.simd(), columns, (data, row), filed)?;
                ([own[at], second[at]], bars[at]) = (tags.own, tags.bar);
                let first = at / stride * stride * rare + at % stride;
                reserve(part, if data.is_dense() { 0 } else { filed.slots.len() })?;
                for (slot, value) in filed.entries().chain((0..).zip(filed.block.iter().copied())) {
                    if (slot as usize) < rare {
                        panels[first + slot as usize * stride] = value;
                    } else if slot != u32::MAX {
                        reserve(part, 1)?;
                        part.push((slot - rare as u32, row as u32, value));
                    }
                }
            }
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

/// Sorts entries, which come by rising row, into `lists` lists: their starts, rows and values.
fn post(
    cx: &Cx<'_>,
    lists: usize,
    parts: Vec<Vec<Posting>>,
) -> Result<(Scratch<usize>, Scratch<u32>, Scratch<f64>)> {
    let mut starts = cx.scratch::<usize>(lists + 1)?;
    let next = &mut starts[1..];
    for part in &parts {
        cx.check()?;
        part.iter().for_each(|&(list, ..)| next[list as usize] += 1);
    }
    let mut count = 0;
    for start in next.iter_mut() {
        count += std::mem::replace(start, count) + 1;
    }
    let (mut all_rows, mut all_values) = (cx.recycled(count + LANES)?, cx.recycled(count + LANES)?);
    let (rows, values) = (&mut all_rows[..], &mut all_values[..]);
    for part in parts {
        cx.check()?;
        for (list, row, value) in part {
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
