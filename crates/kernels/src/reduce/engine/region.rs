//! Where in an input the elements of one tile lie.

use std::ops::Range;

use super::{ARRAYS, Group, Split};

/// Some values of some results: `rows` numbers the values, and `results` the results.
pub struct Window {
    pub results: Range<usize>,
    pub rows: Range<usize>,
    /// How many rows lie side by side in one row of the tile. If several, all are in one line.
    pub fold: usize,
}

fn fill_evenly(table: &mut Vec<usize>, start: usize, step: isize, len: usize) {
    table.extend((0..len).map(|i| start.wrapping_add_signed(step.wrapping_mul(i as isize))));
}

pub fn fill_offsets(
    table: &mut Vec<usize>,
    group: &Group<ARRAYS>,
    array: usize,
    base: usize,
    range: Range<usize>,
) {
    for (start, len) in group.lines(array, base, range) {
        fill_evenly(table, start, group.line_stride(array), len);
    }
}

/// Makes `table` the starts of `height` rows of `pitch` bytes.
pub fn dense_rows(table: &mut Vec<usize>, pitch: usize, height: usize) -> &[usize] {
    table.clear();
    fill_evenly(table, 0, pitch as isize, height);
    table
}

/// A [`Window`] on one input. An element's position is its row's plus its column's.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    split: &'a Split<ARRAYS>,
    array: usize,
    window: &'a Window,
    pub width: usize,
    pub height: usize,
    /// The distance between neighbouring rows, and columns, if it is always the same.
    pub row_step: Option<isize>,
    pub column_step: Option<isize>,
}

impl<'a> Region<'a> {
    pub fn new(split: &'a Split<ARRAYS>, array: usize, window: &'a Window) -> Self {
        let Window { results, rows, fold } = window;
        let (down, along) = (split.reduced.line_stride(array), split.kept.line_stride(array));
        let folds_evenly = *fold == 1 || down == along.wrapping_mul(results.len() as isize);
        Self {
            split,
            array,
            window,
            width: results.len() * fold,
            height: rows.len() / fold,
            row_step: split.reduced.is_one_line(rows).then(|| down * *fold as isize),
            column_step: (folds_evenly && split.kept.is_one_line(results)).then_some(along),
        }
    }

    /// The position of the first element.
    pub fn corner(&self) -> usize {
        self.split.reduced.position(self.array, self.left(), self.window.rows.start)
    }

    /// The position of the first result's first value.
    fn left(&self) -> usize {
        self.split.kept.position(
            self.array,
            self.split.origins[self.array],
            self.window.results.start,
        )
    }

    /// Makes `table` the position of each row's first element, times `scale`.
    pub fn list_rows(&self, scale: usize, table: &mut Vec<usize>) {
        table.clear();
        if let Some(step) = self.row_step {
            return fill_evenly(
                table,
                self.corner() * scale,
                step.wrapping_mul(scale as isize),
                self.height,
            );
        }
        fill_offsets(table, &self.split.reduced, self.array, self.left(), self.window.rows.clone());
        table.iter_mut().for_each(|row| *row *= scale);
    }

    /// The distance between the elements of a piece.
    pub fn piece_step(&self) -> isize {
        self.split.kept.line_stride(self.array)
    }

    /// The length of a piece that nothing cuts short.
    pub fn piece_len(&self) -> usize {
        self.split.kept.line_len()
    }

    /// Hands over a row as pieces of lines: how far each starts past the row's start, and its length.
    #[inline(always)]
    pub fn for_pieces(&self, mut take: impl FnMut(usize, usize)) {
        let (Split { kept, reduced, .. }, results) = (self.split, &self.window.results);
        let first = kept.position(self.array, 0, results.start);
        for beside in 0..self.window.fold {
            let base =
                beside.wrapping_mul(reduced.line_stride(self.array) as usize).wrapping_sub(first);
            for (start, len) in kept.lines(self.array, base, results.clone()) {
                take(start, len);
            }
        }
    }

    /// Makes `table` the distance of each column from the first.
    pub fn list_columns(&self, table: &mut Vec<usize>) {
        table.clear();
        self.for_pieces(|start, len| fill_evenly(table, start, self.piece_step(), len));
    }
}
