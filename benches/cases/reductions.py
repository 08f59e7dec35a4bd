"""Sums, moments and extremes."""

from functools import partial
from typing import Any

import numpy as np
from harness.case import Expected, Function, Peer, extended, tolerance
from harness.data import Array, f32, f64, normal

from .peers import bottleneck_peer, numpy_like, polars_peer


def reference(name: str, x: Array, axis: Any = None) -> Expected:
    function = getattr(np, name)
    if not name.endswith(("sum", "mean", "var", "std")):
        return Expected(function(x, axis))
    wide = extended(x)
    values = function(wide, axis)
    scale = function(abs(wide), axis) if name.endswith(("sum", "mean")) else values
    return Expected(values, tolerance(x.dtype, 1e-6, 1e-13) * scale)


def torch_peer(name: str, **fixed: Any) -> Peer:
    def peer(torch: Any, x: Any, axis: Any = None) -> Any:
        if name in ("mean", "var", "std") and not (x.is_floating_point() or x.is_complex()):
            return lambda: getattr(torch, name)(x.double(), axis, **fixed)
        if axis is None:
            whole = {"amax": "max", "amin": "min"}.get(name, name)
            return partial(getattr(torch, whole), x, **fixed)
        return partial(getattr(torch, name), x, axis, **fixed)

    return peer


def numba_peer(name: str) -> Peer:
    def peer(loops: Any, x: Array, axis: Any = None) -> Any:
        flat = axis is None and x.flags.c_contiguous and x.dtype in (f32, f64)
        return flat and partial(getattr(loops, name), x.ravel())

    return peer


def reduction(name: str, *rust_peers: str, **peers: Peer) -> Function:
    def expected(x: Array, axis: Any = None) -> Expected:
        return reference(name, x, axis)

    return Function(name, expected, numpy_like(name) | peers, rust_peers)


mean = reduction(
    "mean",
    "ndarray",
    torch=torch_peer("mean"),
    polars=polars_peer("mean"),
    bottleneck=bottleneck_peer("nanmean"),
    numba=numba_peer("mean"),
)
var = reduction(
    "var",
    "ndarray",
    torch=torch_peer("var", correction=0),
    polars=polars_peer("var", ddof=0),
    bottleneck=bottleneck_peer("nanvar"),
    numba=numba_peer("var"),
)
nanvar = reduction(
    "nanvar",
    polars=polars_peer("var", ddof=0),
    bottleneck=bottleneck_peer("nanvar"),
    numba=numba_peer("nanvar"),
)
maximum = reduction(
    "max",
    "ndarray-stats",
    torch=torch_peer("amax"),
    polars=polars_peer("max"),
    bottleneck=bottleneck_peer("nanmax"),
    numba=numba_peer("maximum"),
)

SMALL, CACHE, BIG = (1_000, f64), (500_000, f32), (2**25, f64)
TALL, ROWS = normal((2_000_000, 8), f32), normal((500_000, 32), f32)

CASES = [
    mean.case("stat-mean-small", 1, normal(*SMALL)),
    mean.case("stat-mean-cache", 1.2, normal(*CACHE)),
    mean.case("stat-mean-big", 1, normal(*BIG)),
    var.case("stat-var-small", 2, normal(*SMALL)),
    var.case("stat-var-cache", 3, normal(*CACHE)),
    var.case("stat-var-big", 2.2, normal(*BIG)),
    var.case("stat-var-tall", 6, TALL, axis=0),
    var.case("stat-var-rows", 2.2, ROWS, axis=1),
    nanvar.case("stat-nanvar-small", 2, normal(*SMALL, nan=0.05)),
    nanvar.case("stat-nanvar-cache", 8, normal(*CACHE, nan=0.05)),
    nanvar.case("stat-nanvar-big", 4.5, normal(*BIG, nan=0.05)),
    maximum.case("stat-max-small", 1, normal(*SMALL)),
    maximum.case("stat-max-cache", 1.3, normal(*CACHE)),
    maximum.case("stat-max-big", 1, normal(*BIG)),
    maximum.case("stat-max-tall", 2.5, TALL, axis=0),
    maximum.case("stat-max-rows", 1, ROWS, axis=1),
    var.sweep("var-middle-axis", normal((200, 300, 100), f32), axis=1),
    var.sweep("var-fortran", normal((32, 500_000), f32).T, axis=1),
    mean.sweep("mean-strided", normal(4_000_000, f64)[::2]),
]
