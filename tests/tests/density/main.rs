//! Density estimates against a plain log-sum-exp.

mod cases;
mod hard_cases;
mod properties;
mod samples;
