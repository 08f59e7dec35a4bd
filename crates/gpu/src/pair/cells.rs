//! Where the engine puts each pair's value, and how it marks those in doubt.

use cubecl::prelude::*;

use super::float::{Real, high};
use crate::Tensor;

/// The rows and the columns in a block of cells that shares one mark.
pub const BLOCK: usize = 64;

/// Which pairs have a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    All,
    /// Those on and over the diagonal of a square matrix.
    Upper,
    /// Those over the diagonal, one row after another.
    Condensed,
}

/// The cells of a sweep.
#[derive(Clone, Copy)]
pub struct Sink<'a> {
    pub values: &'a Tensor,
    /// The position of the sweep's first cell, or of cell (0, 1) if they are condensed.
    pub offset: usize,
    pub part: Part,
    /// Zeroed words: one for the whole, then one for each block, row by row.
    pub marks: &'a Tensor,
    /// The magnitudes, as high words, that earn no mark.
    pub trusted: [u32; 2],
}

impl Sink<'_> {
    /// Trusts every value.
    pub const ANY: [u32; 2] = [0, u32::MAX];

    pub fn arg<R: Runtime>(&self, columns: usize) -> CellsLaunch<R> {
        CellsLaunch::new(
            self.values.arg(),
            self.marks.arg(),
            self.offset,
            columns,
            (self.part != Part::All).into(),
            (self.part == Part::Condensed).into(),
            self.trusted[0],
            self.trusted[1] - self.trusted[0],
        )
    }
}

/// The `len` cells of a row, from the column `lead`.
#[derive(CubeType, Clone, Copy)]
pub struct Line {
    origin: usize,
    lead: usize,
    len: usize,
}

/// A [`Sink`] in a kernel.
#[derive(CubeLaunch, CubeType)]
pub struct Cells {
    pub values: Array<Real>,
    marks: Array<u32>,
    offset: usize,
    columns: usize,
    upper: usize,
    condensed: usize,
    least: u32,
    reach: u32,
}

#[cube]
impl Cells {
    /// The first column that has a cell in a row, which is counted from the top of the matrix.
    pub fn lead(&self, row: usize) -> usize {
        row * self.upper + self.condensed
    }

    /// The position that column 0 would have in a sweep's `row`, whose row 0 is the matrix's `first`.
    pub fn origin(&self, first: usize, row: usize) -> usize {
        let (whole, next) = (first + row, first + row + 1);
        let skipped = (whole | 1) * (next >> 1) + next;
        self.offset
            + select(self.condensed != 0, whole * self.columns - skipped, row * self.columns)
    }

    /// One of a sweep's `len` rows, in the matrix of this `span`. Past the last, it has no cells.
    pub fn line(&self, first: usize, len: usize, row: usize, span: usize) -> Line {
        let lead = select(row < len, min(self.lead(first + row), self.columns), self.columns);
        Line { origin: self.origin(first, span * len + row), lead, len: self.columns - lead }
    }

    /// Stores a value if it has a cell, and says whether that is in doubt.
    pub fn put(&mut self, line: Line, column: usize, value: Real) -> bool {
        let is_cell = column - line.lead < line.len;
        if is_cell {
            self.values[line.origin + column] = value;
        }
        is_cell && self.doubts(value)
    }

    pub fn doubts(&self, value: Real) -> bool {
        (high(value) & 0x7fff_ffff) - self.least >= self.reach
    }

    fn block(&self, row: usize, column: usize) -> usize {
        1 + row / BLOCK * self.columns.div_ceil(BLOCK) + column / BLOCK
    }

    pub fn mark(&mut self, row: usize, column: usize) {
        let block = self.block(row, column);
        self.marks[0] = 1;
        self.marks[block] = 1;
    }

    pub fn is_marked(&self, row: usize, column: usize) -> bool {
        self.marks[self.block(row, column)] != 0
    }
}
