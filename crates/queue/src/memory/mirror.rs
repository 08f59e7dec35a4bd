//! An allocation's twin on an accelerator, and which side has the newer bytes.
//!
//! Ranges move on their own, since commands on disjoint slices may run on both sides at once.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::range_map::RangeMap;
use crate::device::accelerator::{Accelerator, Resident};
use crate::{Error, Result, fork};

/// Who has the contents of a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    /// Neither side has been written, so the range reads as zeros.
    Nobody,
    Host,
    Accelerator,
    Both,
}

pub(super) struct Mirror {
    pub accelerator: Arc<dyn Accelerator>,
    bytes: usize,
    generation: u32,
    /// Held across transfers, so that two readers of a range do not both move it.
    state: Mutex<State>,
}

pub(super) struct State {
    resident: Option<Resident>,
    /// Covers the whole allocation.
    holders: RangeMap<Holder>,
}

impl State {
    /// Records a new holder, and joins it with its like on either side.
    pub fn set(&mut self, mut range: Range<usize>, holder: Holder) {
        let around = range.start.saturating_sub(1)..range.end + 1;
        for (span, _) in self.holders.overlapping(around).filter(|found| *found.1 == holder) {
            range = range.start.min(span.start)..range.end.max(span.end);
        }
        self.holders.carve(range.clone(), |_, _| {});
        self.holders.insert(range, holder);
    }

    /// The pieces of `range`, with their holders.
    pub fn pieces(&self, range: &Range<usize>) -> Vec<(Range<usize>, Holder)> {
        let clip = |span: Range<usize>| span.start.max(range.start)..span.end.min(range.end);
        self.holders
            .overlapping(range.clone())
            .map(|(span, holder)| (clip(span), *holder))
            .collect()
    }
}

impl Mirror {
    /// The twin of `bytes` bytes, which are all in `resident` or else zeros.
    pub fn new(
        accelerator: &Arc<dyn Accelerator>,
        bytes: usize,
        resident: Option<Resident>,
    ) -> Self {
        let mut holders = RangeMap::default();
        holders.insert(0..bytes, resident.as_ref().map_or(Holder::Nobody, |_| Holder::Accelerator));
        let state = Mutex::new(State { resident, holders });
        Self { accelerator: accelerator.clone(), bytes, generation: fork::generation(), state }
    }

    pub fn is_on(&self, accelerator: &Arc<dyn Accelerator>) -> bool {
        Arc::ptr_eq(&self.accelerator, accelerator)
    }

    pub fn lock(&self) -> Result<MutexGuard<'_, State>> {
        if self.generation != fork::generation() {
            return Err(Error::Forked);
        }
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The accelerator's buffer, which is allocated on first use.
    pub fn resident(&self, state: &mut State) -> Result<Resident> {
        match &state.resident {
            Some(resident) => Ok(resident.clone()),
            None => Ok(state.resident.insert(self.accelerator.allocate(self.bytes)?).clone()),
        }
    }
}
