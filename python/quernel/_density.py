"""Kernel density estimation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Result, shortcut
from quernel._native import call

__all__ = ["kde", "kde_bandwidth", "kde_scores"]

Bandwidth: TypeAlias = "float | str | npt.ArrayLike | Array"
Bounds: TypeAlias = (
    "Sequence[float | None] | Sequence[Sequence[float | None] | None] | npt.NDArray[Any] | None"
)


def walls(bounds: Any) -> Any:
    """`bounds` with infinities where it has None."""
    if not isinstance(bounds, Sequence) or isinstance(bounds, str):
        return bounds
    if any(np.ndim(each) for each in bounds):
        return [walls((None, None) if pair is None else pair) for pair in bounds]
    return [
        (math.inf if end else -math.inf) if wall is None else wall
        for end, wall in enumerate(bounds)
    ]


@shortcut()
def kde(
    x: Operand | None,
    data: Operand,
    bandwidth: Bandwidth,
    *,
    weights: Operand | None = None,
    kernel: str = "gaussian",
    log: bool = False,
    rtol: float = 0.0,
    bounds: Bounds = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The kernel density of `data` (n, d) at each row of `x` (m, d). 1-D points have d = 1.

    With `x=None`, it is the density at each row of `data` given the others.

    `bandwidth` is in the data's units: a number, one for each axis, a covariance matrix, or
    "scott", "silverman" or "likelihood". `kernel` is "gaussian", "tophat", "epanechnikov",
    "exponential", "linear" or "cosine". `rtol` allows each density that relative error, for speed.
    The estimate is reflected at `bounds`: `(low, high)` for every axis, or such a pair for each,
    with None for an open end.
    """
    return call(
        "kde",
        x,
        data,
        weights,
        bandwidth=bandwidth,
        kernel=kernel,
        log=log,
        rtol=rtol,
        bounds=walls(bounds),
        queue=queue,
        depends=depends,
    )


def kde_scores(
    data: Operand,
    candidates: npt.ArrayLike,
    *,
    bandwidth: Bandwidth = 1.0,
    weights: Operand | None = None,
    kernel: str = "gaussian",
    rtol: float = 0.0,
    bounds: Bounds = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The mean leave-one-out log density of `data` under each of `candidates` times `bandwidth`.

    The best candidate has the largest score. The other arguments are those of `kde`.
    """
    return call(
        "kde_scores",
        data,
        weights,
        candidates=candidates,
        bandwidth=bandwidth,
        kernel=kernel,
        rtol=rtol,
        bounds=walls(bounds),
        queue=queue,
        depends=depends,
    )


def kde_bandwidth(
    data: Operand,
    bandwidth: Bandwidth = "scott",
    *,
    weights: Operand | None = None,
    kernel: str = "gaussian",
    rtol: float = 0.0,
    bounds: Bounds = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """What `bandwidth` comes to for `data`, as a (d, d) covariance matrix that `kde` takes."""
    return call(
        "kde_bandwidth",
        data,
        weights,
        bandwidth=bandwidth,
        kernel=kernel,
        rtol=rtol,
        bounds=walls(bounds),
        queue=queue,
        depends=depends,
    )
