//! Queues, and the caller's own code as a command.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use quernel::{Error, Event, Priority, Queue};

use crate::codes::{Coded, QuernelPriority};
use crate::device::QuernelDevice;
use crate::event::{QuernelEvent, submit_after};
use crate::pointer::{Handle, borrow, create, null, release};
use crate::status::{QuernelStatus, guard};

/// Takes commands for a device. Those that conflict over an array run in the order of submission.
pub struct QuernelQueue(pub(crate) Queue);

impl Handle for QuernelQueue {}

/// The settings of a queue. All zeros are the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct QuernelQueueOptions {
    /// Whether each command waits for the one before.
    pub in_order: bool,
    /// How urgent the commands are.
    pub priority: QuernelPriority,
    /// How many may be pending before one is refused with `QUERNEL_STATUS_BUSY`. 0 is no limit.
    pub limit: usize,
}

/// A new queue, which starts no thread. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_queue_new(
    device: *const QuernelDevice,
    options: Option<&QuernelQueueOptions>,
    queue: Option<&mut MaybeUninit<*mut QuernelQueue>>,
) -> QuernelStatus {
    create("queue", queue, || {
        // SAFETY: the caller's promise.
        let device = &unsafe { borrow("device", device) }?.device;
        let QuernelQueueOptions { in_order, priority, limit } =
            options.copied().unwrap_or_default();
        let priority = Priority::from_code("priority", priority)?;
        let builder = Queue::builder(device).in_order(in_order).priority(priority);
        Ok(QuernelQueue(if limit == 0 { builder } else { builder.limit(limit) }.build()))
    })
}

/// Waits for every command submitted so far, and reports the oldest failure that nobody has seen.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_queue_wait(queue: *const QuernelQueue) -> QuernelStatus {
    // SAFETY: the caller's promise.
    guard(|| unsafe { borrow("queue", queue) }?.0.wait())
}

/// The body of a host task. Any result but 0 fails it.
pub type QuernelTask = Option<unsafe extern "C" fn(context: *mut c_void) -> c_int>;

/// The pointer that a callback is given, on a thread of the library's.
pub(crate) struct Context(pub *mut c_void);

impl Context {
    /// A closure that named the field would capture it alone, and not be `Send`.
    pub fn pointer(&self) -> *mut c_void {
        self.0
    }
}

// SAFETY: the functions that take a callback say that any thread may run it.
unsafe impl Send for Context {}
// SAFETY: nothing is read through it here.
unsafe impl Sync for Context {}

/// Submits `task(context)`, to run on another thread once `depends` have all succeeded.
///
/// It may block and submit, but must not throw, and its waits are refused. It never runs if it is
/// cancelled or one of `depends` fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_queue_host_task(
    queue: *const QuernelQueue,
    task: QuernelTask,
    context: *mut c_void,
    depends: *const *mut QuernelEvent,
    depend_count: usize,
    event: *mut *mut QuernelEvent,
) -> QuernelStatus {
    let submit = |depends: &[Event]| {
        // SAFETY: the caller's promise.
        let queue = &unsafe { borrow("queue", queue) }?.0;
        let (task, context) = (task.ok_or_else(|| null("task"))?, Context(context));
        let event = queue.command().after(depends).host_task((), move |_, ()| {
            // SAFETY: the caller's promise.
            match unsafe { task(context.pointer()) } {
                0 => Ok(()),
                code => Err(Error::custom(format!("a host task returned {code}"))),
            }
        });
        event.map(QuernelEvent::Task)
    };
    // SAFETY: the caller's promise.
    unsafe { submit_after(depends, depend_count, event, submit) }
}

/// Releases a handle, which may be NULL. The queue's commands go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn quernel_queue_release(queue: *mut QuernelQueue) -> QuernelStatus {
    // SAFETY: the caller's promise.
    unsafe { release("queue", queue) }
}
