//! A command in the dependency graph: linking it, running it and completing it.
//!
//! Every edge points to an earlier command and no body waits, so the graph always drains. Forward
//! edges are strong and backward ones weak, and every walk is a loop, so chains may be of any length.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, OnceLock, Weak};

use smallvec::SmallVec;

use super::task::TaskSlot;
use super::{Execution, Job, Runtime, Task, thread};
use crate::cx::Seat;
use crate::failure::{Failure, Outcome, contain};
use crate::memory::User;
use crate::protocol::{Followers, Lifecycle};
use crate::queue::Shared;
use crate::trace::Record;
use crate::{Cx, Error, Event, Result, fork, os};

/// Which threads may run a body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// May call rayon, so it runs only on a worker.
    Kernel,
    /// Fans out through its [`Cx`] alone, so a waiting thread may run it too.
    Leaf,
    /// May block, so it runs on a thread of its own.
    Host,
    /// Has no body, and is completed by whoever makes it ready.
    Marker,
}

/// Counts of the work in a command's loops.
#[derive(Default)]
pub(crate) struct Meter {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

impl Meter {
    /// Whether a loop has enough left for a second thread.
    pub fn is_under_way(&self) -> bool {
        self.total.load(Relaxed) > self.done.load(Relaxed) + 1
    }
}

/// A forward edge.
pub(crate) struct Successor {
    node: Arc<Node>,
    /// Explicit dependencies pass failure on. All other edges only order.
    shares_failure: bool,
}

/// One command. The fields that every run touches come first, to share cache lines.
#[repr(C)]
pub(crate) struct Node {
    pub life: Lifecycle<Successor>,
    pub kind: Kind,
    pub cancelled: AtomicBool,
    /// Whether any node has ever had this one among its `ancestors`.
    is_ancestor: AtomicBool,
    pub queue: Arc<Shared>,
    pub record: Option<Arc<Record>>,
    /// Before the start, a dependency's failure. After the end, the command's own.
    failure: OnceLock<Arc<Failure>>,
    task: UnsafeCell<TaskSlot>,
    pub meter: Meter,
    /// The predecessors through which a waiter may find a leaf to run.
    pub ancestors: OnceLock<Box<SmallVec<[Weak<Node>; 2]>>>,
}

// SAFETY: tasks are `Send`, and the slot is touched only by the submitter before it drops its hold,
// and then by the one thread that claims the node. Every other field is `Sync`.
unsafe impl Sync for Node {}

impl Node {
    /// A node with no task yet, on which the caller has the one hold.
    #[inline]
    pub fn new(queue: Arc<Shared>, kind: Kind, record: Option<Arc<Record>>) -> Arc<Self> {
        Arc::new(Self {
            life: Lifecycle::new(),
            kind,
            cancelled: AtomicBool::new(false),
            is_ancestor: AtomicBool::new(false),
            queue,
            record,
            failure: OnceLock::new(),
            task: UnsafeCell::new(TaskSlot::EMPTY),
            meter: Meter::default(),
            ancestors: OnceLock::new(),
        })
    }

    /// Makes a finished node as good as [`new`](Self::new) for its queue, if nobody else has it.
    /// Runs no user code.
    #[inline]
    pub fn renew(self: &mut Arc<Self>, kind: Kind) -> bool {
        if Arc::strong_count(self) > 1 {
            return false;
        }
        // Pairs with the drops of the other handles.
        fence(Acquire);
        if self.failure.get().is_some() || self.record.is_some() || self.is_ancestor.load(Relaxed) {
            return false;
        }
        // This also shows the ordering to ThreadSanitizer, which does not understand fences.
        debug_assert!(Arc::get_mut(self).is_some());
        // SAFETY: this is the only handle. A weak one is made only from a strong one, after setting
        // `is_ancestor`, so there is none. `Arc::get_mut` would spend an atomic exchange on that.
        let node = unsafe { &mut *Arc::as_ptr(self).cast_mut() };
        (node.life, node.kind, node.cancelled) = (Lifecycle::new(), kind, AtomicBool::new(false));
        if *node.meter.total.get_mut() > 0 || node.ancestors.get().is_some() {
            (node.meter, node.ancestors) = Default::default();
        }
        true
    }

    /// A marker that ends after `ordered` and `after`, and fails if any of `after` does.
    pub fn join(queue: &Arc<Shared>, ordered: &[Arc<Self>], after: &[&Event]) -> Arc<Self> {
        let node = Self::new(queue.clone(), Kind::Marker, None);
        node.launch(ordered, after, false);
        node
    }

    /// A command that has failed already.
    pub fn failed(queue: &Arc<Shared>, failure: Arc<Failure>) -> Arc<Self> {
        let node = Self::new(queue.clone(), Kind::Marker, None);
        node.inherit(&failure);
        node.launch(&[], &[], false);
        node
    }

    /// Gives the node its task.
    ///
    /// # Safety
    ///
    /// The caller must have made the node and not yet launched it. Whatever `task` borrows must
    /// live until the node is done.
    #[inline]
    pub unsafe fn install(&self, task: impl Task) {
        // SAFETY: the caller's hold keeps every other thread from claiming the slot, and a task is
        // run and dropped before its node is done.
        unsafe { (*self.task.get()).put(task) };
    }

    /// Links the node behind its predecessors and drops the submitter's hold.
    ///
    /// With `here`, a leaf that turns out to be ready runs on the caller.
    #[inline]
    pub fn launch(self: &Arc<Self>, ordered: &[Arc<Self>], after: &[&Event], here: bool) {
        let edges = (ordered.len() + after.len()) as u32;
        let linked = if edges > 0 || self.record.is_some() { self.link(ordered, after) } else { 0 };
        if linked == 0 {
            let here = here && self.is_for_waiters();
            self.life.release_unshared(here);
            if here {
                // SAFETY: claimed just above.
                return unsafe { self.run_as_guest() };
            }
        } else if !self.life.release(1 + edges - linked) {
            return;
        }
        match self.kind {
            Kind::Marker => drop(self.complete(Ok(()), false)),
            _ => self.publish(),
        }
    }

    /// Takes a hold for each predecessor, and returns how many are unfinished and will drop theirs.
    #[inline]
    fn link(self: &Arc<Self>, ordered: &[Arc<Self>], after: &[&Event]) -> u32 {
        let explicit = || after.iter().filter_map(|event| event.node());
        if let Some(record) = &self.record {
            let earlier =
                ordered.iter().map(|node| (node, false)).chain(explicit().map(|node| (node, true)));
            record.submitted(
                earlier.filter_map(|(node, explicit)| Some((node.record.as_deref()?, explicit))),
            );
        }
        self.life.expect((ordered.len() + after.len()) as u32);
        let (mut linked, mut ancestors) = (0, None::<Box<SmallVec<_>>>);
        let mut follow = |earlier: &Arc<Self>, shares_failure| {
            if earlier.life.follow(|| Successor { node: self.clone(), shares_failure }) {
                linked += 1;
                if earlier.kind == Kind::Leaf || earlier.ancestors.get().is_some() {
                    earlier.is_ancestor.store(true, Relaxed);
                    ancestors.get_or_insert_default().push(Arc::downgrade(earlier));
                }
            } else if shares_failure && let Some(failure) = earlier.failure() {
                self.inherit(failure);
            }
        };
        ordered.iter().for_each(|earlier| follow(earlier, false));
        explicit().for_each(|earlier| follow(earlier, true));
        if let Some(ancestors) = ancestors {
            self.ancestors.get_or_init(|| ancestors);
        }
        linked
    }

    fn publish(self: &Arc<Self>) {
        self.queue.runtime.publish(Job::Node(self.clone()), self.kind, self.queue.priority);
    }

    /// Whether a thread outside the pool may run this. Pinned devices keep work on their own cores.
    #[inline]
    fn is_for_waiters(&self) -> bool {
        self.kind == Kind::Leaf && self.queue.runtime.settings.pinned_to.is_none()
    }

    /// Runs the node on a waiting thread, if it is a ready leaf.
    pub(super) fn try_run_as_guest(self: &Arc<Self>) {
        if self.is_for_waiters() && self.life.claim() {
            // SAFETY: claimed just above.
            unsafe { self.run_as_guest() };
        }
    }

    /// # Safety
    ///
    /// The caller must have claimed the node.
    #[inline]
    unsafe fn run_as_guest(self: &Arc<Self>) {
        // SAFETY: the caller's promise.
        thread::as_body(|| unsafe { self.execute(Seat::Guest) });
    }

    /// Runs the node unless a waiter has, then loops into one successor after another.
    pub(super) fn run_chain(mut self: Arc<Self>, runtime: &Runtime, seat: Seat) {
        let mut streak = 0u32;
        while self.life.claim() {
            // SAFETY: claimed just above.
            let Some(next) = (unsafe { self.execute(seat) }) else { return };
            streak = streak.wrapping_add(1);
            if !runtime.may_continue(next.queue.priority, streak) {
                return next.publish();
            }
            self = next;
        }
    }

    /// Runs and completes the node. A worker gets back a ready successor to run next.
    ///
    /// # Safety
    ///
    /// The caller must have claimed the node.
    #[inline]
    unsafe fn execute(self: &Arc<Self>, seat: Seat) -> Option<Arc<Self>> {
        if let Some(record) = &self.record {
            record.started();
        }
        let execution = self.execution(self.kind, seat, self.failure.get());
        // SAFETY: a node is claimed once, so nothing else refers to the task.
        let outcome = unsafe { &mut *self.task.get() }.run(self, &execution)?;
        self.complete(outcome, seat != Seat::Guest)
    }

    /// The surroundings of a body of this command: its own, or a step's if it replays a graph.
    #[inline]
    pub fn execution<'a>(
        &'a self,
        kind: Kind,
        seat: Seat,
        inherited: Option<&'a Arc<Failure>>,
    ) -> Execution<'a> {
        let cx = Cx {
            may_go_alone: false,
            runtime: &self.queue.runtime,
            priority: self.queue.priority,
            seat,
            cancelled: &self.cancelled,
            meter: Some(&self.meter),
            interrupt: None,
        };
        let cx = if kind == Kind::Leaf { cx.cleared() } else { cx };
        Execution { cx, queue: &self.queue, inherited }
    }

    /// Publishes the end of a node whose task is spent, and releases its successors.
    ///
    /// With `keep_one`, a ready successor that the same worker may run is returned, not published.
    #[inline]
    pub fn complete(&self, outcome: Outcome, keep_one: bool) -> Option<Arc<Self>> {
        if let Err(failure) = outcome {
            self.inherit(&failure);
        }
        self.announce().and_then(|followers| self.release(followers, keep_one))
    }

    /// Publishes the end, and returns those who follow, if there are any.
    #[inline]
    fn announce(&self) -> Option<Followers<Successor>> {
        if let Some(record) = &self.record {
            record.ended(self.failure());
        }
        if self.kind != Kind::Marker {
            self.queue.retire(self.failure());
        }
        self.life.complete()
    }

    /// Tells the followers of this node, and those of each marker that ends as a result.
    fn release(&self, followers: Followers<Successor>, keep_one: bool) -> Option<Arc<Self>> {
        let (mut next, mut markers) = (None, Vec::new());
        let mut ready = |node: Arc<Self>, markers: &mut Vec<_>| match node.kind {
            Kind::Marker => markers.push(node),
            Kind::Kernel | Kind::Leaf if keep_one && next.is_none() && node.shares_lane(self) => {
                next = Some(node);
            }
            _ => node.publish(),
        };
        self.tell(followers, |node| ready(node, &mut markers));
        while let Some(marker) = markers.pop() {
            if let Some(followers) = marker.announce() {
                marker.tell(followers, |node| ready(node, &mut markers));
            }
        }
        next
    }

    #[inline]
    fn tell(&self, followers: Followers<Successor>, mut ready: impl FnMut(Arc<Self>)) {
        followers.successors.iter().take(4).for_each(|successor| successor.node.prefetch());
        for Successor { node, shares_failure } in followers.successors {
            if shares_failure && let Some(failure) = self.failure() {
                node.inherit(failure);
            }
            if node.life.release(1) {
                ready(node);
            }
        }
        if let Some(mut wakers) = followers.wakers {
            wakers.take_all().for_each(|waker| contain(|| waker.wake()));
            thread::note_wake();
        }
    }

    /// Starts bringing the node to this core. Its lines then arrive together, not one by one.
    #[inline]
    pub fn prefetch(self: &Arc<Self>) {
        let counts = Arc::as_ptr(self).cast::<u8>().wrapping_sub(2 * size_of::<usize>());
        os::prefetch::<true>(counts, 2 * size_of::<usize>() + std::mem::offset_of!(Self, task));
    }

    fn shares_lane(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.queue, &other.queue);
        ours.priority == theirs.priority && Arc::ptr_eq(&ours.runtime, &theirs.runtime)
    }

    /// The first cause to arrive wins.
    #[cold]
    fn inherit(&self, failure: &Arc<Failure>) {
        self.failure.get_or_init(|| failure.clone());
    }

    /// Why a finished command failed.
    #[inline]
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        self.failure.get()
    }

    /// The result of a finished command, on its way to the program.
    #[inline]
    pub fn observe(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |failure| Err(failure.observe()))
    }

    /// Fails if the command was left unfinished by a fork, and so will never finish.
    #[inline]
    pub fn check_alive(&self) -> Result<()> {
        let alive = self.queue.runtime.generation == fork::generation() || self.life.is_done();
        if alive { Ok(()) } else { Err(Error::Forked) }
    }
}

impl User for Arc<Node> {
    /// Traced commands stay on record, so that the trace shows an edge however late its end came.
    #[inline]
    fn is_spent(&self) -> bool {
        self.life.is_done() && !self.record.as_ref().is_some_and(|record| record.is_traced())
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(self, other)
    }
}
