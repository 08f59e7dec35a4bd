//! NumPy's memory in and out with no copy, and its element types.

#![allow(unsafe_code)]

mod input;
mod output;

use std::ffi::{c_int, c_long};

use numpy::npyffi::NPY_TYPES::*;
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use quernel::DType;

pub use input::{Plain, is_exact};
pub use output::{export, from_result, redirect_buffer};

/// The class `ndarray`. NumPy's table of functions takes longer to ask.
#[inline(always)]
fn array_type(py: Python<'_>) -> *mut ffi::PyTypeObject {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.get_or_init(py, || py.get_type::<PyUntypedArray>().unbind()).as_ptr().cast()
}

/// NumPy's own descriptors, in the order of [`DType::ALL`].
#[inline(always)]
fn descriptors(py: Python<'_>) -> &'static [Py<PyArrayDescr>] {
    static DESCRIPTORS: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let describe =
        |dtype: &DType| PyArrayDescr::new(py, dtype.name()).expect("NumPy has each dtype").unbind();
    DESCRIPTORS.get_or_init(py, || DType::ALL.iter().map(describe).collect())
}

/// NumPy's descriptor of `dtype`.
#[inline(always)]
pub fn descriptor(py: Python<'_>, dtype: DType) -> &Bound<'_, PyArrayDescr> {
    descriptors(py)[dtype as usize].bind(py)
}

/// The element type that `descr` describes, byte order aside.
pub fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    numbered(descr.num())
}

/// The element type with one of NumPy's type numbers. Other packages' types have later ones.
#[inline(always)]
fn numbered(number: c_int) -> Option<DType> {
    const BY_NUMBER: [Option<DType>; NPY_HALF as usize + 1] = {
        use DType::*;
        let long = if size_of::<c_long>() == 8 { [I64, U64] } else { [I32, U32] };
        let (mut table, mut next) = ([None; NPY_HALF as usize + 1], 0);
        let known = [
            (NPY_BOOL, Bool),
            (NPY_BYTE, I8),
            (NPY_UBYTE, U8),
            (NPY_SHORT, I16),
            (NPY_USHORT, U16),
            (NPY_INT, I32),
            (NPY_UINT, U32),
            (NPY_LONG, long[0]),
            (NPY_ULONG, long[1]),
            (NPY_LONGLONG, I64),
            (NPY_ULONGLONG, U64),
            (NPY_HALF, F16),
            (NPY_FLOAT, F32),
            (NPY_DOUBLE, F64),
            (NPY_CFLOAT, C64),
            (NPY_CDOUBLE, C128),
        ];
        while next < known.len() {
            table[known[next].0 as usize] = Some(known[next].1);
            next += 1;
        }
        table
    };
    *BY_NUMBER.get(number as usize)?
}
