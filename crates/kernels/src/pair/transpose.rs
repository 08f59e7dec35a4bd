//! Stores values transposed, a few vectors at a time.
//!
//! Columns of at most half a vector go several to a vector, which takes far fewer shuffles than a
//! whole square.

use super::panels::MAX_LANES;
use super::{GROUP, Rows};
use crate::simd::{Float, Level, Simd, SimdBase, SimdMask, dispatch, prefetch, shuffle};

/// A stride that is small anyway. Knowing that its multiples cannot overflow, the compiler checks
/// only the last of them against a bound.
#[inline(always)]
fn bounded(stride: usize) -> usize {
    stride & 0xff_ffff
}

/// Deals the lanes of `used` vectors, a power of two, out in turn: first lanes first.
#[inline(always)]
fn transposed<S: Simd, T: Float>(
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
            for (j, vector) in transposed::<S, T>(square, lanes)[..lanes].iter().enumerate() {
                if let Some(row) = out.get_mut(j * len..j * len + lanes) {
                    vector.store_slice(row);
                }
            }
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
    // Of each `N` lanes, the first `len`.
    let held = SimdMask::from_bitmask(simd, u64::MAX / ((1 << N) - 1) * ((1 << len) - 1));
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
