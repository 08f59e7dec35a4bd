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

/// The rows of dense data that show whether it is [full](Vocabulary::is_full).
const SAMPLE: usize = 3;
/// Fewer rows than that leave most of a vector empty, so they are full only up to this width.
const WIDEST_PADDED: usize = 1 << 20;

/// Up to so many rows and columns in use, a list would cost more than a panel's column.
const FEW: (usize, usize) = (16, 1 << 14);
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
    /// Whether the data is dense and has few zeros, so that its columns all lie in panels.
    pub(super) is_full: bool,
}

impl Vocabulary {
    /// The vocabulary of the last of `samples` for `fold`. Any before it holds all the queries.
    ///
    /// A panel's column takes room for `padded` rows.
    pub(super) fn new(
        cx: &Cx<'_>,
        samples: &[Side<'_>],
        fold: &dyn Fold,
        padded: usize,
    ) -> Result<Self> {
        let (queries, data) = (&samples[..samples.len() - 1], &samples[samples.len() - 1]);
        let lookups = samples.iter().map(Side::stored).fold(0, usize::saturating_add);
        let sampled = sample(cx, data, queries.first())?;
        let is_full = sampled.is_some();
        let (cells, tallies) = match sampled {
            Some(tallies) => (Cells::Direct, tallies),
            None => tally(cx, data, lookups, 1)?,
        };
        // Few cells of a wide table are in use, and which is not to be predicted.
        let (mut in_use, mut used) = (cx.recycled(tallies.len().min(data.stored()) + 1)?, 0);
        for (cell, tally) in tallies.iter().enumerate() {
            in_use[used] = cell;
            used += usize::from(tally.rows > 0);
        }
        if data.len().max(used) > LIMIT {
            let cause = format!("a sparse call takes at most {LIMIT} rows, and columns in use");
            return Err(Fault::Shape.of("data", cause));
        }
        let least = match is_full || padded <= FEW.0 && used <= FEW.1 {
            true => 1,
            false => padded.div_ceil(FREQUENT[usize::from(!fold.is_short())]).max(2),
        };
        let is_frequent = |cell: &usize| tallies[*cell].rows as usize >= least;
        let (in_use, mut frequent) = (in_use[..used].iter().copied(), Vec::new());
        reserve(&mut frequent, in_use.clone().filter(is_frequent).count())?;
        frequent.extend(in_use.clone().filter(is_frequent));

        let usual = data.len().div_ceil(2).max(if is_full { 1 } else { 2 });
        let is_usual = |cell: &usize| fold.has_own() && tallies[*cell].rows as usize >= usual;
        // Large values are the ones that cancel the rest away.
        let mut peaks = Vec::new();
        reserve(&mut peaks, frequent.len())?;
        let rank = |cell: usize| (!tallies[cell].peak, cells.column(cell), cell);
        peaks.extend(frequent.iter().copied().filter(is_usual).map(rank));
        let block = peaks.len().min(BLOCK[usize::from(data.is_dense())]);
        if block > 0 {
            let last = *peaks.select_nth_unstable(block - 1).1;
            frequent.retain(|cell| !is_usual(cell) || rank(*cell) > last);
            frequent.splice(..0, peaks[..block].iter().map(|peak| peak.2));
        }
        let (in_block, others) = frequent.split_at_mut(block);
        for part in [in_block, others] {
            part.sort_unstable_by_key(|&cell| cells.column(cell));
        }

        let (mut slots, mut counts) = (cx.recycled(tallies.len())?, cx.recycled(used)?);
        slots.fill(u32::MAX);
        let rare = in_use.filter(|cell| !is_frequent(cell));
        for (slot, cell) in frequent.iter().copied().chain(rare).enumerate() {
            (slots[cell], counts[slot]) = (slot as u32, tallies[cell].rows);
        }
        let block = frequent[..block].iter().map(|&cell| cells.column(cell)).collect();
        Ok(Self { cells, slots, counts, block, rare: frequent.len(), is_full })
    }

    /// The slot of every column, if it [is full](Self::is_full).
    pub(super) fn slots(&self) -> &[u32] {
        &self.slots
    }

    /// Sets each of `slots` to that of its column, or to `u32::MAX` if the data has no such entry.
    pub(super) fn look_up(&self, columns: &[usize], slots: &mut [u32]) {
        let all = &self.slots[..];
        slots.iter_mut().zip(columns).for_each(|(slot, &at)| *slot = all[self.cells.find(at)]);
    }
}

/// Tallies that give every row every column, if `data` is dense and a few rows have few zeros.
///
/// They leave out the columns that few `queries` lack.
fn sample(
    cx: &Cx<'_>,
    data: &Side<'_>,
    queries: Option<&Side<'_>>,
) -> Result<Option<Scratch<Tally>>> {
    let (len, width) = (data.len(), data.width());
    if !data.is_dense() || data.stored() == 0 || len < SAMPLE && width > WIDEST_PADDED {
        return Ok(None);
    }
    let step = len.div_ceil(SAMPLE);
    let (_, mut tallies) = tally(cx, data, width, step)?;
    let held: usize = tallies.iter().map(|tally| tally.rows as usize).sum();
    if 4 * held < len.div_ceil(step) * width {
        return Ok(None);
    }
    let queries = queries.filter(|queries| queries.stored() / 8 < width);
    let asked = queries.map(|queries| tally(cx, queries, width, 1)).transpose()?;
    for (column, tally) in tallies.iter_mut().enumerate() {
        let is_asked = asked.as_ref().is_none_or(|(_, asked)| asked[column].rows > 0);
        tally.rows = len.min(LIMIT) as u32 * u32::from(is_asked);
    }
    Ok(Some(tallies))
}

/// Tallies one row in each `step`.
fn tally(
    cx: &Cx<'_>,
    data: &Side<'_>,
    lookups: usize,
    step: usize,
) -> Result<(Cells, Scratch<Tally>)> {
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
    for index in (0..data.len().min(LIMIT)).step_by(step) {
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
