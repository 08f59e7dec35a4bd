//! The GPU device, against the CPU's references and accuracy contract.

mod correlate;
mod counts;
mod covariance;
mod density;
mod distances;
mod elementwise;
mod indexing;
mod memory;
mod neighbours;
mod order;
mod reductions;
mod runtime;
mod sparse;
