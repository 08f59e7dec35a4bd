//! Other systems: plain allocation, no pinning, and no word of the topology.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::ptr::NonNull;

use crate::Cache;

const PAGE: usize = 4096;

/// Allocates zeroed memory.
pub(crate) fn map(bytes: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(bytes.max(1), PAGE).ok()?;
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc_zeroed(layout) })
}

/// Gives an allocation back.
///
/// # Safety
///
/// `start` must have come from `map(bytes)`, and must not be used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: `map` checked this layout and allocated with it.
    unsafe { dealloc(start.as_ptr(), Layout::from_size_align_unchecked(bytes.max(1), PAGE)) };
}

/// Reads a byte of each page.
pub(crate) fn populate(memory: &[u8], _writable: bool) {
    std::hint::black_box(memory.iter().step_by(PAGE).fold(0, |all, byte| all | byte));
}

pub(crate) fn allowed_cores() -> Vec<usize> {
    (0..std::thread::available_parallelism().map_or(1, usize::from)).collect()
}

pub(crate) fn current_core() -> Option<usize> {
    None
}

pub(crate) fn pin(_core: usize) {}

pub(crate) fn memory() -> Option<usize> {
    None
}

pub(crate) fn numa_nodes() -> Vec<Vec<usize>> {
    Vec::new()
}

pub(crate) fn caches(_core: usize) -> Vec<Cache> {
    Vec::new()
}

pub(crate) fn cpu_name() -> Option<String> {
    None
}
