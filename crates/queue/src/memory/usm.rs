//! Unified shared memory: a handle to a range of a tracked allocation.

#![allow(unsafe_code)]

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::ptr::{self, NonNull};
use std::str::FromStr;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::{Storage, overlap};
use super::scratch::{cast_len, element_size};
use super::{Allocation, Claims, Fill, Intent, Read, Scratch, Write, backend};
use crate::{Device, Error, Fault, Queue, Result};

/// From this size, a copy on the host costs more than waking an accelerator.
const EAGER_UPLOAD_BYTES: usize = 256 << 10;

/// Who may look at an allocation, as in SYCL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum UsmType {
    /// The host's memory, which commands can reach.
    Host,
    /// Memory for both the host and commands.
    #[default]
    Shared,
    /// Memory for commands alone: it refuses host guards, and must be copied out.
    Device,
}

impl fmt::Display for UsmType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host => "host",
            Self::Shared => "shared",
            Self::Device => "device",
        })
    }
}

impl FromStr for UsmType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let kind = [Self::Host, Self::Shared, Self::Device]
            .into_iter()
            .find(|kind| kind.to_string() == name);
        kind.ok_or_else(|| {
            Fault::Value.of("usm_type", format!("{name:?} is not host, shared or device"))
        })
    }
}

/// A range of an allocation that queues track. Clones and slices are handles to the same memory.
///
/// Commands hold handles of their own, so dropping one never blocks or frees memory in use.
pub struct Usm<T> {
    pub(crate) allocation: Arc<Allocation>,
    /// In bytes. It lies within the allocation, and is aligned for `T` and a multiple of its size.
    pub(crate) range: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod + Send + Sync> Usm<T> {
    #[inline(always)]
    pub(super) fn whole(allocation: Allocation) -> Self {
        element_size::<T>();
        Self { range: 0..allocation.bytes, allocation: Arc::new(allocation), element: PhantomData }
    }

    /// `len` zeroed elements, aligned to 64 bytes.
    pub fn zeroed(device: &Device, len: usize, kind: UsmType) -> Result<Self> {
        match device.accelerator() {
            Some(_) => backend::lazy(device, len, kind),
            None => Self::allocate(device, len, kind, Fill::Zeros),
        }
    }

    /// A copy of `values`, aligned to 64 bytes.
    #[inline]
    pub fn from_slice(device: &Device, values: &[T], kind: UsmType) -> Result<Self> {
        if let Some(accelerator) = device.accelerator() {
            // The caller never waits behind a kernel: the values then move with their first command.
            let eager = size_of_val(values) >= EAGER_UPLOAD_BYTES && accelerator.is_idle();
            let usm = backend::lazy(device, values.len(), kind)?;
            return usm.bytes().store(bytemuck::cast_slice(values), eager).map(|()| usm);
        }
        let usm = Self::allocate(device, values.len(), kind, Fill::Stale)?;
        // SAFETY: nobody else has a handle, and no command is pending.
        unsafe { &mut *usm.raw() }.copy_from_slice(values);
        Ok(usm)
    }

    #[inline(always)]
    fn allocate(device: &Device, len: usize, kind: UsmType, fill: Fill) -> Result<Self> {
        let usm = backend::from_scratch(Scratch::new(&device.runtime()?.memory, len, fill)?, kind);
        // A page goes to the NUMA node of the thread that first touches it.
        if device.is_pinned() && !crate::scheduler::in_body() {
            Queue::new(device).run().prefetch(&usm)?;
        }
        Ok(usm)
    }

    /// Adopts a vector as shared memory, without copying it.
    pub fn from_vec(mut values: Vec<T>) -> Self {
        let (base, bytes) = (values.as_mut_ptr().cast(), size_of_val(&*values));
        Self::whole(Allocation::new(base, bytes, UsmType::Shared, Storage::Owner(Box::new(values))))
    }

    /// Tracks memory that a scope has borrowed.
    ///
    /// # Safety
    ///
    /// Until the allocation is revoked and the commands that this returns have ended, `values` must
    /// be valid and unwritten by others; unless `read_only`, also writable and unread by others.
    pub(crate) unsafe fn borrowed(values: *mut [T], read_only: bool) -> Self {
        let bytes = values.len() * size_of::<T>();
        let mut allocation = Allocation::new(values.cast(), bytes, UsmType::Host, Storage::None);
        (allocation.read_only, allocation.borrowed) = (read_only, true);
        Self::whole(allocation)
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.range.len() / size_of::<T>()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The allocation's kind.
    #[inline]
    pub fn usm_type(&self) -> UsmType {
        self.allocation.kind
    }

    /// Whether writes are refused.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.allocation.read_only
    }

    /// Whether the allocation has been [frozen](Self::freeze).
    #[inline]
    pub fn is_frozen(&self) -> bool {
        self.allocation.frozen
    }

    /// A handle to some of the elements. Commands on disjoint slices do not wait for each other.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        if start > end || end > self.len() {
            let cause = format!("{start}..{end} is not within 0..{}", self.len());
            return Err(Fault::OutOfRange.of("range", cause));
        }
        let at = |index| self.range.start + index * size_of::<T>();
        Ok(self.with_range(at(start)..at(end)))
    }

    /// The same memory as elements of another type, which it must be sized and aligned for.
    pub fn cast<U: Pod + Send + Sync>(&self) -> Result<Usm<U>> {
        cast_len::<U>(self.range.len())?;
        // A lazy allocation's null base is as aligned as its memory will be.
        let address = self.allocation.base().addr() + self.range.start;
        if !self.is_empty() && !address.is_multiple_of(align_of::<U>()) {
            let cause = format!("the memory is not aligned to {} bytes", align_of::<U>());
            return Err(Fault::Value.of("cast", cause));
        }
        Ok(self.with_range(self.range.clone()))
    }

    /// The same memory as bytes.
    #[inline]
    pub fn bytes(&self) -> Usm<u8> {
        self.with_range(self.range.clone())
    }

    /// Whether both are handles to one allocation.
    pub fn same_allocation<U>(&self, other: &Usm<U>) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
    }

    /// Whether both share a byte, even through separate adoptions of the same foreign memory.
    pub fn overlaps<U>(&self, other: &Usm<U>) -> bool {
        if self.same_allocation(other) {
            return overlap(&self.range, &other.range);
        }
        let addresses = |allocation: &Allocation, range: &Range<usize>| {
            NonNull::new(allocation.base())
                .map(|base| base.addr().get())
                .map(|at| at + range.start..at + range.end)
        };
        let both = addresses(&self.allocation, &self.range)
            .zip(addresses(&other.allocation, &other.range));
        both.is_some_and(|(ours, theirs)| overlap(&ours, &theirs))
    }

    /// The address of the first element, for foreign code. Use through it is not tracked.
    ///
    /// The result of a pending command may have no memory yet, and so be null: wait for it first.
    /// A GPU's memory is at this address only while a host guard holds it.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        match self.allocation.base() {
            _ if self.is_empty() => ptr::dangling_mut(),
            base if base.is_null() => ptr::null_mut(),
            base => base.wrapping_add(self.range.start).cast(),
        }
    }

    /// The elements. Each view is made from the base pointer, never from a wider reference.
    #[inline]
    pub(crate) fn raw(&self) -> *mut [T] {
        ptr::slice_from_raw_parts_mut(self.as_ptr(), self.len())
    }

    /// Names this range as one that a command reads.
    #[inline]
    pub fn read(&self) -> Read<T> {
        Read(self.clone())
    }

    /// Names this range as one that a command reads and writes.
    #[inline]
    pub fn write(&self) -> Write<T> {
        Write(self.clone(), Intent::Write)
    }

    /// Names this range as one that a command replaces: it runs even if an earlier failure has
    /// poisoned the range, and its success clears the poison.
    #[inline]
    pub fn overwrite(&self) -> Write<T> {
        Write(self.clone(), Intent::Overwrite)
    }

    #[inline]
    pub(crate) fn claim<'a>(&'a self, claims: &mut Claims<'a>, intent: Intent) {
        claims.add(&self.allocation, self.range.clone(), intent);
    }

    /// Waits for pending commands, then makes the allocation immutable. Commands read frozen
    /// memory without taking a lock, so it suits inputs that many threads share.
    ///
    /// Fails with [`Error::Shared`] if there is any other handle to the allocation.
    pub fn freeze(mut self) -> Result<Self> {
        // Commands on an empty range are not tracked, so there would be no waiting for their handles.
        if self.is_empty() {
            self = Self::whole(Allocation::new(ptr::null_mut(), 0, self.usm_type(), Storage::None));
        }
        if !self.is_frozen() {
            drop(self.reserve(false)?.wait()?);
            self.with_range::<u8>(0..self.allocation.bytes)
                .writable()
                .and_then(|idle| idle.wait())?;
            let allocation = Arc::get_mut(&mut self.allocation).ok_or(Error::Shared)?;
            (allocation.frozen, allocation.read_only) = (true, true);
        }
        Ok(self)
    }

    /// The elements, if they are [frozen](Self::freeze) and not of the device kind.
    #[inline]
    pub fn as_frozen(&self) -> Option<&[T]> {
        // SAFETY: a frozen allocation has memory, and nothing writes to it again.
        (self.is_frozen() && self.usm_type() != UsmType::Device).then(|| unsafe { &*self.raw() })
    }

    /// Gives back the vector that was adopted, if this is the only handle, covers all of it, and
    /// no failure has poisoned it. Never blocks or copies.
    pub fn try_into_vec(mut self) -> Result<Vec<T>, Self> {
        let sound = self.range.len() == self.allocation.bytes
            && self.allocation.poison(&self.range).is_none();
        let owner = Arc::get_mut(&mut self.allocation).filter(|_| sound).and_then(|allocation| {
            let base = allocation.base();
            let Storage::Owner(owner) = &mut allocation.ledger().ok()?.storage else { return None };
            // A foreign owner may be a vector too, of which the allocation is only a part.
            let values = owner.downcast_mut::<Vec<T>>()?;
            let whole = values.as_ptr().addr() == base.addr()
                && size_of::<T>() * values.len() == allocation.bytes;
            whole.then(|| std::mem::take(values))
        });
        owner.ok_or(self)
    }

    /// Waits for pending commands and returns the elements, without a copy if
    /// [`try_into_vec`](Self::try_into_vec) can.
    pub fn into_vec(self) -> Result<Vec<T>> {
        self.writable()?.wait()?;
        self.try_into_vec().or_else(|usm| usm.to_vec())
    }
}

impl<T> Usm<T> {
    #[inline]
    fn with_range<U>(&self, range: Range<usize>) -> Usm<U> {
        Usm { allocation: self.allocation.clone(), range, element: PhantomData }
    }
}

impl Usm<u8> {
    /// Adopts memory that something else owns, such as a NumPy array.
    ///
    /// `owner` is dropped with the last handle, on whichever thread that happens.
    ///
    /// # Safety
    ///
    /// While `owner` lives, `start` must be valid for reads of `bytes` initialised bytes, and for
    /// writes unless `read_only`. Nothing else, another adoption included, may write bytes that a
    /// command or guard is using or that are frozen, or read bytes that one is writing.
    pub unsafe fn from_foreign(
        start: *mut u8,
        bytes: usize,
        read_only: bool,
        kind: UsmType,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let mut allocation = Allocation::new(start, bytes, kind, Storage::Owner(owner));
        allocation.read_only = read_only;
        // Its owner is a viewer that never leaves.
        allocation.viewers = 1.into();
        Self::whole(allocation)
    }
}

impl<T> Clone for Usm<T> {
    #[inline]
    fn clone(&self) -> Self {
        self.with_range(self.range.clone())
    }
}

impl<T: Pod + Send + Sync> From<Vec<T>> for Usm<T> {
    fn from(values: Vec<T>) -> Self {
        Self::from_vec(values)
    }
}

impl<T> fmt::Debug for Usm<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, len) = (std::any::type_name::<T>(), self.range.len() / size_of::<T>());
        write!(f, "Usm<{element}>({len} elements, {:?})", self.allocation.kind)
    }
}
