//! `cov`, `corrcoef` and the accumulator against exact arithmetic.

mod hard_cases;
mod properties;
