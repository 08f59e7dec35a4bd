//! The native half of `quernel.Index`.

use pyo3::prelude::*;

use crate::values::Prepared;

/// Where an index keeps its prepared data. It is filled by the first search that is given it.
#[pyfunction]
pub fn unprepared_index() -> Prepared {
    Prepared(quernel::Index::unprepared())
}
