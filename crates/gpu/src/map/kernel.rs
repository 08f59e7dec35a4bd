//! The one kernel behind copies and elementwise functions, and the order in which it visits.

use cubecl::prelude::*;
use quernel_kernels::Dims;
use quernel_queue::Result;

use super::formula::{Formula, evaluate};
use crate::access::{GROUP, Operand, OperandLaunch, Steps, UNITS};
use crate::number::convert;
use crate::{Session, Tensor, with_client};

/// Where an input runs across the result, a cube covers this many rows of the result, and a plane
/// [`PLANE_ROWS`] of them. Both sides then move whole memory sectors.
const TILE_ROWS: u32 = 32;
const PLANE_ROWS: u32 = 8;
const TILE_COLUMNS: u32 = UNITS / TILE_ROWS;

/// The number of this unit's first element, or `len` if it has none.
#[cube]
fn tiled_index(len: u32, columns: u32, #[comptime] width: u32) -> u32 {
    let across = columns.div_ceil(TILE_COLUMNS * width);
    let cube = CUBE_POS as u32;
    let band = UNIT_POS / (PLANE_ROWS * TILE_COLUMNS);
    let row = cube / across * TILE_ROWS + band * PLANE_ROWS + UNIT_POS % PLANE_ROWS;
    let column = (cube % across * TILE_COLUMNS + UNIT_POS / PLANE_ROWS % TILE_COLUMNS) * width;
    select(row < len / columns && column < columns, row * columns + column, len)
}

#[cube(launch)]
fn map_elements(
    inputs: &Sequence<Operand>,
    out: &mut Operand,
    len: u32,
    columns: u32,
    #[comptime] formula: Formula,
    #[comptime] tiled: bool,
) {
    let form = comptime![out.elements.form];
    let width = comptime![if form.grouped { GROUP } else { 1 }];
    let index = if tiled { tiled_index(len, columns, width) } else { ABSOLUTE_POS as u32 * width };
    if index < len {
        let count = inputs.len().comptime();
        let mut values = Sequence::<u64>::new();
        #[unroll]
        for position in 0..count {
            let input = inputs.index(position);
            let item = comptime![input.elements.form.item];
            let run = input.elements.run(&input.walk, 0u32, index, width);
            #[unroll]
            for place in 0..width as usize {
                values.push(convert(run[place], item, formula.items[position], formula.strict));
            }
        }
        let mut results = Sequence::<u64>::new();
        #[unroll]
        for place in 0..width as usize {
            let second = comptime![(count - 1).min(1) * width as usize + place];
            let third = comptime![(count - 1) * width as usize + place];
            let result = evaluate(values[place], values[second], values[third], formula);
            results.push(convert(result, formula.result(), form.item, formula.strict));
        }
        if form.grouped {
            out.elements.set_group(out.walk.position(index), &results, len - index);
        } else {
            out.set(index, results[0]);
        }
    }
}

/// The axes of `out` from its fastest, and whether the second is where some input runs fastest.
fn visiting_order(inputs: &[Tensor], out: &Tensor) -> (Dims, bool) {
    let step = |tensor: &Tensor, axis: usize| tensor.layout().strides()[axis].unsigned_abs();
    let mut order: Dims = (0..out.shape().len()).filter(|&axis| out.shape()[axis] > 1).collect();
    order.sort_by_key(|&axis| step(out, axis));
    let fastest = |input: &Tensor| {
        let moving = (0..order.len()).filter(|&place| step(input, order[place]) != 0);
        moving.min_by_key(|&place| step(input, order[place])).filter(|_| step(input, order[0]) != 0)
    };
    let is_long = |place: usize| out.shape()[order[place]] >= PLANE_ROWS as usize;
    let crossing = inputs.iter().filter_map(fastest).find(|&place| place > 0);
    let crossing = crossing.filter(|&place| is_long(0) && is_long(place));
    if let Some(place) = crossing {
        order[1..=place].rotate_right(1);
    }
    (order, crossing.is_some())
}

impl Session<'_> {
    /// Stores `formula` of `inputs`, which broadcast to the shape of `out`.
    pub(super) fn map(&self, formula: Formula, inputs: &[&Tensor], out: &Tensor) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let broadcast =
            |input: &&Tensor| input.with_layout(input.layout().broadcast("x", out.shape())?);
        let inputs = inputs.iter().map(broadcast).collect::<Result<Vec<_>>>()?;
        let (order, tiled) = visiting_order(&inputs, out);
        let steps_of = |tensor: &Tensor| {
            let axis = |&axis: &usize| (tensor.shape()[axis], tensor.layout().strides()[axis]);
            Steps::new(order.iter().map(axis), tensor.offset() as isize)
        };
        let (steps, len) = (steps_of(out), out.len());
        let columns = if tiled { out.shape()[order[0]] } else { len };
        let grouped = steps.is_grouped()
            && !formula.is_long()
            && (!tiled || columns.is_multiple_of(GROUP as usize));
        let across = columns.div_ceil(if grouped { GROUP as usize } else { 1 });
        let (cubes, units) = self.units(match tiled {
            true => {
                (len / columns).next_multiple_of(TILE_ROWS as usize)
                    * across.next_multiple_of(TILE_COLUMNS as usize)
            }
            false => across,
        });
        with_client!(self, client => {
            let operand = |input: &Tensor| {
                let steps = steps_of(input);
                OperandLaunch::new(input.elements(grouped && steps.is_grouped()), steps.walk())
            };
            let inputs = inputs.iter().map(operand).collect();
            let out = OperandLaunch::new(out.elements(grouped), steps.walk());
            map_elements::launch(client, cubes, units, inputs, out, len as u32, columns as u32, formula, tiled)
        });
        Ok(())
    }
}
