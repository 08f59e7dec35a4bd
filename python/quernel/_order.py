"""Medians, quantiles and percentiles."""

from typing import Literal, TypeAlias

from quernel._binding import Axes, Depends, OnQueue, Operand, Out, Result, kernel

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Method: TypeAlias = Literal[
    "inverted_cdf",
    "averaged_inverted_cdf",
    "closest_observation",
    "interpolated_inverted_cdf",
    "hazen",
    "weibull",
    "linear",
    "median_unbiased",
    "normal_unbiased",
    "lower",
    "higher",
    "midpoint",
    "nearest",
]


@kernel
def median(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The middle value along `axis`, or the mean of the middle two, as `numpy.median`.

    One NaN makes a result NaN. `a` is never changed, whatever `overwrite_input` says.
    """


@kernel
def nanmedian(
    a: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `median`, leaving out NaN."""


@kernel
def quantile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: "Operand | None" = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The quantiles `q`, each from 0 to 1, along `axis`, as `numpy.quantile`.

    The result's shape starts with that of `q`. `weights` go with `method="inverted_cdf"` only. One
    NaN makes a result NaN. `a` is never changed, whatever `overwrite_input` says.
    """


@kernel
def nanquantile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: "Operand | None" = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `quantile`, leaving out NaN."""


@kernel
def percentile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: "Operand | None" = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `quantile`, with `q` from 0 to 100."""


@kernel
def nanpercentile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
    *,
    weights: "Operand | None" = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """As `percentile`, leaving out NaN."""
