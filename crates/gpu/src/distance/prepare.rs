//! Passes over the rows that come before the engine's.

use cubecl::prelude::*;
use quernel_kernels::Layout;
use quernel_kernels::distance::{Formula, Metric};
use quernel_queue::Result;

use crate::pair::float::{
    Precision, Real, Total, constant, endless, from_words, is_finite, is_negative, is_zero, larger,
    level_of, magnitude, nan, opaque, quotient,
};
use crate::pair::groups::{Fold, Group, group_number};
use crate::pair::ranged::{ranged, scaled};
use crate::pair::rows::{Rows, Table};
use crate::pair::steps::{Form, Step, Work};
use crate::{Item, Session, Tensor, covariance, with_client};

/// The columns whose deviations are found together, along with the products of each pair of them.
const FITTED_COLUMNS: usize = 128;

/// An entry in its row's unit. One with no weight may be of any size, and counts as zero.
#[cube]
fn in_unit(value: Real, weight: Real, unit: i32) -> Real {
    select(is_zero(weight) && is_finite(value), constant(0.0), scaled(value, -unit))
}

/// Scales rows to length 1, centred or not, or else to sum 1. `rests` gets what a zero becomes.
#[cube(launch)]
fn normalise(
    _real: Precision,
    rows: &Rows,
    form: &Form,
    out: &mut Array<Real>,
    rests: &mut Array<Real>,
    anchor: usize,
    lanes: usize,
) {
    let mut group = Group::new(lanes);
    let (row, zero) = (group.row, constant(0.0));
    let (first, end) = (rows.start(row), rows.end(row));
    let start = first + group.lane;
    let is_centred = form.metric == Metric::Correlation as u32;
    let is_shared = !is_centred && form.metric != Metric::Cosine as u32;

    let mut largest = constant(0.0);
    for entry in range_stepped(start, end, lanes) {
        let counts = !is_zero(form.weight(rows.column(entry, end)));
        largest = larger(largest, select(counts, rows.value(row, entry), zero));
    }
    let unit = ranged(group.fold(largest, Fold::Largest)).exponent;

    // Taking out one of the row's own values first leaves a constant row exactly zero.
    let lacking = rows.width - (end - first);
    let origin =
        select(is_centred && lacking == 0, scaled(rows.value(row, first + anchor), -unit), zero);
    let mut sum = Total::new();
    for entry in range_stepped(start, end, lanes) {
        let (value, weight) = (rows.value(row, entry), form.weight(rows.column(entry, end)));
        let is_valid = is_finite(value) && !(is_shared && is_negative(value) && !is_zero(value));
        sum.add(select(is_valid, (in_unit(value, weight, unit) - origin) * weight, nan()));
    }
    let sum = group.fold(sum.value(), Fold::Sum);
    let mean = select(is_centred, quotient(sum, form.total.get::<Real>()), zero);

    let mut squares = Total::new();
    for entry in range_stepped(start, end, lanes) {
        let (value, weight) = (rows.value(row, entry), form.weight(rows.column(entry, end)));
        let deviation = opaque(in_unit(value, weight, unit) - origin) - mean;
        squares.add(deviation * deviation * weight);
    }
    let squares = group.fold(squares.value(), Fold::Sum) + Real::cast_from(lacking) * mean * mean;
    let size = select(is_shared, sum, Real::sqrt(squares));
    let size = select(is_finite(sum) && !is_zero(size), size, nan());

    let skipped = select(rows.is_sparse(), 0usize, row * rows.width);
    for entry in range_stepped(start, end, lanes) {
        let (value, weight) = (rows.value(row, entry), form.weight(rows.column(entry, end)));
        let share =
            (opaque(in_unit(value, weight, unit) - origin) - mean) * Real::sqrt(weight) / size;
        out[skipped + entry] =
            select(form.metric == Metric::Hellinger as u32, Real::sqrt(share), share);
    }
    if group.lane == 0 && row < rows.len {
        rests[row] = -mean / size;
    }
}

/// The rows as cosine, correlation, hellinger or jensenshannon takes them. A bad one is all NaN.
pub fn normalised(session: &Session<'_>, table: &Table, formula: &Formula) -> Result<Table> {
    let (item, weights) = (table.item(), formula.weights.as_deref());
    let work = Work {
        metric: formula.metric,
        weights: weights.map(|weights| session.upload_floats(item, weights)).transpose()?,
        total: formula.total_weight(),
        ..Work::new(Step::Squares, item, table.width)
    };
    let heaviest = weights.and_then(|weights| weights.iter().position(|&weight| weight >= 1.0));
    let (values, rests) =
        (session.recycled(item, table.values.shape())?, session.recycled(item, &[table.len])?);
    let (cubes, units) = session.units(table.len * table.lanes());
    with_client!(session, client => normalise::launch(
            client, cubes, units, item, table.arg(), work.arg(&table.values, table.width), values.arg(),
            rests.arg(), heaviest.unwrap_or(0), table.lanes(),
    ));
    Ok(Table { values, tags: Some(rests), ..table.clone() })
}

/// The standard deviation of each column of some dense tables, one on top of the other.
pub fn deviations(session: &Session<'_>, tables: &[Table]) -> Result<Vec<f64>> {
    let (len, width) = (tables.iter().map(|table| table.len).sum(), tables[0].width);
    let (stacked, mut first) = (session.recycled(tables[0].item(), &[len, width])?, 0);
    for table in tables.iter().filter(|table| !table.values.is_empty()) {
        let layout = Layout::new(&[table.len, width], &[width as isize, 1], first * width)?;
        session.copy(&table.values, &stacked.with_layout(layout)?)?;
        first += table.len;
    }
    let mut deviations = Vec::new();
    for first in (0..width).step_by(FITTED_COLUMNS) {
        let layout = Layout::new(
            &[len, FITTED_COLUMNS.min(width - first)],
            &[width as isize, 1],
            first.min(len * width),
        )?;
        deviations.extend(covariance::spread(session, &stacked.with_layout(layout)?, None)?.0);
    }
    Ok(deviations)
}

#[cube(launch)]
fn average(_real: Precision, x: &Rows, y: &Rows, out: &mut Array<Real>) {
    let mut sum = constant(0.0);
    for row in 0..x.len {
        sum += x.value(row, ABSOLUTE_POS) + y.value(row, ABSOLUTE_POS);
    }
    if ABSOLUTE_POS < x.width {
        out[ABSOLUTE_POS] = sum / Real::cast_from(2 * x.len);
    }
}

/// The mean row of two short tables of one shape.
pub fn centre(session: &Session<'_>, [x, y]: &[Table; 2]) -> Result<Tensor> {
    let (centre, (cubes, units)) =
        (session.recycled(x.item(), &[x.width])?, session.units(x.width));
    with_client!(session, client => average::launch(
            client, cubes, units, x.item(), x.arg(), y.arg(), centre.arg(),
    ));
    Ok(centre)
}

#[cube(launch)]
fn subtract(
    _real: Precision,
    rows: &Rows,
    centre: &Array<Real>,
    out: &mut Array<Real>,
    lengths: &mut Array<Real>,
    lanes: usize,
) {
    let mut group = Group::new(lanes);
    let mut squares = Total::new();
    for column in range_stepped(group.lane, rows.end(group.row), lanes) {
        let value = rows.value(group.row, column) - centre[column];
        out[group.row * rows.width + column] = value;
        squares.add(value * value);
    }
    let length = group.fold(squares.value(), Fold::Sum);
    if group.lane == 0 && group.row < rows.len {
        lengths[group.row] = length;
    }
}

/// Dense rows less `centre`, each tagged with its squared length.
pub fn centred(session: &Session<'_>, table: &Table, centre: &Tensor) -> Result<Table> {
    let item = table.item();
    let (values, lengths) =
        (session.recycled(item, table.values.shape())?, session.recycled(item, &[table.len])?);
    let (cubes, units) = session.units(table.len * table.lanes());
    with_client!(session, client => subtract::launch(
            client, cubes, units, item, table.arg(), centre.arg(), values.arg(), lengths.arg(), table.lanes(),
    ));
    Ok(Table { tags: Some(lengths), ..Table::dense(values) })
}

#[cube(launch)]
fn pack_bits(_real: Precision, rows: &Rows, out: &mut Array<Real>, words: usize) {
    let (row, first) = (ABSOLUTE_POS / words, ABSOLUTE_POS % words * 32);
    let mut word = 0u32;
    for column in first..min(first + 32, rows.end(row)) {
        word = (word << 1) | u32::cast_from(!is_zero(rows.value(row, column)));
    }
    if row < rows.len {
        out[ABSOLUTE_POS] = from_words(word, 0u32);
    }
}

/// Dense rows as [`Step::Bits`] takes them.
pub fn bits(session: &Session<'_>, table: &Table) -> Result<Table> {
    let words = table.width.div_ceil(32);
    let values = session.recycled(table.item(), &[table.len, words])?;
    let (cubes, units) = session.units(values.len());
    with_client!(session, client => pack_bits::launch(
        client, cubes, units, table.item(), table.arg(), values.arg(), words,
    ));
    Ok(Table::dense(values))
}

#[cube(launch)]
fn find_strays(
    _real: Precision,
    rows: &Rows,
    found: &mut Array<u32>,
    least: u32,
    most: u32,
    lanes: usize,
) {
    let row = group_number(lanes);
    for entry in range_stepped(rows.start(row) + ABSOLUTE_POS % lanes, rows.end(row), lanes) {
        let size = magnitude(rows.value(row, entry));
        if size != 0 && size < least || size >= most && size < endless() {
            found[0] = 1;
        }
    }
}

/// Whether every finite entry but zero has an exponent from the first up to the second.
pub fn lie_within(session: &Session<'_>, tables: &[&Table], exponents: [i32; 2]) -> Result<bool> {
    let found = session.zeros(Item::U32, &[1])?;
    for table in tables {
        let [least, most] = exponents.map(|exponent| level_of(table.item(), exponent));
        let (cubes, units) = session.units(table.len * table.lanes());
        with_client!(session, client => find_strays::launch(
                    client, cubes, units, table.item(), table.arg(), found.arg(), least, most, table.lanes(),
        ));
    }
    Ok(session.download::<u32>(&found)? == [0])
}
