//! Who is awake: the rule that decides when a worker is woken and when it may go to sleep.
//!
//! An *active* worker is inside the drain loop or on its way there. A *searching* one is active and
//! will look at the ready queues again before it runs anything. No job is ever stranded, because:
//!
//! - A producer publishes its job, fences, and then reads the counts. It wakes a worker unless one
//!   is searching or all are active.
//! - A searcher that stops searching, to run a job or to sleep, changes the counts, fences, and then
//!   reads the queues.
//!
//! One of the two fences comes first, so either the producer sees the searcher gone, or the searcher
//! sees the job. Workers that are active and busy search again when they finish.

use super::sync::Ordering::{Relaxed, SeqCst};
use super::sync::{AtomicU32, fence};

const SEARCHING: u32 = 1;
const ACTIVE: u32 = 1 << 16;

/// The counts of active and searching workers.
pub struct Crew {
    counts: AtomicU32,
    size: u32,
}

impl Crew {
    /// A sleeping crew of under 65,536 workers.
    pub fn new(size: u32) -> Self {
        Self { counts: AtomicU32::new(0), size }
    }

    /// Follows the publishing of a job. If true, the caller must wake a worker, now counted as searching.
    #[inline]
    pub fn recruit(&self) -> bool {
        fence(SeqCst);
        self.enlist(1, self.size)
    }

    /// As [`recruit`](Self::recruit), for optional work: aims at `searchers` within `active` workers.
    #[inline]
    pub fn enlist(&self, searchers: u32, active: u32) -> bool {
        let short = |counts| counts % ACTIVE < searchers && counts / ACTIVE < active;
        let add = |counts| short(counts).then_some(counts + ACTIVE + SEARCHING);
        self.counts.fetch_update(SeqCst, Relaxed, add).is_ok()
    }

    /// A searcher took a job. If true, it must wake a worker for those that remain.
    pub fn found(&self, more_remain: impl FnOnce() -> bool) -> bool {
        self.counts.fetch_sub(SEARCHING, SeqCst);
        fence(SeqCst);
        more_remain() && self.enlist(1, self.size)
    }

    /// A busy worker ran out of jobs.
    pub fn search(&self) {
        self.counts.fetch_add(SEARCHING, SeqCst);
    }

    /// A searcher gives up. If false, a job came meanwhile and it must go on searching.
    pub fn retire(&self, has_work: impl FnOnce() -> bool) -> bool {
        self.counts.fetch_sub(ACTIVE + SEARCHING, SeqCst);
        fence(SeqCst);
        !(has_work() && self.enlist(1, self.size))
    }

    /// Whether no worker is active.
    #[inline]
    pub fn is_asleep(&self) -> bool {
        self.counts.load(Relaxed) == 0
    }

    /// Whether every worker is busy with a job.
    pub fn is_saturated(&self) -> bool {
        self.counts.load(Relaxed) == self.size * ACTIVE
    }
}
