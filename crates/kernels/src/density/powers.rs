//! Powers of two for the inner loop. AVX-512 holds a table for `f64` in registers.

use crate::simd::Simd;
use crate::simd::math::{Floats, exp2_factors};

/// `total + 2^x`, with the accuracy and the floor of [`exp2_factors`].
#[inline(always)]
pub(super) fn add_power<S: Simd, V: Floats<S>>(total: V, x: V) -> V {
    #[cfg(target_arch = "x86_64")]
    if !V::SINGLE
        && let Some(token) = x.token().level().as_avx512()
    {
        let (near_one, power) = tabled::factors(token, x);
        return near_one.mul_add(power, total);
    }
    let (near_one, power) = exp2_factors(x);
    near_one.mul_add(power, total)
}

#[cfg(target_arch = "x86_64")]
mod tabled {
    use std::arch::x86_64::{__m512d, __m512i, _mm512_permutex2var_pd, _mm512_scalef_pd};
    use std::f64::consts::{LN_2, SQRT_2};

    use bytemuck::{cast, cast_slice};
    use fearless_simd::Avx512;

    use super::{Floats, Simd};

    /// `2^(k / 16)`.
    const STEPS: [f64; 16] = [
        1.0,
        1.044_273_782_427_413_8,
        1.090_507_732_665_257_7,
        1.138_788_634_756_691_6,
        1.189_207_115_002_721,
        1.241_857_812_073_484,
        1.296_839_554_651_009_6,
        1.354_255_546_936_892_7,
        SQRT_2,
        1.476_826_145_939_499_3,
        1.542_210_825_407_940_7,
        1.610_490_331_949_254_3,
        1.681_792_830_507_429,
        1.756_252_160_373_299_5,
        1.834_008_086_409_342_4,
        1.915_206_561_397_147_4,
    ];
    /// `2^f` within half a step of 0, as an economised series.
    const SERIES: [f64; 6] = [
        1.0,
        LN_2 + 4.441e-16,
        0.240_226_506_913_194_05,
        0.055_504_108_656_639_295,
        0.009_618_317_140_659_537,
        0.001_333_378_157_684_493_4,
    ];
    /// Adding this rounds to a step, and leaves the step's number in the lowest bits.
    const ROUNDER: f64 = (3_u64 << 47) as f64;

    fearless_simd::kernel!(
        #[inline(always)]
        fn look_up(_token: Avx512, index: __m512i, rounded: __m512d) -> __m512d {
            let [low, high]: [__m512d; 2] = cast(STEPS);
            _mm512_scalef_pd(_mm512_permutex2var_pd(low, index, high), rounded)
        }
    );

    #[inline(always)]
    pub(super) fn factors<S: Simd, V: Floats<S>>(token: Avx512, x: V) -> (V, V) {
        let x = x.max(x.constant(-1021.0));
        let index = x + x.constant(ROUNDER);
        let rounded = index - x.constant(ROUNDER);
        let power: [f64; 8] = cast(look_up(token, cast(words(index)), cast(words(rounded))));
        ((x - rounded).polynomial(&SERIES), V::from_slice(x.token(), cast_slice(&power)))
    }

    #[inline(always)]
    fn words<S: Simd, V: Floats<S>>(vector: V) -> [u64; 8] {
        bytemuck::pod_read_unaligned(cast_slice(vector.as_slice()))
    }
}
