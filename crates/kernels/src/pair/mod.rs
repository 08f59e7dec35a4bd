//! The pair engine: one value for every pair of a row of `x` and a row of `y`.
//!
//! ```text
//! Table x --- rows ------------------+
//!                                    +--> Kernel (a Step on a register tile) --> sink
//! Table y --- Panels, or rows -------+
//!             \______ Sweep: tasks, blocks and pieces, cut by shape alone ______/
//! ```
//!
//! A [`Table`] reads any strided input, and may [`Prepare`] each row on the way. A [`Sweep`] cuts
//! the pairs into [`Task`]s and walks each a [`Piece`] at a time. A [`Kernel`] computes a piece,
//! straight into the result ([`store`]) or into a [`Tile`] that a sink reduces while it is in cache.
//! Only kernels are compiled for each step and SIMD level; the rest reaches them through `dyn`.

mod along;
mod kernel;
mod panels;
pub mod steps;
pub mod store;
mod sweep;
mod table;
mod tile;
mod transpose;
mod tree;

pub(crate) use kernel::store_lanes;
pub use kernel::{Block, Kernel, Step, Tiled};
pub use panels::{GROUP, Packed, Panels};
pub(crate) use panels::{MAX_LANES, vectors};
pub(crate) use sweep::NANOSECOND;
pub use sweep::{Compute, Grid, Piece, Sweep, Task, Tile, Worker};
pub use table::{Prepare, Rows, Table, shape_of};
pub use tile::STRIP;
pub(crate) use tree::ordered;
pub use tree::{Node, Tree};
