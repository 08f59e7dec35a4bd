//! The pair engine: a sum over the coordinates of each pair of rows.
//!
//! A [`Step`], fixed when a kernel is compiled, says what a coordinate adds. A [`Sink`] takes the
//! values, and marks the blocks that hold any which its owner does not trust. Rows are read where
//! they lie, through any strides, so nothing is packed.

pub mod cells;
pub mod float;
pub mod groups;
mod halves;
pub mod ranged;
pub mod rows;
pub mod series;
mod singly;
pub mod steps;
mod tiles;
pub mod twofold;

use cells::{BLOCK, Sink};
use groups::{Fold, UNITS};
use quernel_queue::{Fault, Result};
use rows::Table;
use steps::{Step, Work};
use tiles::Tiling;

use crate::{Item, Session, Tensor, with_client};

/// A side with fewer rows would leave most of a tile idle.
pub const LEAST_TILED: usize = 12;

/// One of two things, as `item` is `f32` or `f64`.
pub fn of_type<T>(item: Item, [single, double]: [T; 2]) -> T {
    if item == Item::F32 { single } else { double }
}

impl Session<'_> {
    /// The instructions, counted for each unit, between two checks for cancellation.
    pub(crate) fn stint(&self) -> usize {
        self.abilities().processors << 32
    }

    /// The most elements of `item` that a temporary should have.
    pub(crate) fn room(&self, item: Item) -> usize {
        self.abilities().max_buffer.min(1 << 30) / item.size()
    }

    /// Refuses an argument that would take a unit more `turns` of its loops than the device allows.
    pub(crate) fn check_turns(&self, name: &'static str, turns: usize) -> Result<()> {
        if turns > self.abilities().loop_limit / 8 * 7 {
            return Err(Fault::Unsupported.of(name, "such long rows"));
        }
        Ok(())
    }

    pub(crate) fn upload_floats(&self, item: Item, values: &[f64]) -> Result<Tensor> {
        match item {
            Item::F32 => {
                self.upload(item, &values.iter().map(|&value| value as f32).collect::<Vec<_>>())
            }
            _ => self.upload(item, values),
        }
    }

    /// The elements of a tensor of any type.
    pub fn download_floats(&self, tensor: &Tensor) -> Result<Vec<f64>> {
        match tensor.item() {
            Item::F32 => Ok(self.download::<f32>(tensor)?.into_iter().map(f64::from).collect()),
            Item::F64 => self.download(tensor),
            Item::U64 => {
                Ok(self.download::<u64>(tensor)?.into_iter().map(|value| value as f64).collect())
            }
            Item::F16 => self.download_floats(&self.dense(tensor, Item::F32)?),
            _ => {
                let integers = self.download::<i64>(&self.dense(tensor, Item::I64)?)?;
                Ok(integers.into_iter().map(|value| value as f64).collect())
            }
        }
    }

    /// Folds `height` rows of `parts`, each as long as `out`, into that.
    pub(crate) fn fold_columns(&self, parts: &Tensor, height: usize, out: &Tensor, fold: Fold) {
        let (len, item) = (out.len(), out.item());
        let lanes = groups::column_lanes(height, len);
        let (cubes, units) = self.units(len * lanes);
        with_client!(self, client => groups::fold_columns::launch(
                    client, cubes, units, item, parts.arg(), out.arg(), height, len, lanes, fold,
        ));
    }

    /// The cheapest tiling of `m` by `n` dense rows, unless a side is too short for any.
    fn tiling(&self, [m, n]: [usize; 2], width: usize, work: &Work) -> Option<Tiling> {
        let Work { step, item, .. } = *work;
        let tiles = m.div_ceil(2 * BLOCK) * n.div_ceil(2 * BLOCK) * work.spans(width);
        let is_large = m.min(n) > BLOCK && tiles >= self.abilities().processors;
        if is_large && step.sums() == 1 && step.cost() <= 4 {
            let (weighted, long) = (work.weights.is_some(), work.span > work.chain);
            return Some(Tiling { step, blocks: of_type(item, [[2, 2], [2, 1]]), weighted, long });
        }
        let small = Tiling { step, blocks: [1, 1], weighted: true, long: true };
        (m.min(n) >= LEAST_TILED || step == Step::Expanded).then_some(small)
    }

    /// Gives `sink` the value of each pair of a row of `x` and one of `y`. Both have some rows.
    pub(crate) fn sweep(&self, x: &Table, y: &Table, work: &Work, sink: Sink<'_>) {
        let (spans, item) = (work.spans(x.width), work.item);
        let sparse = x.pattern.is_some() || y.pattern.is_some();
        if let Some(tiling) = self.tiling([x.len, y.len], x.width, work).filter(|_| !sparse) {
            let [tall, wide] = tiling.blocks.map(|blocks| blocks * BLOCK);
            let (cubes, units) =
                self.units(x.len.div_ceil(tall) * y.len.div_ceil(wide) * spans * UNITS);
            with_client!(self, client => tiles::sweep_tiles::launch(
                            client, cubes, units, item, x.arg(), y.arg(), work.arg(&x.values, x.width),
                            sink.arg(y.len), tiling,
            ));
        } else {
            let stack = if sparse {
                x.len.min(4)
            } else if x.len < LEAST_TILED {
                x.len
            } else {
                1
            };
            let (cubes, units) = self.units(x.len.next_multiple_of(stack) * y.len * spans);
            with_client!(self, client => singly::sweep_singly::launch(
                            client, cubes, units, item, x.arg(), y.arg(), work.arg(&x.values, x.width),
                            sink.arg(y.len), stack, work.step, sparse,
            ));
        }
    }
}
