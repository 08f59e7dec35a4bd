//! Stores that pass the caches by, so that memory is not read just to be overwritten.

use std::marker::PhantomData;

/// Fills a slice from its start. It stays on its thread, as only a fence there orders its stores.
pub struct Uncached<'a>(&'a mut [u8], PhantomData<*mut ()>);

/// Has `write` fill `out`, which should be too large to stay in the cache.
#[inline]
pub fn write_uncached<R>(out: &mut [u8], write: impl FnOnce(&mut Uncached<'_>) -> R) -> R {
    struct Fence;

    impl Drop for Fence {
        fn drop(&mut self) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 CPU has SSE.
            unsafe {
                std::arch::x86_64::_mm_sfence();
            }
        }
    }

    let _fence = Fence;
    write(&mut Uncached(out, PhantomData))
}

impl Uncached<'_> {
    /// Writes `bytes` after those before, and tells `between` how far it is at each whole cache line.
    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8], mut between: impl FnMut(usize)) {
        let out;
        (out, self.0) = std::mem::take(&mut self.0).split_at_mut(bytes.len());
        let (head, out) =
            out.split_at_mut((out.as_ptr().addr().wrapping_neg() % 64).min(out.len()));
        let (lines, tail) = out.as_chunks_mut::<64>();
        let (whole, rest) = bytes[head.len()..].as_chunks::<64>();
        head.copy_from_slice(&bytes[..head.len()]);
        for (number, (line, bytes)) in lines.iter_mut().zip(whole).enumerate() {
            between(64 * number);
            #[cfg(target_arch = "x86_64")]
            for (quarter, bytes) in
                line.as_chunks_mut::<16>().0.iter_mut().zip(bytes.as_chunks::<16>().0)
            {
                // SAFETY: `quarter` is 16 aligned bytes of ours. It has left `self`, which cannot leave
                // this thread's `write_uncached`, so nothing touches it before the fence there.
                unsafe {
                    std::arch::x86_64::_mm_stream_si128(
                        quarter.as_mut_ptr().cast(),
                        bytemuck::cast(*bytes),
                    );
                }
            }
            #[cfg(not(target_arch = "x86_64"))]
            line.copy_from_slice(bytes);
        }
        tail.copy_from_slice(rest);
    }
}
