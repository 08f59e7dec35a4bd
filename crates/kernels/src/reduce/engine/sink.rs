//! Where results go, and their conversion to the type that was asked for.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result};

use super::buffer::Buffer;
use super::reducer::AnyReducer;
use crate::reduce::Results;
use crate::reduce::stored::Class;
use crate::simd::Level;
use crate::view::Convert;
use crate::{Dims, Element, Layout, Source, Strides, View, map};

/// Results in row-major order.
pub struct Sink<'a> {
    bytes: &'a mut [u8],
    /// The bytes in one result.
    size: usize,
    /// From a reducer's output, where that has another type.
    convert: Option<Convert>,
}

impl<'a> Sink<'a> {
    /// For outputs that are stored as they are.
    #[inline]
    pub fn of<T: Pod>(out: &'a mut [T]) -> Self {
        Self { bytes: cast_slice_mut(out), size: size_of::<T>(), convert: None }
    }

    /// For outputs of `size` bytes that are stored as they are.
    pub(super) fn records(bytes: &'a mut [u8], size: usize) -> Self {
        Self { bytes, size, convert: None }
    }

    /// For outputs that have the results' own bits.
    #[inline]
    pub fn bits(out: Results<'a>) -> Self {
        Self { bytes: out.bytes, size: out.storage.size, convert: None }
    }

    /// For `f64` outputs.
    #[inline]
    pub fn reals(out: Results<'a>) -> Self {
        let convert = (!out.storage.is(Class::Float, 8)).then_some(out.storage.from_f64);
        Self { convert, ..Self::bits(out) }
    }

    /// The same results, for outputs that `convert` turns into them.
    pub fn through(self, convert: Convert) -> Self {
        Self { convert: Some(convert), ..self }
    }

    /// For 64-bit integer outputs that fit the results' type.
    #[inline]
    pub fn integers(out: Results<'a>) -> Self {
        let same = out.storage.is_integral() && out.storage.size == 8;
        Self { convert: (!same).then_some(out.storage.from_i64), ..Self::bits(out) }
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        if self.size.is_power_of_two() {
            self.bytes.len() >> self.size.ilog2()
        } else {
            self.bytes.len() / self.size
        }
    }

    #[inline(always)]
    pub(super) fn is_single(&self) -> bool {
        self.bytes.len() == self.size
    }

    #[inline]
    pub(super) fn part(&mut self, range: Range<usize>) -> Sink<'_> {
        Sink { bytes: &mut self.bytes[range.start * self.size..range.end * self.size], ..*self }
    }

    pub(super) fn chunks(self, len: usize) -> impl ExactSizeIterator<Item = Self> + Send {
        let Self { bytes, size, convert } = self;
        bytes.chunks_mut(len * size).map(move |bytes| Self { bytes, size, convert })
    }

    /// Stores the one result that there is.
    #[inline(always)]
    pub(super) fn write_only<T: Pod>(&mut self, level: Level, output: T) {
        match self.convert {
            Some(convert) => convert(level, bytemuck::bytes_of(&output), self.bytes),
            None => *bytemuck::from_bytes_mut(self.bytes) = output,
        }
    }

    /// Stores the outputs of `reducer` that `fill` writes.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        cx: &Cx<'_>,
        reducer: &dyn AnyReducer,
        buffer: &mut Buffer,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        match self.convert {
            None => fill(self.bytes),
            Some(convert) => self.write_through(cx, reducer, (convert, buffer), fill),
        }
    }

    fn write_through(
        &mut self,
        cx: &Cx<'_>,
        reducer: &dyn AnyReducer,
        (convert, buffer): (Convert, &mut Buffer),
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let (len, mut few) = (self.count() * reducer.output_size(), Room::<u8, 4096>::default());
        let outputs = match few.stale().get_mut(..len) {
            Some(outputs) => outputs,
            None => buffer.get(cx, len)?,
        };
        fill(outputs)?;
        convert(cx.simd(), outputs, self.bytes);
        Ok(())
    }

    /// Stores the results that `fill` writes in another order: `strides` finds each one there.
    pub(super) fn write_permuted(
        self,
        cx: &Cx<'_>,
        (mut shape, mut strides): (Dims, Strides),
        fill: &dyn Fn(Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut permuted = cx.recycled(self.bytes.len())?;
        fill(Sink { bytes: &mut permuted, ..self })?;
        // A record is moved as several words, of a type that asks for no more alignment than any.
        let words = self.size.div_ceil(8);
        strides.iter_mut().for_each(|stride| *stride *= words as isize);
        shape.push(words);
        strides.push(1);
        let layout = Layout::from_strides(&shape, &strides)?;
        match self.size {
            1 => copy::<u8>(cx, &permuted, &layout, self.bytes),
            2 => copy::<u16>(cx, &permuted, &layout, self.bytes),
            4 => copy::<u32>(cx, &permuted, &layout, self.bytes),
            _ => copy::<Complex<f32>>(cx, &permuted, &layout, self.bytes),
        }
    }
}

fn copy<T: Element>(cx: &Cx<'_>, from: &[u8], layout: &Layout, to: &mut [u8]) -> Result<()> {
    let source = Source::<T>::new(View::<T> { data: cast_slice(from), layout });
    map::copy(cx, source, cast_slice_mut(to), &Layout::row_major(layout.shape())?)
}
