//! Transposing a small table in registers.

use crate::simd::{Simd, SimdBase};

/// Transposes the table of `rows` rows, a power of two, that the first `used` vectors hold.
///
/// Each perfect shuffle moves one bit of an element's row number to the other end of its index.
#[inline(always)]
pub fn transpose<S: Simd, V: SimdBase<S>, const N: usize>(
    vectors: &mut [V; N],
    used: usize,
    rows: usize,
) {
    for _ in 0..rows.ilog2() {
        let before = *vectors;
        for i in 0..used / 2 {
            (vectors[2 * i], vectors[2 * i + 1]) = before[i].interleave(before[i + used / 2]);
        }
    }
}
