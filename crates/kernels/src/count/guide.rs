//! Ranks among uneven edges, from a table of cells that are mostly too narrow for three of them.

use quernel_queue::{Cx, Result, Scratch};

use super::keys::Key;
use super::tally::CHUNK;
use crate::simd::{Float, Level, dispatch};

/// The thresholds that a value is compared with, unless its cell has more.
const PROBES: usize = 2;
const CELLS_PER_THRESHOLD: usize = 4;
/// Marks such a cell. No rank has this bit, as a guide is for fewer thresholds.
const CROWDED: u32 = 1 << 31;

pub(super) struct Guide<F> {
    scale: Scale<F>,
    /// For each cell, and one after the last, a rank that none of its values is below.
    ranks: Scratch<u32>,
}

/// Cells that widen with the distance from the origin, the more so the smaller the `offset` is.
#[derive(Clone, Copy)]
struct Scale<F> {
    origin: F,
    factor: F,
    offset: f32,
    shift: u32,
}

impl<F: Float> Scale<F> {
    /// The leading bits of a positive float are in its order, and stand for its logarithm.
    #[inline(always)]
    fn cell<K: Key>(&self, key: K) -> u32 {
        let distance = ((key.cast::<F>() - self.origin) * self.factor).cast::<f32>();
        let distance = if distance > 0.0 { distance } else { 0.0 };
        let distance = if distance < 1.0 { distance } else { 1.0 };
        ((distance + self.offset).to_bits() - self.offset.to_bits()) >> self.shift
    }

    #[inline(always)]
    fn cells<K: Key>(self, values: &[K], cells: &mut [u32]) {
        for (cell, &value) in cells.iter_mut().zip(values) {
            *cell = self.cell(value);
        }
    }
}

impl<F: Float> Guide<F> {
    /// For more than [`PROBES`] thresholds. It gives none if most of them would be crowded.
    pub fn new<K: Key>(cx: &Cx<'_>, thresholds: &[K]) -> Result<Option<Self>> {
        let len = thresholds.len();
        let mut finite = thresholds.iter().map(|key| key.cast::<F>()).filter(|key| key.is_finite());
        let (Some(origin), Some(last)) = (finite.next(), finite.next_back()) else {
            return Ok(None);
        };
        let factor = (last - origin).recip();
        if !factor.is_normal() || len >= CROWDED as usize {
            return Ok(None);
        }
        // Edges that grow by a factor have their middle at the root of where they begin.
        let middle = ((thresholds[len / 2].cast::<F>() - origin) * factor).cast::<f32>();
        let offset = (4.0 * middle * middle).clamp(f32::MIN_POSITIVE, 1.0);
        let span = (1.0 + offset).to_bits() - offset.to_bits();
        let wanted = (CELLS_PER_THRESHOLD * len.min(1 << 19)) as u32;
        let scale = Scale { origin, factor, offset, shift: (span / wanted).max(1).ilog2() };

        // The thresholds in each cell are counted, and then summed from the first.
        let mut ranks = cx.scratch::<u32>((span >> scale.shift) as usize + 2)?;
        for thresholds in thresholds.chunks(CHUNK) {
            cx.check()?;
            thresholds.iter().for_each(|&threshold| ranks[scale.cell(threshold) as usize] += 1);
        }
        let (mut before, mut crowded, highest) = (0, 0, (len - PROBES) as u32);
        for ranks in ranks.chunks_mut(4 * CHUNK) {
            cx.check()?;
            for rank in ranks {
                let count = std::mem::replace(rank, highest.min(before));
                if count > PROBES as u32 {
                    (*rank, crowded) = (*rank | CROWDED, crowded + count as usize);
                }
                before += count;
            }
        }
        Ok((crowded <= len / 2).then_some(Self { scale, ranks }))
    }

    pub fn rank<K: Key>(&self, level: Level, thresholds: &[K], values: &[K], ranks: &mut [u32]) {
        dispatch!(level, _ => self.scale.cells(values, ranks));
        let table = &self.ranks[..];
        for (rank, value) in ranks.iter_mut().zip(values) {
            let least = table[*rank as usize];
            *rank = match thresholds.get(least as usize..least as usize + PROBES) {
                Some(probes) => {
                    least + probes.iter().map(|probe| u32::from(value >= probe)).sum::<u32>()
                }
                None => among_crowd(&table[*rank as usize..], thresholds, *value),
            };
        }
    }
}

/// The rank of a value in the first of `cells`.
#[cold]
fn among_crowd<K: Key>(cells: &[u32], thresholds: &[K], value: K) -> u32 {
    let [least, next] = [cells[0], cells[1]].map(|rank| (rank & !CROWDED) as usize);
    (least + thresholds[least..next + PROBES].partition_point(|&threshold| value >= threshold))
        as u32
}
