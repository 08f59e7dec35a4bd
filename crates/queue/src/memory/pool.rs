//! A device's memory pool. Large blocks are mapped and kept for reuse, since faulting fresh pages
//! in costs far more than filling them; small ones come from the global allocator.

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use crate::protocol::lock;
use crate::{Error, Result, fork, os};

/// The alignment of every block: a cache line, and the widest vector.
pub(crate) const ALIGNMENT: usize = 64;

/// Blocks of this size and over are pooled.
const POOLED_BYTES: usize = 64 << 10;

/// Pooled sizes are rounded up to one of this many steps between two powers of two.
const CLASSES_PER_DOUBLING: usize = 8;

/// Bounds the search for an idle block.
const MAX_IDLE_BLOCKS: usize = 256;

/// What `malloc` gives without taking its slow road for aligned memory.
const HEAP_ALIGNMENT: usize = 16;

/// What a new block must hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fill {
    Zeros,
    /// Anything, including the data of its last user.
    Stale,
}

/// The state of a device's memory pool, which serves allocations of 64 KiB and over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// Bytes in live allocations.
    pub in_use: usize,
    /// The most that `in_use` has been.
    pub peak: usize,
    /// Idle bytes kept for reuse.
    pub cached: usize,
    /// The cap on `in_use` and `cached` together.
    pub limit: usize,
    /// Allocations served from idle memory.
    pub reused: u64,
    /// Allocations served by the system.
    pub fresh: u64,
}

/// Pages from the system.
struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: a mapping owns its pages, which belong to no thread.
unsafe impl Send for Mapping {}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: `start` came from `os::map(bytes)`, and this is its one owner.
        unsafe { os::unmap(self.start, self.bytes) };
    }
}

pub(crate) struct Pool {
    generation: u32,
    memory_limit: usize,
    cache_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Longest idle first.
    idle: VecDeque<Mapping>,
    stats: MemoryStats,
}

impl State {
    /// Takes out the longest idle blocks until at most `bytes` are cached, to unmap outside the lock.
    fn shed(&mut self, bytes: usize) -> Vec<Mapping> {
        let mut shed = Vec::new();
        while (self.stats.cached > bytes || self.idle.len() > MAX_IDLE_BLOCKS)
            && let Some(mapping) = self.idle.pop_front()
        {
            self.stats.cached -= mapping.bytes;
            shed.push(mapping);
        }
        shed
    }

    fn lend(&mut self, bytes: usize) {
        self.stats.in_use += bytes;
        self.stats.peak = self.stats.peak.max(self.stats.in_use);
    }
}

impl Pool {
    pub fn new(memory_limit: usize, cache_limit: usize) -> Arc<Self> {
        let (generation, state) = (fork::generation(), Mutex::default());
        Arc::new(Self { generation, memory_limit, cache_limit, state })
    }

    /// A block of at least `bytes` initialised bytes.
    #[inline(always)]
    pub fn allocate(self: &Arc<Self>, bytes: usize, fill: Fill) -> Result<Block> {
        let block = if bytes < POOLED_BYTES {
            Block::on_heap(bytes, fill)
        } else {
            self.pooled(bytes, fill)
        };
        block.ok_or(Error::OutOfMemory { bytes })
    }

    /// Fails if `bytes` could not be had even from an empty pool.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        let fits = bytes <= self.memory_limit.clamp(POOLED_BYTES - 1, isize::MAX as usize);
        if fits { Ok(()) } else { Err(Error::OutOfMemory { bytes }) }
    }

    fn pooled(self: &Arc<Self>, bytes: usize, fill: Fill) -> Option<Block> {
        self.check_size(bytes).ok()?;
        let class = bytes.next_multiple_of((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING);
        // Rounding up must not refuse what the cap allows.
        let class = class.min(self.memory_limit.max(bytes));
        let mapping = match self.reuse(class) {
            Some(mapping) if fill == Fill::Zeros => {
                // SAFETY: the mapping is ours alone, and holds `class >= bytes` bytes.
                unsafe { mapping.start.write_bytes(0, bytes) };
                mapping
            }
            Some(mapping) => mapping,
            None => self.map(class)?,
        };
        Some(Block {
            start: mapping.start,
            source: Source::Pool(Some(Box::new((mapping, self.clone())))),
        })
    }

    fn reuse(&self, bytes: usize) -> Option<Mapping> {
        let mut state = lock(&self.state);
        let index = state.idle.iter().rposition(|mapping| mapping.bytes == bytes)?;
        state.stats.cached -= bytes;
        state.stats.reused += 1;
        state.lend(bytes);
        state.idle.remove(index)
    }

    fn map(&self, bytes: usize) -> Option<Mapping> {
        let mut state = lock(&self.state);
        let room = self.memory_limit.checked_sub(state.stats.in_use.checked_add(bytes)?)?;
        let shed = state.shed(room);
        // Counted before it is mapped, so that two threads cannot both take the last room.
        state.stats.in_use += bytes;
        drop((state, shed));
        let start = os::map(bytes).or_else(|| {
            self.trim();
            os::map(bytes)
        });
        let mut state = lock(&self.state);
        state.stats.in_use -= bytes;
        let mapping = Mapping { start: start?, bytes };
        state.stats.fresh += 1;
        state.lend(bytes);
        Some(mapping)
    }

    fn recycle(&self, mapping: Mapping) {
        // In a forked child the lock may be held for ever.
        if self.generation != fork::generation() {
            return;
        }
        let mut state = lock(&self.state);
        state.stats.in_use -= mapping.bytes;
        if mapping.bytes <= self.cache_limit {
            state.stats.cached += mapping.bytes;
            state.idle.push_back(mapping);
        }
        let shed = state.shed(self.cache_limit);
        drop((state, shed));
    }

    pub fn trim(&self) {
        let shed = lock(&self.state).shed(0);
        drop(shed);
    }

    pub fn stats(&self) -> MemoryStats {
        MemoryStats { limit: self.memory_limit, ..lock(&self.state).stats }
    }
}

/// Owned, initialised memory, aligned to [`ALIGNMENT`].
pub(crate) struct Block {
    start: NonNull<u8>,
    source: Source,
}

/// Two whole words, since small results are moved about with it.
#[repr(usize)]
enum Source {
    /// An allocation of `size` bytes, of which the first `skipped` come before the block.
    Heap {
        skipped: u32,
        size: u32,
    },
    Pool(Option<Box<(Mapping, Arc<Pool>)>>),
}

// SAFETY: a block owns its memory, which belongs to no thread.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out nothing but its address.
unsafe impl Sync for Block {}

impl Block {
    #[inline(always)]
    fn on_heap(bytes: usize, fill: Fill) -> Option<Self> {
        let size = u32::try_from(bytes + ALIGNMENT).ok()?;
        let layout = Layout::from_size_align(size as usize, HEAP_ALIGNMENT).ok()?;
        // SAFETY: the size is not zero. Aligning skips under `ALIGNMENT` bytes, which leaves `bytes`.
        unsafe {
            let raw = NonNull::new(alloc::alloc(layout))?;
            let skipped = raw.addr().get().wrapping_neg() % ALIGNMENT;
            let start = raw.add(skipped);
            match fill {
                Fill::Zeros => start.write_bytes(0, bytes),
                Fill::Stale => os::initialise_anyhow(start.as_ptr(), bytes),
            }
            Some(Self { start, source: Source::Heap { skipped: skipped as u32, size } })
        }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        match &mut self.source {
            // SAFETY: `on_heap` allocated this address with this layout, and only this frees it.
            Source::Heap { skipped, size } => unsafe {
                let layout = Layout::from_size_align_unchecked(*size as usize, HEAP_ALIGNMENT);
                alloc::dealloc(self.start.as_ptr().sub(*skipped as usize), layout);
            },
            Source::Pool(loan) => give_back(loan.take()),
        }
    }
}

fn give_back(loan: Option<Box<(Mapping, Arc<Pool>)>>) {
    if let Some((mapping, pool)) = loan.map(|loan| *loan) {
        pool.recycle(mapping);
    }
}
