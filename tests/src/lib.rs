//! Slow, plain reference implementations, and what the property tests share.

#![forbid(unsafe_code)]

mod devices;
pub mod distances;
pub mod elementwise;
pub mod exact;
pub mod correlate;
pub mod layouts;
pub mod order;
#[cfg(doctest)]
mod manual;
pub mod reductions;

pub use devices::{config, device_per_level, device_with_threads};
