//! Complex and integer inputs, as several real ones.

use bytemuck::Pod;
use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use super::series::{BLOCK, STRETCH};
use crate::simd::Float;
use crate::{Element, Layout, Source, View};

/// One real number made of each element of an input.
pub struct Plane<W> {
    data: Scratch<W>,
    layout: Layout,
}

impl<W: Float> Plane<W> {
    pub fn new<T: Element>(
        cx: &Cx<'_>,
        source: Source<'_, T>,
        part: impl Fn(T) -> W + Sync,
    ) -> Result<Self> {
        let layout = Layout::row_major(&[source.layout().len()])?;
        let mut data = cx.recycled(layout.len())?;
        update(cx, &mut data, &|first, parts| {
            let mut buffer = [T::default(); BLOCK];
            for (start, parts) in (first..).step_by(BLOCK).zip(parts.chunks_mut(BLOCK)) {
                let block = source.flat(cx.simd(), start..start + parts.len(), &mut buffer);
                parts.iter_mut().zip(block).for_each(|(to, &from)| *to = part(from));
            }
            Ok(())
        })?;
        Ok(Self { data, layout })
    }

    pub fn source(&self) -> Source<'_, W> {
        Source::new(View { data: &self.data, layout: &self.layout })
    }
}

/// Runs `body` on each stretch of `values` and the index of its first, in parallel.
pub fn update<T: Pod + Send>(
    cx: &Cx<'_>,
    values: &mut [T],
    body: &(dyn Fn(usize, &mut [T]) -> Result<()> + Sync),
) -> Result<()> {
    let stretches = values.chunks_mut(STRETCH).enumerate();
    cx.for_each(stretches, |(stretch, values)| body(stretch * STRETCH, values))
}
