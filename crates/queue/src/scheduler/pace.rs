//! Keeping workers out of the way of a thread that submits tiny commands in a stream.
//!
//! Taking each command as it comes moves several cache lines between two cores, and a second worker
//! may take the submitter's core: either slows the stream severalfold. So a worker that is at the
//! submitter's heels *dozes*, to let a batch gather, and while one keeps up like that the others
//! *nap*. Both count as searching, and end by the clock, so all of this affects latency alone.
//! Anything that is being waited for ends them at once.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crossbeam::utils::CachePadded;

use super::{spin, thread_token};
use crate::protocol::lock;

/// A worker that gets through all that it fetched in less time than this is at a submitter's heels.
pub(super) const TOO_SOON: Duration = Duration::from_micros(2);

const DOZE: Duration = Duration::from_micros(20);
const NAP: Duration = Duration::from_micros(200);
const NOBODY: usize = 0;

#[derive(Default)]
pub(crate) struct Pace {
    /// Set while ready commands should start at once.
    hurry: CachePadded<AtomicBool>,
    /// The thread that has dozed since the last nap began.
    leader: CachePadded<AtomicUsize>,
    napping: CachePadded<AtomicUsize>,
    /// How many threads are parked until a command ends.
    parked: CachePadded<AtomicUsize>,
    bed: Mutex<()>,
    alarm: Condvar,
}

impl Pace {
    /// Says that someone is waiting for a command.
    #[inline]
    pub fn hurry(&self) {
        if !self.is_hurried() {
            self.hurry.store(true, Relaxed);
        }
        self.rouse();
    }

    /// Ends the naps.
    #[inline]
    pub(super) fn rouse(&self) {
        if self.napping.load(Relaxed) > 0 {
            self.leader.store(NOBODY, Relaxed);
            let _bed = lock(&self.bed);
            self.napping.store(0, Relaxed);
            self.alarm.notify_all();
        }
    }

    pub(super) fn is_hurried(&self) -> bool {
        self.hurry.load(Relaxed)
    }

    /// Says that the queues are empty, so that whatever was waited for has been taken.
    pub(super) fn relax(&self) {
        if self.is_hurried() {
            self.hurry.store(false, Relaxed);
        }
    }

    /// Runs `park`, and has spinning workers offer their cores until it has returned.
    pub(super) fn while_parked<R>(&self, park: impl FnOnce() -> R) -> R {
        self.parked.fetch_add(1, Relaxed);
        let result = park();
        self.parked.fetch_sub(1, Relaxed);
        result
    }

    /// Offers the core to a waiter, which the system may have woken and queued behind this thread.
    pub(super) fn yield_to_waiters(&self) {
        if self.parked.load(Relaxed) > 0 {
            std::thread::yield_now();
        }
    }

    /// Spins, for no longer than `linger`, unless `needed`.
    pub(super) fn doze(&self, linger: Duration, needed: impl Fn() -> bool) {
        if !spin(DOZE.min(linger), || self.is_hurried() || needed()) {
            self.leader.store(thread_token(), Relaxed);
        }
    }

    /// Says that the calling worker is no longer keeping up with anything.
    pub(super) fn resign(&self) {
        if self.leader.load(Relaxed) == thread_token() {
            self.leader.store(NOBODY, Relaxed);
        }
    }

    /// Sleeps for as long as another worker goes on dozing.
    pub(super) fn nap(&self) {
        let depose = |leader| (leader != NOBODY && leader != thread_token()).then_some(NOBODY);
        while !self.is_hurried() && self.leader.fetch_update(Relaxed, Relaxed, depose).is_ok() {
            let bed = lock(&self.bed);
            self.napping.fetch_add(1, Relaxed);
            let _bed = self.alarm.wait_timeout(bed, NAP);
            if self.napping.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_err() {
                return;
            }
        }
    }
}
