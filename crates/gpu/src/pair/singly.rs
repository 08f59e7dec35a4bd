//! The kernel with a unit for each pair: for sparse rows, and for a side too short to tile.
//!
//! It takes the tiled kernel's steps in the same order, so both give a pair the same bits.

use cubecl::prelude::*;

use super::cells::Cells;
use super::float::{Precision, Real};
use super::rows::{Cursor, END, Rows};
use super::steps::{Form, Step, Sums};

/// Neighbouring units take `stack` rows of `x`, so that a plane reads fewer different rows.
#[cube(launch)]
pub fn sweep_singly(
    _real: Precision,
    x: &Rows,
    y: &Rows,
    form: &Form,
    cells: &mut Cells,
    stack: usize,
    #[comptime] step: Step,
    #[comptime] sparse: bool,
) {
    let (stacks, place) = (x.len.div_ceil(stack), ABSOLUTE_POS / stack);
    let (column, line) = (place % y.len, place / y.len);
    let (row, span) = (line % stacks * stack + ABSOLUTE_POS % stack, line / stacks);
    if span >= form.spans || row >= x.len || column < cells.lead(x.first + row) {
        terminate!();
    }
    let mut sums = Sums::new(step, 1usize);
    if sparse {
        let mut own = Cursor::new(x, row);
        let mut other = Cursor::new(y, column);
        let mut taken = 0usize;
        while min(own.column, other.column) != END {
            if (taken & (form.chain - 1)) == 0 {
                sums.carry();
            }
            let at = min(own.column, other.column);
            sums.add(0usize, own.take(x, at), other.take(y, at), form.weight(at), form);
            taken += 1;
        }
        sums.settle();
        sums.add_rest(Real::cast_from(x.width - taken), own.rest - other.rest);
    } else {
        let first = span * form.span;
        let end = first + min(form.span, x.width - first);
        for start in range_stepped(first, end, form.chain) {
            sums.carry();
            for at in start..min(start + form.chain, end) {
                sums.add(0usize, x.value(row, at), y.value(column, at), form.weight(at), form);
            }
        }
        sums.settle();
    }
    sums.finish(form);
    let (origin, value) = (cells.origin(x.first, span * x.len + row), sums.sums[0]);
    cells.values[origin + column] = value;
    if cells.doubts(value) {
        cells.mark(row, column);
    }
}
