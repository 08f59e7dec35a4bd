"""Turns a signature and a docstring into a registry function."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, cast

import numpy.typing as npt

from quernel import _native

if TYPE_CHECKING:
    from quernel._array import Array


class SciPySparse(Protocol):
    def tocsr(self) -> Any: ...


Operand: TypeAlias = "npt.ArrayLike | Array"
#: A matrix of points: dense, a sparse `Matrix`, or SciPy's sparse matrix or array.
Rows: TypeAlias = "Operand | SciPySparse"
Out: TypeAlias = "npt.NDArray[Any] | Array | None"
OnQueue: TypeAlias = "_native.Queue | _native.Device | str | None"
Depends: TypeAlias = "_native.Event | Array | Iterable[_native.Event | Array] | None"
Axes: TypeAlias = "int | tuple[int, ...] | None"
#: NumPy's arrays and scalars for NumPy input, and `Array` for `Array` input.
Result: TypeAlias = Any

_Declared = TypeVar("_Declared", bound=Callable[..., Any])


def kernel(declared: _Declared) -> _Declared:
    """Binds the registry function of the same name. The body of `declared` never runs.

    Each parameter is one of that function's inputs or parameters, or `out`, `queue`, `depends` or
    `usm_type`; `**params` admits the rest of its names. An argument that is None, or is its
    default, is left out, so the default shown must be the one that Rust applies.
    """
    return _bound(declared, None, ())


def shortcut(*for_body: str) -> Callable[[_Declared], _Declared]:
    """As `kernel`, for a function whose body must give the same result, and is run only if needed.

    That is when an argument is not a plain array, number, name or tuple of those, or when one of
    the parameters `for_body` is given.
    """
    return lambda declared: _bound(declared, declared, for_body)


def _bound(declared: _Declared, body: _Declared | None, for_body: tuple[str, ...]) -> _Declared:
    parameters = inspect.signature(declared).parameters.values()
    named = [each for each in parameters if each.kind != each.VAR_KEYWORD]
    function = _native.function(
        declared.__name__,
        [each.name for each in named],
        {each.name: each.default for each in named if each.default is not each.empty},
        sum(each.kind != each.KEYWORD_ONLY for each in named),
        len(named) < len(parameters),
        body,
        for_body,
    )
    return cast(_Declared, functools.update_wrapper(function, declared))
