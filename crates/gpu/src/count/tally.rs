//! The kernel that enters values in bins, by integer atomics.
//!
//! A cube that has one row to itself keeps the first bins in shared memory, and adds them at the end.

use cubecl::prelude::*;
use quernel_kernels::reduce::Axes;
use quernel_queue::Result;

use super::weights::{LIMBS, fixed, peak_of};
use crate::access::{GROUP, UNITS};
use crate::number::is_negative;
use crate::reduce::{Job, Source};
use crate::{Item, Session, Tensor, with_client};

/// What the greatest value is reported as if one is negative. Any other is reported as less.
pub(super) const NEGATIVE: u32 = u32::MAX;

/// The most words of shared memory, which leaves a processor room for several cubes.
const CACHE_WORDS: usize = 8000;

/// Up to this many times the bins that all of a processor's shared memory holds, one cube of
/// [`LARGE_UNITS`] takes all of it.
const MOST_CACHES: usize = 4;
const LARGE_UNITS: usize = 1024;

/// The most values of one cube.
const MAX_SPAN: usize = 1 << 21;

/// The cubes that a processor runs at once.
const CUBES_PER_PROCESSOR: usize = 6;

/// What a bin holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Entry {
    Count,
    Peak,
    Sum,
}

impl Entry {
    fn words(self) -> u32 {
        if self == Self::Sum { LIMBS } else { 1 }
    }

    /// The values that a unit loads at once.
    fn batch(self) -> u32 {
        if self == Self::Count { 2 * GROUP } else { GROUP }
    }
}

/// Enters 128 bits in a bin of `table`, or else of `cache`. Only a sum has more than 32.
#[cube]
fn enter(
    table: &Array<Atomic<u32>>,
    cache: &SharedMemory<Atomic<u32>>,
    bin: u32,
    halves: (u64, u64),
    #[comptime] entry: Entry,
    #[comptime] cached: bool,
) {
    let mut carry = 0u64;
    #[unroll]
    for limb in 0..entry.words() {
        let half = if limb < 2 { halves.1 } else { halves.0 };
        let due = ((half >> (limb % 2 * 32) as u64) & u32::MAX as u64) + carry;
        let amount = u32::cast_from(due);
        carry = due >> 32;
        if amount != 0 {
            let index = (bin * entry.words() + limb) as usize;
            if entry == Entry::Peak {
                let _ = if cached {
                    cache[index].fetch_max(amount)
                } else {
                    table[index].fetch_max(amount)
                };
            } else {
                let old = if cached {
                    cache[index].fetch_add(amount)
                } else {
                    table[index].fetch_add(amount)
                };
                carry += u64::cast_from(old > !amount);
            }
        }
    }
}

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    rows: u32,
    width: u32,
    bins: u32,
    cached: u32,
    /// The units that share a row, and the values of it that they have.
    along: u32,
    span: u32,
}

/// The sources are the values and any weights. Values past the last bin are dropped.
#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn tally_values(
    sources: &Sequence<Source>,
    peaks: &Array<u32>,
    table: &mut Array<Atomic<u32>>,
    greatest: &mut Array<Atomic<u32>>,
    sizes: &Sizes,
    #[comptime] entry: Entry,
    #[comptime] cache_words: u32,
) {
    let count = sources.len().comptime();
    let values = sources.index(0usize);
    let weights = sources.index(count - 1);
    let form = comptime![values.elements.form];
    let weight_item = comptime![weights.elements.form.item];
    let width = comptime![if form.grouped { GROUP } else { 1 }];
    // Its last word is the greatest value.
    let cache = SharedMemory::<Atomic<u32>>::new(cache_words as usize + 1);
    for word in range_stepped(UNIT_POS, sizes.cached * entry.words(), CUBE_DIM) {
        cache[word as usize].store(0u32);
    }
    if UNIT_POS == 0 {
        cache[cache_words as usize].store(0u32);
    }
    sync_cube();

    let across = CUBE_DIM / sizes.along;
    let tiles = sizes.rows.div_ceil(across);
    let row = CUBE_POS as u32 % tiles * across + UNIT_POS / sizes.along;
    let start = CUBE_POS as u32 / tiles * sizes.span;
    let end = select(row < sizes.rows, min(start + sizes.span, sizes.width), 0u32);
    let (base, first_bin) = (values.lanes.position(row), row * sizes.bins);
    let mut highest = 0u32;
    // Repeats of a value that is not cached are entered together, as they would queue for its bin.
    let mut repeated = 0u32;
    let mut repeats = 0u32;
    for first in
        range_stepped(start + UNIT_POS % sizes.along * width, end, sizes.along * entry.batch())
    {
        let mut runs = Sequence::<Sequence<u64>>::new();
        let mut weight_runs = Sequence::<Sequence<u64>>::new();
        #[unroll]
        for step in 0..entry.batch() / width {
            let index = first + step * sizes.along * width;
            let run = values.elements.run(&values.terms, base, index, width);
            runs.push(run.clone());
            weight_runs.push(if count == 1 {
                run
            } else {
                weights.elements.run(&weights.terms, weights.lanes.position(row), index, width)
            });
        }
        #[unroll]
        for place in 0..entry.batch() {
            let index = first + place / width * width * sizes.along + place % width;
            let bits = runs.index((place / width) as usize)[(place % width) as usize];
            let size = u32::cast_from(min(bits, NEGATIVE as u64 - 1));
            let bin = select(is_negative(bits, form.item), NEGATIVE, size);
            highest = max(highest, select(index < end, bin, 0u32));
            if index < end && bin < sizes.bins {
                let weight = weight_runs.index((place / width) as usize)[(place % width) as usize];
                let halves = match entry {
                    Entry::Count => (0u64.runtime(), 1u64.runtime()),
                    Entry::Peak => (0u64.runtime(), u64::cast_from(peak_of(weight, weight_item))),
                    Entry::Sum => fixed(weight, peaks[(first_bin + bin) as usize], weight_item),
                };
                if bin < sizes.cached {
                    enter(table, &cache, bin, halves, entry, true);
                } else if entry == Entry::Count {
                    if bin != repeated && repeats != 0 {
                        table[(first_bin + repeated) as usize].fetch_add(repeats);
                        repeats = 0;
                    }
                    repeated = bin;
                    repeats += 1;
                } else {
                    enter(table, &cache, first_bin + bin, halves, entry, false);
                }
            }
        }
    }
    if repeats != 0 {
        table[(first_bin + repeated) as usize].fetch_add(repeats);
    }
    cache[cache_words as usize].fetch_max(highest);
    sync_cube();

    for bin in range_stepped(UNIT_POS, sizes.cached, CUBE_DIM) {
        let mut halves = Array::<u64>::new(2usize);
        halves[0] = 0u64;
        halves[1] = 0u64;
        #[unroll]
        for limb in 0..entry.words() {
            let word = u64::cast_from(cache[(bin * entry.words() + limb) as usize].load());
            halves[limb as usize / 2] =
                halves[limb as usize / 2] | (word << (limb % 2 * 32) as u64);
        }
        enter(table, &cache, first_bin + bin, (halves[1], halves[0]), entry, false);
    }
    if UNIT_POS == 0 {
        greatest[0].fetch_max(cache[cache_words as usize].load());
    }
}

/// Values in rows, with any weights in their shape.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub values: &'a Tensor,
    pub weights: Option<&'a Tensor>,
    pub bins: usize,
}

impl Session<'_> {
    /// The bins that can be counted without leaving shared memory.
    pub(super) fn cache_words(&self) -> usize {
        CACHE_WORDS.min(self.abilities().shared_bytes / size_of::<u32>() - 1)
    }

    /// A table of each row's bins, and the greatest value. A sum of floats needs their `peaks`.
    pub(super) fn tally(
        &self,
        rows: Rows<'_>,
        entry: Entry,
        peaks: Option<&Tensor>,
    ) -> Result<(Tensor, Tensor)> {
        let tensors: Vec<_> = [rows.values].into_iter().chain(rows.weights).collect();
        let job = Job::new(&tensors, Axes::new(&[-1], rows.values.shape().len())?, false);
        let (count, width, words) = (job.lanes(), job.terms, entry.words() as usize);
        let table = self.zeros(Item::U32, &[count, rows.bins, words])?;
        let greatest = self.zeros(Item::U32, &[])?;
        if rows.values.is_empty() {
            return Ok((table, greatest));
        }
        let all_words = self.abilities().shared_bytes / size_of::<u32>() - 1;
        let is_large = (self.cache_words() + 1..=all_words * MOST_CACHES)
            .contains(&(rows.bins * words))
            && all_words >= 2 * CACHE_WORDS
            && width >= all_words;
        let (units, cache_words, cubes_at_once) = match is_large {
            true => (LARGE_UNITS, all_words, 1),
            false => (UNITS as usize, self.cache_words(), CUBES_PER_PROCESSOR),
        };
        let cached = rows.bins.min(cache_words / words);
        let is_cached = width >= units.max(cached * words / 4);
        let along = if is_cached {
            units
        } else {
            width.div_ceil(2 * GROUP as usize).next_power_of_two().min(units)
        };
        let tiles = count.div_ceil(units / along);
        let parts = (self.abilities().processors * cubes_at_once / tiles).max(1);
        let span = width
            .div_ceil(parts)
            .clamp(cache_words, MAX_SPAN)
            .next_multiple_of(units * 2 * GROUP as usize);
        let (cubes, units) =
            (self.cubes(tiles * width.div_ceil(span)), CubeDim::new_1d(units as u32));
        let [count, width, bins, cached, along, span] =
            [count, width, rows.bins, cached * usize::from(is_cached), along, span]
                .map(|size| size as u32);
        with_client!(self, client => {
            let grouped = job.sources[0].is_grouped();
            let sources = job.sources.iter().map(|lanes| lanes.source(grouped)).collect();
            let (peaks, sizes) = (peaks.unwrap_or(rows.values).arg(), SizesLaunch::new(count, width, bins, cached, along, span));
            tally_values::launch(client, cubes, units, sources, peaks, table.arg(), greatest.arg(), sizes, entry, cache_words as u32)
        });
        Ok((table, greatest))
    }
}
