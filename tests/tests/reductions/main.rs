//! The reductions, through the public API.

mod accumulator;
mod arguments;
mod hard_cases;
mod properties;
