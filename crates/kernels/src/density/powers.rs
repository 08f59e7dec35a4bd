//! Powers of two for the inner loop, and logarithms and exponentials of whole slices.

use crate::Element;
use crate::simd::math::{Floats, exp, exp2_factors, ln, rounder_of};
use crate::simd::{Float, Level, Simd, SimdBase, dispatch};

/// A reference of this magnitude or more leaves no room in `f32` to round beside it.
pub(super) const FARTHEST: f64 = 65_536.0;

/// Smaller powers of two count as the one with minus this exponent, so none is subnormal.
#[inline(always)]
pub(super) const fn floor<T>() -> f64 {
    if size_of::<T>() == 4 { 110.0 } else { 1000.0 }
}

/// Turns a cost into `2^(reference - cost slope)`, to a relative 4e-7 (`f32`) or 4e-14 (`f64`).
///
/// The slope and the reference take no operations of their own: both ride on the rounding.
#[derive(Clone, Copy)]
pub(super) struct Powers<T> {
    ceiling: T,
    descent: T,
    rounder: T,
    /// The rounder, and what the series wants added to a fraction.
    shifted: T,
}

impl<T: Float> Powers<T> {
    /// `reference` is a whole number under [`FARTHEST`], and no power may overflow.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn new(level: Level, slope: f64, reference: f64) -> Self {
        let parts = (rounder_of(size_of::<T>() == 4), 0.0);
        #[cfg(target_arch = "x86_64")]
        let parts = level.as_avx512().map_or(parts, |_| (tabled::rounder::<T>(), tabled::SHIFT));
        Self {
            ceiling: ((reference + floor::<T>()) / slope).cast(),
            descent: (-slope).cast(),
            rounder: (parts.0 + reference).cast(),
            shifted: (parts.0 + reference + parts.1).cast(),
        }
    }

    /// Two factors of the power of `cost`.
    #[inline(always)]
    pub fn factors<S: Simd, V: Floats<S, Element = T>>(&self, cost: V) -> (V, V) {
        let (simd, cost) = (cost.token(), cost.min(self.ceiling));
        let rounded = cost.mul_add(self.descent, self.rounder);
        let fraction = cost.mul_add(self.descent, V::splat(simd, self.shifted) - rounded);
        #[cfg(target_arch = "x86_64")]
        if let Some(token) = simd.level().as_avx512() {
            return tabled::factors(token, fraction, rounded);
        }
        exp2_factors(fraction, rounded)
    }

    /// `total` plus the power of `cost`.
    #[inline(always)]
    pub fn add<S: Simd, V: Floats<S, Element = T>>(&self, total: V, cost: V) -> V {
        let (series, power) = self.factors(cost);
        series.mul_add(power, total)
    }
}

/// AVX-512 holds a table of fractional powers in two registers, which leaves a short series.
#[cfg(target_arch = "x86_64")]
mod tabled {
    use std::arch::x86_64::{
        __m512i, _mm512_add_epi32, _mm512_add_epi64, _mm512_permutex2var_epi32,
        _mm512_permutex2var_epi64, _mm512_slli_epi32, _mm512_slli_epi64,
    };
    use std::f64::consts::LN_2;

    use bytemuck::{cast, cast_slice, pod_read_unaligned};
    use fearless_simd::Avx512;

    use super::{Floats, Simd};

    /// In the fraction plus this, which is near `1 / ln 2`, a series lacks its second-highest power.
    pub const SHIFT: f64 = 23.0 / 16.0;
    /// The lower coefficients of each series, fitted at Chebyshev nodes and divided by the highest.
    const SINGLE_SERIES: f64 = 2.081_280_407_005_747_3;
    const DOUBLE_SERIES: [f64; 4] = [
        274.987_836_031_667_65,
        194.936_529_683_806_2,
        60.055_615_030_080_794,
        20.812_436_118_399_27,
    ];

    /// `2^(step / steps)`, by its Taylor series.
    const fn step_power(step: usize, steps: usize) -> f64 {
        let (mut sum, mut k) = (1.0, 20);
        while k > 0 {
            sum = 1.0 + sum * LN_2 * step as f64 / (steps * k) as f64;
            k -= 1;
        }
        sum
    }

    /// Each step's power times the highest coefficient, less the step's own number in the bits where
    /// it is added again with the exponent.
    const TABLES: ([u32; 32], [u64; 16]) = {
        let (mut singles, mut doubles, mut step) = ([0; 32], [0; 16], 0);
        while step < 32 {
            let single = (step_power(step, 32) * 0.241_098_225_710_477_73) as f32;
            singles[step] = single.to_bits() - ((step as u32) << 18);
            let double = step_power(step / 2, 16) * 0.001_338_206_083_258_331_6;
            doubles[step / 2] = double.to_bits() - ((step as u64 / 2) << 48);
            step += 1;
        }
        (singles, doubles)
    };

    /// Adding this rounds to a step, and leaves the number of steps in the lowest bits.
    #[inline(always)]
    pub fn rounder<T>() -> f64 {
        if size_of::<T>() == 4 { (3 << 17) as f64 } else { (3_u64 << 47) as f64 }
    }

    fearless_simd::kernel!(
        #[inline(always)]
        fn look_up(_token: Avx512, steps: __m512i, single: bool) -> __m512i {
            let [low, high]: [__m512i; 2] = if single { cast(TABLES.0) } else { cast(TABLES.1) };
            if single {
                let exponent = _mm512_slli_epi32::<18>(steps);
                _mm512_add_epi32(exponent, _mm512_permutex2var_epi32(low, steps, high))
            } else {
                let exponent = _mm512_slli_epi64::<48>(steps);
                _mm512_add_epi64(exponent, _mm512_permutex2var_epi64(low, steps, high))
            }
        }
    );

    #[inline(always)]
    pub fn factors<S: Simd, V: Floats<S>>(token: Avx512, shifted: V, rounded: V) -> (V, V) {
        let steps: [u64; 8] = pod_read_unaligned(cast_slice(rounded.as_slice()));
        let power: [u64; 8] = cast(look_up(token, cast(steps), V::SINGLE));
        let mut series = shifted.mul_add(shifted, shifted.either(SINGLE_SERIES, DOUBLE_SERIES[3]));
        if !V::SINGLE {
            for power in (0..3).rev() {
                series = series.mul_add(shifted, shifted.constant(DOUBLE_SERIES[power]));
            }
        }
        (series, V::from_slice(shifted.token(), cast_slice(&power)))
    }
}

/// Replaces each value by its logarithm.
pub(super) fn logarithms(level: Level, values: &mut [f64]) {
    dispatch!(level, simd => map::<_, true>(simd, values))
}

/// Replaces each value by its exponential.
pub(super) fn exponentials(level: Level, values: &mut [f64]) {
    dispatch!(level, simd => map::<_, false>(simd, values))
}

#[inline(always)]
fn map<S: Simd, const LOG: bool>(simd: S, values: &mut [f64]) {
    let (eights, rest) = values.as_chunks_mut::<8>();
    let mut padded = [[1.0; 8]];
    padded[0][..rest.len()].copy_from_slice(rest);
    for part in [eights, &mut padded] {
        for place in part.as_flattened_mut().chunks_exact_mut(S::f64s::LEN) {
            let value = S::f64s::from_slice(simd, place);
            if LOG { ln(value) } else { exp(value) }.store_slice(place);
        }
    }
    rest.copy_from_slice(&padded[0][..rest.len()]);
}
