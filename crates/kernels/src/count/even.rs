//! Even edges that are well apart. They are computed where they are needed, and never listed.

use super::keys::Key;
use super::locate::Cut;
use crate::Element;
use crate::simd::{Float, Level, dispatch};

/// Adding this rounds to a whole number and leaves it in the low bits.
const SHIFT: f64 = (3_u64 << 51) as f64;

/// Edges that rounding has moved by far less than half of the `step`.
#[derive(Clone, Copy)]
pub(super) struct Even {
    pub low: f64,
    pub step: f64,
    pub high: f64,
    pub bins: usize,
    /// Whether the product with the step is rounded to `f32`, and whether the edge is.
    pub singles: [bool; 2],
}

impl Even {
    /// The edge of a whole `number` below the last.
    #[inline(always)]
    fn inner(self, number: f64) -> f64 {
        let round = |value: f64, single| if single { f64::from(value as f32) } else { value };
        round(round(number * self.step, self.singles[0]) + self.low, self.singles[1])
    }

    #[inline]
    pub fn get(self, number: usize) -> f64 {
        if number == self.bins { self.high } else { self.inner(number as f64) }
    }

    /// Writes the edges from number `first`.
    pub fn fill<F: Float>(self, level: Level, first: usize, out: &mut [F]) {
        dispatch!(level, _ => self.fill_inner(first as f64, out));
        if let Some(last) = out.get_mut(self.bins - first) {
            *last = self.high.cast();
        }
    }

    #[inline(always)]
    fn fill_inner<F: Float>(self, first: f64, out: &mut [F]) {
        for (out, number) in out.iter_mut().zip(0..i32::MAX) {
            *out = self.inner(first + f64::from(number)).cast();
        }
    }

    /// Writes the rank of each value, as `cut` has it, where the last edge must be exceeded.
    ///
    /// Only the nearest edge is in doubt. `f64` must tell on which side of it a value lies.
    pub fn rank<K: Key>(self, level: Level, values: &[K], cut: Cut, ranks: &mut [u32]) {
        dispatch!(level, _ => self.rank_all(values, cut, ranks));
    }

    #[inline(always)]
    fn rank_all<K: Key>(self, values: &[K], cut: Cut, ranks: &mut [u32]) {
        let (scale, last, past) = (self.step.recip(), self.bins as f64, self.high.next_up());
        for (rank, value) in ranks.iter_mut().zip(values) {
            let value: f64 = value.cast();
            let position = (value - self.low) * scale;
            let position = if position > 0.0 { position } else { 0.0 };
            let shifted = (if position < last { position } else { last }) + SHIFT;
            let nearest = shifted - SHIFT;
            let edge = if nearest == last { past } else { self.inner(nearest) };
            *rank = cut.of((shifted.to_bits() + u64::from(value >= edge)) as u32);
        }
    }
}
