//! The commonest job, with the least overhead: values that lie end to end and give one result.

use quernel_queue::{Cx, Result};

use super::block::{AHEAD, Run, VECTOR};
use super::plan::{CHUNK, SERIAL};
use super::reducer::{AnyReducer, Needs};

/// Room for any reducer's state, at its start.
pub type AnyState = [u128; 6];

/// The bytes that are tried alone first, in case they settle the result.
const PROBE: usize = 1024;

/// The state of `values`, which are taken `run` bytes at a time.
pub fn reduce(
    cx: &Cx<'_>,
    reducer: &dyn AnyReducer,
    values: &[u8],
    Needs { size, cost, .. }: Needs,
    run: usize,
) -> Result<AnyState> {
    let (level, state_size) = (cx.simd(), reducer.state_size());
    let is_serial = values.len() <= SERIAL / cost;
    let ahead = if values.len() <= SERIAL { 0 } else { AHEAD };
    let take = move |start: usize, len: usize| {
        let mut state = AnyState::default();
        let bytes = &mut bytemuck::bytes_of_mut(&mut state)[..state_size];
        reducer.clear(bytes);
        let mut runs =
            values[start..values.len().min(start + len)].chunks(run).zip((start..).step_by(run));
        let settled = runs.any(|(values, at)| {
            reducer.take_run(
                level,
                Run { first: at >> size.ilog2(), ahead, ..Run::of(values) },
                bytes,
            )
        });
        (state, settled)
    };
    let first = take(0, if is_serial { SERIAL } else { PROBE });
    if is_serial || first.1 {
        return Ok(first.0);
    }
    // Handing a chunk to another core costs as much as reducing kilobytes, so they are few. Being
    // numbered, they go to the same cores on every call and find their caches warm.
    let most = (values.len() / 64).clamp(3 * CHUNK[0] / cost, CHUNK[1]);
    let chunks = values.len().div_ceil(most).next_multiple_of(2);
    let chunk = values.len().div_ceil(chunks).next_multiple_of(VECTOR);
    let mut states = cx.map_chunks(values.len().div_ceil(chunk), move |number| {
        Ok(take(number * chunk, chunk).0)
    })?;
    let (total, later) = states.split_first_mut().expect("there are values");
    for state in later {
        reducer.merge_all(
            &mut bytemuck::bytes_of_mut(total)[..state_size],
            &bytemuck::bytes_of(state)[..state_size],
        );
    }
    Ok(*total)
}
