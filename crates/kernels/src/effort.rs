//! How finely a job is cut for the threads.

/// Shorter work is done before another thread has earned its start.
const LEAST_SHARED: usize = 5_000;
/// The length of a job, in nanoseconds, that is first cut into four.
const QUARTERED: usize = 24_000;

/// The tasks for a job that takes one core about this long.
///
/// Their number and their length grow together, as claims and the wait for the last both cost time.
#[inline]
pub(crate) fn tasks(nanoseconds: usize) -> usize {
    if nanoseconds < LEAST_SHARED { 1 } else { 2 * (nanoseconds / (QUARTERED / 4)).max(1).isqrt() }
}
