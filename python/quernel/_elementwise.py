"""Elementwise functions, with NumPy's broadcasting and promotion."""

from __future__ import annotations

from quernel._binding import Depends, OnQueue, Operand, Out, Result, kernel
from quernel._indexing import nonzero
from quernel._native import call

__all__ = [
    "abs",
    "absolute",
    "add",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "clip",
    "divide",
    "equal",
    "exp",
    "floor_divide",
    "greater",
    "greater_equal",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "positive",
    "pow",
    "power",
    "remainder",
    "sqrt",
    "square",
    "subtract",
    "true_divide",
    "where",
]


@kernel
def positive(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`+x`: a copy."""


@kernel
def negative(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`-x`. Integers wrap."""


@kernel
def abs(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """The magnitude of `x`, which is real for complex `x`."""


@kernel
def square(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x * x`."""


@kernel
def sqrt(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """The square root of `x`: NaN for a negative real number."""


@kernel
def exp(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """`e` to the power `x`."""


@kernel
def log(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """The natural logarithm of `x`."""


@kernel
def invert(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """The bits of `x` flipped, or for booleans its negation."""


@kernel
def logical_not(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """Whether `x` is zero."""


@kernel
def isnan(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """Whether `x` is NaN."""


@kernel
def isinf(x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None) -> Result:
    """Whether `x` is infinite."""


@kernel
def isfinite(
    x: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """Whether `x` is neither infinite nor NaN."""


@kernel
def add(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 + x2`. Integers wrap."""


@kernel
def subtract(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 - x2`. Integers wrap."""


@kernel
def multiply(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 * x2`. Integers wrap."""


@kernel
def divide(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 / x2`, which is float64 for integers."""


@kernel
def floor_divide(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 / x2`, rounded down. An integer divided by zero gives zero."""


@kernel
def remainder(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """What `floor_divide` leaves, which has the sign of `x2`."""


@kernel
def power(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1` to the power `x2`. For integers, a negative `x2` is an error."""


@kernel
def minimum(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """The lesser of `x1` and `x2`, or NaN if either is."""


@kernel
def maximum(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """The greater of `x1` and `x2`, or NaN if either is."""


@kernel
def equal(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 == x2`."""


@kernel
def not_equal(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 != x2`."""


@kernel
def less(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 < x2`."""


@kernel
def less_equal(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 <= x2`."""


@kernel
def greater(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 > x2`."""


@kernel
def greater_equal(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 >= x2`."""


@kernel
def bitwise_and(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 & x2`, for booleans and integers."""


@kernel
def bitwise_or(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 | x2`, for booleans and integers."""


@kernel
def bitwise_xor(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """`x1 ^ x2`, for booleans and integers."""


@kernel
def logical_and(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """Whether both are non-zero."""


@kernel
def logical_or(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """Whether either is non-zero."""


@kernel
def logical_xor(
    x1: Operand, x2: Operand, out: Out = None, *, queue: OnQueue = None, depends: Depends = None
) -> Result:
    """Whether exactly one is non-zero."""


absolute = abs
mod = remainder
pow = power
true_divide = divide


def where(
    condition: Operand,
    x: Operand | None = None,
    y: Operand | None = None,
    *,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """`x` where `condition` is non-zero and `y` elsewhere. With neither, `nonzero(condition)`."""
    if x is None and y is None:
        return nonzero(condition, queue=queue, depends=depends)
    if x is None or y is None:
        raise ValueError("x, y: give both or neither")
    return call("where", x, y, condition, queue=queue, depends=depends)


def clip(
    a: Operand,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    out: Out = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
    queue: OnQueue = None,
    depends: Depends = None,
) -> Result:
    """`a`, raised to the lower bound and then lowered to the upper. Either may be None.

    `min` and `max` are other names for `a_min` and `a_max`. NaN in any input gives NaN.
    """
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("min, max: they cannot be given together with a_min or a_max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return call("clip", a, min=low, max=high, out=out, queue=queue, depends=depends)
