//! Reading and writing a matrix's elements.

use quernel_kernels::Slice;

use super::{Format, Matrix, SparseParts, create, not_sparse, unsupported};
use crate::{Array, DType, Fault, Number, Result, Scalar, s};

/// Indices or offsets of any integer type. One that is negative becomes too large for anything.
fn positions(array: &Array) -> Result<Vec<usize>> {
    let words = crate::astype(array, DType::U64).run()?.into_vec::<u64>()?;
    Ok(words.into_iter().map(|word| word as usize).collect())
}

fn part(array: &Array, [start, end]: [usize; 2]) -> Result<Array> {
    array.slice(s![start as isize..end as isize])
}

impl Matrix {
    fn check_index(&self, axis: usize, index: usize) -> Result<()> {
        let (name, len) = (["row", "column"][axis], self.shape[axis]);
        if index >= len {
            return Err(
                Fault::OutOfRange.of(name, format!("{index} is out of range for {len} {name}s"))
            );
        }
        Ok(())
    }

    /// The element in a row and column, as a 0-d view or copy.
    pub fn element(&self, row: usize, column: usize) -> Result<Array> {
        self.check_index(0, row).and(self.check_index(1, column))?;
        let Some(format) = self.format() else {
            return self.array()?.slice(&[row, column].map(|at| Slice::At(at as isize)));
        };
        let [line, index] = format.orient([row, column]);
        let (indices, values) = self.summed_line(line)?;
        match positions(&indices)?.binary_search(&index) {
            Ok(at) => values.slice(s![at as isize]),
            Err(_) => Array::zeros(&self.queue(), &[], self.dtype()),
        }
    }

    /// Waits, and returns an element as any type that it [fits](DType::fits).
    pub fn get<T: Scalar>(&self, row: usize, column: usize) -> Result<T> {
        self.element(row, column)?.item()
    }

    /// Sets an element, and waits until that is done.
    ///
    /// A sparse matrix's structure stays as it is, so only a stored entry can become non-zero.
    pub fn set(&self, row: usize, column: usize, value: impl Into<Number>) -> Result<()> {
        let value = value.into();
        let Some(format) = self.format() else {
            return self.element(row, column)?.assign(value)?.wait();
        };
        self.check_index(0, row).and(self.check_index(1, column))?;
        let [line, index] = format.orient([row, column]);
        let SparseParts { indices, values, .. } = self.line(line)?.parts()?;
        let values =
            values.ok_or_else(|| unsupported("it is a pattern, so it has no values to set"))?;
        let mut left = value;
        for (at, _) in (0..).zip(positions(&indices)?).filter(|&(_, stored)| stored == index) {
            values.slice(s![at])?.assign(std::mem::replace(&mut left, Number::Int(0)))?.wait()?;
        }
        if left.cast::<crate::Bool>().get() {
            return Err(unsupported(format!(
                "it stores no entry at [{row}, {column}]: use fill()"
            )));
        }
        Ok(())
    }

    /// A view of one line of a sparse matrix, as a CSR matrix of one row.
    fn line(&self, line: usize) -> Result<Self> {
        let (format, SparseParts { indptr, indices, values }) =
            self.sparse_storage().ok_or_else(not_sparse)?;
        let ends = positions(&part(&indptr, [line, line + 2])?)?;
        let ends @ [start, end] = [ends[0], ends[1]];
        if start > end || end > indices.len() {
            let cause =
                format!("indptr[{line}] and the next offset no longer delimit stored entries");
            return Err(Fault::Value.of("matrix", cause));
        }
        let parts = SparseParts {
            indptr: create::adopt(indptr.queue(), vec![0, (end - start) as i64])?,
            indices: part(&indices, ends)?,
            values: values.map(|values| part(&values, ends)).transpose()?,
        };
        Self::from_unread_parts(Format::Csr, [1, format.orient(self.shape)[1]], parts)
    }

    /// A copy of one line's indices, in rising order, and its values, with duplicates summed.
    fn summed_line(&self, line: usize) -> Result<(Array, Array)> {
        let parts = self.line(line)?.on_host()?.to_sparse(Format::Csr)?.parts()?;
        let queue = self.queue();
        let home =
            |array: Array| if queue.is_gpu() { Array::copy_of(&queue, array) } else { Ok(array) };
        Ok((home(parts.indices.clone())?, home(parts.values_or_true()?)?))
    }

    /// A copy of a CSR matrix's row: its columns in rising order, and its values, summed.
    pub fn row(&self, row: usize) -> Result<(Array, Array)> {
        self.check_index(0, row)?;
        if self.format() == Some(Format::Csc) {
            return Err(unsupported("it is CSC, so its rows are scattered: convert it to CSR"));
        }
        self.summed_line(row)
    }

    /// The columns that a row of a CSR matrix stores, in rising order.
    pub fn row_columns(&self, row: usize) -> Result<Vec<usize>> {
        positions(&self.row(row)?.0)
    }

    /// Those columns, each with its value as any type that it [fits](DType::fits).
    pub fn row_entries<T: Scalar>(&self, row: usize) -> Result<Vec<(usize, T)>> {
        let (columns, values) = self.row(row)?;
        Ok(positions(&columns)?.into_iter().zip(values.to_vec()?).collect())
    }

    /// The stored values along one axis: a dense matrix's in the order of its memory, by columns
    /// only if it is column-major. This shares the memory unless its elements have gaps.
    ///
    /// [`Array::host_view`] then borrows them, and [`Array::to_vec`] copies them from a device.
    pub fn data(&self) -> Result<Array> {
        let Ok(array) = self.array() else {
            return self
                .parts()?
                .values
                .ok_or_else(|| unsupported("it is a pattern, so it has no values"));
        };
        let by_columns =
            !array.layout().is_row_major() && array.transpose().layout().is_row_major();
        let array = match array.layout().is_row_major() {
            true => array.clone(),
            false if by_columns => array.transpose(),
            // Frozen, so that a write meant for the matrix is refused and not lost.
            false => crate::astype(array, array.dtype()).run()?.freeze()?,
        };
        array.reshape(&[array.len() as isize])
    }

    /// Waits, and copies every element out in row-major order, zeros too.
    pub fn to_vec<T: Scalar>(&self) -> Result<Vec<T>> {
        match self.array() {
            Ok(array) => array.to_vec(),
            Err(_) => self.on_host()?.to_dense()?.to_vec(),
        }
    }
}
