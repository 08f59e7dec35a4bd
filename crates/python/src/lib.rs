//! `quernel._native`: converts arguments and results, and leaves all else to the `quernel` crate.

mod array;
mod call;
mod density;
mod device;
mod errors;
mod event;
mod function;
mod index;
mod matrix;
mod ndarray;
mod queue;
mod registry;
mod role;
mod values;
mod vectorcall;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::array::{ArrayBase, arange, borrow, is_plain, linspace, zeros};
    #[pymodule_export]
    use crate::call::call;
    #[pymodule_export]
    use crate::density::unfitted_density;
    #[pymodule_export]
    use crate::device::{PyDevice, devices};
    #[pymodule_export]
    use crate::event::PyEvent;
    #[pymodule_export]
    use crate::index::unprepared_index;
    #[pymodule_export]
    use crate::matrix::MatrixBase;
    #[pymodule_export]
    use crate::queue::{PyQueue, PyTrace, default_queue, stop_host_tasks};
    #[pymodule_export]
    use crate::registry::{PyEntry, entries, lookup, names, register, remove, replace};
    #[pymodule_export]
    use crate::values::Prepared;
    #[pymodule_export]
    use crate::vectorcall::function;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        std::sync::LazyLock::force(&crate::event::EPOCH);
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
