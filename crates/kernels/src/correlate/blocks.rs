//! How a correlation is cut into transforms, and what those cost in time and accuracy.

/// The longest transform that stays in cache, and whose plan is kept for later calls.
pub const LONGEST_KEPT: usize = 1 << 18;
/// Past this many chunks of taps, longer transforms are quicker than more products of spectra.
const MOST_CHUNKS: usize = 32;
const SMALLEST: usize = 1 << 7;
const SHORTEST_CHUNK: usize = 1 << 14;

/// How a correlation is cut into transforms of length `size`.
///
/// If the taps make several chunks, a chunk is as long as a block, so that blocks share windows.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub size: usize,
    /// Taps in a chunk.
    pub taps: usize,
    /// Outputs in a block.
    pub outputs: usize,
}

impl Blocks {
    /// No correlation by transforms takes fewer nanoseconds.
    pub const LEAST_COST: f64 = 3000.0;

    pub fn cheapest(count: usize, taps: usize) -> Self {
        let shortest = SHORTEST_CHUNK.max(taps.div_ceil(MOST_CHUNKS).next_power_of_two());
        let chunked = |half: usize| Self { size: 2 * half, taps: half, outputs: half };
        let mut best = (chunked(shortest), f64::INFINITY);
        let mut offer = |blocks: Self| {
            let cost = blocks.cost(count, taps);
            best = if cost < best.1 { (blocks, cost) } else { best };
        };
        let longest =
            (count + taps).min(32 * taps).next_power_of_two().clamp(SMALLEST, LONGEST_KEPT);
        let powers = (taps.max(SMALLEST).ilog2()..=longest.ilog2()).map(|power| 1_usize << power);
        for size in powers.flat_map(|power| [power / 4 * 3, power]).filter(|&size| size > taps) {
            offer(Self { size, taps, outputs: size - taps + 1 });
        }
        for times in [1, 2, 4, 8].into_iter().filter(|_| taps > SHORTEST_CHUNK) {
            offer(chunked((times * shortest).min(LONGEST_KEPT / 2).max(shortest)));
        }
        best.0
    }

    /// Estimated nanoseconds for one transform and the passes around it.
    pub fn transform_cost(&self) -> f64 {
        let cache_misses = self.size as f64 / LONGEST_KEPT as f64;
        300.0
            + self.size as f64 * (0.5 + 0.1 * f64::from(self.size.ilog2()) + cache_misses.min(3.0))
    }

    /// Estimated nanoseconds in all. The taps' transforms count double, as threads wait for them.
    pub fn cost(&self, count: usize, taps: usize) -> f64 {
        let (blocks, chunks) = (count.div_ceil(self.outputs), taps.div_ceil(self.taps) as f64);
        // A thread also waits for an odd block.
        let blocks = if blocks > 1 { blocks.next_multiple_of(2) } else { 1 } as f64;
        let products = blocks * chunks * 0.3 * self.size as f64;
        2.0 * (blocks + chunks) * self.transform_cost() + products
    }

    /// Bounds a block's error, relative to the product of its inputs' Euclidean norms.
    ///
    /// Each of the transforms' stages rounds, and so does each addition of a chunk.
    pub fn relative_error(&self, chunks: usize) -> f64 {
        (f64::from(self.size.ilog2()) + chunks as f64 / 4.0) * f64::EPSILON / 2.0
    }

    /// Bounds the error of any cutting, for inputs of these lengths whose magnitudes are at most 1.
    pub fn worst_error(signal: usize, taps: usize) -> f64 {
        let size = LONGEST_KEPT.max(taps);
        let norms = (signal.min(size) as f64 * taps as f64).sqrt().min(3.0 * taps as f64);
        let chunks = taps.div_ceil(SHORTEST_CHUNK).min(MOST_CHUNKS);
        1.5 * norms * Self { size, taps, outputs: 1 }.relative_error(chunks)
    }
}
