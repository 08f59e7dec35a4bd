//! Moving bytes between the host and an accelerator.
//!
//! Every function here is for a range that its caller holds, by a claim or a reservation or as the
//! only owner, and holds for writing if it says that it writes.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::mirror::{Holder, Mirror};
use super::{Allocation, Fill, Intent};
use crate::device::accelerator::{Accelerator, Resident};
use crate::{Error, Result, Usm, UsmType};

/// Where a range lies on an accelerator while a command runs.
#[derive(Clone)]
pub struct Placed {
    /// The buffer.
    pub resident: Resident,
    /// The range's first byte in it.
    pub offset: usize,
    /// The buffer is a copy for this command alone.
    staged: bool,
}

impl Allocation {
    /// # Safety
    ///
    /// The host's memory must exist, and nothing may write `range` of it meanwhile.
    unsafe fn host(&self, range: &Range<usize>) -> &[u8] {
        // SAFETY: the caller's promise. Ranges lie within their allocation.
        unsafe { std::slice::from_raw_parts(self.base().add(range.start), range.len()) }
    }

    /// # Safety
    ///
    /// The host's memory must exist, and nothing may read or write `range` of it meanwhile.
    #[expect(clippy::mut_from_ref)]
    unsafe fn host_mut(&self, range: &Range<usize>) -> &mut [u8] {
        // SAFETY: the caller's promise. Ranges lie within their allocation.
        unsafe { std::slice::from_raw_parts_mut(self.base().add(range.start), range.len()) }
    }

    /// Sees to it that the host has memory for a range, and its contents unless they are to be
    /// produced. If the range is to be written, only the host has it from then on.
    pub(super) fn to_host(&self, range: &Range<usize>, intent: Intent) -> Result<()> {
        let Some(mirror) = &self.mirror else { return self.materialise(Fill::Zeros).map(drop) };
        let mut state = mirror.lock()?;
        self.materialise(Fill::Stale)?;
        for (piece, holder) in state.pieces(range) {
            if intent == Intent::Produce || matches!(holder, Holder::Host | Holder::Both) {
                continue;
            }
            // SAFETY: no view is made of a piece that the host does not hold, and the lock keeps
            // out others who would fetch it.
            let host = unsafe { self.host_mut(&piece) };
            if holder == Holder::Nobody {
                host.fill(0);
                state.set(piece, Holder::Host);
            } else {
                mirror.accelerator.read(&mirror.resident(&mut state)?, piece.start, host)?;
                state.set(piece, Holder::Both);
            }
        }
        if intent != Intent::Read {
            state.set(range.clone(), Holder::Host);
        }
        Ok(())
    }

    /// Makes a range read as zeros, after a failure that may have left stale bytes in it.
    pub(super) fn forget(&self, range: &Range<usize>) {
        if let Some(Ok(mut state)) = self.mirror.as_deref().map(Mirror::lock) {
            state.set(range.clone(), Holder::Nobody);
        }
    }

    /// The mirror, if contents may rest there: the host's untracked viewers would miss them.
    fn resting_mirror(&self) -> Option<&Mirror> {
        self.mirror.as_deref().filter(|_| match self.kind {
            UsmType::Host => false,
            UsmType::Shared => self.viewers.load(SeqCst) == 0,
            UsmType::Device => true,
        })
    }
}

impl Usm<u8> {
    /// The accelerator on which the contents may rest between commands.
    pub(crate) fn home(&self) -> Option<&Arc<dyn Accelerator>> {
        self.allocation.resting_mirror().map(|mirror| &mirror.accelerator)
    }

    /// Brings the range to `accelerator` for a command, which then calls [`placed`](Self::placed).
    pub(crate) fn place(
        &self,
        accelerator: &Arc<dyn Accelerator>,
        intent: Intent,
    ) -> Result<Placed> {
        let (allocation, range) = (&*self.allocation, &self.range);
        let at_home = |mirror: &&Mirror| mirror.is_on(accelerator) && !self.is_empty();
        let Some(mirror) = allocation.resting_mirror().filter(at_home) else {
            if allocation.is_remote() && !self.is_empty() {
                return Err(Error::DeviceMemory);
            }
            let resident = accelerator.allocate(self.len())?;
            if intent != Intent::Produce && !self.is_empty() {
                allocation.to_host(range, Intent::Read)?;
                // SAFETY: the host has the range, and the claim keeps writers out.
                accelerator.write(&resident, 0, unsafe { allocation.host(range) })?;
            }
            return Ok(Placed { resident, offset: 0, staged: true });
        };
        let mut state = mirror.lock()?;
        let resident = mirror.resident(&mut state)?;
        for (piece, holder) in state.pieces(range) {
            match holder {
                Holder::Nobody if intent != Intent::Produce => {
                    accelerator.fill(&resident, piece.clone(), &[0])?;
                    state.set(piece, Holder::Accelerator);
                }
                Holder::Host if intent != Intent::Produce => {
                    // SAFETY: the host holds the piece, and the claim keeps writers out.
                    let host = unsafe { allocation.host(&piece) };
                    accelerator.write(&resident, piece.start, host)?;
                    state.set(piece, Holder::Both);
                }
                _ => {}
            }
        }
        // Device memory has no host views, so its host copy served only to bring it here.
        if self.usm_type() == UsmType::Device
            && self.len() == allocation.bytes
            && allocation.has_memory()
        {
            allocation.dematerialise();
            state.set(range.clone(), Holder::Accelerator);
        }
        Ok(Placed { resident, offset: range.start, staged: false })
    }

    /// Records that a command has written the range where it was placed.
    pub(crate) fn placed(&self, accelerator: &Arc<dyn Accelerator>, at: &Placed) -> Result<()> {
        let (allocation, range) = (&*self.allocation, &self.range);
        if self.is_empty() {
            return Ok(());
        }
        // A viewer may have come while the command ran.
        if let Some(mirror) = allocation.resting_mirror().filter(|_| !at.staged) {
            return mirror.lock().map(|mut state| state.set(range.clone(), Holder::Accelerator));
        }
        self.produce_on_host(|to| accelerator.read(&at.resident, at.offset, to))
    }

    /// Copies the range out from wherever it is, and moves nothing.
    pub(crate) fn load(&self, to: &mut [u8]) -> Result<()> {
        let (allocation, range) = (&*self.allocation, &self.range);
        let Some(mirror) = &allocation.mirror else {
            return self.view_on_host(|from| copied(from, to));
        };
        let mut state = mirror.lock()?;
        for (piece, holder) in state.pieces(range) {
            let to = &mut to[piece.start - range.start..][..piece.len()];
            match holder {
                Holder::Nobody => to.fill(0),
                Holder::Accelerator => {
                    mirror.accelerator.read(&mirror.resident(&mut state)?, piece.start, to)?
                }
                // SAFETY: the host holds the piece, the caller keeps writers out, and the lock
                // keeps the memory.
                _ => to.copy_from_slice(unsafe { allocation.host(&piece) }),
            }
        }
        Ok(())
    }

    /// Writes the range: on its accelerator if `eager` and it has one, and otherwise on the host.
    pub(crate) fn store(&self, from: &[u8], eager: bool) -> Result<()> {
        match self.home().filter(|_| eager && !self.is_empty()) {
            Some(accelerator) => {
                let at = self.place(accelerator, Intent::Produce)?;
                accelerator.write(&at.resident, at.offset, from)?;
                self.placed(accelerator, &at)
            }
            None => self.produce_on_host(|to| copied(from, to)),
        }
    }

    /// Lends the range's contents on the host. It must not be an accelerator's device memory.
    pub(crate) fn view_on_host(&self, read: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        assert!(!self.allocation.is_remote());
        if self.is_empty() {
            return read(&[]);
        }
        self.allocation.to_host(&self.range, Intent::Read)?;
        // SAFETY: the host has the range and keeps it, and the caller keeps writers out.
        read(unsafe { self.allocation.host(&self.range) })
    }

    /// Lets `write` fill the whole range on the host.
    pub(crate) fn produce_on_host(
        &self,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        if self.is_empty() {
            return write(&mut []);
        }
        self.allocation.to_host(&self.range, Intent::Produce)?;
        // SAFETY: the host has memory, and the caller keeps everyone else out.
        write(unsafe { self.allocation.host_mut(&self.range) })
            .inspect_err(|_| self.allocation.forget(&self.range))
    }
}

fn copied(from: &[u8], to: &mut [u8]) -> Result<()> {
    to.copy_from_slice(from);
    Ok(())
}
