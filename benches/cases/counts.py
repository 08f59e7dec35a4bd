"""Bin counts and histograms."""

from functools import partial
from typing import Any

import numpy as np
from harness.case import Expected, Function
from harness.data import Array, f64, i32, integers, uniform

from .peers import jitted, numpy_like


def bincount_reference(x: Array, minlength: int, weights: Array | None = None) -> Expected:
    if weights is None:
        return Expected(np.bincount(x, minlength=minlength))
    sums = np.zeros(minlength, np.longdouble)
    np.add.at(sums, x, weights.astype(np.longdouble))
    return Expected(sums, 1e-13 * np.bincount(x, abs(weights), minlength))


def jax_bincount(jax: Any, x: Any, minlength: int, weights: Any = None) -> Any:
    return jitted(jax, jax.numpy.bincount, x, weights=weights, length=minlength)


def numba_bincount(loops: Any, x: Array, minlength: int, weights: Array | None = None) -> Any:
    if weights is None:
        return partial(loops.bincount, x, minlength)
    return partial(loops.weighted_bincount, x, weights, minlength)


def boost_fill(boost: Any, axes: list[Any], *inputs: Array, weights: Array | None) -> Any:
    storage = boost.storage.Int64 if weights is None else boost.storage.Double

    def call() -> Any:
        histogram = boost.Histogram(*axes, storage=storage())
        return histogram.fill(*inputs, weight=weights, threads=threads).values()

    threads = 0 if inputs[0].size > 10**5 else None
    return call


def boost_bincount(boost: Any, x: Array, minlength: int, weights: Array | None = None) -> Any:
    return boost_fill(boost, [boost.axis.Integer(0, minlength)], x, weights=weights)


bincount = Function(
    "bincount",
    bincount_reference,
    numpy_like("bincount")
    | {
        "jax": jax_bincount,
        "torch": lambda torch, x, **params: partial(torch.bincount, x, **params),
        "numba": numba_bincount,
        "boost-histogram": boost_bincount,
    },
)

histogram = Function(
    "histogram",
    lambda x, **params: Expected(np.histogram(x, **params)[0]),
    numpy_like("histogram")
    | {
        "torch": lambda torch, x, bins, range: partial(torch.histc, x, bins, *range),
        "numba": lambda loops, x, bins, range: partial(loops.histogram, x, bins, *range),
        "boost-histogram": lambda boost, x, bins, range: boost_fill(
            boost, [boost.axis.Regular(bins, *range)], x, weights=None
        ),
    },
)

N = 2**25

CASES = [
    bincount.case("count-few", 2, integers(N, i32, 256), minlength=256),
    bincount.case("count-many", 1.5, integers(N, i32, 10**6), minlength=10**6),
    bincount.case("count-skewed", 4, integers(N, i32, 256, skew=0.95), minlength=256),
    bincount.case(
        "count-weighted", 1.5, integers(N, i32, 256), weights=uniform(N, f64), minlength=256
    ),
    histogram.case("count-histogram", 3, uniform(N, f64), bins=256, range=(0.0, 1.0)),
]
