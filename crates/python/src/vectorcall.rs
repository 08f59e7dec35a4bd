//! Lets Python call a [`Function`] with its arguments where they lie, in no tuple or dict (PEP 590).
//!
//! PyO3 has no such classes, so each function is of a subclass that adds the protocol's pointer.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use pyo3::panic::PanicException;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use pyo3::{Borrowed, ffi};

use crate::function::Function;

/// The stable ABI has both from Python 3.12, with the values that they had in 3.11.
const HAVE_VECTORCALL: c_uint = 1 << 11;
const ARGUMENTS_OFFSET: usize = 1 << (usize::BITS - 1);

/// The few small objects that a direct call may drop are freed this often.
const CALLS_PER_SWEEP: u8 = 64;
static CALLS: AtomicU8 = AtomicU8::new(0);

/// Makes a [`Function`] from its constructor's arguments.
#[pyfunction(signature = (*arguments))]
pub fn function<'py>(arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    static SUBCLASS: PyOnceLock<(Py<PyType>, usize)> = PyOnceLock::new();
    let py = arguments.py();
    let (class, offset) = SUBCLASS.get_or_try_init(py, || subclass(py))?;
    let function = class.bind(py).call1(arguments)?;
    assert!(function.is_exact_instance(class.bind(py)));
    // SAFETY: an instance of the class has room for a pointer there.
    unsafe { function.as_ptr().byte_add(*offset).cast::<ffi::vectorcallfunc>().write(call) };
    Ok(function)
}

/// The subclass, and where the pointer lies in its instances.
fn subclass(py: Python<'_>) -> PyResult<(Py<PyType>, usize)> {
    let base = py.get_type::<Function>();
    let size: usize = base.getattr("__basicsize__")?.extract()?;
    let offset = size.next_multiple_of(align_of::<ffi::vectorcallfunc>());
    let pointer = ffi::PyMemberDef {
        name: c"__vectorcalloffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: offset as isize,
        flags: ffi::Py_READONLY,
        doc: ptr::null(),
    };
    let mut members = [pointer, ffi::PyMemberDef::default()];
    let pfunc = members.as_mut_ptr().cast();
    let mut slots = [ffi::PyType_Slot { slot: ffi::Py_tp_members, pfunc }, Default::default()];
    let mut spec = ffi::PyType_Spec {
        name: c"quernel._native.Function".as_ptr(),
        basicsize: (offset + size_of::<ffi::vectorcallfunc>()) as c_int,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_DEFAULT as c_uint | HAVE_VECTORCALL,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: both lists end in zeros and are copied, and the names are static.
    let class = unsafe {
        Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpecWithBases(&mut spec, base.as_ptr()))
    }?;
    Ok((class.cast_into::<PyType>()?.unbind(), offset))
}

/// # Safety
///
/// Python calls it, on an object that [`function`] made.
unsafe extern "C" fn call(
    this: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    count: usize,
    names: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the protocol's promises. The caller holds the GIL and keeps each object alive, and
    // `names` is null or a tuple.
    let (py, this, names) = unsafe {
        let py = Python::assume_attached();
        let this = Borrowed::from_ptr(py, this).cast_unchecked::<Function>();
        (py, this, Borrowed::from_ptr_or_opt(py, names).map(|it| it.cast_unchecked::<PyTuple>()))
    };
    let calls = CALLS.load(Relaxed).wrapping_add(1);
    CALLS.store(calls, Relaxed);
    if calls.is_multiple_of(CALLS_PER_SWEEP) {
        freeing(py, || ());
    }
    let (positional, named) = (count & !ARGUMENTS_OFFSET, names.map_or(0, |names| names.len()));
    // SAFETY: there is a live value for each position, and then one for each name.
    let values =
        (0..positional + named).map(|at| unsafe { Borrowed::from_ptr(py, *values.add(at)) });
    let result = catch_unwind(AssertUnwindSafe(|| this.get().call(py, values, positional, names)));
    match result.unwrap_or_else(|_| Err(PanicException::new_err("a call panicked"))) {
        Ok(result) => result.into_ptr(),
        Err(error) => {
            freeing(py, || error.restore(py));
            ptr::null_mut()
        }
    }
}

/// Runs `body` with PyO3 told that this thread is attached, which costs a third of a small call.
///
/// Until it is told, it puts off freeing what is dropped. This frees all that, too.
pub fn freeing<R>(_attached: Python<'_>, body: impl FnOnce() -> R) -> R {
    // SAFETY: the thread is attached already, even if the interpreter is shutting down.
    unsafe { Python::attach_unchecked(|_| body()) }
}
