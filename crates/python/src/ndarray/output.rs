//! Making NumPy arrays and scalars of quernel's memory.

use std::ffi::{c_int, c_void};
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, PY_ARRAY_API, npy_intp};
use numpy::prelude::*;
use pyo3::ffi;
use pyo3::prelude::*;
use quernel::{Array, DType, HostArray, Input, Layout, Output, Scratch};
use quernel_queue::backend::{self, Exposure, Room};

use super::{array_type, descriptor};
use crate::errors::OrRaise;

/// Results up to this size are copied into NumPy's own memory, which is cheaper than an owner object.
const MOST_BYTES_COPIED: usize = 4096;

/// Keeps the memory of a NumPy array that quernel made.
#[pyclass(frozen, module = "quernel._native")]
struct Owner {
    _memory: Kept,
}

#[expect(dead_code, reason = "held until it is dropped")]
enum Kept {
    Result(Scratch<u8>),
    Array(Exposure),
}

/// A new NumPy array over `data`. If that is null, `layout` is dense and gets fresh memory.
///
/// # Safety
///
/// A non-null `data` is the start of memory that holds `layout` for as long as the array lives.
#[inline(always)]
unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    layout: &Layout,
    data: *mut u8,
    flags: c_int,
) -> PyResult<Bound<'py, PyAny>> {
    // NumPy lays out a row-major array by itself.
    let mut room = Room::<npy_intp, { Layout::MAX_DIMS }>::default();
    let strides = if layout.is_row_major() {
        ptr::null_mut()
    } else {
        let strides = room.stale();
        for (stride, step) in strides.iter_mut().zip(layout.strides()) {
            *stride = step.wrapping_mul(dtype.size() as isize);
        }
        strides.as_mut_ptr()
    };
    let first = data.wrapping_add(layout.offset() * dtype.size());
    // SAFETY: both lists have `ndim` items and are only read, and a layout's lengths fit
    // `npy_intp`. The call takes over the descriptor's new reference.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            array_type(py),
            descriptor(py, dtype).clone().into_dtype_ptr(),
            layout.ndim() as c_int,
            layout.shape().as_ptr().cast_mut().cast(),
            strides,
            first.cast(),
            flags,
            ptr::null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, array)
    }
}

/// # Safety
///
/// `memory` keeps `data` valid for `layout`, and for writing if `writable`.
unsafe fn view<'py>(
    py: Python<'py>,
    (dtype, layout): (DType, &Layout),
    data: *mut u8,
    writable: bool,
    memory: Kept,
) -> PyResult<Bound<'py, PyAny>> {
    let owner = Bound::new(py, Owner { _memory: memory })?;
    // SAFETY: the array takes over the reference to `owner` before anyone else sees it.
    unsafe {
        let array =
            new_array(py, dtype, layout, data, if writable { NPY_ARRAY_WRITEABLE } else { 0 })?;
        if PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), owner.into_ptr()) < 0 {
            return Err(PyErr::fetch(py));
        }
        Ok(array)
    }
}

/// The NumPy scalar that a 0-d result holds.
#[inline(always)]
fn scalar<'py>(py: Python<'py>, result: Input<'_>) -> PyResult<Bound<'py, PyAny>> {
    let element = result.bytes[..result.dtype.size()].as_ptr().cast::<c_void>().cast_mut();
    let descr = descriptor(py, result.dtype).as_dtype_ptr();
    // SAFETY: the call copies one element, which the slice above holds, and keeps neither pointer.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, element, descr, ptr::null_mut()),
        )
    }
}

/// Hands a blocking call's result to NumPy, which may take its memory.
#[inline(always)]
pub fn from_result<'py>(py: Python<'py>, result: Output<'_>) -> PyResult<Bound<'py, PyAny>> {
    match result {
        Output::Owned(host) if host.bytes().len() > MOST_BYTES_COPIED => taken(py, host),
        _ if result.written().layout.ndim() == 0 => scalar(py, result.written()),
        _ => copied(py, result.written()),
    }
}

/// `result` is dense.
#[inline(always)]
fn copied<'py>(py: Python<'py>, result: Input<'_>) -> PyResult<Bound<'py, PyAny>> {
    let Input { dtype, layout, bytes } = result;
    assert_eq!(bytes.len(), layout.len() * dtype.size());
    // SAFETY: NumPy allocates a dense array of this shape and type, so of this many bytes.
    unsafe {
        let array = new_array(py, dtype, layout, ptr::null_mut(), 0)?;
        let data = (*array.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data;
        ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), bytes.len());
        Ok(array)
    }
}

fn taken<'py>(py: Python<'py>, result: &mut HostArray<'static>) -> PyResult<Bound<'py, PyAny>> {
    let dtype = result.dtype();
    let (layout, mut memory) = result.take_pooled().expect("a large result is in pooled memory");
    assert_eq!(memory.len(), layout.len() * dtype.size());
    let data = memory.as_mut_ptr();
    // SAFETY: `memory` holds the elements, and nothing reads them through Rust again.
    unsafe { view(py, (dtype, &layout), data, true, Kept::Result(memory)) }
}

/// A NumPy view of an array that has been exposed, and whose earlier work has then finished.
pub fn export<'py>(
    py: Python<'py>,
    array: &Array,
    exposure: Exposure,
    writable: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if array.is_empty() {
        let layout = Layout::row_major(array.shape()).or_raise()?;
        // SAFETY: no memory is given.
        return unsafe { new_array(py, array.dtype(), &layout, ptr::null_mut(), 0) };
    }
    let (memory, writable) = (array.memory(), writable && array.is_writable());
    let materialise = || backend::materialise(memory, writable);
    // Zeroing lazy memory, or fetching a GPU's, takes a while.
    let is_slow = memory.as_ptr().is_null() || array.queue().is_gpu();
    if is_slow { py.detach(materialise) } else { materialise() }.or_raise()?;
    let data = memory.as_ptr();
    // SAFETY: `exposure` keeps the allocation, and makes later calls on it finish before they return.
    unsafe { view(py, (array.dtype(), array.layout()), data, writable, Kept::Array(exposure)) }
}

/// Serves a buffer request from `exporter`, which the buffer then keeps alive.
///
/// # Safety
///
/// `buffer` is the one that Python passed to `__getbuffer__`.
pub unsafe fn redirect_buffer(
    exporter: &Bound<'_, PyAny>,
    buffer: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    // SAFETY: by the contract above.
    match unsafe { ffi::PyObject_GetBuffer(exporter.as_ptr(), buffer, flags) } {
        0 => Ok(()),
        _ => Err(PyErr::fetch(exporter.py())),
    }
}
