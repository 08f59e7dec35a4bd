//! The rows that the engine reads, dense or sparse.

use cubecl::prelude::*;
use quernel_kernels::Layout;
use quernel_queue::Result;

use super::float::{Real, constant};
use crate::{Item, Session, Tensor};

/// The column after a row's last entry.
pub const END: usize = u32::MAX as usize;

/// Some consecutive rows of a matrix of `f32` or `f64`.
#[derive(Clone)]
pub struct Table {
    /// The matrix, or the entries of a sparse one at the start of their buffer.
    pub values: Tensor,
    /// Where each row's entries start, and their columns, which rise. Both are `u32`.
    pub pattern: Option<[Tensor; 2]>,
    /// A number for each row: its squared length, or the value of the entries that it lacks.
    pub tags: Option<Tensor>,
    pub first: usize,
    pub len: usize,
    pub width: usize,
}

impl Table {
    /// All the rows of a matrix.
    pub fn dense(values: Tensor) -> Self {
        let (len, width) = (values.shape()[0], values.shape()[1]);
        Self { values, pattern: None, tags: None, first: 0, len, width }
    }

    /// All the rows of a sparse matrix.
    pub fn sparse(values: Tensor, pattern: [Tensor; 2], [len, width]: [usize; 2]) -> Self {
        Self { values, pattern: Some(pattern), tags: None, first: 0, len, width }
    }

    /// A matrix in the type `item`, which is copied only if it has another.
    pub fn converted(session: &Session<'_>, matrix: &Tensor, item: Item) -> Result<Self> {
        let is_ready = matrix.item() == item;
        Ok(Self::dense(if is_ready { matrix.clone() } else { session.dense(matrix, item)? }))
    }

    pub fn item(&self) -> Item {
        self.values.item()
    }

    /// Its rows, at most `len` at a time.
    pub fn bands(&self, len: usize) -> impl Iterator<Item = Self> {
        (0..self.len).step_by(len.max(1)).map(move |skipped| Self {
            first: self.first + skipped,
            len: len.clamp(1, self.len - skipped),
            ..self.clone()
        })
    }

    /// At most `count` evenly spaced rows of a dense table.
    pub fn sample(&self, count: usize) -> Result<Self> {
        let (count, strides) = (count.min(self.len), self.values.layout().strides());
        let strides = [strides[0] * (self.len / count) as isize, strides[1]];
        let layout = Layout::new(&[count, self.width], &strides, self.values.offset())?;
        self.values.with_layout(layout).map(Self::dense)
    }

    /// Whether a column's values lie closer together than a row's.
    pub fn is_by_columns(&self) -> bool {
        matches!(self.values.layout().strides(), [down, across] if down.abs() < across.abs() && self.len > 1)
    }

    /// The units that share a row, in a pass over the entries.
    pub fn lanes(&self) -> usize {
        if self.pattern.is_some() { 32 } else { super::groups::lanes(self.width) }
    }

    pub fn arg<R: Runtime>(&self) -> RowsLaunch<R> {
        let Self { values, pattern, tags, .. } = self;
        // Positions wrap, so a negative step is its unsigned twin.
        let [row_step, column_step] = match values.layout().strides() {
            &[down, across] => [down, across].map(|step| step as u32 as usize),
            _ => [0, 1],
        };
        let [starts, columns] = pattern.as_ref().map_or([values; 2], |parts| parts.each_ref());
        RowsLaunch::new(
            values.arg(),
            starts.arg(),
            columns.arg(),
            tags.as_ref().unwrap_or(values).arg(),
            values.offset(),
            row_step,
            column_step,
            self.first,
            self.len,
            self.width,
            pattern.is_some().into(),
            tags.is_some().into(),
            self.is_by_columns().into(),
        )
    }
}

/// A [`Table`] in a kernel. A dense row has an entry for each column, numbered as that is.
#[derive(CubeLaunch, CubeType)]
pub struct Rows {
    pub values: Array<Real>,
    starts: Array<u32>,
    pub columns: Array<u32>,
    tags: Array<Real>,
    offset: usize,
    pub row_step: usize,
    pub column_step: usize,
    pub first: usize,
    pub len: usize,
    pub width: usize,
    sparse: u32,
    tagged: u32,
    by_columns: u32,
}

#[cube]
impl Rows {
    /// The position of a row's entry 0.
    pub fn origin(&self, row: usize) -> usize {
        self.offset + (self.first + row) * self.row_step
    }

    pub fn value(&self, row: usize, entry: usize) -> Real {
        self.values[self.origin(row) + entry * self.column_step]
    }

    pub fn is_by_columns(&self) -> bool {
        self.by_columns != 0
    }

    pub fn is_sparse(&self) -> bool {
        self.sparse != 0
    }

    /// A row's first entry.
    pub fn start(&self, row: usize) -> usize {
        select(self.is_sparse(), self.starts[self.first + row] as usize, 0usize)
    }

    /// One past a row's last entry. A row past the table's end has none.
    pub fn end(&self, row: usize) -> usize {
        let end = select(self.is_sparse(), self.starts[self.first + row + 1] as usize, self.width);
        select(row < self.len, end, 0usize)
    }

    /// An entry's column, or [`END`] from `end` on.
    pub fn column(&self, entry: usize, end: usize) -> usize {
        let mut column = select(entry < end, entry, END);
        if self.is_sparse() && entry < end {
            column = self.columns[entry] as usize;
        }
        column
    }

    /// A row's tag, or zero if there are none.
    pub fn tag(&self, row: usize) -> Real {
        select(self.tagged != 0, self.tags[self.first + row], constant(0.0))
    }
}

/// A place in one row, on a walk through the columns that either of two rows has.
#[derive(CubeType)]
pub struct Cursor {
    /// The next column that this row has.
    pub column: usize,
    entry: usize,
    end: usize,
    origin: usize,
    /// The value in the columns that it lacks.
    pub rest: Real,
}

#[cube]
impl Cursor {
    pub fn new(rows: &Rows, row: usize) -> Cursor {
        let (entry, end) = (rows.start(row), rows.end(row));
        let rest = select(rows.is_sparse(), rows.tag(row), constant(0.0));
        Cursor { column: rows.column(entry, end), entry, end, origin: rows.origin(row), rest }
    }

    /// The value in `column`, which is not past its own, and then steps over that.
    pub fn take(&mut self, rows: &Rows, column: usize) -> Real {
        let mut value = self.rest;
        if self.column == column {
            value = rows.values[self.origin + self.entry * rows.column_step];
            self.entry += 1;
            self.column = rows.column(self.entry, self.end);
        }
        value
    }
}
