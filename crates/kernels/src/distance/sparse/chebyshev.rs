//! The largest entries that two rows do not share.
//!
//! A maximum cannot be corrected as a sum can. So the fold covers the shared columns, and each
//! row's entries are then walked from the largest down to the first that the other row lacks.

use quernel_queue::{Cx, Result, Scratch};

use super::band::Member;
use super::catalog::{Catalog, Filed, Reader};
use super::finish::DOUBT;
use super::fold::Entry;
use super::rows::{Side, resize};
use super::union::Columns;

/// The most entries that are kept of a row. A pair that shares them all is taken carefully.
const DEPTH: usize = 32;
/// The rows that one thread ranks at a time.
const BAND: usize = 64;

/// Each row's largest magnitudes in falling order, and their slots. Rank by rank, then by row.
pub(super) struct Peaks {
    depth: usize,
    sizes: Scratch<f64>,
    slots: Scratch<u32>,
}

impl Peaks {
    pub(super) fn new(
        cx: &Cx<'_>,
        columns: &Columns,
        reader: &Reader,
        data: &Side<'_>,
    ) -> Result<Self> {
        let depth = (2 * data.stored() / data.len().max(1) + 4).min(DEPTH);
        let len = data.len().next_multiple_of(BAND) * depth;
        let (mut sizes, mut slots) = (cx.scratch::<f64>(len)?, cx.scratch::<u32>(len)?);
        let bands = sizes.chunks_mut(BAND * depth).zip(slots.chunks_mut(BAND * depth)).enumerate();
        let state = || Ok((Filed::new(columns), Vec::new()));
        cx.for_each_with(bands, state, |(filed, ranked), (number, (sizes, slots))| {
            for (at, row) in (number * BAND..data.len()).take(BAND).enumerate() {
                cx.check()?;
                reader.read(cx.simd(), columns, (data, row..row + 1), filed)?;
                resize(ranked, filed.slots.len())?;
                for (key, (slot, value)) in
                    ranked.iter_mut().zip(filed.entries(0..filed.slots.len()))
                {
                    *key = (!value.abs().to_bits(), slot);
                }
                if ranked.len() > depth {
                    ranked.select_nth_unstable(depth);
                    ranked.truncate(depth);
                }
                ranked.sort_unstable();
                for (rank, &(bits, slot)) in ranked.iter().enumerate() {
                    (sizes[rank * BAND + at], slots[rank * BAND + at]) =
                        (f64::from_bits(!bits), slot);
                }
            }
            Ok(())
        })?;
        Ok(Self { depth, sizes, slots })
    }

    /// Raises each of a query's distances to the rows from `left` by the unshared entries.
    ///
    /// `held` has a zero for each slot. Says whether any distance became a [`DOUBT`].
    pub(super) fn raise(
        &self,
        catalog: &Catalog,
        (member, entries): (&Member, &[Entry]),
        held: &mut [u8],
        (left, line): (usize, &mut [f64]),
    ) -> bool {
        // Panels store zeros, so the fold has seen the query's frequent entries, shared or not.
        let (all, rare) =
            (&entries[member.frequent.start..member.rare.end], &entries[member.rare.clone()]);
        all.iter().for_each(|entry| held[entry.slot as usize] = 1);
        let (postings, sizes, slots) = (catalog.postings().rows, &self.sizes[..], &self.slots[..]);
        let mut next = rare.first().map(|top| catalog.seek(top.slot, left).0);
        let (top, mut doubted) = (rare.first().map_or(0.0, |top| top.value.abs()), false);
        for (row, distance) in (left..).zip(line) {
            let mut own = top;
            if let Some(at) = next.as_mut().filter(|at| postings[**at] as usize == row) {
                *at += 1;
                let is_unshared = |entry: &&Entry| catalog.seek(entry.slot, row).1 as usize != row;
                own = rare[1..].iter().find(is_unshared).map_or(0.0, |entry| entry.value.abs());
            }
            if *distance == DOUBT {
                continue;
            }
            let least = distance.max(own).max(member.unmatched);
            let mut ranks =
                (row / BAND * BAND * self.depth + row % BAND..).step_by(BAND).take(self.depth);
            let ends = |&at: &usize| {
                (sizes[at] <= least) | held.get(slots[at] as usize).is_none_or(|&is| is == 0)
            };
            *distance = ranks.find(ends).map_or(DOUBT, |at| least.max(sizes[at]));
            doubted |= *distance == DOUBT;
        }
        all.iter().for_each(|entry| held[entry.slot as usize] = 0);
        doubted
    }
}
