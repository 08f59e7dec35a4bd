"""Seeded inputs. Each is drawn once and kept on disk, so that all libraries read the same bytes."""

import hashlib
import inspect
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from .environments import PEERS

Array = NDArray[Any]
Shape = int | tuple[int, ...]
P = ParamSpec("P")
f32, f64, i32, i64 = np.float32, np.float64, np.int32, np.int64
CACHE = PEERS / "data"
CSR_PARTS = ("data", "indices", "indptr")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True, repr=False)
class Data:
    """An array or CSR matrix that is not loaded yet. Index it, or take `.T`, for another layout."""

    key: str
    draw: Callable[[Generator], Any]
    seed: int = 0
    #: The transpositions (`None`) and slices that are applied to the stored array, in order.
    views: tuple[Any, ...] = ()
    #: What a report calls it.
    label: str = ""

    def __repr__(self) -> str:
        return f"Data({self.key}, {self.seed}, {self.views})"

    def __getitem__(self, index: Any) -> "Data":
        return replace(self, views=(*self.views, index))

    @property
    def T(self) -> "Data":
        return self[None]

    def reseeded(self, seed: int = 1) -> "Data":
        """Another draw from the same distribution."""
        return replace(self, seed=seed)

    @property
    def _path(self) -> Path:
        return CACHE / f"{self.key}-{self.seed}"

    def discard(self) -> None:
        """Frees the disk. The next use draws the same values again."""
        shutil.rmtree(self._path, ignore_errors=True)

    def store(self) -> Path:
        """The directory of .npy files that holds the draw."""
        path = self._path
        if not path.exists():
            value = self.draw(np.random.default_rng([int(self.key, 16), self.seed]))
            parts = {"dense": value}
            if not isinstance(value, np.ndarray):
                parts = {part: getattr(value, part) for part in (*CSR_PARTS, "shape")}
            draft = path.with_suffix(f".{os.getpid()}")
            draft.mkdir(parents=True)
            for part, array in parts.items():
                np.save(draft / part, np.ascontiguousarray(array))
            try:
                draft.rename(path)
            except OSError:  # Another run stored the same draw first.
                shutil.rmtree(draft)
        return path

    def load(self) -> Any:
        path = self.store()
        if (path / "dense.npy").exists():
            return self._viewed(np.load(path / "dense.npy"))
        from scipy.sparse import csr_matrix

        parts = tuple(np.load(path / f"{part}.npy") for part in CSR_PARTS)
        return self._viewed(csr_matrix(parts, shape=tuple(np.load(path / "shape.npy"))))

    def describe(self) -> dict[str, Any]:
        """Where a Rust runner finds the elements."""
        path = self.store()
        if (path / "dense.npy").exists():
            return _describe(path / "dense.npy", self._viewed)
        parts = {part: _describe(path / f"{part}.npy", np.asarray) for part in CSR_PARTS}
        return {"shape": np.load(path / "shape.npy").tolist(), **parts}

    def _viewed(self, array: Any) -> Any:
        for view in self.views:
            array = array.T if view is None else array[view]
        return array


def _describe(path: Path, view: Callable[[Array], Array]) -> dict[str, Any]:
    whole = np.load(path, mmap_mode="r")
    part = view(whole)
    return {
        "path": str(path),
        "header": whole.offset,
        "dtype": whole.dtype.name,
        "shape": part.shape,
        "strides": [stride // whole.itemsize for stride in part.strides],
        "offset": (part.ctypes.data - whole.ctypes.data) // whole.itemsize,
    }


def dataset(draw: Callable[Concatenate[Generator, P], Any]) -> Callable[P, Data]:
    """Turns `draw(rng, ...)`, which returns an array or CSR matrix, into a maker of `Data`."""
    source = inspect.getsource(draw)

    def make(*args: P.args, **kwargs: P.kwargs) -> Data:
        return Data(digest(source, args, kwargs), lambda rng: draw(rng, *args, **kwargs))

    return make


@dataset
def normal(rng: Generator, shape: Shape, dtype: DTypeLike, nan: float = 0.0) -> Array:
    """Normal around 3, with a share `nan` of NaN."""
    values = rng.normal(3, 1, shape).astype(dtype)
    if nan:
        values[rng.random(shape) < nan] = np.nan
    return values


@dataset
def uniform(
    rng: Generator, shape: Shape, dtype: DTypeLike, low: float = 0, high: float = 1
) -> Array:
    """Uniform between `low` and `high`."""
    return rng.uniform(low, high, shape).astype(dtype)


@dataset
def integers(
    rng: Generator, shape: Shape, dtype: DTypeLike, below: int, skew: float = 0.0
) -> Array:
    """Whole numbers in `range(below)`, with a share `skew` of them equal."""
    values = rng.integers(0, below, shape).astype(dtype)
    if skew:
        values[rng.random(shape) < skew] = below // 3
    return values


@dataset
def words(rng: Generator, shape: tuple[int, int], dtype: DTypeLike, per_row: int) -> Any:
    """CSR rows whose columns are drawn log-uniformly, as words are in text."""
    from scipy.sparse import csr_matrix

    rows, width = shape
    columns = (width ** rng.random(rows * per_row)).astype(i32) - 1
    values = rng.random(rows * per_row).astype(dtype)
    matrix = csr_matrix((values, columns, np.arange(rows + 1) * per_row), shape=shape)
    matrix.sum_duplicates()
    return matrix
