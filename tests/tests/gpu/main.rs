//! The GPU device, against the CPU's references and accuracy contract.

mod correlate;
mod counts;
mod elementwise;
mod indexing;
mod memory;
mod order;
mod reductions;
mod runtime;
