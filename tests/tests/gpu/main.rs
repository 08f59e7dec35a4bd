//! The GPU device, against the CPU's references and accuracy contract.

mod memory;
mod runtime;
