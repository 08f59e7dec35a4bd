//! The scheduler's synchronisation, apart from what it schedules.
//!
//! These files take their atomics and locks from `sync`, so `tests/loom.rs` compiles the very same
//! code against loom's and checks every interleaving.

mod brief;
mod crew;
mod door;
mod lifecycle;
mod wakers;

pub(crate) use brief::{BriefGuard, BriefLock};
pub(crate) use crew::Crew;
pub(crate) use door::Door;
pub(crate) use lifecycle::{Followers, Lifecycle, Phase};
pub(crate) use sync::lock;
pub(crate) use wakers::{Slot, Wakers};

mod sync {
    pub use std::sync::atomic::{AtomicU32, Ordering, fence};
    use std::sync::{Mutex, MutexGuard};
    pub use std::thread;

    pub use super::brief::BriefLock;

    /// Locks, ignoring poison: no update under these locks is left half done by a panic.
    #[inline]
    pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
        mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
