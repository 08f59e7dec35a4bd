//! Conversions to and from sprs, with no copy wherever that is sound.

use std::borrow::Cow;
use std::ops::Deref;

use bytemuck::Pod;
use sprs::{CompressedStorage, CsMatBase, CsMatI, CsMatViewI, SpIndex};

use super::create::adopt;
use super::{Format, Matrix, SparseParts};
use crate::call::not_dense;
use crate::host_array::check_fits;
use crate::{
    Array, DType, Fault, HostArray, IntoOperand, Invocation, Kind, Layout, Operand, Queue, Result,
    Scalar, Usm,
};

/// The element type with the bits of `I`, which may be `usize`.
fn index_dtype<I: SpIndex>() -> DType {
    let kind = if I::min_value() < I::zero() { Kind::Signed } else { Kind::Unsigned };
    let same =
        DType::ALL.iter().find(|dtype| (dtype.kind(), dtype.size()) == (kind, size_of::<I>()));
    same.copied().unwrap_or(DType::U64)
}

fn format(storage: CompressedStorage) -> Format {
    if storage == CompressedStorage::CSR { Format::Csr } else { Format::Csc }
}

fn borrow<I: SpIndex + Pod>(indices: &[I]) -> Result<Operand<'_>> {
    let layout = Layout::row_major(&[indices.len()])?;
    HostArray::from_bytes(bytemuck::cast_slice(indices), index_dtype::<I>(), layout)
        .map(Operand::Host)
}

fn adopt_indices<I: SpIndex + Pod>(queue: &Queue, indices: Vec<I>) -> Result<Array> {
    let layout = Layout::row_major(&[indices.len()])?;
    Array::from_bytes(queue, &Usm::from_vec(indices).bytes(), index_dtype::<I>(), &layout)
}

/// The elements of `array` as `I`. They are moved if they are all of an adopted `Vec` of it.
fn into_indices<I: SpIndex + Pod>(name: &'static str, array: Array) -> Result<Vec<I>> {
    if array.dtype() == index_dtype::<I>() && array.layout().is_row_major() {
        let memory = array.memory().cast::<I>()?;
        drop(array);
        return memory.into_vec();
    }
    let words = crate::astype(&array, DType::U64).run()?.into_vec::<u64>()?;
    let too_large =
        |word| Fault::Overflow.of(name, format!("{word} does not fit {}", index_dtype::<I>()));
    words
        .into_iter()
        .map(|word| I::try_from_usize(word as usize).ok_or_else(|| too_large(word)))
        .collect()
}

/// A view is read in place. One that starts at a later line has only its offsets copied.
impl<'a, T: Scalar, I: SpIndex + Pod, P: SpIndex + Pod> IntoOperand<'a>
    for CsMatViewI<'a, T, I, P>
{
    fn into_operand(self) -> Result<Operand<'a>> {
        Err(not_dense("matrix"))
    }

    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        let form = (format(self.storage()), self.shape().into());
        let shifted = match self.proper_indptr() {
            Cow::Borrowed(_) => None,
            Cow::Owned(offsets) => Some(HostArray::collect(
                offsets.iter().map(|at| at.index() as u64),
                &[offsets.len()],
            )?),
        };
        let (indptr, indices, values) = self.into_raw_storage();
        let indptr = shifted.map_or_else(|| borrow(indptr), IntoOperand::into_operand)?;
        call.set_sparse(name, form, [values.into_operand()?, borrow(indices)?, indptr])
    }
}

impl<'a, T, I, P, Offsets, Indices, Values> IntoOperand<'a>
    for &'a CsMatBase<T, I, Offsets, Indices, Values, P>
where
    T: Scalar,
    I: SpIndex + Pod,
    P: SpIndex + Pod,
    Offsets: Deref<Target = [P]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [T]>,
{
    fn into_operand(self) -> Result<Operand<'a>> {
        self.view().into_operand()
    }

    fn bind(self, call: &mut Invocation<'a>, name: &str) -> Result<()> {
        self.view().bind(call, name)
    }
}

impl Matrix {
    /// Adopts a sprs matrix, with no copy.
    pub fn from_sprs<T: Scalar, I: SpIndex + Pod, P: SpIndex + Pod>(
        queue: &Queue,
        matrix: CsMatI<T, I, P>,
    ) -> Result<Self> {
        let (format, shape) = (format(matrix.storage()), matrix.shape().into());
        let (mut indptr, indices, values) = matrix.into_raw_storage();
        let first = indptr.first().copied().unwrap_or_default();
        indptr.iter_mut().for_each(|offset| *offset = *offset - first);
        let (indptr, indices) = (adopt_indices(queue, indptr)?, adopt_indices(queue, indices)?);
        Self::from_parts(
            format,
            shape,
            SparseParts { indptr, indices, values: Some(adopt(queue, values)?) },
        )
    }

    /// Waits, and gives a sprs matrix in the same format, or CSR for a dense one.
    ///
    /// Nothing is copied if the matrix adopted vectors of these types, shares them with nothing,
    /// and is sorted with no duplicates, as sprs requires.
    pub fn into_sprs<T: Scalar, I: SpIndex + Pod, P: SpIndex + Pod>(
        self,
    ) -> Result<CsMatI<T, I, P>> {
        check_fits::<T>(self.dtype())?;
        let (format, shape, queue) =
            (self.format().unwrap_or(Format::Csr), self.shape, self.queue());
        // Duplicates must be summed in their own type, so a conversion comes after that.
        let is_as_stored = self.is_sparse() && self.has_values() && self.dtype() == T::DTYPE;
        let matrix = if is_as_stored { self } else { self.to_sparse(format)? };
        let parts = matrix.parts()?;
        let values = parts.values_or_true()?;
        let SparseParts { indptr, indices, values: shared } = parts;
        drop((matrix, shared));
        let (indptr, mut indices) =
            (into_indices::<P>("indptr", indptr)?, into_indices::<I>("indices", indices)?);
        let (mut values, count) =
            (values.into_vec()?, indptr.last().copied().and_then(SpIndex::try_index).unwrap_or(0));
        indices.truncate(count);
        values.truncate(count);
        let new = if format == Format::Csr { CsMatI::try_new } else { CsMatI::try_new_csc };
        match new(shape.into(), indptr, indices, values) {
            Ok(matrix) => Ok(matrix),
            Err((indptr, indices, values, sprs::errors::StructureError::Unsorted(_)))
                if is_as_stored =>
            {
                let (indptr, indices) =
                    (adopt_indices(&queue, indptr)?, adopt_indices(&queue, indices)?);
                let parts = SparseParts { indptr, indices, values: Some(adopt(&queue, values)?) };
                Self::from_unread_parts(format, shape, parts)?.to_sparse(format)?.into_sprs()
            }
            Err((.., error)) => Err(Fault::Value.of("matrix", format!("sprs refuses it: {error}"))),
        }
    }
}
