"""Covariance and correlation matrices."""

from __future__ import annotations

from typing import Self

import numpy as np
import numpy.typing as npt

from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Result, kernel, shortcut
from quernel._native import call

__all__ = ["Covariance", "corrcoef", "cov"]


class WeightsShapeError(ValueError, RuntimeError):
    """Weights that are not one an observation. NumPy's `cov` raises `RuntimeError` for them."""


@shortcut("fweights", "aweights")
def cov(
    m: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Operand | None = None,
    aweights: Operand | None = None,
    *,
    dtype: npt.DTypeLike | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The covariance of each pair of variables in `m` and `y`, as `numpy.cov`.

    Each entry is accurate relative to the product of the two standard deviations, at any offset
    and scale. With no degrees of freedom left, the result is NaN.
    """
    try:
        return call(
            "cov",
            m,
            y,
            fweights,
            aweights,
            rowvar=rowvar,
            bias=bias,
            ddof=ddof,
            dtype=dtype,
            queue=queue,
            depends=depends,
        )
    except ValueError as error:
        if str(error).startswith(("fweights: has shape", "aweights: has shape")):
            raise WeightsShapeError(*error.args) from None
        raise


@kernel
def corrcoef(
    x: Operand,
    y: Operand | None = None,
    rowvar: bool = True,
    *,
    dtype: npt.DTypeLike | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """Pearson's correlation of each pair of variables in `x` and `y`, as `numpy.corrcoef`.

    It is right even where the covariances would overflow or underflow. A constant gives NaN.
    """


class Covariance:
    """The running means and covariances of variables whose observations arrive in pieces.

    Accumulators that saw different pieces merge into what one would have seen of them all, as
    accurately as `cov`. They can be pickled. The first piece fixes the number of variables, and
    whether they are complex.
    """

    def __init__(self, rowvar: bool = True) -> None:
        self.rowvar = rowvar
        self._state: Result = None

    def update(
        self,
        piece: Operand,
        *,
        fweights: Operand | None = None,
        aweights: Operand | None = None,
        queue: OnQueue = None,
        depends: Depends = None,
    ) -> Self:
        """Takes in some observations, laid out and weighted as for `cov`."""
        state = call(
            "comoments",
            piece,
            None,
            fweights,
            aweights,
            rowvar=self.rowvar,
            queue=queue,
            depends=depends,
        )
        if isinstance(state, Array) and not (fweights is None and aweights is None):
            # Bad weights are refused here, before they can spoil what has been seen.
            state.wait()
        return self._merge_state(state)

    def merge(self, other: Covariance) -> Self:
        """Takes in all that `other` has seen."""
        if not isinstance(other, Covariance):
            raise TypeError(f"other: expected Covariance, got {type(other).__name__}")
        return self if other._state is None else self._merge_state(other._state)

    def count(self) -> Result:
        """How many observations there were, or the sum of their weights."""
        return self._finish("count")

    def mean(self) -> Result:
        """Each variable's mean."""
        return self._finish("mean")

    def cov(self, ddof: int = 1) -> Result:
        """The covariance matrix, which is 2-D even for one variable."""
        return self._finish("cov", ddof)

    def corrcoef(self) -> Result:
        """The correlation matrix."""
        return self._finish("corrcoef")

    def _merge_state(self, state: Result) -> Self:
        self._state = state if self._state is None else call("merge_comoments", self._state, state)
        return self

    def _finish(self, statistic: str, ddof: int = 1) -> Result:
        state = call("comoments", np.empty((0, 0))) if self._state is None else self._state
        return call("finish_comoments", state, statistic=statistic, ddof=ddof)
