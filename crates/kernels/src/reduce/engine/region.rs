//! Where in an input the elements of one tile lie.

use std::ops::Range;

use super::block::Tables;
use super::gather::Pieces;
use super::{ARRAYS, Group, Split};

/// Some values of some results: `rows` numbers the values, and `results` the results.
pub struct Window {
    pub results: Range<usize>,
    pub rows: Range<usize>,
    /// How many rows lie side by side in one row of the tile. If several, all are in one line.
    pub fold: usize,
    /// Whether the results are whole lines, evenly spaced, that may be read in place.
    pub in_tables: bool,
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
        let Window { results, rows, fold, .. } = window;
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

    /// The tables that the results fall into, for elements of `size` bytes.
    pub fn tables(&self, size: usize) -> Option<Tables> {
        let kept = &self.split.kept;
        let step = kept.tables(self.array).1 as usize;
        self.window.in_tables.then(|| Tables { width: kept.line_len() * size, step: step * size })
    }

    /// Hands over the rows as lines: each one's first position, its length and its step.
    #[inline(always)]
    pub fn for_lines(&self, mut take: impl FnMut(usize, usize, isize)) {
        let (reduced, rows) = (&self.split.reduced, self.window.rows.clone());
        match self.row_step {
            Some(step) => take(self.corner(), self.height, step),
            None => (reduced.lines(self.array, self.left(), rows))
                .for_each(|(start, len)| take(start, len, reduced.line_stride(self.array))),
        }
    }

    /// The greatest position at which a row starts.
    pub fn furthest_row(&self) -> usize {
        let mut furthest = 0;
        self.for_lines(|start, len, step| {
            furthest = furthest.max(start + (len - 1) * step.max(0) as usize);
        });
        furthest
    }

    /// About how many elements one line of rows and one list of pieces cover.
    pub fn patch_area(&self) -> usize {
        let Split { kept, reduced, .. } = self.split;
        let height = if self.row_step.is_some() { self.height } else { reduced.line_len() };
        let axes = if kept.line_stride(self.array) == 1 { 2 } else { 1 };
        let even = kept.shape().iter().rev().take(axes).product::<usize>();
        height * if self.column_step.is_some() { self.width } else { even.min(self.width) }
    }

    /// Makes `list` the pieces of a row, which start where the row does.
    pub fn list_pieces(&self, list: &mut Vec<Pieces>) {
        let (Split { kept, reduced, .. }, Window { results, fold, .. }) = (self.split, self.window);
        let (line, stride) = (kept.line_len(), kept.line_stride(self.array));
        let down = reduced.line_stride(self.array);
        let evenly = |start, count, step| match step {
            1 => Pieces { start, count: 1, step: 0, len: count },
            _ => Pieces { start, count, step, len: 1 },
        };
        list.clear();
        if let Some(step) = self.column_step {
            return list.push(evenly(0, self.width, step));
        }
        if stride == 1 && kept.is_one_line(results) {
            return list.push(Pieces { start: 0, count: *fold, step: down, len: results.len() });
        }
        let (lines, step) = kept.tables(self.array);
        let first = kept.position(self.array, 0, results.start);
        for beside in 0..*fold {
            let (base, mut at) =
                (beside.wrapping_mul(down as usize).wrapping_sub(first), results.start);
            while at < results.end {
                let (start, left) = (kept.position(self.array, base, at), results.end - at);
                let pieces = match at % line {
                    0 if stride == 1 && left >= line => Pieces {
                        start,
                        count: (left / line).min(lines - at / line % lines),
                        step,
                        len: line,
                    },
                    column => evenly(start, left.min(line - column), stride),
                };
                list.push(pieces);
                at += pieces.count * pieces.len;
            }
        }
    }

    /// Makes `table` the distance of each column from the first.
    pub fn list_columns(&self, table: &mut Vec<usize>) {
        let (Split { kept, reduced, .. }, results) = (self.split, &self.window.results);
        let first = kept.position(self.array, 0, results.start);
        table.clear();
        for beside in 0..self.window.fold {
            let base =
                beside.wrapping_mul(reduced.line_stride(self.array) as usize).wrapping_sub(first);
            fill_offsets(table, kept, self.array, base, results.clone());
        }
    }
}
