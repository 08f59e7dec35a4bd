//! Reads pairs of rows, and measures them by the careful formulas.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::careful::{measure, normalise};
use super::points::{Exact, WHOLE_LIMIT};
use super::{Formula, Metric, fused};
use crate::pair::{Rows, Table};
use crate::simd::{Float, Level};

/// About how many operations are done between checks for cancellation.
const STRETCH: usize = 1 << 15;
/// The most rows, and values, that are gathered at a time if they cannot be read where they lie.
const STAGED: (usize, usize) = (32, 2048);

/// A key or a distance, and the row that it belongs to.
pub(crate) type Entry = (f64, usize);

/// One thread's means to careful distances from rows of `x` to rows of `y`.
pub(super) struct Careful<'a> {
    cx: &'a Cx<'a>,
    formula: &'a Formula,
    exact: [&'a Exact<'a>; 2],
    /// Both sides, if they are stored as `f32`.
    single: Option<(Table<'a, f32>, Table<'a, f32>)>,
    /// For the general formula: each row and its rest, and two more rows to work in.
    memory: Scratch<f64>,
    /// Which row of `x` that holds.
    held: Option<usize>,
    /// Room for the fused formulas, if they apply.
    stage: Option<Stage>,
    /// The pairs between checks, and how many of them are left.
    stretch: usize,
    left: usize,
}

/// Rows that cannot be read where they lie.
struct Stage {
    /// Room for so many rows of `x`, then of `y`.
    memory: Scratch<f64>,
    rows: usize,
    /// The first row of `x` that it holds.
    held: Option<usize>,
}

impl<'a> Careful<'a> {
    /// `exact` reads the rows of both sides, and so do `tables`, which may be prepared.
    pub(super) fn new<T: Float>(
        cx: &'a Cx<'a>,
        formula: &'a Formula,
        exact: [&'a Exact<'a>; 2],
        tables: [&Table<'a, T>; 2],
    ) -> Result<Self> {
        let (width, mut stage) = (formula.width, None);
        if fused::covers(formula) && width > 0 && !exact[1].rounds() {
            let rows = (STAGED.1 / width).clamp(1, STAGED.0);
            stage = Some(Stage {
                memory: cx.recycled(width.saturating_mul(2 * rows))?,
                rows,
                held: None,
            });
        }
        let cost = formula.matrix.as_ref().map_or(0, |matrix| matrix.len()) + width + 16;
        let (memory, stretch) = (cx.scratch(width.saturating_mul(6))?, STRETCH.div_ceil(cost));
        let single = tables[0].single().zip(tables[1].single());
        Ok(Self { cx, formula, exact, single, memory, held: None, stage, stretch, left: stretch })
    }

    /// Sets the distance to each entry's row of `y`. The `queries` have equal runs of the entries.
    pub(super) fn measure(
        &mut self,
        mut queries: Range<usize>,
        mut entries: &mut [Entry],
    ) -> Result<()> {
        let (run, is_one) = (entries.len() / queries.len().max(1), queries.len() == 1);
        while !entries.is_empty() {
            if self.left == 0 {
                self.cx.check()?;
                self.left = self.stretch;
            }
            let (batch, first);
            let len = if is_one { self.left } else { self.left.next_multiple_of(run) };
            (batch, entries) = entries.split_at_mut(len.min(entries.len()));
            self.left = self.left.saturating_sub(batch.len());
            (first, queries.start) = (queries.start, queries.start + batch.len() / run);
            let (how, [x, y]) = ((self.cx.simd(), self.formula.metric), self.exact);
            let run = run.min(batch.len());
            let is_done = match (&mut self.stage, &self.single) {
                (Some(stage), Some((x, y))) => stage.measure(how, (x, first, run), y, false, batch),
                (Some(stage), None) => {
                    stage.measure(how, (&x.table, first, run), &y.table, x.rounds(), batch)
                }
                (None, _) => {
                    batch.iter_mut().for_each(|entry| entry.0 = f64::NAN);
                    false
                }
            };
            for (at, entry) in batch.iter_mut().enumerate().take_while(|_| !is_done) {
                if entry.0.is_nan() {
                    entry.0 = self.general(first + at / run, entry.1);
                }
            }
        }
        Ok(())
    }

    /// The distance from row `i` of `x` to row `j` of `y`, under any metric and at any scale.
    fn general(&mut self, i: usize, j: usize) -> f64 {
        let (formula, level, mut memory) = (self.formula, self.cx.simd(), &mut self.memory[..]);
        let [x, x_rest, y, y_rest, gaps, work] =
            [(); 6].map(|()| memory.split_off_mut(..formula.width).unwrap_or_default());
        let rounds = self.exact.map(Exact::rounds);
        if self.held.replace(i) != Some(i) {
            self.exact[0].read(level, i, x, x_rest);
            normalise(formula, x, rounds[0].then_some(x_rest), work);
        }
        self.exact[1].read(level, j, y, y_rest);
        normalise(formula, y, rounds[1].then_some(y_rest), work);
        let rooms = [x, x_rest, y, y_rest, gaps, work];
        let (distance, intact) = measure(formula, rooms, rounds.contains(&true));
        self.held = self.held.filter(|_| intact);
        distance
    }
}

impl Stage {
    /// Measures each `run` of entries from its row of `x`, from `first` on, by the fused formulas.
    ///
    /// Says whether that was all. If not, it leaves NaN in the entries that need the general one.
    fn measure<T: Float>(
        &mut self,
        (level, metric): (Level, Metric),
        (x, mut first, run): (&Table<'_, T>, usize, usize),
        y: &Table<'_, T>,
        x_rounds: bool,
        entries: &mut [Entry],
    ) -> bool {
        let (width, x_lies, y_lies) = (y.width(), x.room(1) == 0, y.room(1) == 0);
        let (x_room, y_room) =
            bytemuck::cast_slice_mut::<_, T>(&mut self.memory).split_at_mut(self.rows * width);
        let mut is_done = true;
        let len =
            if x_lies && y_lies { entries.len() } else { run * if y_lies { self.rows } else { 1 } };
        for batch in entries.chunks_mut(len) {
            let (i, count) = (first, batch.len() / run);
            let queries = match self.held.replace(i) == Some(i) && count == 1 && !x_lies {
                true => Rows::new(x_room, 1, width),
                false => x.rows(level, i..i + count, &mut [], x_room),
            };
            if y_lies {
                let all = y.rows(level, 0..y.len(), &mut [], &mut []);
                is_done &= fused::distances(level, metric, (queries, all), run, batch);
            }
            for batch in batch.chunks_mut(self.rows).take_while(|_| !y_lies) {
                let mut staged: [Entry; STAGED.0] = std::array::from_fn(|at| (0.0, at));
                for (&(_, j), row) in batch.iter().zip(y_room.chunks_exact_mut(width)) {
                    y.read(level, j, row);
                }
                let (some, staged) =
                    (Rows::new(&*y_room, batch.len(), width), &mut staged[..batch.len()]);
                is_done &= fused::distances(level, metric, (queries, some), run, staged);
                batch.iter_mut().zip(staged).for_each(|(entry, staged)| entry.0 = staged.0);
            }
            // A query's formula must not depend on whether others hold huge integers.
            for (at, entries) in batch.chunks_mut(run).enumerate().take_while(|_| x_rounds) {
                if queries.row(at).iter().any(|value| value.cast::<f64>().abs() >= WHOLE_LIMIT) {
                    entries.iter_mut().for_each(|entry| entry.0 = f64::NAN);
                    is_done = false;
                }
            }
            first += count;
        }
        is_done
    }
}
