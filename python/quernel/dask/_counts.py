"""Histograms and bin counts."""

from __future__ import annotations

import builtins
import functools
import math
from typing import Any, SupportsIndex

import dask.array as da
import numpy as np
from dask.base import compute

import quernel
from quernel._native import Queue, call
from quernel.dask._graph import Block, States, aligned, as_dask, sample


def bincount(x: Any, /, weights: Any = None, minlength: SupportsIndex = 0) -> da.Array:
    """As `quernel.bincount`. The result is one chunk, of unknown size."""
    x = as_dask("x", x)
    weights = aligned("weights", as_dask("weights", weights), x.chunks)
    dtype = quernel.bincount(sample(x), sample(weights), minlength).dtype
    states = States.of(_bincount, x=(x, "i"), weights=(weights, "i"), minlength=(minlength, ""))
    result: da.Array = states.merged(_add_counts).finished([(math.nan,)], dtype)
    return result


def histogram(
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Any = None,
) -> tuple[da.Array, da.Array]:
    """As `quernel.histogram`, where `bins` is their number or their edges, and not a rule."""
    if isinstance(bins, str):
        raise NotImplementedError("bins: give their number or their edges; a rule needs all data")
    a, (bins, range) = as_dask("a", a), compute(bins, range)
    weights = aligned("weights", as_dask("weights", weights), a.chunks)
    no_weights = None if weights is None else np.empty(0, weights.dtype)
    counts, edges = quernel.histogram(np.empty(0, a.dtype), bins, range, density, no_weights)

    axes = builtins.range(a.ndim)
    if range is None and np.ndim(bins) == 0:
        bounds = States.of(_bounds, a=(a, axes)).merged(_merge_bounds)
        edges = bounds.finished([edges.shape], edges.dtype, functools.partial(_edges, bins))
    states = States.of(_histogram, a=(a, axes), weights=(weights, axes), edges=(edges, "e"))
    edges = edges if isinstance(edges, da.Array) else da.from_array(edges, chunks=-1)
    finish = functools.partial(_totals, bool(density), counts.dtype)
    return states.merged(_add_counts).finished([counts.shape], counts.dtype, finish, edges), edges


def _bincount(x: Block, weights: Block | None, minlength: int, *, queue: Queue) -> Any:
    return quernel.bincount(x, weights, minlength, queue=queue)


def _histogram(a: Block, weights: Block | None, edges: Block, *, queue: Queue) -> Any:
    if weights is not None and weights.dtype.kind in "fc":
        # The totals are rounded to a narrow type once, at the end.
        weights = weights.astype(np.promote_types(weights.dtype, np.float64), copy=False)
    return quernel.histogram(a, edges, weights=weights, queue=queue)[0]


def _add_counts(*states: Block, queue: Queue) -> Any:
    table = np.zeros((len(states), max(map(len, states))), states[0].dtype)
    for row, state in zip(table, states, strict=True):
        row[: len(state)] = state
    return quernel.sum(table, axis=0, queue=queue)


def _bounds(a: Block, *, queue: Queue) -> Block:
    """The least and the greatest value, or none."""
    ends = [quernel.min(a, queue=queue), quernel.max(a, queue=queue)] if a.size else []
    return np.array(ends, a.dtype)


def _merge_bounds(*states: Block, queue: Queue) -> Block:
    return _bounds(np.concatenate(states), queue=queue)


def _edges(bins: int, bounds: Block, *, queue: Queue) -> Any:
    return quernel.histogram_bin_edges(bounds, bins, queue=queue)


def _totals(density: bool, dtype: Any, counts: Block, edges: Block, *, queue: Queue) -> Any:
    if density:
        # A bin's left edge is in that bin, unless the bin is empty.
        return quernel.histogram(edges[:-1], edges, density=True, weights=counts, queue=queue)[0]
    return call("astype", counts, dtype=dtype, queue=queue)
