"""Draws calls of the functions that follow NumPy."""

from functools import partial
from typing import Any

from cases import correlate, counts, covariance, elementwise, order, reductions
from cases.peers import bottleneck_peer, numpy_like, polars_peer
from cases.reductions import torch_peer
from harness.case import Case, Function
from harness.data import Data, integers, uniform

from .dice import FLOATS, LAYOUTS, NUMBERS, POSITIVE, VALUES, Dice, Shape, call, with_peers

SMALLEST, LARGEST = 8, 2**25
RANKS = {1: 4, 2: 4, 3: 1.5, 4: 0.5}

REDUCTIONS = [
    reductions.total,
    reductions.mean,
    reductions.var,
    reductions.maximum,
    reductions.argmax,
    reductions.nanmean,
    reductions.nanvar,
    reductions.count_nonzero,
    reductions.reduction(
        "std",
        torch=torch_peer("std", correction=0),
        polars=polars_peer("std", ddof=0),
        bottleneck=bottleneck_peer("nanstd"),
    ),
    reductions.reduction(
        "min",
        torch=torch_peer("amin"),
        polars=polars_peer("min"),
        bottleneck=bottleneck_peer("nanmin"),
    ),
    reductions.reduction("nanmax", polars=polars_peer("max"), bottleneck=bottleneck_peer("nanmax")),
]


def any_shape(dice: Dice, largest: int = LARGEST) -> Shape:
    return dice.shape(dice.size(SMALLEST, largest), dice.weighted(RANKS))


def operand(
    dice: Dice, name: str, shape: Shape, dtypes: dict[str, Any], distributions: dict[str, Any]
) -> Data:
    """The input of the reduction `name`. A function that skips NaN gets some."""
    distribution = dice.weighted(distributions)
    if name.startswith("nan"):
        return dice.array(shape, dice.weighted(FLOATS), distribution, nan=dice.scale(0.01, 0.3))
    return dice.array(shape, dice.weighted(dtypes), distribution)


def reduction(dice: Dice) -> Case:
    function, shape = dice.choice(REDUCTIONS), any_shape(dice)
    x = operand(dice, function.name, shape, NUMBERS | {"float16": 1}, VALUES)
    return call(function, x, **dice.axes(len(shape), several=function.name != "argmax"))


def order_statistic(dice: Dice) -> Case:
    function = dice.choice([order.median] * 3 + [order.quantile] * 2 + [order.nanmedian])
    shape = any_shape(dice, 2**23)
    params = dice.axes(len(shape))
    if function is order.quantile:
        many = dice.size(2, 20)
        several = dice.labelled(uniform(many, "float64"), (many,), "uniform")
        params["q"] = several if dice.chance(0.4) else round(dice.random(), 2)
    return call(function, operand(dice, function.name, shape, NUMBERS, POSITIVE), **params)


def counting(dice: Dice) -> Case:
    kinds = {bincount: 4, dense_bincount: 1, histogram: 4, histogram2d: 0.5, digitize: 1}
    return dice.weighted(kinds)(dice)


def bin_numbers(dice: Dice, shape: Shape, most: int) -> tuple[Data, int]:
    dtype = dice.weighted({"int64": 4, "int32": 4, "int16": 1, "uint8": 1})
    bins = dice.size(2, min(most, {"int16": 2**15, "uint8": 256}.get(dtype, most)))
    skew = dice.choice([0, 0, 0, 0.5, 0.95])
    label = f"{dtype} below {bins}" + f" {skew:.0%} equal" * bool(skew)
    return dice.laid_out(lambda stored: integers(stored, dtype, bins, skew), shape, label), bins


def weights(dice: Dice, shape: Shape) -> dict[str, Any]:
    if dice.chance(0.7) or len(shape) > 1:
        return {}
    return {"weights": dice.array(shape, dice.weighted(FLOATS), dice.weighted(VALUES))}


def bincount(dice: Dice) -> Case:
    shape = (dice.size(SMALLEST, LARGEST),)
    x, bins = bin_numbers(dice, shape, 2**22)
    sized = {"minlength": bins} if dice.chance(0.6) else {}
    return call(counts.bincount, x, **sized, **weights(dice, shape))


def dense_bincount(dice: Dice) -> Case:
    shape = dice.shape(dice.size(SMALLEST, 2**23), 2)
    x, bins = bin_numbers(dice, shape, max(2, min(2**16, 2**23 // shape[0])))
    return call(counts.dense_bincount, x, size=bins)


def histogram(dice: Dice) -> Case:
    shape = dice.shape(dice.size(SMALLEST, 2**24), dice.choice([1, 1, 1, 2]))
    dtype, distribution = dice.weighted(NUMBERS), dice.weighted(VALUES)
    params = weights(dice, shape)
    # The reference for weights needs every value in range, and float32 has few edges near 1,000.
    if not params and distribution != "offset" and dice.chance(0.7):
        top: float = {"uniform": 1, "sorted": 1, "ties": 2}.get(distribution, 10)
        top *= 1.0 if dtype in FLOATS else 20.0
        params["range"] = (-top / 2, top / 2) if distribution == "signed" else (0.0, top)
    bins = dice.size(2, 1_000 if distribution == "offset" else 100_000)
    return call(counts.histogram, dice.array(shape, dtype, distribution), bins=bins, **params)


def histogram2d(dice: Dice) -> Case:
    shape, dtype = (dice.size(SMALLEST, 2**22),), dice.weighted(FLOATS)
    return call(
        counts.histogram2d, *(dice.array(shape, dtype, dice.weighted(VALUES)) for _ in "xy")
    )


def digitize(dice: Dice) -> Case:
    dtype, distribution = dice.weighted(FLOATS), dice.choice(["uniform", "sorted", "ties"])
    edges = dice.array((dice.size(2, 10_000),), dtype, "sorted", "C")
    return call(counts.digitize, dice.array(any_shape(dice, 2**22), dtype, distribution), edges)


def cov(dice: Dice) -> Case:
    variables = dice.size(2, 2_000)
    observations = dice.size(3, min(2**23 // variables, 2**31 // variables**2))
    rowvar = dice.chance(0.5)
    shape = (variables, observations) if rowvar else (observations, variables)
    x = dice.array(shape, dice.weighted(NUMBERS), dice.weighted(VALUES))
    return call(covariance.cov, x, rowvar=rowvar)


def correlation(dice: Dice) -> Case:
    long = dice.size(SMALLEST, 2**22)
    short, dtype = dice.size(2, min(long, 2**17)), dice.weighted(FLOATS | {"int64": 0.2})
    distributions = {name: share for name, share in VALUES.items() if name != "offset"}
    a = dice.array((long,), dtype, dice.weighted(distributions))
    v = dice.array((short,), dtype, dice.weighted(distributions))
    function = correlate.correlate
    if long * short > 2e8 and short > 1_000:  # A direct method is far behind an FFT here.
        function = with_peers(function, **dict.fromkeys(correlate.direct_peers))
    return call(function, a, v, mode=dice.choice(["valid", "valid", "same", "full"]))


def mapping(name: str) -> Function:
    """The elementwise function `name`, in every array library."""

    def torch(module: Any, *inputs: Any) -> Any:
        return partial(getattr(module, {"power": "pow"}.get(name, name)), *inputs)

    return with_peers(elementwise.like(name), **numpy_like(name), torch=torch)


def unary(dice: Dice) -> Case:
    shape = any_shape(dice, 2**24)
    name = dice.choice(["abs", "negative", "sqrt", "exp", "log", "isnan", "astype", "astype"])
    if name == "astype":
        dtype = dice.weighted(NUMBERS)
        x = dice.array(shape, dtype, "uniform")
        return call(elementwise.astype, x, dtype=dice.choice([t for t in NUMBERS if t != dtype]))
    distribution = dice.choice(["uniform", "normal"] + ["signed"] * (name not in ("sqrt", "log")))
    return call(mapping(name), dice.array(shape, dice.weighted(FLOATS), distribution))


def binary(dice: Dice) -> Case:
    name = dice.choice(["add", "subtract", "multiply", "divide", "maximum", "less", "power"])
    shape, layout = any_shape(dice, 2**24), dice.weighted(LAYOUTS)
    dtype = dice.weighted(FLOATS if name in ("divide", "power") else NUMBERS)
    other = tuple(dice.choice([1, length]) for length in shape) if dice.chance(0.4) else shape
    x = dice.array(shape, dtype, "normal", layout)
    y = dice.array(other, dtype, "uniform", layout if dice.chance(0.7) else None)
    return call(mapping(name), x, y)
