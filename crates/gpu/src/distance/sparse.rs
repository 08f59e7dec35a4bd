//! Turns the caller's matrices into tables: sorted sparse rows, or dense ones where those are faster.

use cubecl::prelude::*;
use quernel_kernels::sparse::{Compressed, Format, Pattern, sum};
use quernel_kernels::{Layout, Source, View};
use quernel_queue::{Fault, Result};

use super::Points;
use super::prepare::lie_within;
use crate::pair::float::{Precision, Real};
use crate::pair::groups::group_number;
use crate::pair::rows::{Rows, Table};
use crate::pair::steps::Work;
use crate::{Item, Session, Tensor, with_client};

/// The most rows or columns in a sparse matrix. No negative index is under it as a `u32`.
const LONGEST: usize = i32::MAX as usize;
/// About how many instructions' time it takes to find a column in two sparse rows.
const MERGE_COST: usize = 96;
/// The units that check a sparse row.
const LANES: usize = 32;

/// The structure of a sparse matrix, as the caller gave it.
#[derive(Clone, Copy)]
pub struct Sparse<'a> {
    /// Which way it is compressed.
    pub format: Format,
    /// Its height and width.
    pub shape: [usize; 2],
    /// Where each line's entries start, and the last line's end.
    pub indptr: &'a Tensor,
    /// Where each entry lies along its line.
    pub indices: &'a Tensor,
}

#[cube(launch)]
fn saturate(wide: &Array<u64>, narrow: &mut Array<u32>, len: usize) {
    if ABSOLUTE_POS < len {
        narrow[ABSOLUTE_POS] = min(wide[ABSOLUTE_POS], 0xffff_ffffu64) as u32;
    }
}

/// Integers as words, in which any that is negative or too large is past [`LONGEST`].
fn words(session: &Session<'_>, integers: &Tensor) -> Result<Tensor> {
    let item = integers.item();
    if item.size() < 8 {
        return session.dense(integers, if item.size() == 4 { item } else { Item::I32 });
    }
    let (wide, narrow) =
        (session.dense(integers, item)?, session.recycled(Item::U32, integers.shape())?);
    let (cubes, units) = session.units(wide.len());
    with_client!(session, client => saturate::launch(client, cubes, units, wide.arg(), narrow.arg(), wide.len()));
    Ok(narrow)
}

/// Sets `found[0]` unless the rows are well formed and sorted, and `found[1]` to the longest's length.
#[cube(launch)]
fn inspect(
    starts: &Array<u32>,
    columns: &Array<u32>,
    found: &mut Array<Atomic<u32>>,
    len: usize,
    width: u32,
    entries: u32,
) {
    let (row, lane) = (group_number(LANES), ABSOLUTE_POS % LANES);
    let (start, end) = (starts[row], starts[min(row + 1, len)]);
    if row > len {
        terminate!();
    }
    let mut is_flawed = start > end || end > entries || row == 0 && start != 0;
    if !is_flawed {
        for entry in range_stepped(start as usize + lane, end as usize, LANES) {
            let is_first = entry == start as usize;
            is_flawed = is_flawed
                || columns[entry] >= width
                || !is_first && columns[entry - 1] >= columns[entry];
        }
        if lane == 0 && end - start > found[1].load() {
            found[1].fetch_max(end - start);
        }
    }
    if is_flawed {
        found[0].store(1u32);
    }
}

fn source<'a, T: quernel_kernels::Element>(data: &'a [T], layout: &'a Layout) -> Source<'a, T> {
    Source::new(View { data, layout })
}

/// Has the host name the flaw in a structure, or else sort it into rows with no duplicates.
fn tidied(
    session: &Session<'_>,
    points: Points<'_>,
    sparse: Sparse<'_>,
    item: Item,
) -> Result<(Table, usize)> {
    let download = |part| session.download::<i64>(&session.dense(part, Item::I64)?);
    let (indptr, indices) = (download(sparse.indptr)?, download(sparse.indices)?);
    let values = session.download_floats(points.values)?;
    let (lines, entries) =
        (Layout::row_major(&[indptr.len()])?, Layout::row_major(&[indices.len()])?);
    let Sparse { format, shape, .. } = sparse;
    let (indptr, indices) = (source(&indptr, &lines), source(&indices, &entries));
    let pattern = Pattern { name: points.name, format, shape, indptr, indices };
    let is_boolean = points.values.item() == Item::Bool;
    let merge = |values: &[f64]| sum(values).map(|sum| if is_boolean { sum.min(1.0) } else { sum });
    let rows =
        Compressed::new(session.cx(), &pattern, source(&values, &entries), &merge, Format::Csr)?;
    let upload = |part: &[usize]| {
        session.upload(Item::U32, &part.iter().map(|&at| at as u32).collect::<Vec<_>>())
    };
    let pattern = [upload(&rows.offsets)?, upload(&rows.indices)?];
    let longest = (0..rows.lines()).map(|line| rows.entries(line).len()).max();
    Ok((
        Table::sparse(session.upload_floats(item, &rows.values)?, pattern, shape),
        longest.unwrap_or(0),
    ))
}

/// The checked rows, and the most entries that any has.
fn table(session: &Session<'_>, points: Points<'_>, item: Item) -> Result<(Table, usize)> {
    let Some(sparse @ Sparse { shape: [len, width], .. }) = points.sparse else {
        return Ok((Table::converted(session, points.values, item)?, points.values.shape()[1]));
    };
    if len.max(width).max(points.values.len()) > LONGEST {
        return Err(
            Fault::Unsupported.of(points.name, format!("over {LONGEST} rows, columns or entries"))
        );
    }
    if sparse.format == Format::Csr {
        let (starts, columns) = (words(session, sparse.indptr)?, words(session, sparse.indices)?);
        let (found, (cubes, units)) =
            (session.zeros(Item::U32, &[2])?, session.units((len + 1) * LANES));
        with_client!(session, client => inspect::launch(
            client, cubes, units, starts.arg(), columns.arg(), found.arg(), len, width as u32, columns.len() as u32,
        ));
        if let [0, longest] = session.download::<u32>(&found)?[..] {
            let values = session.dense(points.values, item)?;
            return Ok((Table::sparse(values, [starts, columns], sparse.shape), longest as usize));
        }
    }
    tidied(session, points, sparse, item)
}

#[cube(launch)]
fn scatter(_real: Precision, rows: &Rows, out: &mut Array<Real>, lanes: usize) {
    let row = group_number(lanes);
    let end = rows.end(row);
    for entry in range_stepped(rows.start(row) + ABSOLUTE_POS % lanes, end, lanes) {
        out[row * rows.width + rows.column(entry, end)] = rows.value(row, entry);
    }
}

fn densified(session: &Session<'_>, table: &Table) -> Result<Table> {
    let values = session.zeros(table.item(), &[table.len, table.width])?;
    let (cubes, units) = session.units(table.len * table.lanes());
    with_client!(session, client => scatter::launch(
            client, cubes, units, table.item(), table.arg(), values.arg(), table.lanes(),
    ));
    Ok(Table::dense(values))
}

/// The time that a pair of rows takes, where a step has this `cost`.
pub fn pair_cost([x, y]: [&Table; 2], cost: usize) -> usize {
    let entries = |table: &Table| table.values.len().div_ceil(table.len.max(1));
    match x.pattern.is_some() || y.pattern.is_some() {
        true => (entries(x) + entries(y)) * (MERGE_COST + cost),
        false => x.width * cost,
    }
}

/// A table for each of one or two sides. With `dense`, none is sparse.
pub fn tables(
    session: &Session<'_>,
    sides: &[Points<'_>],
    work: &Work,
    dense: bool,
) -> Result<Vec<Table>> {
    let (mut tables, mut longest) = (Vec::new(), 0);
    for &points in sides {
        let (table, entries) = table(session, points, work.item)?;
        check_exact(session, points.name, points.values.item(), &table)?;
        tables.push(table);
        longest += entries * 2 / sides.len();
    }
    let (x, y, cost) = (&tables[0], &tables[sides.len() - 1], work.step.cost());
    let fits = |table: &Table| {
        table.pattern.is_none() || table.len * table.width <= session.room(work.item)
    };
    let dense = dense || x.width * cost <= pair_cost([x, y], cost) && fits(x) && fits(y);
    session.check_turns(sides[0].name, 2 * if dense { x.width } else { longest.min(x.width) })?;
    for table in tables.iter_mut().filter(|table| dense && table.pattern.is_some()) {
        *table = densified(session, table)?;
    }
    Ok(tables)
}

/// Refuses the argument `name` if it was `given` as integers that its `table` may have rounded.
pub fn check_exact(
    session: &Session<'_>,
    name: &'static str,
    given: Item,
    table: &Table,
) -> Result<()> {
    let digits = f64::MANTISSA_DIGITS as i32;
    if matches!(given, Item::I64 | Item::U64) && !lie_within(session, &[table], [0, digits])? {
        return Err(Fault::Unsupported.of(name, format!("integers of 2^{digits} or more")));
    }
    Ok(())
}
