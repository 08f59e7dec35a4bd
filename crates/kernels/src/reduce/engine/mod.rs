//! Runs any [`Reducer`] over any axes of any layout.
//!
//! ```text
//! Split -> Plan -> chunks -> Worker -> Stage -> Run or Tile -> Reducer -> states -> Sink
//! ```
//!
//! A chunk is a *strip* of the results and a *part* of their values. Both are cut by shape alone,
//! and parts are merged in order, so results do not depend on the threads.

mod blend;
mod block;
mod buffer;
mod dense;
pub(super) mod fold;
mod gather;
mod loader;
mod outer;
mod plan;
mod reducer;
mod region;
mod sink;
mod small;
mod stage;
mod transpose;
mod worker;

use std::ops::Range;

use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result};

pub(super) use self::block::{Run, Runs, Tile, WIDE, Whole};
use self::buffer::Buffer;
use self::plan::{Costs, Plan};
use self::reducer::AnyReducer;
pub(super) use self::reducer::{Needs, Reducer};
pub(super) use self::sink::Sink;
use self::worker::Worker;
use super::stored::Class;
use super::{Group, Reduction, Split};
use crate::simd::*;
use crate::view::Untyped;

/// The values, their weights, and two masks.
const ARRAYS: usize = 4;

/// Below this many values, the order in which memory is read does not matter.
const CACHED: usize = 4096;

/// With this many values each, results are sooner reversed than their values are read backwards.
const TURNED: usize = 16;

/// What to reduce.
pub(super) struct Job<'a> {
    /// The reduction's values, as some working type.
    pub values: Untyped<'a>,
    /// Whether its weights count, or else its mask as weights of 0 and 1.
    pub is_weighted: bool,
    pub reduction: &'a Reduction<'a>,
}

impl<'a> Job<'a> {
    /// The values, any weights as `f64`, and any masks as bytes. A value counts where none is 0.
    fn operands(&self) -> [Option<Untyped<'a>>; ARRAYS] {
        let Reduction { values, mask, weights, skip_nan, whole, .. } = *self.reduction;
        // The weighted loops do not look for NaN, so it is masked.
        let masks_nan = skip_nan && self.is_weighted && values.storage.class == Class::Float;
        let whole = whole.or_else(|| masks_nan.then(|| values.as_marks()));
        let weights = weights.or(mask).filter(|_| self.is_weighted).map(|weights| weights.as_f64());
        [Some(self.values), weights, mask.map(|mask| mask.as_stored()), whole]
    }

    /// Whether there are values, and no other operand.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        let Reduction { mask, whole, .. } = self.reduction;
        !self.is_weighted && mask.is_none() && whole.is_none() && !self.values.layout.is_empty()
    }
}

/// The bytes in a vector at `level`.
#[inline(always)]
fn vector_size(level: Level) -> usize {
    #[inline(always)]
    fn of<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(simd) => of(simd),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(simd) => of(simd),
        _ => of(quernel_queue::baseline_simd()),
    }
}

/// Writes every result of `job` to `sink`.
#[inline(always)]
pub(super) fn reduce<R: Reducer>(
    cx: &Cx<'_>,
    reducer: &R,
    job: Job<'_>,
    mut sink: Sink<'_>,
) -> Result<()> {
    // One run needs no plan, if it is dense or short.
    let Untyped { bytes, layout, stored, working, convert } = job.values;
    let (level, needs, mut room) =
        (cx.simd(), reducer.needs(), Room::<u8, { small::RUN }>::default());
    let is_one_run = sink.is_single() && job.is_plain();
    let is_dense = is_one_run && (layout.is_row_major() || !R::ORDERED && layout.is_packed());
    let values = if is_dense && convert.is_none() {
        &bytes[layout.span().start * stored..][..layout.len() * stored]
    } else if is_one_run && layout.len() <= small::RUN >> working.ilog2() {
        let copy = &mut room.stale()[..layout.len() * working];
        job.values.gather_all(level, is_dense, copy);
        copy
    } else if job.is_plain()
        && small::reduce(cx, reducer, &job.values, job.reduction.axes, &mut sink)?
    {
        return Ok(());
    } else {
        return reduce_planned(cx, reducer, job, sink);
    };
    let (mut state, run) = (reducer.empty(), needs.depth * vector_size(level));
    if values.len() <= run {
        reducer.along(level, Run::of(values), &mut state);
    } else {
        const { assert!(size_of::<R::State>() <= size_of::<dense::AnyState>()) };
        let found = dense::reduce(cx, reducer, values, needs, run)?;
        state = bytemuck::pod_read_unaligned(&bytemuck::bytes_of(&found)[..size_of::<R::State>()]);
    }
    sink.write_only(level, reducer.finish(&state)?);
    Ok(())
}

/// A job with its axes split.
struct Task<'a> {
    reducer: &'a dyn AnyReducer,
    needs: Needs,
    operands: [Option<Untyped<'a>>; ARRAYS],
    split: Split<ARRAYS>,
}

#[inline(never)]
fn reduce_planned(
    cx: &Cx<'_>,
    reducer: &dyn AnyReducer,
    job: Job<'_>,
    sink: Sink<'_>,
) -> Result<()> {
    let (needs, axes) = (reducer.wants(), job.reduction.axes);
    let operands = job.operands();
    let layouts = operands.each_ref().map(|operand| operand.as_ref().unwrap_or(&job.values).layout);
    let split = match reducer.is_ordered() {
        true => Split::in_order(layouts, axes),
        false => Split::new(layouts, axes),
    };
    assert_eq!(sink.count(), split.kept.count(), "the output has the result's length");
    let mut task = Task { reducer, needs, operands, split };
    if sink.count() == 0 {
        return Ok(());
    }
    if task.split.reduced.count() == 0 {
        return task.finish_empty(cx, sink);
    }
    let turns = task.split.reduced.count() >= TURNED;
    match (job.values.layout.len() >= CACHED).then(|| task.split.sort_kept(turns)).flatten() {
        Some(order) => sink.write_permuted(cx, order, &|sink| task.run(cx, sink)),
        None => task.run(cx, sink),
    }
}

impl Task<'_> {
    fn run(&self, cx: &Cx<'_>, sink: Sink<'_>) -> Result<()> {
        if self.suits_outer_first() {
            self.run_outer_first(cx, sink)
        } else {
            self.run_planned(cx, sink)
        }
    }

    fn run_planned(&self, cx: &Cx<'_>, sink: Sink<'_>) -> Result<()> {
        let Needs { size, depth, takes_runs, cost, .. } = self.needs;
        let [values, others @ ..] = &self.operands;
        let staged = values.is_some_and(|values| values.convert.is_some())
            || others.iter().any(Option::is_some);
        let (state_size, run) = (self.reducer.state_size(), depth * vector_size(cx.simd()) / size);
        let plan = Plan::new(
            &self.split,
            &Costs { size, state_size, depth, run, staged, takes_runs, cost },
        );
        let values = self.split.reduced.count();
        let worker = || Ok(Worker::new(self, &plan));
        let parts = values.div_ceil(plan.part);
        if parts == 1 {
            let strips = sink.chunks(plan.strip).enumerate();
            return cx.for_each_with(strips, worker, |worker, (strip, sink)| {
                worker.complete(cx, strip * plan.strip, sink)
            });
        }
        self.run_in_parts(cx, &plan, parts, sink)
    }

    /// Gives each part of each strip states of its own, and then merges them.
    fn run_in_parts(&self, cx: &Cx<'_>, plan: &Plan, parts: usize, sink: Sink<'_>) -> Result<()> {
        let (results, values) = (self.split.kept.count(), self.split.reduced.count());
        let (strips, state_size) = (results.div_ceil(plan.strip), self.reducer.state_size());
        let strip_size = plan.strip * state_size;
        let mut pending = cx.recycled::<u8>(strips * parts * strip_size)?;
        let begin = |worker: &mut Worker<'_>, (chunk, states): (usize, &mut [u8])| {
            let (first, top) = (chunk / parts * plan.strip, chunk % parts * plan.part);
            let strip = first..results.min(first + plan.strip);
            self.reducer.clear(&mut states[strip.len() * state_size..]);
            worker.begin(cx, strip, top..values.min(top + plan.part), states)
        };
        cx.for_each_with(
            pending.chunks_mut(strip_size).enumerate(),
            || Ok(Worker::new(self, plan)),
            begin,
        )?;
        cx.for_each(
            pending.chunks_mut(parts * strip_size).zip(sink.chunks(plan.strip)),
            |(parts, sink)| self.finish(cx, self.merge_into_first(parts, strip_size), sink),
        )
    }

    /// The values of results in one line, where those of each lie end to end.
    fn runs(&self, results: Range<usize>) -> Runs<'_> {
        let (Split { kept, reduced, origins }, size) = (&self.split, self.needs.size);
        Runs {
            bytes: self.operands[0].map_or(&[], |values| values.bytes),
            start: kept.position(0, origins[0], results.start) * size,
            step: kept.line_stride(0) * size as isize,
            len: reduced.count() * size,
            count: results.len(),
        }
    }

    /// Merges each later stretch of `len` bytes of `states` into the first, in order.
    fn merge_into_first<'s>(&self, states: &'s mut [u8], len: usize) -> &'s [u8] {
        let (first, later) = states.split_at_mut(len);
        later.chunks_exact(len).for_each(|other| self.reducer.merge_all(first, other));
        first
    }

    fn finish(&self, cx: &Cx<'_>, states: &[u8], mut sink: Sink<'_>) -> Result<()> {
        sink.write(cx, self.reducer, &mut Buffer::default(), &mut |outputs| {
            self.reducer.finish_all(states, outputs)
        })
    }

    fn finish_empty(&self, cx: &Cx<'_>, sink: Sink<'_>) -> Result<()> {
        let mut states = cx.recycled(sink.count().min(CACHED) * self.reducer.state_size())?;
        self.reducer.clear(&mut states);
        sink.chunks(CACHED)
            .try_for_each(|sink| cx.check().and_then(|()| self.finish(cx, &states, sink)))
    }
}
