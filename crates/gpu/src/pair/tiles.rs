//! The tiled kernel: a cube stages both sides in shared memory, and each unit keeps a tile of sums.

use cubecl::prelude::*;

use super::cells::{BLOCK, Cells};
use super::float::{Precision, Real, constant};
use super::groups::UNITS;
use super::rows::Rows;
use super::steps::{Form, Step, Sums};

/// The units along each side of a cube. Each has four rows and four columns of every block.
const SIDE: usize = 16;
/// The coordinates that are staged at a time. Every chain holds a whole number of them.
const DEPTH: usize = UNITS / SIDE;

type Quad = Vector<Real, Const<4>>;

/// What a tiled kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub step: Step,
    /// The blocks down and across a cube's tile.
    pub blocks: [usize; 2],
    pub weighted: bool,
    /// Whether a span may have more than one chain.
    pub long: bool,
}

/// One side of a tile, on its way from global memory through registers to shared memory.
#[derive(CubeType)]
struct Panel {
    fetched: Array<Quad>,
    /// For each coordinate, a quad for each unit and block, and one more against bank conflicts.
    staged: SharedMemory<Quad>,
    /// Where this unit's first row starts, which of a stage's coordinates it reads, and where that goes.
    origin: usize,
    coordinate: usize,
    place: usize,
    #[cube(comptime)]
    blocks: usize,
}

#[cube]
impl Panel {
    fn new(rows: &Rows, top: usize, #[comptime] blocks: usize) -> Panel {
        // Neighbouring units read what lies together.
        let (fast, slow) = (UNIT_POS as usize % SIDE, UNIT_POS as usize / SIDE);
        let quad = select(rows.is_by_columns(), fast, slow);
        let coordinate = select(rows.is_by_columns(), slow, fast);
        Panel {
            fetched: Array::<Quad>::new(blocks),
            staged: SharedMemory::<Quad>::new(DEPTH * (blocks * SIDE + 1)),
            origin: rows.origin(top + quad),
            coordinate,
            place: coordinate * (blocks * SIDE + 1) + quad,
            blocks,
        }
    }

    /// Reads the coordinates from `start`. Those from `end` on, and rows past the last, are junk.
    fn fetch(&mut self, rows: &Rows, start: usize, end: usize) {
        let column = start + self.coordinate;
        let origin = self.origin + column * rows.column_step;
        if column < end {
            #[unroll]
            for block in 0..comptime!(self.blocks) {
                let mut quad = Vector::<Real, Const<4>>::new(constant(0.0));
                #[unroll]
                for lane in 0..4usize {
                    quad[lane] =
                        rows.values[origin + (block * BLOCK + lane * SIDE) * rows.row_step];
                }
                self.fetched[block] = quad;
            }
        }
    }

    fn stage(&mut self) {
        #[unroll]
        for block in 0..comptime!(self.blocks) {
            self.staged[self.place + block * SIDE] = self.fetched[block];
        }
    }

    fn quad(&self, coordinate: usize, block: usize, place: usize) -> Quad {
        self.staged[coordinate * comptime!(self.blocks * SIDE + 1) + block * SIDE + place]
    }
}

/// Takes one staged coordinate into all of a unit's sums.
#[cube]
fn multiply(
    sums: &mut Sums,
    x: &Panel,
    y: &Panel,
    weights: &SharedMemory<Real>,
    coordinate: usize,
    form: &Form,
    #[comptime] tiling: Tiling,
) {
    let unit = UNIT_POS as usize;
    let weight = if tiling.weighted { weights[coordinate] } else { constant(1.0) };
    #[unroll]
    for down in 0..tiling.blocks[0] {
        let own = x.quad(coordinate, down, unit / SIDE);
        #[unroll]
        for across in 0..tiling.blocks[1] {
            let other = y.quad(coordinate, across, unit % SIDE);
            #[unroll]
            for i in 0..4usize {
                #[unroll]
                for j in 0..4usize {
                    let pair = ((down * tiling.blocks[1] + across) * 4 + i) * 4 + j;
                    sums.add(pair, own[i], other[j], weight, form);
                }
            }
        }
    }
}

#[cube(launch)]
pub fn sweep_tiles(
    _real: Precision,
    x: &Rows,
    y: &Rows,
    form: &Form,
    cells: &mut Cells,
    #[comptime] tiling: Tiling,
) {
    let (tall, wide) = comptime!((tiling.blocks[0], tiling.blocks[1]));
    let (downs, acrosses) = (x.len.div_ceil(tall * BLOCK), y.len.div_ceil(wide * BLOCK));
    let (span, tile) = (CUBE_POS / (downs * acrosses), CUBE_POS % (downs * acrosses));
    // Neighbouring cubes run through the shorter side, which stays in the cache.
    let top = select(downs < acrosses, tile % downs, tile / acrosses) * (tall * BLOCK);
    let left = select(downs < acrosses, tile / downs, tile % acrosses) * (wide * BLOCK);
    if span >= form.spans || left + wide * BLOCK <= cells.lead(x.first + top) {
        terminate!();
    }

    let unit = UNIT_POS as usize;
    let first = span * form.span;
    let end = first + min(form.span, x.width - first);
    let mut own = Panel::new(x, top, tall);
    let mut other = Panel::new(y, left, wide);
    let mut weights = SharedMemory::<Real>::new(DEPTH);
    let mut sums = Sums::new(tiling.step, tall * wide * 16);
    own.fetch(x, first, end);
    other.fetch(y, first, end);
    for start in range_stepped(first, end, DEPTH) {
        own.stage();
        other.stage();
        if tiling.weighted && unit < DEPTH {
            weights[unit] = form.weight(start + unit);
        }
        sync_cube();
        own.fetch(x, start + DEPTH, end);
        other.fetch(y, start + DEPTH, end);
        if tiling.long && ((start - first) & (form.chain - 1)) == 0 {
            sums.carry();
        }
        for coordinate in 0..min(end - start, DEPTH) {
            multiply(&mut sums, &own, &other, &weights, coordinate, form, tiling);
        }
        sync_cube();
    }
    if tiling.long {
        sums.settle();
    }

    let (row, column) = (top + unit / SIDE, left + unit % SIDE);
    if comptime!(tiling.step == Step::Expanded) {
        let mut lengths = Array::<Real>::new(wide * 4);
        #[unroll]
        for j in 0..wide * 4 {
            lengths[j] = y.tag(column + j * SIDE);
        }
        #[unroll]
        for i in 0..tall * 4 {
            let length = x.tag(row + i * SIDE);
            #[unroll]
            for j in 0..wide * 4 {
                sums.expand(((i / 4 * wide + j / 4) * 4 + i % 4) * 4 + j % 4, length + lengths[j]);
            }
        }
    }
    sums.finish(form);
    #[unroll]
    for block in 0..tall * wide {
        let (row, column) = (row + block / wide * BLOCK, column + block % wide * BLOCK);
        let mut doubted = false;
        #[unroll]
        for i in 0..4usize {
            let line = cells.line(x.first, x.len, row + i * SIDE, span);
            #[unroll]
            for j in 0..4usize {
                let value = sums.sums[block * 16 + i * 4 + j];
                doubted = cells.put(line, column + j * SIDE, value) || doubted;
            }
        }
        if doubted {
            cells.mark(row, column);
        }
    }
}
