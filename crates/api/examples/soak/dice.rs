//! Seeded random choices.

pub struct Dice(u64);

impl Dice {
    pub fn new(seed: usize) -> Self {
        Self(seed as u64)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (((self.0 >> 32) * count as u64) >> 32) as usize
    }

    /// From 1 to `2^bits`, with every magnitude as likely.
    pub fn size(&mut self, bits: usize) -> usize {
        let magnitude = self.below(bits + 1);
        1 + self.below(1 << magnitude)
    }

    /// Whole numbers below 100, whose sums and products are exact.
    pub fn values<T: From<u8>>(&mut self, len: usize) -> Vec<T> {
        (0..len).map(|_| T::from(self.below(100) as u8)).collect()
    }
}
