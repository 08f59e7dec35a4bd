//! Counting the true lanes of masks.

use super::*;

/// A count in each lane of a vector of `K`. The lanes are added up only at the end.
#[derive(Clone, Copy)]
pub struct Counter<K: SimdIntElement, S: Simd>(K::Native<S>);

impl<K: SimdIntElement<Mask = K> + From<i32> + Into<i64>, S: Simd> Counter<K, S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(SimdBase::splat(simd, K::from(0)))
    }

    #[inline(always)]
    pub fn add(&mut self, mask: <K::Native<S> as SimdBase<S>>::Mask) {
        let all_ones = mask.to_vector();
        // Only AVX-512 selects for free.
        self.0 = match S::u8s::LEN {
            64 => mask.select(self.0 + K::from(1), self.0),
            _ => self.0 - K::Native::<S>::from_slice(self.0.token(), all_ones.as_slice()),
        };
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[K] {
        self.0.as_slice()
    }

    #[inline(always)]
    pub fn total(&self) -> usize {
        self.0.reduce_sum().into() as usize
    }
}
