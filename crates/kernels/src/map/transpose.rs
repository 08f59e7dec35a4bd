//! Transposes a plane a square of vectors at a time, in registers.

use fearless_simd::{Bytes, Level, Simd, SimdBase, u8x16, u16x8, u32x4, u32x16, u64x2, u64x8};
use quernel_queue::dispatch;

use super::strided::Side;
use crate::simd::shuffle;

/// Copies a plane that is dense down `from`'s columns and along `to`'s rows, if squares suit it.
///
/// The last squares overlap those before them.
pub fn squares(
    level: Level,
    size: usize,
    shape: [usize; 2],
    from: &Side<&[u8], [isize; 2]>,
    to: &mut Side<&mut [u8], [isize; 2]>,
) -> bool {
    let short = shape[0].min(shape[1]);
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = level.as_avx512() {
        match (size, short, shape[0].max(shape[1])) {
            // Every third value is sooner picked out by shuffles.
            (4, 3..16, 16..) if shape[0] != 3 => {
                return simd.vectorize(
                    #[inline(always)]
                    || strip::<_, u32x16<_>, 16>(simd, shape, from, to),
                );
            }
            (8, 3..8, 8..) => {
                return simd.vectorize(
                    #[inline(always)]
                    || strip::<_, u64x8<_>, 8>(simd, shape, from, to),
                );
            }
            _ => {}
        }
    }
    // The widest squares move whole cache lines, which strides of a power of two would evict.
    match (size, short) {
        (1, 16..) => dispatch!(level, simd => of::<_, u8x16<_>, 16>(simd, shape, from, to)),
        (2, 8..) => dispatch!(level, simd => of::<_, u16x8<_>, 8>(simd, shape, from, to)),
        (4, 16..) => dispatch!(level, simd => of::<_, u32x16<_>, 16>(simd, shape, from, to)),
        (4, 4..) => dispatch!(level, simd => of::<_, u32x4<_>, 4>(simd, shape, from, to)),
        (8, 8..) => dispatch!(level, simd => of::<_, u64x8<_>, 8>(simd, shape, from, to)),
        (8, 2..) => dispatch!(level, simd => of::<_, u64x2<_>, 2>(simd, shape, from, to)),
        _ => false,
    }
}

#[inline(always)]
fn of<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    shape: [usize; 2],
    from: &Side<&[u8], [isize; 2]>,
    to: &mut Side<&mut [u8], [isize; 2]>,
) -> bool {
    let size = size_of::<V::Element>();
    let [rows, columns] = shape;
    let (from, to) = (*from, to.reborrow());
    for column in (0..columns).step_by(N).map(|column| column.min(columns - N)) {
        for row in (0..rows).step_by(N).map(|row| row.min(rows - N)) {
            let mut square = [V::splat(simd, Default::default()); N];
            for (i, vector) in square.iter_mut().enumerate() {
                let bytes = &from.memory[from.at(row, column + i) * size..][..N * size];
                *vector = V::ByteVector::from_slice(simd, bytes).bitcast();
            }
            shuffle::transpose(&mut square, N, N);
            for (i, vector) in square.iter().enumerate() {
                let start = to.at(row + i, column) * size;
                vector.to_bytes().store_slice(&mut to.memory[start..][..N * size]);
            }
        }
    }
    true
}

/// As [`of`], for a plane with one side shorter than a square's. Masks load or store that side.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn strip<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    [rows, columns]: [usize; 2],
    from: &Side<&[u8], [isize; 2]>,
    to: &mut Side<&mut [u8], [isize; 2]>,
) -> bool {
    use quernel_queue::backend::{load_partial, store_partial};

    let (size, zero) = (size_of::<V::Element>(), V::ByteVector::splat(simd, 0));
    let (from, to, long) = (*from, to.reborrow(), rows.max(columns));
    for at in (0..long).step_by(N).map(|at| at.min(long - N)) {
        let mut square: [V; N] = [zero.bitcast(); N];
        for (i, vector) in square.iter_mut().enumerate() {
            if rows < N {
                let bytes = &from.memory[from.at(0, at + i) * size..][..rows * size];
                *vector = load_partial(bytes, zero).bitcast();
            } else if i < columns {
                let bytes = &from.memory[from.at(at, i) * size..][..N * size];
                *vector = V::ByteVector::from_slice(simd, bytes).bitcast();
            }
        }
        shuffle::transpose(&mut square, N, N);
        for (i, vector) in square.iter().enumerate() {
            if rows >= N {
                let start = to.at(at + i, 0) * size;
                store_partial(vector.to_bytes(), &mut to.memory[start..][..columns * size]);
            } else if i < rows {
                let start = to.at(i, at) * size;
                vector.to_bytes().store_slice(&mut to.memory[start..][..N * size]);
            }
        }
    }
    true
}
