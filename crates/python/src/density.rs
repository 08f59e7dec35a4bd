//! What a `KernelDensity` keeps between calls.

use pyo3::prelude::*;

use crate::values::Prepared;

/// An empty `model`, which `kde_fit` fills.
#[pyfunction]
pub fn unfitted_density() -> Prepared {
    Prepared(quernel::KernelDensity::unfitted())
}
