//! The tasks and threads that wait for one thing.

use std::task::Waker;

/// A waiter's place among [`Wakers`], once it has one.
pub type Slot = Option<u32>;

/// Wakers in reusable slots, so that waits which time out leave nothing behind.
///
/// Dropping a waker runs user code, so displaced ones are handed back, to drop outside the lock.
#[derive(Default)]
pub struct Wakers {
    slots: Vec<Option<Waker>>,
    free: Vec<u32>,
}

impl Wakers {
    /// Puts `waker` in `slot`, or in a new one.
    pub fn set(&mut self, slot: &mut Slot, waker: Waker) -> Option<Waker> {
        let index = *slot.get_or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() as u32 - 1
            })
        });
        self.slots[index as usize].replace(waker)
    }

    /// Frees a slot.
    pub fn remove(&mut self, index: u32) -> Option<Waker> {
        self.free.push(index);
        self.slots[index as usize].take()
    }

    /// Takes every waker out. The slots stay their owners'.
    pub fn take_all(&mut self) -> impl Iterator<Item = Waker> {
        self.slots.iter_mut().filter_map(Option::take)
    }
}
