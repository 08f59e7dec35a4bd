//! Turning rows into columns, a few vectors at a time.
//!
//! Rows of at most half a vector lie several to a vector. They are spread to a power of two and
//! shuffled, which takes far fewer steps than a whole square.

use super::panels::MAX_LANES;
use super::{GROUP, Rows};
use crate::simd::{Float, Level, Simd, SimdBase, SimdMask, dispatch, prefetch, shuffle};

/// How many bytes ahead short rows are fetched.
const AHEAD: usize = 2048;

/// A stride that is small anyway. Knowing that its multiples cannot overflow, the compiler checks
/// only the last of them against a bound.
#[inline(always)]
pub(super) fn bounded(stride: usize) -> usize {
    stride & 0xff_ffff
}

/// One vector for each column from `column`, holding the rows from `first`.
///
/// Rows past the last repeat it, and columns past the last hold anything.
#[inline(always)]
pub(crate) fn transposed_square<S: Simd, T: Float>(
    simd: S,
    rows: Rows<'_, T>,
    first: usize,
    column: usize,
) -> [T::Vector<S>; MAX_LANES] {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, stride, mut square) = (rows.shape().0, bounded(rows.stride), [zero; MAX_LANES]);
    let data = rows.data.get(first * rows.stride + column..).unwrap_or_default();
    if stride == rows.stride && first + lanes <= len && (lanes - 1) * stride + lanes <= data.len() {
        for (lane, vector) in square[..lanes].iter_mut().enumerate() {
            let values = &data[lane * stride..lane * stride + lanes];
            prefetch(simd, bytemuck::cast_slice(values), lanes * stride * size_of::<T>());
            *vector = SimdBase::from_slice(simd, values);
        }
    } else {
        // Indexed apart from the square, which can then stay in registers.
        let mut edge = [rows.vector(simd, len - 1, column); MAX_LANES];
        for (i, vector) in (first..len - 1).zip(&mut edge[..lanes]) {
            *vector = rows.vector(simd, i, column);
        }
        square[..lanes].copy_from_slice(&edge[..lanes]);
    }
    transposed::<S, T>(square, lanes)
}

/// Deals the lanes of `used` vectors, a power of two, out in turn: first lanes first.
#[inline(always)]
pub(super) fn transposed<S: Simd, T: Float>(
    mut vectors: [T::Vector<S>; MAX_LANES],
    used: usize,
) -> [T::Vector<S>; MAX_LANES] {
    // Written out, since the compiler would keep a loop's vectors in memory.
    macro_rules! rounds {
        ($($least:literal)*) => {$(if const { T::Vector::<S>::LEN >= $least } && used >= $least {
            shuffle::transpose(&mut vectors, used, 2);
        })*};
    }
    rounds!(2 4 8 16);
    vectors
}

/// Of each `period` lanes, the first `count`.
#[inline(always)]
fn leading<S: Simd, T: Float>(
    simd: S,
    count: usize,
    period: usize,
) -> <T::Vector<S> as SimdBase<S>>::Mask {
    SimdMask::from_bitmask(simd, u64::MAX / ((1 << period) - 1) * ((1 << count) - 1))
}

/// Packs `rows` that start at most `N` elements apart into whole panels of `room`, as far as it
/// can read whole vectors. Returns the rows packed.
#[inline(always)]
pub(super) fn pack_short_rows<S: Simd, T: Float, const N: usize>(
    simd: S,
    rows: Rows<'_, T>,
    room: usize,
    out: &mut [T],
) -> usize {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let ((len, width), stride) = (rows.shape(), bounded(rows.stride));
    let (held, mut first) = (leading::<S, T>(simd, stride, N), 0);
    while first + room <= len && (first + room) * stride + lanes <= rows.data.len() {
        let panel = &mut out[first * width..][..room * width];
        for lane in (0..room).step_by(lanes) {
            let (data, mut vectors) = (
                &rows.data[(first + lane) * stride..][..(lanes - lanes / N) * stride + lanes],
                [zero; N],
            );
            for (at, vector) in vectors.iter_mut().enumerate() {
                let values = &data[at * (lanes / N) * stride..at * (lanes / N) * stride + lanes];
                prefetch(simd, bytemuck::cast_slice(values), AHEAD);
                *vector = T::Vector::<S>::from_slice(simd, values).expand(held);
            }
            for _ in 0..N.ilog2() {
                let before = vectors;
                for i in 0..N / 2 {
                    (vectors[i], vectors[i + N / 2]) =
                        before[2 * i].deinterleave(before[2 * i + 1]);
                }
            }
            for (k, vector) in vectors.iter().enumerate() {
                if k < width {
                    vector.store_slice(&mut panel[k * room + lane..][..lanes]);
                }
            }
        }
        first += room;
    }
    first
}

/// Writes each column of `from` as a row of `out`. Its rows are padded to whole vectors.
///
/// What follows those rows in `out` may be overwritten.
pub(super) fn store_columns<T: Float>(level: Level, from: Rows<'_, T>, out: &mut [T]) {
    dispatch!(level, simd => store_columns_at(simd, from, out));
}

#[inline(always)]
fn store_columns_at<S: Simd, T: Float>(simd: S, from: Rows<'_, T>, out: &mut [T]) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, count) = from.shape();
    macro_rules! short {
        ($($most:literal)*) => {$(if const { T::Vector::<S>::LEN >= $most } && len <= $most {
            return store_short_columns::<S, T, $most>(simd, from, out);
        })*};
    }
    short!(2 4 8 16);
    let (len, stride) = (bounded(len), bounded(from.stride));
    for left in (0..count).step_by(lanes) {
        let out = &mut out[left * len..count * len];
        // The last square overlaps the one before.
        for top in (0..len).step_by(lanes).map(|top| top.min(len - lanes)) {
            let data = &from.data[top * stride + left..][..(lanes - 1) * stride + lanes];
            let (mut square, out) = ([zero; MAX_LANES], &mut out[top..]);
            for (i, vector) in square[..lanes].iter_mut().enumerate() {
                *vector = SimdBase::from_slice(simd, &data[i * stride..i * stride + lanes]);
            }
            store_square::<S, T>(&transposed::<S, T>(square, lanes), len, out);
        }
    }
}

/// Stores the vectors of `square` a `stride` apart, as far as `out` reaches.
#[inline(always)]
pub(super) fn store_square<S: Simd, T: Float>(
    square: &[T::Vector<S>; MAX_LANES],
    stride: usize,
    out: &mut [T],
) {
    let (lanes, stride) = (T::Vector::<S>::LEN, bounded(stride));
    for (k, vector) in square[..lanes].iter().enumerate() {
        if let Some(line) = out.get_mut(k * stride..k * stride + lanes) {
            vector.store_slice(line);
        }
    }
}

/// As [`store_columns`], for at most `N` rows. Each vector runs over into the next one's place.
#[inline(always)]
fn store_short_columns<S: Simd, T: Float, const N: usize>(
    simd: S,
    from: Rows<'_, T>,
    out: &mut [T],
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let (len, count, mut spill) = (bounded(from.shape().0), from.shape().1, None);
    let held = leading::<S, T>(simd, len, N);
    let padded = count.next_multiple_of(lanes);
    let mut rows = [&from.data[..padded]; N];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &from.data[i.min(len - 1) * from.stride..][..padded];
    }
    for left in (0..padded / lanes).map(|at| at * lanes) {
        let mut vectors = [zero; MAX_LANES];
        for (vector, row) in vectors.iter_mut().zip(rows) {
            *vector = SimdBase::from_slice(simd, &row[left..left + lanes]);
        }
        let (vectors, out) = (transposed::<S, T>(vectors, N), &mut out[left * len..]);
        let is_last = out.len() < (len + 1) * lanes;
        let place = match is_last {
            true => spill.get_or_insert([[T::zero(); MAX_LANES]; N]).as_flattened_mut(),
            false => &mut *out,
        };
        let place = &mut place[..(lanes - lanes / N) * len + lanes];
        for (at, &vector) in vectors[..N].iter().enumerate() {
            let vector = if N < lanes { vector.compress(held) } else { vector };
            vector.store_slice(&mut place[at * (lanes / N) * len..at * (lanes / N) * len + lanes]);
        }
        if let (true, Some(spill)) = (is_last, &spill) {
            let kept = out.len().min(len * lanes);
            out[..kept].copy_from_slice(&spill.as_flattened()[..kept]);
        }
    }
}

/// Sets `to[j][at + i]` to `from[i][j]`, for every line of `to`.
pub(super) fn mirror_lines<T: Float>(
    level: Level,
    from: &[&[T]; GROUP],
    to: &mut [&mut [T]],
    at: usize,
) {
    dispatch!(level, simd => mirror_squares(simd, from, to, at));
}

#[inline(always)]
fn mirror_squares<S: Simd, T: Float>(
    simd: S,
    from: &[&[T]; GROUP],
    to: &mut [&mut [T]],
    at: usize,
) {
    let (lanes, zero) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, T::zero()));
    let whole = to.len() / lanes * lanes;
    for j in (0..whole).step_by(lanes) {
        for i in (0..GROUP).step_by(lanes) {
            // Each line is a stream of its own, and they are too many for the hardware to follow.
            for line in to[j + lanes..].iter().take(lanes) {
                prefetch(simd, bytemuck::cast_slice(line), (at + i + lanes - 1) * size_of::<T>());
            }
            let mut square = [zero; MAX_LANES];
            for (vector, row) in square[..lanes].iter_mut().zip(&from[i..i + lanes]) {
                *vector = SimdBase::from_slice(simd, &row[j..j + lanes]);
            }
            for (vector, line) in
                transposed::<S, T>(square, lanes).iter().zip(&mut to[j..j + lanes])
            {
                vector.store_slice(&mut line[at + i..][..lanes]);
            }
        }
    }
    for (j, line) in to.iter_mut().enumerate().skip(whole) {
        line[at..].iter_mut().zip(from).for_each(|(cell, row)| *cell = row[j]);
    }
}
