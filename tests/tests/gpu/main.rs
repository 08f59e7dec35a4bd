//! The GPU device, against the CPU's references and accuracy contract.

mod elementwise;
mod memory;
mod reductions;
mod runtime;
