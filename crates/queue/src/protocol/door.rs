//! The way into a parallel loop that lives on its owner's stack.
//!
//! Helpers may touch the loop only between `enter` and `leave`. The owner closes the door and waits
//! until it is empty, so it waits for those who came and never for those who were merely invited.

use super::sync::AtomicU32;
use super::sync::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};

const INSIDE: u32 = 1;
const SEAT: u32 = 1 << 16;

/// A count of seats, zero while closed, and of the helpers inside.
pub struct Door(AtomicU32);

impl Door {
    /// A closed door.
    pub fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Opens a closed, empty door to under 65,536 helpers, publishing the owner's earlier writes.
    pub fn open(&self, seats: u32) {
        self.0.swap(seats * SEAT, SeqCst);
    }

    /// Takes a seat, if the door is open and one is free.
    pub fn enter(&self) -> bool {
        let sit = |state| (state % SEAT < state / SEAT).then_some(state + INSIDE);
        self.0.fetch_update(SeqCst, SeqCst, sit).is_ok()
    }

    /// Gives the seat up. If true, the owner may be parked and the caller must wake it.
    pub fn leave(&self) -> bool {
        self.0.fetch_sub(INSIDE, AcqRel) == INSIDE
    }

    /// Admits nobody else.
    pub fn close(&self) {
        self.0.fetch_and(SEAT - 1, AcqRel);
    }

    /// Whether nobody is inside. The writes of those who left are then visible.
    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire).is_multiple_of(SEAT)
    }

    /// How many more helpers could enter.
    pub fn vacancies(&self) -> u32 {
        let state = self.0.load(Relaxed);
        (state / SEAT).saturating_sub(state % SEAT)
    }
}
