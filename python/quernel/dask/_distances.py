"""Distances and nearest neighbours."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.base import compute

import quernel
from quernel._convert import is_scipy_sparse
from quernel._native import Queue, call
from quernel.dask._covariance import comoments
from quernel.dask._graph import Block, States, as_dask, delivered, whole
from quernel.dask._reductions import var


def cdist(
    x: Any, y: Any, metric: str = "euclidean", *, out: da.Array | None = None, **params: Any
) -> da.Array:
    """As `quernel.cdist`, in the row chunks of `x` by those of `y`. `V` or `VI` is that of `y`."""
    x, y, [params] = _rows("x", x), _rows("y", y), compute(params)
    if isinstance(out, da.Array) and out.dtype == np.float64 and x.dtype.kind == "f":
        x = x.astype(np.float64)
    dtype = quernel.cdist(no_rows(x), no_rows(y), metric, **params).dtype
    states = States.of(quernel.cdist, x=(x, "ik"), y=(y, "jk"), **_metric(metric, params, y))
    return delivered(states.finished([x.chunks[0], y.chunks[0]], dtype), out)


def knn(
    x: Any, data: Any, k: int, metric: str = "euclidean", **params: Any
) -> tuple[da.Array, da.Array]:
    """As `quernel.knn`, in the row chunks of `x`. Indices count through all of `data`."""
    data, k, [params] = _rows("data", data), operator.index(k), compute(params)
    own, x = x is None, data if x is None else _rows("x", x)
    tried: dict[str, Any] = params | (
        {"VI": np.eye(data.shape[1])} if _estimates("VI", metric, params) else {}
    )
    dtype = quernel.knn(no_rows(x), no_rows(data), min(k, 0), metric, **tried)[0].dtype
    _check_k(k, data.shape[0] - own)

    search = functools.partial(_search, k)
    states = States.of(search, **pairs(x, data, own), **_metric(metric, params, data))
    states = states.merged(functools.partial(_nearest, k, metric.lower() == "inner_product"), "j")
    chunks = [x.chunks[0], (k,)]
    return (
        states.finished(chunks, dtype, functools.partial(_result, k, "distances")),
        states.finished(chunks, np.int64, functools.partial(_result, k, "indices")),
    )


def pairs(x: Any, data: Any, own: bool) -> dict[str, tuple[Any, str]]:
    """Every block of `x` with every block of `data`. `i == j` where `own` rows meet themselves."""
    numbers = da.arange(data.numblocks[0], chunks=1) if own else None
    return {"x": (x, "ik"), "data": (data, "jk"), "i": (numbers, "i"), "j": (numbers, "j")}


def no_rows(points: Any) -> Block:
    return np.empty((0, points.shape[1]), points.dtype)


def _rows(name: str, points: Any) -> Any:
    points = as_dask(name, points)
    if points.ndim != 2:
        raise ValueError(f"{name}: must be 2-D, one row a point, but has shape {points.shape}")
    return whole(name, points, 1)


def _estimates(spread: str, metric: str, params: dict[str, Any]) -> bool:
    needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric.lower())
    return needed == spread and params.get(spread) is None


def _metric(metric: str, params: dict[str, Any], data: Any) -> dict[str, tuple[Any, Iterable[str]]]:
    """A metric's arguments. A spread that is not given comes from all of `data`, not each block."""
    arguments: dict[str, tuple[Any, Iterable[str]]]
    arguments = {name: (value, "") for name, value in (params | {"metric": metric}).items()}
    for spread in ("V", "VI"):
        if _estimates(spread, metric, params) and is_scipy_sparse(data._meta):
            raise NotImplementedError(f"{spread}: give it; it is not estimated from sparse chunks")
    if _estimates("V", metric, params):
        arguments["V"] = (var(data, axis=0, dtype=np.float64, ddof=1), "k")
    if _estimates("VI", metric, params):
        inverse = comoments(data.T).finished([data.chunks[1]] * 2, np.float64, _inverse_covariance)
        arguments["VI"] = (inverse, "kl")
    return arguments


def _inverse_covariance(state: Block, *, queue: Queue) -> Any:
    """By way of the correlations, so that the columns' units do not matter."""
    finish = functools.partial(call, "finish_comoments", state, queue=queue)
    correlations, deviations = (
        finish(statistic="corrcoef"),
        np.sqrt(finish(statistic="cov").diagonal()),
    )
    if not np.isfinite(correlations).all() or (
        np.linalg.matrix_rank(correlations, hermitian=True) < len(correlations)
    ):
        raise ValueError("VI: cannot be estimated: the rows' covariance is singular or not finite")
    return np.linalg.inv(correlations) / deviations / deviations[:, None]


def _check_k(k: int, candidates: float) -> None:
    if k > 0 and k > candidates:
        raise ValueError(f"k: is {k}, but there are only {max(candidates, 0)} rows to choose from")


class _Found(NamedTuple):
    """The nearest among some `rows` of the data, which `indices` count from the first of."""

    distances: Block
    indices: Block
    rows: int


def _search(k: int, x: Any, data: Any, i: Any, j: Any, **options: Any) -> _Found:
    own, rows = i is not None and bool(i[0] == j[0]), data.shape[0]
    k = min(k, max(rows - own, 0))
    distances, indices = quernel.knn(None if own else x, data, k, **options)
    return _Found(distances, indices, rows)


def _nearest(k: int, largest: bool, *states: _Found, queue: Queue) -> _Found:
    *starts, rows = np.cumsum([0] + [state.rows for state in states])
    distances = np.hstack([state.distances for state in states])
    indices = np.hstack([state.indices + at for state, at in zip(states, starts, strict=True)])
    # Equal distances are in rising order of index, and NumPy too ranks NaN last.
    order = np.argsort(-distances if largest else distances, axis=1, kind="stable")[:, :k]
    nearest = [np.take_along_axis(table, order, axis=1) for table in (distances, indices)]
    return _Found(nearest[0], nearest[1], int(rows))


def _result(k: int, field: str, state: _Found, *, queue: Queue) -> Any:
    _check_k(k, state.indices.shape[1])
    return getattr(state, field)
