"""Moments of data that arrives in pieces."""

from __future__ import annotations

from typing import Self

import numpy as np

from quernel._array import Array
from quernel._binding import Axes, Depends, OnQueue, Operand, Result
from quernel._native import call

__all__ = ["Moments"]


class Moments:
    """The running count, mean and variance of real data, along `axis` of each piece.

    Accumulators that saw different pieces merge into what one would have seen of them all, as
    accurately as `var`. They can be pickled. Results are float64.
    """

    def __init__(self, axis: Axes = None, *, skip_nan: bool = False) -> None:
        self.axis = axis
        self.skip_nan = skip_nan
        self._state: Result = None

    def update(
        self,
        piece: Operand,
        weights: Operand | None = None,
        *,
        queue: OnQueue = None,
        depends: Depends = None,
    ) -> Self:
        """Takes in a piece, with any frequency `weights` shaped as for `average`."""
        state = call(
            "moments",
            piece,
            weights,
            axis=self.axis,
            skip_nan=self.skip_nan,
            queue=queue,
            depends=depends,
        )
        if weights is not None and isinstance(state, Array):
            # Bad weights are refused here, before they can spoil what has been seen.
            state.wait()
        return self._merge_state(state)

    def merge(self, other: Moments) -> Self:
        """Takes in all that `other` has seen."""
        if not isinstance(other, Moments):
            raise TypeError(f"other: expected Moments, got {type(other).__name__}")
        return self if other._state is None else self._merge_state(other._state)

    def count(self) -> Result:
        """How many values there were, or the sum of their weights."""
        return self._finish("count")

    def mean(self) -> Result:
        """The mean, which is NaN for no values."""
        return self._finish("mean")

    def var(self, ddof: float = 0) -> Result:
        """The variance with `count - ddof` degrees of freedom, which is NaN if there are none."""
        return self._finish("var", ddof)

    def std(self, ddof: float = 0) -> Result:
        """The square root of `var`, even where that overflows or underflows."""
        return self._finish("std", ddof)

    def _merge_state(self, state: Result) -> Self:
        self._state = state if self._state is None else call("merge_moments", self._state, state)
        return self

    def _finish(self, statistic: str, ddof: float = 0) -> Result:
        state = call("moments", np.empty(0)) if self._state is None else self._state
        return call("finish_moments", state, statistic=statistic, ddof=ddof)
