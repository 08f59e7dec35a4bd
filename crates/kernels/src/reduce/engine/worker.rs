//! One thread's share of a reduction: batches of results, a block of values at a time.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::buffer::Buffer;
use super::plan::{Plan, Walk};
use super::region::Window;
use super::stage::Stage;
use super::{Sink, Task, Whole};

/// Cuts `range` into pieces of at most `most`, which also stop at multiples of any `line`.
fn pieces(
    range: Range<usize>,
    most: usize,
    line: Option<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let room = line.map_or(most, |line| most.min(line - start % line));
        let piece = start..range.end.min(start.saturating_add(room));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

pub struct Worker<'a> {
    task: &'a Task<'a>,
    plan: &'a Plan,
    folder: Folder,
    states: Buffer,
    outputs: Buffer,
}

/// The buffers that values pass through on their way into states.
#[derive(Default)]
struct Folder {
    stage: Stage,
    columns: Buffer,
    fresh: Buffer,
    /// The values that have been taken since the last check for cancellation.
    unchecked: usize,
}

/// Checks for cancellation once many values have been taken, as that may read the clock.
fn check_now_and_then(cx: &Cx<'_>, unchecked: &mut usize, values: usize) -> Result<()> {
    *unchecked += values;
    if *unchecked < 1 << 16 {
        return Ok(());
    }
    *unchecked = 0;
    cx.check()
}

impl<'a> Worker<'a> {
    pub fn new(task: &'a Task<'a>, plan: &'a Plan) -> Self {
        Self {
            task,
            plan,
            folder: Folder::default(),
            states: Buffer::default(),
            outputs: Buffer::default(),
        }
    }

    fn batches(&self, results: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        pieces(results, self.plan.batch, self.plan.cut_results)
    }

    /// Fills `sink` with the results numbered from `first`.
    pub fn complete(&mut self, cx: &Cx<'_>, first: usize, mut sink: Sink<'_>) -> Result<()> {
        let (task, plan) = (self.task, self.plan);
        let (reducer, values) = (task.reducer, 0..task.split.reduced.count());
        let one_tile = plan.walk == Walk::Across { fold: 1 } && values.len() <= plan.block;
        for results in self.batches(first..first + sink.count()) {
            let mut sink = sink.part(results.start - first..results.end - first);
            sink.write(cx, reducer, &mut self.outputs, &mut |outputs| {
                if one_tile {
                    let window = Window {
                        results: results.clone(),
                        rows: values.clone(),
                        fold: 1,
                        in_tables: plan.in_tables,
                    };
                    let tile = self.folder.stage.tile(cx, task, &window)?;
                    return reducer.finish_tile(cx, &tile, &mut self.states, outputs);
                }
                if plan.walk == Walk::AlongSeveral {
                    let runs = task.runs(results.clone());
                    return reducer.whole_outputs(cx.simd(), Whole::Runs(&runs), outputs).map(drop);
                }
                let states = self.states.get(cx, results.len() * reducer.state_size())?;
                if plan.walk == Walk::AlongEach {
                    let runs = task.runs(results.clone());
                    reducer.clear(states);
                    for (run, state) in states.chunks_exact_mut(reducer.state_size()).enumerate() {
                        reducer.take_run(cx.simd(), runs.get(run), state);
                    }
                } else {
                    self.folder.fold(cx, task, plan, results.clone(), values.clone(), states)?;
                }
                reducer.finish_all(states, outputs)
            })?;
        }
        Ok(())
    }

    /// Fills the start of `states` with those of `results`, from the values numbered `values`.
    pub fn begin(
        &mut self,
        cx: &Cx<'_>,
        results: Range<usize>,
        values: Range<usize>,
        states: &mut [u8],
    ) -> Result<()> {
        let (first, size) = (results.start, self.task.reducer.state_size());
        self.batches(results).try_for_each(|batch| {
            let states = &mut states[(batch.start - first) * size..(batch.end - first) * size];
            self.folder.fold(cx, self.task, self.plan, batch, values.clone(), states)
        })
    }
}

impl Folder {
    fn fold(
        &mut self,
        cx: &Cx<'_>,
        task: &Task<'_>,
        plan: &Plan,
        results: Range<usize>,
        values: Range<usize>,
        states: &mut [u8],
    ) -> Result<()> {
        let reducer = task.reducer;
        let blocks = || {
            pieces(
                values.clone(),
                plan.block,
                plan.cut_values.then(|| task.split.reduced.line_len()),
            )
        };
        let Walk::Across { fold } = plan.walk else {
            reducer.clear(states);
            for (result, state) in results.zip(states.chunks_exact_mut(reducer.state_size())) {
                for rows in blocks() {
                    check_now_and_then(cx, &mut self.unchecked, rows.len())?;
                    if reducer.take_run(cx.simd(), self.stage.run(cx, task, result, rows)?, state) {
                        break;
                    }
                }
            }
            return Ok(());
        };
        let columns =
            if fold == 1 { &mut *states } else { self.columns.get(cx, states.len() * fold)? };
        let mut started = false;
        for block in blocks() {
            check_now_and_then(cx, &mut self.unchecked, block.len() * results.len())?;
            // Rows too few for one more folded row make a last, shorter one.
            let folded = block.end - block.len() % fold;
            for (rows, fold) in
                [(block.start..folded, fold), (folded..block.end, block.end - folded)]
            {
                if rows.is_empty() {
                    continue;
                }
                let len = results.len() * fold * reducer.state_size();
                let tile = self.stage.tile(
                    cx,
                    task,
                    &Window { results: results.clone(), rows, fold, in_tables: plan.in_tables },
                )?;
                if started {
                    let fresh = self.fresh.get(cx, len)?;
                    reducer.tile_states(cx.simd(), &tile, fresh);
                    reducer.merge_all(columns, fresh);
                } else {
                    reducer.tile_states(cx.simd(), &tile, &mut columns[..len]);
                    reducer.clear(&mut columns[len..]);
                    started = true;
                }
            }
        }
        if fold > 1 {
            let columns = self.columns.get(cx, states.len() * fold)?;
            states.copy_from_slice(task.merge_into_first(columns, states.len()));
        }
        Ok(())
    }
}
