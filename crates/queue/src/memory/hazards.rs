//! Who has used which bytes of an allocation, and so must come before whom.
//!
//! Two accesses conflict when their ranges overlap and at least one writes. Each byte remembers its
//! last writer and the readers since. A write may forget those it follows, because a command never
//! ends before its predecessors do, even when it is skipped.

use std::ops::Range;

use smallvec::SmallVec;

use super::range_map::RangeMap;

/// Spent users are first swept out when there are this many ranges.
const FIRST_SWEEP: usize = 32;

/// A handle to a command.
pub(crate) trait User: Clone {
    /// Whether nothing more needs to be ordered after it.
    fn is_spent(&self) -> bool;

    fn is(&self, other: &Self) -> bool;
}

/// The handles that recording brings out. The caller drops them once it holds no lock.
pub(crate) struct Tracked<U> {
    /// What the new command must follow.
    pub earlier: SmallVec<[U; 4]>,
    pub spent: Vec<U>,
}

impl<U> Default for Tracked<U> {
    #[inline]
    fn default() -> Self {
        Self { earlier: SmallVec::new(), spent: Vec::new() }
    }
}

#[derive(Clone)]
struct Users<U> {
    writer: Option<U>,
    readers: SmallVec<[U; 2]>,
}

impl<U: User> Users<U> {
    fn all(&self) -> impl Iterator<Item = &U> {
        self.writer.iter().chain(&self.readers)
    }

    fn into_all(self) -> impl Iterator<Item = U> {
        self.writer.into_iter().chain(self.readers)
    }

    fn are_spent(&self) -> bool {
        self.all().all(U::is_spent)
    }

    #[inline]
    fn add_reader(&mut self, reader: &U, tracked: &mut Tracked<U>) {
        if self.readers.last().is_some_and(|last| last.is(reader)) {
            return;
        }
        match self.writer.take_if(|writer| writer.is_spent()) {
            Some(spent) => tracked.earlier.push(spent),
            None => tracked.earlier.extend(self.writer.clone()),
        }
        if self.readers.len() == self.readers.capacity() {
            self.prune_readers(&mut tracked.spent);
        }
        self.readers.push(reader.clone());
    }

    /// Leaves as much room as there are readers left, so that pruning is amortised.
    fn prune_readers(&mut self, spent: &mut Vec<U>) {
        let mut index = 0;
        while let Some(reader) = self.readers.get(index) {
            if reader.is_spent() {
                spent.push(self.readers.swap_remove(index));
            } else {
                index += 1;
            }
        }
        self.readers.reserve(self.readers.len());
    }
}

/// The users of one allocation.
pub(crate) struct Hazards<U> {
    users: RangeMap<Users<U>>,
    next_sweep: usize,
}

impl<U> Default for Hazards<U> {
    fn default() -> Self {
        Self { users: RangeMap::default(), next_sweep: FIRST_SWEEP }
    }
}

impl<U: User> Hazards<U> {
    /// Records an access to a range that is not empty, and finds those that it conflicts with.
    #[inline]
    pub fn record(
        &mut self,
        range: &Range<usize>,
        writes: bool,
        user: &U,
        tracked: &mut Tracked<U>,
    ) {
        match self.users.exact(range) {
            Some(users) if writes => {
                if let Some(writer) = users.writer.replace(user.clone()) {
                    tracked.earlier.push(writer);
                }
                while let Some(reader) = users.readers.pop() {
                    tracked.earlier.push(reader);
                }
            }
            Some(users) => users.add_reader(user, tracked),
            None => self.record_anew(range.clone(), writes, user, tracked),
        }
    }

    fn record_anew(
        &mut self,
        range: Range<usize>,
        writes: bool,
        user: &U,
        tracked: &mut Tracked<U>,
    ) {
        if self.users.len() >= self.next_sweep {
            tracked.spent.extend(self.users.extract(Users::are_spent).flat_map(Users::into_all));
            self.next_sweep = FIRST_SWEEP.max(2 * self.users.len());
        }
        if writes {
            self.users.carve(range.clone(), |_, users| tracked.earlier.extend(users.into_all()));
            return self
                .users
                .insert(range, Users { writer: Some(user.clone()), readers: SmallVec::new() });
        }
        let mut busy = Vec::new();
        self.users.carve(range.clone(), |span, users| {
            if users.are_spent() {
                tracked.spent.extend(users.into_all())
            } else {
                busy.push((span, users))
            }
        });
        let mut read = |span: Range<usize>, users: Option<Users<U>>| {
            if !span.is_empty() {
                let mut users = users.unwrap_or(Users { writer: None, readers: SmallVec::new() });
                users.add_reader(user, tracked);
                self.users.insert(span, users);
            }
        };
        let mut covered = range.start;
        for (span, users) in busy {
            read(std::mem::replace(&mut covered, span.end)..span.start, None);
            read(span, Some(users));
        }
        read(covered..range.end, None);
    }

    /// The users that an access would have to follow.
    pub fn conflicts(&self, range: Range<usize>, writes: bool) -> impl Iterator<Item = &U> {
        self.users.overlapping(range).flat_map(move |(_, users)| {
            users.writer.iter().chain(if writes { &users.readers[..] } else { &[] })
        })
    }

    /// Every range in use, last first, and whether it is written.
    pub fn ranges(&self) -> impl Iterator<Item = (Range<usize>, bool)> {
        self.users.overlapping(0..usize::MAX).map(|(span, users)| (span, users.writer.is_some()))
    }
}
