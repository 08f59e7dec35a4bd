//! Memory for built-in kernels, which promise to write every byte before anyone reads it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytemuck::Pod;

use super::allocation::Storage;
use super::mirror::Mirror;
pub use super::scratch::Room;
use super::scratch::element_size;
use super::{Allocation, Fill, Intent};
use crate::device::accelerator::Resident;
use crate::{Device, Error, Result, Scratch, Usm, UsmType, Write};

/// An allocation whose memory is taken when its first command starts, so that a long queue of
/// results takes only the memory of those that have been computed and are still held.
///
/// It reads as zeros unless that command [`produce`]s all of it.
pub fn lazy<T: Pod + Send + Sync>(device: &Device, len: usize, kind: UsmType) -> Result<Usm<T>> {
    let bytes = len.saturating_mul(element_size::<T>());
    match device.accelerator() {
        None => device.runtime()?.memory.check_size(bytes)?,
        Some(_) if bytes > isize::MAX as usize => return Err(Error::OutOfMemory { bytes }),
        Some(_) => {}
    }
    Ok(Usm::whole(unbacked(device, bytes, kind, None)))
}

/// Starts tracking the first `bytes` bytes of a buffer of the accelerator of `device`.
pub fn from_resident(device: &Device, resident: Resident, bytes: usize, kind: UsmType) -> Usm<u8> {
    Usm::whole(unbacked(device, bytes, kind, Some(resident)))
}

fn unbacked(
    device: &Device,
    bytes: usize,
    kind: UsmType,
    resident: Option<Resident>,
) -> Allocation {
    let mut allocation = Allocation::new(std::ptr::null_mut(), bytes, kind, Storage::None);
    let accelerator = device.accelerator().filter(|_| bytes > 0);
    allocation.mirror = accelerator.map(|gpu| Box::new(Mirror::new(gpu, bytes, resident)));
    allocation.lazy = Some(device.clone());
    allocation
}

/// An overwrite that promises to write every byte or fail, and so may be given stale memory.
#[inline]
pub fn produce<T: Pod + Send + Sync>(usm: &Usm<T>) -> Write<T> {
    Write(usm.clone(), Intent::Produce)
}

/// Starts tracking scratch memory, without a copy.
#[inline]
pub fn from_scratch<T: Pod + Send + Sync>(scratch: Scratch<T>, kind: UsmType) -> Usm<T> {
    let (base, bytes) = (scratch.block.start(), size_of_val(&*scratch));
    Usm::whole(Allocation::new(base, bytes, kind, Storage::Block(scratch.block)))
}

/// [`Cx::scratch`](crate::Cx::scratch), outside a body.
#[inline]
pub fn scratch<T: Pod>(device: &Device, len: usize) -> Result<Scratch<T>> {
    Scratch::new(&device.runtime()?.memory, len, Fill::Zeros)
}

/// Stale memory for a running body. It is a trait so that users' kernels do not have it.
pub trait Recycle {
    /// Working memory with stale contents, for a kernel that writes before it reads.
    fn recycled<T: Pod>(&self, len: usize) -> Result<Scratch<T>>;
}

/// [`Recycle::recycled`], outside a body.
#[inline(always)]
pub fn recycled<T: Pod>(device: &Device, len: usize) -> Result<Scratch<T>> {
    Scratch::new(&device.runtime()?.memory, len, Fill::Stale)
}

/// Keeps an allocation alive, and counts as one outside viewer of it.
pub struct Exposure(Arc<Allocation>);

impl Drop for Exposure {
    fn drop(&mut self) {
        self.0.viewers.fetch_sub(1, SeqCst);
    }
}

/// Notes that the allocation's address is being handed to code that queues cannot track.
pub fn expose<T>(usm: &Usm<T>) -> Exposure {
    usm.allocation.viewers.fetch_add(1, SeqCst);
    Exposure(usm.allocation.clone())
}

/// Whether the allocation is foreign, or has an [`Exposure`].
#[inline]
pub fn is_exposed<T>(usm: &Usm<T>) -> bool {
    usm.allocation.viewers.load(SeqCst) > 0
}

/// Fails if the range is poisoned, and otherwise sees to it that its contents are at
/// [`Usm::as_ptr`], where the caller reads them and, if it `writes`, may change them.
///
/// Unlike a host guard this reserves nothing, so the caller must have waited for pending writes.
pub fn materialise<T: Pod + Send + Sync>(usm: &Usm<T>, writes: bool) -> Result<()> {
    usm.check()?;
    if usm.allocation.is_remote() {
        return Err(Error::DeviceMemory);
    }
    // An empty range holds nobody off, so it must leave the memory to the command that makes it.
    if !usm.is_empty() {
        usm.allocation.to_host(&usm.range, if writes { Intent::Write } else { Intent::Read })?;
    }
    Ok(())
}
