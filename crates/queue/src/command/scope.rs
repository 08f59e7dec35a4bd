//! Scopes, whose commands may borrow from the stack.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use super::{Command, Spec};
use crate::failure::Failure;
use crate::memory::Allocation;
use crate::protocol::lock;
use crate::queue::Pending;
use crate::scheduler::{self, Node, forbid_in_body};
use crate::{Error, Queue, Result, Usm};

/// Submits commands that may borrow anything that outlives the call of [`Queue::scope`].
pub struct Scope<'scope, 'env: 'scope> {
    queue: Queue,
    members: Members,
    /// Both are invariant, as in `std::thread::scope`.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// What a scope must wait for. Workers never touch it, so it may live on the stack.
#[derive(Default)]
pub(super) struct Members(Mutex<Roll>);

#[derive(Default)]
struct Roll {
    commands: Pending,
    /// The failures of the commands that have been swept out.
    failures: Vec<Arc<Failure>>,
    borrowed: Vec<Arc<Allocation>>,
}

impl Roll {
    fn note_failures(&mut self, finished: &[Arc<Node>]) {
        let unobserved =
            finished.iter().filter_map(|node| node.failure()).filter(|f| !f.is_observed());
        for failure in unobserved {
            if self.failures.last().is_none_or(|last| !Arc::ptr_eq(last, failure)) {
                self.failures.push(failure.clone());
            }
        }
    }
}

impl Members {
    pub fn add(&self, node: &Arc<Node>, spent: &mut Vec<Arc<Node>>) {
        let (mut roll, before) = (lock(&self.0), spent.len());
        roll.commands.push(node.clone(), spent);
        roll.note_failures(&spent[before..]);
    }

    /// Waits until nothing uses the scope's borrows. Never unwinds.
    fn join(&self) -> Result<()> {
        let members = self.join_commands();
        // Commands outside the scope may have been given its memory too.
        let borrowed = lock(&self.0).borrowed.clone();
        let users = Vec::from_iter(borrowed.iter().flat_map(|memory| memory.revoke()));
        members.and(wait_for_living(users))
    }

    fn join_commands(&self) -> Result<()> {
        // Bodies may submit more.
        loop {
            let mut finished = Vec::new();
            let mut roll = lock(&self.0);
            roll.commands.sweep(&mut finished);
            roll.note_failures(&finished);
            let (unfinished, idle) = (roll.commands.unfinished(), roll.commands.last().is_none());
            drop(roll);
            if idle {
                return Ok(());
            }
            // What a fork left behind stays on the roll, and never ends.
            if unfinished.iter().any(|node| node.check_alive().is_ok()) {
                let _ = wait_for_living(unfinished);
            } else if !unfinished.is_empty() && finished.is_empty() {
                return Err(Error::Forked);
            }
        }
    }

    /// The poison on a borrowed slice, or else the first failure that nobody has observed.
    fn outcome(&self) -> Result<()> {
        let Roll { failures, borrowed, .. } = std::mem::take(&mut *lock(&self.0));
        let poison = borrowed.iter().find_map(|memory| memory.poison(&(0..usize::MAX)));
        let failure =
            poison.or_else(|| failures.into_iter().find(|failure| !failure.is_observed()));
        failure.map_or(Ok(()), |failure| Err(failure.observe()))
    }
}

/// Waits for every one of `nodes` that can still end, and fails if a fork has stranded any.
fn wait_for_living(nodes: Vec<Arc<Node>>) -> Result<()> {
    let waits = nodes.iter().rev().map(|node| scheduler::wait(node, None).map(drop));
    waits.reduce(Result::and).unwrap_or(Ok(()))
}

impl Queue {
    /// Runs `body` with a [`Scope`], and waits for the scope's commands, even if `body` panics.
    ///
    /// Fails with `body`'s error, or else if a command left a borrowed slice unwritten or failed
    /// without being observed.
    pub fn scope<'env, R>(
        &self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>,
    ) -> Result<R> {
        forbid_in_body()?;
        self.forbid_recording("open a scope")?;
        let scope =
            Scope { queue: self.clone(), members: Members::default(), lifetimes: PhantomData };
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| body(&scope)));
        // This fails only in a forked child, where the commands left over will never run.
        let joined = scope.members.join();
        let value = result.unwrap_or_else(|payload| std::panic::resume_unwind(payload))?;
        joined.and_then(|()| scope.members.outcome()).map(|()| value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// The queue that takes the scope's commands.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Starts a command whose body may borrow.
    pub fn command<'a>(&'scope self) -> Command<'a, 'scope>
    where
        'scope: 'a,
    {
        Command::new(Spec::new(&self.queue, Some(&self.members)))
    }

    /// Lends a slice to commands, as read-only memory. It has no host guards, and after the scope
    /// any use of it fails with [`Error::Expired`].
    pub fn borrow<T: Pod + Send + Sync>(&'scope self, values: &'scope [T]) -> Usm<T> {
        // SAFETY: the slice is shared for all of `'scope`, and `join` revokes it within that.
        self.enrol(unsafe { Usm::borrowed(std::ptr::from_ref(values).cast_mut(), true) })
    }

    /// As [`borrow`](Self::borrow), for a slice that commands may write.
    pub fn borrow_mut<T: Pod + Send + Sync>(&'scope self, values: &'scope mut [T]) -> Usm<T> {
        // SAFETY: the slice is ours alone for all of `'scope`, and `join` revokes it within that.
        self.enrol(unsafe { Usm::borrowed(values, false) })
    }

    fn enrol<T>(&self, usm: Usm<T>) -> Usm<T> {
        lock(&self.members.0).borrowed.push(usm.allocation.clone());
        usm
    }
}
