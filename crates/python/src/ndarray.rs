//! NumPy's memory in and out with no copy. All of this crate's `unsafe` is here.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;

use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use quernel::{Array, DType, HostArray, Kind, Layout, Queue, Usm, UsmKind};
use quernel_queue::backend::{self, Exposure};
use smallvec::SmallVec;

use crate::errors::OrRaise;

/// Results up to this size are copied into NumPy's own memory, which is cheaper than an owner object.
const MOST_BYTES_COPIED: usize = 4096;

/// NumPy's descriptor of `dtype`.
#[inline]
pub fn descriptor(py: Python<'_>, dtype: DType) -> &Bound<'_, PyArrayDescr> {
    static DESCRIPTORS: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let describe =
        |dtype: &DType| PyArrayDescr::new(py, dtype.name()).expect("NumPy has each dtype").unbind();
    DESCRIPTORS.get_or_init(py, || DType::ALL.iter().map(describe).collect())[dtype as usize]
        .bind(py)
}

/// The element type that `descr` describes, byte order aside.
#[inline]
pub fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    if descr.is(descriptor(descr.py(), DType::F64)) {
        return Some(DType::F64);
    }
    let kind = match descr.kind() {
        b'b' => Kind::Bool,
        b'u' => Kind::Unsigned,
        b'i' => Kind::Signed,
        b'f' => Kind::Float,
        b'c' => Kind::Complex,
        _ => return None,
    };
    // Other packages' types, such as bfloat16, can claim a built-in kind.
    let size = (descr.num() < npyffi::NPY_TYPES::NPY_USERDEF as c_int).then(|| descr.itemsize())?;
    DType::ALL.iter().copied().find(|dtype| dtype.kind() == kind && dtype.size() == size)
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
        // SAFETY: the pointer is a live object's.
        if unsafe { npyffi::PyArray_CheckExact(object.py(), object.as_ptr()) } == 0 {
            return None;
        }
        // SAFETY: its type was just checked.
        let array = unsafe { object.cast_unchecked::<PyUntypedArray>() }.clone();
        let descr = array.dtype();
        let plain = Self { dtype: dtype_of(&descr)?, array };
        let whole_elements = plain
            .array
            .strides()
            .iter()
            .all(|&stride| stride as usize & (plain.dtype.size() - 1) == 0);
        let aligned = plain.data().addr() & (plain.dtype.align() - 1) == 0;
        (whole_elements && aligned && descr.is_native_byteorder() != Some(false)).then_some(plain)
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

    /// The layout, and the address and size of the smallest range that holds every element.
    #[inline(always)]
    fn extent(&self) -> PyResult<(Layout, *mut u8, usize)> {
        let size = self.dtype.size();
        let in_elements = |stride: &isize| stride >> size.trailing_zeros();
        let layout = match (self.array.shape(), self.array.strides()) {
            (&[len], [stride]) => Layout::from_strides(&[len], &[in_elements(stride)]),
            (&[rows, columns], [down, across]) => {
                Layout::from_strides(&[rows, columns], &[in_elements(down), in_elements(across)])
            }
            (shape, strides) => Layout::from_strides(
                shape,
                &strides.iter().map(in_elements).collect::<SmallVec<[_; 4]>>(),
            ),
        };
        let layout = layout.or_raise()?;
        let (start, bytes) =
            (self.data().wrapping_sub(layout.offset() * size), layout.span().end * size);
        Ok((layout, start, bytes))
    }

    /// Borrows the elements for a blocking call.
    #[inline(always)]
    pub fn borrow(&self) -> PyResult<HostArray<'_>> {
        let (layout, start, len) = self.extent()?;
        // SAFETY: the range lies in the array's buffer, which `self.array` keeps alive and NumPy
        // does not resize while we hold a reference. Any bytes are valid elements. As for NumPy's
        // own loops, another thread must not write the elements during the call.
        let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } };
        HostArray::from_bytes(bytes, self.dtype, layout).or_raise()
    }

    /// Tracks the memory as an array that keeps it alive. Such memory always counts as exposed.
    pub fn adopt(&self, queue: &Queue, kind: UsmKind) -> PyResult<Array> {
        let (layout, start, len) = self.extent()?;
        let read_only = self.fields().flags & NPY_ARRAY_WRITEABLE == 0;
        // PyO3 defers a drop on a worker until a thread next holds the GIL.
        let owner = Box::new(self.array.clone().unbind());
        // SAFETY: as in `borrow`, with `owner` holding the reference. Unless the memory is private,
        // every call on it finishes before it returns to Python, and overlap is found by address.
        let memory = unsafe { Usm::from_foreign(start, len, read_only, kind, owner) };
        Array::from_bytes(queue, &memory, self.dtype, &layout).or_raise()
    }
}

/// Keeps the memory of a NumPy array that quernel made.
#[pyclass(frozen, module = "quernel._native")]
struct Owner {
    _memory: Box<dyn Send + Sync>,
}

/// A new NumPy array over `data`, or over fresh row-major memory if that is null.
///
/// # Safety
///
/// A non-null `data` is the start of memory that holds `layout` for as long as the array lives.
unsafe fn new_array<'py>(
    py: Python<'py>,
    dtype: DType,
    layout: &Layout,
    data: *mut u8,
    flags: c_int,
) -> PyResult<Bound<'py, PyAny>> {
    let mut shape: SmallVec<[npy_intp; 4]> =
        layout.shape().iter().map(|&len| len as npy_intp).collect();
    let mut strides: SmallVec<[npy_intp; 4]> =
        layout.strides().iter().map(|stride| stride.wrapping_mul(dtype.size() as isize)).collect();
    let first = data.wrapping_add(layout.offset() * dtype.size());
    // SAFETY: both lists have `ndim` items, and the call takes over the descriptor's new reference.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            descriptor(py, dtype).clone().into_dtype_ptr(),
            layout.ndim() as c_int,
            shape.as_mut_ptr(),
            if data.is_null() { ptr::null_mut() } else { strides.as_mut_ptr() },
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
    memory: Box<dyn Send + Sync>,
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
#[inline]
pub fn scalar<'py>(py: Python<'py>, result: &HostArray<'_>) -> PyResult<Bound<'py, PyAny>> {
    let element = result.bytes()[..result.dtype().size()].as_ptr().cast::<c_void>().cast_mut();
    let descr = descriptor(py, result.dtype()).as_dtype_ptr();
    // SAFETY: the call copies one element, which the slice above holds, and keeps neither pointer.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, element, descr, ptr::null_mut()),
        )
    }
}

/// Hands a blocking call's result to NumPy.
pub fn from_result<'py>(
    py: Python<'py>,
    result: HostArray<'static>,
) -> PyResult<Bound<'py, PyAny>> {
    let (dtype, bytes) = (result.dtype(), result.bytes());
    assert_eq!(bytes.len(), result.layout().len() * dtype.size());
    if bytes.len() <= MOST_BYTES_COPIED && result.layout().is_row_major() {
        // SAFETY: NumPy allocates a row-major array of this shape and type, so of this many bytes.
        return unsafe {
            let array = new_array(py, dtype, result.layout(), ptr::null_mut(), 0)?;
            let data = (*array.as_ptr().cast::<npyffi::PyArrayObject>()).fields.data;
            ptr::copy_nonoverlapping(bytes.as_ptr(), data.cast(), bytes.len());
            Ok(array)
        };
    }
    let (layout, mut result) = (result.layout().clone(), Box::new(result));
    let data = result.bytes_mut().expect("results own their memory").as_mut_ptr();
    // SAFETY: the boxed result owns the memory, and nothing reads it through Rust again.
    unsafe { view(py, (dtype, &layout), data, true, result) }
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
    unsafe { view(py, (array.dtype(), array.layout()), data, writable, Box::new(exposure)) }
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
