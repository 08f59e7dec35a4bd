//! Working memory that is only asked for once it is needed.

use quernel_queue::backend::Recycle;
use quernel_queue::{Cx, Result, Scratch};

use crate::view::Untyped;

#[derive(Default)]
pub struct Buffer(Option<Scratch<u8>>);

impl Buffer {
    /// `len` bytes with stale contents.
    pub fn get(&mut self, cx: &Cx<'_>, len: usize) -> Result<&mut [u8]> {
        let memory = match self.0.take() {
            Some(memory) if memory.len() >= len => memory,
            _ => cx.recycled(len)?,
        };
        Ok(&mut self.0.insert(memory)[..len])
    }

    /// `stored` as `len` bytes of the working type.
    pub fn convert<'a>(
        &'a mut self,
        cx: &Cx<'_>,
        operand: &Untyped<'_>,
        stored: &'a [u8],
        len: usize,
    ) -> Result<&'a [u8]> {
        let Some(convert) = operand.convert else { return Ok(stored) };
        let out = self.get(cx, len)?;
        convert(cx.simd(), stored, out);
        Ok(out)
    }
}
