//! Asking for memory before it is needed.

use crate::simd::Simd;

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn request(_token: Sse2, address: *const u8) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
);

/// Starts loading the cache line `ahead` bytes into `bytes`, which may be past its end.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch(simd: impl Simd, bytes: &[u8], ahead: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = simd.level().as_sse2() {
        request(token, bytes.as_ptr().wrapping_add(ahead));
    }
}
