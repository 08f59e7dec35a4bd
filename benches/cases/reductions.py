"""Sums, moments and extremes."""

from functools import partial
from typing import Any

import numpy as np

from harness.case import Expected, Function, Peer, extended, tolerance
from harness.data import Array, f32, f64, i32, i64, integers, normal

from .peers import bottleneck_peer, numpy_like, polars_peer


def reference(name: str, x: Array, axis: Any = None) -> Expected:
    function = getattr(np, name)
    if not name.endswith(("sum", "mean", "var", "std")):
        return Expected(function(x, axis))
    wide = extended(x)
    values = function(wide, axis)
    scale = function(abs(wide), axis) if name.endswith(("sum", "mean")) else values
    bound = 1e-3 if x.dtype == np.float16 else tolerance(x.dtype, 1e-6, 1e-13)
    return Expected(values, bound * scale)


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
total = reduction(
    "sum", torch=torch_peer("sum"), polars=polars_peer("sum"), bottleneck=bottleneck_peer("nansum")
)
argmax = reduction(
    "argmax",
    torch=torch_peer("argmax"),
    polars=polars_peer("arg_max"),
    bottleneck=bottleneck_peer("nanargmax"),
)
nanmean = reduction("nanmean", torch=torch_peer("nanmean"), bottleneck=bottleneck_peer("nanmean"))
count_nonzero = reduction("count_nonzero", torch=torch_peer("count_nonzero"))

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
    mean.sweep("mean-10", normal(10, f64)),
    var.sweep("var-10", normal(10, f64)),
    var.sweep("var-10x10", normal((10, 10), f64), axis=0),
    mean.sweep("mean-100x100", normal((100, 100), f64), axis=1),
    mean.sweep("mean-30000", normal(30_000, f64)),
    total.sweep("sum-100000", normal(100_000, f32)),
    total.sweep("sum-1e8", integers(10**8, np.uint8, 256)),
    total.sweep("sum-int32", integers(4_000_000, i32, 1000)),
    total.sweep("sum-int64-columns", integers((2_000, 2_000), i64, 1000), axis=0),
    total.sweep("sum-half", normal(10_000, np.float16)),
    total.sweep("sum-triples", normal((2_000_000, 3), f32), axis=1),
    total.sweep("sum-three-rows", normal((3, 2_000_000), f32), axis=0),
    total.sweep("sum-small-blocks", normal((500_000, 4, 4), f32), axis=1),
    mean.sweep("mean-pixels", integers((1_080, 1_920, 3), np.uint8, 256), axis=2),
    mean.sweep("mean-channels", integers((1_080, 1_920, 3), np.uint8, 256), axis=(0, 1)),
    mean.sweep("mean-narrow-middle", normal((10_000, 100, 8), f32), axis=1),
    mean.sweep("mean-low-tables", normal((20_000, 10, 20), f32), axis=1),
    mean.sweep("mean-complex-rows", normal((20_000, 100), np.complex64), axis=1),
    total.sweep("sum-byte-rows", integers((4_000, 1_000), np.uint8, 256), axis=1),
    mean.sweep("mean-complex", normal(2_000_000, np.complex64)),
    var.sweep("var-int32-columns", integers((2_000, 2_000), i32, 1000), axis=0),
    var.sweep("var-int64", integers(4_000_000, i64, 1000)),
    var.sweep("var-batch-norm", normal((256, 256, 7, 7), f32), axis=(0, 2, 3)),
    var.sweep("var-fortran-3d", normal((100, 200, 300), f64).T, axis=1),
    var.sweep("var-some-columns", normal((1_000_000, 8), f64)[:, 1:4], axis=0),
    nanmean.sweep("nanmean-columns", normal((100_000, 50), f64, nan=0.05), axis=0),
    maximum.sweep("max-int16", integers(4_000_000, np.int16, 1000)),
    maximum.sweep("max-half", normal(4_000_000, np.float16)),
    maximum.sweep("max-pool", normal((1_000, 2, 1_000, 2), f32), axis=(1, 3)),
    argmax.sweep("argmax", normal(4_000_000, f32)),
    argmax.sweep("argmax-classes", normal((500_000, 10), f32), axis=1),
    argmax.sweep("argmax-rows", normal((20_000, 300), f32), axis=1),
    argmax.sweep("argmax-fortran", normal((2_000, 2_000), f32).T),
    count_nonzero.sweep("count-nonzero", integers(10_000_000, np.bool_, 2)),
]
