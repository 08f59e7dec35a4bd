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
        let mut end = 0;
        members.clear();
        for &row in rows {
            cx.check()?;
            let tags = reader.read(cx.simd(), columns, (side, row), filed)?;
            resize(entries, entries.len().max(end + block as usize + filed.slots.len() + 1))?;
            let first = end;
            for (slot, (&column, &value)) in
                (0..).zip(reader.vocabulary.block.iter().zip(&filed.block))
            {
                let weight = reader.recipe.weight(columns, column);
                entries[end] = Entry { value, weight, slot, ..Entry::default() };
                end += 1;
            }
            let [frequent, rare] = [block..rare, rare..u32::MAX].map(|slots| {
                let start = end;
                for ((slot, value), &weight) in filed.entries().zip(&filed.prepared.weights) {
                    entries[end] = Entry { value, weight, slot, ..Entry::default() };
                    end += usize::from(slots.contains(&slot));
                }
                start..end
            });
            let mut unmatched = 0.0;
            if catalog.peaks.is_some() {
                let absent = filed.entries().filter(|&(slot, _)| slot == u32::MAX);
                unmatched = absent.fold(0.0, |most, (_, value)| value.abs().max(most));
                entries[rare.clone()].sort_unstable_by_key(|entry| !entry.value.abs().to_bits());
            }
            members.push(Member { tags, block: first..frequent.start, frequent, rare, unmatched });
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
