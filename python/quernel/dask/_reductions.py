"""Means, variances and extremes along any axes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
import numpy.typing as npt
from numpy.lib.array_utils import normalize_axis_tuple

import quernel
from quernel._binding import Axes
from quernel._native import Queue, call
from quernel.dask._graph import FAN_IN, Block, States, aligned, as_dask, delivered, sample, split


def mean(
    a: Any,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: da.Array | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> da.Array:
    """As `quernel.mean`."""
    return _reduce(_Moments, "mean", a, axis, out, keepdims, where, dtype=dtype)


def var(
    a: Any,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: da.Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    weights: Any = None,
) -> da.Array:
    """As `quernel.var`."""
    options = {"dtype": dtype, "ddof": ddof, "correction": correction}
    return _reduce(_Moments, "var", a, axis, out, keepdims, where, weights, **options)


def std(
    a: Any,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: da.Array | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float | None = None,
    weights: Any = None,
) -> da.Array:
    """As `quernel.std`."""
    options = {"dtype": dtype, "ddof": ddof, "correction": correction}
    return _reduce(_Moments, "std", a, axis, out, keepdims, where, weights, **options)


def min(
    a: Any,
    axis: Axes = None,
    out: da.Array | None = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Any = True,
) -> da.Array:
    """As `quernel.min`."""
    return _reduce(_Extremes, "min", a, axis, out, keepdims, where, initial=initial)


def max(
    a: Any,
    axis: Axes = None,
    out: da.Array | None = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Any = True,
) -> da.Array:
    """As `quernel.max`."""
    return _reduce(_Extremes, "max", a, axis, out, keepdims, where, initial=initial)


@dataclasses.dataclass(frozen=True)
class _Reduction:
    """The steps of one reduction. The weights' axes are `weighted`, in rising order."""

    name: str
    axes: tuple[int, ...]
    weighted: tuple[int, ...] | None
    keepdims: bool
    dtype: np.dtype[Any]
    options: dict[str, Any]

    def spread(self, weights: Block, a: Block) -> Block:
        missing = [axis for axis in range(a.ndim) if axis not in (self.weighted or ())]
        return np.broadcast_to(np.expand_dims(weights, missing), a.shape)

    def reduce(self, a: Block, where: Any, weights: Block | None, *, queue: Queue) -> Any:
        """The result for a block that holds all of the reduced axes."""
        options = self.options | {"keepdims": self.keepdims, "where": where, "queue": queue}
        if weights is not None:
            options["weights"] = self.spread(weights, a)
        return getattr(quernel, self.name)(a, self.axes, **options)


class _Moments(_Reduction):
    """A state is a list of Rust's: one for real values, and one for each part of complex ones."""

    def state(self, a: Block, where: Any, weights: Block | None, *, queue: Queue) -> list[Block]:
        if weights is not None:
            weights = self.spread(weights, a)
        if where is not True:
            # A weight of zero would not hide a NaN.
            a = quernel.where(where, a, False, queue=queue)
            kept = np.broadcast_to(where, a.shape)
            weights = kept if weights is None else quernel.where(kept, weights, False, queue=queue)
        return [
            call("moments", part, weights, axis=self.axes, keepdims=self.keepdims, queue=queue)
            for part in ([a.real, a.imag] if a.dtype.kind == "c" else [a])
        ]

    def merge(self, *states: list[Block], queue: Queue) -> list[Block]:
        merge = functools.partial(call, "merge_moments", queue=queue)
        return [functools.reduce(merge, parts) for parts in zip(*states, strict=True)]

    def finish(self, state: list[Block], *, queue: Queue) -> Any:
        finish = functools.partial(call, "finish_moments", queue=queue)
        if self.weighted is not None and not finish(state[0], statistic="count").all():
            raise ZeroDivisionError("weights: sum to zero, so they cannot be normalized")
        ddof = self.options.get("correction") or self.options.get("ddof")
        parts = [finish(part, statistic=self.name, ddof=ddof) for part in state]
        with np.errstate(over="ignore"):
            result = functools.reduce(_JOIN_PARTS[self.name], parts)
        # A mean of one value converts it with the checks of the plain function.
        return quernel.mean(np.asarray(result)[None], 0, self.dtype, queue=queue)


def _complex(real: Block, imaginary: Block) -> Block:
    return np.stack([real, imaginary], axis=-1).view(np.complex128)[..., 0]


_JOIN_PARTS: dict[str, Callable[[Any, Any], Any]] = {
    "mean": _complex,
    "var": np.add,
    "std": np.hypot,
}


class _Extremes(_Reduction):
    """A state is the result so far, or None if there have been no values."""

    def state(self, a: Block, where: Any, weights: None, *, queue: Queue) -> Any:
        if self.options["initial"] is None and any(a.shape[axis] == 0 for axis in self.axes):
            return None
        return self.reduce(a, where, weights, queue=queue)

    def merge(self, *states: Any, queue: Queue) -> Any:
        found = [state for state in states if state is not None]
        return call(self.name, np.stack(found), axis=0, queue=queue) if found else None

    def finish(self, state: Any, *, queue: Queue) -> Any:
        if state is None:
            raise ValueError(f"a: attempt to get {self.name} of an empty sequence")
        return state


def _weights_by_axis(weights: Any, a: Any, axes: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """NumPy's rule: weights have the shape of `a`, or that of `axes` in the order given."""
    if weights.ndim == a.ndim and np.array_equal(weights.shape, a.shape, equal_nan=True):
        return weights, tuple(range(a.ndim))
    return weights.transpose(np.argsort(axes).tolist()), tuple(sorted(axes))


def _reduce(
    kind: type[_Moments | _Extremes],
    name: str,
    a: Any,
    axis: Axes,
    out: da.Array | None,
    keepdims: bool,
    where: Any,
    weights: Any = None,
    **options: Any,
) -> da.Array:
    a, weights = as_dask("a", a), as_dask("weights", weights)
    where = True if where is True else as_dask("where", where)
    if isinstance(out, da.Array) and out.dtype.kind in "fc" and options.get("dtype", "") is None:
        options["dtype"] = out.dtype
    tried = {"where": where is True or sample(where)}
    if weights is not None:
        tried["weights"] = sample(weights)
    dtype = getattr(quernel, name)(sample(a), axis, **options, **tried).dtype

    every = tuple(range(a.ndim))
    axes = every if axis is None or not every else normalize_axis_tuple(axis, a.ndim)
    merges = any(a.numblocks[i] > 1 for i in axes)
    if merges and kind is _Moments:
        # A state is many times the size of its result, so thin chunks would outgrow their worker.
        state_bytes = call("moments", np.empty(0)).nbytes
        a = split(a, [i for i in every if i not in axes], FAN_IN * state_bytes)
    masked: tuple[int, ...] = ()
    weighted = None
    if where is not True:
        masked = every[a.ndim - where.ndim :]
        where = aligned("where", where, [a.chunks[i] for i in masked], broadcast=True)
    if weights is not None:
        weights, weighted = _weights_by_axis(weights, a, axes)
        weights = aligned("weights", weights, [a.chunks[i] for i in weighted])

    steps = kind(name, axes, weighted, bool(keepdims), dtype, options)
    blocks = {"a": (a, every), "where": (where, masked), "weights": (weights, weighted or ())}
    chunks = [(1,) if i in axes else a.chunks[i] for i in every if keepdims or i not in axes]
    if not merges:
        result = States.of(steps.reduce, **blocks).finished(chunks, dtype)
    else:
        states = States.of(steps.state, **blocks).merged(steps.merge, axes)
        result = states.finished(chunks, dtype, steps.finish)
    return delivered(result, out)
