//! Some queries, with each entry's place in the catalog.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::catalog::{Catalog, Filed};
use super::finish::Tags;
use super::fold::Entry;
use super::rows::{Side, resize};
use super::union::Columns;

/// One query of a [`Band`].
pub(super) struct Member {
    pub(super) tags: Tags<f64>,
    /// Its entries in the dense block, in the other frequent columns, and in the rare ones.
    pub(super) block: Range<usize>,
    pub(super) frequent: Range<usize>,
    pub(super) rare: Range<usize>,
    /// The largest magnitude among its entries in columns that the data lacks.
    pub(super) unmatched: f64,
}

/// The queries that pass over the catalog together.
pub(super) struct Band {
    pub(super) members: Vec<Member>,
    pub(super) entries: Vec<Entry>,
    filed: Filed,
}

impl Band {
    pub(super) fn new(columns: &Columns) -> Self {
        Self { members: Vec::new(), entries: Vec::new(), filed: Filed::new(columns) }
    }

    /// Reads `rows` of `side`.
    pub(super) fn load(
        &mut self,
        cx: &Cx<'_>,
        columns: &Columns,
        catalog: &Catalog,
        (side, rows): (&Side<'_>, &[usize]),
    ) -> Result<()> {
        let (Self { members, entries, filed }, reader) = (self, &catalog.reader);
        let (block, rare) = (reader.vocabulary.block.len() as u32, reader.vocabulary.rare as u32);
        let (used, mut end) = (reader.vocabulary.counts.len() as u32, 0);
        members.clear();
        for mut run in
            rows.chunk_by(|&row, &next| row + 1 == next).map(|run| run[0]..run[0] + run.len())
        {
            while !run.is_empty() {
                cx.check()?;
                let count = reader.read(cx.simd(), columns, (side, run.clone()), filed)?;
                run.start += count;
                resize(
                    entries,
                    entries.len().max(end + count * block as usize + filed.slots.len() + 1),
                )?;
                for (span, values, tags) in filed.rows(block as usize) {
                    let first = end;
                    for (slot, (&column, &value)) in
                        (0..).zip(reader.vocabulary.block.iter().zip(values))
                    {
                        let weight = reader.recipe.weight(columns, column);
                        entries[end] = Entry { value, weight, slot, ..Entry::default() };
                        end += 1;
                    }
                    let frequent = pick(filed, span.clone(), block..rare, (entries, end));
                    let rare = pick(filed, span.clone(), rare..used, (entries, frequent.end));
                    let mut unmatched = 0.0;
                    if catalog.peaks.is_some() {
                        let absent = filed.entries(span).filter(|&(slot, _)| slot == u32::MAX);
                        unmatched = absent.fold(0.0, |most, (_, value)| value.abs().max(most));
                        entries[rare.clone()]
                            .sort_unstable_by_key(|entry| !entry.value.abs().to_bits());
                    }
                    end = rare.end;
                    members.push(Member {
                        tags,
                        block: first..frequent.start,
                        frequent,
                        rare,
                        unmatched,
                    });
                }
            }
        }
        Ok(())
    }

    /// Points each rare entry at its first posting from `row` on.
    pub(super) fn seek(&mut self, catalog: &Catalog, row: usize) {
        for member in &self.members {
            for entry in &mut self.entries[member.rare.clone()] {
                (entry.next, entry.next_row) = catalog.seek(entry.slot, row);
            }
        }
    }
}

/// Copies the entries in `span` that have one of these `slots` to `out`, from `start`.
#[inline(always)]
fn pick(
    filed: &Filed,
    span: Range<usize>,
    slots: Range<u32>,
    (out, start): (&mut [Entry], usize),
) -> Range<usize> {
    let (weights, mut end) = (&filed.prepared.weights[span.clone()], start);
    if !slots.is_empty() {
        for ((slot, value), &weight) in filed.entries(span).zip(weights) {
            (out[end].value, out[end].weight, out[end].slot) = (value, weight, slot);
            end += usize::from(slot.wrapping_sub(slots.start) < slots.end - slots.start);
        }
    }
    start..end
}
