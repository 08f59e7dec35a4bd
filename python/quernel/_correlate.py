"""Correlation and convolution of two sequences."""

from typing import Literal, TypeAlias

from quernel._binding import Depends, OnQueue, Operand, Out, Result, kernel

__all__ = ["convolve", "correlate"]

Mode: TypeAlias = Literal["valid", "same", "full"]


@kernel
def correlate(
    a: Operand,
    v: Operand,
    mode: Mode = "valid",
    *,
    lags: tuple[int, int] | None = None,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The cross-correlation `c[k] = sum(a[k + j] * conj(v[j]))`, as `numpy.correlate`.

    `lags=(start, stop)` gives `c[start]` to `c[stop - 1]` in place of a mode. Integers give 64-bit
    integers, which are exact or else raise `OverflowError`. `uint64` beside a signed type is real.
    """


@kernel
def convolve(
    a: Operand,
    v: Operand,
    mode: Mode = "full",
    *,
    lags: tuple[int, int] | None = None,
    out: Out = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """The convolution `c[k] = sum(a[k - j] * v[j])`, as `numpy.convolve`.

    `lags` and result types are as in `correlate`.
    """
