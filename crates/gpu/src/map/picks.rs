//! Reading and writing the elements that indices pick.

use std::ops::Range;

use cubecl::prelude::*;
use quernel_kernels::Layout;
use quernel_kernels::map::{Op, OutOfBounds};
use quernel_kernels::reduce::End;
use quernel_queue::{Fault, Result};

use crate::access::{Operand, Steps};
use crate::number::{convert, is_negative, magnitude};
use crate::reduce::{Lanes, Source};
use crate::{Item, Session, Tensor, with_client};

/// Indices that have been checked, as a row-major tensor of `u32` from the start of its buffer.
pub struct Places {
    pub(super) tensor: Tensor,
    pub(super) may_repeat: bool,
}

impl Places {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.tensor.len()
    }
}

#[cube(launch)]
fn resolve_indices(
    indices: &Operand,
    places: &mut Array<u32>,
    stray: &mut Array<u32>,
    count: u32,
    len: u64,
    #[comptime] wraps: bool,
    #[comptime] clips: bool,
) {
    let item = comptime![indices.elements.form.item];
    if ABSOLUTE_POS < count as usize {
        let index = indices.get(ABSOLUTE_POS as u32);
        let (negative, size) = (is_negative(index, item), magnitude(index, item));
        let mut place = select(negative, len - size, size);
        if clips {
            place = select(negative, 0u64, min(size, len - 1));
        } else if wraps && place >= len {
            place = select(negative, len - size % max(len, 1u64), size) % max(len, 1u64);
        }
        places[ABSOLUTE_POS] = u32::cast_from(place);
        if place >= len {
            stray[0] = 1;
        }
    }
}

/// Notes the last index that names each place.
#[cube(launch)]
fn find_last(places: &Array<u32>, last: &mut Array<Atomic<u32>>, count: u32) {
    if ABSOLUTE_POS < count as usize {
        last[places[ABSOLUTE_POS] as usize].fetch_max(ABSOLUTE_POS as u32);
    }
}

/// `array` has a lane for each of the `len` elements moved, and a term for each place.
#[cube(launch)]
fn gather_picks(array: &Source, places: &Operand, out: &mut Operand, len: u32) {
    let index = ABSOLUTE_POS as u32;
    if index < len {
        let place = u32::cast_from(places.get(index));
        out.set(
            index,
            array.elements.get(array.lanes.position(index) + array.terms.position(place)),
        );
    }
}

#[cube(launch)]
fn scatter_picks(
    value: &Operand,
    places: &Operand,
    last: &Array<u32>,
    array: &mut Source,
    len: u32,
    #[comptime] may_repeat: bool,
    #[comptime] strict: bool,
) {
    let from = comptime![value.elements.form.item];
    let to = comptime![array.elements.form.item];
    let index = ABSOLUTE_POS as u32;
    if index < len {
        let place = u32::cast_from(places.get(index));
        let stays = if may_repeat {
            last[place as usize] == places.walk.position(index)
        } else {
            true.runtime()
        };
        if stays {
            let position = array.lanes.position(index) + array.terms.position(place);
            array.elements.set(position, convert(value.get(index), from, to, strict));
        }
    }
}

/// For each element that `places` pick along `axes`: where it lies, and which place picks it.
fn picks<'a>(array: &'a Tensor, axes: &Range<usize>, places: &Places) -> (Lanes<'a>, Steps) {
    let (shape, strides) = (array.shape(), array.layout().strides());
    let along = |range: Range<usize>| range.rev().map(|axis| (shape[axis], strides[axis]));
    let (before, after) = (along(0..axes.start), along(axes.end..shape.len()));
    let still = |(len, _)| (len, 0);
    let lanes = after.clone().chain([(places.count(), 0)]).chain(before.clone());
    let numbers = after.map(still).chain([(places.count(), 1)]).chain(before.map(still));
    let (lanes, terms) =
        (Steps::new(lanes, array.offset() as isize), Steps::new(along(axes.clone()), 0));
    (Lanes { tensor: array, lanes, terms }, Steps::new(numbers, 0))
}

impl Session<'_> {
    /// The places among `len` that `indices` name. This waits to learn whether each has one.
    pub fn places(&self, indices: &Tensor, len: usize, mode: OutOfBounds) -> Result<Places> {
        let tensor = self.recycled(Item::U32, indices.shape())?;
        let (wraps, clips) = (mode == OutOfBounds::Wrap, mode == OutOfBounds::Clip);
        let has_stray = self.flagged(|stray| {
            let ((cubes, units), count) = (self.units(indices.len()), indices.len() as u32);
            with_client!(self, client => {
                let indices = indices.operand(&Steps::of(indices));
                resolve_indices::launch(client, cubes, units, indices, tensor.arg(), stray.arg(), count, len as u64, wraps, clips)
            });
            Ok(())
        })?;
        if !has_stray {
            return Ok(Places { may_repeat: tensor.len() > 1, tensor });
        }
        let least = self.whole_extreme(indices, End::Least)?;
        let index = if least < -(len as i128) {
            least
        } else {
            self.whole_extreme(indices, End::Greatest)?
        };
        Err(Fault::OutOfRange
            .of("indices", format!("index {index} is out of bounds for size {len}")))
    }

    /// Fills `out` with the elements of `array` at `places` along `axes`, which count as one.
    pub fn take(&self, array: &Tensor, axes: &Range<usize>, places: &Places, out: &Tensor) {
        let ((array, numbers), (cubes, units)) =
            (picks(array, axes, places), self.units(out.len()));
        with_client!(self, client => {
            let (places, len) = (places.tensor.operand(&numbers), out.len() as u32);
            gather_picks::launch(client, cubes, units, array.source(false), places, out.operand(&Steps::of(out)), len)
        });
    }

    /// As [`take`](Self::take), into a new tensor of `shape`.
    pub fn taken(
        &self,
        array: &Tensor,
        axes: &Range<usize>,
        places: &Places,
        shape: &[usize],
    ) -> Result<Tensor> {
        let out = self.recycled(array.item(), shape)?;
        self.take(array, axes, places, &out);
        Ok(out)
    }

    /// Stores `value` in the elements that [`take`](Self::take) reads. The last of repeats stays.
    pub fn put(
        &self,
        array: &Tensor,
        axes: &Range<usize>,
        places: &Places,
        value: &Tensor,
    ) -> Result<()> {
        let (count, may_repeat) = (places.count(), places.may_repeat);
        let last =
            self.zeros(Item::U32, if may_repeat { &array.shape()[axes.clone()] } else { &[] })?;
        let (array, numbers) = picks(array, axes, places);
        with_client!(self, client => {
            if may_repeat {
                let (cubes, units) = self.units(count);
                find_last::launch(client, cubes, units, places.tensor.arg(), last.arg(), count as u32);
            }
            let ((cubes, units), len) = (self.units(value.len()), value.len() as u32);
            let (value, places) = (value.operand(&Steps::of(value)), places.tensor.operand(&numbers));
            scatter_picks::launch(client, cubes, units, value, places, last.arg(), array.source(false), len, may_repeat, self.is_strict())
        });
        Ok(())
    }

    /// Stores `outer * len + index` as `i64`: a flat index, extended by an axis of `len`.
    pub fn ravel_index(
        &self,
        outer: &Tensor,
        indices: &Tensor,
        len: usize,
        out: &Tensor,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        Tensor::check_positions(len)?;
        for end in [End::Least, End::Greatest] {
            let flat = self.whole_extreme(outer, end)?;
            if flat < 0 || (flat + 1) * len as i128 > i64::MAX.into() {
                return Err(Fault::OutOfRange.of("outer", format!("{flat} is no flat index")));
            }
        }
        let places = self.places(indices, len, OutOfBounds::Raise)?;
        self.apply(Op::Multiply, Item::I64, &[outer, &self.number(len)?], out)?;
        self.apply(Op::Add, Item::I64, &[out, &places.tensor], out)
    }

    /// Each place among the elements of `shape`, as `i64`, with one row for each axis.
    pub fn unravelled(&self, places: &Places, shape: &[usize]) -> Result<Tensor> {
        let out = self.recycled(Item::I64, &[shape.len(), places.count()])?;
        let flat = &places.tensor;
        for (axis, &len) in shape.iter().enumerate() {
            let row = out.with_layout(Layout::new(flat.shape(), &[1], axis * places.count())?)?;
            let inner = self.number(shape[axis + 1..].iter().product())?;
            self.apply(Op::FloorDivide, Item::U32, &[flat, &inner], &row)?;
            if axis > 0 {
                self.apply(Op::Remainder, Item::U32, &[&row, &self.number(len)?], &row)?;
            }
        }
        Ok(out)
    }

    fn number(&self, number: usize) -> Result<Tensor> {
        self.upload(Item::U32, &[number as u32])?.with_layout(Layout::scalar())
    }
}
