//! Copies and conversions.

use cubecl::prelude::*;
use quernel_queue::{Fault, Result};

use crate::{Item, Session, Tensor, with_client};

#[cube(launch)]
fn clear_words(words: &mut Array<u32>, count: u32) {
    if ABSOLUTE_POS < count as usize {
        words[ABSOLUTE_POS] = 0;
    }
}

#[cube(launch)]
fn copy_words(from: &Array<u32>, to: &mut Array<u32>, source: u32, dest: u32, count: u32) {
    if ABSOLUTE_POS < count as usize {
        to[dest as usize + ABSOLUTE_POS] = from[source as usize + ABSOLUTE_POS];
    }
}

impl Session<'_> {
    /// Zeroes a tensor that has a buffer of its own.
    pub(crate) fn clear(&self, tensor: &Tensor) -> Result<()> {
        let words = (tensor.len() * tensor.item().size()).div_ceil(4);
        let (cubes, units) = (self.cubes(words.div_ceil(256)), CubeDim::new_1d(256));
        with_client!(self, client => clear_words::launch(client, cubes, units, tensor.arg(), words as u32));
        Ok(())
    }

    /// Copies and converts between tensors of one shape.
    pub fn copy(&self, from: &Tensor, to: &Tensor) -> Result<()> {
        let plain = |tensor: &Tensor| tensor.layout().is_row_major() && tensor.item().size() == 4;
        if !plain(from) || !plain(to) || from.item() != to.item() {
            return Err(Fault::Unsupported.of("x", "a GPU copies only dense words"));
        }
        let (cubes, units) = (self.cubes(to.len().div_ceil(256)), CubeDim::new_1d(256));
        let (source, dest, count) = (from.offset() as u32, to.offset() as u32, to.len() as u32);
        with_client!(self, client => copy_words::launch(client, cubes, units, from.arg(), to.arg(), source, dest, count));
        Ok(())
    }

    /// A row-major tensor of `item` at the start of its buffer: `tensor` itself, or else a copy.
    pub fn dense(&self, tensor: &Tensor, item: Item) -> Result<Tensor> {
        if tensor.item() == item && tensor.offset() == 0 && tensor.layout().is_row_major() {
            return Ok(tensor.clone());
        }
        let dense = self.recycled(item, tensor.shape())?;
        self.copy(tensor, &dense).map(|()| dense)
    }
}
