//! NumPy's memory in and out with no copy, and its element types.

#![allow(unsafe_code)]

mod input;
mod output;

use std::ffi::c_int;

use numpy::prelude::*;
use numpy::{PyArrayDescr, npyffi};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use quernel::{DType, Kind};

pub use input::{Plain, is_exact};
pub use output::{export, from_result, redirect_buffer};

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
