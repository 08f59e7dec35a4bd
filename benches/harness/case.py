"""What a benchmark case is, and how its result is checked."""

import inspect
import os
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .data import CACHE, Array, Data, digest, f32, f64

#: `peer(module, *inputs, **params)` gets the inputs in its own format, and returns the call to
#: time, or a list of calls of which the fastest counts, or None if the library cannot do the job.
Peer = Callable[..., Any]


@dataclass(frozen=True)
class Expected:
    """Accurate values of the first output, at the flat positions `at` (default: everywhere)."""

    values: Array
    #: The error that quernel's accuracy contract allows each value.
    bound: Array | float = 0.0
    at: Array | None = None

    def error(self, result: Array, partial: bool = False) -> float:
        """The worst error as a multiple of its bound. A `partial` result lacks its last rows."""
        flat, values = result.ravel(), np.ravel(self.values)
        at = np.arange(values.size) if self.at is None else self.at
        present = at < flat.size
        if not partial and (not present.all() or (self.at is None and flat.size != values.size)):
            return np.inf
        bound = np.broadcast_to(np.ravel(self.bound), values.shape)[present]
        found, values = flat[at[present]], values[present]
        differs = (found != values) & ~(np.isnan(found) & np.isnan(values))
        with np.errstate(all="ignore"):
            if found.dtype.kind == "f":  # A value past the type's range is infinite or zero.
                differs &= ~(np.isinf(found) & (found == values.astype(found.dtype)))
                bound = bound + np.finfo(found.dtype).smallest_subnormal
            errors = (
                np.abs(found[differs] - values[differs].astype(np.clongdouble)) / bound[differs]
            )
        return float(np.where(np.isnan(errors), np.inf, errors).max(initial=0))


def sample(size: int, count: int = 64) -> Array:
    """Up to `count` seeded positions below `size`, with the first and the last."""
    drawn = np.random.default_rng(0).integers(0, size, count - 2)
    return np.unique([0, size - 1, *drawn])


def tolerance(dtype: Any, single: float, double: float) -> float:
    """The bound for results that are computed from inputs of `dtype`."""
    return single if dtype in (np.float16, f32, np.complex64) else double


def extended(array: Array) -> Array:
    """The array in the widest floating-point type."""
    return array.astype(np.result_type(array, f64, np.longdouble))


@dataclass(frozen=True)
class Function:
    """A function of quernel, under its name in both the registry and the Python package."""

    name: str
    #: `reference(*inputs, **params)` gives the `Expected` values.
    reference: Callable[..., Expected]
    peers: Mapping[str, Peer]
    #: The libraries in `benches/peers` that have the function.
    rust_peers: tuple[str, ...] = ()
    #: Slow peers get this many rows of the first input, and their time is scaled up.
    rows: Mapping[str, int] = field(default_factory=dict)

    def case(self, name: str, target: float, /, *inputs: Data, **params: Any) -> "Case":
        """A case that must be `target` times as fast as the fastest peer."""
        return Case(name, target, self, inputs, params)

    def sweep(self, name: str, /, *inputs: Data, **params: Any) -> "Case":
        """A case, off the default list, that must be as fast as every peer."""
        return self.case(f"sweep-{name}", 1, *inputs, **params)


@dataclass(frozen=True)
class Case:
    """One call of a kernel. A parameter may be `Data` too."""

    name: str
    target: float
    function: Function
    inputs: tuple[Data, ...]
    params: Mapping[str, Any]
    #: The multiply-adds that no method avoids, if they bound the time.
    multiply_adds: int = 0
    #: Every peer counts towards the target.
    rivals: ClassVar[tuple[str, ...]] = ()

    @property
    def key(self) -> str:
        return digest(self.function.name, self.inputs, self.params)

    @property
    def libs(self) -> list[str]:
        return ["quernel", "limit", "quernel-py", *self.function.peers, *self.function.rust_peers]

    @property
    def call(self) -> str:
        """The call as it would be written, with a label for each array."""
        inputs, params = self.arguments(lambda data: data.label)
        named = (f"{name}={value}" for name, value in params.items())
        return f"{self.function.name}({', '.join([*inputs, *named])})"

    def bounded_by(self, multiply_adds: int) -> "Case":
        return replace(self, multiply_adds=multiply_adds)

    def arguments(self, convert: Callable[[Data], Any]) -> tuple[list[Any], dict[str, Any]]:
        """The inputs and parameters, with each `Data` converted."""
        params = {k: convert(v) if isinstance(v, Data) else v for k, v in self.params.items()}
        return [convert(data) for data in self.inputs], params

    def expected(self) -> Expected:
        """The reference's answer, which is kept on disk until its file changes."""
        source = Path(inspect.getfile(self.function.reference)).read_text()
        path = CACHE / f"{digest(self.key, source)}.expected"
        if not path.exists():
            inputs, params = self.arguments(Data.load)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_bytes(pickle.dumps(self.function.reference(*inputs, **params)))
            draft.rename(path)
        expected: Expected = pickle.loads(path.read_bytes())
        return expected
