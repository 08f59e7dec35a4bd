"""Making arrays, and changing their shape."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
import numpy.typing as npt

from quernel import _native
from quernel._array import Array, ShapeLike, as_integers
from quernel._binding import Depends, OnQueue, Operand, Result, shortcut
from quernel._convert import as_numpy, unwrapped
from quernel._native import call

__all__ = [
    "arange",
    "array",
    "asarray",
    "asnumpy",
    "astype",
    "broadcast_to",
    "copy",
    "empty",
    "empty_like",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "ravel",
    "reshape",
    "transpose",
    "zeros",
    "zeros_like",
]


def asarray(
    obj: Any,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
    copy: bool | None = None,
) -> Array:
    """`obj` as an `Array`, with no copy where possible.

    `usm_type` is "host", "shared" or "device": by default an `Array`'s own, and otherwise "shared".
    `copy=True` always copies, and `copy=False` raises `ValueError` if it would have to. Calls on
    memory borrowed from NumPy or DLPack finish before they return, so copy to work asynchronously.
    Data goes to and from a GPU as a copy, unless it is borrowed as "host" memory.
    """
    source: Any
    shared: Array | None
    obj = unwrapped(obj)
    if isinstance(obj, Array):
        usm_type = usm_type or obj.usm_type
        moved = None if queue is None or copy is False else obj._moved(queue, usm_type)
        if moved is not None:
            return asarray(moved, dtype)
        source = obj if queue is None else obj.to_queue(queue)
        shared = source if usm_type == obj.usm_type else None
    else:
        # What is built from a list is nobody else's, so a copy of it can be used asynchronously.
        is_built = isinstance(obj, list | tuple | range | int | float | complex | np.generic)
        source = as_numpy(obj, "obj", dtype if is_built else None)
        usm_type = usm_type or "shared"
        shared = None if is_built else _native.borrow(source, queue, usm_type)
    if shared is not None and not copy and (dtype is None or shared.dtype == np.dtype(dtype)):
        return shared
    if copy is False:
        raise ValueError("copy: this conversion cannot be done without one")
    if dtype is not None and source.dtype.kind not in "biufc":
        source = source.astype(dtype)
    copied: Array = call("astype", source, dtype=dtype, queue=queue, usm_type=usm_type)
    return copied


def array(
    obj: Any,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
    copy: bool | None = True,
) -> Array:
    """As `asarray`, but it copies unless told not to."""
    return asarray(obj, dtype, queue=queue, usm_type=usm_type, copy=copy)


def from_dlpack(x: Any, *, queue: OnQueue = None, copy: bool | None = None) -> Array:
    """An `Array` over the memory of a DLPack tensor on the CPU."""
    if not hasattr(x, "__dlpack__"):
        raise TypeError(f"x: a {type(x).__name__} does not speak DLPack")
    return asarray(x, queue=queue, copy=copy)


def asnumpy(a: Operand) -> npt.NDArray[Any]:
    """Waits, and copies an `Array` into a NumPy array. Anything else is only converted."""
    return a.asnumpy() if isinstance(a, Array) else as_numpy(a, "a")


def _lengths(shape: ShapeLike) -> list[int]:
    lengths = as_integers(shape)
    if not all(0 <= length < 2**63 for length in lengths):
        raise ValueError(f"shape: {tuple(lengths)} has a negative or impossibly large length")
    return lengths


def zeros(
    shape: ShapeLike,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """A new array of zeros, `float64` by default."""
    return _native.zeros(_lengths(shape), np.dtype(dtype), queue, usm_type)


def empty(
    shape: ShapeLike,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """A new array to write into. It is zeroed, so that no earlier data can show."""
    return zeros(shape, dtype, queue=queue, usm_type=usm_type)


def ones(
    shape: ShapeLike,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """A new array of ones, `float64` by default."""
    return full(shape, 1, np.dtype(dtype), queue=queue, usm_type=usm_type)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """A new array of `fill_value`, which is broadcast and by default gives the element type."""
    return (
        asarray(fill_value, dtype, queue=queue, usm_type=usm_type, copy=True)
        ._broadcast(_lengths(shape))
        .copy()
    )


def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
) -> Array:
    """As `full`, with the shape of `a`, and by default its element type, queue and memory kind."""
    like = asarray(a, queue=queue)
    dtype = like.dtype if dtype is None else dtype
    return full(like.shape, fill_value, dtype, queue=like.queue, usm_type=usm_type or like.usm_type)


def zeros_like(
    a: Operand,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
) -> Array:
    """As `full_like`, with zeros."""
    return full_like(a, 0, dtype, queue=queue, usm_type=usm_type)


def empty_like(
    a: Operand,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
) -> Array:
    """As `zeros_like`."""
    return zeros_like(a, dtype, queue=queue, usm_type=usm_type)


def ones_like(
    a: Operand,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str | None = None,
) -> Array:
    """As `full_like`, with ones."""
    return full_like(a, 1, dtype, queue=queue, usm_type=usm_type)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: npt.DTypeLike | None = None,
    *,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """`start`, `start + step`, ... short of `stop`. One argument alone is `stop`."""
    ends = (0, start, step) if stop is None else (start, stop, step)
    if dtype is None:
        dtype = np.result_type(np.int64, *(np.asarray(end) for end in ends))
    return _native.arange(ends, dtype, queue, usm_type)


def linspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: npt.DTypeLike | None = None,
    queue: OnQueue = None,
    usm_type: str = "shared",
) -> Array:
    """`num` evenly spaced values from `start` to `stop`, which is the last if `endpoint`."""
    if not 0 <= operator.index(num) < 2**63:
        raise ValueError(f"num: {num} is negative or impossibly large")
    return _native.linspace((start, stop), num, bool(endpoint), np.dtype(dtype), queue, usm_type)


@shortcut()
def astype(
    x: Operand, dtype: npt.DTypeLike, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """A row-major copy with another element type. Floats saturate to integers."""
    return call("astype", x, dtype=np.dtype(dtype), queue=queue, depends=depends)


def copy(a: Operand, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """A row-major copy."""
    return call("astype", a, queue=queue, depends=depends)


def _viewable(a: Operand) -> Any:
    return a if isinstance(a, Array) else as_numpy(a, "a")


def reshape(a: Operand, shape: ShapeLike) -> Result:
    """The elements under another shape: a view if strides can describe it, or else a copy."""
    return _viewable(a).reshape(shape)


def ravel(a: Operand) -> Result:
    """The elements along one axis: a view if possible."""
    return _viewable(a).ravel()


def transpose(a: Operand, axes: ShapeLike | None = None) -> Result:
    """A view with the axes in the order given, or reversed."""
    return _viewable(a).transpose(axes)


def broadcast_to(array: Operand, shape: ShapeLike) -> Result:
    """A view, repeated to fill `shape`. Repeated elements cannot be written."""
    if isinstance(array, Array):
        return array._broadcast(_lengths(shape))
    return np.broadcast_to(as_numpy(array, "array"), _lengths(shape))
