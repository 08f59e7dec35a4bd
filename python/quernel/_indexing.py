"""Indexing by arrays of integers and booleans, under NumPy's rules."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Out, Result, kernel
from quernel._convert import as_numpy, as_operand
from quernel._native import call

__all__ = ["flatnonzero", "nonzero", "take"]


@kernel
def take(
    a: Operand,
    indices: Operand,
    axis: int | None = None,
    out: Out = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The elements of `a` at `indices`, along `axis` or else in the flattened array.

    An index that is out of bounds raises `IndexError`, wraps around or is clipped, as `mode` says.
    """


def nonzero(a: Operand, *, queue: OnQueue = None, depends: Depends = None) -> tuple[Result, ...]:
    """The indices of the non-zero elements of `a`: one int64 array for each axis."""
    rows = call("nonzero", a, queue=queue, depends=depends)
    ndim = len(a.shape) if isinstance(a, Array) else len(rows)
    return tuple(rows[axis] for axis in range(ndim))


def flatnonzero(a: Operand, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """The indices of the non-zero elements of the flattened `a`."""
    array: Any = as_operand(a, "a")
    return nonzero(array.ravel(), queue=queue, depends=depends)[0]


def _is_mask(index: Any) -> bool:
    return bool(index.dtype == np.bool_)


def _as_index(item: Any) -> Any:
    """One item of a key as None, an ellipsis, a slice, an integer or an array."""
    if _is_slicing(item):
        return item
    if not isinstance(item, Array):
        if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
            return operator.index(item)
        elements = as_numpy(item, "index")
        if elements.size == 0 and isinstance(item, list | tuple | range):
            elements = elements.astype(np.intp)
        item = elements
    if item.dtype.kind not in "biu":
        raise IndexError(f"index: expected integers, booleans or slices, got {item.dtype}")
    return item


@dataclass
class _Picked:
    """A key, reduced to a view and the arrays that index its neighbouring axes from `axis` on."""

    view: Array
    axis: int
    arrays: list[Any]

    @classmethod
    def of(cls, array: Array, key: Any) -> _Picked:
        is_array = type(key) in (np.ndarray, Array)
        if is_array and key.dtype.kind in "biu" and 0 < key.ndim <= array.ndim:
            return cls(array, 0, [key])
        items = [_as_index(item) for item in (key if isinstance(key, tuple) else (key,))]
        named = sum(_width(item) for item in items)
        basic: list[Any] = []
        arrays: list[Any] = []
        axes: list[int] = []
        axis = 0
        for item in items:
            if item is Ellipsis:
                basic.append(item)
                axis += array.ndim - named
            elif item is None or isinstance(item, slice | int):
                basic.append(item)
                axis += not isinstance(item, int)
            else:
                # A boolean with no axes indexes a new axis of length 1.
                basic.extend([slice(None)] * _width(item) or [None])
                arrays.append(item if _width(item) else item.reshape(1))
                axes.extend(range(axis, axis + max(_width(item), 1)))
                axis = axes[-1] + 1
        view = array[tuple(basic)]
        # Integers count as arrays here: the picked axes move to the front unless all are together.
        places = [i for i, item in enumerate(items) if not _is_slicing(item)]
        if places[-1] - places[0] < len(places):
            return cls(view, axes[0], arrays)
        others = [axis for axis in range(view.ndim) if axis not in axes]
        return cls(view.transpose(axes + others), 0, arrays)

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(self.axis, self.axis + sum(map(_width, self.arrays))))

    @property
    def mask(self) -> Any:
        """The only array, if it is a mask."""
        return self.arrays[0] if len(self.arrays) == 1 and _is_mask(self.arrays[0]) else None

    def flat_indices(self) -> Any:
        """The arrays as one checked index into `axes`."""
        flat: Any = 0
        axis, queue = self.axis, self.view.queue
        if len(self.arrays) == 1 and _is_within(self.arrays[0], self.view.shape[axis]):
            return self.arrays[0]
        for index in self.arrays:
            shape = self.view.shape[axis : axis + _width(index)]
            axis += len(shape)
            if _is_mask(index):
                if index.shape != shape:
                    raise IndexError(f"mask: its shape {index.shape} does not match {shape}")
                index = flatnonzero(index, queue=queue)
                if len(self.arrays) == 1:
                    return index
            try:
                flat = call("ravel_index", flat, index, size=math.prod(shape), queue=queue)
            except ValueError as error:
                raise IndexError(str(error)) from None
        return flat


def _is_within(index: Any, size: int) -> bool:
    """Whether `index` is integers that are all in bounds. That needs no copy of them."""
    if _is_mask(index) or index.size == 0:
        return False
    return -size <= int(call("min", index)) and int(call("max", index)) < size


def _is_slicing(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _width(item: Any) -> int:
    """The number of axes that one item of a key names."""
    if item is None or item is Ellipsis:
        return 0
    return int(item.ndim) if not isinstance(item, slice | int) and _is_mask(item) else 1


def getitem(array: Array, key: Any) -> Array:
    """`array[key]`, for a key that holds an array or a list."""
    picked = _Picked.of(array, key)
    if picked.mask is not None:
        selected: Array = call("select_mask", picked.view, picked.mask, axis=picked.axis)
        return selected
    indices = picked.arrays[0] if len(picked.arrays) == 1 else picked.flat_indices()
    taken: Array = call("take", picked.view, indices, axis=picked.axes)
    return taken


def setitem(array: Array, key: Any, value: Any) -> None:
    """`array[key] = value`, for a key that holds an array or a list."""
    picked = _Picked.of(array, key)
    if not isinstance(value, Array):
        value = as_numpy(value, "value", array.dtype)
    after = picked.view.ndim - picked.axes[-1] - 1
    if picked.mask is not None and (value.ndim <= after or value.shape[-after - 1] == 1):
        call("assign_mask", value, picked.mask, axis=picked.axis, out=picked.view)
        return
    # A write that fails leaves its target unreadable, so bad indices are found before it is queued.
    indices = picked.flat_indices()
    if isinstance(indices, Array):
        indices.wait()
    call("assign_at", value, indices, axis=picked.axes, mode="wrap", out=picked.view)
