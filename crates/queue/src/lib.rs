//! SYCL-style devices, queues, events and unified shared memory.
//!
//! A command names the memory that it reads and writes, and its body receives plain slices.
//! Commands that conflict run in the order they were submitted; all others may run at once.
//!
//! ```
//! use quernel_queue::{Queue, Usm};
//!
//! let queue = Queue::global()?;
//! let x = Usm::from_vec(vec![1.0f32, 2.0, 3.0]);
//! let y = queue.zeros::<f32>(3)?;
//! queue.parallel_for(3, (x.read(), y.write()), |i, (x, y)| *y = 2.0 * x[i])?;
//! assert_eq!(*y.host_read()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), quernel_queue::Error>(())
//! ```

mod command;
#[cfg(doctest)]
mod compile_fail;
mod cx;
mod device;
mod error;
mod event;
mod failure;
mod fork;
mod graph;
mod memory;
mod os;
mod protocol;
mod queue;
mod scheduler;
mod simd;
mod trace;

pub use command::{
    Combine, Command, Each, Extent, Group, Item, Local, Max, Min, Mode, NdRange, PerGroup, PerItem,
    Product, Rows, Run, Scope, Submit, Sum, Tile, local,
};
pub use cx::Cx;
pub use device::{Backend, Cache, Device, DeviceBuilder, DeviceInfo};
pub use error::{Error, Fault, Refusal, Result};
pub use event::{Event, Progress, Status};
pub use graph::Graph;
pub use memory::{
    Access, Atomic, AtomicElement, AtomicF32, AtomicF64, HostRead, HostWrite, MemoryStats, Read,
    Scratch, Usm, UsmKind, Write,
};
pub use queue::{Priority, Queue, QueueBuilder};
pub use simd::{SimdLevel, baseline_simd};
pub use trace::{Times, Trace};
pub use {bytemuck, fearless_simd, wide};

/// What built-in kernels and devices need and users must not have, such as stale memory.
#[doc(hidden)]
pub mod backend {
    pub use inventory;

    pub use crate::device::accelerator::*;
    pub use crate::failure::guarded;
    pub use crate::memory::Placed;
    pub use crate::memory::backend::*;
    pub use crate::os::uncached::{Uncached, write_uncached};
    pub use crate::queue::admit_together;
}
