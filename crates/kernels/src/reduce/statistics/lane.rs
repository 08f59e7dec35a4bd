//! The six types that the hot loops are compiled for. Signed integers borrow the unsigned ones.

use bytemuck::Pod;

use crate::reduce::engine::fold::add_neighbours;
use crate::simd::*;

/// What a vector lane holds.
pub trait Lane: Pod + SimdElement + Send + Sync {
    type Vector<S: Simd>: SimdBase<S, Element = Self, ByteVector = S::u8s>;

    const IS_FLOAT: bool;
    /// Nothing is less than this.
    const LOWEST: Self;

    /// The value with the low bits of `bits`.
    fn with_bits(bits: u64) -> Self;

    fn bits(self) -> u64;

    /// The nearest `f64`.
    fn real(self) -> f64;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// `sum + vector^2`, for floats.
    fn add_square<S: Simd>(sum: Self::Vector<S>, vector: Self::Vector<S>) -> Self::Vector<S>;

    /// A vector's bytes with these bits in every lane.
    #[inline(always)]
    fn repeat<S: Simd>(simd: S, bits: u64) -> S::u8s {
        Self::Vector::<S>::splat(simd, Self::with_bits(bits)).to_bytes()
    }
}

/// Bits that are NaN as an `f64`, and whose low half is NaN as an `f32`.
pub const NAN_BITS: u64 = 0x7ff8_0000_7fc0_0000;

macro_rules! lanes {
    ($($ty:ty, $bits:ty, $vector:ident, $is_float:literal, $lowest:expr, |$sum:ident, $factor:pat_param| $add_square:expr;)*) => {$(
        impl Lane for $ty {
            type Vector<S: Simd> = S::$vector;

            const IS_FLOAT: bool = $is_float;
            const LOWEST: Self = $lowest;

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_ne_bytes((bits as $bits).to_ne_bytes())
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()) as u64
            }

            #[inline(always)]
            fn real(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn add_square<S: Simd>($sum: S::$vector, $factor: S::$vector) -> S::$vector {
                $add_square
            }
        }
    )*};
}

lanes! {
    u8, u8, u8s, false, 0, |sum, _| sum;
    u16, u16, u16s, false, 0, |sum, _| sum;
    u32, u32, u32s, false, 0, |sum, _| sum;
    u64, u64, u64s, false, 0, |sum, _| sum;
    f32, u32, f32s, true, f32::NEG_INFINITY, |sum, vector| vector.mul_add(vector, sum);
    f64, u64, f64s, true, f64::NEG_INFINITY, |sum, vector| vector.mul_add(vector, sum);
}

/// A lane that is summed in `f64`.
pub trait Sample: Lane {
    /// How many `f64` vectors one vector of these makes.
    const HALVES: usize = 8 / size_of::<Self>();

    /// The lanes as `f64`. Only the first [`HALVES`](Self::HALVES) vectors mean anything.
    fn halves<S: Simd>(vector: Self::Vector<S>) -> [S::f64s; 2];

    /// The value nearest to `self + offset`.
    fn moved(self, offset: f64) -> Self;

    /// The sum of every lane of both halves.
    #[inline(always)]
    fn add_up<S: Simd>(halves: [S::f64s; 2]) -> f64 {
        if Self::HALVES == 2 { halves[0] + halves[1] } else { halves[0] }.reduce_sum()
    }

    /// As [`add_neighbours`], for lanes that are in halves.
    #[inline(always)]
    fn condense<S: Simd>(a: [S::f64s; 2], b: [S::f64s; 2]) -> [S::f64s; 2] {
        match Self::HALVES {
            2 => [add_neighbours(a[0], a[1]), add_neighbours(b[0], b[1])],
            _ => [add_neighbours(a[0], b[0]), a[1]],
        }
    }

    /// `values - centres`, rounded once at most.
    #[inline(always)]
    fn deviations<S: Simd>(values: Self::Vector<S>, centres: Self::Vector<S>) -> [S::f64s; 2] {
        let (values, centres) = (Self::halves::<S>(values), Self::halves::<S>(centres));
        [values[0] - centres[0], values[1] - centres[1]]
    }
}

impl Sample for f32 {
    fn moved(self, offset: f64) -> Self {
        (f64::from(self) + offset) as f32
    }

    #[inline(always)]
    fn halves<S: Simd>(vector: S::f32s) -> [S::f64s; 2] {
        vector.widen().into()
    }
}

impl Sample for f64 {
    fn moved(self, offset: f64) -> Self {
        self + offset
    }

    #[inline(always)]
    fn halves<S: Simd>(vector: S::f64s) -> [S::f64s; 2] {
        [vector; 2]
    }
}

impl Sample for u64 {
    fn moved(self, offset: f64) -> Self {
        (i128::from(self) + offset.round() as i128).clamp(0, Self::MAX.into()) as Self
    }

    #[inline(always)]
    fn halves<S: Simd>(vector: S::u64s) -> [S::f64s; 2] {
        [vector.to_float(); 2]
    }

    #[inline(always)]
    fn deviations<S: Simd>(values: S::u64s, centres: S::u64s) -> [S::f64s; 2] {
        let below = values.simd_lt(centres);
        let distance: S::f64s = below.select(centres - values, values - centres).to_float();
        [below.select(-distance, distance); 2]
    }
}
