//! Reduces the outer axes first, where each result's values lie in short lines between the others'.
//!
//! Each place in a line gets a state of its own, so that memory is read in order, as a wide table.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result};

use super::block::{Run, Tile, WIDE, Whole};
use super::reducer::{AnyReducer, Needs};
use super::{Sink, Split, Task};
use crate::simd::Level;

/// The bytes of values that repay the merging of one byte of a state.
const REPAID: usize = 24;
/// The most bytes of states.
const MOST_STATES: usize = 32 << 20;
/// The states that are merged in one chunk.
const MERGED: usize = 2048;

impl Task<'_> {
    pub(super) fn suits_outer_first(&self) -> bool {
        let (Split { kept, reduced, .. }, Needs { size, .. }) = (&self.split, self.needs);
        let (line, state_size) = (reduced.line_len(), self.reducer.state_size());
        !self.reducer.prefers_runs()
            && self.split.results_lie_between_lines()
            && line < WIDE / size
            && reduced.count() / line >= REPAID * state_size / size
            && kept.count().saturating_mul(line) <= MOST_STATES / state_size
    }

    pub(super) fn run_outer_first(&self, cx: &Cx<'_>, sink: Sink<'_>) -> Result<()> {
        let (line, state_size) = (self.split.reduced.line_len(), self.reducer.state_size());
        let mut states = cx.recycled::<u8>(sink.count() * line * state_size)?;
        let (reducer, split) = (&Unfinished(self.reducer), self.split.with_lines_kept());
        let outer = Task { reducer, needs: reducer.wants(), operands: self.operands, split };
        outer.run_planned(cx, Sink::records(&mut states, state_size))?;
        let results = MERGED.div_ceil(line);
        let chunks = states.chunks_mut(results * line * state_size).zip(sink.chunks(results));
        cx.for_each(chunks, |(states, sink)| {
            for result in 0..sink.count() {
                let first = result * line * state_size;
                self.merge_into_first(&mut states[first..][..line * state_size], state_size);
                states.copy_within(first..first + state_size, result * state_size);
            }
            self.finish(cx, &states[..sink.count() * state_size], sink)
        })
    }
}

/// A statistic whose results are its states.
struct Unfinished<'a>(&'a dyn AnyReducer);

impl AnyReducer for Unfinished<'_> {
    fn wants(&self) -> Needs {
        Needs { takes_runs: false, ..self.0.wants() }
    }

    fn is_ordered(&self) -> bool {
        self.0.is_ordered()
    }

    fn prefers_runs(&self) -> bool {
        self.0.prefers_runs()
    }

    fn state_size(&self) -> usize {
        self.0.state_size()
    }

    fn output_size(&self) -> usize {
        self.0.state_size()
    }

    fn clear(&self, states: &mut [u8]) {
        self.0.clear(states);
    }

    fn take_run(&self, level: Level, run: Run<'_>, state: &mut [u8]) -> bool {
        self.0.take_run(level, run, state)
    }

    fn tile_states(&self, level: Level, tile: &Tile<'_>, states: &mut [u8]) {
        self.0.tile_states(level, tile, states);
    }

    fn whole_outputs(&self, level: Level, whole: Whole<'_>, outputs: &mut [u8]) -> Result<bool> {
        let Whole::Columns(tile) = whole else { return Ok(false) };
        self.0.tile_states(level, tile, outputs);
        Ok(true)
    }

    fn merge_all(&self, states: &mut [u8], others: &[u8]) {
        self.0.merge_all(states, others);
    }

    fn finish_all(&self, states: &[u8], outputs: &mut [u8]) -> Result<()> {
        outputs.copy_from_slice(&states[..outputs.len()]);
        Ok(())
    }
}
