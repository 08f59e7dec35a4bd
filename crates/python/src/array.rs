//! The native half of `quernel.Array`: its memory, its views and its exports.

use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use numpy::PyArrayDescr;
use pyo3::exceptions::{PyIndexError, PyTypeError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use quernel::{Array, Event, Number, Queue, Slice, Submitted, UsmType};
use quernel_queue::backend;

use crate::errors::OrRaise;
use crate::event::{self, PyEvent};
use crate::ndarray::{self, Plain};
use crate::queue::PyQueue;
use crate::values::{self, Imported};

/// What `quernel.Array` is built on.
#[pyclass(frozen, subclass, weakref, module = "quernel._native")]
#[derive(Clone)]
pub struct ArrayBase {
    /// Empty until a result whose shape depends on the values is first asked for.
    array: OnceLock<Array>,
    /// The call that made it, and which of its results it is.
    origin: Option<(Arc<Submitted>, usize)>,
}

impl From<Array> for ArrayBase {
    fn from(array: Array) -> Self {
        Self { array: array.into(), origin: None }
    }
}

impl ArrayBase {
    pub fn result(call: &Arc<Submitted>, index: usize) -> Self {
        Self { array: OnceLock::new(), origin: Some((call.clone(), index)) }
    }

    pub fn array(&self, py: Python<'_>) -> PyResult<&Array> {
        if let Some(array) = self.array.get() {
            return Ok(array);
        }
        let (call, index) = self.origin.as_ref().expect("an array is given or comes from a call");
        if !call.is_shaped() {
            event::wait(py, call.event())?;
        }
        let array = call.results().or_raise()?.swap_remove(*index);
        Ok(self.array.get_or_init(|| array))
    }

    pub fn event(&self) -> PyResult<Event> {
        match (&self.origin, self.array.get()) {
            (Some((call, _)), _) => Ok(call.event().clone()),
            (None, array) => array.map_or(Ok(Event::done()), Array::event).or_raise(),
        }
    }

    /// As an instance of the Python class.
    pub fn into_array(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        static ARRAY: Imported = Imported::new("quernel._array", "Array");
        ARRAY.get(py)?.call1((self,))
    }

    /// A NumPy view. One that cannot be written need not wait for pending readers.
    pub fn to_numpy<'py>(&self, py: Python<'py>, writable: bool) -> PyResult<Bound<'py, PyAny>> {
        let array = self.array(py)?;
        if array.usm_type() == UsmType::Device {
            return Err(PyValueError::new_err(
                "array: device memory has no host view; asnumpy copies it",
            ));
        }
        // Exposing first makes any call that another thread submits from now on a blocking one.
        let exposure = backend::expose(array.memory());
        let idle = if writable { array.memory().writable() } else { array.event() };
        event::wait(py, &idle.or_raise()?)?;
        ndarray::export(py, array, exposure, writable)
    }

    fn derive<'py>(
        &self,
        py: Python<'py>,
        make: impl FnOnce(&Array) -> quernel::Result<Array>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let array = self.array(py)?;
        let derived = make(array).or_raise()?;
        if backend::is_exposed(array.memory()) && !derived.memory().same_allocation(array.memory())
        {
            event::wait(py, &derived.event().or_raise()?)?;
        }
        wrap(py, Ok(derived))
    }
}

pub fn wrap(py: Python<'_>, array: quernel::Result<Array>) -> PyResult<Bound<'_, PyAny>> {
    ArrayBase::from(array.or_raise()?).into_array(py)
}

#[pymethods]
impl ArrayBase {
    #[new]
    fn new(base: &Bound<'_, PyAny>) -> PyResult<Self> {
        let base = base.cast::<Self>().map_err(|_| {
            PyTypeError::new_err("make an Array with quernel.asarray, zeros and the like")
        })?;
        Ok(base.get().clone())
    }

    /// The length of each axis. If that depends on the values, this waits for them.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array(py)?.shape())
    }

    /// The step along each axis, in bytes.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let array = self.array(py)?;
        PyTuple::new(
            py,
            array
                .layout()
                .strides()
                .iter()
                .map(|stride| stride.wrapping_mul(array.dtype().size() as isize)),
        )
    }

    /// The element type.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        Ok(ndarray::descriptor(py, self.array(py)?.dtype()).clone())
    }

    /// The queue that calls on this array run on.
    #[getter]
    fn queue(&self, py: Python<'_>) -> PyResult<PyQueue> {
        Ok(PyQueue(self.array(py)?.queue().clone()))
    }

    /// "host", "shared" or "device".
    #[getter]
    fn usm_type(&self, py: Python<'_>) -> PyResult<String> {
        Ok(self.array(py)?.usm_type().to_string())
    }

    /// Whether elements can be assigned to.
    #[getter]
    fn writeable(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.array(py)?.is_writable())
    }

    /// The event of the call that made this array. A view's is done when the writes queued so far are.
    #[getter(event)]
    fn py_event(&self) -> PyResult<PyEvent> {
        self.event().map(PyEvent)
    }

    /// Waits for the writes queued so far, and raises the failure of any.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        let array = self.array(py)?;
        event::wait(py, &array.event().or_raise()?)?;
        array.memory().check().or_raise()
    }

    /// The same memory on another queue.
    fn to_queue<'py>(&self, queue: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let to = PyQueue::from_argument(queue)?;
        self.derive(queue.py(), |array| array.to_queue(&to))
    }

    /// A row-major copy on the device of `queue`, or None if that is where it is.
    fn _moved<'py>(
        &self,
        py: Python<'py>,
        queue: Option<&Bound<'py, PyAny>>,
        usm_type: &str,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (to, kind) = placement(queue, usm_type)?;
        let is_elsewhere = !self.array(py)?.queue().device().same_root(to.device());
        is_elsewhere
            .then(|| self.derive(py, |array| Array::copy_of((&to, kind), array)))
            .transpose()
    }

    /// What must end before `wait` can return, or get further if the shape is still unknown.
    fn _pending_writes(&self, py: Python<'_>) -> PyResult<PyEvent> {
        match &self.origin {
            Some((call, _)) if !call.event().is_done() => Ok(PyEvent(call.event().clone())),
            _ => self.array(py)?.event().or_raise().map(PyEvent),
        }
    }

    fn _reshape<'py>(&self, py: Python<'py>, shape: Vec<isize>) -> PyResult<Bound<'py, PyAny>> {
        self.derive(py, |array| array.reshape(&shape))
    }

    fn _permute<'py>(
        &self,
        py: Python<'py>,
        axes: Option<Vec<isize>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.derive(py, |array| {
            axes.map_or_else(|| Ok(array.transpose()), |axes| array.permute(&axes))
        })
    }

    fn _broadcast<'py>(&self, py: Python<'py>, shape: Vec<usize>) -> PyResult<Bound<'py, PyAny>> {
        self.derive(py, |array| array.broadcast_to(&shape))
    }

    /// The view that a basic index picks, or None for any other kind of index.
    fn _view<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let slices: Option<Vec<Slice>> = match key.cast::<PyTuple>() {
            Ok(items) => items.iter().map(|item| basic_index(&item)).collect::<PyResult<_>>()?,
            Err(_) => basic_index(key)?.map(|slice| vec![slice]),
        };
        slices.map(|slices| self.derive(key.py(), |array| array.slice(&slices))).transpose()
    }

    /// A NumPy view of the memory, once pending work on it is done.
    #[pyo3(signature = (writable = true))]
    fn _export<'py>(&self, py: Python<'py>, writable: bool) -> PyResult<Bound<'py, PyAny>> {
        self.to_numpy(py, writable)
    }

    #[allow(unsafe_code, reason = "PyO3 declares the buffer protocol unsafe")]
    unsafe fn __getbuffer__(
        &self,
        py: Python<'_>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: `buffer` is the one that Python passed.
        unsafe { ndarray::redirect_buffer(&self.to_numpy(py, true)?, buffer, flags) }
    }
}

fn basic_index(item: &Bound<'_, PyAny>) -> PyResult<Option<Slice>> {
    // Python clips the ends of a slice however large they are.
    let clipped = |end: Bound<'_, PyAny>| -> PyResult<Option<isize>> {
        if end.is_none() {
            return Ok(None);
        }
        match end.extract() {
            Ok(position) => Ok(Some(position)),
            Err(_) if end.hasattr("__index__")? => {
                Ok(Some(if end.call_method0("__index__")?.lt(0)? {
                    -isize::MAX
                } else {
                    isize::MAX
                }))
            }
            Err(error) => Err(error),
        }
    };
    Ok(Some(if item.is_none() {
        Slice::NewAxis
    } else if item.is_instance_of::<PyEllipsis>() {
        Slice::Ellipsis
    } else if item.is_instance_of::<PySlice>() {
        let part = |name| clipped(item.getattr(name)?);
        Slice::Range {
            start: part("start")?,
            stop: part("stop")?,
            step: part("step")?.unwrap_or(1),
        }
    } else if item.is_instance_of::<PyBool>()
        || item.hasattr("__len__")?
        || !item.hasattr("__index__")?
    {
        return Ok(None);
    } else {
        Slice::At(
            item.extract()
                .map_err(|_| PyIndexError::new_err(format!("index: {item} is out of bounds")))?,
        )
    }))
}

/// The `queue` and `usm_type` arguments of a function that makes an array.
fn placement(queue: Option<&Bound<'_, PyAny>>, usm_type: &str) -> PyResult<(Queue, UsmType)> {
    let queue =
        queue.map_or_else(|| Queue::global().cloned().or_raise(), PyQueue::from_argument)?;
    Ok((queue, usm_type.parse().or_raise()?))
}

fn number(name: &'static str, object: &Bound<'_, PyAny>) -> PyResult<Number> {
    quernel::registry::FromValue::from_value(name, &values::value(name, object)?).or_raise()
}

/// Tracks a NumPy array's memory with no copy, or gives None if kernels cannot read it as it is.
/// A GPU would fetch it for every call, so there it is tracked only as host memory.
#[pyfunction]
pub fn borrow<'py>(
    array: &Bound<'py, PyAny>,
    queue: Option<&Bound<'py, PyAny>>,
    usm_type: &str,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (queue, kind) = placement(queue, usm_type)?;
    let stays = kind == UsmType::Host || kind == UsmType::Shared && !queue.is_gpu();
    let plain = Plain::new(array).filter(|_| stays);
    plain.map(|plain| wrap(array.py(), Ok(plain.adopt(&queue, kind)?))).transpose()
}

/// Whether kernels can read a NumPy array as it is.
#[pyfunction]
pub fn is_plain(array: &Bound<'_, PyAny>) -> bool {
    Plain::new(array).is_some()
}

#[pyfunction]
pub fn zeros<'py>(
    shape: Vec<usize>,
    dtype: &Bound<'py, PyAny>,
    queue: Option<&Bound<'py, PyAny>>,
    usm_type: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, (queue, kind), dtype) =
        (dtype.py(), placement(queue, usm_type)?, values::dtype("dtype", dtype)?);
    wrap(py, py.detach(|| Array::zeros((&queue, kind), &shape, dtype)))
}

#[pyfunction]
pub fn arange<'py>(
    ends: [Bound<'py, PyAny>; 3],
    dtype: &Bound<'py, PyAny>,
    queue: Option<&Bound<'py, PyAny>>,
    usm_type: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let (queue, kind) = placement(queue, usm_type)?;
    let (start, stop, step) =
        (number("start", &ends[0])?, number("stop", &ends[1])?, number("step", &ends[2])?);
    wrap(
        dtype.py(),
        Array::arange((&queue, kind), start, stop, step, values::dtype("dtype", dtype)?),
    )
}

#[pyfunction]
pub fn linspace<'py>(
    ends: [f64; 2],
    num: usize,
    endpoint: bool,
    dtype: &Bound<'py, PyAny>,
    queue: Option<&Bound<'py, PyAny>>,
    usm_type: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let (queue, kind) = placement(queue, usm_type)?;
    wrap(
        dtype.py(),
        Array::linspace(
            (&queue, kind),
            ends[0],
            ends[1],
            num,
            endpoint,
            values::dtype("dtype", dtype)?,
        ),
    )
}
