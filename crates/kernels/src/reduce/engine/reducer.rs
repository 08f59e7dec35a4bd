//! What a statistic gives the engine, with its types and then without them.

use bytemuck::{Pod, cast_slice, cast_slice_mut, from_bytes_mut};
use quernel_queue::backend::Room;
use quernel_queue::{Cx, Result};

use super::block::{Run, Tile, Whole};
use super::buffer::Buffer;
use crate::simd::Level;

/// How a statistic wants its values.
#[derive(Clone, Copy)]
pub struct Needs {
    /// The bytes in one value.
    pub size: usize,
    /// The most values that one vector lane may take before it is emptied into a state.
    pub depth: usize,
    /// The bits of a value that changes no result, to stand in for those that a mask leaves out.
    pub gap: u64,
    /// Whether [`Reducer::finish_whole`] takes runs, and tiles of any width.
    pub takes_runs: bool,
    /// The time that a byte takes, where that of a plain sum is 1.
    pub cost: usize,
}

/// A statistic: a small state that takes in values, merges with others, and gives a result.
pub trait Reducer: Sync {
    type State: Pod;
    type Output: Pod;

    /// Whether the values must come numbered in row-major order.
    const ORDERED: bool = false;

    fn needs(&self) -> Needs;

    /// The state of no values.
    fn empty(&self) -> Self::State;

    /// Takes a run that is not empty into `state`.
    fn along(&self, level: Level, run: Run<'_>, state: &mut Self::State);

    /// Overwrites `states` with those of the columns of a tile that is not empty.
    fn across(&self, level: Level, tile: &Tile<'_>, states: &mut [Self::State]);

    /// Goes straight from all the values of some results to those results, if it can.
    fn finish_whole(&self, _: Level, _: Whole<'_>, _: &mut [Self::Output]) -> Result<bool> {
        Ok(false)
    }

    fn merge(&self, state: &mut Self::State, other: &Self::State);

    /// Whether the first few values usually settle a result.
    fn settles_soon(&self) -> bool {
        false
    }

    /// Whether no later value can change the result.
    fn is_settled(&self, _: &Self::State) -> bool {
        false
    }

    fn finish(&self, state: &Self::State) -> Result<Self::Output>;
}

/// A [`Reducer`] whose states and outputs are slices of bytes, so that the engine is compiled once.
pub trait AnyReducer: Sync {
    fn wants(&self) -> Needs;
    fn is_ordered(&self) -> bool;
    /// Whether it gains from taking each result's values in turn, or must.
    fn prefers_runs(&self) -> bool;
    fn state_size(&self) -> usize;
    fn output_size(&self) -> usize;
    fn clear(&self, states: &mut [u8]);
    /// Returns whether the state is now settled.
    fn take_run(&self, level: Level, run: Run<'_>, state: &mut [u8]) -> bool;
    fn tile_states(&self, level: Level, tile: &Tile<'_>, states: &mut [u8]);
    fn whole_outputs(&self, level: Level, whole: Whole<'_>, outputs: &mut [u8]) -> Result<bool>;
    fn merge_all(&self, states: &mut [u8], others: &[u8]);
    fn finish_all(&self, states: &[u8], outputs: &mut [u8]) -> Result<()>;
}

impl<R: Reducer> AnyReducer for R {
    fn wants(&self) -> Needs {
        self.needs()
    }

    fn is_ordered(&self) -> bool {
        R::ORDERED
    }

    fn prefers_runs(&self) -> bool {
        R::ORDERED || self.settles_soon()
    }

    fn state_size(&self) -> usize {
        size_of::<R::State>()
    }

    fn output_size(&self) -> usize {
        size_of::<R::Output>()
    }

    fn clear(&self, states: &mut [u8]) {
        cast_slice_mut(states).fill(self.empty());
    }

    fn take_run(&self, level: Level, run: Run<'_>, state: &mut [u8]) -> bool {
        let state = from_bytes_mut(state);
        self.along(level, run, state);
        self.is_settled(state)
    }

    fn tile_states(&self, level: Level, tile: &Tile<'_>, states: &mut [u8]) {
        self.across(level, tile, cast_slice_mut(states));
    }

    fn whole_outputs(&self, level: Level, whole: Whole<'_>, outputs: &mut [u8]) -> Result<bool> {
        self.finish_whole(level, whole, cast_slice_mut(outputs))
    }

    fn merge_all(&self, states: &mut [u8], others: &[u8]) {
        for (state, other) in cast_slice_mut(states).iter_mut().zip(cast_slice(others)) {
            self.merge(state, other);
        }
    }

    fn finish_all(&self, states: &[u8], outputs: &mut [u8]) -> Result<()> {
        for (output, state) in cast_slice_mut(outputs).iter_mut().zip(cast_slice(states)) {
            *output = self.finish(state)?;
        }
        Ok(())
    }
}

impl dyn AnyReducer + '_ {
    /// Fills `outputs` from a tile that holds all of their values.
    #[inline(always)]
    pub fn finish_tile(
        &self,
        cx: &Cx<'_>,
        tile: &Tile<'_>,
        states: &mut Buffer,
        outputs: &mut [u8],
    ) -> Result<()> {
        match self.whole_outputs(cx.simd(), Whole::Columns(tile), outputs)? {
            true => Ok(()),
            false => self.finish_by_states(cx, tile, states, outputs),
        }
    }

    fn finish_by_states(
        &self,
        cx: &Cx<'_>,
        tile: &Tile<'_>,
        states: &mut Buffer,
        outputs: &mut [u8],
    ) -> Result<()> {
        let (len, mut few) =
            (tile.numbering.results * self.state_size(), Room::<u8, 4096>::default());
        let states = few.stale().get_mut(..len).map_or_else(|| states.get(cx, len), Ok)?;
        self.tile_states(cx.simd(), tile, states);
        self.finish_all(states, outputs)
    }
}
