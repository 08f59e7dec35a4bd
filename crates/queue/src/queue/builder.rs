//! A queue's settings.

use std::fmt;
use std::sync::Arc;

use crate::failure::Handler;
use crate::{Device, Error, Queue, Trace};

/// How urgent a queue's commands are.
///
/// Workers take the most urgent ready command first, and running kernels give way to a more urgent
/// one between their chunks. A steady stream of urgent work can starve the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// For batches.
    Low,
    /// The default.
    #[default]
    Normal,
    /// For short requests.
    High,
}

impl Priority {
    pub(crate) const LANES: usize = 3;

    /// The index of its ready queues, which is also the number of priorities above it.
    #[inline]
    pub(crate) fn lane(self) -> usize {
        Self::High as usize - self as usize
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
        })
    }
}

/// The settings of a new [`Queue`].
#[derive(Clone)]
#[must_use]
pub struct QueueBuilder {
    pub(super) device: Device,
    pub(super) in_order: bool,
    pub(super) priority: Priority,
    pub(super) limit: Option<usize>,
    pub(super) profiling: bool,
    pub(super) trace: Option<Trace>,
    pub(super) on_error: Option<Handler>,
}

impl QueueBuilder {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            in_order: false,
            priority: Priority::Normal,
            limit: None,
            profiling: false,
            trace: None,
            on_error: None,
        }
    }

    /// Makes each command wait for the one before. It still runs if that one fails.
    pub fn in_order(self, in_order: bool) -> Self {
        Self { in_order, ..self }
    }

    /// Sets the priority of the queue's commands.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Refuses a command with [`Error::Busy`] while this many, at least one, are pending.
    pub fn limit(self, commands: usize) -> Self {
        Self { limit: Some(commands.max(1)), ..self }
    }

    /// Gives events their [`times`](crate::Event::times).
    pub fn profiling(self, profiling: bool) -> Self {
        Self { profiling, ..self }
    }

    /// Records every command in `trace`, which several queues may share.
    pub fn trace(self, trace: &Trace) -> Self {
        Self { trace: Some(trace.clone()), ..self }
    }

    /// Calls `handler`, on any thread, with each error that goes unobserved: when the last event,
    /// memory and queue that could have reported it is gone.
    pub fn on_lost_error(self, handler: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        Self { on_error: Some(Arc::new(handler)), ..self }
    }

    /// Makes the queue. This starts no thread.
    pub fn build(self) -> Queue {
        Queue::with(self, None)
    }
}
