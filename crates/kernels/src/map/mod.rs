//! The map engine: copies, casts and elementwise functions over any strides.
//!
//! A `plan` orders and merges the axes and cuts them into tasks, and tasks into tiles that fit the
//! cache. The `engine` hands each tile's inputs to a body as dense runs: in place where they
//! already are, else gathered by `strided` and converted. All of that moves bytes and is compiled
//! once, so a function costs only its dense loop.

mod engine;
mod plan;
pub(crate) mod strided;

use quernel_queue::{Cx, Result};

use crate::{Element, Layout, Source};

/// Copies `source` to the places of `dest` that `dest_layout` names, and leaves the others alone.
///
/// The layouts have one shape, and `dest_layout` [is distinct](Layout::is_distinct).
#[inline]
pub fn copy<T: Element>(
    cx: &Cx<'_>,
    source: Source<'_, T>,
    dest: &mut [T],
    dest_layout: &Layout,
) -> Result<()> {
    engine::run(cx, &[source.untyped()], None, engine::Dest::new(dest, dest_layout))
}
