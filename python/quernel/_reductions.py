"""Sums, means, variances, extremes and counts along any axes, with NumPy's signatures."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from quernel._array import Array
from quernel._binding import Axes, Depends, OnQueue, Operand, Out, Result, kernel
from quernel._creation import asarray, broadcast_to
from quernel._native import call

__all__ = [
    "Description",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "average",
    "count_nonzero",
    "describe",
    "max",
    "mean",
    "min",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanstd",
    "nansum",
    "nanvar",
    "ptp",
    "std",
    "sum",
    "var",
]


@kernel
def sum(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The sum. Integers give a 64-bit integer, and `OverflowError` if it does not fit."""


@kernel
def nansum(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `sum`, leaving out NaN."""


@kernel
def mean(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The mean, which is NaN for no values."""


@kernel
def nanmean(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `mean`, leaving out NaN."""


@kernel
def var(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
    weights: Operand | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The variance, which is NaN where no degree of freedom is left.

    `weights` are shaped as for `average` and count as frequencies: the divisor is their sum less
    `ddof`.
    """


@kernel
def std(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
    weights: Operand | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The square root of `var`, even where that overflows or underflows."""


@kernel
def nanvar(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
    weights: Operand | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `var`, leaving out NaN and its weight."""


@kernel
def nanstd(
    a: Operand,
    axis: Axes = None,
    dtype: npt.DTypeLike | None = None,
    out: Out = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Operand = True,
    mean: Operand | None = None,
    correction: float | None = None,
    weights: Operand | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `std`, leaving out NaN and its weight."""


@kernel
def min(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The least of real values, or NaN if one is."""


@kernel
def max(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The greatest of real values, or NaN if one is."""


@kernel
def nanmin(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `min`, but NaN only if every value is."""


@kernel
def nanmax(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    initial: complex | None = None,
    where: Operand = True,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `max`, but NaN only if every value is."""


@kernel
def ptp(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The greatest value less the least. Signed integers give int64, so that it does not wrap."""


@kernel
def argmin(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """Where the first least value or NaN is, counting the reduced axes in row-major order."""


@kernel
def argmax(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """Where the first greatest value or NaN is, counting the reduced axes in row-major order."""


@kernel
def nanargmin(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `argmin`, leaving out NaN. Nothing but NaN raises `ValueError`."""


@kernel
def nanargmax(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `argmax`, leaving out NaN. Nothing but NaN raises `ValueError`."""


@kernel
def count_nonzero(
    a: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """How many values are not zero."""


@kernel
def all(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """Whether no value is zero."""


@kernel
def any(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: Operand = True,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """Whether any value is not zero."""


amin = min
amax = max


def average(
    a: Operand,
    axis: Axes = None,
    weights: Operand | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The mean under real `weights`, which have the shape of `a` or of the axes in `axis`.

    Weights that sum to zero raise `ZeroDivisionError`. With `returned`, their sum comes second.
    """
    where: dict[str, Any] = {"queue": queue, "depends": depends}
    result = call("average", a, weights, axis=axis, keepdims=keepdims, **where)
    if not returned:
        return result
    if weights is None:
        total = sum(np.size(a) // (result.size or 1), dtype=result.dtype)
    elif np.shape(weights) == np.shape(a):
        total = sum(weights, axis, result.dtype, keepdims=keepdims, **where)
    else:
        total = sum(weights, dtype=result.dtype, **where)
    if isinstance(result, Array):
        return result, broadcast_to(asarray(total, queue=result.queue), result.shape).copy()
    return result, np.full(result.shape, total)[()]


class Description(NamedTuple):
    """What `describe` gives."""

    count: Result
    mean: Result
    var: Result
    min: Result
    max: Result


def describe(
    a: Operand,
    axis: Axes = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    skip_nan: bool = False,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Description:
    """The count, mean, variance, least and greatest of real values, from one pass over them."""
    options: dict[str, Any] = {
        "axis": axis,
        "ddof": ddof,
        "keepdims": keepdims,
        "skip_nan": skip_nan,
    }
    return Description(*call("describe", a, **options, queue=queue, depends=depends))
