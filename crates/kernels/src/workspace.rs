//! Working memory that a small call takes from its stack.

use bytemuck::{Pod, cast_slice_mut};
use quernel_queue::backend::{Recycle, Room};
use quernel_queue::{Cx, Result, Scratch};

/// The words on the stack.
const WORDS: usize = 2048;

/// Stale memory of any length.
pub(crate) struct Workspace<T> {
    near: Room<u64, WORDS>,
    far: Option<Scratch<T>>,
}

impl<T: Pod> Workspace<T> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { near: Room::default(), far: None }
    }

    /// Its first `len` elements, aligned to 64 bytes. They keep nothing that was written before.
    #[inline(always)]
    pub fn take(&mut self, cx: &Cx<'_>, len: usize) -> Result<&mut [T]> {
        if len <= WORDS * size_of::<u64>() / size_of::<T>() {
            let bytes: &mut [u8] = cast_slice_mut(self.near.stale());
            return Ok(cast_slice_mut(&mut bytes[..len * size_of::<T>()]));
        }
        let far = match self.far.take() {
            Some(far) if far.len() >= len => far,
            _ => cx.recycled(len)?,
        };
        Ok(&mut self.far.insert(far)[..len])
    }
}
