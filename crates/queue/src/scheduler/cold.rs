//! Letting the workers sleep through a built-in function's brief loop.
//!
//! A wake-up costs its caller several microseconds, and the worker comes tens of them later. So a
//! thread whose last loop among sleeping workers was brief starts the next one alone, unless that
//! follows so soon that a woken worker would stay for more. This affects latency alone.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::Cx;

/// A loop that takes less than this gains nothing from a worker that is asleep.
const BRIEF: Duration = Duration::from_micros(30);

thread_local! {
    /// When this thread's last cold loop ended, and its number of chunks, if it was brief.
    static LAST_BRIEF: Cell<Option<(Instant, usize)>> = const { Cell::new(None) };
}

/// A loop that began while every worker slept. Dropping it notes how long it took.
pub(super) struct ColdStart {
    began: Instant,
    count: usize,
    looks_brief: bool,
}

impl ColdStart {
    pub fn of(cx: &Cx<'_>, count: usize) -> Option<Self> {
        (cx.may_go_alone && cx.runtime.crew.is_asleep()).then(|| {
            let (began, linger) = (Instant::now(), cx.runtime.settings.linger);
            let is_like = |(ended, chunks)| count <= chunks && began - ended > linger;
            Self { began, count, looks_brief: LAST_BRIEF.get().is_some_and(is_like) }
        })
    }

    /// The time before which no worker should be woken, if any.
    pub fn alone_until(&self) -> Option<Instant> {
        self.looks_brief.then(|| self.began + BRIEF)
    }
}

impl Drop for ColdStart {
    fn drop(&mut self) {
        let ended = Instant::now();
        LAST_BRIEF.set((ended - self.began < BRIEF).then_some((ended, self.count)));
    }
}
