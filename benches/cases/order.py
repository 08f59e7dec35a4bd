"""Medians and quantiles."""

from functools import partial
from typing import Any

import numpy as np
from harness.case import Expected, Function, Peer, tolerance
from harness.data import Array, f32, f64, normal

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


def polars_quantile(polars: Any, x: Any, q: Any, axis: Any = None) -> Any:
    return isinstance(x, polars.Series) and partial(x.quantile, q, "linear")


median = order_statistic(
    "median",
    "ndarray-stats",
    torch=torch_median,
    polars=polars_peer("median"),
    bottleneck=bottleneck_peer("median"),
)
quantile = order_statistic("quantile", polars=polars_quantile)
nanquantile = order_statistic("nanquantile", polars=polars_quantile)

CASES = [
    median.case("stat-median-small", 1, normal(*SMALL)),
    median.case("stat-median-cache", 3, normal(*CACHE)),
    median.case("stat-median-big", 3, normal(*BIG)),
    median.case("stat-median-tall", 15, TALL, axis=0),
    median.case("stat-median-rows", 15, ROWS, axis=1),
    quantile.sweep("quantile-three", normal(2_000_000, f64), q=[0.05, 0.5, 0.95]),
    nanquantile.sweep("nanquantile-rows", normal((2_000, 500), f32, nan=0.05), q=0.9, axis=1),
]
