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

use access::*;
pub use command::{Command, Extent, Group, NdRange, Scope, local};
pub use cx::Cx;
pub use device::{Backend, Cache, Device, DeviceBuilder, DeviceInfo};
pub use error::{Error, Fault, Refusal, Result};
pub use event::{Event, Progress, Status};
pub use graph::Graph;
pub use memory::{
    Atomic, AtomicElement, AtomicF32, AtomicF64, HostRead, HostWrite, MemoryStats, Scratch, Usm,
    UsmType,
};
pub use queue::{Priority, Queue, QueueBuilder};
pub use simd::{SimdLevel, baseline_simd};
pub use trace::{Times, Trace};
pub use {bytemuck, fearless_simd, wide};

/// The types by which a command names its memory. Methods of [`Usm`] make them.
pub mod access {
    pub use crate::command::{Each, Item, Local, PerGroup, PerItem, Rows, Tile};
    pub use crate::memory::{Access, Read, Write};
}

/// The operations of reductions and scans.
pub mod combine {
    pub use crate::command::{Combine, Max, Min, Product, Sum};
}

/// Whether a [`Command`] returns an event, or waits and returns its body's result.
pub mod mode {
    pub use crate::command::{Mode, Run, Submit};
}

/// What built-in kernels and devices need and users must not have, such as stale memory.
#[doc(hidden)]
pub mod backend {
    pub use inventory;

    pub use crate::device::accelerator::*;
    pub use crate::failure::guarded;
    pub use crate::memory::Placed;
    pub use crate::memory::backend::*;
    pub use crate::os::partial::{load_partial, store_partial};
    pub use crate::os::uncached::{Uncached, write_uncached};
    pub use crate::queue::admit_together;
}
