//! What a running body sees of its device: chunked parallel loops, scratch memory, the SIMD level.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use fearless_simd::Level;

use crate::failure::catch;
use crate::memory::Fill;
use crate::protocol::{BriefLock, lock};
use crate::scheduler::{self, Meter, Order, Runtime, Turn};
use crate::{Error, Priority, Result, Scratch, dispatch};

mod interrupt;
mod paced;

pub(crate) use interrupt::{INTERRUPT_PERIOD, Interrupt};

/// Up to this many items are listed first, so that each thread can take those that it took last time.
const FEW_ITEMS: usize = 48;

/// Where a body runs, which decides how it can let more urgent work through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seat {
    /// Outside the pool, so it holds up no worker.
    Guest,
    /// On a worker, with user code on the stack.
    Worker,
    /// On a worker whose stack holds no user locks, so that other commands may run on top.
    Clear,
}

/// The context of a running body.
///
/// Its loops may nest. They check for cancellation and give way to higher priorities between
/// chunks, so keep a chunk under a millisecond. If several chunks fail, the lowest one's error wins.
pub struct Cx<'a> {
    pub(crate) runtime: &'a Arc<Runtime>,
    pub(crate) priority: Priority,
    pub(crate) seat: Seat,
    /// Whether its chunks are known never to wait for each other, so that one thread may run them all.
    pub(crate) may_go_alone: bool,
    pub(crate) cancelled: &'a AtomicBool,
    pub(crate) meter: Option<&'a Meter>,
    pub(crate) interrupt: Option<&'a Interrupt<'a>>,
}

impl Cx<'_> {
    /// Runs `body` on the caller, with no command or event.
    #[inline]
    pub(crate) fn direct<R>(
        runtime: &Arc<Runtime>,
        priority: Priority,
        may_go_alone: bool,
        hook: Option<&dyn Fn() -> bool>,
        body: impl FnOnce(&Cx<'_>) -> Result<R>,
    ) -> Result<R> {
        let seat = if scheduler::in_body() { Seat::Worker } else { Seat::Guest };
        let (cancelled, interrupt) = (&AtomicBool::new(false), hook.map(Interrupt::new));
        let interrupt = interrupt.as_ref();
        catch(|| {
            body(&Cx { runtime, priority, seat, may_go_alone, cancelled, meter: None, interrupt })
        })
    }

    /// This context, for code that holds no user lock between its chunks.
    #[inline]
    pub(crate) fn cleared(&self) -> Self {
        Self { seat: if self.seat == Seat::Guest { Seat::Guest } else { Seat::Clear }, ..*self }
    }

    /// The SIMD level to [`dispatch!`](crate::dispatch) on.
    #[inline]
    pub fn simd(&self) -> Level {
        self.runtime.simd
    }

    /// Runs `body` compiled for the device's SIMD level, as a kernel's own body is.
    ///
    /// Use it inside the closures of loops, this context's or rayon's, which are compiled apart.
    #[inline(always)]
    pub fn vectorize<R>(&self, body: impl FnOnce() -> R) -> R {
        dispatch!(self.simd(), _simd => body())
    }

    /// How many threads may take part in a loop.
    #[inline]
    pub fn threads(&self) -> usize {
        self.runtime.settings.threads
    }

    /// Fails once the command is cancelled, and lets commands of higher priority through.
    ///
    /// The loops do this before each chunk.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.seat != Seat::Guest && self.runtime.has_urgent(self.priority) {
            self.runtime.give_way(self.priority, self.seat);
        }
        self.check_cancelled()
    }

    #[inline]
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        self.poll_interrupt();
        self.check_flag()
    }

    #[inline]
    pub(crate) fn poll_interrupt(&self) {
        if self.interrupt.is_some_and(Interrupt::poll) {
            self.cancelled.store(true, Relaxed);
        }
    }

    /// Runs `body` on each item, in parallel. Each thread that takes part makes one state, and
    /// another if it comes back from work of higher priority.
    ///
    /// A single item runs on the caller.
    #[inline]
    pub fn for_each_with<I, S>(
        &self,
        items: I,
        state: impl Fn() -> Result<S> + Sync,
        body: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: ExactSizeIterator<Item: Send> + Send,
    {
        // The one place that calls `body`, which keeps the build small.
        let drain = |next: &mut dyn FnMut() -> Result<Option<I::Item>>| {
            let mut made = None;
            while let Some(item) = next()? {
                let state = match &mut made {
                    Some(state) => state,
                    None => made.insert(state()?),
                };
                body(state, item)?;
            }
            Ok(())
        };
        let (count, mut items) = (items.len(), items);
        if count <= 1 {
            self.check_flag()?;
            return drain(&mut || Ok(items.next()));
        }
        let stateful = size_of::<S>() > 0;
        if count <= FEW_ITEMS {
            let slots = Vec::from_iter(items.map(|item| BriefLock::new(Some(item))));
            let take = |chunk: Range<usize>| slots[chunk.start].lock().take();
            let work = |turn: &mut Turn<'_>| drain(&mut || Ok(turn.claim(1)?.and_then(take)));
            return scheduler::share(self, slots.len(), Order::BothEnds, stateful, &work);
        }
        let items = Mutex::new(items.enumerate());
        let work = |turn: &mut Turn<'_>| drain(&mut || turn.next(&items));
        scheduler::share(self, count, Order::Forward, stateful, &work)
    }

    /// Runs `body` on each item, in parallel: `cx.for_each(out.chunks_mut(n).enumerate(), ..)`.
    #[inline]
    pub fn for_each<I>(&self, items: I, body: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: ExactSizeIterator<Item: Send> + Send,
    {
        self.for_each_with(items, || Ok(()), |(), item| body(item))
    }

    /// Runs `body` on chunk numbers `0..count`, in parallel and in no set order.
    #[inline]
    pub fn for_chunks(
        &self,
        count: usize,
        body: impl Fn(usize) -> Result<()> + Sync,
    ) -> Result<()> {
        self.for_chunks_dyn(count, &body)
    }

    #[inline]
    fn for_chunks_dyn(
        &self,
        count: usize,
        body: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        match count {
            0 => Ok(()),
            1 => self.check_flag().and_then(|()| body(0)),
            _ => self.share_chunks(count, body),
        }
    }

    fn share_chunks(
        &self,
        count: usize,
        body: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        scheduler::share(self, count, Order::BothEnds, false, &|turn| {
            while let Some(chunk) = turn.claim(1)? {
                body(chunk.start)?;
            }
            Ok(())
        })
    }

    /// As [`for_chunks`](Self::for_chunks), collecting the results in chunk order.
    pub fn map_chunks<R: Send>(
        &self,
        count: usize,
        body: impl Fn(usize) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let body: &(dyn Fn(usize) -> Result<R> + Sync) = &body;
        if count == 1 {
            return self.check_flag().and_then(|()| Ok(vec![body(0)?]));
        }
        let mut slots = Vec::new();
        let bytes = count.saturating_mul(size_of::<R>());
        slots.try_reserve_exact(count).map_err(|_| Error::OutOfMemory { bytes })?;
        slots.resize_with(count, || Mutex::new(None));
        self.for_chunks(count, |chunk| {
            let result = body(chunk)?;
            *lock(&slots[chunk]) = Some(result);
            Ok(())
        })?;
        Ok(slots.into_iter().filter_map(|slot| slot.into_inner().ok().flatten()).collect())
    }

    /// The part of [`check`](Self::check) that is cheap enough for a loop of one chunk.
    #[inline]
    fn check_flag(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Zeroed working memory, aligned to 64 bytes.
    #[inline]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Scratch<T>> {
        Scratch::new(&self.runtime.memory, len, Fill::Zeros)
    }
}

impl crate::backend::Recycle for Cx<'_> {
    #[inline]
    fn recycled<T: Pod>(&self, len: usize) -> Result<Scratch<T>> {
        Scratch::new(&self.runtime.memory, len, Fill::Stale)
    }
}
