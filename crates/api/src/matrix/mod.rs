//! The 2-D handle over dense or sparse storage.

mod create;
mod elements;
#[cfg(feature = "sprs")]
mod sprs_interop;

use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};

pub use quernel_kernels::sparse::Format;

use crate::call::not_dense;
use crate::{Array, DType, Device, Fault, IntoOperand, Invocation, Operand, Queue, Result};

/// A dense or sparse matrix in memory that queues track.
///
/// Clones and transposes share the storage, and see each other's changes. A dense matrix is taken
/// wherever an array is, and a sparse one by the distance functions.
///
/// ```
/// # fn main() -> quernel::Result<()> {
/// use quernel::{Format, Matrix, Queue};
///
/// let (values, indices, indptr) = (vec![3.0, 4.0], vec![0, 2], vec![0, 2, 2]);
/// let rows = Matrix::sparse(Queue::global()?, Format::Csr, [2, 3], values, indices, indptr)?;
/// assert_eq!(rows.get::<f64>(0, 2)?, 4.0);
/// assert_eq!(quernel::pdist(&rows).run()?.to_vec::<f64>()?, [5.0]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Matrix {
    shape: [usize; 2],
    storage: Storage,
}

#[derive(Clone)]
enum Storage {
    Dense(Array),
    Sparse(Format, Arc<RwLock<SparseParts>>),
}

/// The arrays of a sparse matrix, as in SciPy. A line is a row in CSR form, and a column in CSC.
#[derive(Clone, Debug)]
pub struct SparseParts {
    /// Each entry's value. Without them the matrix is a pattern, whose entries are true.
    pub values: Option<Array>,
    /// Where each entry lies along its line. They may be in any order, and duplicates add up.
    pub indices: Array,
    /// Where each line's entries start, and the last line's end.
    pub indptr: Array,
}

impl SparseParts {
    /// The values, or for a pattern a view that is true at every entry.
    #[doc(hidden)]
    pub fn values_or_true(&self) -> Result<Array> {
        let place = (self.indices.queue(), self.indices.usm_type());
        let truths = || Array::copy_of(place, &[true])?.broadcast_to(&[self.indices.len()]);
        self.values.clone().map_or_else(truths, Ok)
    }
}

impl Matrix {
    /// Its height and width.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.shape[0]
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.shape[1]
    }

    /// Whether it stores only some of its elements.
    pub fn is_sparse(&self) -> bool {
        self.format().is_some()
    }

    /// Which way it is compressed, if it is sparse.
    pub fn format(&self) -> Option<Format> {
        match self.storage {
            Storage::Dense(_) => None,
            Storage::Sparse(format, _) => Some(format),
        }
    }

    /// False for a pattern, which stores where its entries are and no values.
    pub fn has_values(&self) -> bool {
        self.sparse_storage().is_none_or(|(_, parts)| parts.values.is_some())
    }

    /// The element type. A pattern's is `bool`.
    pub fn dtype(&self) -> DType {
        if self.has_values() { self.first_array().dtype() } else { DType::Bool }
    }

    /// The number of elements that it has room for: all of a dense one's, or a sparse one's entries.
    pub fn nnz(&self) -> usize {
        self.first_array().len()
    }

    /// The queue that calls on it run on.
    pub fn queue(&self) -> Queue {
        self.first_array().queue().clone()
    }

    /// The device of its queue.
    pub fn device(&self) -> Device {
        self.queue().device().clone()
    }

    /// A dense matrix's elements. This shares the memory.
    pub fn array(&self) -> Result<&Array> {
        match &self.storage {
            Storage::Dense(array) => Ok(array),
            Storage::Sparse(..) => {
                Err(unsupported("it is sparse, so it has no array: use to_dense()"))
            }
        }
    }

    /// A sparse matrix's arrays. They share the memory.
    pub fn parts(&self) -> Result<SparseParts> {
        let (_, parts) = self.sparse_storage().ok_or_else(not_sparse)?;
        Ok(parts)
    }

    /// The rows as columns, with no copy. CSR becomes CSC, and row-major becomes column-major.
    #[must_use]
    pub fn transpose(&self) -> Self {
        let storage = match &self.storage {
            Storage::Dense(array) => Storage::Dense(array.transpose()),
            Storage::Sparse(format, parts) => Storage::Sparse(format.transposed(), parts.clone()),
        };
        Self { shape: [self.width(), self.height()], storage }
    }

    fn sparse_storage(&self) -> Option<(Format, SparseParts)> {
        let Storage::Sparse(format, parts) = &self.storage else { return None };
        Some((*format, parts.read().unwrap_or_else(PoisonError::into_inner).clone()))
    }

    /// The elements, the values, or a pattern's indices.
    fn first_array(&self) -> Array {
        match &self.storage {
            Storage::Dense(array) => array.clone(),
            Storage::Sparse(_, parts) => {
                let parts = parts.read().unwrap_or_else(PoisonError::into_inner);
                parts.values.as_ref().unwrap_or(&parts.indices).clone()
            }
        }
    }
}

fn unsupported(cause: impl Into<String>) -> crate::Error {
    Fault::Unsupported.of("matrix", cause)
}

fn not_sparse() -> crate::Error {
    unsupported("it is dense, so it has no entries: use to_sparse()")
}

impl fmt::Debug for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [height, width] = self.shape;
        write!(f, "Matrix({height} x {width} {}, ", self.dtype())?;
        match self.format() {
            None => write!(f, "dense)"),
            Some(format) if self.has_values() => write!(f, "{format}, {} entries)", self.nnz()),
            Some(format) => write!(f, "{format} pattern, {} entries)", self.nnz()),
        }
    }
}

impl<'a> IntoOperand<'a> for &Matrix {
    fn into_operand(self) -> Result<Operand<'a>> {
        self.array().map_err(|_| not_dense("matrix"))?.clone().into_operand()
    }

    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        let Some((format, parts)) = self.sparse_storage() else {
            return call.set_input(name, self.into_operand()?);
        };
        let [values, indices, indptr] =
            [parts.values_or_true()?, parts.indices, parts.indptr].map(Array::into_operand);
        call.set_sparse(name, (format, self.shape), [values?, indices?, indptr?])
    }
}

impl<'a> IntoOperand<'a> for Matrix {
    fn into_operand(self) -> Result<Operand<'a>> {
        (&self).into_operand()
    }

    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        (&self).bind(call, name)
    }
}
