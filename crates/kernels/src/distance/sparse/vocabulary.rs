//! The columns that the data uses, numbered by how they are stored.

use std::hash::{BuildHasher, RandomState};

use bytemuck::{Pod, Zeroable};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Fault, Result, Scratch};

use super::fold::Fold;
use super::rows::{Row, Side};
use crate::distance::search::seeker::reserve;

/// Rows and slots are numbered in 32 bits, with room for padding and for the end of a list.
const LIMIT: usize = (1 << 32) - (1 << 16);
/// The most columns in the dense block of sparse data, and of dense data.
///
/// Every pair pays for all of them, and queries against dense data may have far fewer entries.
const BLOCK: [usize; 2] = [256, 16];

/// A column is frequent from one row in this many: for a short term, and for a long one.
const FREQUENT: [usize; 2] = [8, 3];

/// Finds the cell of a column in a table whose size follows the entries.
enum Cells {
    /// The rows are narrow enough for each column to have its own.
    Direct,
    /// Open addressing. A cell holds its column plus one, or zero.
    Hashed { keys: Scratch<usize>, seed: u64 },
}

impl Cells {
    #[inline]
    fn find(&self, column: usize) -> usize {
        let Self::Hashed { keys, seed } = self else { return column };
        let product = u128::from(column as u64 ^ seed) * 0x9e37_79b9_7f4a_7c15;
        let mut cell = (product >> 64) as usize ^ product as usize;
        loop {
            cell &= keys.len() - 1;
            if keys[cell] == 0 || keys[cell] == column + 1 {
                return cell;
            }
            cell += 1;
        }
    }

    fn column(&self, cell: usize) -> usize {
        if let Self::Hashed { keys, .. } = self { keys[cell] - 1 } else { cell }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    rows: u32,
    /// The high half of the largest magnitude's bits, which sort as it does.
    peak: u32,
}

impl Tally {
    #[inline]
    fn add(&mut self, value: f64) {
        self.rows += 1;
        self.peak = self.peak.max((value.abs().to_bits() >> 32) as u32);
    }
}

/// Gives each column in use a slot: first the dense block's, then frequent ones, then rare ones.
///
/// Within each of the first two kinds, slots rise with the columns.
pub(super) struct Vocabulary {
    cells: Cells,
    /// Each cell's slot, or `u32::MAX`.
    slots: Scratch<u32>,
    /// How many rows hold each slot.
    pub(super) counts: Scratch<u32>,
    /// The columns of the dense block, where differences are taken directly and cannot cancel.
    pub(super) block: Vec<usize>,
    /// The first rare slot. Those before it lie in panels.
    pub(super) rare: usize,
}

impl Vocabulary {
    /// The vocabulary of `data` for `fold`, where a panel's column takes room for `padded` rows.
    pub(super) fn new(
        cx: &Cx<'_>,
        (data, lookups): (&Side<'_>, usize),
        fold: &dyn Fold,
        padded: usize,
    ) -> Result<Self> {
        let (cells, tallies) = tally(cx, data, lookups)?;
        let used = tallies.iter().filter(|tally| tally.rows > 0).count();
        if data.len().max(used) > LIMIT {
            let cause = format!("a sparse call takes at most {LIMIT} rows, and columns in use");
            return Err(Fault::Shape.of("data", cause));
        }
        let least = padded.div_ceil(FREQUENT[usize::from(!fold.is_short())]).max(2);
        let is_frequent = |cell: &usize| tallies[*cell].rows as usize >= least;
        let mut frequent = Vec::new();
        reserve(&mut frequent, (0..tallies.len()).filter(is_frequent).count())?;
        frequent.extend((0..tallies.len()).filter(is_frequent));

        let is_usual =
            |cell: &usize| fold.has_own() && 2 * tallies[*cell].rows as usize >= data.len();
        let block = frequent
            .iter()
            .copied()
            .filter(is_usual)
            .count()
            .min(BLOCK[usize::from(data.is_dense())]);
        if block > 0 {
            // Large values are the ones that cancel the rest away.
            frequent.select_nth_unstable_by_key(block - 1, |cell| {
                (!is_usual(cell), !tallies[*cell].peak, cells.column(*cell))
            });
        }
        let (in_block, others) = frequent.split_at_mut(block);
        for part in [in_block, others] {
            part.sort_unstable_by_key(|&cell| cells.column(cell));
        }

        let (mut slots, mut counts) = (cx.recycled(tallies.len())?, cx.recycled(used)?);
        slots.fill(u32::MAX);
        let rare = (0..tallies.len()).filter(|cell| tallies[*cell].rows > 0 && !is_frequent(cell));
        for (slot, cell) in frequent.iter().copied().chain(rare).enumerate() {
            (slots[cell], counts[slot]) = (slot as u32, tallies[cell].rows);
        }
        let block = frequent[..block].iter().map(|&cell| cells.column(cell)).collect();
        Ok(Self { cells, slots, counts, block, rare: frequent.len() })
    }

    /// Sets each of `slots` to that of its column, or to `u32::MAX` if the data has no such entry.
    pub(super) fn look_up(&self, columns: &[usize], slots: &mut [u32]) {
        let all = &self.slots[..];
        slots.iter_mut().zip(columns).for_each(|(slot, &at)| *slot = all[self.cells.find(at)]);
    }
}

fn tally(cx: &Cx<'_>, data: &Side<'_>, lookups: usize) -> Result<(Cells, Scratch<Tally>)> {
    let hashed = data.stored().saturating_mul(2).next_power_of_two();
    let (mut cells, len) = match data.width() <= lookups.max(2 * hashed + 1024) {
        true => (Cells::Direct, data.width()),
        false => {
            let seed = RandomState::new().hash_one(0);
            (Cells::Hashed { keys: cx.scratch(hashed)?, seed }, hashed)
        }
    };
    let (mut memory, mut row) = (cx.scratch::<Tally>(len)?, Row::default());
    let tallies = &mut memory[..];
    for index in 0..data.len().min(LIMIT) {
        cx.check()?;
        data.read(cx.simd(), index, &mut row)?;
        if matches!(cells, Cells::Direct) && row.values.len() == len {
            tallies.iter_mut().zip(&row.values).for_each(|(tally, &value)| tally.add(value));
            continue;
        }
        for (&column, &value) in row.columns.iter().zip(&row.values) {
            let cell = cells.find(column);
            if let Cells::Hashed { keys, .. } = &mut cells {
                keys[cell] = column + 1;
            }
            tallies[cell].add(value);
        }
    }
    Ok((cells, memory))
}
