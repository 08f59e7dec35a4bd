//! Threads for work that may block. They start when needed and end when idle.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::thread;
use crate::protocol::lock;

/// Host tasks past this many at once wait for a thread.
const MAX_THREADS: usize = 512;

/// How long an idle thread stays.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct HostThreads(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// Threads that are starting or waiting, and so will look at `tasks` before they block.
    free: usize,
    closed: bool,
}

impl HostThreads {
    /// Has `task(input)` run. Gives `input` back if there is no thread and none can be started.
    pub fn spawn<T: Send + 'static>(&self, input: T, task: fn(T)) -> Option<T> {
        let mut state = lock(&self.0.state);
        self.0.call_one(&mut state);
        if state.threads == 0 {
            return Some(input);
        }
        state.tasks.push_back(Box::new(move || task(input)));
        None
    }
}

impl Drop for HostThreads {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.arrived.notify_all();
    }
}

impl Shared {
    /// Gets one thread to look at the tasks. It calls the next in turn, so that a burst of short
    /// tasks does not start a thread each.
    fn call_one(self: &Arc<Self>, state: &mut State) {
        if state.free > 0 {
            self.arrived.notify_one();
        } else if state.threads < MAX_THREADS {
            let shared = self.clone();
            let builder = std::thread::Builder::new().name("quernel-host".into());
            if builder.spawn(move || thread::as_body(|| shared.serve())).is_ok() {
                state.threads += 1;
                state.free += 1;
            }
        }
    }

    fn serve(self: &Arc<Self>) {
        let mut state = lock(&self.state);
        loop {
            let idle = |state: &mut State| state.tasks.is_empty() && !state.closed;
            let woken = self.arrived.wait_timeout_while(state, KEEP_ALIVE, idle);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
            state.free -= 1;
            let Some(task) = state.tasks.pop_front() else {
                state.threads -= 1;
                return;
            };
            if !state.tasks.is_empty() {
                self.call_one(&mut state);
            }
            drop(state);
            task();
            state = lock(&self.state);
            state.free += 1;
        }
    }
}
