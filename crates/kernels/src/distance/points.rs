//! The rows that distances are taken between.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use crate::pair::Table;
use crate::simd::{Float, Level, dispatch};
use crate::{Element, Layout, Source, View};

/// From this magnitude, not every integer is an `f64`.
pub(super) const WHOLE_LIMIT: f64 = (1_u64 << 53) as f64;
/// The elements that a scan converts at a time.
const BLOCK: usize = 4096;

/// A matrix with one point in each row, read as `T`.
#[derive(Clone, Copy)]
pub struct Points<'a, T> {
    pub(super) table: Table<'a, T>,
    integers: Option<Source<'a, i64>>,
}

impl<'a, T: Float> Points<'a, T> {
    /// The rows of `table`. If they are stored as 64-bit integers, `integers` reads the same.
    #[inline]
    pub fn new(table: Table<'a, T>, integers: Option<Source<'a, i64>>) -> Self {
        Self { table, integers }
    }

    /// As [`new`](Self::new), for the argument `name` given as a typed view.
    pub fn of_view<E: Element>(name: &'static str, view: View<'a, E>) -> Result<Self> {
        let is_long = size_of::<E>() == 8 && 0.5.cast::<E>() == E::default();
        Ok(Self::new(Table::of_view(name, view)?, is_long.then(|| Source::new(view))))
    }

    /// The same rows, for the careful formulas.
    #[inline]
    pub(super) fn exact(&self, cx: &Cx<'_>) -> Result<Exact<'a>> {
        let table = self.table.widened();
        let rounds = self.integers.is_some()
            && !all_within(cx, &table, 0..table.len(), [0.0, WHOLE_LIMIT - 1.0])?;
        Ok(Exact { table, integers: self.integers.filter(|_| rounds) })
    }

    /// A row-major copy of a few rows, unless they can be read where they lie.
    pub(super) fn gathered(&self, cx: &Cx<'_>) -> Result<Option<Gathered<T>>> {
        // The careful formulas must see the same type in the copy.
        if self.table.room(1) == 0 || size_of::<T>() == 4 && self.table.single().is_none() {
            return Ok(None);
        }
        let (len, width) = (self.table.len(), self.table.width());
        let mut values = cx.recycled(len * width)?;
        self.table.read(cx.simd(), 0, &mut values);
        Ok(Some(Gathered { values, layout: Layout::row_major(&[len, width])? }))
    }

    /// As [`exact`](Self::exact), given whether an earlier call found values that round.
    pub(super) fn exact_again(&self, rounds: bool) -> Exact<'a> {
        Exact { table: self.table.widened(), integers: self.integers.filter(|_| rounds) }
    }
}

/// A row-major copy of some points.
pub(super) struct Gathered<T> {
    values: Scratch<T>,
    layout: Layout,
}

impl<T: Float> Gathered<T> {
    pub(super) fn points(&self) -> Result<Points<'_, T>> {
        Points::of_view("data", View { data: &self.values[..], layout: &self.layout })
    }
}

/// Rows read without loss: as `f64`, and for huge integers what that rounds away.
#[derive(Clone, Copy)]
pub(super) struct Exact<'a> {
    pub(super) table: Table<'a, f64>,
    integers: Option<Source<'a, i64>>,
}

impl Exact<'_> {
    /// Whether some value is no `f64`.
    pub(super) fn rounds(&self) -> bool {
        self.integers.is_some()
    }

    /// Reads row `index`. Only if the values [round](Self::rounds) is `rest` written.
    #[inline]
    pub(super) fn read(&self, level: Level, index: usize, row: &mut [f64], rest: &mut [f64]) {
        self.table.read(level, index, row);
        if let Some(integers) = &self.integers {
            let whole: &mut [i64] = bytemuck::cast_slice_mut(rest);
            integers.gather_flat(level, index * row.len(), whole);
            for (whole, &rounded) in whole.iter_mut().zip(&*row) {
                *whole = (whole.wrapping_sub(rounded as i128 as i64) as f64).to_bits() as i64;
            }
        }
    }
}

/// Whether each finite, non-zero value in `rows` of the raw `table` has a magnitude in `bounds`.
pub(super) fn all_within<T: Float>(
    cx: &Cx<'_>,
    table: &Table<'_, T>,
    rows: std::ops::Range<usize>,
    [low, high]: [T; 2],
) -> Result<bool> {
    none(
        cx,
        table,
        rows,
        #[inline(always)]
        |value| {
            let size = value.abs();
            (size < low) & (size > T::zero()) | (size > high) & (size < T::infinity())
        },
    )
}

/// Whether every value of the raw `table` is finite.
pub(super) fn is_finite<T: Float>(cx: &Cx<'_>, table: &Table<'_, T>) -> Result<bool> {
    none(
        cx,
        table,
        0..table.len(),
        #[inline(always)]
        |value| !value.is_finite(),
    )
}

/// Whether every value of the raw `table` is 0 or 1.
pub(super) fn is_binary<T: Float>(cx: &Cx<'_>, table: &Table<'_, T>) -> Result<bool> {
    none(
        cx,
        table,
        0..table.len(),
        #[inline(always)]
        |value| (value != T::zero()) & (value != T::one()),
    )
}

fn none<T: Float>(
    cx: &Cx<'_>,
    table: &Table<'_, T>,
    rows: std::ops::Range<usize>,
    is_outside: impl Fn(T) -> bool,
) -> Result<bool> {
    let width = table.width();
    let step = (BLOCK / width.max(1)).clamp(1, rows.len().max(1));
    let mut buffer = cx.recycled::<T>(step * width)?;
    for first in rows.clone().step_by(step) {
        cx.check()?;
        let values = table.values(cx.simd(), first..rows.end.min(first + step), &mut buffer);
        let outside = dispatch!(cx.simd(), _ => {
            let mut outside = false;
            for &value in values {
                outside |= is_outside(value);
            }
            outside
        });
        if outside {
            return Ok(false);
        }
    }
    Ok(true)
}
