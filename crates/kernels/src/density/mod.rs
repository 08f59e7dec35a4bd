//! Kernel density estimation.

mod careful;
mod gaussian;

pub use gaussian::{Kde, kde};
