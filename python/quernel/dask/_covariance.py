"""Covariance matrices."""

from __future__ import annotations

import functools
from typing import Any

import dask.array as da
import numpy as np
import numpy.typing as npt

import quernel
from quernel._native import Queue, call
from quernel.dask._graph import Block, States, aligned, as_dask, sample, whole


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: npt.DTypeLike | None = None,
) -> da.Array:
    """As `quernel.cov`. The result is one chunk."""
    m, y = _by_rows("m", as_dask("m", m), rowvar), as_dask("y", y)
    if y is not None:
        # NumPy takes a single row for one variable whatever `rowvar` says.
        y = _by_rows("y", y, rowvar or y.shape == (1, m.shape[1]))
        if y.shape[1] == m.shape[1] and y.npartitions > m.npartitions:
            m = m.rechunk({1: y.chunks[1]})
        y = aligned("y", y, [y.chunks[0], m.chunks[1]]) if m.shape[0] else None
    fweights = aligned("fweights", as_dask("fweights", fweights), m.chunks[1:])
    aweights = aligned("aweights", as_dask("aweights", aweights), m.chunks[1:])
    weights = sample(fweights), sample(aweights)
    dtype = quernel.cov(sample(m), sample(y), True, bias, ddof, *weights, dtype=dtype).dtype

    variables = m.shape[0] + (0 if y is None else y.shape[0])
    shape = () if variables == 1 else (variables, variables)
    weighted_by = "aweights" if aweights is not None else None if fweights is None else "fweights"
    ddof = int(not bias) if ddof is None else ddof
    finish = functools.partial(_matrix, ddof, weighted_by, shape, dtype)
    states = comoments(m, y, fweights, aweights)
    result: da.Array = states.finished([(length,) for length in shape], dtype, finish)
    return result


def comoments(m: Any, y: Any = None, fweights: Any = None, aweights: Any = None) -> States:
    """Rust's one state for arrays that have a row for each variable, and are aligned."""
    states = States.of(
        _comoments, m=(m, "vo"), y=(y, "uo"), fweights=(fweights, "o"), aweights=(aweights, "o")
    )
    return states.merged(_merge_comoments)


def _by_rows(name: str, array: Any, rowvar: bool) -> Any:
    if array.ndim > 2:
        raise ValueError(f"{name}: has shape {array.shape}, which is more than 2 dimensions")
    return whole(name, da.atleast_2d(array if rowvar else array.T), 0)


def _comoments(m: Block, y: Any, fweights: Any, aweights: Any, *, queue: Queue) -> Any:
    return call("comoments", m, y, fweights, aweights, queue=queue)


def _merge_comoments(*states: Block, queue: Queue) -> Block:
    return functools.reduce(functools.partial(call, "merge_comoments", queue=queue), states)


def _matrix(
    ddof: int,
    weighted_by: str | None,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    state: Block,
    *,
    queue: Queue,
) -> Any:
    finish = functools.partial(call, "finish_comoments", state, queue=queue)
    if weighted_by and finish(statistic="count") == 0:
        raise ZeroDivisionError(f"{weighted_by}: the weights sum to zero")
    matrix = finish(statistic="cov", ddof=ddof).reshape(shape)
    return call("astype", matrix, dtype=dtype, queue=queue)
