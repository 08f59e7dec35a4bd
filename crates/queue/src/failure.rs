//! The root cause that failed commands and poisoned memory share, and the catching of panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{Error, Result};

/// Hears of an error that nobody observed.
pub(crate) type Handler = Arc<dyn Fn(&Error) + Send + Sync>;

/// How a command ended.
pub(crate) type Outcome = Result<(), Arc<Failure>>;

/// An error, and whether it has reached the program by any road.
///
/// Dropping one may run user code, so it is never done under a lock.
pub(crate) struct Failure {
    error: Error,
    observed: AtomicBool,
    handler: Option<Handler>,
}

impl Failure {
    #[cold]
    pub fn new(error: Error, handler: Option<Handler>) -> Arc<Self> {
        // Whoever cancels a command knows of it already.
        let observed = AtomicBool::new(matches!(error, Error::Cancelled));
        Arc::new(Self { error, observed, handler })
    }

    /// The error, on its way to the program.
    pub fn observe(&self) -> Error {
        self.observed.store(true, Relaxed);
        self.error.clone()
    }

    pub fn is_observed(&self) -> bool {
        self.observed.load(Relaxed)
    }

    pub fn message(&self) -> String {
        catch(|| Ok(self.error.to_string())).unwrap_or_default()
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        let error = std::mem::replace(&mut self.error, Error::Cancelled);
        let (handler, is_lost) = (self.handler.take(), !self.is_observed());
        // Both are dropped in there too, since their destructors are the user's.
        contain(move || handler.filter(|_| is_lost).into_iter().for_each(|hear| hear(&error)));
    }
}

/// Runs `body`, turning a panic into an error.
#[inline]
pub(crate) fn catch<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panicked(payload)))
}

/// Runs part of a command on a thread that is not the runtime's, where it may not wait or unwind.
pub fn guarded<R>(body: impl FnOnce() -> Result<R>) -> Result<R> {
    crate::scheduler::as_body(|| catch(body))
}

/// Runs user code whose panic has nobody to go to, such as a waker. The panic hook still reports it.
#[inline]
pub(crate) fn contain(body: impl FnOnce()) {
    let _ = catch(|| {
        body();
        Ok(())
    });
}

#[cold]
pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let message = payload.downcast_ref::<&str>().copied();
    let message = message.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    let error = Error::Panicked(message.unwrap_or("a value that is not text").to_owned().into());
    // A payload's own destructor may panic too, and so on for ever: the third is leaked.
    let discard = |payload| catch_unwind(AssertUnwindSafe(|| drop(payload)));
    std::mem::forget(discard(payload).or_else(discard));
    error
}
