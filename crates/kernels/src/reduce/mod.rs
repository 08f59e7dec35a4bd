//! Reductions along any axes of a strided array.

mod axes;
mod split;

pub use axes::Axes;
pub use split::{Group, Split};
