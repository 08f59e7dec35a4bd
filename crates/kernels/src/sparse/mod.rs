//! Compressed sparse matrices: checking them, and converting between their forms.
//!
//! A [`Pattern`] is the caller's structure, which may be malformed, unsorted or hold duplicates.
//! It is checked each time it is read, since borrowed memory can change between calls. A
//! [`Compressed`] is a private copy in canonical form, which all other code can trust.

mod compressed;
mod dense;
mod pattern;

pub use compressed::{Compressed, Merge, sum};
pub use pattern::{Format, Pattern};
