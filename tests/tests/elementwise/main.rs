//! Copies, casts, elementwise functions and indexing against plain references.

mod accuracy;
mod copy;
mod functions;
mod indexing;
