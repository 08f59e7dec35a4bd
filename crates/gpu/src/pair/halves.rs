//! [`Step::Expanded`] in `f32` on NVIDIA's matrix units, which multiply `f16`.
//!
//! Each row is scaled by a power of two, and each coordinate split into two `f16` that share a word.
//! A product of two such words, plus one with a word's halves swapped, is the whole product. The
//! two cross terms are always summed side by side, so swapping the rows changes no bit.

use cubecl::features::MmaConfig;
use cubecl::prelude::*;
use half::f16;
use quernel_queue::Result;

use super::cells::{BLOCK, Cells, Sink};
use super::float::{Precision, Real, constant, two_to};
use super::ranged::joined;
use super::rows::{Rows, Table};
use super::steps::{Form, Step, Sums, Work};
use crate::{Item, Session, Tensor, with_client};

/// A plane's units, which read eight rows of [`DEPTH`] words as one vector each.
const PLANE: usize = 32;
const DEPTH: usize = 16;
/// The rows of `x` that a plane takes, against a [`BLOCK`] of `y`.
const HEIGHT: usize = 32;

type Halves = Vector<f16, Const<2>>;

/// The exponent of the unit that brings a row of this squared length near the top of `f16`.
#[cube]
fn unit(length: Real) -> i32 {
    min(max(joined(length, 0i32).exponent >> 1, -60), 63) - 13
}

#[cube(launch)]
fn split(_real: Precision, rows: &Rows, words: &mut Array<u32>, len: usize) {
    let (stages, at) = (rows.width.div_ceil(DEPTH), ABSOLUTE_POS);
    let (row, column) = (
        at / (8 * DEPTH * stages) * 8 + at / DEPTH % 8,
        at / (8 * DEPTH) % stages * DEPTH + at % DEPTH,
    );
    if at < len {
        let value = rows.value(row, column) * two_to(-unit(rows.tag(row)));
        let value = select(row < rows.len && column < rows.width, value, constant(0.0));
        let leading = f16::cast_from(value);
        let mut halves = Vector::<f16, Const<2>>::new(leading);
        halves[1] = f16::cast_from(value - Real::cast_from(leading));
        words[at] = u32::reinterpret(halves);
    }
}

/// Adds the products of 16 rows of `y` and 8 of `x`, over a stage, to four sums from `first`.
#[cube]
fn multiply(
    sums: &mut Sums,
    first: usize,
    front: Vector<u32, Const<4>>,
    back: Vector<u32, Const<4>>,
    own: Vector<u32, Const<4>>,
    #[comptime] round: usize,
) {
    let unit = cmma::MmaDefinition::<f16, f16, f32>::new(16usize, 8usize, 16usize);
    let mut a = Array::<Halves>::new(4usize);
    let mut b = Array::<Halves>::new(2usize);
    let mut c = Array::<Vector<f32, Const<2>>>::new(2usize);
    #[unroll]
    for at in 0..2usize {
        let lane = round / 2 * 2 + at;
        let word =
            if round.is_multiple_of(2) { own[lane] } else { (own[lane] << 16) | (own[lane] >> 16) };
        a[2 * at] = Halves::reinterpret(front[lane]);
        a[2 * at + 1] = Halves::reinterpret(back[lane]);
        b[at] = Halves::reinterpret(word);
        let mut two = Vector::<f32, Const<2>>::new(f32::cast_from(sums.sums[first + 2 * at]));
        two[1] = f32::cast_from(sums.sums[first + 2 * at + 1]);
        c[at] = two;
    }
    let d = unit.execute::<Const<2>, Const<2>, Const<2>>(&a, &b, &c);
    #[unroll]
    for at in 0..4usize {
        let two = d[at / 2];
        sums.sums[first + at] = Real::cast_from(two[at % 2]);
    }
}

/// Where the matrix unit leaves the sum of a unit's row `i` of `x` and row `j` of `y`.
#[cube]
fn place(i: usize, j: usize) -> usize {
    j / 2 * 16 + i / 2 * 4 + j % 2 * 2 + i % 2
}

/// A cube's four planes lie in a square. `y` runs down the matrix unit, so that stores lie together.
#[cube(launch)]
fn sweep_halves(
    _real: Precision,
    x: &Rows,
    y: &Rows,
    x_words: &Array<Vector<u32, Const<4>>>,
    y_words: &Array<Vector<u32, Const<4>>>,
    form: &Form,
    cells: &mut Cells,
    #[comptime] long: bool,
) {
    let (plane, lane) = (UNIT_POS as usize / PLANE, UNIT_POS as usize % PLANE);
    let tall = 2 * HEIGHT;
    let (downs, acrosses) = (x.len.div_ceil(tall), y.len.div_ceil(2 * BLOCK));
    let top =
        select(downs < acrosses, CUBE_POS % downs, CUBE_POS / acrosses) * tall + plane / 2 * HEIGHT;
    let left =
        (select(downs < acrosses, CUBE_POS / downs, CUBE_POS % acrosses) * 2 + plane % 2) * BLOCK;
    if top >= x.len || left >= y.len || left + BLOCK <= cells.lead(x.first + top) {
        terminate!();
    }
    let stages = x.width.div_ceil(DEPTH);
    let mut sums = Sums::new(Step::Expanded, HEIGHT * BLOCK / PLANE);
    let mut own = Array::<Vector<u32, Const<4>>>::new(HEIGHT / 8);
    let mut other = Array::<Vector<u32, Const<4>>>::new(BLOCK / 8);
    for stage in 0..stages {
        #[unroll]
        for i in 0..HEIGHT / 8 {
            own[i] = x_words[(((x.first + top) / 8 + i) * stages + stage) * PLANE + lane];
        }
        #[unroll]
        for j in 0..BLOCK / 8 {
            other[j] = y_words[((left / 8 + j) * stages + stage) * PLANE + lane];
        }
        if long && ((stage * DEPTH) & (form.chain - 1)) == 0 {
            sums.carry();
        }
        #[unroll]
        for round in 0..4usize {
            #[unroll]
            for tile in 0..16usize {
                let (i, j) = (tile % 4, tile / 4);
                multiply(&mut sums, 4 * tile, other[2 * j], other[2 * j + 1], own[i], round);
            }
        }
    }
    if long {
        sums.settle();
    }

    let (row, column) = (top + lane % 4 * 2, left + lane / 4);
    let mut lengths = Array::<Real>::new(8usize);
    let mut units = Array::<Real>::new(8usize);
    #[unroll]
    for j in 0..8usize {
        lengths[j] = y.tag(column + j * 8);
        units[j] = two_to(unit(lengths[j]));
    }
    #[unroll]
    for i in 0..8usize {
        let length = x.tag(row + i / 2 * 8 + i % 2);
        let scale = two_to(unit(length));
        #[unroll]
        for j in 0..8usize {
            let pair = place(i, j);
            sums.sums[pair] *= scale * units[j];
            sums.expand(pair, length + lengths[j]);
        }
    }
    sums.finish(form);
    let mut doubted = false;
    #[unroll]
    for i in 0..8usize {
        let line = cells.line(x.first, x.len, row + i / 2 * 8 + i % 2, 0usize);
        #[unroll]
        for j in 0..8usize {
            let value = sums.sums[place(i, j)];
            doubted = cells.put(line, column + j * 8, value) || doubted;
        }
    }
    if doubted {
        cells.mark(top, left);
    }
}

impl Session<'_> {
    /// The words of a dense table that is tagged with its squared lengths, if the device can use them.
    pub(crate) fn halves(&self, table: &Table) -> Result<Option<Tensor>> {
        let (half, single) = (Item::F16.storage(), Item::F32.storage());
        let config = MmaConfig { a_type: half, b_type: half, cd_type: single, m: 16, n: 8, k: 16 };
        let has_unit = with_client!(self, client => client.features().matmul.mma.contains(&config));
        if !(has_unit && self.abilities().cuda && table.item() == Item::F32) {
            return Ok(None);
        }
        let words = self.recycled(
            Item::U32,
            &[table.len.next_multiple_of(8), table.width.next_multiple_of(DEPTH)],
        )?;
        let (cubes, units) = self.units(words.len());
        with_client!(self, client => split::launch(
            client, cubes, units, Item::F32, table.arg(), words.arg(), words.len(),
        ));
        Ok(Some(words))
    }

    /// As [`sweep`](Self::sweep), given both tables' [`halves`](Self::halves). `x` starts at a block.
    pub(crate) fn sweep_halves(
        &self,
        [x, y]: [&Table; 2],
        words: [&Tensor; 2],
        work: &Work,
        sink: Sink<'_>,
    ) {
        let cubes = self.cubes(x.len.div_ceil(2 * HEIGHT) * y.len.div_ceil(2 * BLOCK));
        let units = CubeDim::new_1d(4 * PLANE as u32);
        with_client!(self, client => sweep_halves::launch(
            client, cubes, units, Item::F32, x.arg(), y.arg(), words[0].arg(), words[1].arg(),
            work.arg(&x.values, x.width), sink.arg(y.len), x.width > work.chain,
        ));
    }
}
