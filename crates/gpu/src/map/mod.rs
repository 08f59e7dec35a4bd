//! Copies, conversions and elementwise functions, over any types and strides.

mod formula;
mod kernel;
mod mask;
mod picks;
mod ramp;

use cubecl::prelude::*;
use quernel_kernels::map::Op;
use quernel_kernels::reduce::End;
use quernel_queue::{Fault, Result};

use self::formula::Formula;
pub use self::picks::Places;
pub use self::ramp::Ramp;
use crate::{Item, Session, Tensor, with_client};

#[cube(launch)]
fn clear_words(words: &mut Array<Vector<u32, Const<4>>>, count: u32) {
    if ABSOLUTE_POS < count as usize {
        words[ABSOLUTE_POS] = Vector::new(0u32);
    }
}

impl Session<'_> {
    /// Zeroes a tensor that has a buffer of its own.
    pub(crate) fn clear(&self, tensor: &Tensor) -> Result<()> {
        let count = (tensor.len() * tensor.item().size()).div_ceil(size_of::<[u32; 4]>());
        let (cubes, units) = self.units(count);
        with_client!(self, client => clear_words::launch(client, cubes, units, tensor.arg(), count as u32));
        Ok(())
    }

    /// Converts `from`, broadcast, into the places of `to`, and leaves the rest of its buffer alone.
    pub fn copy(&self, from: &Tensor, to: &Tensor) -> Result<()> {
        self.apply(Op::Positive, to.item(), &[from], to)
    }

    /// A row-major tensor of `item` at the start of its buffer: `tensor` itself, or else a copy.
    pub fn dense(&self, tensor: &Tensor, item: Item) -> Result<Tensor> {
        if tensor.item() == item && tensor.offset() == 0 && tensor.layout().is_row_major() {
            return Ok(tensor.clone());
        }
        let dense = self.recycled(item, tensor.shape())?;
        self.copy(tensor, &dense).map(|()| dense)
    }

    /// Stores `op` of `inputs`, which are converted to `working` and broadcast to the shape of `out`.
    ///
    /// Integers are compared exactly, even where no type holds both.
    pub fn apply(&self, op: Op, working: Item, inputs: &[&Tensor], out: &Tensor) -> Result<()> {
        if let (Op::Power, &[_, exponents]) = (op, inputs)
            && !working.is_float()
            && exponents.item().is_signed_integer()
            && !out.is_empty()
            && self.whole_extreme(exponents, End::Least)? < 0
        {
            return Err(
                Fault::Value.of("x2", "integers to negative integer powers are not allowed")
            );
        }
        let mut items = [working; 3];
        let are_whole = inputs.iter().all(|input| !input.item().is_float());
        if op.is_comparison() && working.is_float() && are_whole {
            for (item, input) in items.iter_mut().zip(inputs) {
                *item = if input.item().is_signed_integer() { Item::I64 } else { Item::U64 };
            }
        }
        if op != Op::Positive {
            self.require(items[0])?;
        }
        self.map(Formula { op: Some(op), items, strict: self.is_strict() }, inputs, out)
    }

    /// Stores `x` where `condition` is not zero and `y` elsewhere.
    pub fn choose(&self, condition: &Tensor, [x, y]: [&Tensor; 2], out: &Tensor) -> Result<()> {
        let items = [out.item(), out.item(), Item::Bool];
        self.map(Formula { op: None, items, strict: self.is_strict() }, &[x, y, condition], out)
    }
}
