"""Bin counts, histograms and bin numbers."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.case import Expected, Function, Peer, sample, tolerance
from harness.data import Array, dataset, f32, f64, i32, i64, integers, normal, uniform

from .peers import jitted, numpy_like


def totals(bins: Array, size: int, weights: Array | None) -> Expected:
    if weights is None:
        return Expected(np.bincount(bins, minlength=size))
    sums = np.zeros(max(size, bins.max() + 1), np.longdouble)
    np.add.at(sums, bins, weights.astype(np.longdouble))
    magnitudes = np.bincount(bins, abs(weights), size)
    return Expected(sums, tolerance(weights.dtype, 1e-6, 1e-13) * magnitudes)


def given(parameter: str, peer: Peer) -> Peer:
    """A peer that must be told the size or the range."""

    def checked(module: Any, *inputs: Any, **params: Any) -> Any:
        return parameter in params and peer(module, *inputs, **params)

    return checked


def boost_fill(boost: Any, axes: list[Any], *inputs: Array, weights: Array | None) -> Any:
    storage = boost.storage.Int64 if weights is None else boost.storage.Double
    threads = 0 if inputs[0].size > 10**5 else None

    def call() -> Any:
        histogram = boost.Histogram(*axes, storage=storage())
        return histogram.fill(*map(np.ravel, inputs), weight=weights, threads=threads).values()

    return call


def jax_bincount(jax: Any, x: Any, minlength: int, weights: Any = None) -> Any:
    return jitted(jax, jax.numpy.bincount, x, weights=weights, length=minlength)


def numba_bincount(loops: Any, x: Array, minlength: int, weights: Array | None = None) -> Any:
    if weights is None:
        return partial(loops.bincount, x, minlength)
    return partial(loops.weighted_bincount, x, weights, minlength)


def boost_bincount(boost: Any, x: Array, minlength: int, weights: Array | None = None) -> Any:
    return boost_fill(boost, [boost.axis.Integer(0, minlength)], x, weights=weights)


bincount = Function(
    "bincount",
    lambda x, minlength=0, weights=None: totals(x, minlength, weights),
    numpy_like("bincount")
    | {
        "torch": lambda torch, x, **params: partial(torch.bincount, x, **params),
        "jax": given("minlength", jax_bincount),
        "numba": given("minlength", numba_bincount),
        "boost-histogram": given("minlength", boost_bincount),
    },
)


def by_offsets(xp: Any, x: Any, size: int) -> Any:
    """The counts of each row as one count, in NumPy or PyTorch."""
    bins = x + size * xp.arange(len(x))[:, None]
    return xp.bincount(bins.ravel(), minlength=size * len(x))


dense_bincount = Function(
    "dense_bincount",
    lambda x, size: Expected(by_offsets(np, x, size)),
    {
        "numpy": lambda xp, x, size: partial(by_offsets, xp, x, size),
        "torch": lambda xp, x, size: partial(by_offsets, xp, x, size),
        "numba": lambda loops, x, size: partial(loops.row_bincounts, x, size),
    },
)


def histogram_reference(a: Array, weights: Array | None = None, **params: Any) -> Expected:
    if weights is None:
        return Expected(np.histogram(a, **params)[0])
    edges = np.histogram_bin_edges(a, **params)
    return totals(np.searchsorted(edges[1:-1], a, "right"), len(edges) - 1, weights)


def torch_histogram(torch: Any, a: Any, bins: Any, range: Any = None, weights: Any = None) -> Any:
    if isinstance(bins, str) or not a.is_floating_point():
        return None
    calls = [
        partial(torch.histogram, a, bins, weight=weights, **({"range": range} if range else {}))
    ]
    return calls + [partial(torch.histc, a, bins, *(range or ()))] * (weights is None)


def numba_histogram(loops: Any, a: Array, bins: int, range: Any, weights: Any = None) -> Any:
    return weights is None and partial(loops.histogram, a.ravel("K"), bins, *range)


def boost_histogram(boost: Any, a: Array, bins: int, range: Any, weights: Any = None) -> Any:
    return boost_fill(boost, [boost.axis.Regular(bins, *range)], a, weights=weights)


def plain_numpy(np: Any, a: Array, **params: Any) -> Any:
    return partial(np.histogram, a, **params)


histogram = Function(
    "histogram",
    histogram_reference,
    {lib: given("range", peer) for lib, peer in numpy_like("histogram").items()}
    | {
        "numpy": plain_numpy,
        "torch": torch_histogram,
        "numba": given("range", numba_histogram),
        "boost-histogram": given("range", boost_histogram),
    },
)

histogram2d = Function(
    "histogram2d",
    lambda x, y: Expected(np.histogram2d(x, y)[0]),
    {
        "numpy": lambda np, x, y: partial(np.histogram2d, x, y),
        "boost-histogram": lambda boost, x, y: partial(boost.numpy.histogram2d, x, y, threads=0),
    },
)


def digitize_reference(x: Array, bins: Array) -> Expected:
    at = sample(x.size, 4096)
    return Expected(np.digitize(x.ravel()[at], bins), at=at)


digitize = Function(
    "digitize",
    digitize_reference,
    numpy_like("digitize")
    | {"torch": lambda torch, x, bins: partial(torch.bucketize, x, bins, right=True)},
)


@dataset
def quantiles(rng: Generator, count: int) -> Array:
    """Uneven edges for normal values."""
    return np.sort(rng.normal(3, 1, count))


@dataset
def hundredths(rng: Generator, count: int) -> Array:
    """Values that lie on the edges of 100 bins from 0 to 1."""
    return rng.integers(0, 100, count) / 100


N, M = 2**25, 4_000_000
UNIT = {"bins": 100, "range": (0.0, 1.0)}

CASES = [
    bincount.case("count-few", 2, integers(N, i32, 256), minlength=256),
    bincount.case("count-many", 1.5, integers(N, i32, 10**6), minlength=10**6),
    bincount.case("count-skewed", 4, integers(N, i32, 256, skew=0.95), minlength=256),
    bincount.case(
        "count-weighted", 1.5, integers(N, i32, 256), weights=uniform(N, f64), minlength=256
    ),
    histogram.case("count-histogram", 3, uniform(N, f64), bins=256, range=(0.0, 1.0)),
    bincount.sweep("count-10", integers(10, i64, 5)),
    bincount.sweep("count-1000", integers(1_000, i64, 50)),
    bincount.sweep("count-50000", integers(50_000, i64, 1_000)),
    bincount.sweep("count-1e8", integers(10**8, i32, 1_000), minlength=1_000),
    bincount.sweep("count-unsized", integers(M, i64, 5_000)),
    bincount.sweep("count-bytes", integers(M, np.uint8, 256), minlength=256),
    bincount.sweep("count-strided", integers(2 * M, i32, 1_000)[::2], minlength=1_000),
    bincount.sweep("count-30000-bins", integers(M, i32, 30_000), minlength=30_000),
    bincount.sweep("count-sparse", integers(1_000, i64, 10**6)),
    bincount.sweep("count-as-many-bins", integers(M, i64, M)),
    bincount.sweep("count-many-skewed", integers(M, i32, 10**6, skew=0.95), minlength=10**6),
    bincount.sweep("count-weighted-1000", integers(1_000, i64, 50), weights=uniform(1_000, f64)),
    bincount.sweep(
        "count-weighted-20000", integers(20_000, i64, 500), weights=uniform(20_000, f64)
    ),
    bincount.sweep(
        "count-weighted-mid", integers(M, i32, 5_000), weights=uniform(M, f64), minlength=5_000
    ),
    bincount.sweep(
        "count-weighted-many", integers(M, i32, 10**6), weights=uniform(M, f64), minlength=10**6
    ),
    bincount.sweep(
        "count-weighted-sparse", integers(2_000, i32, 4 * 10**6), weights=uniform(2_000, f64)
    ),
    dense_bincount.sweep("count-short-rows", integers((500_000, 8), i32, 16), size=16),
    dense_bincount.sweep("count-mid-rows", integers((2_000, 2_000), i32, 500), size=500),
    dense_bincount.sweep("count-long-rows", integers((8, 500_000), i64, 100), size=100),
    dense_bincount.sweep("count-fortran-rows", integers((200, 20_000), i32, 64).T, size=64),
    histogram.sweep("count-histogram-10", uniform(10, f64), bins=10),
    histogram.sweep("count-histogram-10000", normal(10_000, f64), bins=50),
    histogram.sweep("count-histogram-unranged", normal(M, f32), bins=100),
    histogram.sweep("count-histogram-auto", normal(M, f64), bins="auto"),
    histogram.sweep(
        "count-histogram-image", integers((2_000, 2_000), np.uint8, 256).T, bins=256, range=(0, 256)
    ),
    histogram.sweep("count-histogram-fine", uniform(M, f64), bins=10**6, range=(0.0, 1.0)),
    histogram.sweep("count-histogram-sparse", uniform(700, f64), bins=75_000, range=(0.0, 1.0)),
    histogram.sweep("count-histogram-on-edges", hundredths(M), **UNIT),
    histogram.sweep("count-histogram-weighted", uniform(M, f64), weights=normal(M, f64), **UNIT),
    histogram2d.sweep("count-histogram2d", normal(M, f64), uniform(M, f64)),
    digitize.sweep("count-digitize-8", normal(M, f64), quantiles(8)),
    digitize.sweep("count-digitize-1000", normal(M, f64), quantiles(1_000)),
    digitize.sweep("count-digitize-small", normal(100, f64), quantiles(100)),
]
