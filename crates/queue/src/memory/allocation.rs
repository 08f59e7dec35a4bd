//! The shared part of a [`Usm`](crate::Usm): its memory, and the ledger of who is using it.
//!
//! Nothing that could run user code, such as a command, an error or a foreign owner, is dropped
//! while a ledger is locked.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

use super::hazards::Hazards;
use super::mirror::Mirror;
use super::pool::{Block, Fill};
use super::range_map::RangeMap;
use crate::failure::Failure;
use crate::protocol::{BriefGuard, BriefLock};
use crate::scheduler::Node;
use crate::{Device, Error, Result, UsmType, fork};

/// What keeps an allocation's memory alive.
#[derive(Default)]
pub(super) enum Storage {
    /// Nothing: the memory is borrowed for a scope, or is still to be taken from the pool.
    #[default]
    None,
    Block(#[expect(dead_code, reason = "held until it is dropped")] Block),
    /// An adopted `Vec`, or whatever owns foreign memory.
    Owner(Box<dyn Any + Send + Sync>),
}

/// A range that a host guard holds or is waiting for.
#[derive(Clone, PartialEq)]
pub(super) struct Reserved {
    pub range: Range<usize>,
    pub writes: bool,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Ledger {
    pub hazards: Hazards<Arc<Node>>,
    pub reserved: Vec<Reserved>,
    /// Kept apart from the hazards, which are pruned.
    poison: RangeMap<Arc<Failure>>,
    /// The scope that lent the memory has ended.
    revoked: bool,
    pub storage: Storage,
}

impl Ledger {
    /// Fails if a new access may not be recorded.
    #[inline]
    pub fn admit(&self, range: &Range<usize>, writes: bool) -> Result<()> {
        let conflicts = |held: &Reserved| (writes || held.writes) && overlap(range, &held.range);
        if self.revoked {
            Err(Error::Expired)
        } else if self.reserved.iter().any(conflicts) {
            Err(Error::HostBorrowed)
        } else {
            Ok(())
        }
    }

    /// The unfinished commands that an access would have to follow.
    pub fn pending(&self, range: Range<usize>, writes: bool) -> Vec<Arc<Node>> {
        self.hazards.conflicts(range, writes).filter(|node| !node.life.is_done()).cloned().collect()
    }
}

/// Whether two ranges share a byte.
#[inline]
pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// A run of bytes that commands and host guards take turns on.
///
/// What submitters write comes first, beside the reference count, and what workers read comes last,
/// so that the two do not share a cache line.
#[repr(C)]
pub struct Allocation {
    ledger: BriefLock<Ledger>,
    /// Null while a lazy allocation has no memory.
    base: AtomicPtr<u8>,
    pub(super) bytes: usize,
    pub(super) kind: UsmType,
    pub(super) read_only: bool,
    /// Read-only and idle for good, so that readers need no tracking.
    pub(super) frozen: bool,
    pub(super) borrowed: bool,
    /// Where a lazy allocation gets its memory.
    pub(super) lazy: Option<Device>,
    /// The twin of a lazy allocation that was made for an accelerator.
    pub(super) mirror: Option<Box<Mirror>>,
    /// How many outside parties can reach the memory without tracking.
    pub(super) viewers: AtomicUsize,
    /// Whether the ledger has any poison.
    poisoned: AtomicBool,
    generation: AtomicU32,
}

impl Allocation {
    #[inline(always)]
    pub(super) fn new(base: *mut u8, bytes: usize, kind: UsmType, storage: Storage) -> Self {
        Self {
            base: base.into(),
            bytes,
            kind,
            read_only: false,
            frozen: false,
            borrowed: false,
            lazy: None,
            mirror: None,
            viewers: 0.into(),
            poisoned: false.into(),
            generation: fork::generation().into(),
            ledger: BriefLock::new(Ledger { storage, ..Ledger::default() }),
        }
    }

    #[inline]
    pub(super) fn base(&self) -> *mut u8 {
        self.base.load(Acquire)
    }

    /// Whether the host has memory for it.
    pub(super) fn has_memory(&self) -> bool {
        !self.base().is_null()
    }

    /// Whether it is an accelerator's device memory, which the host's code may not use.
    #[inline]
    pub(crate) fn is_remote(&self) -> bool {
        self.mirror.is_some() && self.kind == UsmType::Device
    }

    /// Locks the ledger, unless a fork caught the allocation being written.
    #[inline]
    pub(super) fn ledger(&self) -> Result<BriefGuard<'_, Ledger>> {
        if self.generation.load(Acquire) != fork::generation() {
            self.rebind()?;
        }
        Ok(self.ledger.lock())
    }

    #[cold]
    fn rebind(&self) -> Result<()> {
        fork::exclusively(|| {
            if self.generation.load(Acquire) == fork::generation() {
                return Ok(());
            }
            // No thread of this process has locked it yet, so a holder is one that the fork lost.
            let mut ledger = self.ledger.try_lock().ok_or(Error::Forked)?;
            if !ledger.hazards.conflicts(0..self.bytes, false).all(|node| node.life.is_done()) {
                return Err(Error::Forked);
            }
            // Unfinished readers will never run here, and have left the bytes as they were.
            std::mem::forget(std::mem::take(&mut ledger.hazards));
            self.generation.store(fork::generation(), Release);
            Ok(())
        })
    }

    /// Gives a lazy allocation its memory. True if this call did.
    #[inline]
    pub(super) fn materialise(&self, fill: Fill) -> Result<bool> {
        match &self.lazy {
            Some(device) if self.base().is_null() => self.take_memory(device, fill),
            _ => Ok(false),
        }
    }

    fn take_memory(&self, device: &Device, fill: Fill) -> Result<bool> {
        let block = device.host()?.runtime()?.memory.allocate(self.bytes, fill)?;
        let mut ledger = self.ledger()?;
        let first = self.base().is_null();
        if first {
            self.base.store(block.start(), Release);
            ledger.storage = Storage::Block(block);
        }
        Ok(first)
    }

    /// Takes back the memory of a lazy allocation that the caller has to itself.
    #[cold]
    pub(super) fn dematerialise(&self) {
        self.base.store(std::ptr::null_mut(), Release);
        let block = self.ledger().map(|mut ledger| std::mem::take(&mut ledger.storage));
        drop(block);
    }

    /// The failure that left some of `range` unwritten.
    #[inline]
    pub(crate) fn poison(&self, range: &Range<usize>) -> Option<Arc<Failure>> {
        if !self.poisoned.load(Relaxed) {
            return None;
        }
        let ledger = self.ledger().ok()?;
        ledger.poison.overlapping(range.clone()).last().map(|(_, failure)| failure.clone())
    }

    /// Marks `range` as spoilt by a failure, or with `None` as sound.
    #[inline]
    pub(super) fn set_poison(&self, range: &Range<usize>, failure: Option<&Arc<Failure>>) {
        if failure.is_some() || self.poisoned.load(Relaxed) {
            self.replace_poison(range, failure);
        }
    }

    #[cold]
    fn replace_poison(&self, range: &Range<usize>, failure: Option<&Arc<Failure>>) {
        let mut replaced = Vec::new();
        let Ok(mut ledger) = self.ledger() else { return };
        ledger.poison.carve(range.clone(), |_, failure| replaced.push(failure));
        if let Some(failure) = failure {
            ledger.poison.insert(range.clone(), failure.clone());
        }
        self.poisoned.store(ledger.poison.len() > 0, Relaxed);
    }

    /// Refuses all later use of borrowed memory, and returns the commands still using it.
    pub(crate) fn revoke(&self) -> Vec<Arc<Node>> {
        // After a fork that caught it in use, nothing can reach the memory again.
        let Ok(mut ledger) = self.ledger() else { return Vec::new() };
        ledger.revoked = true;
        ledger.pending(0..self.bytes, true)
    }
}
