//! Selects and assigns by a mask of booleans.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, u8x64};
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch, dispatch};

use super::engine::{self, Body, Dest};
use super::picks::Indices;
use super::sized::{with_run_length, with_sized_type};
use super::take::take_bytes;
use super::tile::Tile;
use crate::view::Untyped;
use crate::{Bool, Element, Layout, Source, View};

/// The elements of a mask that one word of bits stands for.
const WORD: usize = 64;
/// The elements read at a time.
const BLOCK: usize = 16 * WORD;
/// The elements of a task.
const CHUNK: usize = 64 * BLOCK;

/// A mask that has been counted, and packed to one bit an element in row-major order.
pub struct Selection<'a> {
    shape: &'a [usize],
    bits: Scratch<u64>,
    /// How many each chunk selects.
    counts: Scratch<usize>,
    count: usize,
}

impl<'a> Selection<'a> {
    /// Reads `mask`.
    pub fn new(cx: &Cx<'_>, mask: Source<'a, Bool>) -> Result<Self> {
        let (level, len) = (cx.simd(), mask.layout().len());
        let mut bits = cx.recycled::<u64>(len.div_ceil(WORD))?;
        let mut counts = cx.scratch::<usize>(len.div_ceil(CHUNK))?;
        let chunks = bits.chunks_mut(CHUNK / WORD).zip(&mut *counts).enumerate();
        cx.for_each(chunks, |(chunk, (bits, count))| {
            let mut buffer = [Bool::default(); 4 * BLOCK];
            for (block, bits) in bits.chunks_mut(buffer.len() / WORD).enumerate() {
                let first = chunk * CHUNK + block * buffer.len();
                let flags = mask.flat(level, first..len.min(first + buffer.len()), &mut buffer);
                *count += dispatch!(level, simd => pack(simd, cast_slice(flags), bits));
            }
            Ok(())
        })?;
        Ok(Self { shape: mask.layout().shape(), count: counts.iter().sum(), bits, counts })
    }

    /// The number of elements selected.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The row-major number of each element selected.
    pub fn flat_indices(&self, cx: &Cx<'_>) -> Result<Scratch<i64>> {
        let mut indices = cx.recycled(self.count)?;
        self.keep(cx, None, cast_slice_mut(&mut indices))?;
        Ok(indices)
    }

    /// Fills `out`, one row for each axis of the mask, with the index of each element selected.
    pub fn nonzero(&self, cx: &Cx<'_>, out: &mut [i64]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (rows, numbers) = out.split_at_mut(out.len() - self.count);
        self.keep(cx, None, cast_slice_mut(numbers))?;
        for (axis, row) in rows.chunks_mut(self.count).enumerate() {
            let stride = self.shape[axis + 1..].iter().product::<usize>() as i64;
            cx.for_each(row.chunks_mut(CHUNK).zip(numbers.chunks_mut(CHUNK)), |(row, numbers)| {
                for (index, number) in row.iter_mut().zip(numbers) {
                    (*index, *number) = (*number / stride, *number % stride);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Fills `out` with the parts of `x` selected. The mask has the shape of its axes from `axis`.
    ///
    /// `out` is row-major, with one axis in place of those.
    #[inline]
    pub fn compress<T: Element>(
        &self,
        cx: &Cx<'_>,
        x: View<'_, T>,
        axis: usize,
        out: &mut [T],
    ) -> Result<()> {
        self.compress_bytes(cx, *Source::<T>::new(x).untyped(), axis, cast_slice_mut(out))
    }

    fn compress_bytes(
        &self,
        cx: &Cx<'_>,
        x: Untyped<'_>,
        axis: usize,
        out: &mut [u8],
    ) -> Result<()> {
        if out.len() == self.count * x.stored && x.layout.len() == self.shape.iter().product() {
            return self.keep(cx, Some(x), out);
        }
        let (numbers, layout) = (self.flat_indices(cx)?, Layout::row_major(&[self.count])?);
        let indices = Indices::from(View { data: &numbers, layout: &layout });
        take_bytes(cx, x, axis..axis + self.shape.len(), indices, out)
    }

    /// Fills `out` with the selected elements of `x`, or with their numbers if there is no `x`.
    fn keep(&self, cx: &Cx<'_>, x: Option<Untyped<'_>>, out: &mut [u8]) -> Result<()> {
        let (level, len) = (cx.simd(), self.shape.iter().product::<usize>());
        let size = x.map_or(size_of::<i64>(), |x| x.stored);
        let mut rest = out;
        let outs = self.counts.iter().map(move |count| {
            rest.split_off_mut(..count * size).expect("there is room for all that is selected")
        });
        let chunks = outs.zip(self.bits.chunks(CHUNK / WORD)).enumerate();
        let buffers = || cx.recycled::<u8>(2 * BLOCK * size);
        cx.for_each_with(chunks, buffers, |buffers, (chunk, (mut out, bits))| {
            let (buffer, staged) = buffers.split_at_mut(BLOCK * size);
            for (block, bits) in bits.chunks(BLOCK / WORD).enumerate() {
                if bits.iter().all(|&word| word == 0) {
                    continue;
                }
                let first = chunk * CHUNK + block * BLOCK;
                let range = first..len.min(first + BLOCK);
                let values = match &x {
                    Some(x) => x.flat(level, range, buffer),
                    None => count_up(level, range, buffer),
                };
                // Whole vectors are stored, so the last ones would run into the next chunk's part.
                let kept = if out.len() >= values.len() {
                    squeeze(level, size, values, bits, out)
                } else {
                    let kept = squeeze(level, size, values, bits, staged);
                    out[..kept].copy_from_slice(&staged[..kept]);
                    kept
                };
                out = &mut out[kept..];
            }
            Ok(())
        })
    }
}

/// The numbers of `range` as `i64`.
fn count_up(level: Level, range: Range<usize>, buffer: &mut [u8]) -> &[u8] {
    let numbers = &mut cast_slice_mut::<_, i64>(buffer)[..range.len()];
    dispatch!(level, _ => numbers.iter_mut().zip(range).for_each(|(out, i)| *out = i as i64));
    cast_slice(numbers)
}

/// Packs `flags` into `bits`, and counts the true ones.
#[inline(always)]
fn pack<S: Simd>(simd: S, flags: &[u8], bits: &mut [u64]) -> usize {
    let (words, tail) = flags.as_chunks::<WORD>();
    for (bits, word) in bits.iter_mut().zip(words) {
        *bits = u8x64::from_slice(simd, word).simd_ne(0).to_bitmask();
    }
    if !tail.is_empty() {
        bits[words.len()] =
            tail.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag != 0));
    }
    bits.iter().map(|bits| bits.count_ones() as usize).sum()
}

/// Moves the values whose bits are set to the front of `out`, which has room for all of them.
///
/// Returns the bytes kept.
fn squeeze(level: Level, size: usize, values: &[u8], bits: &[u64], out: &mut [u8]) -> usize {
    let (words, mut kept) =
        dispatch!(level, simd => squeeze_vectors(simd, size, values, bits, out));
    for (word, &bits) in bits.iter().enumerate().skip(words) {
        let mut bits = bits;
        while bits != 0 {
            let value = &values[(word * WORD + bits.trailing_zeros() as usize) * size..][..size];
            with_run_length!(size, size => out[kept..][..size].copy_from_slice(&value[..size]));
            (bits, kept) = (bits & (bits - 1), kept + size);
        }
    }
    kept
}

/// As [`squeeze`], for whole words of the sizes that have vectors. Returns the words done as well.
#[inline(always)]
fn squeeze_vectors<S: Simd>(
    simd: S,
    size: usize,
    values: &[u8],
    bits: &[u64],
    out: &mut [u8],
) -> (usize, usize) {
    match size {
        1 => squeeze_as::<S, S::u8s>(simd, values, bits, out),
        2 => squeeze_as::<S, S::u16s>(simd, values, bits, out),
        4 => squeeze_as::<S, S::u32s>(simd, values, bits, out),
        8 => squeeze_as::<S, S::u64s>(simd, values, bits, out),
        _ => (0, 0),
    }
}

#[inline(always)]
fn squeeze_as<S: Simd, V: SimdBase<S>>(
    simd: S,
    values: &[u8],
    bits: &[u64],
    out: &mut [u8],
) -> (usize, usize) {
    let size = size_of::<V::Element>();
    let words = values.chunks_exact(WORD * size);
    let (count, mut kept) = (words.len(), 0);
    for (values, &bits) in words.zip(bits).filter(|&(_, &bits)| bits != 0) {
        for (i, values) in values.chunks_exact(V::LEN * size).enumerate() {
            let bits = (bits >> (i * V::LEN)) & (u64::MAX >> (WORD - V::LEN));
            let vector: V = V::ByteVector::from_slice(simd, values).bitcast();
            let squeezed = vector.compress(V::Mask::from_bitmask(simd, bits));
            squeezed.to_bytes().store_slice(&mut out[kept..][..values.len()]);
            kept += bits.count_ones() as usize * size;
        }
    }
    (count, kept)
}

/// Writes `values` to `dest` where `mask` holds. Both broadcast to its shape.
#[inline]
pub fn put_where<T: Element>(
    cx: &Cx<'_>,
    dest: Dest<'_>,
    mask: Source<'_, Bool>,
    values: Source<'_, T>,
) -> Result<()> {
    engine::run(cx, &[mask.untyped(), values.untyped()], Body::light(&blend_tile), dest.updated())
}

fn blend_tile(tile: Tile<'_>) -> Result<()> {
    fn blend<T: Pod>(tile: Tile<'_>) {
        let (mask, values) = (tile.input::<Bool>(0), tile.input::<T>(1));
        let out: &mut [T] = cast_slice_mut(tile.out);
        dispatch!(tile.level, _ => {
            for ((out, flag), &value) in out.iter_mut().zip(mask).zip(values) {
                *out = std::hint::select_unpredictable(flag.get(), value, *out);
            }
        });
    }
    with_sized_type!(tile.out.len() / tile.inputs[0].len(), T => blend::<T>(tile));
    Ok(())
}
