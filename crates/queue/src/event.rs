//! Events: handles to submitted commands.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::protocol::{Phase, Slot};
use crate::scheduler::{self, Node, forbid_in_body};
use crate::{Result, Times};

/// A handle to a submitted command. It is also a future of the command's result, on any executor.
///
/// Dropping it leaves the command running, unless it was marked with
/// [`cancel_on_drop`](Self::cancel_on_drop).
#[derive(Default)]
pub struct Event {
    node: Option<Arc<Node>>,
    slot: Slot,
    cancel_on_drop: bool,
}

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It waits for an earlier command.
    Waiting,
    /// It waits for a thread.
    Ready,
    /// It has started.
    Running,
    /// It succeeded.
    Complete,
    /// It failed, was cancelled, or was skipped because something it needs failed.
    Failed,
}

/// The work done by a command's parallel loops: items for `parallel_for`, otherwise chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// How much has finished.
    pub done: u64,
    /// How much the loops started so far hold.
    pub total: u64,
}

impl Event {
    /// An event that has succeeded already.
    #[inline]
    pub const fn done() -> Self {
        Self { node: None, slot: None, cancel_on_drop: false }
    }

    #[inline]
    pub(crate) fn new(node: Arc<Node>) -> Self {
        Self { node: Some(node), slot: None, cancel_on_drop: false }
    }

    #[inline]
    pub(crate) fn node(&self) -> Option<&Arc<Node>> {
        self.node.as_ref()
    }

    /// An event that ends when all of `events` have, and fails if any of them does.
    pub fn all(events: &[Self]) -> Result<Self> {
        let nodes = || events.iter().filter_map(Self::node);
        nodes().try_for_each(|node| node.check_alive())?;
        Ok(match nodes().find(|node| !node.life.is_done()) {
            Some(node) => Self::new(Node::join(&node.queue, &[], &Vec::from_iter(events))),
            None => nodes()
                .find(|node| node.failure().is_some())
                .cloned()
                .map_or(Self::done(), Self::new),
        })
    }

    /// How far the command has come.
    pub fn status(&self) -> Status {
        let Some(node) = &self.node else { return Status::Complete };
        match node.life.phase() {
            Phase::Done if node.failure().is_none() => Status::Complete,
            Phase::Done => Status::Failed,
            _ if node.check_alive().is_err() => Status::Failed,
            Phase::Waiting => Status::Waiting,
            Phase::Ready => Status::Ready,
            Phase::Running => Status::Running,
        }
    }

    /// Whether the command has ended, well or not.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.node.as_ref().is_none_or(|node| node.life.is_done() || node.check_alive().is_err())
    }

    /// The command's result, if it has ended. Never blocks.
    pub fn result(&self) -> Option<Result<()>> {
        let observe = |node: &Arc<Node>| node.check_alive().and_then(|()| node.observe());
        self.is_done().then(|| self.node.as_ref().map_or(Ok(()), observe))
    }

    /// Blocks until the command ends. Meanwhile this thread runs the leaves that it is waiting for.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.wait_until(None).map(drop)
    }

    /// Blocks until the command ends, or says `false` once `timeout` has passed.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<bool> {
        self.wait_until(Instant::now().checked_add(timeout))
    }

    #[inline]
    fn wait_until(&self, deadline: Option<Instant>) -> Result<bool> {
        let Some(node) = &self.node else { return Ok(true) };
        forbid_in_body()?;
        if scheduler::wait(node, deadline)? { node.observe().map(|()| true) } else { Ok(false) }
    }

    /// Blocks until all of `events` end, and returns the error of the first that failed.
    pub fn wait_all(events: &[Self]) -> Result<()> {
        // The newest is likely to end last, so this parks once.
        for node in events.iter().rev().filter_map(Self::node) {
            forbid_in_body()?;
            scheduler::wait(node, None)?;
        }
        events.iter().filter_map(Self::node).try_for_each(|node| node.observe())
    }

    /// Runs here what [`wait`](Self::wait) would, and returns without waiting for the rest.
    #[doc(hidden)]
    pub fn help(&self) {
        if let Some(node) = self.node.as_ref().filter(|_| !self.is_done() && !scheduler::in_body())
        {
            scheduler::help(node);
        }
    }

    /// Asks the command to stop: it is skipped if it has not started, else it ends at its next chunk.
    ///
    /// It then fails with [`Error::Cancelled`](crate::Error::Cancelled), but never before the
    /// commands that it was ordered after have ended.
    pub fn cancel(&self) {
        if let Some(node) = &self.node {
            node.cancelled.store(true, Relaxed);
            // Either the caller next sees the command claimed, or its claimant sees the flag.
            fence(SeqCst);
        }
    }

    /// Makes dropping this handle cancel the command. Its clones do not.
    #[must_use = "dropping the event now would cancel the command"]
    pub fn cancel_on_drop(mut self) -> Self {
        self.cancel_on_drop = true;
        self
    }

    /// How much of the command's parallel loops has been done.
    pub fn progress(&self) -> Progress {
        self.node.as_ref().map_or_else(Progress::default, |node| {
            let done = node.meter.done.load(Relaxed);
            Progress { done, total: node.meter.total.load(Relaxed).max(done) }
        })
    }

    /// When the command was submitted, started and ended, once it has ended on a queue with
    /// [`profiling`](crate::QueueBuilder::profiling) or a trace.
    pub fn times(&self) -> Option<Times> {
        self.node.as_ref()?.record.as_ref()?.times()
    }
}

impl Clone for Event {
    #[inline]
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), slot: None, cancel_on_drop: false }
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        if self.cancel_on_drop {
            self.cancel();
        }
        if let (Some(node), Some(slot)) = (&self.node, self.slot)
            && node.check_alive().is_ok()
        {
            node.life.unsubscribe(slot);
        }
    }
}

impl Future for Event {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let Self { node: Some(node), slot, .. } = self.get_mut() else {
            return Poll::Ready(Ok(()));
        };
        node.check_alive()?;
        if node.life.subscribe(slot, context.waker()) {
            node.queue.runtime.pace.hurry();
            Poll::Pending
        } else {
            Poll::Ready(node.observe())
        }
    }
}

impl IntoFuture for &Event {
    type Output = Result<()>;
    type IntoFuture = Event;

    fn into_future(self) -> Event {
        self.clone()
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.status()).finish()
    }
}
