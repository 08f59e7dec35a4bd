//! The life of a command: waiting for predecessors, ready, claimed by one thread, done.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use smallvec::SmallVec;

use super::sync::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use super::sync::{AtomicU32, BriefLock, thread};
use super::wakers::{Slot, Wakers};

const READY: u32 = 0;
const RUNNING: u32 = u32::MAX - 1;
const DONE: u32 = u32::MAX;

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Some predecessor is unfinished.
    Waiting,
    /// Free to be claimed.
    Ready,
    /// Claimed.
    Running,
    /// Finished, well or not.
    Done,
}

/// Those who must hear of a command's end.
pub struct Followers<S> {
    /// Later commands.
    pub successors: SmallVec<[S; 2]>,
    /// Tasks and parked threads.
    pub wakers: Option<Box<Wakers>>,
}

impl<S> Default for Followers<S> {
    fn default() -> Self {
        Self { successors: SmallVec::new(), wakers: None }
    }
}

/// A command's state, and its forward edges of type `S`.
pub struct Lifecycle<S> {
    /// The number of holds on a waiting command, or one of the named states.
    state: AtomicU32,
    /// `DONE` is stored under this lock, so a follower is either heard or sees it.
    followers: BriefLock<Followers<S>>,
}

impl<S> Lifecycle<S> {
    /// A command with one hold, its submitter's, so it cannot start while it is being linked.
    #[inline]
    pub fn new() -> Self {
        Self { state: AtomicU32::new(1), followers: BriefLock::new(Followers::default()) }
    }

    /// Adds a hold for each predecessor. Comes before any of them is given the edge.
    #[inline]
    pub fn expect(&self, predecessors: u32) {
        self.state.store(1 + predecessors, Relaxed);
    }

    /// Drops holds. Exactly one caller gets true, and must see to it that the command is claimed.
    #[inline]
    pub fn release(&self, holds: u32) -> bool {
        self.state.fetch_sub(holds, AcqRel) == holds
    }

    /// Drops every hold of a command that was given to no predecessor. If `claimed`, it is the
    /// caller's to run, and is never seen ready.
    #[inline]
    pub fn release_unshared(&self, claimed: bool) {
        self.state.store(if claimed { RUNNING } else { READY }, Release);
    }

    /// Tries to become the one thread that runs the command.
    ///
    /// The order pairs with the fence of a cancellation.
    #[inline]
    pub fn claim(&self) -> bool {
        self.state.compare_exchange(READY, RUNNING, SeqCst, Relaxed).is_ok()
    }

    /// Publishes the end of a claimed command, and everything that it wrote.
    #[inline]
    pub fn complete(&self) -> Option<Followers<S>> {
        let mut followers = self.followers.lock();
        self.state.store(DONE, Release);
        let any = !followers.successors.is_empty() || followers.wakers.is_some();
        any.then(|| std::mem::take(&mut *followers))
    }

    /// Adds a forward edge, unless the command is done.
    #[inline]
    pub fn follow(&self, successor: impl FnOnce() -> S) -> bool {
        self.unless_done(|followers| followers.successors.push(successor())).is_some()
    }

    /// Has `waker` woken at the end, unless the command is done.
    pub fn subscribe(&self, slot: &mut Slot, waker: &Waker) -> bool {
        let mut waker = Some(waker.clone());
        let displaced = self.unless_done(|followers| {
            followers.wakers.get_or_insert_default().set(slot, waker.take()?)
        });
        displaced.is_some()
    }

    /// Undoes [`subscribe`](Self::subscribe).
    pub fn unsubscribe(&self, slot: u32) {
        self.unless_done(|followers| followers.wakers.as_mut()?.remove(slot));
    }

    /// Blocks the thread until the command is done, or says false at `deadline`.
    pub fn park(&self, deadline: Option<Instant>) -> bool {
        struct Unpark(thread::Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let mut slot = None;
        self.subscribe(&mut slot, &Waker::from(Arc::new(Unpark(thread::current()))));
        while !self.is_done() {
            match deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())) {
                None => thread::park(),
                Some(left) if !left.is_zero() => thread::park_timeout(left),
                Some(_) => {
                    slot.into_iter().for_each(|slot| self.unsubscribe(slot));
                    return false;
                }
            }
        }
        true
    }

    #[inline]
    fn unless_done<R>(&self, change: impl FnOnce(&mut Followers<S>) -> R) -> Option<R> {
        // The first test also keeps a forked child away from the locks of finished commands.
        if self.is_done() {
            return None;
        }
        let mut followers = self.followers.lock();
        (!self.is_done()).then(|| change(&mut followers))
    }

    /// Whether the command has finished. Its writes are then visible.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.state.load(Acquire) == DONE
    }

    /// How far the command has come.
    #[inline]
    pub fn phase(&self) -> Phase {
        match self.state.load(Acquire) {
            READY => Phase::Ready,
            RUNNING => Phase::Running,
            DONE => Phase::Done,
            _ => Phase::Waiting,
        }
    }
}
