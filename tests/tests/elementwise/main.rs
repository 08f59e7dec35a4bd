//! Copies, casts, elementwise functions and indexing against plain references.

mod copy;
mod layouts;
