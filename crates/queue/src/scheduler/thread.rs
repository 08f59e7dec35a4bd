//! Starting workers, and what each thread knows about itself.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::device::Settings;
use crate::{Error, Result, failure, os};

/// As much as a main thread has, since a body runs on either.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// Always set on workers, so it also covers the pieces of a body that rayon moves about.
    static IN_BODY: Cell<bool> = const { Cell::new(false) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static WOKE: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn spawn_pool(
    role: &'static str,
    threads: usize,
    settings: &Settings,
    equip: impl Fn(usize) + Send + Sync + 'static,
) -> Result<ThreadPool> {
    let pinned_to = settings.pinned_to.clone();
    let builder = ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(STACK_BYTES)
        .thread_name(move |index| format!("quernel-{role}-{index}"))
        // Without a handler, a panic in a body's own `rayon::spawn` would abort the process.
        .panic_handler(|payload| drop(failure::panicked(payload)))
        .start_handler(move |index| {
            equip(index);
            IN_BODY.set(true);
            STACK_BASE.set(os::stack_position());
            if let Some(cores) = &pinned_to {
                os::pin(cores[index % cores.len()]);
            }
        });
    Ok(builder.build().map_err(std::io::Error::other)?)
}

/// Whether the calling drain job was started from inside other work, not by an idle worker.
///
/// A flag would miss the pieces of a body that this worker stole, which run none of our code. But
/// an idle worker always starts a drain job at the same depth of its stack, and the first one of
/// the process, with no body yet to be inside, shows what that depth is.
#[inline(always)]
pub(super) fn is_nested() -> bool {
    /// Covers the realigning of a frame. Waiting in a `join` takes several frames more.
    const SLACK: usize = 64;
    static IDLE_DEPTH: AtomicUsize = AtomicUsize::new(usize::MAX - SLACK);
    let depth = STACK_BASE.get().abs_diff(os::stack_position());
    depth > IDLE_DEPTH.fetch_min(depth, Relaxed) + SLACK
}

/// Whether this thread is running a command's body, or a piece of one.
#[inline]
pub(crate) fn in_body() -> bool {
    IN_BODY.get()
}

/// The check that precedes every wait.
#[inline]
pub(crate) fn forbid_in_body() -> Result<()> {
    if in_body() { Err(Error::WaitInCommand) } else { Ok(()) }
}

/// Runs `body`, which must not unwind, with waits forbidden.
#[inline]
pub(crate) fn as_body<R>(body: impl FnOnce() -> R) -> R {
    let outer = IN_BODY.replace(true);
    let result = body();
    IN_BODY.set(outer);
    result
}

/// A number that no other living thread has.
#[inline]
pub(crate) fn thread_token() -> usize {
    IN_BODY.with(|flag| std::ptr::from_ref(flag).addr())
}

/// Notes that this thread has just woken another.
pub(super) fn note_wake() {
    WOKE.set(true);
}

/// Offers the core to a thread that this one woke, which the system may have queued behind it.
pub(super) fn yield_to_woken() {
    if WOKE.take() {
        std::thread::yield_now();
    }
}
