//! Memory: the pool, tracked allocations, and the ways in which commands and the host reach them.

mod access;
mod allocation;
mod atomic;
pub(crate) mod backend;
mod claim;
mod guard;
mod hazards;
mod migrate;
mod mirror;
mod pool;
mod range_map;
mod scratch;
mod usm;

pub use access::{Access, Read, Write};
pub(crate) use access::{Declare, Unplaced, for_each_tuple};
pub(crate) use allocation::Allocation;
pub use atomic::{Atomic, AtomicElement, AtomicF32, AtomicF64};
pub(crate) use claim::{Claim, Claims, Intent};
pub use guard::{HostRead, HostWrite};
pub(crate) use hazards::{Hazards, Tracked, User};
pub use migrate::Placed;
pub use pool::MemoryStats;
pub(crate) use pool::{Fill, Pool};
pub use scratch::Scratch;
pub use usm::{Usm, UsmType};
