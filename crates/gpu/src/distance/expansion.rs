//! Squared differences as both rows' squared lengths less twice their product.
//!
//! Dense rows then take half the instructions, and sparse ones only the columns that both have. A
//! pair that cancels gets NaN, and is redone.

use cubecl::prelude::*;
use quernel_kernels::distance::Metric;
use quernel_queue::Result;

use super::prepare;
use crate::pair::cells::{BLOCK, Cells, Part, Sink};
use crate::pair::float::{Precision, Real, Total, constant, is_zero};
use crate::pair::rows::{Rows, Table};
use crate::pair::steps::{Form, Step, Sums, Work};
use crate::{Item, Session, Tensor, with_client};

/// The rows of each dense side that show whether many pairs would cancel.
const PROBED: usize = 64;
/// The most elements in a panel of sparse rows made dense.
const PANEL: usize = 1 << 26;

/// Both sides, tagged with their squared lengths.
pub struct Expansion {
    sides: [Table; 2],
    route: Route,
    work: Work,
}

enum Route {
    /// Dense rows less a common centre, and their halves if the device has a use for them.
    Centred(Option<[Tensor; 2]>),
    /// Sparse rows, and a matrix of zeros with a row for each of their columns.
    Gathered(Tensor),
}

#[cube(launch)]
fn squared_lengths(_real: Precision, rows: &Rows, lengths: &mut Array<Real>) {
    let mut squares = Total::new();
    for entry in rows.start(ABSOLUTE_POS)..rows.end(ABSOLUTE_POS) {
        let value = rows.value(ABSOLUTE_POS, entry);
        squares.add(value * value);
    }
    if ABSOLUTE_POS < rows.len {
        // What a row lacks is zero, or NaN if it could not be normalised.
        lengths[ABSOLUTE_POS] = squares.value() + rows.tag(ABSOLUTE_POS);
    }
}

/// Writes sparse rows into the columns of `panel`, which is `across` wide, or else `erases` them.
#[cube(launch)]
fn place_rows(
    _real: Precision,
    rows: &Rows,
    panel: &mut Array<Real>,
    across: usize,
    lanes: usize,
    erases: u32,
) {
    let row = ABSOLUTE_POS / lanes;
    let end = rows.end(row);
    for entry in range_stepped(rows.start(row) + ABSOLUTE_POS % lanes, end, lanes) {
        let at = rows.column(entry, end) * across + row;
        panel[at] = select(erases != 0, constant(0.0), rows.value(row, entry));
    }
}

/// A plane goes through one row of `x`, and each unit looks its columns up in one row of `y`.
#[cube(launch)]
fn sweep_panel(
    _real: Precision,
    x: &Rows,
    y: &Rows,
    panel: &Array<Real>,
    form: &Form,
    cells: &mut Cells,
    across: usize,
) {
    let (row, column) = (ABSOLUTE_POS / across, ABSOLUTE_POS % across);
    if row >= x.len || column >= y.len || y.first + column < cells.lead(x.first + row) {
        terminate!();
    }
    let mut products = Total::new();
    for entry in x.start(row)..x.end(row) {
        let product = x.values[entry] * panel[x.columns[entry] as usize * across + column];
        // Only shared columns count, so that swapping the rows changes no bit.
        if !is_zero(product) {
            products.add(product);
        }
    }
    let mut sums = Sums::new(Step::Expanded, 1usize);
    sums.sums[0] = products.value();
    sums.expand(0usize, x.tag(row) + y.tag(column));
    sums.finish(form);
    let line = cells.line(x.first, x.len, row, 0usize);
    if cells.put(line, y.first + column, sums.sums[0]) {
        cells.mark(row, y.first + column);
    }
}

impl Expansion {
    /// For the unweighted squares of `work`, if that is likely to gain.
    pub fn new(session: &Session<'_>, sides: [&Table; 2], work: &Work) -> Result<Option<Self>> {
        let work = Work { step: Step::Expanded, ..work.clone() };
        match sides.map(|side| side.pattern.is_some()) {
            _ if sides.iter().any(|side| side.len < 4 * BLOCK) => Ok(None),
            [false, false] => Self::centred(session, sides, work),
            [true, true] if work.metric != Metric::Correlation => {
                Self::gathered(session, sides, work)
            }
            _ => Ok(None),
        }
    }

    fn centred(session: &Session<'_>, [x, y]: [&Table; 2], work: Work) -> Result<Option<Self>> {
        let is_large =
            (x.len * y.len).saturating_mul(x.width) >= session.abilities().processors << 24;
        if !is_large
            || x.width < 32
            || x.len.max(y.len) * x.width.next_multiple_of(16) > session.room(work.item) / 8 * 7
        {
            return Ok(None);
        }
        let samples = [x.sample(PROBED)?, y.sample(PROBED)?];
        let centre = prepare::centre(session, &samples)?;
        let centred = |table: &Table| prepare::centred(session, table, &centre);
        let (values, marks) =
            (session.recycled(work.item, &[PROBED; 2])?, session.recycled(Item::U32, &[1])?);
        let sink =
            Sink { values: &values, offset: 0, part: Part::All, marks: &marks, trusted: Sink::ANY };
        session.sweep(&centred(&samples[0])?, &centred(&samples[1])?, &work, sink);
        let mut values = session.download_floats(&values)?;
        // Where both sides are one matrix, each row meets itself.
        values.iter_mut().step_by(PROBED + 1).for_each(|value| *value = 0.0);
        if values.iter().filter(|value| value.is_nan()).count() > PROBED / 8 {
            return Ok(None);
        }
        let sides = [centred(x)?, centred(y)?];
        let halves = session.halves(&sides[0])?.zip(session.halves(&sides[1])?);
        Ok(Some(Self { sides, route: Route::Centred(halves.map(Into::into)), work }))
    }

    fn gathered(session: &Session<'_>, [x, y]: [&Table; 2], work: Work) -> Result<Option<Self>> {
        let across =
            (PANEL.min(session.room(work.item)) / x.width.max(1)).min(y.len + 31) / 32 * 32;
        // Each panel takes three launches, which must have enough pairs to pay for.
        if across * x.len < session.abilities().processors << 10 {
            return Ok(None);
        }
        let tagged = |table: &Table| -> Result<Table> {
            let (lengths, (cubes, units)) =
                (session.recycled(work.item, &[table.len])?, session.units(table.len));
            with_client!(session, client => squared_lengths::launch(
                client, cubes, units, work.item, table.arg(), lengths.arg(),
            ));
            Ok(Table { tags: Some(lengths), ..table.clone() })
        };
        let route = Route::Gathered(session.zeros(work.item, &[x.width, across])?);
        Ok(Some(Self { sides: [tagged(x)?, tagged(y)?], route, work }))
    }

    /// Gives `sink` the values of a `band` of the first side.
    pub fn sweep(&self, session: &Session<'_>, band: &Table, sink: Sink<'_>) {
        let Self { sides: [x, y], route, work } = self;
        let x = Table { first: band.first, len: band.len, ..x.clone() };
        let panel = match route {
            Route::Centred(Some(words)) => {
                return session.sweep_halves([&x, y], words.each_ref(), work, sink);
            }
            Route::Centred(None) => return session.sweep(&x, y, work, sink),
            Route::Gathered(panel) => panel,
        };
        let across = panel.shape()[1];
        for some in y.bands(across) {
            let place = |erases: bool| {
                let (cubes, units) = session.units(some.len * some.lanes());
                with_client!(session, client => place_rows::launch(
                    client, cubes, units, work.item, some.arg(), panel.arg(), across, some.lanes(), erases.into(),
                ));
            };
            place(false);
            let (cubes, units) = session.units(x.len * across);
            with_client!(session, client => sweep_panel::launch(
                client, cubes, units, work.item, x.arg(), some.arg(), panel.arg(),
                work.arg(&x.values, x.width), sink.arg(y.len), across,
            ));
            place(true);
        }
    }
}
