//! The N-d array over tracked memory.

mod create;
mod read;
mod shape;

pub use create::Placement;
use quernel_kernels::Layout;
pub use read::HostView;

use crate::dtype::with_dtype;
use crate::host_array::{check_dense, check_memory};
use crate::{DType, Event, Fault, Queue, Result, Scalar, Usm, UsmType};

/// An N-d array with a run-time element type and any strides, in memory that queues track.
///
/// Clones and views share the memory. Calls on an array run on its queue unless told otherwise.
#[derive(Clone)]
pub struct Array {
    /// Exactly the layout's span, so that a command claims no more than it can touch.
    memory: Usm<u8>,
    dtype: DType,
    layout: Layout,
    queue: Queue,
}

impl Array {
    /// Views tracked bytes as elements of `dtype` under `layout`, with no copy.
    pub fn from_bytes(
        queue: &Queue,
        memory: &Usm<u8>,
        dtype: DType,
        layout: &Layout,
    ) -> Result<Self> {
        check_memory(memory.as_ptr().addr(), memory.len(), dtype, layout)?;
        let span = layout.span();
        let memory = memory.slice(span.start * dtype.size()..span.end * dtype.size())?;
        // Memory that the host does not have yet has no address to check.
        with_dtype!(dtype, T => memory.cast::<T>().map(drop))?;
        Ok(Self {
            memory,
            dtype,
            layout: Layout::from_strides(layout.shape(), layout.strides())?,
            queue: queue.clone(),
        })
    }

    /// The element type.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.layout.ndim()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.layout.is_empty()
    }

    /// Where the elements lie in [`memory`](Self::memory).
    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The smallest range of tracked bytes that holds every element.
    #[inline]
    pub fn memory(&self) -> &Usm<u8> {
        &self.memory
    }

    /// The elements of a dense row-major array, for a kernel of your own. This shares the memory.
    pub fn usm<T: Scalar>(&self) -> Result<Usm<T::Stored>> {
        check_dense::<T>(self.dtype, &self.layout)?;
        self.memory.cast()
    }

    /// The queue that calls on this array run on.
    #[inline]
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// The kind of its memory.
    #[inline]
    pub fn usm_type(&self) -> UsmType {
        self.memory.usm_type()
    }

    /// The same memory on another queue of the same root device.
    pub fn to_queue(&self, queue: &Queue) -> Result<Self> {
        crate::call::check_device("array", self, queue)?;
        Ok(Self { queue: queue.clone(), ..self.clone() })
    }

    /// Makes the array immutable, so that commands read it with no tracking.
    ///
    /// This waits for pending work, and fails if a clone or view shares the memory.
    pub fn freeze(self) -> Result<Self> {
        Ok(Self { memory: self.memory.freeze()?, ..self })
    }

    /// An event that is done when the writes queued so far are. [`wait`](Self::wait) reports their failure.
    pub fn event(&self) -> Result<Event> {
        self.memory.readable()
    }

    /// Waits for the writes queued so far, and reports why if one failed.
    pub fn wait(&self) -> Result<()> {
        self.event()?.wait()?;
        self.memory.check()
    }

    /// Whether it can be assigned to: its memory is not read-only, and it is not a broadcast view.
    pub fn is_writable(&self) -> bool {
        !self.memory.is_read_only() && self.layout.is_distinct()
    }

    pub(crate) fn check_writable(&self, name: &'static str) -> Result<()> {
        if self.is_writable() {
            return Ok(());
        }
        let why = if self.memory.is_read_only() {
            ""
        } else {
            ": several of its elements may share one place"
        };
        Err(Fault::Value.of(name, format!("the destination is read-only{why}")))
    }

    /// Whether the two may share memory: whether their spans do.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.memory.overlaps(&other.memory)
    }
}
