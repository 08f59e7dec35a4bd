//! Reading, writing and adopting the memory of a NumPy array.

use std::ops::Range;

use numpy::PyUntypedArray;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE};
use numpy::prelude::*;
use pyo3::ffi;
use pyo3::prelude::*;
use quernel::{Array, DType, HostArray, Input, Layout, Out, Queue, Usm, UsmType};
use smallvec::SmallVec;

use super::{array_type, numbered};
use crate::errors::OrRaise;

/// NumPy's mark for the byte order that is not the machine's.
const SWAPPED: u8 = if cfg!(target_endian = "little") { b'>' } else { b'<' };

/// Whether `object` is an `ndarray`, and of no subclass.
#[inline(always)]
pub fn is_exact(object: &Bound<'_, PyAny>) -> bool {
    object.get_type_ptr() == array_type(object.py())
}

/// A NumPy array whose memory kernels can read as it is.
pub struct Plain<'py> {
    array: Bound<'py, PyUntypedArray>,
    dtype: DType,
}

impl<'py> Plain<'py> {
    /// `object`, if it is exactly an `ndarray`, of one of our types, aligned and in native byte order.
    #[inline(always)]
    pub fn new(object: &Bound<'py, PyAny>) -> Option<Self> {
        if !is_exact(object) {
            return None;
        }
        // SAFETY: its type was just checked.
        let array = unsafe { object.cast_unchecked::<PyUntypedArray>() };
        // SAFETY: as in `fields`.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        // SAFETY: an array keeps its descriptor alive.
        let descr = unsafe { &(*fields.descr).fields };
        let dtype = numbered(descr.type_num).filter(|_| descr.byteorder as u8 != SWAPPED)?;
        let mut misplaced = fields.data.addr() & (dtype.align() - 1);
        for &stride in array.strides() {
            misplaced |= stride as usize & (dtype.size() - 1);
        }
        (misplaced == 0).then(|| Self { array: array.clone(), dtype })
    }

    #[inline]
    fn fields(&self) -> &npyffi::PyArrayObject_fields {
        // SAFETY: `array` keeps the object alive, and the GIL keeps others from changing it.
        unsafe { &(*self.array.as_array_ptr()).fields }
    }

    #[inline]
    fn data(&self) -> *mut u8 {
        self.fields().data.cast()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.array.len()
    }

    /// Whether nobody else can reach the memory, as when the array was just built from a list.
    pub fn is_private(&self) -> bool {
        // SAFETY: the pointer is a live object's.
        let references = unsafe { ffi::Py_REFCNT(self.array.as_ptr()) };
        references == 1 && self.fields().flags & npyffi::NPY_ARRAY_OWNDATA != 0
    }

    fn layout(&self) -> PyResult<Layout> {
        let (mut layout, shift) = (Layout::scalar(), self.dtype.size().trailing_zeros());
        if layout.grow_strided(self.array.shape(), self.array.strides(), shift).is_some() {
            return Ok(layout);
        }
        let strides: SmallVec<[_; 4]> =
            self.array.strides().iter().map(|step| step >> shift).collect();
        Layout::from_strides(self.array.shape(), &strides).or_raise()
    }

    /// The address and size of the smallest range that holds every element, given their `layout`.
    #[inline(always)]
    fn extent(&self, layout: &Layout) -> (*mut u8, usize) {
        let size = self.dtype.size();
        (self.data().wrapping_sub(layout.offset() * size), layout.span().end * size)
    }

    /// The addresses of the smallest range that holds every element.
    fn addresses(&self) -> Range<usize> {
        let (shape, first) = (self.array.shape(), self.data().addr());
        let mut range = first..first + self.dtype.size();
        for (&len, &stride) in shape.iter().zip(self.array.strides()) {
            let end = if stride < 0 { &mut range.start } else { &mut range.end };
            *end = end.wrapping_add_signed(stride.wrapping_mul(len.saturating_sub(1) as isize));
        }
        range
    }

    /// The elements as an input, if they are a [usual](Layout::grow_strided) array. `layout` is a scalar's.
    #[inline(always)]
    pub fn input<'a>(&'a self, layout: &'a mut Layout) -> Option<Input<'a>> {
        let (dtype, shift) = (self.dtype, self.dtype.size().trailing_zeros());
        let end = layout.grow_strided(self.array.shape(), self.array.strides(), shift)?;
        let len = (end as isize).checked_mul(1 << shift)? as usize;
        // SAFETY: this is the range that holds the elements.
        let bytes = unsafe { self.bytes(self.data().wrapping_sub(layout.offset() << shift), len) };
        Some(Input { dtype, layout, bytes })
    }

    /// Borrows the elements.
    #[inline(always)]
    pub fn borrow(&self) -> PyResult<HostArray<'_>> {
        let layout = self.layout()?;
        let (start, len) = self.extent(&layout);
        // SAFETY: this is the range that holds the elements.
        HostArray::from_bytes(unsafe { self.bytes(start, len) }, self.dtype, layout).or_raise()
    }

    /// # Safety
    ///
    /// The range lies in the array's buffer.
    #[inline(always)]
    unsafe fn bytes(&self, start: *mut u8, len: usize) -> &[u8] {
        // SAFETY: `self.array` keeps the buffer alive, and NumPy does not resize it while we hold a
        // reference. Any bytes are valid elements. As for NumPy's own loops, another thread must
        // not write the elements during the call.
        if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
    }

    /// Lends the memory to `write` as a blocking call's `out`, if it is writable and lies apart from
    /// `inputs`, which are all the arrays that are borrowed meanwhile.
    pub fn lend<'a, R>(
        &self,
        mut inputs: impl Iterator<Item = &'a Self>,
        write: impl FnOnce(&mut Out<'_>) -> PyResult<R>,
    ) -> PyResult<Option<R>>
    where
        'py: 'a,
    {
        let layout = self.layout()?;
        let (start, len) = self.extent(&layout);
        let overlaps =
            |other: Range<usize>| other.start < start.addr() + len && start.addr() < other.end;
        let is_writable = self.fields().flags & NPY_ARRAY_WRITEABLE != 0
            && (layout.is_row_major() || layout.is_distinct());
        if len == 0 || !is_writable || inputs.any(|input| overlaps(input.addresses())) {
            return Ok(None);
        }
        // SAFETY: as in `bytes`, and no borrowed array shares the range.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, len) };
        write(&mut Out::lent(bytes, self.dtype, &layout).or_raise()?).map(Some)
    }

    /// Tracks the memory as an array that keeps it alive. Such memory always counts as exposed.
    pub fn adopt(&self, queue: &Queue, kind: UsmType) -> PyResult<Array> {
        let layout = self.layout()?;
        let (start, len) = self.extent(&layout);
        let read_only = self.fields().flags & NPY_ARRAY_WRITEABLE == 0;
        // PyO3 defers a drop on a worker until a thread next holds the GIL.
        let owner = Box::new(self.array.clone().unbind());
        // SAFETY: as in `bytes`, with `owner` holding the reference. Unless the memory is private,
        // every call on it finishes before it returns to Python, and overlap is found by address.
        let memory = unsafe { Usm::from_foreign(start, len, read_only, kind, owner) };
        Array::from_bytes(queue, &memory, self.dtype, &layout).or_raise()
    }
}
