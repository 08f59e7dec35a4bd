"""The choices that every family makes: sizes, shapes, dtypes, layouts and distributions."""

import math
import random
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from harness.case import Case, Function
from harness.data import Array, Data, dataset

T = TypeVar("T")
Shape = tuple[int, ...]

FLOATS = {"float64": 1, "float32": 1}
NUMBERS = {"float64": 7, "float32": 7, "int64": 2, "int32": 2, "int16": 1, "uint8": 1}
#: None of these has values on both sides of zero, where a relative bound would not hold.
POSITIVE = {"uniform": 4, "normal": 4, "offset": 1, "lognormal": 1, "sorted": 1, "ties": 1}
VALUES = POSITIVE | {"signed": 3, "constant": 0.5}
LAYOUTS = {"C": 12, "F": 4, "strided": 2, "reversed": 1, "cropped": 1}


@dataset
def distributed(rng: Generator, shape: Shape, dtype: str, distribution: str, nan: float) -> Array:
    """Integers are the same values times 20, clipped to their type."""

    def clustered() -> Array:
        centres = rng.normal(0, 1, (16, shape[-1]))
        return centres[rng.integers(0, 16, shape[:-1])] + rng.normal(0, 0.05, shape)

    values = {
        "uniform": lambda: rng.random(shape),
        "normal": lambda: rng.normal(6, 1, shape),
        "signed": lambda: rng.normal(0, 1, shape),
        "offset": lambda: rng.normal(1e6 if np.dtype(dtype).itemsize == 8 else 1e3, 1, shape),
        "lognormal": lambda: rng.lognormal(0, 1, shape),
        "sorted": lambda: np.sort(rng.random(math.prod(shape))).reshape(shape),
        "ties": lambda: rng.integers(1, 5, shape) / 2,
        "constant": lambda: np.full(shape, 3.0),
        "clustered": clustered,
    }[distribution]()
    if np.dtype(dtype).kind in "iu":
        values = np.clip(20 * values, np.iinfo(dtype).min, np.iinfo(dtype).max)
    elif nan:
        values[rng.random(shape) < nan] = np.nan
    return np.asarray(values, dtype)


class Dice(random.Random):
    """The random choices of one case."""

    def __init__(self, seed: int, index: int) -> None:
        super().__init__(f"{seed}-{index}")

    def chance(self, share: float) -> bool:
        return self.random() < share

    def weighted(self, weights: Mapping[T, float]) -> T:
        return self.choices(list(weights), list(weights.values()))[0]

    def scale(self, low: float, high: float) -> float:
        """A log-uniform number."""
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def size(self, low: int, high: int) -> int:
        """A log-uniform whole number, both ends included."""
        return max(low, min(high, int(self.scale(low, high + 1))))

    def shape(self, size: int, rank: int) -> Shape:
        """About `size` elements, whose logarithm is shared at random among the axes."""
        shares = [self.expovariate(1) for _ in range(rank)]
        return tuple(round(size ** (share / sum(shares))) for share in shares)

    def axes(self, rank: int, several: bool = True) -> dict[str, Any]:
        """The parameters that reduce all axes, one or several."""
        if rank == 1 or self.chance(0.15):
            return {}
        if several and rank > 2 and self.chance(0.35):
            return {"axis": tuple(sorted(self.sample(range(rank), self.randrange(2, rank))))}
        return {"axis": self.randrange(rank)}

    def laid_out(self, make: Any, shape: Shape, label: str, layout: str | None = None) -> Data:
        """A fresh draw of `shape`, which is a view of `make(stored_shape)`."""
        layout, axis = layout or self.weighted(LAYOUTS), self.randrange(len(shape))
        before = (slice(None),) * axis
        if layout == "F" and len(shape) > 1:
            data = make(shape[::-1]).T
        elif layout in ("strided", "reversed"):
            step = 2 if layout == "strided" else -1
            stored = (*shape[:axis], abs(step) * shape[axis], *shape[axis + 1 :])
            data, layout = make(stored)[*before, slice(None, None, step)], f"step {step} on {axis}"
        elif layout == "cropped" and len(shape) > 1:
            data = make((*shape[:-1], shape[-1] + 2))[..., 1:-1]
        else:
            data, layout = make(shape), "C"
        return self.labelled(data, shape, f"{label}, {layout}")

    def labelled(self, data: Data, shape: Shape, label: str) -> Data:
        """A fresh draw, which says what it is."""
        label = f"[{'x'.join(map(str, shape))} {label}]"
        return replace(data.reseeded(self.getrandbits(32)), label=label)

    def array(
        self, shape: Shape, dtype: str, distribution: str, layout: str | None = None, nan: float = 0
    ) -> Data:
        label = f"{dtype} {distribution}" + f" {nan:.0%} NaN" * bool(nan)
        return self.laid_out(
            lambda stored: distributed(stored, dtype, distribution, nan), shape, label, layout
        )


def call(function: Function, *inputs: Data, **params: Any) -> Case:
    """A case that must be as fast as every peer."""
    return function.case("", 1, *inputs, **params)


def with_peers(function: Function, **peers: Any) -> Function:
    """The function with more peers, or without those that are given as None."""
    kept = {lib: peer for lib, peer in {**function.peers, **peers}.items() if peer}
    return replace(function, peers=kept)
