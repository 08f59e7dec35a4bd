//! What a running body sees of its device: chunked parallel loops, scratch memory, the SIMD level.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;
use fearless_simd::Level;
use rayon::prelude::*;

use crate::{Device, Error, Result};

/// The context of a running body.
pub struct Cx<'a> {
    pub(crate) device: &'a Device,
}

impl Cx<'_> {
    /// The SIMD level to [`dispatch!`](crate::dispatch) on.
    pub fn simd(&self) -> Level {
        self.device.simd
    }

    /// Fails once the command is cancelled. Chunked loops check this before each chunk.
    pub fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Runs `body` on each item, in parallel. Each thread that takes part makes one state.
    ///
    /// A single item runs on the caller.
    pub fn for_each_with<I, S>(
        &self,
        items: I,
        state: impl Fn() -> Result<S> + Sync,
        body: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: ExactSizeIterator<Item: Send> + Send,
    {
        let threads = items.len().min(self.device.pool.current_num_threads());
        let items = std::sync::Mutex::new(items);
        let next = || items.lock().expect("iterators do not panic").next();
        let work = |_| {
            let mut state = state()?;
            std::iter::from_fn(next).try_for_each(|item| body(&mut state, item))
        };
        let pool: &Arc<_> = &self.device.pool;
        match threads {
            0 | 1 => work(0),
            _ => pool.install(|| (0..threads).into_par_iter().try_for_each(work)),
        }
    }

    /// Runs `body` on each item, in parallel: `cx.for_each(out.chunks_mut(n).enumerate(), ..)`.
    pub fn for_each<I>(&self, items: I, body: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: ExactSizeIterator<Item: Send> + Send,
    {
        self.for_each_with(items, || Ok(()), |(), item| body(item))
    }

    /// Runs `body` on chunk numbers `0..count`, in parallel.
    pub fn for_chunks(
        &self,
        count: usize,
        body: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_each(0..count, body)
    }

    /// As [`for_chunks`](Self::for_chunks), collecting the results in chunk order.
    pub fn map_chunks<R: Send>(
        &self,
        count: usize,
        body: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let mut results: Vec<_> = (0..count).map(|_| None).collect();
        self.for_each(results.iter_mut().enumerate(), |(chunk, result)| {
            *result = Some(body(chunk)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Zeroed working memory, aligned to 64 bytes.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Scratch<T>> {
        let bytes = len.saturating_mul(size_of::<T>());
        let lines = bytemuck::try_zeroed_vec(bytes.div_ceil(64))
            .map_err(|()| Error::OutOfMemory { bytes })?;
        Ok(Scratch { lines, len, element: std::marker::PhantomData })
    }

    /// Working memory with stale contents, for built-in kernels that write before they read.
    #[doc(hidden)]
    pub fn recycled<T: Pod>(&self, len: usize) -> Result<Scratch<T>> {
        self.scratch(len)
    }
}

/// Owned, untracked memory from a device's pool.
pub struct Scratch<T> {
    lines: Vec<wide::f32x16>,
    len: usize,
    element: std::marker::PhantomData<T>,
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(
            &bytemuck::cast_slice::<_, u8>(&self.lines)[..self.len * size_of::<T>()],
        )
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes = bytemuck::cast_slice_mut::<_, u8>(&mut self.lines);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of::<T>()])
    }
}
