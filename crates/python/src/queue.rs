//! Queues, their host tasks and their traces.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use quernel::{Cx, Device, Error, Priority, Queue, Trace};

use crate::device::PyDevice;
use crate::errors::OrRaise;
use crate::event::{self, PyEvent};

static EXITING: AtomicBool = AtomicBool::new(false);

/// Skips the host tasks that have not started, since the interpreter is about to go.
#[pyfunction]
pub fn stop_host_tasks() {
    EXITING.store(true, Ordering::Relaxed);
}

/// Runs Python code from a host task.
pub fn attach_unless_exiting(run: impl FnOnce(Python<'_>) -> PyResult<()>) -> quernel::Result<()> {
    let ran = (!EXITING.load(Ordering::Relaxed)).then(|| Python::try_attach(run)).flatten();
    ran.ok_or(Error::Cancelled)?.map_err(Error::custom)
}

fn device_from(name: &str, object: &Bound<'_, PyAny>) -> PyResult<Device> {
    match (object.cast::<PyDevice>(), object.extract::<&str>()) {
        (Ok(device), _) => Ok(device.get().0.clone()),
        (_, Ok(filter)) => Device::select(filter).or_raise(),
        _ => Err(PyTypeError::new_err(format!(
            "{name}: a {} names no device",
            object.get_type().name()?
        ))),
    }
}

/// The out-of-order queue that calls run on unless they are given another.
#[pyfunction]
pub fn default_queue() -> PyResult<PyQueue> {
    Queue::global().cloned().or_raise().map(PyQueue)
}

/// A queue of commands on a `Device`, or on the one that a filter such as "cpu" names.
///
/// Commands that touch the same memory run in the order given, and with `in_order` all do.
/// `priority` is "low", "normal" or "high". Past `limit` pending commands, a call raises
/// `BlockingIOError`. `profiling` gives events their times, and a `trace` collects them.
#[pyclass(frozen, eq, name = "Queue", module = "quernel")]
#[derive(PartialEq)]
pub struct PyQueue(pub Queue);

impl PyQueue {
    /// The `queue` argument. A device or a filter stands for a new queue on that device.
    pub fn from_argument(object: &Bound<'_, PyAny>) -> PyResult<Queue> {
        match object.cast::<Self>() {
            Ok(queue) => Ok(queue.get().0.clone()),
            Err(_) => Ok(Queue::new(&device_from("queue", object)?)),
        }
    }
}

#[pymethods]
impl PyQueue {
    #[new]
    #[pyo3(signature = (device = None, *, in_order = false, priority = "normal", limit = None, profiling = false, trace = None))]
    fn new(
        device: Option<&Bound<'_, PyAny>>,
        in_order: bool,
        priority: &str,
        limit: Option<usize>,
        profiling: bool,
        trace: Option<&PyTrace>,
    ) -> PyResult<Self> {
        let device = device.map_or_else(
            || Device::global().cloned().or_raise(),
            |device| device_from("device", device),
        )?;
        let known = [Priority::Low, Priority::Normal, Priority::High];
        let priority =
            known.into_iter().find(|known| known.to_string() == priority).ok_or_else(|| {
                PyValueError::new_err(format!(
                    "priority: {priority:?} is not one of low, normal, high"
                ))
            })?;
        let mut builder =
            Queue::builder(&device).in_order(in_order).priority(priority).profiling(profiling);
        builder = limit.into_iter().fold(builder, |builder, limit| builder.limit(limit));
        builder = trace.into_iter().fold(builder, |builder, trace| builder.trace(&trace.0));
        Ok(Self(builder.build()))
    }

    /// The device that it runs on.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device().clone())
    }

    /// Whether each command waits for the one before.
    #[getter]
    fn in_order(&self) -> bool {
        self.0.is_in_order()
    }

    /// "low", "normal" or "high".
    #[getter]
    fn priority(&self) -> String {
        self.0.priority().to_string()
    }

    /// The number of commands that have not finished.
    #[getter]
    fn pending(&self) -> usize {
        self.0.pending()
    }

    /// Waits for every command so far, and raises a failure that no event has reported.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        while !py.detach(|| self.0.wait_timeout(event::SIGNAL_CHECK_INTERVAL)).or_raise()? {
            py.check_signals()?;
        }
        Ok(())
    }

    /// Orders every later command after every earlier one.
    fn barrier(&self) -> PyResult<PyEvent> {
        self.0.barrier().or_raise().map(PyEvent)
    }

    /// Calls `function()` on a thread of its own, after `depends`. It may block.
    ///
    /// What it raises is raised again by whoever waits for its event or for a dependent one.
    #[pyo3(signature = (function, *, depends = None, name = "host_task"))]
    fn host_task(
        &self,
        function: Py<PyAny>,
        depends: Option<&Bound<'_, PyAny>>,
        name: &str,
    ) -> PyResult<PyEvent> {
        let depends = depends.map(event::dependencies).transpose()?.unwrap_or_default();
        let run = move |_: &Cx<'_>, ()| {
            attach_unless_exiting(|py| function.into_bound(py).call0().map(drop))
        };
        self.0.command().after(&depends).named(name).host_task((), run).or_raise().map(PyEvent)
    }

    /// Equal queues are ordered alike, which is all that a hash needs.
    fn __hash__(&self) -> usize {
        self.0.is_in_order().into()
    }

    fn __repr__(&self) -> String {
        let order = if self.0.is_in_order() { "in-order" } else { "out-of-order" };
        format!("<quernel.Queue {order} on {}>", self.0.device())
    }
}

/// The commands of the queues that were made with it, for Perfetto or Chrome's DevTools.
#[pyclass(frozen, name = "Trace", module = "quernel")]
pub struct PyTrace(Trace);

#[pymethods]
impl PyTrace {
    #[new]
    fn new() -> Self {
        Self(Trace::new())
    }

    /// The finished commands, with arrows for their dependencies, as Chrome trace JSON.
    fn to_json(&self) -> String {
        self.0.to_chrome_json()
    }

    /// The finished commands and their dependencies, as Graphviz DOT.
    fn to_dot(&self) -> String {
        self.0.to_dot()
    }

    /// Writes `to_json()` to a file.
    fn save(&self, path: PathBuf) -> PyResult<()> {
        Ok(std::fs::write(path, self.0.to_chrome_json())?)
    }
}
