//! Events, and the results that they lead to.

use std::mem::MaybeUninit;
use std::time::Duration;

use quernel::{Event, Fault, Result, Status, Submitted};

use crate::array::QuernelArray;
use crate::pointer::{Handle, borrow, create, give, list, release};
use crate::status::{QuernelStatus, guard};

/// A submitted command. It keeps the command's results alive.
pub enum QuernelEvent {
    Call(Submitted),
    Task(Event),
}

impl Handle for QuernelEvent {}

impl QuernelEvent {
    fn event(&self) -> &Event {
        match self {
            Self::Call(submitted) => submitted.event(),
            Self::Task(event) => event,
        }
    }

    fn result_count(&self) -> usize {
        match self {
            Self::Call(submitted) => submitted.count(),
            Self::Task(_) => 0,
        }
    }
}

/// The body of a function that submits a command after a dependency vector.
///
/// # Safety
///
/// `depends` is null, or points to `count` pointers that are each null or a live handle. `event` is
/// null or writable, and may point into that vector.
pub(crate) unsafe fn submit_after(
    depends: *const *mut QuernelEvent,
    count: usize,
    event: *mut *mut QuernelEvent,
    submit: impl FnOnce(&[Event]) -> Result<QuernelEvent>,
) -> QuernelStatus {
    // SAFETY: the caller's promise. The vector has been read before `event` is borrowed.
    let (depends, place) = unsafe {
        let cloned = |&handle: &*mut QuernelEvent| Ok(borrow("depends", handle)?.event().clone());
        let depends: Result<Vec<_>> =
            list("depends", depends, count).and_then(|all| all.iter().map(cloned).collect());
        (depends, event.cast::<MaybeUninit<*mut QuernelEvent>>().as_mut())
    };
    create("event", place, || submit(&depends?))
}

/// How far a command has come.
#[repr(C)]
pub enum QuernelEventStatus {
    /// It waits for an earlier command.
    Waiting = 0,
    /// It waits for a thread.
    Ready = 1,
    /// It has started.
    Running = 2,
    /// It succeeded.
    Complete = 3,
    /// It failed, was cancelled, or was skipped because something that it needs failed.
    Failed = 4,
}

/// How far the command has come. This never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_status(
    event: *const QuernelEvent,
    status: Option<&mut MaybeUninit<QuernelEventStatus>>,
) -> QuernelStatus {
    give("status", status, || {
        // SAFETY: the caller's promise.
        Ok(match unsafe { borrow("event", event) }?.event().status() {
            Status::Waiting => QuernelEventStatus::Waiting,
            Status::Ready => QuernelEventStatus::Ready,
            Status::Running => QuernelEventStatus::Running,
            Status::Complete => QuernelEventStatus::Complete,
            Status::Failed => QuernelEventStatus::Failed,
        })
    })
}

/// Waits for the command to end, and reports why if it failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_wait(event: *const QuernelEvent) -> QuernelStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { borrow("event", event) }?.event().wait())
}

/// As `quernel_event_wait`, for at most `seconds`. `complete` is false if the time ran out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_wait_for(
    event: *const QuernelEvent,
    seconds: f64,
    complete: Option<&mut MaybeUninit<bool>>,
) -> QuernelStatus {
    give("complete", complete, || {
        // SAFETY: the caller's promise.
        let event = unsafe { borrow("event", event) }?.event();
        if seconds < 0.0 || seconds.is_nan() {
            return Err(Fault::Value.of("seconds", format!("{seconds} is not a length of time")));
        }
        event.wait_timeout(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    })
}

/// Asks the command to stop: it is skipped if it has not started, or else ends at its next chunk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_cancel(event: *const QuernelEvent) -> QuernelStatus {
    guard(|| {
        // SAFETY: the caller's promise.
        match unsafe { borrow("event", event) }? {
            QuernelEvent::Call(submitted) => _ = submitted.cancel(),
            QuernelEvent::Task(event) => event.cancel(),
        }
        Ok(())
    })
}

/// The number of the command's results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_result_count(
    event: *const QuernelEvent,
    count: Option<&mut MaybeUninit<usize>>,
) -> QuernelStatus {
    // SAFETY: the caller's promise.
    give("count", count, || Ok(unsafe { borrow("event", event) }?.result_count()))
}

/// A new handle to one of the command's results, which other calls can take at once.
///
/// This waits only if the shape of a result depends on the values, as that of `bincount` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_result(
    event: *const QuernelEvent,
    index: usize,
    array: Option<&mut MaybeUninit<*mut QuernelArray>>,
) -> QuernelStatus {
    create("array", array, || {
        // SAFETY: the caller's promise.
        let event = unsafe { borrow("event", event) }?;
        let count = event.result_count();
        match event {
            QuernelEvent::Call(submitted) if index < count => {
                Ok(QuernelArray(submitted.results()?.swap_remove(index)))
            }
            _ => Err(Fault::OutOfRange.of("index", format!("is {index}, of {count} results"))),
        }
    })
}

/// Releases a handle, which may be NULL. The command goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_event_release(event: *mut QuernelEvent) -> QuernelStatus {
    // SAFETY: the caller's promise.
    unsafe { release("event", event) }
}
