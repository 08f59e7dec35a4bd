//! Slow, plain reference implementations, and what the property tests share.

#![forbid(unsafe_code)]

pub mod correlate;
pub mod counts;
pub mod covariance;
pub mod density;
mod devices;
pub mod distances;
pub mod elementwise;
pub mod exact;
pub mod layouts;
#[cfg(doctest)]
mod manual;
pub mod order;
pub mod reductions;

pub use devices::{config, device_per_level, device_with_threads, gpu};
