//! Quantiles of long lanes, whose keys are found a digit at a time.
//!
//! A search is for one quantile of one lane. It follows two neighbouring ranks, and for each has a
//! cursor: the leading digits of its key, and its rank among the keys that share them. A pass counts
//! those keys by their next digit, in one table for both ranks until they part.

use cubecl::prelude::*;
use quernel_queue::Result;

use super::keys::{Key, between, ranked, use_keys_of};
use crate::access::{GROUP, Operand, Steps, UNITS, Walk};
use crate::number::is_nan;
use crate::reduce::{Job, Source};
use crate::{Item, Session, Tensor, with_client};

/// The bits in a digit, for lanes that are short and long beside the table that they need.
const NARROW_DIGIT: u32 = 8;
const WIDE_DIGIT: u32 = 11;
const LONG_LANE: usize = 1 << 16;

/// The terms that a unit loads at once, and the counts that it sums.
const BATCH: u32 = 8;

/// The most terms of one cube, and the most counts of one launch.
const MAX_SPAN: usize = 1 << 20;
const MAX_COUNTS: usize = 1 << 24;

/// The cubes that a processor runs at once.
const CUBES_PER_PROCESSOR: usize = 6;

/// The searches of one launch, which are numbered by quantile and then by lane.
#[derive(CubeType, CubeLaunch)]
struct Searches {
    first: u32,
    count: u32,
    lanes: u32,
    /// From a search's number to its entry in the table of places.
    entries: Walk,
    places: Array<u64>,
    /// For each search and rank, the leading digits and the rank among them.
    cursors: Array<u64>,
    /// For each search, whether its lane has a NaN.
    spoiled: Array<u32>,
}

#[cube]
impl Searches {
    fn place(&self, search: u32, #[comptime] part: u32) -> u64 {
        self.places[(self.entries.position(self.first + search) + part) as usize]
    }

    /// The digits that are known of the key of the low (0) or high (1) rank.
    fn prefix(&self, search: u32, side: u32, known: u64) -> u64 {
        self.cursors[(4 * search + 2 * side) as usize] & known
    }
}

/// The bits of a key that earlier passes fixed, and the digit below them.
#[derive(CubeType, CubeLaunch)]
struct Digit {
    known: u64,
    shift: u32,
    mask: u32,
}

#[cube(launch)]
#[allow(clippy::too_many_arguments)]
fn count_digits(
    source: &Source,
    searches: &mut Searches,
    tables: &mut Array<Atomic<u32>>,
    digit: &Digit,
    terms: u32,
    span: u32,
    #[comptime] bins: u32,
) {
    let form = comptime![source.elements.form];
    let width = comptime![if form.grouped { GROUP } else { 1 }];
    use_keys_of(form.item);
    let counts = SharedMemory::<Atomic<u32>>::new(2 * bins as usize);
    let search = CUBE_POS as u32 % searches.count;
    let start = CUBE_POS as u32 / searches.count * span;
    let end = min(start + span, terms);
    let known = Key::cast_from(digit.known);
    let low = Key::cast_from(searches.prefix(search, 0u32, digit.known));
    let high = Key::cast_from(searches.prefix(search, 1u32, digit.known));
    let used = select(low == high, bins, 2 * bins);
    for bin in range_stepped(UNIT_POS, used, UNITS) {
        counts[bin as usize].store(0u32);
    }
    sync_cube();
    let base = source.lanes.position((searches.first + search) % searches.lanes);
    let mut has_nan = false;
    for first in range_stepped(start + UNIT_POS * width, end, UNITS * BATCH) {
        let mut runs = Sequence::<Sequence<u64>>::new();
        #[unroll]
        for step in 0..BATCH / width {
            runs.push(source.elements.run(
                &source.terms,
                base,
                first + step * UNITS * width,
                width,
            ));
        }
        #[unroll]
        for place in 0..BATCH {
            let bits = runs.index((place / width) as usize)[(place % width) as usize];
            let is_inside = first + (place / width * UNITS * width + place % width) < end;
            let key = ranked(bits, form.item);
            let bin = u32::cast_from(key >> Key::cast_from(digit.shift)) & digit.mask;
            has_nan = has_nan || (is_inside && is_nan(bits, form.item));
            if is_inside && ((key & known) == low || (key & known) == high) {
                counts[(bin + select((key & known) == low, 0u32, bins)) as usize].fetch_add(1u32);
            }
        }
    }
    if has_nan {
        searches.spoiled[search as usize] = 1;
    }
    sync_cube();
    for bin in range_stepped(UNIT_POS, used, UNITS) {
        let count = counts[bin as usize].load();
        if count != 0 {
            tables[(2 * bins * search + bin) as usize].fetch_add(count);
        }
    }
}

/// Moves each cursor into the bin that holds its rank, and clears the tables. A cube has one search.
#[cube(launch)]
fn follow_ranks(
    searches: &mut Searches,
    tables: &mut Array<u32>,
    digit: &Digit,
    #[comptime] bins: u32,
) {
    let units = bins / BATCH;
    let mut sums = SharedMemory::<u32>::new(2 * units as usize);
    let search = CUBE_POS as u32;
    let is_real = search < searches.count;
    let is_parted =
        searches.prefix(search, 0u32, digit.known) != searches.prefix(search, 1u32, digit.known);
    let mut counts = Sequence::<u32>::new();
    let mut cursors = Sequence::<(u64, u32)>::new();
    #[unroll]
    for side in 0..2u32 {
        let table = (2 * search + select(is_parted, side, 0u32)) * bins;
        let mut sum = 0u32;
        #[unroll]
        for place in 0..BATCH {
            let count = tables[(table + UNIT_POS * BATCH + place) as usize];
            counts.push(count);
            sum += count;
        }
        sums[(side * units + UNIT_POS) as usize] = sum;
        let wanted = searches.place(search, 0u32)
            + select(searches.place(search, 1u32) != 0, side as u64, 0u64);
        let rank = select(
            digit.known == 0,
            wanted,
            searches.cursors[(4 * search + 2 * side + 1) as usize],
        );
        cursors.push((searches.prefix(search, side, digit.known), u32::cast_from(rank)));
    }
    sync_cube();
    sync_storage();
    if is_real {
        #[unroll]
        for side in 0..2u32 {
            let (prefix, rank) = cursors[side as usize];
            let mut below = 0u32;
            for unit in 0..UNIT_POS {
                below += sums[(side * units + unit) as usize];
            }
            #[unroll]
            for place in 0..BATCH {
                let bin = UNIT_POS * BATCH + place;
                let count = counts[(side * BATCH + place) as usize];
                if rank >= below && rank - below < count {
                    let cursor = (4 * search + 2 * side) as usize;
                    searches.cursors[cursor] =
                        prefix | (u64::cast_from(bin) << u64::cast_from(digit.shift));
                    searches.cursors[cursor + 1] = u64::cast_from(rank - below);
                }
                below += count;
                tables[((2 * search + side) * bins + bin) as usize] = 0;
            }
        }
    }
}

#[cube(launch)]
fn store_found(
    searches: &Searches,
    out: &mut Operand,
    #[comptime] item: Item,
    #[comptime] skip_nan: bool,
) {
    let result = comptime![out.elements.form.item];
    let search = ABSOLUTE_POS as u32;
    if search < searches.count {
        let is_spoiled = searches.spoiled[search as usize] != 0 && !skip_nan;
        let fraction = select(is_spoiled, Item::F64.nan(), searches.place(search, 1u32));
        let low = searches.prefix(search, 0u32, item.mask());
        let high = searches.prefix(search, 1u32, item.mask());
        out.set(searches.first + search, between(low, high, fraction, item, result));
    }
}

impl Session<'_> {
    /// With `skip_nan`, `places` has a row for each lane in row-major order, and otherwise one row.
    pub(super) fn search_lanes(
        &self,
        job: &Job<'_>,
        skip_nan: bool,
        places: &Tensor,
        out: &Tensor,
        results: &Steps,
    ) -> Result<()> {
        let (source, lanes, quantiles) = (&job.sources[0], job.lanes(), places.shape()[1]);
        let item = source.tensor.item();
        let width = if job.terms >= LONG_LANE { WIDE_DIGIT } else { NARROW_DIGIT };
        let (bins, row) = (1_u32 << width, if skip_nan { 2 * quantiles as isize } else { 0 });
        let rows = job.kept.iter().map(|&(len, stride)| (len, stride * row));
        let entries = Steps::new(rows.chain([(quantiles, 2)]), 0);
        let batch = (MAX_COUNTS / (2 * bins as usize)).min(lanes * quantiles);
        let tables = self.zeros(Item::U32, &[batch, 2, bins as usize])?;
        let cursors = self.recycled(Item::U64, &[batch, 2, 2])?;
        for first in (0..lanes * quantiles).step_by(batch) {
            if first > 0 {
                self.check()?;
            }
            let count = batch.min(lanes * quantiles - first);
            let spoiled = self.zeros(Item::U32, &[count])?;
            let parts = (self.abilities().processors * CUBES_PER_PROCESSOR / count).max(1);
            let span = job.terms.div_ceil(parts).clamp(4 * bins as usize, MAX_SPAN);
            let span = span.next_multiple_of((UNITS * BATCH) as usize);
            with_client!(self, client => {
                let searches = || {
                    let [first, count, lanes] = [first, count, lanes].map(|number| number as u32);
                    SearchesLaunch::new(first, count, lanes, entries.walk(), places.arg(), cursors.arg(), spoiled.arg())
                };
                for passed in (0..item.bits()).step_by(width as usize) {
                    let shift = (item.bits() - passed).saturating_sub(width);
                    let unknown = item.mask() >> passed;
                    let digit = || DigitLaunch::new(item.mask() ^ unknown, shift, (unknown >> shift) as u32);
                    let (cubes, units) = self.units(count * job.terms.div_ceil(span) * UNITS as usize);
                    let (source, terms) = (source.source(true), job.terms as u32);
                    count_digits::launch(client, cubes, units, source, searches(), tables.arg(), digit(), terms, span as u32, bins);
                    let units = CubeDim::new_1d(bins / BATCH);
                    follow_ranks::launch(client, self.cubes(count), units, searches(), tables.arg(), digit(), bins);
                }
                let (cubes, units) = self.units(count);
                store_found::launch(client, cubes, units, searches(), out.operand(results), item, skip_nan);
            });
        }
        Ok(())
    }
}
