//! Requests at the limits of memory, and of 32-bit counts.

mod capped;
mod huge;
