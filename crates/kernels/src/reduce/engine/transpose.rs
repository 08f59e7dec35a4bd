//! Turns many short rows into a few long ones, by shuffles in registers.

use fearless_simd::{u8x16, u16x8};

use crate::simd::*;

/// The most rows in a square, which is what is transposed at once.
pub const SQUARE: usize = 16;

/// Rows of `len` elements of `size` bytes that start every `step` of `bytes`.
pub struct ShortRows<'a> {
    pub bytes: &'a [u8],
    pub size: usize,
    pub count: usize,
    pub len: usize,
    pub step: usize,
}

/// Memory, and the bytes from one of its rows to the next.
type Rows<'a> = (&'a mut [u8], usize);

impl ShortRows<'_> {
    /// Makes each row a column of `out`, whose rows of `pitch` bytes have room for whole squares.
    ///
    /// Returns how many it did: it stops where a vector would reach past `bytes`.
    pub fn transpose(&self, level: Level, out: &mut [u8], pitch: usize) -> usize {
        let dense = self.step == self.len * self.size && self.len <= 4;
        let end = out.len().min(self.len * pitch);
        let out = (&mut out[..end], pitch);
        match (self.size, dense) {
            (1, true) => dispatch!(level, simd => self.separate::<_, u8>(simd, out)),
            (2, true) => dispatch!(level, simd => self.separate::<_, u16>(simd, out)),
            (4, true) => dispatch!(level, simd => self.separate::<_, u32>(simd, out)),
            (8, true) => dispatch!(level, simd => self.separate::<_, u64>(simd, out)),
            (1, _) => dispatch!(level, simd => self.by_squares::<_, u8x16<_>>(simd, out)),
            (2, _) => dispatch!(level, simd => self.by_squares::<_, u16x8<_>>(simd, out)),
            (4, _) => dispatch!(level, simd => self.by_native_squares::<_, u32>(simd, out)),
            (8, _) => dispatch!(level, simd => self.by_native_squares::<_, u64>(simd, out)),
            _ => 0,
        }
    }

    #[inline(always)]
    fn separate<S: Simd, T: SimdIntElement>(&self, simd: S, out: Rows<'_>) -> usize {
        match self.len {
            3 => self.separate_vectors::<S, T::Native<S>, 6>(simd, out),
            4 => self.separate_vectors::<S, T::Native<S>, 8>(simd, out),
            2 => self.separate_vectors::<S, T::Native<S>, 4>(simd, out),
            _ => 0,
        }
    }

    /// For rows of `N / 2` that lie end to end: `N` vectors hold two vectors' worth of them.
    #[inline(always)]
    fn separate_vectors<S: Simd, V: SimdBase<S>, const N: usize>(
        &self,
        simd: S,
        (out, pitch): Rows<'_>,
    ) -> usize {
        let (width, mut done) = (V::ByteVector::LEN, 0);
        for group in self.bytes.chunks_exact(N * width).take(self.count / (2 * V::LEN)) {
            let mut vectors = [V::splat(simd, V::Element::default()); N];
            for (vector, bytes) in vectors.iter_mut().zip(group.chunks_exact(width)) {
                *vector = V::from_bytes(V::ByteVector::from_slice(simd, bytes));
            }
            shuffle::transpose(&mut vectors, N, 2 * V::LEN);
            for (i, vector) in vectors.iter().enumerate() {
                let at = i / 2 * pitch + done * size_of::<V::Element>() + i % 2 * width;
                vector.to_bytes().store_slice(&mut out[at..at + width]);
            }
            done += 2 * V::LEN;
        }
        done
    }

    #[inline(always)]
    fn by_native_squares<S: Simd, T: SimdIntElement>(&self, simd: S, out: Rows<'_>) -> usize {
        self.by_squares::<S, T::Native<S>>(simd, out)
    }

    #[inline(always)]
    fn by_squares<S: Simd, V: SimdBase<S>>(&self, simd: S, (out, pitch): Rows<'_>) -> usize {
        let (size, side, width) = (size_of::<V::Element>(), V::LEN, V::ByteVector::LEN);
        let (step, reach) = (self.step, self.len.next_multiple_of(side) * size);
        let (Some(room), Some(last_in), Some(last_out)) = (
            self.bytes.len().checked_sub(reach),
            self.bytes.len().checked_sub(width),
            out.len().checked_sub(width),
        ) else {
            return 0;
        };
        let count = self.count.min(room / step + 1);
        for square in 0..count.div_ceil(side) {
            for band in 0..self.len.div_ceil(side) {
                let (mut from, mut to) =
                    (square * side * step + band * width, band * side * pitch + square * width);
                let mut vectors = [V::splat(simd, V::Element::default()); SQUARE];
                for vector in &mut vectors[..side] {
                    // Rows past the last fill columns that nobody reads.
                    let bytes = &self.bytes[from.min(last_in)..][..width];
                    *vector = V::from_bytes(V::ByteVector::from_slice(simd, bytes));
                    from += step;
                }
                shuffle::transpose(&mut vectors, side, side);
                for vector in &vectors[..side] {
                    if to > last_out {
                        break;
                    }
                    vector.to_bytes().store_slice(&mut out[to..][..width]);
                    to += pitch;
                }
            }
        }
        count
    }
}
