//! Reads pairs of rows, and measures them by the careful formulas.

use std::ops::Range;

use quernel_queue::{Cx, Result, Scratch};

use super::careful::{measure, normalise};
use super::points::Exact;
use super::{Formula, fused};
use crate::pair::{Rows, Table};
use crate::simd::Float;

/// About how many operations are done between checks for cancellation.
const STRETCH: usize = 1 << 15;
/// The most rows, and values, that are gathered at a time if they cannot be read where they lie.
const STAGED: (usize, usize) = (32, 2048);

/// A key or a distance, and the row that it belongs to.
pub(crate) type Entry = (f64, usize);

/// One thread's means to careful distances from rows of `x` to rows of `y`.
pub(super) struct Careful<'a, T> {
    cx: &'a Cx<'a>,
    formula: &'a Formula,
    exact: [&'a Exact<'a>; 2],
    /// The raw rows, if the fused formulas can take them.
    raw: Option<[Table<'a, T>; 2]>,
    /// Each row and its rest, two more rows to work in, then rooms for rows of each side as `T`.
    memory: Scratch<f64>,
    /// Which row of `x` the memory holds: for the general formula, and as `T`.
    held: [Option<usize>; 2],
    /// The rows in each of those rooms.
    staged: usize,
    /// The pairs between checks, and how many of them are left.
    stretch: usize,
    left: usize,
}

impl<'a, T: Float> Careful<'a, T> {
    /// `tables` may be prepared, and `exact` reads the same rows.
    pub(super) fn new(
        cx: &'a Cx<'a>,
        formula: &'a Formula,
        tables: [&Table<'a, T>; 2],
        exact: [&'a Exact<'a>; 2],
    ) -> Result<Self> {
        let is_fused = fused::covers(formula) && !exact[0].rounds() && !exact[1].rounds();
        let raw = (is_fused && formula.width > 0).then(|| tables.map(|table| table.prepared(None)));
        let cost = formula.matrix.as_ref().map_or(0, |matrix| matrix.len()) + formula.width + 16;
        let staged = (STAGED.1 / formula.width.max(1)).clamp(1, STAGED.0);
        let lie = raw.iter().flatten().all(|table| table.room(1) == 0);
        let memory =
            cx.scratch(formula.width.saturating_mul(if lie { 6 } else { 6 + 2 * staged }))?;
        let (held, stretch) = ([None; 2], STRETCH.div_ceil(cost));
        Ok(Self { cx, formula, exact, raw, memory, held, staged, stretch, left: stretch })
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
            self.measure_fused(first, step, batch);
            for (at, entry) in batch.iter_mut().enumerate().filter(|(_, entry)| entry.0.is_nan()) {
                entry.0 = self.general(first + at * step, entry.1);
            }
            first += batch.len() * step;
        }
        Ok(())
    }

    /// Leaves NaN in the entries that need the general formula.
    fn measure_fused(&mut self, first: usize, step: usize, entries: &mut [Entry]) {
        let Some([x, y]) = &self.raw else {
            return entries.iter_mut().for_each(|entry| entry.0 = f64::NAN);
        };
        let (level, &Formula { metric, width, .. }) = (self.cx.simd(), self.formula);
        let rooms: &mut [T] = bytemuck::cast_slice_mut(&mut self.memory[6 * width..]);
        let (x_room, y_room) = rooms.split_at_mut(rooms.len() / 2);
        let (x_lies, y_lies) = (x.room(1) == 0, y.room(1) == 0);
        let len = if y_lies && (x_lies || step == 0) { entries.len() } else { self.staged };
        for (number, batch) in entries.chunks_mut(len).enumerate() {
            let i = first + number * len * step;
            let is_held = self.held[1].replace(i) == Some(i);
            let x = match is_held && step == 0 && !x_lies {
                true => Rows::new(x_room, 1, width),
                false => x.rows(level, i..i + 1 + (batch.len() - 1) * step, &mut [], x_room),
            };
            if y_lies {
                fused::distances(
                    level,
                    metric,
                    [x, y.rows(level, 0..y.len(), &mut [], &mut [])],
                    batch,
                );
                continue;
            }
            let mut staged: [Entry; STAGED.0] = std::array::from_fn(|at| (0.0, at));
            for (&(_, j), row) in batch.iter().zip(y_room.chunks_exact_mut(width)) {
                y.read(level, j, row);
            }
            let y = Rows::new(y_room, batch.len(), width);
            fused::distances(level, metric, [x, y], &mut staged[..batch.len()]);
            batch.iter_mut().zip(staged).for_each(|(entry, staged)| entry.0 = staged.0);
        }
    }

    /// The distance from row `i` of `x` to row `j` of `y`, under any metric and at any scale.
    fn general(&mut self, i: usize, j: usize) -> f64 {
        let (formula, level, mut memory) = (self.formula, self.cx.simd(), &mut self.memory[..]);
        let [x, x_rest, y, y_rest, gaps, work] =
            [(); 6].map(|()| memory.split_off_mut(..formula.width).unwrap_or_default());
        let rounds = self.exact.map(Exact::rounds);
        if self.held[0].replace(i) != Some(i) {
            self.exact[0].read(level, i, x, x_rest);
            normalise(formula, x, rounds[0].then_some(x_rest), work);
        }
        self.exact[1].read(level, j, y, y_rest);
        normalise(formula, y, rounds[1].then_some(y_rest), work);
        let rooms = [x, x_rest, y, y_rest, gaps, work];
        let (distance, intact) = measure(formula, rooms, rounds.contains(&true));
        self.held[0] = self.held[0].filter(|_| intact);
        distance
    }
}
