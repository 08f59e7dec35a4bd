//! Medians and quantiles against a sort.

mod hard;
mod memory;
mod properties;
