//! Everything that depends on the operating system or the instruction set.

#![allow(unsafe_code)]

pub(crate) mod partial;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;
pub(crate) mod uncached;

pub(crate) use system::*;

/// Has `handler`, which must be async-signal-safe, run in the child of every later fork.
pub(crate) fn on_fork(handler: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the handler is a plain function that lives as long as this library.
    unsafe {
        libc::pthread_atfork(None, None, Some(handler));
    }
    #[cfg(not(unix))]
    let _ = handler;
}

/// Where the caller's stack has grown to.
#[inline(always)]
pub(crate) fn stack_position() -> usize {
    let position: usize;
    // Not the address of a local where it can be helped: sanitizers move those to the heap.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: only reads a register.
    unsafe {
        std::arch::asm!("mov {}, rsp", out(reg) position, options(nomem, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: only reads a register.
    unsafe {
        std::arch::asm!("mov {}, sp", out(reg) position, options(nomem, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        let local = 0u8;
        position = std::hint::black_box(&raw const local).addr();
    }
    position
}

/// Gives fresh memory some initialised value, for free where the target allows.
///
/// # Safety
///
/// `start` must be valid for writes of `bytes` bytes.
#[inline]
pub(crate) unsafe fn initialise_anyhow(start: *mut u8, bytes: usize) {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(debug_assertions)))]
    // SAFETY: the block stands for code that fills the range with whatever it holds already.
    unsafe {
        std::arch::asm!("/* {} {} */", in(reg) start, in(reg) bytes, options(nostack, preserves_flags));
    }
    // All ones is a NaN, so tests notice a kernel that reads before it writes.
    #[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(debug_assertions))))]
    // SAFETY: the caller's promise.
    unsafe {
        start.write_bytes(0xff, bytes);
    }
}

/// Starts fetching some cache lines, to `WRITE` or only to read. The addresses need not be valid.
#[inline(always)]
pub(crate) fn prefetch<const WRITE: bool>(start: *const u8, bytes: usize) {
    const LINE: usize = 64;
    for offset in (0..bytes + LINE).step_by(LINE) {
        let line = start.wrapping_add(offset.min(bytes));
        macro_rules! hint {
            ($write:literal, $read:literal) => {
                // SAFETY: a hint, which never faults or changes memory.
                unsafe {
                    if WRITE {
                        std::arch::asm!($write, in(reg) line, options(readonly, nostack, preserves_flags));
                    } else {
                        std::arch::asm!($read, in(reg) line, options(readonly, nostack, preserves_flags));
                    }
                }
            };
        }
        #[cfg(target_arch = "x86_64")]
        hint!("prefetchw [{}]", "prefetcht0 [{}]");
        #[cfg(target_arch = "aarch64")]
        hint!("prfm pstl1keep, [{}]", "prfm pldl1keep, [{}]");
        let _ = line;
    }
}
