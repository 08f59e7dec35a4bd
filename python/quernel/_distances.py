"""Distances between rows, with SciPy's names and parameters, and exact neighbour search."""

from __future__ import annotations

from typing import Any

import numpy as np

from quernel import _native
from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Out, Result, kernel
from quernel._convert import as_operand

__all__ = ["Index", "cdist", "knn", "pdist", "radius", "squareform"]


@kernel
def cdist(
    x: Operand,
    y: Operand,
    metric: str = "euclidean",
    *,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
    **params: Any,
) -> Result:
    """The distance from each row of `x` to each row of `y`, as a matrix.

    `params` are the metric's: `p`, `w`, `V` or `VI`. The result is float32 if both inputs are
    float32 or both float16, and float64 otherwise.
    """


@kernel
def pdist(
    x: Operand,
    metric: str = "euclidean",
    *,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
    **params: Any,
) -> Result:
    """The distance between each pair of rows `i < j` of `x`, condensed as in SciPy."""


@kernel
def squareform(
    x: Operand, *, checks: bool = True, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """The square matrix of a condensed one, or the reverse.

    With `checks`, a square matrix must be symmetric and have a zero diagonal.
    """


@kernel
def knn(
    x: Operand | None,
    data: Operand,
    k: int,
    metric: str = "euclidean",
    *,
    queue: OnQueue = None,
    depends: Depends = None,
    **params: Any,
) -> Result:
    """`(distances, indices)` of the `k` rows of `data` nearest to each row of `x`, nearest first.

    With `x=None`, each row of `data` is searched for among the others. Ties go to the lowest
    index, and NaN ranks last.
    """


@kernel
def radius(
    x: Operand | None,
    data: Operand,
    r: float,
    metric: str = "euclidean",
    *,
    queue: OnQueue = None,
    depends: Depends = None,
    **params: Any,
) -> Result:
    """`(indptr, indices, distances)`, in CSR form, of the rows of `data` within `r` of each of `x`.

    With `x=None`, each row of `data` is searched for among the others.
    """


class Index:
    """A copy of `data`, prepared once for many searches under one metric.

    It gives the same answers as `knn` and `radius`, and any number of threads may search at once.
    """

    def __init__(
        self,
        data: Operand,
        metric: str = "euclidean",
        *,
        queue: OnQueue = None,
        depends: Depends = None,
        **params: Any,
    ) -> None:
        self._queue = queue
        self._data = _native.call("astype", data, queue=queue, depends=depends)
        self._params = {name: _copied(name, value) for name, value in params.items()}
        self._params["metric"] = metric
        self._prepared = _native.unprepared_index()
        distances, _ = self.knn(None, 0)
        if isinstance(distances, Array):
            distances.wait()

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        data, metric = self._data, self._params["metric"]
        return f"<quernel.Index of {data.shape} {data.dtype}, metric={metric!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_index, (self._data, self._params)

    def knn(
        self, x: Operand | None, k: int, *, queue: OnQueue = None, depends: Depends = None
    ) -> Result:
        """As `quernel.knn`."""
        return self._search("knn", x, queue, k=k, depends=depends)

    def radius(
        self, x: Operand | None, r: float, *, queue: OnQueue = None, depends: Depends = None
    ) -> Result:
        """As `quernel.radius`."""
        return self._search("radius", x, queue, r=r, depends=depends)

    def _search(self, name: str, x: Operand | None, queue: OnQueue, **keywords: Any) -> Result:
        if queue is None and not isinstance(x, Array):
            queue = self._queue
        results = _native.call(
            name, x, self._data, index=self._prepared, queue=queue, **self._params, **keywords
        )
        if x is None or isinstance(x, Array) or not isinstance(self._data, Array):
            return results
        return tuple(result.asnumpy() for result in results)


def _copied(name: str, value: Any) -> Any:
    """A metric's parameter, safe from later changes to the caller's array."""
    if value is None or name == "p":
        return value
    value = as_operand(value, name)
    return np.array(value.asnumpy() if isinstance(value, Array) else value)


def _rebuild_index(data: Operand, params: dict[str, Any]) -> Index:
    return Index(data, **params)
