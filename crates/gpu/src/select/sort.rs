//! Quantiles of short lanes, which a cube sorts in shared memory.

use cubecl::prelude::*;
use quernel_queue::Result;

use super::keys::{Key, between, ranked, use_keys_of};
use crate::access::{Operand, Steps, UNITS};
use crate::reduce::{Job, Source};
use crate::{Item, Session, Tensor, with_client};

/// The keys that a cube holds. Each lane takes a power of two of them.
pub(super) const SLOTS: u32 = 2048;

/// Sorts each run of `room` keys, by a bitonic network.
#[cube]
fn sort_runs(keys: &mut SharedMemory<Key>, room: u32) {
    let mut sorted = 1u32;
    while sorted < room {
        let mut gap = sorted;
        while gap > 0 {
            let reach = select(gap == sorted, 2 * gap - 1, gap);
            #[unroll]
            for round in 0..SLOTS / 2 / UNITS {
                let pair = round * UNITS + UNIT_POS;
                let first = 2 * pair - (pair & (gap - 1));
                let a = keys[first as usize];
                let b = keys[(first ^ reach) as usize];
                keys[first as usize] = min(a, b);
                keys[(first ^ reach) as usize] = max(a, b);
            }
            sync_cube();
            gap /= 2;
        }
        sorted *= 2;
    }
}

/// How many of the `room` sorted keys from `start` are below `limit`.
#[cube]
fn count_below(keys: &SharedMemory<Key>, start: u32, room: u32, limit: Key) -> u32 {
    let mut count = 0u32;
    let mut step = room / 2;
    while step > 0 {
        count += select(keys[(start + count + step - 1) as usize] < limit, step, 0u32);
        step /= 2;
    }
    count + u32::cast_from(keys[(start + count) as usize] < limit)
}

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    lanes: u32,
    terms: u32,
    quantiles: u32,
    /// The slots of a lane.
    room: u32,
    /// What the number of a load grows by from one lane to the next, and from one term to the next.
    lane_step: u32,
    term_step: u32,
}

#[cube(launch)]
fn sort_lanes(
    source: &Source,
    places: &Array<u64>,
    out: &mut Operand,
    sizes: &Sizes,
    #[comptime] skip_nan: bool,
) {
    let item = comptime![source.elements.form.item];
    let result = comptime![out.elements.form.item];
    use_keys_of(item);
    let mut keys = SharedMemory::<Key>::new(SLOTS as usize);
    let last_key = Key::cast_from(item.mask());
    let held = SLOTS / sizes.room;
    let first_lane = CUBE_POS as u32 * held;
    for load in range_stepped(UNIT_POS, SLOTS, UNITS) {
        let local = (load / sizes.lane_step) & (held - 1);
        let term = (load / sizes.term_step) & (sizes.room - 1);
        let mut key = last_key;
        if first_lane + local < sizes.lanes && term < sizes.terms {
            let position = source.lanes.position(first_lane + local) + source.terms.position(term);
            key = ranked(source.elements.get(position), item);
        }
        keys[(local * sizes.room + term) as usize] = key;
    }
    sync_cube();
    sort_runs(&mut keys, sizes.room);
    for wanted in range_stepped(UNIT_POS, held * sizes.quantiles, UNITS) {
        let (lane, quantile) = (first_lane + (wanted & (held - 1)), wanted / held);
        let start = (wanted & (held - 1)) * sizes.room;
        if lane < sizes.lanes {
            let mut row = 0u32;
            if skip_nan {
                row = count_below(&keys, start, sizes.room, last_key);
            }
            let place = (2 * (row * sizes.quantiles + quantile)) as usize;
            let rank = start + u32::cast_from(places[place]);
            let mut fraction = places[place + 1];
            let low = u64::cast_from(keys[rank as usize]);
            let high = u64::cast_from(keys[min(rank + 1, start + sizes.room - 1) as usize]);
            if item.is_float() && !skip_nan {
                let has_nan = keys[(start + max(sizes.terms, 1u32) - 1) as usize] == last_key;
                fraction = select(has_nan, Item::F64.nan(), fraction);
            }
            out.set(quantile * sizes.lanes + lane, between(low, high, fraction, item, result));
        }
    }
}

impl Session<'_> {
    /// With `skip_nan`, `places` has a row for each count of numbers, and otherwise one row.
    pub(super) fn sort_lanes(
        &self,
        job: &Job<'_>,
        skip_nan: bool,
        places: &Tensor,
        out: &Tensor,
        results: &Steps,
    ) -> Result<()> {
        let (lanes, terms, quantiles) =
            (job.lanes() as u32, job.terms as u32, places.shape()[1] as u32);
        let room = terms.next_power_of_two();
        let held = SLOTS / room;
        let (lane_step, term_step) = if job.by_columns { (1, held) } else { (room, 1) };
        let (cubes, units) = self.units(lanes.div_ceil(held) as usize * UNITS as usize);
        with_client!(self, client => {
            let sizes = SizesLaunch::new(lanes, terms, quantiles, room, lane_step, term_step);
            let source = job.sources[0].source(false);
            sort_lanes::launch(client, cubes, units, source, places.arg(), out.operand(results), sizes, skip_nan)
        });
        Ok(())
    }
}
