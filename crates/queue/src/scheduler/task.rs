//! A command's body: where it is kept, and the checks around its run.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::Node;
use crate::failure::{Failure, Outcome, catch};
use crate::memory::{Claim, Claims};
use crate::queue::Shared;
use crate::{Cx, Error, Result};

/// A command's body and the memory that it names.
pub(crate) trait Task: Send + Sized {
    fn claims<'a>(&'a self, claims: &mut Claims<'a>);

    /// Runs or skips the body and drops it, with its memory. Never unwinds.
    ///
    /// `None` means that the task goes on elsewhere, and will complete `node` itself.
    fn run(self, node: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome>;
}

/// Room for two accesses and a capture. Larger tasks are boxed.
type Inline = MaybeUninit<[usize; 8]>;

type Runner = unsafe fn(&Inline, &Arc<Node>, &Execution<'_>) -> Option<Outcome>;

/// Holds a task of any type in a fixed size, so that nodes can be reused. A task that is never run,
/// as after a fork, is leaked.
#[repr(C)]
pub(super) struct TaskSlot {
    /// Reads `value` as the type that was put there.
    runner: Option<Runner>,
    value: Inline,
}

impl TaskSlot {
    pub const EMPTY: Self = Self { runner: None, value: Inline::uninit() };

    /// # Safety
    ///
    /// Whatever `task` borrows must live until it has been run, if it ever is.
    #[inline]
    pub unsafe fn put<T: Task>(&mut self, task: T) {
        const fn fits<T>() -> bool {
            size_of::<T>() <= size_of::<Inline>() && align_of::<T>() <= align_of::<Inline>()
        }

        /// # Safety
        ///
        /// `value` must hold what `put` left there for a `T`, which this moves out.
        unsafe fn run<T: Task>(
            value: &Inline,
            node: &Arc<Node>,
            execution: &Execution<'_>,
        ) -> Option<Outcome> {
            let value = value.as_ptr();
            // SAFETY: the caller's promise, with the same choice of type as below.
            let task = unsafe {
                if fits::<T>() { value.cast::<T>().read() } else { *value.cast::<Box<T>>().read() }
            };
            task.run(node, execution)
        }

        let value = self.value.as_mut_ptr();
        // SAFETY: either the task fits, or it is boxed, and a thin box does.
        unsafe {
            if fits::<T>() {
                value.cast::<T>().write(task)
            } else {
                value.cast::<Box<T>>().write(Box::new(task))
            }
        }
        self.runner = Some(run::<T>);
    }

    /// Runs the task, which leaves the slot empty.
    #[inline]
    pub fn run(&mut self, node: &Arc<Node>, execution: &Execution<'_>) -> Option<Outcome> {
        // SAFETY: the runner was stored with the value, and taking it makes this the only call.
        self.runner.take().map_or(Some(Ok(())), |run| unsafe { run(&self.value, node, execution) })
    }
}

/// A body's turn to run.
pub(crate) struct Execution<'a> {
    pub cx: Cx<'a>,
    pub(super) queue: &'a Shared,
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
        None if cx.cancelled.load(SeqCst) => Err(execution.fail(Error::Cancelled)),
        None => {
            let result = claims.iter_mut().try_for_each(Claim::materialise);
            result.and_then(|()| catch(|| body(cx))).map_err(|error| execution.fail(error))
        }
    };
    claims.iter().for_each(|claim| claim.settle(&outcome));
    outcome
}
