//! The ranges that one command names: checking them, and entering them in their ledgers.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pool::Fill;
use super::{Allocation, Tracked};
use crate::failure::{Failure, Outcome};
use crate::scheduler::Node;
use crate::{Error, Result};

/// What a command does with a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    /// Reads and writes.
    Write,
    /// Does not depend on the old contents, so poison does not stop it, and its success clears it.
    Overwrite,
    /// An overwrite by a built-in kernel that writes every byte, which may be given stale memory.
    Produce,
}

/// A range of bytes, never empty, that a command uses.
pub(crate) struct Claim<'a> {
    pub allocation: &'a Arc<Allocation>,
    pub range: Range<usize>,
    intent: Intent,
    /// This command gave the allocation stale memory.
    stale: bool,
    /// The body is given a view of the range.
    pub(super) on_host: bool,
}

impl Claim<'_> {
    #[inline]
    pub fn writes(&self) -> bool {
        self.intent != Intent::Read
    }

    #[inline]
    fn reads(&self) -> bool {
        matches!(self.intent, Intent::Read | Intent::Write)
    }

    /// The failure that spoilt what the command would read.
    #[inline]
    pub fn poison(&self) -> Option<Arc<Failure>> {
        self.reads().then(|| self.allocation.poison(&self.range))?
    }

    /// Sees to it that there is memory behind the range, when the command starts.
    #[inline]
    pub fn materialise(&mut self) -> Result<()> {
        if self.allocation.mirror.is_some() || !self.on_host {
            return self.migrate();
        }
        let whole = self.intent == Intent::Produce && self.range.len() == self.allocation.bytes;
        let fill = if whole { Fill::Stale } else { Fill::Zeros };
        self.stale = self.allocation.materialise(fill)? && whole;
        Ok(())
    }

    #[cold]
    fn migrate(&mut self) -> Result<()> {
        if self.on_host && self.allocation.is_remote() {
            return Err(Error::DeviceMemory);
        }
        self.stale = self.intent == Intent::Produce && self.allocation.mirror.is_some();
        if self.on_host { self.allocation.to_host(&self.range, self.intent) } else { Ok(()) }
    }

    /// Records how the command ended.
    #[inline]
    pub fn settle(&self, outcome: &Outcome) {
        match outcome {
            Ok(()) if !self.reads() => self.allocation.set_poison(&self.range, None),
            Err(failure) if self.writes() => {
                self.allocation.set_poison(&self.range, Some(failure));
                // Poison would not hide the stale bytes from a user's overwrite.
                match self.allocation.mirror {
                    Some(_) if self.stale => self.allocation.forget(&self.range),
                    None if self.stale => self.allocation.dematerialise(),
                    _ => {}
                }
            }
            _ => {}
        }
    }
}

/// Everything that one command names.
#[derive(Default)]
pub struct Claims<'a> {
    pub(crate) list: SmallVec<[Claim<'a>; 4]>,
}

impl<'a> Claims<'a> {
    #[inline]
    pub(crate) fn add(
        &mut self,
        allocation: &'a Arc<Allocation>,
        range: Range<usize>,
        intent: Intent,
    ) {
        let settled = allocation.frozen && intent == Intent::Read && !allocation.is_remote();
        let untracked = range.is_empty() || settled;
        if !untracked {
            self.list.push(Claim { allocation, range, intent, stale: false, on_host: true });
        }
    }

    /// Sorts the claims by address, and refuses those that no command may make.
    #[inline]
    pub(crate) fn validate(&mut self) -> Result<()> {
        if self.list.iter().any(|claim| claim.writes() && claim.allocation.read_only) {
            return Err(Error::ReadOnly);
        }
        if self.list.len() > 1 { self.check_aliasing() } else { Ok(()) }
    }

    fn check_aliasing(&mut self) -> Result<()> {
        self.list.sort_unstable_by_key(|claim| (Arc::as_ptr(claim.allocation), claim.range.start));
        for claims in self.by_allocation() {
            let (mut used_to, mut written_to) = (0, 0);
            for claim in claims {
                if claim.range.start < if claim.writes() { used_to } else { written_to } {
                    return Err(Error::Aliased);
                }
                used_to = used_to.max(claim.range.end);
                written_to = if claim.writes() { claim.range.end } else { written_to };
            }
        }
        Ok(())
    }

    #[inline]
    fn by_allocation(&self) -> impl Iterator<Item = &[Claim<'a>]> {
        self.list.chunk_by(|a, b| Arc::ptr_eq(a.allocation, b.allocation))
    }

    /// Enters validated claims in their ledgers: all of them, or on an error none.
    ///
    /// Every ledger is locked, in address order, before any is changed. One at a time, two
    /// submitters could each come first on one allocation, and form a cycle.
    #[inline]
    pub(crate) fn register(
        &self,
        node: &Arc<Node>,
        tracked: &mut Tracked<Arc<Node>>,
    ) -> Result<()> {
        match &self.list[..] {
            [] => Ok(()),
            [claim] => {
                let mut ledger = claim.allocation.ledger()?;
                ledger.admit(&claim.range, claim.writes())?;
                ledger.hazards.record(&claim.range, claim.writes(), node, tracked);
                Ok(())
            }
            _ => self.register_many(node, tracked),
        }
    }

    fn register_many(&self, node: &Arc<Node>, tracked: &mut Tracked<Arc<Node>>) -> Result<()> {
        let mut locked = SmallVec::<[_; 4]>::new();
        for claims in self.by_allocation() {
            let ledger = claims[0].allocation.ledger()?;
            claims.iter().try_for_each(|claim| ledger.admit(&claim.range, claim.writes()))?;
            locked.push((ledger, claims));
        }
        for (ledger, claims) in &mut locked {
            for claim in *claims {
                ledger.hazards.record(&claim.range, claim.writes(), node, tracked);
            }
        }
        Ok(())
    }
}
