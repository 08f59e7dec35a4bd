//! Commands that move and place memory.

use bytemuck::Pod;
use smallvec::smallvec;

use super::{Command, Mode};
use crate::memory::backend::produce;
use crate::{Fault, Result, Usm, os};

const CHUNK_BYTES: usize = 256 << 10;

/// A huge page, which two threads should not fault in at once.
const PREFETCH_BYTES: usize = 2 << 20;

impl<M: Mode> Command<'_, '_, M> {
    /// Copies one range to another of the same length. They may not overlap.
    pub fn copy<T: Pod + Send + Sync>(self, from: &Usm<T>, to: &Usm<T>) -> Result<M::Output> {
        if from.len() != to.len() {
            let cause = format!("has {} elements, but the source has {}", to.len(), from.len());
            return Err(Fault::Shape.of("to", cause));
        }
        let (from, to) = (from.bytes(), to.bytes());
        if from.home().or(to.home()).is_some() {
            return self.portable().copy_across(from, to);
        }
        self.portable().leaf().viewing("copy", (from.read(), produce(&to)), |cx, (from, to)| {
            cx.for_each(to.chunks_mut(CHUNK_BYTES).zip(from.chunks(CHUNK_BYTES)), |(to, from)| {
                to.copy_from_slice(from);
                Ok(())
            })
        })
    }

    /// Sets every element to `value`, which also clears any poison.
    pub fn fill<T: Pod + Send + Sync>(self, to: &Usm<T>, value: T) -> Result<M::Output> {
        if let Some(accelerator) = to.bytes().home().cloned() {
            let pattern = bytemuck::bytes_of(&value).to_vec();
            return self.portable().fill_across(accelerator, to.bytes(), pattern);
        }
        self.portable().leaf().viewing("fill", produce(to), move |cx, to| {
            cx.for_each(to.chunks_mut(CHUNK_BYTES.div_ceil(size_of::<T>())), |to| {
                cx.vectorize(|| to.fill(value));
                Ok(())
            })
        })
    }

    /// Sets every byte to `byte`.
    pub fn memset<T: Pod + Send + Sync>(self, to: &Usm<T>, byte: u8) -> Result<M::Output> {
        self.fill(&to.bytes(), byte)
    }

    /// Faults the pages of a range in ahead of its use, near the device's workers. On a GPU's
    /// queue, moves shared memory to the GPU.
    pub fn prefetch<T: Pod + Send + Sync>(self, memory: &Usm<T>) -> Result<M::Output> {
        if self.spec.queue.is_gpu() {
            let reads = smallvec![memory.bytes().read()];
            return self.leaf().offload(reads, smallvec![], |_, _, _| Ok(()));
        }
        let writable = !memory.is_read_only();
        self.leaf().viewing("prefetch", memory.bytes().read(), move |cx, bytes| {
            cx.for_each(bytes.chunks(PREFETCH_BYTES), |pages| {
                os::populate(pages, writable);
                Ok(())
            })
        })
    }
}
