"""The 2-D handle over dense or sparse storage, and its way to and from NumPy and SciPy."""

from __future__ import annotations

import operator
from typing import Any, Literal, Self, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from quernel import _native
from quernel._array import Array, ShapeLike, as_integers
from quernel._binding import OnQueue, Operand
from quernel._convert import is_scipy_sparse, sparse_parts
from quernel._creation import asarray, zeros
from quernel._native import MatrixBase, call

__all__ = ["Matrix"]

Order: TypeAlias = Literal["C", "F"]
Compression: TypeAlias = Literal["csr", "csc"]

_PICKLE_FORMAT = 1


def _height_and_width(shape: ShapeLike) -> tuple[int, int]:
    lengths = as_integers(shape)
    if len(lengths) != 2 or not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"shape: {tuple(lengths)} is not a height and a width")
    return lengths[0], lengths[1]


def _is_by_columns(order: str) -> bool:
    if order not in ("C", "F"):
        raise ValueError(f"order: {order!r} is not one of C, F")
    return order == "F"


def _positions(given: Any, **options: Any) -> Array:
    """Indices or offsets as an array. NumPy takes an empty list for floats."""
    is_empty = isinstance(given, list | tuple) and not given
    return asarray(given, np.int64 if is_empty else None, **options)


class Matrix(MatrixBase):
    """A dense or sparse matrix on a queue.

    `obj` is a 2-D array of any kind, a SciPy sparse matrix or array, or a `Matrix`. Its memory is
    shared where possible, and `queue`, `usm_type` and `copy` are as in `asarray`. CSR and CSC keep
    their form, and SciPy's other formats become CSR. Sparse structure is checked.

    A dense matrix is taken wherever an array is, and a sparse one by the distance functions. Like
    an `Array`, it makes a call return arrays at once.
    """

    __slots__ = ()
    __module__ = "quernel"

    def __new__(
        cls,
        obj: Any,
        dtype: npt.DTypeLike | None = None,
        *,
        queue: OnQueue = None,
        usm_type: str | None = None,
        copy: bool | None = None,
    ) -> Self:
        options: dict[str, Any] = {"queue": queue, "usm_type": usm_type, "copy": copy}
        if copy is False and is_scipy_sparse(obj) and obj.format not in ("csr", "csc"):
            raise ValueError(f"copy: {obj.format} cannot become csr without one")
        parts = sparse_parts(obj, "obj")
        if parts is None:
            return cls._of(MatrixBase._dense(asarray(obj, dtype, **options)))
        if dtype is not None and parts.dtype != np.dtype(dtype):
            if copy is False:
                raise ValueError("copy: this conversion cannot be done without one")
            return cls(cls(obj, queue=queue).astype(dtype), usm_type=usm_type)
        if isinstance(obj, MatrixBase) and not (queue or usm_type or copy):
            return cls._of(obj)
        values = None if isinstance(obj, MatrixBase) and not obj.has_values else parts.values
        return cls.from_parts(
            values, parts.indices, parts.indptr, parts.shape, format=parts.format, **options
        )

    @classmethod
    def _of(cls, base: MatrixBase) -> Self:
        return MatrixBase.__new__(cls, base)

    def _on_host(self) -> MatrixBase:
        """This matrix, or if it is a sparse one on a GPU a copy whose structure the CPU reads."""
        if self.device.backend == "cpu" or not self.is_sparse:
            return self
        values, indices, indptr = (asarray(part, queue="cpu") for part in self._parts())
        stored = values if self.has_values else None
        return MatrixBase._sparse(self.format, self.shape, indptr, indices, stored)

    @classmethod
    def zeros(
        cls,
        shape: ShapeLike,
        dtype: npt.DTypeLike | None = None,
        *,
        format: Compression | Literal["dense"] = "dense",
        order: Order = "C",
        has_values: bool = True,
        queue: OnQueue = None,
        usm_type: str = "shared",
    ) -> Self:
        """A matrix of zeros, `float64` by default. A sparse one has no entries until `fill`."""
        height, width = _height_and_width(shape)
        place: dict[str, Any] = {"queue": queue, "usm_type": usm_type}
        if format == "dense":
            if not has_values:
                raise NotImplementedError("has_values: only a sparse matrix can be a pattern")
            return cls.from_flat(zeros(height * width, dtype, **place), shape, order=order)
        index = np.int32 if max(height, width) < 2**31 else np.int64
        indptr = zeros((width if format == "csc" else height) + 1, index, **place)
        values = zeros(0, dtype, **place) if has_values else None
        return cls.from_parts(values, zeros(0, index, **place), indptr, shape, format=format)

    @classmethod
    def from_flat(
        cls,
        data: Operand,
        shape: ShapeLike,
        dtype: npt.DTypeLike | None = None,
        *,
        order: Order = "C",
        queue: OnQueue = None,
        usm_type: str | None = None,
        copy: bool | None = None,
    ) -> Self:
        """A dense matrix of 1-D `data`, which lies by rows, or by columns for `order="F"`."""
        height, width = _height_and_width(shape)
        flat = asarray(data, dtype, queue=queue, usm_type=usm_type, copy=copy)
        if flat.shape != (height * width,):
            raise ValueError(f"data: shape {flat.shape} is not {height} x {width} elements, flat")
        if _is_by_columns(order):
            return cls(flat.reshape(width, height).T)
        return cls(flat.reshape(height, width))

    @classmethod
    def from_parts(
        cls,
        values: Operand | None,
        indices: Operand,
        indptr: Operand,
        shape: ShapeLike,
        *,
        format: Compression = "csr",
        queue: OnQueue = None,
        usm_type: str | None = None,
        copy: bool | None = None,
    ) -> Self:
        """A sparse matrix of SciPy's three arrays, or a pattern if `values` is None.

        Entries may come in any order, and duplicates add up. This waits, and checks the structure.
        """
        options: dict[str, Any] = {"queue": queue, "usm_type": usm_type, "copy": copy}
        structure = _positions(indptr, **options), _positions(indices, **options)
        stored = None if values is None else asarray(values, **options)
        matrix = cls._of(MatrixBase._sparse(format, _height_and_width(shape), *structure, stored))
        call("check_sparse", matrix._on_host()).wait()
        return matrix

    @property
    def height(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.shape[1]

    @property
    def is_sparse(self) -> bool:
        """Whether it stores only some of its elements."""
        return self.format != "dense"

    @property
    def device(self) -> _native.Device:
        """The device of its queue."""
        return self.queue.device

    @property
    def usm_type(self) -> str:
        """The kind of its memory: "host", "shared" or "device"."""
        return (self._parts()[0] if self.is_sparse else self.array).usm_type

    @property
    def indptr(self) -> Array:
        """Where each of a sparse matrix's rows (CSR) or columns (CSC) starts, and the last ends."""
        return self._parts()[2]

    @property
    def indices(self) -> Array:
        """The column (CSR) or row (CSC) of each of a sparse matrix's entries."""
        return self._parts()[1]

    @property
    def nnz(self) -> int:
        """The number of stored elements, which counts zeros and duplicates as SciPy does."""
        return int(self.indptr[-1]) if self.is_sparse else self.height * self.width

    @property
    def T(self) -> Self:
        """As `transpose()`."""
        return self.transpose()

    def transpose(self) -> Self:
        """A view with the rows as columns. CSR becomes CSC, and row-major column-major."""
        return self._of(self._transpose())

    def to_queue(self, queue: OnQueue) -> Self:
        """The same memory on another queue."""
        return self._of(self._to_queue(queue))

    def _position(self, axis: int, index: SupportsIndex) -> int:
        at, length, name = operator.index(index), self.shape[axis], ("row", "column")[axis]
        if not -length <= at < length:
            raise IndexError(f"{name}: {at} is out of range for {length} {name}s")
        return at % length

    def get(self, row: SupportsIndex, column: SupportsIndex) -> Any:
        """Waits, and returns one element as a Python number. `matrix[row, column]` is the same."""
        return self._element(self._position(0, row), self._position(1, column)).item()

    def set(self, row: SupportsIndex, column: SupportsIndex, value: complex | np.generic) -> None:
        """Sets one element. In a sparse matrix, only a stored entry can become non-zero."""
        self._set(self._position(0, row), self._position(1, column), value)

    def __getitem__(self, key: tuple[SupportsIndex, SupportsIndex]) -> Any:
        return self.get(*_cell(key))

    def __setitem__(
        self, key: tuple[SupportsIndex, SupportsIndex], value: complex | np.generic
    ) -> None:
        self.set(*_cell(key), value)

    def row_columns(self, row: SupportsIndex) -> list[int]:
        """The columns that a row of a CSR matrix stores, in rising order."""
        return list(self._row(self._position(0, row))[0].tolist())

    def row_entries(self, row: SupportsIndex) -> list[tuple[int, Any]]:
        """Those columns, each with its value. Duplicates are summed."""
        columns, values = self._row(self._position(0, row))
        return list(zip(columns.tolist(), values.tolist(), strict=True))

    def fill(self, values: Operand | None, indices: Operand, indptr: Operand) -> None:
        """Replaces a sparse matrix's entries by checked copies. A pattern's values are None.

        The values are converted to its element type. If they are refused, it stays as it was.
        """
        format = self._compression()
        place: dict[str, Any] = {"queue": self.queue, "usm_type": self.usm_type, "copy": True}
        structure = _positions(indices, **place), _positions(indptr, **place)
        stored = None if values is None else asarray(values, self.dtype, **place)
        self._replace_entries(self.from_parts(stored, *structure, self.shape, format=format))

    def _compression(self) -> Compression:
        if self.format == "dense":
            raise NotImplementedError("matrix: it is dense, so it has no entries: use to_csr()")
        return self.format

    def numpy_view(self) -> npt.NDArray[Any]:
        """Waits, and returns a writable NumPy view of a dense matrix, which keeps it alive."""
        if self.usm_type == "device":
            raise NotImplementedError("matrix: device memory has no host view: use asnumpy()")
        return self.array._export()

    def asnumpy(self) -> npt.NDArray[Any]:
        """Waits, and copies every element into a NumPy array, zeros too."""
        return (self._of(self._on_host()).to_dense() if self.is_sparse else self).array.asnumpy()

    def copy_from(self, source: Operand) -> None:
        """Copies an array of the same shape into a dense matrix."""
        target, given = self.array, asarray(source, queue=self.queue)
        if given.shape != self.shape:
            raise ValueError(f"source: its shape is {given.shape}, and the matrix's {self.shape}")
        target[...] = given

    def to_dense(self, order: Order = "C") -> Self:
        """A dense copy that lies by rows, or by columns for `order="F"`."""
        if _is_by_columns(order):
            return self.T.to_dense().T
        return self._of(MatrixBase._dense(call("to_dense" if self.is_sparse else "astype", self)))

    def to_csr(self, index_dtype: npt.DTypeLike | None = None) -> Self:
        """A CSR copy with each row sorted and its duplicates summed.

        `index_dtype` is `int32` or `int64`: by default `int32`, unless the indices are 64-bit or
        that is too small.
        """
        return self._to_sparse("csr", index_dtype)

    def to_csc(self, index_dtype: npt.DTypeLike | None = None) -> Self:
        """As `to_csr`, by columns."""
        return self._to_sparse("csc", index_dtype)

    def _to_sparse(self, format: Compression, index_dtype: npt.DTypeLike | None) -> Self:
        index = None if index_dtype is None else np.dtype(index_dtype)
        values, indices, indptr = call("to_sparse", self, format=format, index_dtype=index)
        stored = values if self.has_values else None
        return self._of(MatrixBase._sparse(format, self.shape, indptr, indices, stored))

    def to_scipy(self, *, copy: bool = False) -> Any:
        """Waits, and returns a SciPy `csr_array` or `csc_array`. A dense matrix becomes CSR.

        It shares the memory unless `copy` is set, the memory is a device's, or SciPy needs other
        index types. SciPy sorts and sums its arrays in place when it sees fit.
        """
        import scipy.sparse

        # A pattern's values are one true, repeated, which SciPy could not write to.
        if not (self.is_sparse and self.has_values):
            matrix = self.astype(bool) if self.is_sparse else self.to_csr()
            return matrix.to_scipy()
        parts = tuple(part.asnumpy() if copy else np.asarray(part) for part in self._parts())
        return getattr(scipy.sparse, f"{self.format}_array")(parts, shape=self.shape)

    def astype(self, dtype: npt.DTypeLike) -> Self:
        """A copy in the same form with another element type. Duplicates are summed first.

        A pattern's entries become ones.
        """
        if not self.is_sparse:
            return type(self)(self.array.astype(dtype))
        format = self._compression()
        values, indices, indptr = self._to_sparse(format, None)._parts()
        return self._of(
            MatrixBase._sparse(format, self.shape, indptr, indices, values.astype(dtype))
        )

    def copy(self) -> Self:
        """A copy that shares nothing, in the same form and order."""
        return type(self)(self, copy=True) if self.is_sparse else self.to_dense(self._order())

    def _order(self) -> Order:
        down, across = map(abs, self.array.strides)
        return "F" if down < across else "C"

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if self.is_sparse:
            raise TypeError("matrix: it is sparse, so it is no array: use asnumpy() or to_dense()")
        return self.array.__array__(dtype, copy)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_sparse:
            values, indices, indptr = self._parts()
            stored = values.asnumpy() if self.has_values else None
            form, arrays = str(self.format), [indptr.asnumpy(), indices.asnumpy(), stored]
        else:
            form = self._order()
            arrays = [(self.T if form == "F" else self).asnumpy().ravel()]
        return _unpickle, (_PICKLE_FORMAT, form, self.shape, self.usm_type, *arrays)


def _cell(key: Any) -> tuple[SupportsIndex, SupportsIndex]:
    if not (isinstance(key, tuple) and len(key) == 2):
        raise TypeError("index: a matrix takes a row and a column; slice a dense one's .array")
    return key[0], key[1]


def _unpickle(version: int, *stored: Any) -> Matrix:
    """Pickles name this function, so it keeps its name, module and formats."""
    if version != _PICKLE_FORMAT:
        raise ValueError(f"pickle: format {version} needs a newer quernel")
    form, shape, usm_type, *arrays = stored
    if form in ("C", "F"):
        return Matrix.from_flat(arrays[0], shape, order=form, usm_type=usm_type, copy=True)
    indptr, indices, values = arrays
    return Matrix.from_parts(
        values, indices, indptr, shape, format=form, usm_type=usm_type, copy=True
    )
