//! Making matrices, and converting between their forms.

use std::sync::{Arc, PoisonError, RwLock};

use quernel_kernels::pair;
use quernel_kernels::sparse::Pattern;

use super::{Format, Matrix, SparseParts, Storage, not_sparse};
use crate::call::{exactly, take_apart};
use crate::{
    Array, Call, DType, Device, Fault, Function, IntoOperand, Operand, Placement, Queue, Result,
    Scalar,
};

type Converted = Call<'static, (), (Array, Array, Array)>;

impl TryFrom<Array> for Matrix {
    type Error = crate::Error;

    /// A dense matrix over the memory of a 2-D array, in whatever order that lies.
    fn try_from(array: Array) -> Result<Self> {
        let &[height, width] = array.shape() else {
            return Err(
                Fault::Shape.of("array", format!("must be 2-D, but has shape {:?}", array.shape()))
            );
        };
        Ok(Self { shape: [height, width], storage: Storage::Dense(array) })
    }
}

impl Matrix {
    /// A dense, row-major matrix of zeros.
    pub fn zeros<'a>(
        place: impl Into<Placement<'a>>,
        shape: [usize; 2],
        dtype: DType,
    ) -> Result<Self> {
        Array::zeros(place, &shape, dtype)?.try_into()
    }

    /// Adopts `data` as a dense, row-major matrix, with no copy.
    ///
    /// For column-major data, give the shape in reverse and [`transpose`](Self::transpose) it.
    pub fn from_vec<T: Scalar>(queue: &Queue, data: Vec<T>, shape: [usize; 2]) -> Result<Self> {
        Array::from_vec(queue, data, &shape)?.try_into()
    }

    /// A copy of anything that the distance functions take, dense or sparse, in the same form.
    /// It may come from any device.
    ///
    /// This waits, and checks sparse structure.
    pub fn copy_of<'a>(
        place: impl Into<Placement<'a>>,
        data: impl IntoOperand<'a>,
    ) -> Result<Self> {
        let (place, (form, parts)) = (place.into(), take_apart(data)?);
        if form.is_none() {
            pair::shape_of("data", parts[0].layout())?;
        }
        let copies = parts.into_iter().map(|part| match part {
            Operand::Array(_) => {
                Array::copy_of(place, part).and_then(|copy| copy.wait().map(|()| copy))
            }
            _ => place.of(Call::of(Function::Astype).input("x", part)).run(),
        });
        let mut copies = copies.collect::<Result<Vec<_>>>()?;
        let Some((format, shape)) = form else { return copies.remove(0).try_into() };
        let [values, indices, indptr] = exactly(copies)?;
        Self::from_parts(format, shape, SparseParts { indptr, indices, values: Some(values) })
    }

    /// A sparse matrix with no entries, to [`fill`](Self::fill). Without a `dtype` it is a pattern.
    pub fn sparse_zeros<'a>(
        place: impl Into<Placement<'a>>,
        format: Format,
        shape: [usize; 2],
        dtype: Option<DType>,
    ) -> Result<Self> {
        let (place, [lines, len]) = (place.into(), format.orient(shape));
        let zeros = |len, dtype| Array::zeros(place, &[len], dtype);
        let index = if lines.max(len) <= i32::MAX as usize { DType::I32 } else { DType::I64 };
        let (indptr, indices) = (zeros(lines.saturating_add(1), index)?, zeros(0, index)?);
        let values = dtype.map(|dtype| zeros(0, dtype)).transpose()?;
        Self::from_unread_parts(format, shape, SparseParts { indptr, indices, values })
    }

    /// Adopts three vectors, in SciPy's order, as a sparse matrix with no copy, and checks its structure.
    pub fn sparse<I: Scalar, T: Scalar>(
        queue: &Queue,
        format: Format,
        shape: [usize; 2],
        values: Vec<T>,
        indices: Vec<I>,
        indptr: Vec<I>,
    ) -> Result<Self> {
        let (indptr, indices) = (adopt(queue, indptr)?, adopt(queue, indices)?);
        Self::from_parts(
            format,
            shape,
            SparseParts { indptr, indices, values: Some(adopt(queue, values)?) },
        )
    }

    /// As [`sparse`](Self::sparse), with no values.
    pub fn pattern<I: Scalar>(
        queue: &Queue,
        format: Format,
        shape: [usize; 2],
        indices: Vec<I>,
        indptr: Vec<I>,
    ) -> Result<Self> {
        let (indptr, indices) = (adopt(queue, indptr)?, adopt(queue, indices)?);
        Self::from_parts(format, shape, SparseParts { indptr, indices, values: None })
    }

    /// A sparse matrix over the memory of these arrays. This waits, and checks its structure.
    pub fn from_parts(format: Format, shape: [usize; 2], parts: SparseParts) -> Result<Self> {
        let matrix = Self::from_unread_parts(format, shape, parts)?;
        Call::<(), Array>::of(Function::CheckSparse).input("x", &matrix.on_host()?).run()?;
        Ok(matrix)
    }

    /// As [`from_parts`](Self::from_parts), leaving the elements to the calls that read them.
    #[doc(hidden)]
    pub fn from_unread_parts(
        format: Format,
        shape: [usize; 2],
        parts: SparseParts,
    ) -> Result<Self> {
        let SparseParts { indptr, indices, values } = &parts;
        let shapes = [values.as_ref().unwrap_or(indices), indices, indptr].map(Array::shape);
        Pattern::check_shapes("x", format, shape, shapes)?;
        Ok(Self { shape, storage: Storage::Sparse(format, Arc::new(RwLock::new(parts))) })
    }

    /// Replaces all of a sparse matrix's entries by checked copies of these, in its own format.
    ///
    /// The values are converted to its element type. If they are refused, it stays as it was.
    pub fn fill<'a>(
        &self,
        values: impl IntoOperand<'a>,
        indices: impl IntoOperand<'a>,
        indptr: impl IntoOperand<'a>,
    ) -> Result<()> {
        let (queue, kind) = (self.queue(), self.first_array().usm_type());
        let values = Array::copy_of((&queue, kind), values.into_operand()?)?;
        let values =
            if values.dtype() == self.dtype() { values } else { values.astype(self.dtype())? };
        self.fill_from(Some(values), indices, indptr)
    }

    /// As [`fill`](Self::fill), for a pattern.
    pub fn fill_pattern<'a>(
        &self,
        indices: impl IntoOperand<'a>,
        indptr: impl IntoOperand<'a>,
    ) -> Result<()> {
        self.fill_from(None, indices, indptr)
    }

    fn fill_from<'a>(
        &self,
        values: Option<Array>,
        indices: impl IntoOperand<'a>,
        indptr: impl IntoOperand<'a>,
    ) -> Result<()> {
        let (format, old) = self.sparse_storage().ok_or_else(not_sparse)?;
        let place = (old.indices.queue(), old.indices.usm_type());
        let indptr = Array::copy_of(place, indptr.into_operand()?)?;
        let indices = Array::copy_of(place, indices.into_operand()?)?;
        self.replace_entries(&Self::from_parts(
            format,
            self.shape,
            SparseParts { indptr, indices, values },
        )?)
    }

    /// Takes the arrays of a matrix that has this one's format, shape and element type.
    #[doc(hidden)]
    pub fn replace_entries(&self, other: &Self) -> Result<()> {
        let Storage::Sparse(format, parts) = &self.storage else { return Err(not_sparse()) };
        if self.first_array().memory().is_frozen() {
            return Err(crate::Error::ReadOnly);
        } else if self.has_values() != other.has_values() {
            let cause =
                if self.has_values() { "this matrix needs them" } else { "a pattern has none" };
            return Err(Fault::Unsupported.of("values", cause));
        } else if (Some(*format), self.shape, self.dtype())
            != (other.format(), other.shape, other.dtype())
        {
            return Err(Fault::Value.of("matrix", format!("{other:?} cannot fill {self:?}")));
        }
        let new = other.parts()?;
        *parts.write().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    /// A dense, row-major copy. The work is queued.
    pub fn to_dense(&self) -> Result<Self> {
        let function = if self.is_sparse() { Function::ToDense } else { Function::Astype };
        Call::<(), Array>::of(function).input("x", self).submit()?.try_into()
    }

    /// A sparse copy in `format`, with each line sorted and its duplicates summed. This waits.
    ///
    /// The indices are `i32`, unless they were 64-bit or that is too small.
    pub fn to_sparse(&self, format: Format) -> Result<Self> {
        self.converted(format, Call::of(Function::ToSparse))
    }

    /// As [`to_sparse`](Self::to_sparse), with indices of type `i32` or `i64`.
    pub fn to_sparse_indexed(&self, format: Format, index_dtype: DType) -> Result<Self> {
        self.converted(format, Call::of(Function::ToSparse).param("index_dtype", index_dtype))
    }

    fn converted(&self, format: Format, call: Converted) -> Result<Self> {
        let (values, indices, indptr) =
            call.input("x", self).param("format", format.name()).run()?;
        let values = self.has_values().then_some(values);
        Self::from_unread_parts(format, self.shape, SparseParts { indptr, indices, values })
    }

    /// A copy in the same form with elements of `dtype`. A pattern's entries become ones.
    ///
    /// A sparse matrix's duplicates are summed first.
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        let Some(format) = self.format() else { return self.array()?.astype(dtype)?.try_into() };
        let parts = self.to_sparse(format)?.parts()?;
        let values = Some(parts.values_or_true()?.astype(dtype)?);
        Self::from_unread_parts(format, self.shape, SparseParts { values, ..parts })
    }

    /// A copy that shares nothing. A dense one is row-major, and a sparse one keeps its order.
    pub fn copy(&self) -> Result<Self> {
        self.map_arrays(Array::copy)
    }

    /// This matrix, or if it is on a GPU a copy on the host, for reading its structure.
    pub(super) fn on_host(&self) -> Result<Self> {
        if !self.queue().is_gpu() {
            return Ok(self.clone());
        }
        let host = Queue::new(Device::global()?);
        self.map_arrays(|array| Array::copy_of(&host, array))
    }

    /// The same memory on another queue of the same root device.
    pub fn to_queue(&self, queue: &Queue) -> Result<Self> {
        self.map_arrays(|array| array.to_queue(queue))
    }

    /// Makes it immutable, as [`Array::freeze`] does. This fails if anything shares its memory.
    pub fn freeze(self) -> Result<Self> {
        let (format, shape) = match self.storage {
            Storage::Dense(array) => return array.freeze()?.try_into(),
            Storage::Sparse(format, _) => (format, self.shape),
        };
        let SparseParts { indptr, indices, values } = self.parts()?;
        drop(self);
        let values = values.map(Array::freeze).transpose()?;
        Self::from_unread_parts(
            format,
            shape,
            SparseParts { indptr: indptr.freeze()?, indices: indices.freeze()?, values },
        )
    }

    fn map_arrays(&self, map: impl Fn(&Array) -> Result<Array>) -> Result<Self> {
        let Some((format, SparseParts { indptr, indices, values })) = self.sparse_storage() else {
            return map(self.array()?)?.try_into();
        };
        let values = values.as_ref().map(&map).transpose()?;
        let parts = SparseParts { indptr: map(&indptr)?, indices: map(&indices)?, values };
        Self::from_unread_parts(format, self.shape, parts)
    }
}

pub(super) fn adopt<T: Scalar>(queue: &Queue, data: Vec<T>) -> Result<Array> {
    let len = data.len();
    Array::from_vec(queue, data, &[len])
}
