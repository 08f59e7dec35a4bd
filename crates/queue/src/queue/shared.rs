//! The part of a queue that its commands hold: their runtime, the limit, and unobserved errors.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use crate::failure::{Failure, Handler, contain};
use crate::protocol::{Slot, Wakers, lock};
use crate::scheduler::Runtime;
use crate::{Error, Priority, QueueBuilder, Result, fork};

/// How many unobserved errors a queue remembers.
const MAX_FAILURES: usize = 64;

thread_local! {
    /// Inside [`admit_together`], whether a command has been given room.
    static ADMITTED: Cell<Option<bool>> = const { Cell::new(None) };
}

/// Runs `submit`, of whose commands a queue's limit can refuse only the first. Otherwise a call of
/// two commands would never fit under a limit of one.
pub fn admit_together<R>(submit: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            ADMITTED.set(None);
        }
    }
    let _outermost = ADMITTED.get().is_none().then(|| {
        ADMITTED.set(Some(false));
        Leave
    });
    submit()
}

/// Aligned so that its reference count, which every submit changes, has a cache line to itself.
#[repr(align(128))]
pub(crate) struct Shared {
    pub runtime: Arc<Runtime>,
    pub priority: Priority,
    pub on_error: Option<Handler>,
    limit: Option<Limit>,
    failures: Mutex<Vec<Arc<Failure>>>,
}

struct Limit {
    commands: usize,
    /// Raised only under the queue's lock, so it never passes `commands`.
    pending: AtomicUsize,
    waiting: Mutex<Wakers>,
}

impl Shared {
    pub(super) fn new(settings: &QueueBuilder) -> Result<Arc<Self>> {
        let limit = |commands| Limit { commands, pending: 0.into(), waiting: Mutex::default() };
        Ok(Arc::new(Self {
            runtime: settings.device.runtime()?.clone(),
            priority: settings.priority,
            on_error: settings.on_error.clone(),
            limit: settings.limit.map(limit),
            failures: Mutex::default(),
        }))
    }

    #[inline]
    pub(super) fn check_room(&self) -> Result<()> {
        let full =
            self.limit.as_ref().is_some_and(|limit| limit.pending.load(SeqCst) >= limit.commands);
        if full && ADMITTED.get() != Some(true) { Err(Error::Busy) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn take_room(&self) {
        if let Some(limit) = &self.limit {
            limit.pending.fetch_add(1, SeqCst);
            ADMITTED.set(ADMITTED.get().and(Some(true)));
        }
    }

    /// Accounts for a command's end, before that is published: its waiter then finds room.
    #[inline]
    pub fn retire(&self, failure: Option<&Arc<Failure>>) {
        if let Some(failure) = failure {
            self.remember(failure);
        }
        if let Some(limit) = &self.limit
            && limit.pending.fetch_sub(1, SeqCst) == limit.commands
        {
            let wakers = Vec::from_iter(lock(&limit.waiting).take_all());
            wakers.into_iter().for_each(|waker| contain(|| waker.wake()));
        }
    }

    /// Ends when there is room for a command.
    pub(super) async fn room(&self) {
        struct Subscription<'a>(&'a Shared, &'a Limit, Slot);

        impl Drop for Subscription<'_> {
            fn drop(&mut self) {
                let slot = self.2.filter(|_| !self.0.is_inherited());
                let waker = slot.and_then(|slot| lock(&self.1.waiting).remove(slot));
                drop(waker);
            }
        }

        let Some(limit) = &self.limit else { return };
        let mut subscription = Subscription(self, limit, None);
        let has_room = || self.is_inherited() || self.check_room().is_ok();
        std::future::poll_fn(|context| {
            if has_room() {
                return Poll::Ready(());
            }
            let waker = context.waker().clone();
            let displaced = lock(&limit.waiting).set(&mut subscription.2, waker);
            drop(displaced);
            // Room made since the first look may have found no waker yet.
            if has_room() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn is_inherited(&self) -> bool {
        self.runtime.generation != fork::generation()
    }

    #[cold]
    fn remember(&self, failure: &Arc<Failure>) {
        let mut failures = lock(&self.failures);
        let observed = Vec::from_iter(failures.extract_if(.., |known| known.is_observed()));
        let known = failures.iter().any(|known| Arc::ptr_eq(known, failure));
        if !known && !failure.is_observed() && failures.len() < MAX_FAILURES {
            failures.push(failure.clone());
        }
        drop((failures, observed));
    }

    /// Takes the oldest error that nobody has observed.
    pub(super) fn next_unobserved(&self) -> Option<Error> {
        loop {
            let oldest = lock(&self.failures).extract_if(.., |_| true).next()?;
            if !oldest.is_observed() {
                return Some(oldest.observe());
            }
        }
    }
}
