"""Bin counts, histograms and bin numbers."""

import operator
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np

from quernel import _native
from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Result, kernel, shortcut
from quernel._creation import asarray

__all__ = [
    "Histogram",
    "bincount",
    "dense_bincount",
    "digitize",
    "histogram",
    "histogram2d",
    "histogram_bin_edges",
]

Bins: TypeAlias = "SupportsIndex | str | Operand"
Range: TypeAlias = "Operand | None"


def _indices(x: Operand) -> Operand:
    """An empty list has no element type, and NumPy would make it floats."""
    return np.empty(0, np.int64) if isinstance(x, list | tuple) and not x else x


@shortcut()
def bincount(
    x: Operand,
    /,
    weights: "Operand | None" = None,
    minlength: SupportsIndex = 0,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """How often each number up to the greatest occurs in the 1-d `x`, or its sum of `weights`."""
    params = {"minlength": operator.index(minlength), "queue": queue, "depends": depends}
    return _native.call("bincount", _indices(x), weights, **params)


@shortcut()
def dense_bincount(
    x: Operand,
    size: SupportsIndex,
    weights: "Operand | None" = None,
    binary_output: bool = False,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """How often each number below `size` occurs in the 1-d `x`, or in each row of the 2-d `x`.

    Greater values are dropped. With `weights`, the result is their sums, in their type.
    `binary_output` gives 1 where a value occurs, whatever its weight.
    """
    params = {"size": size, "binary_output": binary_output, "queue": queue, "depends": depends}
    return _native.call("dense_bincount", _indices(x), weights, **params)


def _is_edges(bins: Any) -> bool:
    return not isinstance(bins, (int, str)) and getattr(bins, "ndim", hasattr(bins, "__len__")) > 0


def _binning(bins: Any, range: Any) -> dict[str, Any]:
    """The registry's `bins` and `range`, and the `range_dtype` that NumPy's numbers give."""
    if _is_edges(bins):
        return {"bins": bins}
    if isinstance(bins, str):
        bins = str(bins)
    elif hasattr(bins, "item"):
        bins = bins.item()
    elif hasattr(bins, "__index__"):
        bins = operator.index(bins)
    is_typed = np.iterable(range) and any(isinstance(end, np.generic) for end in range)
    return {
        "bins": bins,
        "range": range,
        "range_dtype": np.result_type(*range) if is_typed else None,
    }


@shortcut()
def histogram(
    a: Operand,
    bins: Bins = 10,
    range: Range = None,
    density: bool | None = None,
    weights: "Operand | None" = None,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The counts of all of `a` in bins, and the bins' edges, as `numpy.histogram`.

    `bins` is their number, their edges, or the name of a rule that chooses their number.
    """
    params = {"density": density, "queue": queue, "depends": depends}
    return _native.call("histogram", a, weights, **_binning(bins, range), **params)


@shortcut()
def histogram_bin_edges(
    a: Operand,
    bins: Bins = 10,
    range: Range = None,
    weights: "Operand | None" = None,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The edges that `histogram` would use."""
    params = {"queue": queue, "depends": depends}
    return _native.call("histogram_bin_edges", a, weights, **_binning(bins, range), **params)


@shortcut("bins", "range")
def histogram2d(
    x: Operand,
    y: Operand,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: "Operand | None" = None,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The counts of the points (`x`, `y`) in a grid, and its edges along each, as NumPy's.

    `bins` is a number of bins or their edges, for both axes or in a pair. `range` is a pair too.
    """
    if not (_is_edges(bins) and len(bins) == 2):
        bins = (bins, bins)
    if range is not None and len(range) != 2:
        raise ValueError("range: must have one entry for x and one for y")
    params: dict[str, Any] = {"density": density, "queue": queue, "depends": depends}
    for i, axis in enumerate("xy"):
        params[f"{axis}_edges" if _is_edges(bins[i]) else f"{axis}_bins"] = bins[i]
        params[f"{axis}_range"] = None if range is None else range[i]
    return _native.call("histogram2d", x, y, weights, **params)


@kernel
def digitize(
    x: Operand,
    bins: Operand,
    right: bool = False,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The number of each value's bin among ascending or descending edges, as `numpy.digitize`."""


def _beside(piece: Operand, own: Result) -> Result:
    """`own` as an `Array` if `piece` is one, since a call that borrows NumPy's memory waits."""
    if isinstance(piece, Array) and not isinstance(own, Array):
        return asarray(own, queue=piece.queue, copy=True)
    return own


class Histogram:
    """Counts pieces of data in fixed bins: their edges, or a number of even bins over `range`.

    Histograms over the same edges merge, in any order, and can be pickled. Counts are exact, and
    sums of weights do not drift however many pieces there are.
    """

    def __init__(self, bins: Bins = 10, range: Range = None) -> None:
        if isinstance(bins, str) or (range is None and not _is_edges(bins)):
            raise ValueError("bins: give their edges, or their number and a range")
        self._state, self._edges = histogram(np.empty(0), bins, range)

    def update(
        self,
        piece: Operand,
        weights: "Operand | None" = None,
        *,
        queue: OnQueue = None,
        depends: Depends = None,
    ) -> Self:
        """Counts all of `piece`, or adds a real weight for each value."""
        edges, state = _beside(piece, self._edges), _beside(piece, self._state)
        inputs = (piece, weights, edges)
        totals, _ = _native.call("histogram", *inputs, widen=True, queue=queue, depends=depends)
        merged = _native.call("merge_histograms", state, totals, queue=queue)
        if weights is not None and isinstance(merged, Array):
            # A sum that overflows is refused here, before it can spoil what has been counted.
            merged.wait()
        self._state = merged
        return self

    def merge(self, other: "Histogram") -> Self:
        """Adds all that `other` has counted."""
        if not isinstance(other, Histogram):
            raise TypeError(f"other: expected Histogram, got {type(other).__name__}")
        inputs = (self._state, other._state, self._edges, other._edges)
        self._state = _native.call("merge_histograms", *inputs)
        return self

    @property
    def edges(self) -> Result:
        """The edges of the bins."""
        return self._edges.copy()

    def counts(self) -> Result:
        """Each bin's total: int64 until a floating-point weight is added, and then float64."""
        return _native.call("finish_histogram", self._state)

    def density(self) -> Result:
        """Each bin's total over its width and over the sum of all."""
        return _native.call("finish_histogram", self._state, _beside(self._state, self._edges))
