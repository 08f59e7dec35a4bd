//! The native half of `quernel.Matrix`: its storage and its elements.

use numpy::PyArrayDescr;
use pyo3::prelude::*;
use quernel::registry::FromValue;
use quernel::{Array, Matrix, Number, SparseParts};

use crate::array::{ArrayBase, wrap};
use crate::errors::OrRaise;
use crate::queue::PyQueue;
use crate::{event, ndarray, values};

type Part<'py> = Bound<'py, ArrayBase>;

/// What `quernel.Matrix` is built on.
#[pyclass(frozen, subclass, weakref, module = "quernel._native")]
pub struct MatrixBase(Matrix);

fn array(part: &Part<'_>) -> PyResult<Array> {
    part.get().array(part.py()).cloned()
}

impl MatrixBase {
    /// Runs `work` without the GIL, after a wait for pending writes that Ctrl-C can stop.
    fn blocking<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Matrix) -> quernel::Result<R> + Send,
    ) -> PyResult<R> {
        let arrays = match self.0.parts() {
            Ok(SparseParts { indptr, indices, values }) => [Some(indptr), Some(indices), values],
            Err(_) => [self.0.array().ok().cloned(), None, None],
        };
        for array in arrays.iter().flatten() {
            event::wait(py, &array.event().or_raise()?)?;
        }
        py.detach(|| work(&self.0)).or_raise()
    }
}

#[pymethods]
impl MatrixBase {
    #[new]
    fn new(base: &Bound<'_, Self>) -> Self {
        Self(base.get().0.clone())
    }

    #[staticmethod]
    fn _dense(elements: &Part<'_>) -> PyResult<Self> {
        array(elements)?.try_into().map(Self).or_raise()
    }

    /// Checks the arrays' shapes, and not their elements.
    #[staticmethod]
    fn _sparse(
        format: &str,
        shape: [usize; 2],
        indptr: &Part<'_>,
        indices: &Part<'_>,
        values: Option<&Part<'_>>,
    ) -> PyResult<Self> {
        let parts = SparseParts {
            indptr: array(indptr)?,
            indices: array(indices)?,
            values: values.map(array).transpose()?,
        };
        Matrix::from_unread_parts(format.parse().or_raise()?, shape, parts).map(Self).or_raise()
    }

    /// Its height and width.
    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.0.shape().into()
    }

    /// "dense", "csr" or "csc".
    #[getter]
    fn format(&self) -> &'static str {
        self.0.format().map_or("dense", |format| format.name())
    }

    /// False for a pattern, which stores where its entries are and no values.
    #[getter]
    fn has_values(&self) -> bool {
        self.0.has_values()
    }

    /// The element type. A pattern's is `bool`.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyArrayDescr> {
        ndarray::descriptor(py, self.0.dtype()).clone()
    }

    /// The queue that calls on this matrix run on.
    #[getter]
    fn queue(&self) -> PyQueue {
        PyQueue(self.0.queue())
    }

    /// A dense matrix's elements, as a 2-D `Array` over the same memory.
    #[getter]
    fn array<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        wrap(py, self.0.array().cloned())
    }

    /// The stored values as a 1-D `Array`. It shares the memory, unless the elements have gaps.
    ///
    /// A dense matrix's come by rows, or by columns if it is column-major.
    #[getter]
    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let data = self.0.data().or_raise()?;
        if self.0.array().is_ok_and(|array| !array.memory().same_allocation(data.memory())) {
            event::wait(py, &data.event().or_raise()?)?;
        }
        wrap(py, Ok(data))
    }

    /// The values (true for a pattern), indices and offsets.
    fn _parts<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let parts = self.0.parts().or_raise()?;
        [parts.values_or_true(), Ok(parts.indices), Ok(parts.indptr)]
            .into_iter()
            .map(|part| wrap(py, part))
            .collect()
    }

    fn _transpose(&self) -> Self {
        Self(self.0.transpose())
    }

    fn _to_queue(&self, queue: &Bound<'_, PyAny>) -> PyResult<Self> {
        self.0.to_queue(&PyQueue::from_argument(queue)?).map(Self).or_raise()
    }

    fn _element<'py>(
        &self,
        py: Python<'py>,
        row: usize,
        column: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        wrap(py, Ok(self.blocking(py, |matrix| matrix.element(row, column))?))
    }

    fn _set(&self, row: usize, column: usize, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let number = Number::from_value("value", &values::value("value", value)?).or_raise()?;
        self.blocking(value.py(), |matrix| matrix.set(row, column, number))
    }

    fn _row<'py>(
        &self,
        py: Python<'py>,
        row: usize,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (columns, values) = self.blocking(py, |matrix| matrix.row(row))?;
        Ok((wrap(py, Ok(columns))?, wrap(py, Ok(values))?))
    }

    fn _replace_entries(&self, other: &Bound<'_, Self>) -> PyResult<()> {
        self.0.replace_entries(&other.get().0).or_raise()
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}
