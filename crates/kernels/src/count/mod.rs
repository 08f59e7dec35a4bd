//! Counting: bin counts, histograms and bin numbers.
//!
//! ```text
//! values -> Binner -> bin numbers -> Sieve -> Spread -> slots -> a table for each part -> totals
//! ```
//!
//! A `Binner` turns a block of values into bin numbers with vector code: whole numbers are their
//! own, and other values are located among [`Edges`]. One scalar loop for each kind of [`Weights`]
//! then adds them to a private table, and the tables are summed in a fixed order. Where a table
//! would cost more than the count, they are added straight to the result.

mod block;
mod edges;
mod estimates;
mod even;
mod guide;
mod histogram;
mod indices;
mod keys;
mod line;
mod locate;
mod merge;
mod sieve;
mod spread;
mod tally;
mod weights;

pub use block::memory_order;
pub use edges::{Edge, Edges, Precision};
pub use estimates::{Census, Within};
pub use histogram::{Axis, density, digitize};
pub use indices::Indices;
pub(crate) use indices::occurrences;
pub use keys::Keys;
pub use merge::{merge_counts, merge_sums};
pub use weights::{Allocate, Counts, RealWeights, Weights, WholeWeights};

/// The most bins that a result, or one row of it, may have.
pub const MAX_BINS: usize = 1 << 31;
