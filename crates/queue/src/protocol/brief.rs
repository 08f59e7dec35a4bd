//! A lock for sections of a few instructions, at half the cost of a mutex.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crossbeam::utils::Backoff;

/// How long a thread sleeps between tries, once the holder seems to have lost its core.
const NAP: Duration = Duration::from_micros(50);

/// Keeps no list of waiters, so unlocking is a plain store and not a second atomic exchange.
#[derive(Default)]
#[repr(C)]
pub struct BriefLock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for BriefLock<T> {}

impl<T> BriefLock<T> {
    #[inline]
    pub fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    #[inline]
    pub fn try_lock(&self) -> Option<BriefGuard<'_, T>> {
        (!self.held.swap(true, Acquire)).then(|| BriefGuard { lock: self, borrow: PhantomData })
    }

    #[inline]
    pub fn lock(&self) -> BriefGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_cold())
    }

    #[cold]
    fn lock_cold(&self) -> BriefGuard<'_, T> {
        let backoff = Backoff::new();
        loop {
            if backoff.is_completed() {
                std::thread::sleep(NAP)
            } else {
                backoff.snooze()
            }
            if !self.held.load(Relaxed)
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
        }
    }
}

pub struct BriefGuard<'a, T> {
    lock: &'a BriefLock<T>,
    borrow: PhantomData<&'a mut T>,
}

impl<T> Deref for BriefGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for BriefGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for BriefGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.held.store(false, Release);
    }
}
