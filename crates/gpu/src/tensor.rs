//! A strided view of a GPU's buffer.

#![allow(unsafe_code)]

use std::sync::Arc;

use cubecl::prelude::{ArrayArg, Runtime};
use quernel_kernels::Layout;
use quernel_queue::backend::{Placed, Resident};
use quernel_queue::{Fault, Result};

use crate::Item;
use crate::pool::Buffer;

/// Elements in a GPU's buffer. Clones share the buffer.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) buffer: Arc<Buffer>,
    item: Item,
    layout: Layout,
}

impl Tensor {
    /// Kernels count positions in 32 bits. The margin lets a loop step past the end without wrapping.
    pub const MAX_POSITIONS: usize = u32::MAX as usize - (1 << 26);

    pub(crate) fn check_positions(reach: usize) -> Result<()> {
        if reach > Self::MAX_POSITIONS {
            let limit = Self::MAX_POSITIONS;
            let cause = format!("it reaches {reach} elements, and a GPU takes at most {limit}");
            return Err(Fault::Shape.of("array", cause));
        }
        Ok(())
    }

    pub(crate) fn new(buffer: Arc<Buffer>, item: Item, layout: Layout) -> Result<Self> {
        Self::check_positions(layout.span().end.max(layout.len()))?;
        assert!(layout.is_empty() || layout.span().end * item.size() <= buffer.bytes());
        Ok(Self { buffer, item, layout })
    }

    /// A command's memory, whose `layout` counts from the start of its range.
    #[doc(hidden)]
    pub fn placed(at: &Placed, item: Item, layout: &Layout) -> Result<Self> {
        let offset = at.offset / item.size() + layout.offset();
        let layout = Layout::new(layout.shape(), layout.strides(), offset)?;
        Self::new(Buffer::of(&at.resident), item, layout)
    }

    /// The buffer, for the runtime to track.
    #[doc(hidden)]
    pub fn resident(&self) -> Resident {
        self.buffer.clone()
    }

    /// The element type.
    pub fn item(&self) -> Item {
        self.item
    }

    /// Where the elements lie. Its offset counts from the start of the buffer.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The position of the element at index 0.
    pub fn offset(&self) -> usize {
        self.layout.offset()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// The same buffer under another layout, which lies within it.
    pub fn with_layout(&self, layout: Layout) -> Result<Self> {
        Self::new(self.buffer.clone(), self.item, layout)
    }

    /// The whole buffer as a kernel's array argument, in which the elements lie as
    /// [`layout`](Self::layout) says. The kernel must not rely on the array's length.
    ///
    /// # Panics
    ///
    /// Outside the body of a command on the tensor's GPU.
    pub fn arg<R: Runtime>(&self) -> ArrayArg<R> {
        self.buffer.assert_current();
        // SAFETY: the buffer is this card's, and holds this many. That is all that CubeCL asks for
        // its own safe launches, which bound each indexing of the array by the buffer's size.
        unsafe {
            ArrayArg::from_raw_parts(
                self.buffer.handle().clone(),
                self.buffer.bytes() / self.item.size(),
            )
        }
    }
}
