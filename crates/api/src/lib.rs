//! Fast, exact statistics, distances and density on a SYCL-style queue runtime.

#![forbid(unsafe_code)]

pub use quernel_queue::*;
