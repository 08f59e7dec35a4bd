//! The k least values in each row of a matrix, with ties to the lowest index and NaN last.
//!
//! A cube streams through a row, and keeps in shared memory whatever beats the k-th best so far.
//! Now and then it sorts those, which lowers that limit. The order is total, so the result does not
//! depend on the order in which units add to the list.

use cubecl::prelude::*;
use quernel_kernels::distance::{Formula, Metric};
use quernel_queue::{Fault, Result};

use crate::pair::float::{Precision, Real, from_words, high, is_double, is_nan, is_zero, low};
use crate::pair::groups::UNITS;
use crate::pair::rows::Table;
use crate::{Item, Session, Tensor, with_client};

/// The values that a cube reads between two looks at its list, and the most that a launch finds.
const BATCH: usize = 4 * UNITS;
/// The least that a row's segment has, where a row is shared among cubes.
const LEAST_SEGMENT: usize = 8 * BATCH;
const NONE: u32 = u32::MAX;

/// A value as two words that sort as it ranks, and its index.
#[derive(CubeType, Clone, Copy)]
struct Rank {
    high: u32,
    low: u32,
    index: u32,
}

/// `flip` is the sign bit if the largest values come first, and otherwise zero.
#[cube]
fn rank_of(value: Real, index: u32, flip: u32) -> Rank {
    let word = select(is_zero(value), 0u32, high(value) ^ flip);
    let mask = select(word >= 0x8000_0000u32, NONE, 0u32);
    Rank {
        high: select(is_nan(value), NONE, word ^ (mask | 0x8000_0000u32)),
        low: select(is_nan(value) || !is_double().comptime(), 0u32, low(value) ^ mask),
        index,
    }
}

#[cube]
fn value_of(rank: Rank, flip: u32) -> Real {
    let mask = select(rank.high < 0x8000_0000u32, NONE, 0u32);
    let (upper, lower) = (rank.high ^ (mask | 0x8000_0000u32), rank.low ^ mask);
    from_words(select((upper | lower) == 0, 0u32, upper ^ flip), lower)
}

#[cube]
fn precedes(a: Rank, b: Rank) -> bool {
    a.high < b.high || a.high == b.high && (a.low < b.low || a.low == b.low && a.index < b.index)
}

/// Room for twice a [`BATCH`] of ranks. Those of `f32` have no low words.
#[derive(CubeType)]
struct List {
    highs: SharedMemory<u32>,
    lows: SharedMemory<u32>,
    indices: SharedMemory<u32>,
    #[cube(comptime)]
    double: bool,
}

#[cube]
impl List {
    fn new(#[comptime] double: bool) -> List {
        List {
            highs: SharedMemory::<u32>::new(2 * BATCH),
            lows: SharedMemory::<u32>::new(comptime!(if double { 2 * BATCH } else { 1 })),
            indices: SharedMemory::<u32>::new(2 * BATCH),
            double,
        }
    }

    fn get(&self, at: usize) -> Rank {
        let low = if comptime!(self.double) { self.lows[at] } else { 0u32.runtime() };
        Rank { high: self.highs[at], low, index: self.indices[at] }
    }

    fn put(&mut self, at: usize, rank: Rank) {
        self.highs[at] = rank.high;
        self.indices[at] = rank.index;
        if comptime!(self.double) {
            self.lows[at] = rank.low;
        }
    }

    /// A bitonic sort of the first `len`. Each comparison points one way, so none needs padding.
    fn sort(&mut self, len: usize) {
        let mut run = 1usize;
        while run < len {
            let mut reach = run;
            while reach > 0 {
                for pair in range_stepped(UNIT_POS as usize, len, UNITS) {
                    let first = 2 * pair - (pair & (reach - 1));
                    let second = first ^ select(reach == run, 2 * run - 1, reach);
                    if second < len {
                        let (a, b) = (self.get(first), self.get(second));
                        if precedes(b, a) {
                            self.put(first, b);
                            self.put(second, a);
                        }
                    }
                }
                sync_cube();
                reach /= 2;
            }
            run *= 2;
        }
    }
}

/// Rows of values, each with its index as the two words of an `i64`.
#[derive(CubeLaunch, CubeType)]
struct Lists {
    values: Array<Real>,
    indices: Array<u32>,
    value_offset: usize,
    index_offset: usize,
    /// The length of a row.
    len: usize,
}

#[derive(CubeLaunch, CubeType)]
struct Choice {
    rows: usize,
    /// The values in a row that one cube takes. Its finds follow those of the segment before.
    segment: usize,
    /// How many to find, and how many earlier launches have.
    count: usize,
    found: usize,
    /// Whether the values come with indices, or are numbered.
    indexed: u32,
    /// The index that row 0 may not find, if `others`.
    first: u32,
    others: u32,
    flip: u32,
}

#[cube(launch)]
fn choose(_real: Precision, from: &Lists, to: &mut Lists, choice: &Choice) {
    let (unit, segments) = (UNIT_POS as usize, from.len.div_ceil(choice.segment));
    let (row, segment) = (CUBE_POS / segments, CUBE_POS % segments);
    if row >= choice.rows {
        terminate!();
    }
    let own = select(choice.others != 0, choice.first + row as u32, NONE);
    let place = row * to.len + segment * choice.count + choice.found;
    let last = to.values[to.value_offset + place - 1];
    let last = rank_of(last, to.indices[2 * (to.index_offset + place - 1)], choice.flip);

    let mut list = List::new(is_double().comptime());
    let count = SharedMemory::<Atomic<u32>>::new(1usize);
    if unit == 0 {
        count[0].store(0u32);
    }
    sync_cube();
    let mut limit = Rank { high: NONE.runtime(), low: NONE.runtime(), index: NONE.runtime() };
    let mut start = segment * choice.segment;
    let end = min(start + choice.segment, from.len);
    // A short first batch gives a limit sooner.
    let mut stop = min(start + UNITS, end);
    let mut values = Array::<Real>::new(BATCH / UNITS);
    let mut held = 0usize;
    while start < end {
        #[unroll]
        for turn in 0..BATCH / UNITS {
            values[turn] = from.values[row * from.len + start + turn * UNITS + unit];
        }
        #[unroll]
        for turn in 0..BATCH / UNITS {
            let at = start + turn * UNITS + unit;
            let mut rank = rank_of(values[turn], at as u32, choice.flip);
            if at < stop && rank.high <= limit.high {
                if choice.indexed != 0 {
                    rank.index = from.indices[2 * (row * from.len + at)];
                }
                let is_new = choice.found == 0 || precedes(last, rank);
                if rank.index != own && is_new && precedes(rank, limit) {
                    list.put(count[0].fetch_add(1u32) as usize, rank);
                }
            }
        }
        start = stop;
        stop = min(stop + BATCH, end);
        sync_cube();
        held = count[0].load() as usize;
        sync_cube();
        if held > min(2 * choice.count + UNITS / 4, BATCH) || start == end {
            list.sort(held);
            if held >= choice.count {
                held = choice.count;
                let worst = list.get(held - 1);
                limit.high = worst.high;
                limit.low = worst.low;
                limit.index = worst.index;
            }
            if unit == 0 {
                count[0].store(held as u32);
            }
            sync_cube();
        }
    }
    for at in range_stepped(unit, choice.count, UNITS) {
        let rank = list.get(at);
        to.values[to.value_offset + place + at] = value_of(rank, choice.flip);
        to.indices[2 * (to.index_offset + place + at)] = select(at < held, rank.index, NONE);
        to.indices[2 * (to.index_offset + place + at) + 1] = 0;
    }
}

/// What a search finds, and where that goes.
pub struct Search<'a> {
    pub formula: &'a Formula,
    /// Whether each query is a row of the data, which it does not find.
    pub others: bool,
    pub distances: &'a Tensor,
    pub indices: &'a Tensor,
}

/// Two matrices of one shape, from this row on.
fn lists<R: Runtime>([values, indices]: [&Tensor; 2], row: usize) -> ListsLaunch<R> {
    let len = values.shape()[1];
    let [value_offset, index_offset] = [values, indices].map(|part| part.offset() + row * len);
    ListsLaunch::new(values.arg(), indices.arg(), value_offset, index_offset, len)
}

impl Search<'_> {
    /// Writes the finds of a `band` of queries, whose distances are the first rows of `matrix`.
    pub fn choose(&self, session: &Session<'_>, band: &Table, matrix: &Tensor) -> Result<()> {
        if self.indices.layout().span().end > Tensor::MAX_POSITIONS / 2 {
            return Err(Fault::Unsupported.of("k", "so many neighbours in all"));
        }
        let (rows, len, k) = (band.len, matrix.shape()[1], self.distances.shape()[1]);
        let flip = u32::from(self.formula.metric == Metric::InnerProduct) << 31;
        let launch = |from: [&Tensor; 2], (to, row), segment: usize, found: usize| {
            let indexed = from[1].item() == Item::I64;
            let (count, others) = (BATCH.min(k - found), self.others && !indexed);
            let (cubes, units) = session.units(rows * from[0].shape()[1].div_ceil(segment) * UNITS);
            with_client!(session, client => choose::launch(
                            client, cubes, units, matrix.item(), lists(from, 0), lists(to, row),
                            ChoiceLaunch::new(rows, segment, count, found, indexed.into(), band.first as u32, others.into(), flip),
            ));
        };
        let results = ([self.distances, self.indices], band.first);
        let segment =
            len.div_ceil((16 * session.abilities().processors).div_ceil(rows)).max(LEAST_SEGMENT);
        // At worst a unit sorts after every batch, and so takes about a turn for each value.
        let segment = segment.min(session.abilities().loop_limit / 2);
        session.check_turns("k", if k <= BATCH { len.div_ceil(segment) * k } else { len })?;
        if segment < len && k <= BATCH {
            let shape = [rows, len.div_ceil(segment) * k];
            let finds =
                [session.recycled(matrix.item(), &shape)?, session.recycled(Item::I64, &shape)?];
            launch([matrix; 2], (finds.each_ref(), 0), segment, 0);
            launch(finds.each_ref(), results, shape[1], 0);
        } else {
            (0..k).step_by(BATCH).for_each(|found| launch([matrix; 2], results, len, found));
        }
        Ok(())
    }
}
