//! The map engine: copies, casts, elementwise functions and indexing over any strides.
//!
//! The axes are ordered and merged, and cut into tasks, and tasks into tiles that fit the
//! cache. The engine hands each tile's inputs to a body as dense runs: in place where they already
//! are, else gathered and converted. All of that moves bytes and is compiled once, so a function
//! costs only its dense loop.

mod axes;
mod blocked;
mod complex;
mod dense;
mod engine;
mod integer;
mod mask;
mod op;
mod picks;
mod plan;
mod real;
mod shuffled;
mod sized;
pub(crate) mod strided;
mod take;
mod tile;
mod transpose;

pub use engine::Dest;
pub use mask::{Selection, put_where};
pub use op::{Arithmetic, Op, apply, choose, compare_mixed};
pub use picks::{Indices, OutOfBounds, ravel_index};
use quernel_queue::{Cx, Result};
pub use take::{put, take};

use crate::{Element, Layout, Source};

/// Copies `source` to the places of `dest` that `dest_layout` names, and leaves the others alone.
///
/// The source broadcasts to the shape of `dest_layout`, which [is distinct](Layout::is_distinct).
#[inline]
pub fn copy<T: Element>(
    cx: &Cx<'_>,
    source: Source<'_, T>,
    dest: &mut [T],
    dest_layout: &Layout,
) -> Result<()> {
    engine::run(cx, &[source.untyped()], None, Dest::new(dest, dest_layout))
}
