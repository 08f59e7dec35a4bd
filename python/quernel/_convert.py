"""Other packages' containers as arrays that kernels can read."""

import dataclasses
import itertools
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from quernel import _native


def _holds_masked_array(obj: object) -> bool:
    """NumPy drops the masks of arrays inside a list, so each level of one is searched."""
    masked = sys.modules.get("numpy.ma")
    if masked is None:
        return False
    level: list[Any] = [obj]
    for _ in range(64):
        kinds = set(map(type, level))
        if any(issubclass(kind, masked.MaskedArray) for kind in kinds):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        nested = {id(item): item for item in level if isinstance(item, list | tuple)}
        level = list(itertools.chain.from_iterable(nested.values()))
    return False


def is_scipy_sparse(obj: object) -> bool:
    """Whether `obj` is a SciPy sparse matrix or array. This never imports SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(obj))


def unwrapped(obj: Any) -> Any:
    """A dense `Matrix`'s array. Anything else is returned as it is."""
    return obj.array if isinstance(obj, _native.MatrixBase) and obj.format == "dense" else obj


def _is_mixed_table(obj: Any) -> bool:
    """Whether `obj` is pandas data, all numbers and booleans, that NumPy would hold as objects."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(obj, pandas.DataFrame | pandas.Series):
        return False
    dtypes = [obj.dtype] if obj.ndim == 1 else obj.dtypes
    return all(dtype.kind in "biuf" for dtype in dtypes) and np.asarray(obj).dtype == object


def as_numpy(obj: Any, name: str, dtype: npt.DTypeLike | None = None) -> npt.NDArray[Any]:
    """`obj` as an `ndarray`, with no copy if it has memory to share. `dtype` is for lists."""
    if _holds_masked_array(obj):
        raise TypeError(
            f"{name}: masked arrays are not supported; use .compressed(), or .filled(nan) with a "
            "nan* function"
        )
    if is_scipy_sparse(obj):
        raise TypeError(f"{name}: this function takes dense input; use .toarray()")
    if isinstance(obj, _native.MatrixBase) and obj.format != "dense":
        raise TypeError(f"{name}: this function takes dense input; use .to_dense()")
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        return np.from_dlpack(obj)
    if _is_mixed_table(obj):
        return np.asarray(obj.to_numpy(np.float64, na_value=np.nan))
    try:
        return np.asarray(obj, dtype=None if isinstance(obj, np.ndarray) else dtype)
    except (ValueError, OverflowError) as error:
        raise type(error)(f"{name}: {error}") from None


def as_operand(obj: Any, name: str) -> "npt.NDArray[Any] | _native.ArrayBase":
    """`obj` as a quernel array, or as an aligned `ndarray` in native byte order."""
    obj = unwrapped(obj)
    if isinstance(obj, _native.ArrayBase):
        return obj
    array = as_numpy(obj, name)
    if array.dtype.kind in "biufc" and not _native.is_plain(array):
        array = array.astype(array.dtype.newbyteorder("="))
    if not _native.is_plain(array):
        raise TypeError(f"{name}: its elements are {array.dtype}, which quernel has no arrays of")
    return array


@dataclasses.dataclass(frozen=True)
class SparseParts:
    """A sparse argument's arrays, NumPy's or quernel's. Calls take it as they take a matrix."""

    format: Literal["csr", "csc"]
    shape: tuple[int, int]
    values: Any
    indices: Any
    indptr: Any

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.values.dtype
        return dtype

    def map(self, convert: Callable[[Any], Any]) -> "SparseParts":
        arrays = map(convert, (self.values, self.indices, self.indptr))
        return SparseParts(self.format, self.shape, *arrays)


def _rows_of(obj: Any) -> SparseParts:
    """Another SciPy format as CSR. Duplicates are kept, since `tocsr` would let their sums wrap."""
    rows = obj.tocsr()
    if obj.format != "coo" or rows.nnz == obj.nnz:
        return SparseParts("csr", obj.shape, rows.data, rows.indices, rows.indptr)
    order = np.argsort(obj.row, kind="stable")
    indptr = np.searchsorted(obj.row[order], np.arange(obj.shape[0] + 1))
    return SparseParts("csr", obj.shape, obj.data[order], obj.col[order].astype(np.int64), indptr)


def sparse_parts(obj: Any, name: str) -> SparseParts | None:
    """The arrays of `obj` if it is sparse. SciPy's CSR and CSC are not copied."""
    if isinstance(obj, _native.MatrixBase) and obj.format != "dense":
        return SparseParts(obj.format, obj.shape, *obj._parts())
    if not is_scipy_sparse(obj):
        return obj if isinstance(obj, SparseParts) else None
    if len(obj.shape) != 2:
        raise ValueError(f"{name}: a sparse array must be 2-D, but has shape {obj.shape}")
    if obj.format not in ("csr", "csc"):
        return _rows_of(obj).map(lambda part: as_operand(part, name))
    parts = SparseParts(obj.format, obj.shape, obj.data, obj.indices, obj.indptr)
    return parts.map(lambda part: as_operand(part, name))


def as_input(obj: Any, name: str) -> Any:
    """As `as_operand`. A sparse `obj` becomes a tuple of its values, indices, offsets and form."""
    parts = sparse_parts(obj, name)
    if parts is None:
        return as_operand(obj, name)
    return parts.values, parts.indices, parts.indptr, (parts.format, *parts.shape)


def is_tracked(obj: object) -> bool:
    """Whether `obj` is on a queue, so that a call on it returns arrays at once."""
    held = obj.values if isinstance(obj, SparseParts) else obj
    return isinstance(held, _native.ArrayBase | _native.MatrixBase)


def as_output(obj: Any) -> Any:
    """The `out` argument as a quernel array or a plain `ndarray` over the same memory."""
    obj = unwrapped(obj)
    if isinstance(obj, _native.ArrayBase):
        return obj
    if not isinstance(obj, np.ndarray):
        raise TypeError(f"out: expected a NumPy or quernel array, got {type(obj).__name__}")
    return as_numpy(obj, "out")
