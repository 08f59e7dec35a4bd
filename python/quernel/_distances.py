"""Distances between rows, with SciPy's names and parameters, and exact neighbour search."""

from __future__ import annotations

from typing import Any

import numpy as np

from quernel import _native
from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Out, Result, Rows, kernel
from quernel._convert import as_operand, is_tracked, sparse_parts

__all__ = ["Index", "cdist", "knn", "pdist", "radius", "squareform"]


@kernel
def cdist(
    x: Rows,
    y: Rows,
    metric: str = "euclidean",
    *,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
    **params: Any,
) -> Result:
    """The distance from each row of `x` to each row of `y`, as a matrix.

    `params` are the metric's: `p`, `w`, `V` or `VI`. The result is float32 if both inputs are
    float32 or both float16, and float64 otherwise. A float64 `out` is computed in float64.
    """


@kernel
def pdist(
    x: Rows,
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
    x: Operand,
    force: str = "no",
    checks: bool = True,
    *,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The square matrix of a condensed one, or the reverse.

    A `force` of "tomatrix" or "tovector" refuses an input that would convert the other way. With
    `checks`, a square matrix must be symmetric and have a zero diagonal.
    """


@kernel
def knn(
    x: Rows | None,
    data: Rows,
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
    x: Rows | None,
    data: Rows,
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
        data: Rows,
        metric: str = "euclidean",
        *,
        queue: OnQueue = None,
        depends: Depends = None,
        **params: Any,
    ) -> None:
        def copy(array: Any) -> Any:
            return _native.call("astype", array, queue=queue, depends=depends)

        parts = sparse_parts(data, "data")
        self._queue = queue
        self._data: Any = copy(data) if parts is None else parts.map(copy)
        self._params = {name: _copied(name, value) for name, value in params.items()}
        self._params["metric"] = metric
        self._prepared = _native.unprepared_index()
        distances, _ = self.knn(None, 0)
        if isinstance(distances, Array):
            distances.wait()

    def __len__(self) -> int:
        return int(self._data.shape[0])

    def __repr__(self) -> str:
        data, metric = self._data, self._params["metric"]
        return f"<quernel.Index of {data.shape} {data.dtype}, metric={metric!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_index, (self._data, self._params)

    def knn(
        self, x: Rows | None, k: int, *, queue: OnQueue = None, depends: Depends = None
    ) -> Result:
        """As `quernel.knn`."""
        return self._search("knn", x, queue, k=k, depends=depends)

    def radius(
        self, x: Rows | None, r: float, *, queue: OnQueue = None, depends: Depends = None
    ) -> Result:
        """As `quernel.radius`."""
        return self._search("radius", x, queue, r=r, depends=depends)

    def _search(self, name: str, x: Rows | None, queue: OnQueue, **keywords: Any) -> Result:
        if queue is None and not is_tracked(x):
            queue = self._queue
        results = _native.call(
            name, x, self._data, index=self._prepared, queue=queue, **self._params, **keywords
        )
        if x is None or is_tracked(x) or not is_tracked(self._data):
            return results
        return tuple(result.asnumpy() for result in results)


def _copied(name: str, value: Any) -> Any:
    """A metric's parameter, safe from later changes to the caller's array."""
    if value is None or name == "p":
        return value
    value = as_operand(value, name)
    return np.array(value.asnumpy() if isinstance(value, Array) else value)


def _rebuild_index(data: Rows, params: dict[str, Any]) -> Index:
    return Index(data, **params)
