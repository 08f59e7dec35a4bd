//! Covariance and correlation matrices.
//!
//! One pass sums the products of deviations from a shift that a sample suggests. The sums
//! themselves show whether that shift was near enough to the mean, and whether anything overflowed
//! or underflowed. Only then is the pass made again, with a better shift or a scale.
//!
//! A complex variable is two real ones: all the real parts come first, then the imaginary parts.

mod comoments;
mod deviations;
mod dots;
mod factors;
mod finish;
mod paired;
mod plan;
mod products;
mod squares;
pub mod state;
mod triangle;
mod variables;
mod weights;

pub use comoments::Comoments;
pub use finish::Statistic;
pub use variables::{Samples, Variables};
pub use weights::{Weighing, Weights};
