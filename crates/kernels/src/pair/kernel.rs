//! What is computed for a pair: a [`Step`], and the [`Kernel`] that runs it over a block.

use std::ops::{Range, RangeInclusive};

use super::{Panels, Rows, along, tile};
use crate::simd::math::Floats;
use crate::simd::{Bytes, Float, Level, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

/// The most coordinates that one running sum takes in. Longer rows are summed in stages, so
/// that the rounding error hardly grows with the width.
pub(super) const CHAIN: usize = 128;
/// The most chains in the second stage.
pub(super) const CHAINS: usize = 32;

/// A function of two rows that folds their coordinates into `SUMS` running values.
///
/// Each lane belongs to another pair, or to another part of the same pair. Every method must be
/// `#[inline(always)]`.
pub trait Step<T: Float, const SUMS: usize = 1>: Send + Sync {
    /// The rows of `x` in a register tile, from 1 to 6. A long step wants few.
    const ROWS: usize = 6;
    /// The same where there are only 16 registers, and so a panel is half as wide.
    const NARROW_ROWS: usize = Self::ROWS;
    /// From 1 to 3. Of each so many coordinates, if more than one, two go to [`pair`](Self::pair).
    const PERIOD: usize = 1;
    /// Whether it can read [`Block::Rows`].
    const READS_ROWS: bool = Self::PERIOD == 1;
    /// Whether a row's last element is no coordinate but a tag for [`finish`](Self::finish).
    const TAGGED: bool = false;

    /// Takes in one coordinate. The sums start at zero, and `weight` is 1 without weights.
    fn step<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        sums: [V; SUMS],
        x: V,
        y: V,
        weight: V,
    ) -> [V; SUMS];

    /// Takes in two coordinates at once, without weights.
    #[inline(always)]
    fn pair<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        sums: [V; SUMS],
        x: [V; 2],
        y: [V; 2],
    ) -> [V; SUMS] {
        let one = V::splat(x[0].token(), T::one());
        self.step(self.step(sums, x[0], y[0], one), x[1], y[1], one)
    }

    /// Combines the sums of two stretches of coordinates.
    #[inline(always)]
    fn merge<S: Simd, V: SimdFloat<S, Element = T>>(&self, a: V, b: V) -> V {
        a + b
    }

    /// The pair's value, from its sums and the tags of its `x` and `y`.
    #[inline(always)]
    fn finish<S: Simd, V: SimdFloat<S, Element = T>>(&self, sums: [V; SUMS], _tags: [V; 2]) -> V {
        sums[0]
    }

    /// The magnitudes at which a value is sure to be accurate, if some are not.
    #[inline(always)]
    fn trusted(&self) -> Option<RangeInclusive<T>> {
        None
    }
}

/// Some rows of `y`, in either form that a kernel reads.
#[derive(Clone, Copy)]
pub enum Block<'a, T> {
    /// Packed: vectors run across rows.
    Panels(Panels<'a, T>),
    /// As they lie, each longer than a vector: vectors run along rows.
    Rows(Rows<'a, T>),
}

impl<T: Float> Block<'_, T> {
    /// The rows numbered `range`, whose ends are multiples of [`GROUP`](super::GROUP) or the last.
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Panels(panels) => Self::Panels(panels.slice(range)),
            Self::Rows(rows) => Self::Rows(rows.slice(range)),
        }
    }
}

/// A compiled [`Step`].
pub trait Kernel<T>: Send + Sync {
    /// Sets `out[i][j]` for each row `i` of `x` and `j` of `y`. Says whether all are trusted.
    ///
    /// Where the rows of `y` are longer than those of `x`, their ends are left out.
    fn run(&self, level: Level, x: Rows<'_, T>, y: Block<'_, T>, out: &mut [&mut [T]]) -> bool;

    /// The step's [`trusted`](Step::trusted) magnitudes.
    fn trusted(&self) -> Option<RangeInclusive<T>>;

    /// Whether it can read [`Block::Rows`]. If not, its sweep must always pack.
    fn reads_rows(&self) -> bool;
}

/// The [`Kernel`] of a [`Step`].
pub struct Tiled<T, P, const SUMS: usize = 1> {
    pub(super) step: P,
    pub(super) weights: Option<Vec<T>>,
}

impl<T: Float, P: Step<T, SUMS>, const SUMS: usize> Tiled<T, P, SUMS> {
    /// Runs `step`, with a weight for each coordinate if given.
    pub fn new(step: P, weights: Option<Vec<T>>) -> Self {
        Self { step, weights }
    }

    #[inline(always)]
    pub(super) fn merge<S: Simd>(
        &self,
        mut sums: [T::Vector<S>; SUMS],
        more: [T::Vector<S>; SUMS],
    ) -> [T::Vector<S>; SUMS] {
        for sum in 0..SUMS {
            sums[sum] = self.step.merge(sums[sum], more[sum]);
        }
        sums
    }
}

impl<T: Float, P: Step<T, SUMS>, const SUMS: usize> Kernel<T> for Tiled<T, P, SUMS> {
    fn run(&self, level: Level, x: Rows<'_, T>, y: Block<'_, T>, out: &mut [&mut [T]]) -> bool {
        match y {
            Block::Panels(y) => dispatch!(level, simd => tile::run(simd, self, x, y, out)),
            Block::Rows(y) => match const { P::READS_ROWS } {
                true => dispatch!(level, simd => along::run(simd, self, x, y, out)),
                false => unreachable!("its sweep always packs"),
            },
        }
    }

    fn trusted(&self) -> Option<RangeInclusive<T>> {
        self.step.trusted()
    }

    fn reads_rows(&self) -> bool {
        P::READS_ROWS
    }
}

/// Remembers whether all the values that pass are trusted.
///
/// Doubling a value's bits drops its sign, and the floor's then make those under it wrap round. So
/// one running maximum of the highest words finds both kinds, with no chain of masks to wait for.
pub(super) struct Outlet<S: Simd, V: SimdFloat<S>> {
    /// The doubled bits of the least trusted magnitude, and of the greatest.
    bounds: Option<[V::Bits; 2]>,
    furthest: S::u32s,
}

impl<S: Simd, V: SimdFloat<S, Element: Float>> Outlet<S, V> {
    #[inline(always)]
    pub(super) fn new(simd: S, trusted: Option<RangeInclusive<V::Element>>) -> Self {
        let mut bounds = None;
        if let Some(range) = trusted {
            let [low, high] = [V::splat(simd, *range.start()), V::splat(simd, *range.end())];
            bounds = Some([Self::doubled(low), Self::doubled(high)]);
        }
        Self { bounds, furthest: SimdBase::splat(simd, 0) }
    }

    #[inline(always)]
    fn doubled(value: V) -> V::Bits {
        value.bitcast::<V::Bits>() + value.bitcast::<V::Bits>()
    }

    #[inline(always)]
    fn words(bits: V::Bits) -> S::u32s {
        let value: V = bits.bitcast();
        SimdBase::from_slice(value.token(), bytemuck::cast_slice(value.as_slice()))
    }

    #[inline(always)]
    pub(super) fn pass(&mut self, value: V) -> V {
        if let Some([low, _]) = self.bounds {
            self.furthest = self.furthest.max(Self::words(Self::doubled(value) - low));
        }
        value
    }

    /// It may also doubt the very greatest of the trusted magnitudes.
    #[inline(always)]
    pub(super) fn all_trusted(&self) -> bool {
        let Some([low, high]) = self.bounds else { return true };
        let beyond = self.furthest.simd_ge(Self::words(high - low)).to_bitmask();
        beyond & if V::SINGLE { u64::MAX } else { HIGH_WORDS } == 0
    }
}

/// Which 32-bit lanes hold the high halves of 64-bit ones.
const HIGH_WORDS: u64 = if cfg!(target_endian = "little") { 0xaaaa } else { 0x5555 };

/// Stores as many `lanes` as `out` holds. All of them take one instruction.
#[inline(always)]
pub(crate) fn store_lanes<T: Copy>(lanes: &[T], out: &mut [T]) {
    match out.get_mut(..lanes.len()) {
        Some(all) => all.copy_from_slice(lanes),
        None => copy_few(&lanes[..out.len()], out, lanes.len()),
    }
}

/// Copies fewer than a vector's `lanes` in two moves that overlap. A call would spill every register.
#[inline(always)]
pub(super) fn copy_few<T: Copy>(from: &[T], to: &mut [T], lanes: usize) {
    let (len, to) = (from.len(), &mut to[..from.len()]);
    macro_rules! moves {
        ($($size:literal)*) => {$(if $size < lanes && len >= $size {
            let ends: [[T; $size]; 2] = [*from.first_chunk().unwrap(), *from.last_chunk().unwrap()];
            *to.first_chunk_mut().unwrap() = ends[0];
            return *to.last_chunk_mut().unwrap() = ends[1];
        })*};
    }
    moves!(8 4 2 1);
}
