//! Shares out a result so that each thread gets the same parts of it on every call.

use std::sync::{Mutex, PoisonError};

use quernel_queue::{Cx, Result};
use smallvec::SmallVec;

/// Runs `body` on each part of `out` of `len` elements, with the position of its first, in parallel.
///
/// Unlike `Cx::for_each`, this leaves each thread with the data that its own cache holds.
#[inline]
pub(crate) fn for_parts<T: Send>(
    cx: &Cx<'_>,
    out: &mut [T],
    len: usize,
    body: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    if out.len() <= len { body(0, out) } else { share(cx, out, len, &body) }
}

fn share<T: Send>(
    cx: &Cx<'_>,
    out: &mut [T],
    len: usize,
    body: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    let parts: SmallVec<[_; 8]> = out.chunks_mut(len).map(Mutex::new).collect();
    let parts = &parts[..];
    cx.for_chunks(parts.len(), move |number| {
        body(number * len, &mut parts[number].lock().unwrap_or_else(PoisonError::into_inner))
    })
}
