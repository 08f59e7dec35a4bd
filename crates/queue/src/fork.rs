//! Surviving `fork`. In the child the workers are gone and any lock may be held for ever, so
//! state is stamped with a generation, which is checked before any lock is taken.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

use crate::{Result, os};

static GENERATION: AtomicU32 = AtomicU32::new(0);
static REBINDING: AtomicBool = AtomicBool::new(false);

/// How many forks lie between this process and the one that made the first device.
#[inline]
pub(crate) fn generation() -> u32 {
    GENERATION.load(Relaxed)
}

/// Starts counting forks.
pub(crate) fn watch() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        REBINDING.store(false, Relaxed);
    }
    // Not a `Once`, which a fork could leave locked. Registering twice is harmless.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Acquire) {
        os::on_fork(in_child);
        WATCHING.store(true, Release);
    }
}

/// Runs `rebind`, which must not panic, under a lock that a fork resets.
pub(crate) fn exclusively<R>(rebind: impl FnOnce() -> R) -> R {
    while REBINDING.swap(true, Acquire) {
        std::thread::yield_now();
    }
    let result = rebind();
    REBINDING.store(false, Release);
    result
}

/// A value made on first use, without a lock, and made again in each forked child.
///
/// The parent's value is leaked in the child, since dropping it could take its locks.
pub(crate) struct PerProcess<T> {
    current: AtomicPtr<(u32, T)>,
    owns: PhantomData<Box<T>>,
}

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value.
    #[inline]
    pub fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.stamped(generation(), make)
    }

    /// The first value ever made, for a type that survives a fork by itself.
    #[inline]
    pub fn get_inherited(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.stamped(0, make)
    }

    #[inline]
    fn stamped(&self, stamp: u32, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let current = self.current.load(Acquire);
        // SAFETY: a published box is only freed by `drop`, which cannot run while `self` is borrowed.
        match unsafe { current.as_ref() } {
            Some((made_in, value)) if *made_in == stamp => Ok(value),
            _ => self.replace(current, stamp, make),
        }
    }

    #[cold]
    fn replace(
        &self,
        old: *mut (u32, T),
        stamp: u32,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<&T> {
        let new = Box::into_raw(Box::new((stamp, make()?)));
        let winner = self.current.compare_exchange(old, new, AcqRel, Acquire).map_or_else(
            |other| {
                // SAFETY: `new` came from a box just above and was never published.
                drop(unsafe { Box::from_raw(new) });
                other
            },
            |_| new,
        );
        // SAFETY: `winner` is a published box, which lives as long as `self`.
        Ok(unsafe { &(*winner).1 })
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: a pointer that is not null is a published box, and no borrow of it is left.
        if unsafe { current.as_ref() }.is_some_and(|(made_in, _)| *made_in == generation()) {
            // SAFETY: as above.
            drop(unsafe { Box::from_raw(current) });
        }
    }
}
