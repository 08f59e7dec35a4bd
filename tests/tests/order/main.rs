//! Medians and quantiles against a sort.

mod cases;
mod hard;
mod properties;
