//! The host's way to memory: guards, copies, and events for what is pending on a range.
//!
//! A guard reserves its range and then waits for earlier conflicts. While it is reserved, a
//! conflicting command or guard is refused. So no command ever waits for a guard, and it is safe
//! to wait while holding one.

#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::Reserved;
use super::backend;
use crate::scheduler::{Node, forbid_in_body};
use crate::{Error, Event, Fault, Result, Usm, UsmType};

/// A reserved range, which is released on drop.
struct Hold<T> {
    usm: Usm<T>,
    /// `None` for a range that needs no tracking.
    entry: Option<Reserved>,
}

impl<T> Drop for Hold<T> {
    fn drop(&mut self) {
        if let Some(entry) = &self.entry
            && let Ok(mut ledger) = self.usm.allocation.ledger()
            && let Some(index) = ledger.reserved.iter().rposition(|other| other == entry)
        {
            ledger.reserved.swap_remove(index);
        }
    }
}

/// A reserved range that earlier commands may still be using.
pub(super) struct Reservation<T> {
    hold: Hold<T>,
    earlier: Event,
}

/// A reserved range that is the host's to use.
pub(super) struct Granted<T>(Hold<T>);

impl<T: Pod + Send + Sync> Reservation<T> {
    pub fn wait(self) -> Result<Granted<T>> {
        self.earlier.wait()?;
        self.grant()
    }

    async fn ready(mut self) -> Result<Granted<T>> {
        (&mut self.earlier).await?;
        self.grant()
    }

    fn grant(self) -> Result<Granted<T>> {
        let Hold { usm, entry } = &self.hold;
        // It is never viewed, only copied out.
        if usm.allocation.is_remote() {
            forbid_in_body().and_then(|()| usm.check())?;
        } else {
            backend::materialise(usm, entry.as_ref().is_some_and(|entry| entry.writes))?;
        }
        Ok(Granted(self.hold))
    }
}

impl<T: Pod + Send + Sync> Granted<T> {
    #[inline]
    fn values(&self) -> &[T] {
        // SAFETY: earlier writers have ended, later ones are refused, and the range has memory.
        unsafe { &*self.0.usm.raw() }
    }

    fn to_vec(&self) -> Result<Vec<T>> {
        let usm = &self.0.usm;
        if usm.allocation.is_remote() {
            let too_large = |()| Error::OutOfMemory { bytes: usm.range.len() };
            let mut copy = bytemuck::try_zeroed_vec(usm.len()).map_err(too_large)?;
            return usm.bytes().load(bytemuck::cast_slice_mut(&mut copy)).map(|()| copy);
        }
        let (values, mut copy) = (self.values(), Vec::new());
        let bytes = size_of_val(values);
        copy.try_reserve_exact(values.len()).map_err(|_| Error::OutOfMemory { bytes })?;
        copy.extend_from_slice(values);
        Ok(copy)
    }
}

/// The host's view of a range, from [`Usm::host_read`]. Writes to it are refused while this lives.
pub struct HostRead<T>(Granted<T>);

/// The host's exclusive view of a range, from [`Usm::host_write`].
pub struct HostWrite<T>(Granted<T>);

macro_rules! guards {
    ($($guard:ident),*) => {$(
        impl<T: Pod + Send + Sync> Deref for $guard<T> {
            type Target = [T];

            #[inline]
            fn deref(&self) -> &[T] {
                self.0.values()
            }
        }

        impl<T: Pod + Send + Sync + fmt::Debug> fmt::Debug for $guard<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}
guards!(HostRead, HostWrite);

impl<T: Pod + Send + Sync> DerefMut for HostWrite<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the range was reserved for writing, so every other user has ended or is refused.
        unsafe { &mut *self.0.0.usm.raw() }
    }
}

/// An event that ends after `nodes`, and never fails.
fn after(nodes: &[Arc<Node>]) -> Event {
    nodes.first().map_or(Event::done(), |first| Event::new(Node::join(&first.queue, nodes, &[])))
}

impl<T: Pod + Send + Sync> Usm<T> {
    /// Waits for pending writes to this range, and lends it to the host.
    ///
    /// Fails with the cause if a failed command left the range unwritten.
    pub fn host_read(&self) -> Result<HostRead<T>> {
        self.reserve_view(false)?.wait().map(HostRead)
    }

    /// Waits for all pending commands on this range, and lends it to the host to change.
    pub fn host_write(&self) -> Result<HostWrite<T>> {
        self.reserve_view(true)?.wait().map(HostWrite)
    }

    /// Waits for pending writes to this range, and copies it out. Memory of any kind allows this.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.reserve(false)?.wait()?.to_vec()
    }

    /// As [`host_read`](Self::host_read), without blocking the thread.
    pub async fn host_read_async(&self) -> Result<HostRead<T>> {
        self.reserve_view(false)?.ready().await.map(HostRead)
    }

    /// As [`host_write`](Self::host_write), without blocking the thread.
    pub async fn host_write_async(&self) -> Result<HostWrite<T>> {
        self.reserve_view(true)?.ready().await.map(HostWrite)
    }

    /// As [`to_vec`](Self::to_vec), without blocking the thread.
    pub async fn to_vec_async(&self) -> Result<Vec<T>> {
        self.reserve(false)?.ready().await?.to_vec()
    }

    /// An event that ends when the writes now pending on this range have.
    ///
    /// It never fails: [`check`](Self::check) then says whether they succeeded.
    pub fn readable(&self) -> Result<Event> {
        self.pending(false)
    }

    /// An event that ends when all commands now pending on this range have. It never fails.
    pub fn writable(&self) -> Result<Event> {
        self.pending(true)
    }

    /// Fails with the cause if a command that has ended left any of this range unwritten.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.allocation.poison(&self.range).map_or(Ok(()), |failure| Err(failure.observe()))
    }

    fn pending(&self, writes: bool) -> Result<Event> {
        if self.is_frozen() {
            return Ok(Event::done());
        }
        let nodes = self.allocation.ledger()?.pending(self.range.clone(), writes);
        Ok(after(&nodes))
    }

    fn reserve_view(&self, writes: bool) -> Result<Reservation<T>> {
        if self.usm_type() == UsmType::Device {
            Err(Error::DeviceMemory)
        } else {
            self.reserve(writes)
        }
    }

    pub(super) fn reserve(&self, writes: bool) -> Result<Reservation<T>> {
        if writes && self.is_read_only() {
            return Err(Error::ReadOnly);
        }
        if self.is_frozen() {
            return Ok(Reservation {
                hold: Hold { usm: self.clone(), entry: None },
                earlier: Event::done(),
            });
        }
        forbid_in_body()?;
        // A guard could outlive the scope.
        if self.allocation.borrowed {
            let cause = "borrowed memory has no host view: use the slice after its scope";
            return Err(Fault::Unsupported.of("usm", cause));
        }
        let entry = Reserved { range: self.range.clone(), writes };
        let mut ledger = self.allocation.ledger()?;
        ledger.admit(&entry.range, writes)?;
        ledger.reserved.push(entry.clone());
        let nodes = ledger.pending(self.range.clone(), writes);
        drop(ledger);
        Ok(Reservation {
            hold: Hold { usm: self.clone(), entry: Some(entry) },
            earlier: after(&nodes),
        })
    }
}
