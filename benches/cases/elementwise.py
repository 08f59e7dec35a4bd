"""Elementwise functions, copies, casts and indexing, against NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.case import Expected, Function
from harness.data import Array, dataset, f32, f64, i32, i64, integers, uniform


def like(name: str, function: Callable[..., Any] | None = None) -> Function:
    """The function `name`, for which `function`, or NumPy's of that name, is peer and reference."""
    function = function or getattr(np, name)

    def reference(*inputs: Array, **params: Any) -> Expected:
        values = np.ravel(function(*inputs, **params))
        at = np.arange(0, values.size, 97)
        ulps = 4 * np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
        return Expected(values[at], ulps * abs(values[at]), at)

    def peer(_: Any, *inputs: Array, **params: Any) -> Any:
        return partial(function, *inputs, **params)

    return Function(name, reference, {"numpy": peer})


@dataset
def flags(rng: Generator, shape: int, share: float) -> Array:
    """Booleans, of which `share` are true."""
    return rng.random(shape) < share


astype = like("astype", lambda x, dtype: x.astype(dtype, order="C"))
select_mask = like("select_mask", lambda a, mask: a[mask])

N = 2**24
single, double = uniform(N, f32), uniform(N, f64)
table = uniform((N // 8, 8), f32)

CASES = [
    like("add").case("map-add", 2, double, double.reseeded()),
    like("subtract").case("map-centre", 2, table, uniform(8, f32)),
    like("divide").case("map-scale-rows", 2, table, uniform((N // 8, 1), f32)),
    like("multiply").case("map-mixed", 2, integers(N, i32, 1000), single),
    like("less").case("map-less", 2, single, single.reseeded()),
    like("exp").case("map-exp", 2, single),
    like("log").case("map-log", 2, double),
    like("power").case("map-power", 2, double, double.reseeded()),
    astype.case("map-astype", 2, double, dtype="float32"),
    astype.case("map-strided", 2, uniform((4000, 6000), f64)[::-1, ::2], dtype="float64"),
    astype.case("map-transpose", 2, uniform((4001, 4003), f32).T, dtype="float32"),
    select_mask.case("map-mask", 2, single, flags(N, 0.5)),
    like("take").case("map-take", 2, single, integers(N // 4, i64, N)),
    like("add").sweep("map-add-small", uniform(1000, f64), uniform(1000, f64).reseeded()),
    like("add").sweep("map-add-cache", uniform(10**5, f32), uniform(10**5, f32).reseeded()),
    like("add").sweep("map-add-columns", table.T, table.reseeded().T),
    like("add").sweep("map-add-half", uniform(N, np.float16), uniform(N, np.float16).reseeded()),
    like("sqrt").sweep("map-sqrt", single),
    like("power").sweep("map-power-f32", single, single.reseeded()),
    like("remainder").sweep("map-remainder", double, double.reseeded()),
    like("floor_divide").sweep("map-floor-divide", integers(N, i32, 10**6), integers(1, i32, 1000)),
    astype.sweep("map-to-bytes", uniform(N, f32, 0, 255), dtype="uint8"),
    astype.sweep("map-to-half", single, dtype="float16"),
    astype.sweep("map-transpose-thin", table.T, dtype="float32"),
    astype.sweep("map-transpose-image", integers((N // 3, 3), np.uint8, 256).T, dtype="uint8"),
    select_mask.sweep("map-mask-rows", table, flags(N // 8, 0.5)),
    select_mask.sweep("map-mask-sparse", single, flags(N, 0.001)),
    like("take").sweep("map-take-table", uniform(1000, f32), integers(N, i64, 1000)),
    like("take").sweep("map-take-rows", table, integers(N // 8, i64, N // 8), axis=0),
]
