//! The metrics for one pair at a time, safe at any scale and with a compensated sum.

use cubecl::prelude::*;
use quernel_queue::Result;

use crate::pair::cells::{BLOCK, Cells, Sink};
use crate::pair::float::{Precision, Real, constant, is_finite, is_nan, is_zero, nan};
use crate::pair::groups::UNITS;
use crate::pair::ranged::{Ranged, joined, ranged};
use crate::pair::rows::{Cursor, END, Rows, Table};
use crate::pair::steps::{Step, Work, ln_quotient};
use crate::{Session, with_client};

/// The numbers that come before the weights: the order, its inverse, the scale and the width.
const NUMBERS: usize = 6;

#[derive(CubeLaunch, CubeType)]
struct Recipe {
    /// The [`NUMBERS`], then each weight's fraction and exponent.
    numbers: Array<Real>,
    weighted: u32,
    step: u32,
    root: u32,
}

#[cube]
impl Recipe {
    fn is(&self, #[comptime] step: Step) -> bool {
        self.step == step as u32
    }

    fn weight(&self, column: usize) -> Ranged {
        let at = NUMBERS + 2 * column;
        let exponent = select(self.weighted != 0, i32::cast_from(self.numbers[at + 1]), 0i32);
        joined(select(self.weighted != 0, self.numbers[at], constant(1.0)), exponent)
    }
}

#[derive(CubeType)]
struct Sum {
    total: Ranged,
    lost: Ranged,
}

#[cube]
impl Sum {
    fn new() -> Sum {
        Sum { total: joined(constant(0.0), 0i32), lost: joined(constant(0.0), 0i32) }
    }

    fn add(&mut self, term: Ranged) {
        let part = term.plus(self.lost);
        let total = self.total.plus(part);
        if is_finite(total.fraction) {
            self.lost.set(part.minus(total.minus(self.total)));
        }
        self.total.set(total);
    }
}

/// The widest gap that has weight, or NaN if any is.
#[cube]
fn widest(x: &Rows, y: &Rows, i: usize, j: usize, recipe: &Recipe) -> Ranged {
    let mut own = Cursor::new(x, i);
    let mut other = Cursor::new(y, j);
    let mut widest = joined(constant(0.0), 0i32);
    let is_needed = recipe.is(Step::Largest) || recipe.is(Step::Powers);
    while is_needed && min(own.column, other.column) != END {
        let column = min(own.column, other.column);
        let gap = ranged(own.take(x, column)).minus(ranged(other.take(y, column)));
        let is_wider = is_nan(gap.fraction) || gap.exceeds(widest) && !is_nan(widest.fraction);
        if is_wider && !is_zero(recipe.weight(column).fraction) {
            widest.set(gap.size());
        }
    }
    widest
}

#[cube]
fn measure(x: &Rows, y: &Rows, i: usize, j: usize, recipe: &Recipe) -> Real {
    let widest = widest(x, y, i, j, recipe);
    let mut unit = joined(constant(1.0), 0i32);
    if is_finite(widest.fraction) && !is_zero(widest.fraction) {
        unit.set(widest);
    }
    let mut own = Cursor::new(x, i);
    let mut other = Cursor::new(y, j);
    let mut sum = Sum::new();
    let mut sizes = Sum::new();
    let mut absent = 0u32;
    while !recipe.is(Step::Largest) && min(own.column, other.column) != END {
        let column = min(own.column, other.column);
        let (a, b) = (ranged(own.take(x, column)), ranged(other.take(y, column)));
        let (gap, weight) = (a.minus(b).size(), recipe.weight(column));
        let mut term = gap.times(gap);
        let mut is_void = false;
        if recipe.is(Step::Absolute) || recipe.is(Step::BrayCurtis) {
            term.set(gap);
        } else if recipe.is(Step::Products) {
            term.set(a.times(b));
        } else if recipe.is(Step::Powers) {
            term.set(gap.over(unit).raised(recipe.numbers[0], recipe.numbers[1]));
        } else if recipe.is(Step::Canberra) {
            term.set(gap.over(a.size().plus(b.size())));
            is_void = is_zero(gap.fraction);
        } else if recipe.is(Step::RelativeEntropy) {
            let log = ln_quotient(a.fraction, b.fraction, a.exponent - b.exponent);
            term.set(joined(a.fraction * log, a.exponent));
            is_void = is_zero(a.fraction) && !is_nan(b.fraction);
        } else if recipe.is(Step::PresentSquares) {
            is_void = is_nan(a.fraction) || is_nan(b.fraction);
            absent += u32::cast_from(is_void);
        }
        if !is_void {
            sum.add(term.times(weight));
        }
        if recipe.is(Step::BrayCurtis) {
            sizes.add(a.plus(b).size().times(weight));
        }
    }
    let width = recipe.numbers[5];
    let mut value = sum.total.times(joined(recipe.numbers[4], 0i32));
    if recipe.is(Step::Largest) {
        value.set(widest);
    } else if recipe.is(Step::Powers) {
        value.set(value.raised(recipe.numbers[2], recipe.numbers[3]).times(unit));
    } else if recipe.is(Step::BrayCurtis) {
        value.set(value.over(sizes.total));
    } else if recipe.is(Step::PresentSquares) {
        value.set(
            value.times(joined(width, 0i32)).over(joined(width - Real::cast_from(absent), 0i32)),
        );
    }
    if recipe.root != 0 {
        value.set(value.root());
    }
    // A sparse row that could not be normalised may have no entries to show it.
    select(is_nan(own.rest + other.rest), nan(), value.value())
}

/// A cube lists the doubted cells in `height` rows of a block, and its units share them out.
#[cube(launch)]
fn redo_cells(
    _real: Precision,
    x: &Rows,
    y: &Rows,
    recipe: &Recipe,
    cells: &mut Cells,
    height: usize,
    all: u32,
) {
    let (unit, acrosses) = (UNIT_POS as usize, y.len.div_ceil(BLOCK));
    let (top, left) = (CUBE_POS / acrosses * height, CUBE_POS % acrosses * BLOCK);
    if top >= x.len || all == 0 && !cells.is_marked(top, left) {
        terminate!();
    }
    let mut listed = SharedMemory::<u32>::new(BLOCK * BLOCK);
    let count = SharedMemory::<Atomic<u32>>::new(1usize);
    if unit == 0 {
        count[0].store(0u32);
    }
    sync_cube();
    for cell in range_stepped(unit, height * BLOCK, UNITS) {
        let (row, column) = (top + cell / BLOCK, left + cell % BLOCK);
        if row < x.len
            && column < y.len
            && column >= cells.lead(x.first + row)
            && (all != 0 || cells.doubts(cells.values[cells.origin(x.first, row) + column]))
        {
            let place = count[0].fetch_add(1u32) as usize;
            listed[place] = cell as u32;
        }
    }
    sync_cube();
    for place in range_stepped(unit, count[0].load() as usize, UNITS) {
        let cell = listed[place] as usize;
        let (row, column) = (top + cell / BLOCK, left + cell % BLOCK);
        let at = cells.origin(x.first, row) + column;
        cells.values[at] = measure(x, y, row, column, recipe);
    }
}

/// A number as one with few digits, whose multiples are exact, and the rest.
fn coarse_and_fine(value: f64) -> [f64; 2] {
    let coarse = f64::from_bits(value.to_bits() >> 42 << 42);
    [coarse, value - coarse]
}

/// Replaces the values that `sink` doubts, or else `all` of them.
pub fn redo(
    session: &Session<'_>,
    [x, y]: [&Table; 2],
    (work, weights): (&Work, Option<&[(f64, i32)]>),
    sink: Sink<'_>,
    all: bool,
) -> Result<()> {
    let orders = [work.order, work.order.recip().min(1e30)].map(coarse_and_fine);
    let mut numbers = [orders[0], orders[1], [work.scale, x.width as f64]].concat();
    let pairs =
        weights.into_iter().flatten().map(|&(fraction, exponent)| [fraction, exponent.into()]);
    numbers.extend(pairs.flatten());
    let numbers = session.upload_floats(work.item, &numbers)?;
    // A unit takes only one cell where its loops are limited.
    let height = if session.abilities().loop_limit < usize::MAX { UNITS / BLOCK } else { BLOCK };
    let (cubes, units) = session.units(x.len.div_ceil(height) * y.len.div_ceil(BLOCK) * UNITS);
    let (weighted, step, root) = (weights.is_some().into(), work.step as u32, work.root.into());
    with_client!(session, client => redo_cells::launch(
            client, cubes, units, work.item, x.arg(), y.arg(), RecipeLaunch::new(numbers.arg(), weighted, step, root),
            sink.arg(y.len), height, all.into(),
    ));
    Ok(())
}
