//! Sharing a loop with idle workers.
//!
//! The owner starts on the chunks at once, and leaves a ticket in the ready queue. Workers that come
//! in time claim chunks from the same cursor. A late one finds the [`Door`] closed, and has touched
//! only the counted [`Fan`], never the owner's stack.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam::utils::CachePadded;

use super::cold::ColdStart;
use super::spin;
use crate::cx::{INTERRUPT_PERIOD, Seat};
use crate::failure::{catch, contain};
use crate::protocol::{Door, lock};
use crate::{Cx, Error, Priority, Result, os};

/// How many tickets a loop keeps in the queue. Each helper renews them, so they fan out as a tree.
const TICKETS: u32 = 2;

/// How many idle fans a thread keeps.
const SPARE_FANS: usize = 8;

/// How much of the stack above a loop is likely to hold the closures that it runs.
const CALLERS_BYTES: usize = 1024;

/// Stands for the time between chunks. An error there gives way to that of any chunk.
const NO_CHUNK: Range<usize> = usize::MAX..usize::MAX;

thread_local! {
    /// Reusing a fan reuses its tickets too, so they cannot pile up while the workers are busy.
    static SPARES: RefCell<Vec<Arc<Fan>>> = const { RefCell::new(Vec::new()) };
}

/// How a loop hands out its chunks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// Some threads from the front and some from the back. With two, each walks through adjacent
    /// memory, and meets the data still in its cache when the loop is run again.
    BothEnds,
    /// Everyone from the front, as an iterator demands.
    Forward,
}

/// What a thread does for a loop: it takes chunks from its turn until there are no more.
type Work<'a> = &'a (dyn Fn(&mut Turn<'_>) -> Result<()> + Sync);

/// Runs `work` on the caller and on any workers that are free, until `count` chunks are done.
///
/// Helpers leave for other commands, but if `stateful`, only for those of higher priority. Of
/// several errors, the lowest chunk's is returned.
pub(crate) fn share(
    cx: &Cx<'_>,
    count: usize,
    order: Order,
    stateful: bool,
    work: Work<'_>,
) -> Result<()> {
    if let Some(meter) = cx.meter {
        meter.total.fetch_add(count as u64, Relaxed);
    }
    let (cursor, error) = (CachePadded::default(), Mutex::new(None));
    let shared = Loop { cx, count, order, stateful, work, cursor, error };
    match count.min(cx.threads()).saturating_sub(1) {
        0 => drop(shared.take_part(Role::Owner(None, None))),
        seats => {
            let (opening, cold) = (Opening::new(&shared, seats as u32), ColdStart::of(cx, count));
            let alone_until = cold.as_ref().and_then(ColdStart::alone_until);
            shared.take_part(Role::Owner(Some(&opening.fan), alone_until));
        }
    }
    let error = shared.error.into_inner().unwrap_or_else(PoisonError::into_inner);
    error.map_or(Ok(()), |(_, error)| Err(error))
}

#[derive(Default)]
struct Cursor {
    /// Chunks handed out from either end. It may overshoot the count.
    taken: AtomicUsize,
    /// Chunks handed out from the front, and from the back.
    ends: [AtomicUsize; 2],
    stopped: AtomicBool,
}

/// A running loop, on its owner's stack.
#[repr(C)]
struct Loop<'a> {
    cursor: CachePadded<Cursor>,
    cx: &'a Cx<'a>,
    count: usize,
    order: Order,
    stateful: bool,
    work: Work<'a>,
    error: Mutex<Option<(usize, Error)>>,
}

impl Loop<'_> {
    /// Works until the chunks run out. A helper may get true: it left early, for other work.
    fn take_part(&self, role: Role<'_>) -> bool {
        let from_back = match role {
            _ if self.order == Order::Forward => false,
            Role::Owner(None, _) => false,
            // A guest is the owner of each of its loops, but workers take turns at that.
            _ if self.cx.seat == Seat::Guest => matches!(role, Role::Helper),
            _ => rayon::current_thread_index().is_some_and(|worker| worker % 2 == 1),
        };
        let mut turn = Turn {
            shared: self,
            role,
            from_back,
            chunk: NO_CHUNK,
            stepped_out: false,
            took_last: false,
        };
        while let Err(error) = catch(|| (self.work)(&mut turn)) {
            self.offer_error(std::mem::replace(&mut turn.chunk, NO_CHUNK).start, error);
            // From the front, every lower chunk has been claimed. From the back, they are still to try.
            if !std::mem::take(&mut turn.from_back) {
                self.cursor.stopped.store(true, Relaxed);
                break;
            }
        }
        turn.stepped_out
    }

    #[cold]
    fn offer_error(&self, chunk: usize, error: Error) {
        let mut loser = Some((chunk, error));
        let mut first = lock(&self.error);
        if first.as_ref().is_none_or(|(lowest, _)| chunk < *lowest) {
            std::mem::swap(&mut *first, &mut loser);
        }
        drop(first);
        contain(|| drop(loser));
    }

    fn remaining(&self) -> usize {
        self.count.saturating_sub(self.cursor.taken.load(Relaxed))
    }
}

#[derive(Clone, Copy)]
enum Role<'a> {
    /// With its fan, if there are seats for helpers, and any time before which it invites none.
    Owner(Option<&'a Arc<Fan>>, Option<Instant>),
    Helper,
}

/// One thread's part in a loop.
pub(crate) struct Turn<'a> {
    shared: &'a Loop<'a>,
    role: Role<'a>,
    from_back: bool,
    /// The chunks being worked on.
    chunk: Range<usize>,
    stepped_out: bool,
    /// Saves a look at the cursor, which is likely in another core's cache.
    took_last: bool,
}

impl Turn<'_> {
    /// Ends the current chunks and claims up to `want` more.
    pub fn claim(&mut self, want: usize) -> Result<Option<Range<usize>>> {
        let Loop { cx, count, cursor, .. } = self.shared;
        if let Some(meter) = cx.meter.filter(|_| !self.chunk.is_empty()) {
            meter.done.fetch_add(self.chunk.len() as u64, Relaxed);
        }
        self.chunk = NO_CHUNK;
        cx.check_cancelled()?;
        if self.took_last {
            return Ok(None);
        }
        if self.make_way() {
            self.stepped_out = true;
            return Ok(None);
        }
        let taken = cursor.taken.fetch_add(want, Relaxed);
        if taken >= *count || cursor.stopped.load(Relaxed) {
            return Ok(None);
        }
        let len = want.min(count - taken);
        self.took_last = taken + len == *count;
        let before = cursor.ends[usize::from(self.from_back)].fetch_add(len, Relaxed);
        let start = if self.from_back { count - len - before } else { before };
        self.chunk = start..start + len;
        Ok(Some(self.chunk.clone()))
    }

    /// Ends the current chunk and takes the next of `items`, in a loop that runs forward.
    #[inline]
    pub fn next<T>(
        &mut self,
        items: &Mutex<impl Iterator<Item = (usize, T)>>,
    ) -> Result<Option<T>> {
        let item = self.claim(1)?.and_then(|_| lock(items).next());
        Ok(item.map(|(index, item)| {
            self.chunk = index..index + 1;
            item
        }))
    }

    /// How many chunks nobody has claimed yet.
    pub fn remaining(&self) -> usize {
        self.shared.remaining()
    }

    /// Lets other work through. True means that this helper must leave for it.
    fn make_way(&self) -> bool {
        let Loop { cx, stateful, .. } = self.shared;
        let urgent = cx.runtime.has_urgent(cx.priority);
        let Role::Owner(fan, alone_until) = self.role else {
            return urgent || (!stateful && cx.runtime.has_jobs(cx.priority.lane() + 1));
        };
        // A helper about to leave is cheaper than the relief thread.
        if urgent && (cx.seat == Seat::Clear || fan.is_none_or(|fan| fan.door.is_empty())) {
            cx.runtime.give_way(cx.priority, cx.seat);
        }
        if let Some(fan) = fan.filter(|_| alone_until.is_none_or(|time| Instant::now() >= time)) {
            fan.invite(self.shared);
        }
        false
    }
}

/// What a ticket points to: the door of whichever loop its thread is running now.
pub(super) struct Fan {
    door: Door,
    /// The `Loop` behind the door, while it is open.
    current: AtomicPtr<()>,
    /// Tickets in the queue.
    queued: AtomicU32,
    /// The runtime and priority of that queue.
    lane: (u64, Priority),
    owner: Thread,
}

impl Fan {
    /// Starts fetching what [`help`](Self::help) writes first.
    pub fn prefetch(&self) {
        os::prefetch::<true>(std::ptr::from_ref(self).cast(), size_of::<Self>() - 1);
    }

    /// Redeems a ticket.
    pub fn help(self: Arc<Self>) {
        // Either the owner sees that this ticket is gone, or we see its door open.
        self.queued.fetch_sub(1, SeqCst);
        // Fetched one by one, as the closures lead to each other, these would be most of the delay.
        let current = self.current.load(Relaxed).cast::<u8>();
        os::prefetch::<true>(current, 0);
        os::prefetch::<false>(
            current.wrapping_add(size_of::<CachePadded<Cursor>>()),
            CALLERS_BYTES,
        );
        if !self.door.enter() {
            return;
        }
        // SAFETY: the owner stored its loop before it opened the door, and its `Opening` keeps the
        // loop alive until we have left. `Loop` is `Sync`.
        let shared = unsafe { &*self.current.load(Relaxed).cast::<Loop<'_>>() };
        self.invite(shared);
        if shared.take_part(Role::Helper) && shared.remaining() > 0 {
            self.queue_ticket(shared.cx);
        }
        if self.door.leave() {
            self.owner.unpark();
        }
    }

    /// Keeps tickets queued and workers coming, while there are seats and chunks for them.
    fn invite(self: &Arc<Self>, shared: &Loop<'_>) {
        let vacancies = self.door.vacancies().min(TICKETS);
        if vacancies == 0 {
            return;
        }
        // One chunk is for the caller.
        let wanted = shared.remaining().saturating_sub(1).min(vacancies as usize) as u32;
        let (cx, runtime) = (shared.cx, shared.cx.runtime);
        for _ in self.queued.load(SeqCst)..wanted {
            self.queue_ticket(cx);
        }
        runtime.pace.rouse();
        // A guest takes up a core of its own.
        let workers = cx.threads() as u32 - u32::from(cx.seat == Seat::Guest);
        while runtime.crew.enlist(wanted.min(self.queued.load(Relaxed)), workers) {
            runtime.spawn_helper();
        }
    }

    fn queue_ticket(self: &Arc<Self>, cx: &Cx<'_>) {
        self.queued.fetch_add(1, Relaxed);
        cx.runtime.lanes[cx.priority.lane()].tickets.push(self.clone());
        // Pairs with the fence of a worker that retires.
        std::sync::atomic::fence(SeqCst);
    }
}

/// An open door. Dropping it, on any path, waits for the helpers inside.
struct Opening<'a> {
    fan: Arc<Fan>,
    shared: &'a Loop<'a>,
}

impl<'a> Opening<'a> {
    fn new(shared: &'a Loop<'a>, seats: u32) -> Self {
        fn assert_sync(_: &impl Sync) {}
        assert_sync(shared);
        let lane = (shared.cx.runtime.id, shared.cx.priority);
        let spare = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            let index = spares.iter().rposition(|fan| fan.lane == lane)?;
            Some(spares.remove(index))
        });
        let fan = spare.ok().flatten().unwrap_or_else(|| {
            let (current, queued) = Default::default();
            Arc::new(Fan { door: Door::new(), current, queued, lane, owner: thread::current() })
        });
        fan.current.store(std::ptr::from_ref(shared).cast_mut().cast(), Relaxed);
        fan.door.open(seats);
        Self { fan, shared }
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        let (door, cx) = (&self.fan.door, self.shared.cx);
        door.close();
        if !spin(cx.runtime.settings.linger, || door.is_empty()) {
            while !door.is_empty() {
                thread::park_timeout(INTERRUPT_PERIOD);
                cx.poll_interrupt();
            }
        }
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() == SPARE_FANS {
                spares.remove(0);
            }
            spares.push(self.fan.clone());
        });
    }
}
