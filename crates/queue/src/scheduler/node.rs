//! A command in the dependency graph: linking it, running it and completing it.
//!
//! Every edge points to an earlier command and no body waits, so the graph always drains. Forward
//! edges are strong and backward ones weak, and every walk is a loop, so chains may be of any length.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use smallvec::SmallVec;

use super::{Job, Runtime, thread};
use crate::cx::Seat;
use crate::failure::{Failure, Outcome, catch, contain};
use crate::memory::{Claim, Claims, User};
use crate::protocol::Lifecycle;
use crate::queue::Shared;
use crate::trace::Record;
use crate::{Cx, Error, Event, Result, fork};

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

/// A command's body and the memory that it names.
pub(crate) trait Task: Send {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>);

    /// Runs or skips the body and drops it, with its memory. Never unwinds.
    ///
    /// `None` means that the task goes on elsewhere, and will complete `node` itself.
    fn run(&mut self, node: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome>;
}

/// The task of a marker.
impl Task for () {
    fn claims<'a>(&'a self, _: &mut Claims<'a>) {}

    fn run(&mut self, _: &Arc<Node>, _: &Execution<'_>) -> Option<Outcome> {
        Some(Ok(()))
    }
}

/// Counts of the work in a command's loops.
#[derive(Default)]
pub(crate) struct Meter {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

/// A forward edge.
pub(crate) struct Successor {
    node: Arc<Node>,
    /// Explicit dependencies pass failure on. All other edges only order.
    shares_failure: bool,
}

/// One command, in one allocation.
pub(crate) struct Node<T: ?Sized = dyn Task> {
    pub life: Lifecycle<Successor>,
    pub kind: Kind,
    pub cancelled: AtomicBool,
    pub meter: Meter,
    /// Before the start, a dependency's failure. After the end, the command's own.
    failure: OnceLock<Arc<Failure>>,
    /// The predecessors through which a waiter may find a leaf to run.
    pub ancestors: OnceLock<Box<SmallVec<[Weak<Node>; 2]>>>,
    pub record: Option<Arc<Record>>,
    pub queue: Arc<Shared>,
    task: UnsafeCell<T>,
}

// SAFETY: `task` is touched only by the submitter before it drops its hold, and then by the one
// thread that claims the node. Every other field is `Sync`.
unsafe impl<T: ?Sized + Send> Sync for Node<T> {}

impl<T> Node<T> {
    #[inline]
    pub fn new(queue: Arc<Shared>, kind: Kind, record: Option<Arc<Record>>, task: T) -> Arc<Self> {
        Arc::new(Self {
            life: Lifecycle::new(),
            kind,
            cancelled: AtomicBool::new(false),
            meter: Meter::default(),
            failure: OnceLock::new(),
            ancestors: OnceLock::new(),
            record,
            queue,
            task: UnsafeCell::new(task),
        })
    }
}

impl Node {
    /// A marker that ends after `ordered` and `after`, and fails if any of `after` does.
    pub fn join(queue: &Arc<Shared>, ordered: &[Arc<Self>], after: &[&Event]) -> Arc<Self> {
        let node: Arc<Self> = Node::new(queue.clone(), Kind::Marker, None, ());
        node.launch(ordered, after, false);
        node
    }

    /// A command that has failed already.
    pub fn failed(queue: &Arc<Shared>, failure: Arc<Failure>) -> Arc<Self> {
        let node: Arc<Self> = Node::new(queue.clone(), Kind::Marker, None, ());
        node.inherit(&failure);
        node.launch(&[], &[], false);
        node
    }

    /// Lends out the memory that the task names.
    ///
    /// # Safety
    ///
    /// The node must not have been launched.
    #[inline]
    pub unsafe fn with_claims<R>(&self, lend: impl FnOnce(&mut Claims<'_>) -> R) -> R {
        let mut claims = Claims::default();
        // SAFETY: the submitter's hold keeps every other thread from claiming the task.
        unsafe { &*self.task.get() }.claims(&mut claims);
        lend(&mut claims)
    }

    /// Links the node behind its predecessors and drops the submitter's hold.
    ///
    /// With `here`, a leaf that turns out to be ready runs on the caller.
    #[inline]
    pub fn launch(self: &Arc<Self>, ordered: &[Arc<Self>], after: &[&Event], here: bool) {
        let explicit = after.iter().filter_map(|event| event.node()).map(|node| (node, true));
        let predecessors = ordered.iter().map(|node| (node, false)).chain(explicit);
        if let Some(record) = &self.record {
            let earlier = predecessors.clone();
            record.submitted(
                earlier.filter_map(|(node, explicit)| Some((node.record.as_deref()?, explicit))),
            );
        }
        let edges = (ordered.len() + after.len()) as u32;
        self.life.expect(edges);
        let mut linked = 0;
        let mut ancestors = SmallVec::new();
        for (earlier, shares_failure) in predecessors {
            if earlier.life.follow(|| Successor { node: self.clone(), shares_failure }) {
                linked += 1;
                if earlier.kind == Kind::Leaf || earlier.ancestors.get().is_some() {
                    ancestors.push(Arc::downgrade(earlier));
                }
            } else if shares_failure && let Some(failure) = earlier.failure() {
                self.inherit(failure);
            }
        }
        if !ancestors.is_empty() {
            self.ancestors.get_or_init(|| Box::new(ancestors));
        }
        if here && linked == 0 && self.is_for_waiters() {
            self.life.claim_unshared();
            // SAFETY: claimed just above.
            unsafe { self.run_as_guest() };
        } else if self.life.release(1 + edges - linked) {
            match self.kind {
                Kind::Marker => drop(self.complete(Ok(()), false)),
                _ => self.publish(),
            }
        }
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
    pub fn complete(self: &Arc<Self>, outcome: Outcome, keep_one: bool) -> Option<Arc<Self>> {
        if let Err(failure) = outcome {
            self.inherit(&failure);
        }
        let mut next = None;
        let mut markers = Vec::new();
        let mut ready = |node: Arc<Self>, markers: &mut Vec<_>| match node.kind {
            Kind::Marker => markers.push(node),
            Kind::Kernel | Kind::Leaf if keep_one && next.is_none() && node.shares_lane(self) => {
                next = Some(node);
            }
            _ => node.publish(),
        };
        self.announce(|node| ready(node, &mut markers));
        while let Some(marker) = markers.pop() {
            marker.announce(|node| ready(node, &mut markers));
        }
        next
    }

    #[inline]
    fn announce(&self, mut ready: impl FnMut(Arc<Self>)) {
        let failure = self.failure.get();
        if let Some(record) = &self.record {
            record.ended(failure);
        }
        if self.kind != Kind::Marker {
            self.queue.retire(failure);
        }
        let followers = self.life.complete();
        for Successor { node, shares_failure } in followers.successors {
            if shares_failure && let Some(failure) = failure {
                node.inherit(failure);
            }
            if node.life.release(1) {
                ready(node);
            }
        }
        if let Some(mut wakers) = followers.wakers {
            wakers.take_all().for_each(|waker| contain(|| waker.wake()));
        }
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

/// A body's turn to run.
pub(crate) struct Execution<'a> {
    pub cx: Cx<'a>,
    queue: &'a Shared,
    /// A dependency's failure, for which the body is skipped.
    pub inherited: Option<&'a Arc<Failure>>,
}

impl Execution<'_> {
    #[cold]
    pub fn fail(&self, error: Error) -> Arc<Failure> {
        Failure::new(error, self.queue.on_error.clone())
    }
}

/// Runs `body` if all is well with its dependencies and inputs, and marks its outputs by the result.
///
/// `body` may take views of `claims`: it runs only once they all have memory.
#[inline]
pub(crate) fn perform(
    execution: &Execution<'_>,
    claims: &mut [Claim<'_>],
    body: &mut dyn FnMut(&Cx<'_>) -> Result<()>,
) -> Outcome {
    let cx = &execution.cx;
    let cause = execution.inherited.cloned().or_else(|| claims.iter().find_map(Claim::poison));
    let outcome = match cause {
        Some(failure) => Err(failure),
        None if cx.cancelled.load(Relaxed) => Err(execution.fail(Error::Cancelled)),
        None => {
            let result = claims.iter_mut().try_for_each(Claim::materialise);
            result.and_then(|()| catch(|| body(cx))).map_err(|error| execution.fail(error))
        }
    };
    claims.iter().for_each(|claim| claim.settle(&outcome));
    outcome
}
