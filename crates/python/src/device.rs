//! Devices.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use quernel::{Backend, Device};

use crate::errors::OrRaise;

/// A device and its workers.
///
/// `filter` is a kind, a number or both, as in "cpu" or "gpu:0". A CPU with `threads`, a cap on `simd`
/// ("baseline", "avx2", "avx512"), a `memory_limit` in bytes or a `cache_limit` on the idle bytes that
/// are kept for reuse gets workers and a pool of its own.
#[pyclass(frozen, eq, name = "Device", module = "quernel")]
#[derive(PartialEq)]
pub struct PyDevice(pub Device);

fn wrap_all(devices: quernel::Result<Vec<Device>>) -> PyResult<Vec<PyDevice>> {
    Ok(devices.or_raise()?.into_iter().map(PyDevice).collect())
}

/// Every root device of this machine.
#[pyfunction]
pub fn devices() -> PyResult<Vec<PyDevice>> {
    wrap_all(Device::all())
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (filter = "cpu", *, threads = None, simd = None, memory_limit = None, cache_limit = None))]
    fn new(
        filter: &str,
        threads: Option<usize>,
        simd: Option<&str>,
        memory_limit: Option<usize>,
        cache_limit: Option<usize>,
    ) -> PyResult<Self> {
        let root = Device::select(filter).or_raise()?;
        if (threads, simd, memory_limit, cache_limit) == (None, None, None, None) {
            return Ok(Self(root));
        }
        if root.backend() != Backend::Cpu {
            return Err(PyValueError::new_err(format!("filter: {root} takes no other arguments")));
        }
        let mut builder = Device::builder();
        builder = threads.into_iter().fold(builder, |builder, threads| builder.threads(threads));
        builder =
            memory_limit.into_iter().fold(builder, |builder, bytes| builder.memory_limit(bytes));
        builder =
            cache_limit.into_iter().fold(builder, |builder, bytes| builder.cache_limit(bytes));
        if let Some(simd) = simd {
            builder = builder.simd(simd.parse().or_raise()?);
        }
        builder.build().or_raise().map(Self)
    }

    /// What the processor calls itself.
    #[getter]
    fn name(&self) -> String {
        self.0.info().name
    }

    /// The kind of hardware: "cpu" or "gpu".
    #[getter]
    fn backend(&self) -> String {
        self.0.backend().to_string()
    }

    /// How it is driven: "cpu", "cuda", "vulkan" or "software".
    #[getter]
    fn interface(&self) -> &'static str {
        self.0.info().interface
    }

    /// The number of workers.
    #[getter]
    fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The instruction set that kernels use.
    #[getter]
    fn simd(&self) -> String {
        self.0.simd_level().to_string()
    }

    /// The cores that its workers may run on.
    #[getter]
    fn cores(&self) -> Vec<usize> {
        self.0.info().cores
    }

    /// The bytes in each data cache of one core, innermost first.
    #[getter]
    fn caches(&self) -> Vec<usize> {
        self.0.info().caches.iter().map(|cache| cache.bytes).collect()
    }

    /// The bytes of memory that this process may use, if the system says.
    #[getter]
    fn memory(&self) -> Option<usize> {
        self.0.info().memory
    }

    /// The bytes that the memory pool has "in_use" and "cached", their "peak", and its "limit".
    fn memory_stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = self.0.memory_stats();
        pyo3::types::IntoPyDict::into_py_dict(
            [
                ("in_use", stats.in_use),
                ("cached", stats.cached),
                ("peak", stats.peak),
                ("limit", stats.limit),
            ],
            py,
        )
    }

    /// Gives the pool's idle memory back to the system.
    fn trim(&self) {
        self.0.trim();
    }

    /// Divides the workers among `parts` sub-devices, as evenly as they go.
    fn split(&self, parts: usize) -> PyResult<Vec<Self>> {
        wrap_all(self.0.split(parts))
    }

    /// One sub-device for each NUMA node.
    fn split_by_numa(&self) -> PyResult<Vec<Self>> {
        wrap_all(self.0.split_by_numa())
    }

    /// A sub-device with one worker pinned to each of `cores`.
    fn on_cores(&self, cores: Vec<usize>) -> PyResult<Self> {
        self.0.on_cores(&cores).or_raise().map(Self)
    }

    /// Equal devices have equally many workers, which is all that a hash needs.
    fn __hash__(&self) -> usize {
        self.0.threads()
    }

    fn __repr__(&self) -> String {
        format!("<quernel.Device {}>", self.0)
    }
}
