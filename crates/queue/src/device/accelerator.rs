//! The seam to hardware with memory of its own.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::{MemoryStats, Result};

/// A buffer in an accelerator's memory. Only the accelerator knows its type.
pub type Resident = Arc<dyn Any + Send + Sync>;

/// What is known of an accelerator before it is started.
#[derive(Clone, Debug)]
pub struct Description {
    /// What the hardware calls itself.
    pub name: String,
    /// How it is driven, which is also a name for it in filters.
    pub interface: &'static str,
    /// Whether it is among [`Device::all`](crate::Device::all), and so may be chosen by default.
    pub listed: bool,
    /// The bytes of its memory, if the driver says.
    pub memory: Option<usize>,
}

/// Hardware with memory of its own. Every transfer has ended when its method returns.
pub trait Accelerator: Any + Send + Sync {
    /// What it is.
    fn description(&self) -> &Description;

    /// A buffer with stale contents.
    fn allocate(&self, bytes: usize) -> Result<Resident>;

    /// Copies from the host to `offset` in a buffer.
    fn write(&self, to: &Resident, offset: usize, from: &[u8]) -> Result<()>;

    /// Copies from `offset` in a buffer to the host.
    fn read(&self, from: &Resident, offset: usize, to: &mut [u8]) -> Result<()>;

    /// Copies between ranges that do not overlap.
    fn copy(
        &self,
        from: &Resident,
        range: Range<usize>,
        to: &Resident,
        offset: usize,
    ) -> Result<()>;

    /// Repeats `pattern` over a range.
    fn fill(&self, to: &Resident, range: Range<usize>, pattern: &[u8]) -> Result<()>;

    /// Whether a transfer would start at once.
    fn is_idle(&self) -> bool;

    /// The state of its memory pool.
    fn memory_stats(&self) -> MemoryStats;

    /// Gives its idle memory back to the driver.
    fn trim(&self);
}

/// Finds accelerators. A crate submits one with [`inventory`], since this crate cannot name it.
pub struct Discovery(pub fn() -> Vec<Arc<dyn Accelerator>>);

inventory::collect!(Discovery);
