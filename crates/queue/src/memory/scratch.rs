//! Owned, untracked working memory.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;

use super::pool::{ALIGNMENT, Block, Fill, Pool};
use crate::{Fault, Result, os};

/// The size of `T`, which does not compile for a type that blocks cannot hold.
#[inline]
pub(super) const fn element_size<T>() -> usize {
    const {
        assert!(size_of::<T>() > 0, "elements must have a size");
        assert!(align_of::<T>() <= ALIGNMENT, "elements may be aligned to at most 64 bytes");
    }
    size_of::<T>()
}

/// How many `U` make up exactly `bytes`.
#[inline]
pub(super) fn cast_len<U>(bytes: usize) -> Result<usize> {
    let size = element_size::<U>();
    if !bytes.is_multiple_of(size) {
        return Err(Fault::Shape.of("cast", format!("{bytes} bytes are not a multiple of {size}")));
    }
    Ok(bytes / size)
}

/// Owned, untracked memory from a device's pool, aligned to 64 bytes.
pub struct Scratch<T> {
    pub(super) block: Block,
    /// The block holds at least this many `T`.
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    #[inline(always)]
    pub(crate) fn new(pool: &Arc<Pool>, len: usize, fill: Fill) -> Result<Self> {
        let block = pool.allocate(len.saturating_mul(element_size::<T>()), fill)?;
        Ok(Self { block, len, element: PhantomData })
    }

    /// The same memory as elements of another type, which must fill it exactly.
    #[inline]
    pub fn cast<U: Pod>(self) -> Result<Scratch<U>> {
        let len = cast_len::<U>(size_of_val(&*self))?;
        Ok(Scratch { block: self.block, len, element: PhantomData })
    }

    /// The same memory as bytes.
    #[inline]
    pub fn into_bytes(self) -> Scratch<u8> {
        Scratch { len: size_of_val(&*self), block: self.block, element: PhantomData }
    }

    /// Keeps only the first `len` elements. No memory is freed.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the block is ours, initialised, aligned and large enough, and any bytes are a `T`.
        unsafe { std::slice::from_raw_parts(self.block.start().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.block.start().cast(), self.len) }
    }
}

/// Working memory on the stack that is never zeroed, for a kernel that writes before it reads.
#[repr(align(64))]
pub struct Room<T, const N: usize>(MaybeUninit<[T; N]>);

impl<T: Pod, const N: usize> Default for Room<T, N> {
    #[inline(always)]
    fn default() -> Self {
        Self(MaybeUninit::uninit())
    }
}

impl<T: Pod, const N: usize> Room<T, N> {
    /// The memory, whose contents mean nothing, whatever was written to it before.
    #[inline(always)]
    pub fn stale(&mut self) -> &mut [T; N] {
        // SAFETY: the bytes are ours and are initialised here, and any bytes are a `T`.
        unsafe {
            os::initialise_anyhow(self.0.as_mut_ptr().cast(), size_of::<[T; N]>());
            self.0.assume_init_mut()
        }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Scratch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
