//! An operation that AVX-512 has one instruction for.

use crate::simd::Simd;
use crate::simd::math::Floats;

/// The larger of `most`, which is not negative, and the magnitude of `value`. Neither is NaN.
#[inline(always)]
pub(super) fn larger_magnitude<S: Simd, V: Floats<S>>(most: V, value: V) -> V {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<V::Array>() == 64 }
        && let Some(token) = most.token().level().as_avx512()
    {
        let larger =
            avx512::range(token, V::SINGLE, avx512::register(most), avx512::register(value));
        return V::from_slice(most.token(), bytemuck::cast_slice(&[larger]));
    }
    most.max(value.abs())
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::{__m512, _mm512_range_pd, _mm512_range_ps};

    use bytemuck::{cast, cast_slice, pod_read_unaligned};

    use super::{Floats, Simd};

    /// Selects the operand of larger magnitude, and clears its sign.
    const LARGER_MAGNITUDE: i32 = 0b1011;

    fearless_simd::kernel!(
        #[inline(always)]
        pub(super) fn range(_token: Avx512, single: bool, a: __m512, b: __m512) -> __m512 {
            match single {
                true => _mm512_range_ps::<LARGER_MAGNITUDE>(a, b),
                false => cast(_mm512_range_pd::<LARGER_MAGNITUDE>(cast(a), cast(b))),
            }
        }
    );

    #[inline(always)]
    pub(super) fn register<S: Simd, V: Floats<S>>(vector: V) -> __m512 {
        pod_read_unaligned(cast_slice(vector.as_slice()))
    }
}
