//! The registry from Python, and entries whose kernel is a Python function.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use numpy::PyArrayDescr;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use quernel::registry::{self, Entry, Signature};
use quernel::{Array, Arrays, Backend, DType, Error, Event, Params, Queue};

use crate::array::{self, ArrayBase};
use crate::errors::OrRaise;
use crate::event::PyEvent;
use crate::ndarray::descriptor;
use crate::queue::PyQueue;
use crate::values;

type Key = (&'static str, Vec<DType>);

/// The Python function behind each entry whose pointer is [`python_kernel`].
static KERNELS: LazyLock<Mutex<HashMap<Key, Py<PyAny>>>> = LazyLock::new(Mutex::default);

fn with_kernels<R>(act: impl FnOnce(&mut HashMap<Key, Py<PyAny>>) -> R) -> R {
    act(&mut KERNELS.lock().unwrap_or_else(PoisonError::into_inner))
}

fn key(entry: &Entry) -> Key {
    (entry.signature().name, entry.dtypes())
}

fn python_kernel(
    queue: &Queue,
    arrays: &mut Arrays,
    params: &Params,
    depends: &[Event],
) -> quernel::Result<Event> {
    let signature = arrays.signature();
    let given = || signature.inputs.iter().map(|name| arrays.optional(name));
    let key = (signature.name, given().take(signature.keyed).flatten().map(Array::dtype).collect());
    let results = Python::attach(|py| {
        let kernel = with_kernels(|kernels| kernels.get(&key).map(|kernel| kernel.clone_ref(py)));
        let kernel =
            kernel.ok_or_else(|| PyValueError::new_err("function: its entry was removed"))?;
        let inputs =
            given().map(|input| input.map(|input| array::wrap(py, Ok(input.clone()))).transpose());
        let keywords = PyDict::new(py);
        for name in params.names() {
            keywords.set_item(name, values::object(py, params.require(name).or_raise()?)?)?;
        }
        keywords.set_item("queue", PyQueue(queue.clone()))?;
        keywords.set_item("depends", depends.iter().cloned().map(PyEvent).collect::<Vec<_>>())?;
        let returned = kernel
            .bind(py)
            .call(PyTuple::new(py, inputs.collect::<PyResult<Vec<_>>>()?)?, Some(&keywords))?;
        let returned = returned
            .cast::<PyTuple>()
            .map_or_else(|_| vec![returned.clone()], |tuple| tuple.iter().collect());
        let result = |result: &Bound<'_, PyAny>| match result.cast::<ArrayBase>() {
            Ok(array) => array.get().array(py).cloned(),
            Err(_) => Err(PyTypeError::new_err(format!(
                "function: it returned {}, not a quernel.Array",
                result.get_type()
            ))),
        };
        returned.iter().map(result).collect::<PyResult<Vec<_>>>()
    });
    let results = results.map_err(Error::custom)?;
    let reads: Vec<_> = results.iter().map(|result| result.memory().read()).collect();
    results.into_iter().try_for_each(|result| arrays.push(result))?;
    // Reading the results makes one event that follows them all and fails if any did.
    queue.command().after(depends).named(signature.name).builtin(reads, |_, _| Ok(()))
}

fn backend(name: &str) -> PyResult<Backend> {
    name.parse().or_raise()
}

fn dtypes(objects: &[Bound<'_, PyAny>]) -> PyResult<Vec<DType>> {
    objects.iter().map(|object| values::dtype("dtypes", object)).collect()
}

/// Signatures live as long as the registry, which is for the whole process.
fn leak(names: Vec<String>) -> &'static [&'static str] {
    names.into_iter().map(|name| &*name.leak()).collect::<Vec<_>>().leak()
}

/// One implementation of one function, for given element types on one backend.
///
/// A new one runs `function(*inputs, queue=..., depends=..., **params)`, which gets quernel arrays
/// and returns one, or a tuple of them. `inputs` and `params` name the arguments of a new function,
/// and one that exists keeps its own. The first `len(dtypes)` inputs choose the entry.
#[pyclass(frozen, name = "Entry", module = "quernel.registry")]
pub struct PyEntry {
    entry: Entry,
    function: Option<Py<PyAny>>,
}

impl PyEntry {
    fn current(py: Python<'_>, entry: Entry) -> Self {
        Self {
            function: with_kernels(|kernels| {
                kernels.get(&key(&entry)).map(|kernel| kernel.clone_ref(py))
            }),
            entry,
        }
    }

    /// Records this entry's function as the one under its key, and returns the one that was.
    fn install(&self, py: Python<'_>) -> Option<Py<PyAny>> {
        with_kernels(|kernels| match &self.function {
            Some(function) => kernels.insert(key(&self.entry), function.clone_ref(py)),
            None => kernels.remove(&key(&self.entry)),
        })
    }
}

#[pymethods]
impl PyEntry {
    #[new]
    #[pyo3(signature = (name, dtypes, result_dtype, function, *, inputs = None, params = Vec::new()))]
    fn new(
        name: &str,
        dtypes: Vec<Bound<'_, PyAny>>,
        result_dtype: &Bound<'_, PyAny>,
        function: Py<PyAny>,
        inputs: Option<Vec<String>>,
        params: Vec<String>,
    ) -> PyResult<Self> {
        let keyed = self::dtypes(&dtypes)?;
        if !(1..=2).contains(&keyed.len()) {
            return Err(PyValueError::new_err(format!(
                "dtypes: expected 1 or 2, got {}",
                keyed.len()
            )));
        }
        let signature = registry::signature(name).unwrap_or_else(|_| {
            let inputs = inputs.map_or(&["x", "y"][..keyed.len()], leak);
            Box::leak(Box::new(Signature {
                name: name.to_owned().leak(),
                inputs,
                keyed: keyed.len(),
                params: leak(params),
            }))
        });
        let result = values::dtype("result_dtype", result_dtype)?;
        Ok(Self {
            entry: Entry::new(signature, keyed[0], keyed.get(1).copied(), result, python_kernel),
            function: Some(function),
        })
    }

    /// The function's name.
    #[getter]
    fn name(&self) -> &'static str {
        self.entry.signature().name
    }

    /// The names of its array arguments.
    #[getter]
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.entry.signature().inputs)
    }

    /// The names of its other arguments.
    #[getter]
    fn params<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.entry.signature().params)
    }

    /// The element types of the inputs that choose this entry.
    #[getter]
    fn dtypes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.entry.dtypes().into_iter().map(|dtype| descriptor(py, dtype)))
    }

    /// The element type of the first result, unless a parameter asks for another.
    #[getter]
    fn result_dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        descriptor(py, self.entry.result_dtype()).clone()
    }

    /// The kind of device that it runs on.
    #[getter]
    fn backend(&self) -> String {
        self.entry.backend().to_string()
    }

    fn __repr__(&self) -> String {
        format!("<quernel.registry.Entry {:?}>", self.entry)
    }
}

/// The name of every function, in order.
#[pyfunction]
pub fn names() -> Vec<&'static str> {
    registry::names()
}

/// Every entry on a backend, or those of one function.
#[pyfunction(signature = (name = None, *, backend = "cpu"))]
pub fn entries(py: Python<'_>, name: Option<&str>, backend: &str) -> PyResult<Vec<PyEntry>> {
    let backend = self::backend(backend)?;
    let entries = match name {
        Some(name) => registry::entries_of(registry::signature(name).or_raise()?.name, backend),
        None => registry::entries(backend),
    };
    Ok(entries.into_iter().map(|entry| PyEntry::current(py, entry)).collect())
}

/// The entry for a function and the element types of its keyed inputs.
///
/// An unknown name raises `KeyError`, and types that it does not take raise `TypeError`.
#[pyfunction(signature = (name, *dtypes, backend = "cpu"))]
pub fn lookup(
    py: Python<'_>,
    name: &str,
    dtypes: Vec<Bound<'_, PyAny>>,
    backend: &str,
) -> PyResult<PyEntry> {
    Ok(PyEntry::current(
        py,
        registry::lookup(name, &self::dtypes(&dtypes)?, self::backend(backend)?).or_raise()?,
    ))
}

/// Adds an entry. It is a `ValueError` if there is one under its key already.
#[pyfunction]
pub fn register(py: Python<'_>, entry: &PyEntry) -> PyResult<()> {
    registry::register(entry.entry).or_raise()?;
    entry.install(py);
    Ok(())
}

/// Adds an entry in place of any under its key, and returns that one so that it can be put back.
#[pyfunction]
pub fn replace(py: Python<'_>, entry: &PyEntry) -> PyResult<Option<PyEntry>> {
    let old = registry::replace(entry.entry).or_raise()?;
    let function = entry.install(py);
    Ok(old.map(|entry| PyEntry { entry, function }))
}

/// Takes an entry out, built-in ones too, and returns it.
#[pyfunction(signature = (name, *dtypes, backend = "cpu"))]
pub fn remove(name: &str, dtypes: Vec<Bound<'_, PyAny>>, backend: &str) -> PyResult<PyEntry> {
    let entry =
        registry::remove(name, &self::dtypes(&dtypes)?, self::backend(backend)?).or_raise()?;
    Ok(PyEntry { function: with_kernels(|kernels| kernels.remove(&key(&entry))), entry })
}
