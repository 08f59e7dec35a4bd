"""Medians and quantiles."""

from functools import partial
from typing import Any

import numpy as np

from harness.case import Expected, Function, Peer, tolerance
from harness.data import Array, dataset, f32, f64, integers, normal, uniform

from .peers import bottleneck_peer, numpy_like, polars_peer
from .reductions import BIG, CACHE, ROWS, SMALL, TALL


def order_statistic(name: str, *rust_peers: str, **peers: Peer) -> Function:
    def reference(x: Array, **params: Any) -> Expected:
        values = getattr(np, name)(x.astype(f64), **params)
        # Only the interpolation between two neighbours rounds.
        return Expected(values, tolerance(x.dtype, 2e-7, 1e-15) * abs(values))

    # JAX sorts, which takes it seconds on every large case.
    common = {lib: peer for lib, peer in numpy_like(name).items() if lib != "jax"}
    return Function(name, reference, common | peers, rust_peers)


def torch_median(torch: Any, x: Any, axis: Any = None) -> Any:
    """The lower of the middle pair, which is less work than NumPy's median."""
    if axis is None:
        return partial(torch.median, x)
    return isinstance(axis, int) and partial(torch.median, x, axis)


def polars_quantile(polars: Any, x: Any, q: Any, **options: Any) -> Any:
    if options or not isinstance(x, polars.Series):
        return None
    return partial(x.quantile, q.to_list() if isinstance(q, polars.Series) else q, "linear")


median = order_statistic(
    "median",
    "ndarray-stats",
    torch=torch_median,
    polars=polars_peer("median"),
    bottleneck=bottleneck_peer("median"),
)
nanmedian = order_statistic("nanmedian", bottleneck=bottleneck_peer("nanmedian"))
quantile = order_statistic("quantile", polars=polars_quantile)
nanquantile = order_statistic("nanquantile", polars=polars_quantile)
#: NumPy's sort stands in for its own `quantile`, which is far slower at so many.
many_quantiles = order_statistic("quantile", numpy=lambda numpy, x, q: partial(numpy.sort, x))


@dataset
def patterned(rng: np.random.Generator, size: int, pattern: str) -> Array:
    """The orders that slow a plain quickselect."""
    rising = np.arange(size, dtype=f32)
    return {
        "constant": np.ones(size, f32),
        "two-valued": rng.integers(2, size=size).astype(f32),
        "sorted": rising,
        "organ-pipe": np.minimum(rising, rising[::-1]),
    }[pattern]


CASES = [
    median.case("stat-median-small", 1, normal(*SMALL)),
    median.case("stat-median-cache", 3, normal(*CACHE)),
    median.case("stat-median-big", 3, normal(*BIG)),
    median.case("stat-median-tall", 15, TALL, axis=0),
    median.case("stat-median-rows", 15, ROWS, axis=1),
    quantile.sweep("quantile-three", normal(2_000_000, f64), q=uniform(3, f64)),
    nanquantile.sweep("nanquantile-rows", normal((2_000, 500), f32, nan=0.05), q=0.9, axis=1),
    *(median.sweep(f"median-1e{power}", normal(10**power, f32)) for power in (1, 2, 4, 5, 8)),
    *(
        median.sweep(f"median-{pattern}", patterned(CACHE[0], pattern))
        for pattern in ("constant", "two-valued", "sorted", "organ-pipe")
    ),
    median.sweep("median-i64", integers(2_000_000, np.int64, 10**12)),
    median.sweep("median-u8-frames", integers((15, 400, 600), np.uint8, 256), axis=0),
    median.sweep("median-i32-rows", integers((4_000, 500), np.int32, 1_000), axis=1),
    median.sweep("median-middle", normal((200, 100, 100), f32), axis=1),
    median.sweep("median-two-axes", normal((20, 40, 50, 50), f64), axis=(1, 3)),
    median.sweep("median-fortran", normal((100, 100, 200), f32).T, axis=1),
    median.sweep("median-strided", normal((4_000, 900), f64)[::2, ::3], axis=0),
    median.sweep("median-three-wide", normal((700_000, 3), f64), axis=1),
    nanmedian.sweep("nanmedian-columns", normal((50, 40_000), f32, nan=0.05), axis=0),
    quantile.sweep("quantile-small", normal(*SMALL), q=0.9),
    quantile.sweep("quantile-hundred", normal(2_000_000, f64), q=uniform(100, f64)),
    quantile.sweep(
        "quantile-hundred-i16", integers(4_000_000, np.int16, 30_000), q=uniform(100, f64)
    ),
    nanquantile.sweep("nanquantile-columns", normal((5_000, 200), f64, nan=0.05), q=0.9, axis=0),
    quantile.sweep(
        "quantile-weighted",
        normal(2_000_000, f64),
        q=0.5,
        method="inverted_cdf",
        weights=uniform(2_000_000, f64),
    ),
    many_quantiles.case("quantile-15000", 0.5, normal(40_000, f64), q=uniform(15_000, f64)),
]
