//! Python objects as numbers and parameters, and back.

use std::any::Any;
use std::sync::Arc;

use numpy::PyArrayDescr;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, intern};
use quernel::registry::Value;
use quernel::{Complex, DType, Number};

use crate::ndarray;

/// Lists of lists are as deep as parameters go, and a list that holds itself must not recurse.
const DEEPEST_LIST: usize = 4;

/// A Rust object that passes through Python to a function that knows it.
#[pyclass(frozen, module = "quernel._native")]
pub struct Prepared(pub Arc<dyn Any + Send + Sync>);

/// An object of the Python half of the package, imported on first use.
pub struct Imported {
    module: &'static str,
    name: &'static str,
    object: PyOnceLock<Py<PyAny>>,
}

impl Imported {
    pub const fn new(module: &'static str, name: &'static str) -> Self {
        Self { module, name, object: PyOnceLock::new() }
    }

    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        self.object.import(py, self.module, self.name)
    }
}

/// `object`, if it is exactly one of Python's own numbers. NumPy's scalars have a width, so are not.
#[inline]
pub fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<Number>> {
    Ok(Some(if let Ok(value) = object.cast_exact::<PyFloat>() {
        Number::Float(value.value())
    } else if let Ok(value) = object.cast_exact::<PyBool>() {
        Number::Bool(value.is_true())
    } else if object.is_exact_instance_of::<PyInt>() {
        match object.extract::<i64>().map(i128::from).or_else(|_| object.extract()) {
            Ok(value) => Number::Int(value),
            Err(_) => Number::Float(object.extract()?),
        }
    } else if let Ok(value) = object.cast_exact::<PyComplex>() {
        Number::Complex(Complex::new(value.real(), value.imag()))
    } else {
        return Ok(None);
    }))
}

/// Whether `object` is exactly an `int`, a `float`, a `bool` or a `str`.
#[inline]
pub fn is_atom(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyString>()
}

/// Whether `object` is an [atom](is_atom), a tuple of them, or an element type.
pub fn is_plain(object: &Bound<'_, PyAny>) -> bool {
    let of_atoms = |tuple: &Bound<'_, PyTuple>| tuple.iter_borrowed().all(|item| is_atom(&item));
    is_atom(object)
        || object.cast_exact().is_ok_and(of_atoms)
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyArrayDescr>()
}

/// The commonest kind of parameter, which this leaves in a register.
#[inline(always)]
pub fn small_integer(object: &Bound<'_, PyAny>) -> Option<i64> {
    object.cast_exact::<PyInt>().ok()?.extract().ok()
}

/// Anything that `numpy.dtype` takes.
pub fn dtype(name: &str, object: &Bound<'_, PyAny>) -> PyResult<DType> {
    let descr = PyArrayDescr::new(object.py(), object)?;
    ndarray::dtype_of(&descr)
        .ok_or_else(|| PyTypeError::new_err(format!("{name}: quernel has no {descr} arrays")))
}

/// The parameter `name`.
#[inline]
pub fn value(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Value> {
    nested_value(name, object, 0)
}

fn nested_value(name: &str, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    if let Some(number) = number(object)? {
        return Ok(number.into());
    }
    if name == "dtype"
        || object.is_instance_of::<PyType>()
        || object.is_instance_of::<PyArrayDescr>()
    {
        return dtype(name, object).map(Value::DType);
    }
    if let Ok(text) = object.cast::<PyString>() {
        return Ok(text.to_str()?.to_owned().into());
    }
    if let Ok(prepared) = object.cast::<Prepared>() {
        return Ok(Value::Object(prepared.get().0.clone()));
    }
    if depth < DEEPEST_LIST {
        if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
            return object
                .try_iter()?
                .map(|item| nested_value(name, &item?, depth + 1))
                .collect::<PyResult<_>>()
                .map(Value::List);
        }
        // NumPy's scalars and arrays, then any other integer.
        for method in [intern!(object.py(), "tolist"), intern!(object.py(), "__index__")] {
            if let Some(method) = object.getattr_opt(method)? {
                return nested_value(name, &method.call0()?, depth + 1);
            }
        }
    }
    Err(PyTypeError::new_err(format!(
        "{name}: a {} is not a value that it takes",
        object.get_type().name()?
    )))
}

/// A parameter as Python code expects it.
pub fn object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Number(Number::Bool(value)) => value.into_bound_py_any(py),
        Value::Number(Number::Int(value)) => value.into_bound_py_any(py),
        Value::Number(Number::Float(value)) => value.into_bound_py_any(py),
        Value::Number(Number::Complex(value)) => {
            Ok(PyComplex::from_doubles(py, value.re, value.im).into_any())
        }
        Value::Text(text) => text.into_bound_py_any(py),
        Value::DType(dtype) => Ok(ndarray::descriptor(py, *dtype).clone().into_any()),
        Value::List(items) => {
            let items = items.iter().map(|item| object(py, item)).collect::<PyResult<Vec<_>>>()?;
            Ok(PyTuple::new(py, items)?.into_any())
        }
        Value::Object(prepared) => Prepared(prepared.clone()).into_bound_py_any(py),
    }
}
