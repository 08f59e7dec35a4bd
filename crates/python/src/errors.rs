//! Rust errors as the exceptions that NumPy would raise.

use pyo3::exceptions::*;
use pyo3::prelude::*;
use quernel::{Error, Fault};

pyo3::import_exception!(numpy.exceptions, AxisError);
pyo3::import_exception!(concurrent.futures, CancelledError);

#[cold]
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Argument(refusal) => match refusal.fault {
            Fault::Axis => AxisError::new_err(message),
            Fault::OutOfRange => PyIndexError::new_err(message),
            Fault::Type => PyTypeError::new_err(message),
            Fault::Unsupported => PyNotImplementedError::new_err(message),
            Fault::Overflow => PyOverflowError::new_err(message),
            Fault::ZeroDivision => PyZeroDivisionError::new_err(message),
            Fault::Unknown => PyKeyError::new_err(message),
            _ => PyValueError::new_err(message),
        },
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::Cancelled => CancelledError::new_err(message),
        Error::Busy => PyBlockingIOError::new_err(message),
        Error::ReadOnly | Error::DeviceMemory => PyValueError::new_err(message),
        Error::System(_) => PyOSError::new_err(message),
        // An exception from the user's own Python code comes back as itself.
        Error::Custom(cause) => match cause.downcast_ref::<PyErr>() {
            Some(raised) => Python::attach(|py| raised.clone_ref(py)),
            None => PyRuntimeError::new_err(message),
        },
        _ => PyRuntimeError::new_err(message),
    }
}

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for quernel::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}
