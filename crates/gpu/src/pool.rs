//! A GPU's buffers, and the idle ones that are kept for reuse.
//!
//! CubeCL's own pool panics when memory runs out, and takes pages of up to a quarter of the card.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use quernel_queue::backend::Resident;
use quernel_queue::{Error, Fault, MemoryStats, Result};

use crate::driver::{Block, Driver};

/// Sizes are rounded up to one of this many steps between two powers of two.
const CLASSES_PER_DOUBLING: usize = 8;

/// Every buffer is a multiple of this, so a vector load of its last elements stays inside it.
const GRAIN_BYTES: usize = 512;

/// Bounds the search for an idle block.
const MAX_IDLE_BLOCKS: usize = 256;

/// The idle memory that is kept, where the driver does not say how much there is in all.
const DEFAULT_CACHE_BYTES: usize = 1 << 30;

pub(crate) struct Pool {
    process: u32,
    cache_limit: usize,
    state: Mutex<State>,
}

struct State {
    /// Oldest first.
    idle: Vec<Block>,
    stats: MemoryStats,
}

/// A block in use. It goes back to the pool when dropped, even with kernels pending on it: they
/// share one stream with its next user.
pub(crate) struct Buffer {
    block: Block,
    pool: Arc<Pool>,
}

thread_local! {
    /// The address of the pool whose card is running a command on this thread, or 0.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
}

impl Buffer {
    /// CubeCL finds a buffer by its number alone, so on another card it would bind a stranger.
    #[track_caller]
    pub fn assert_current(&self) {
        let is_current = CURRENT.get() == Arc::as_ptr(&self.pool).addr();
        assert!(is_current, "a tensor is only for commands on its own GPU");
    }
}

impl Pool {
    /// Runs `body`, which must not unwind, as the only code that may bind this pool's buffers.
    pub fn as_current<R>(&self, body: impl FnOnce() -> R) -> R {
        let outer = CURRENT.replace(std::ptr::from_ref(self).addr());
        let result = body();
        CURRENT.set(outer);
        result
    }

    pub fn new(memory: Option<usize>, limit: Option<usize>) -> Arc<Self> {
        let mut stats = MemoryStats::default();
        stats.limit = limit.or(memory).unwrap_or(usize::MAX);
        Arc::new(Self {
            process: std::process::id(),
            cache_limit: memory.map_or(DEFAULT_CACHE_BYTES, |memory| memory / 8),
            state: Mutex::new(State { idle: Vec::new(), stats }),
        })
    }

    /// Neither driver survives a fork.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() { Ok(()) } else { Err(Error::Forked) }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn stats(&self) -> MemoryStats {
        self.check_process().map(|()| self.lock().stats).unwrap_or_default()
    }

    /// An idle buffer of at least `bytes`, if there is one of that class.
    pub fn reuse(self: &Arc<Self>, bytes: usize) -> Option<Arc<Buffer>> {
        let (class, mut state) = (class_of(bytes), self.lock());
        let found = state.idle.iter().rposition(|block| (bytes..=class).contains(&block.bytes))?;
        let block = state.idle.remove(found);
        state.stats.cached -= block.bytes;
        state.stats.reused += 1;
        Some(self.lend(&mut state, block))
    }

    /// A buffer of at least `bytes`, with stale contents.
    pub fn take(self: &Arc<Self>, driver: &Driver, bytes: usize) -> Result<Arc<Buffer>> {
        let largest = driver.abilities.max_buffer;
        if bytes > largest {
            let cause =
                format!("it takes {bytes} bytes, and this GPU's largest buffer is {largest}");
            return Err(Fault::Shape.of("array", cause));
        }
        if let Some(buffer) = self.reuse(bytes) {
            return Ok(buffer);
        }
        let class = class_of(bytes).min(largest);
        let fits = || {
            let MemoryStats { in_use, cached, limit, .. } = self.lock().stats;
            in_use + cached + class <= limit && driver.has_room(class)
        };
        if !fits() {
            self.trim(driver, 0)?;
            if !fits() {
                return Err(Error::OutOfMemory { bytes });
            }
        }
        let block = driver.allocate(class).ok_or(Error::OutOfMemory { bytes })?;
        let mut state = self.lock();
        state.stats.fresh += 1;
        Ok(self.lend(&mut state, block))
    }

    fn lend(self: &Arc<Self>, state: &mut State, block: Block) -> Arc<Buffer> {
        state.stats.in_use += block.bytes;
        state.stats.peak = state.stats.peak.max(state.stats.in_use);
        Arc::new(Buffer { block, pool: self.clone() })
    }

    /// Brings the idle memory back within its cap.
    pub fn tidy(&self, driver: &Driver) -> Result<()> {
        self.trim(driver, self.cache_limit)
    }

    /// Frees the oldest idle blocks until at most `keep` bytes are left.
    pub fn trim(&self, driver: &Driver, keep: usize) -> Result<()> {
        let mut state = self.lock();
        let before = state.idle.len();
        while state.stats.cached > keep || state.idle.len() > MAX_IDLE_BLOCKS {
            state.stats.cached -= state.idle.remove(0).bytes;
        }
        let freed = state.idle.len() < before;
        drop(state);
        if freed { driver.release_unused() } else { Ok(()) }
    }
}

fn class_of(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2()) / CLASSES_PER_DOUBLING;
    bytes.max(1).next_multiple_of(step.max(GRAIN_BYTES))
}

impl Buffer {
    pub fn of(resident: &Resident) -> Arc<Self> {
        resident.clone().downcast().expect("a card is given only buffers that it made")
    }

    pub fn block(&self) -> &Block {
        &self.block
    }

    pub fn handle(&self) -> &cubecl::server::Handle {
        &self.block.handle
    }

    pub fn bytes(&self) -> usize {
        self.block.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.pool.check_process().is_ok() {
            let mut state = self.pool.lock();
            state.stats.in_use -= self.block.bytes;
            state.stats.cached += self.block.bytes;
            state.idle.push(self.block.clone());
        }
    }
}
