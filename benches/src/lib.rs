//! What the Rust programs of `benches/run` share: the job that it sends, and the way to time it.

#![forbid(unsafe_code)]

mod job;
mod timing;

pub use job::{Csr, Dense, Job, Outcome};
pub use timing::median_seconds;
