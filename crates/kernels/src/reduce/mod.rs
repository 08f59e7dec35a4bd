//! Reductions along any axes of a strided array.
//!
//! A [`Reduction`] says what is reduced, and its methods are the statistics. Each picks a working
//! type and a small mergeable state, and one engine does the rest: it merges axes, vectorises along
//! or across them, and cuts the work into chunks.

mod accumulate;
mod axes;
mod complex;
mod engine;
mod extended;
mod extremes;
mod line;
mod reduction;
mod split;
mod statistics;
mod stored;
mod sums;
mod variances;

pub use axes::Axes;
pub(crate) use extended::{Extended, two_sum};
pub use extremes::End;
pub(crate) use line::Line;
pub use reduction::Reduction;
pub use split::{Group, Split};
pub use statistics::Moments;
pub use stored::{Results, Storage, Stored, Values};
pub use variances::Variance;
