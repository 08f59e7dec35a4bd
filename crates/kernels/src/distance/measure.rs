//! Reads pairs of rows, and measures them by the careful formulas.

use std::ops::Range;

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::careful::{largest, measure, normalise};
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
    /// `y`, if it is stored as `f32`.
    single: Option<Table<'a, f32>>,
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
    /// `exact` reads the rows of both sides, and `y`, which may be prepared, those of the second.
    pub(super) fn new<T: Float>(
        cx: &'a Cx<'a>,
        formula: &'a Formula,
        exact: [&'a Exact<'a>; 2],
        y: &Table<'a, T>,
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
        let single = y.single();
        Ok(Self { cx, formula, exact, single, memory, held: None, stage, stretch, left: stretch })
    }

    /// Sets the distance to each entry's row of `y`: from one query, or else from one query each.
    pub(super) fn measure(
        &mut self,
        queries: Range<usize>,
        mut entries: &mut [Entry],
    ) -> Result<()> {
        let (step, mut first) = (usize::from(queries.len() > 1), queries.start);
        while !entries.is_empty() {
            if self.left == 0 {
                self.cx.check()?;
                self.left = self.stretch;
            }
            let batch;
            (batch, entries) = entries.split_at_mut(self.left.min(entries.len()));
            self.left -= batch.len();
            let (how, [x, y]) = ((self.cx.simd(), self.formula.metric), self.exact);
            match (&mut self.stage, &self.single) {
                (Some(stage), Some(y)) => stage.measure(how, (x, first, step), y, batch),
                (Some(stage), None) => stage.measure(how, (x, first, step), &y.table, batch),
                (None, _) => batch.iter_mut().for_each(|entry| entry.0 = f64::NAN),
            }
            for (at, entry) in batch.iter_mut().enumerate().filter(|(_, entry)| entry.0.is_nan()) {
                entry.0 = self.general(first + at * step, entry.1);
            }
            first += batch.len() * step;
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
    /// Measures from the rows of `x` at `first` and each `step` on, by the fused formulas.
    ///
    /// Leaves NaN in the entries that need the general one.
    fn measure<T: Float>(
        &mut self,
        (level, metric): (Level, Metric),
        (x, first, step): (&Exact<'_>, usize, usize),
        y: &Table<'_, T>,
        entries: &mut [Entry],
    ) {
        let (width, x_lies, y_lies) = (y.width(), x.table.room(1) == 0, y.room(1) == 0);
        let (x_room, y_room) = self.memory.split_at_mut(self.rows * width);
        let y_room: &mut [T] = bytemuck::cast_slice_mut(y_room);
        let len = if y_lies && (x_lies || step == 0) { entries.len() } else { self.rows };
        for (number, batch) in entries.chunks_mut(len).enumerate() {
            let i = first + number * len * step;
            let queries = match self.held.replace(i) == Some(i) && step == 0 && !x_lies {
                true => Rows::new(x_room, 1, width),
                false => x.table.rows(level, i..i + 1 + (batch.len() - 1) * step, &mut [], x_room),
            };
            if y_lies {
                let all = y.rows(level, 0..y.len(), &mut [], &mut []);
                fused::distances(level, metric, (queries, all), batch);
            } else {
                let mut staged: [Entry; STAGED.0] = std::array::from_fn(|at| (0.0, at));
                for (&(_, j), row) in batch.iter().zip(y_room.chunks_exact_mut(width)) {
                    y.read(level, j, row);
                }
                let some = Rows::new(&*y_room, batch.len(), width);
                fused::distances(level, metric, (queries, some), &mut staged[..batch.len()]);
                batch.iter_mut().zip(staged).for_each(|(entry, staged)| entry.0 = staged.0);
            }
            // A query's formula must not depend on whether others hold huge integers.
            for (at, entry) in batch.iter_mut().enumerate().take_while(|_| x.rounds()) {
                if largest(queries.row(at * step)) >= WHOLE_LIMIT {
                    entry.0 = f64::NAN;
                }
            }
        }
    }
}
