//! Events, and waits that release the GIL and answer Ctrl-C.

use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyTimeoutError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use quernel::{Event, Queue, Submitted};

use crate::array::ArrayBase;
use crate::errors::OrRaise;
use crate::queue::attach_unless_exiting;
use crate::values::Imported;

pub const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// What an event's times are counted from.
pub static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Waits until `event` is done or `deadline` passes, and says which. Its failure is raised.
fn wait_until(py: Python<'_>, event: &Event, deadline: Option<Instant>) -> PyResult<bool> {
    loop {
        if let Some(result) = event.result() {
            return result.or_raise().map(|()| true);
        }
        let left = deadline
            .map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        if py.detach(|| event.wait_timeout(left.min(SIGNAL_CHECK_INTERVAL))).or_raise()? {
            return Ok(true);
        }
        py.check_signals()?;
        if left <= SIGNAL_CHECK_INTERVAL {
            return Ok(false);
        }
    }
}

/// Waits for `event`, and raises its failure.
pub fn wait(py: Python<'_>, event: &Event) -> PyResult<()> {
    wait_until(py, event, None).map(drop)
}

/// Waits for a blocking call. If that is interrupted, the call is stopped before this returns.
pub fn finish(py: Python<'_>, call: &Submitted) -> PyResult<()> {
    wait(py, call.event()).inspect_err(|_| {
        if let Some(running) = call.cancel() {
            // The interrupt is what the caller hears of, not the cancellation.
            let _ = py.detach(|| running.wait());
        }
    })
}

/// The `depends` argument: events, or arrays, which stand for their own.
pub fn dependencies(object: &Bound<'_, PyAny>) -> PyResult<Vec<Event>> {
    let one = |item: &Bound<'_, PyAny>| match (item.cast::<PyEvent>(), item.cast::<ArrayBase>()) {
        (Ok(event), _) => Some(Ok(event.get().0.clone())),
        (_, Ok(array)) => Some(array.get().event()),
        _ => None,
    };
    let refuse = |item: &Bound<'_, PyAny>| {
        Err(PyTypeError::new_err(format!("depends: expected events, got {}", item.get_type())))
    };
    if let Some(event) = one(object) {
        return Ok(vec![event?]);
    }
    let Ok(items) = object.try_iter() else { return refuse(object).map(|event| vec![event]) };
    items.map(|item| item.and_then(|item| one(&item).unwrap_or_else(|| refuse(&item)))).collect()
}

/// The completion of a command. It can be awaited. `Event()` is one that is already complete.
#[pyclass(frozen, name = "Event", module = "quernel")]
pub struct PyEvent(pub Event);

#[pymethods]
impl PyEvent {
    #[new]
    fn new() -> Self {
        Self(Event::done())
    }

    /// Waits for the command and raises its failure, or `TimeoutError` after `timeout` seconds.
    #[pyo3(signature = (timeout = None))]
    fn wait(&self, py: Python<'_>, timeout: Option<f64>) -> PyResult<()> {
        if timeout.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
            return Err(PyValueError::new_err("timeout: it must not be negative or NaN"));
        }
        let deadline = timeout.and_then(|seconds| {
            Instant::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?)
        });
        match wait_until(py, &self.0, deadline)? {
            true => Ok(()),
            false => Err(PyTimeoutError::new_err("the command has not finished")),
        }
    }

    /// Waits for all of `events`, and raises the first failure.
    #[staticmethod]
    fn wait_all(events: &Bound<'_, PyAny>) -> PyResult<()> {
        wait(events.py(), &Event::all(&dependencies(events)?).or_raise()?)
    }

    /// Whether the command has finished or failed.
    fn done(&self) -> bool {
        self.0.is_done()
    }

    /// Keeps the command from starting, or stops it at its next chunk.
    fn cancel(&self) {
        self.0.cancel();
    }

    /// "waiting", "ready", "running", "complete" or "failed".
    #[getter]
    fn status(&self) -> String {
        format!("{:?}", self.0.status()).to_lowercase()
    }

    /// The chunks done, and the chunks in all, of a running kernel.
    #[getter]
    fn progress(&self) -> (u64, u64) {
        let progress = self.0.progress();
        (progress.done, progress.total)
    }

    /// The submit, start and end times in seconds since import, once a profiling queue has run it.
    #[getter]
    fn times(&self) -> Option<(f64, f64, f64)> {
        let seconds = |time: Instant| time.saturating_duration_since(*EPOCH).as_secs_f64();
        self.0
            .times()
            .map(|times| (seconds(times.submit), seconds(times.start), seconds(times.end)))
    }

    /// Calls `callback()` on another thread once the command is done, while the handle returned lives.
    fn _when_done(&self, callback: Py<PyAny>) -> Self {
        let (mut handle, waker) = (self.0.clone(), Waker::from(Arc::new(Callback(callback))));
        if Pin::new(&mut handle).poll(&mut Context::from_waker(&waker)).is_ready() {
            waker.wake();
        }
        Self(handle)
    }

    fn __await__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        static UNTIL_DONE: Imported = Imported::new("quernel._awaiting", "until_done");
        UNTIL_DONE.get(this.py())?.call1((this,))?.call_method0("__await__")
    }

    fn __repr__(&self) -> String {
        format!("<quernel.Event {}>", self.status())
    }
}

struct Callback(Py<PyAny>);

impl Wake for Callback {
    /// Workers never take the GIL, so the callback runs as a host task.
    fn wake(self: Arc<Self>) {
        let call =
            move |_: &quernel::Cx<'_>, ()| attach_unless_exiting(|py| self.0.call0(py).map(drop));
        // There is nobody to tell if this fails, and the global queue has no limit to refuse it by.
        let _ = Queue::global()
            .and_then(|queue| Queue::new(queue.device()).command().host_task((), call));
    }
}
