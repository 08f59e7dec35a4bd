//! Evenly spaced values.

use cubecl::prelude::*;
use quernel_queue::Result;

use crate::access::{Operand, Steps};
use crate::number::{Wide, convert};
use crate::{Item, Session, Tensor, with_client};

/// How the values of a ramp follow from its start.
#[derive(Clone, Copy, Debug)]
pub enum Ramp {
    /// By a step in wrapping arithmetic.
    Whole(i64),
    /// By a step in `f64`, to an exact last value if there is one. Integers are rounded down.
    Real(f64, Option<f64>),
}

/// `value` as `f64` would have it, were there no end to its range.
#[cube]
fn to_double(value: Wide) -> Wide {
    let digits = value.scaled(-value.exponent).rounded(Item::F64);
    Wide::of(digits, Item::F64).scaled(value.exponent)
}

#[cube]
fn floor(value: Wide) -> Wide {
    let is_between = value.fraction() != 0 || (value.exponent < 0 && !value.is_zero());
    let below = Wide::new(true, 63i32, value.whole_part() + 1);
    Wide::pick(value.negative && is_between, below, value)
}

#[cube(launch)]
fn fill_ramp(
    start: &Operand,
    out: &mut Operand,
    len: u32,
    step: u64,
    last: u64,
    last_index: u32,
    #[comptime] whole: bool,
) {
    let from = comptime![start.elements.form.item];
    let to = comptime![out.elements.form.item];
    let index = ABSOLUTE_POS as u32;
    if index < len {
        let bits = if whole {
            (convert(start.get(0u32), from, Item::I64, false) + u64::cast_from(index) * step)
                & to.mask()
        } else {
            let first = to_double(Wide::of(start.get(0u32), from));
            let number = Wide::of(u64::cast_from(index), Item::U64);
            let reach = to_double(Wide::product(number, Wide::of(step, Item::F64)));
            let value =
                Wide::pick(index == last_index, Wide::of(last, Item::F64), Wide::sum(first, reach));
            let value = to_double(Wide::pick(index == 0, first, value));
            if to == Item::Bool {
                u64::cast_from(!value.is_zero())
            } else if to.is_float() {
                value.rounded(to)
            } else {
                floor(value).truncated(to)
            }
        };
        out.set(index, bits);
    }
}

impl Session<'_> {
    /// Fills the vector `out`, from the one element of `start`.
    pub fn ramp(&self, start: &Tensor, ramp: Ramp, out: &Tensor) -> Result<()> {
        let (step, last, whole) = match ramp {
            Ramp::Whole(step) => (step as u64, None, true),
            Ramp::Real(step, last) => (step.to_bits(), last, false),
        };
        let len = out.len() as u32;
        let (last, last_index) =
            last.map_or((0, len), |last| (last.to_bits(), len.wrapping_sub(1)));
        let (cubes, units) = self.units(out.len());
        with_client!(self, client => {
            let [start, out] = [start, out].map(|tensor| tensor.operand(&Steps::of(tensor)));
            fill_ramp::launch(client, cubes, units, start, out, len, step, last, last_index, whole)
        });
        Ok(())
    }
}
