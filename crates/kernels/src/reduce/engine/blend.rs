//! The copy that makes masked values look like a dense tile.

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::block::Plane;
use crate::simd::*;

/// The values that a mask keeps, and what stands in for the others.
pub struct Blend<'a> {
    pub values: Plane<'a>,
    pub mask: Plane<'a>,
    pub columns: usize,
    pub gap: u64,
}

impl Blend<'_> {
    /// Fills rows of `pitch` elements of `size` bytes.
    pub fn write(&self, level: Level, size: usize, pitch: usize, out: &mut [u8]) {
        match size {
            1 => dispatch!(level, _ => self.write_as::<u8>(pitch, out)),
            2 => dispatch!(level, _ => self.write_as::<u16>(pitch, out)),
            4 => dispatch!(level, _ => self.write_as::<u32>(pitch, out)),
            _ => dispatch!(level, _ => self.write_as::<u64>(pitch, out)),
        }
    }

    #[inline(always)]
    fn write_as<T: Pod>(&self, pitch: usize, out: &mut [u8]) {
        let gap: T = pod_read_unaligned(&self.gap.to_le_bytes()[..size_of::<T>()]);
        for (row, out) in cast_slice_mut::<_, T>(out).chunks_exact_mut(pitch).enumerate() {
            let values: &[T] = cast_slice(self.values.row(row, self.columns * size_of::<T>()));
            for ((out, &value), &keep) in
                out.iter_mut().zip(values).zip(self.mask.row(row, self.columns))
            {
                *out = std::hint::select_unpredictable(keep != 0, value, gap);
            }
        }
    }
}
