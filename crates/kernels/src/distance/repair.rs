//! Runs a plan on a piece of the pairs, and redoes the values that its kernel doubts.

use std::ops::Range;

use quernel_queue::{Cx, Result};

use super::measure::Careful;
use super::plan::{Doubt, Plan};
use super::points::{Exact, all_within};
use crate::Element;
use crate::pair::{GROUP, Kernel, Piece, Sweep};
use crate::simd::{Float, Level, dispatch};

/// A plan with the rows that it is applied to.
#[derive(Clone, Copy)]
pub(super) struct Job<'a, T> {
    pub(super) cx: &'a Cx<'a>,
    pub(super) plan: &'a Plan<T>,
    pub(super) sweep: &'a Sweep<'a, T>,
    pub(super) x: &'a Exact<'a>,
    pub(super) y: &'a Exact<'a>,
}

impl<'a, T: Float> Job<'a, T> {
    /// Fills `out` with the distances of `piece`, each as accurate as promised.
    pub(super) fn compute(&self, piece: &Piece<'_, T>, out: &mut [&mut [T]]) -> Result<()> {
        let Some(kernel) = &self.plan.kernel else { return self.redo(piece, out, None) };
        let is_trusted = kernel.run(self.cx.simd(), piece.x, piece.y, out);
        let trusted = kernel.trusted().map(|range| [*range.start(), *range.end()]);
        match &self.plan.doubt {
            &Doubt::RedoUnder(floor) => {
                let [low, high] = trusted.unwrap_or([floor, T::max_value()]);
                self.redo(piece, out, Some([low.max(floor), high]))
            }
            _ if is_trusted => Ok(()),
            Doubt::Retry(slower) => {
                let floor = trusted.map_or(T::zero(), |[floor, _]| floor);
                self.retry(piece, out, floor, slower.as_ref());
                Ok(())
            }
            Doubt::RedoUnlessTame(range) if self.is_within(piece, range.tame())? => Ok(()),
            _ => self.redo(piece, out, trusted),
        }
    }

    pub(super) fn careful(&self) -> Result<Careful<'a>> {
        Careful::new(self.cx, &self.plan.formula, [self.x, self.y], [&self.sweep.x, &self.sweep.y])
    }

    fn is_within(&self, piece: &Piece<'_, T>, bounds: [f64; 2]) -> Result<bool> {
        let within = |table, rows: &Range<usize>| {
            all_within(self.cx, table, rows.clone(), bounds.map(f64::cast))
        };
        Ok(within(&self.sweep.x, &piece.rows)? && within(&self.sweep.y, &piece.columns)?)
    }

    /// Replaces the values whose magnitudes are not `trusted` by careful ones.
    fn redo(
        &self,
        piece: &Piece<'_, T>,
        out: &mut [&mut [T]],
        trusted: Option<[T; 2]>,
    ) -> Result<()> {
        let [low, high] = trusted.unwrap_or([T::one(), T::zero()]);
        let is_doubtful = |value: T| !((value.abs() >= low) & (value.abs() <= high));
        let (mut careful, mut entries) = (self.careful()?, [(0.0, 0); GROUP]);
        for (i, line) in piece.rows.clone().zip(out) {
            for (left, group) in piece.columns.clone().step_by(GROUP).zip(line.chunks_mut(GROUP)) {
                if !any(self.cx.simd(), group, is_doubtful) {
                    continue;
                }
                let mut count = 0;
                for (j, &value) in (left..).zip(&*group) {
                    entries[count].1 = j;
                    count += usize::from(is_doubtful(value));
                }
                careful.measure(i..i + 1, &mut entries[..count])?;
                entries[..count]
                    .iter()
                    .for_each(|&(one, j)| group[j - left] = self.plan.value(one));
            }
        }
        Ok(())
    }

    /// Replaces the values under `floor` by those of the `slower` kernel.
    fn retry(&self, piece: &Piece<'_, T>, out: &mut [&mut [T]], floor: T, slower: &dyn Kernel<T>) {
        const ROWS: usize = 6;
        // The slower kernel knows nothing of tags.
        let (level, x) = (self.cx.simd(), piece.x.leading(self.plan.formula.width));
        let (len, mut again) = (piece.columns.len(), [[T::zero(); GROUP]; ROWS]);
        for (top, lines) in (0..).step_by(ROWS).zip(out.chunks_mut(ROWS)) {
            for group in (0..len).step_by(GROUP).map(|left| left..len.min(left + GROUP)) {
                let is_low = |line: &&mut [T]| any(level, &line[group.clone()], |one| one < floor);
                let Some(first) = lines.iter().position(is_low) else { continue };
                let end = lines.iter().rposition(is_low).unwrap_or(first) + 1;
                let (x, y) = (x.slice(top + first..top + end), piece.y.slice(group.clone()));
                slower.run(level, x, y, &mut again.each_mut().map(|line| &mut line[..]));
                for (line, again) in lines[first..end].iter_mut().zip(&again) {
                    for (value, &better) in line[group.clone()].iter_mut().zip(again) {
                        *value = if *value < floor { better } else { *value };
                    }
                }
            }
        }
    }
}

#[inline]
fn any<T: Float>(level: Level, values: &[T], test: impl Fn(T) -> bool) -> bool {
    dispatch!(level, _ => {
        let mut found = false;
        for &value in values {
            found |= test(value);
        }
        found
    })
}
