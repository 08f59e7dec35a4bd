//! A caller's hook for stopping a direct call, such as Python's check for Ctrl-C.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::scheduler::thread_token;

/// The least time between two calls of a hook.
pub(crate) const INTERRUPT_PERIOD: Duration = Duration::from_millis(20);

/// Polls that pass before the clock is first read, so that short calls never pay for it.
const FREE_POLLS: u32 = 2;

/// A hook that every thread of a loop may poll, and only its own thread calls.
pub(crate) struct Interrupt<'a> {
    hook: &'a dyn Fn() -> bool,
    thread: usize,
    free_polls: Cell<u32>,
    due: Cell<Option<Instant>>,
}

// SAFETY: `poll` is the only method, and on any thread but the one that made the value it reads
// nothing except `thread`. That thread outlives the value, so its token is not reused.
unsafe impl Sync for Interrupt<'_> {}

impl<'a> Interrupt<'a> {
    #[inline]
    pub fn new(hook: &'a dyn Fn() -> bool) -> Self {
        Self { hook, thread: thread_token(), free_polls: FREE_POLLS.into(), due: None.into() }
    }

    /// Whether the hook was due, and asks for the call to stop. A hook that panics asks for that.
    pub fn poll(&self) -> bool {
        if self.thread != thread_token() {
            return false;
        }
        if let Some(left) = self.free_polls.get().checked_sub(1) {
            self.free_polls.set(left);
            return false;
        }
        let (now, due) = (Instant::now(), self.due.get());
        if due.is_some_and(|due| now < due) {
            return false;
        }
        self.due.set(Some(now + INTERRUPT_PERIOD));
        due.is_some() && crate::failure::catch(|| Ok((self.hook)())).unwrap_or(true)
    }
}
