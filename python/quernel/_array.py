"""The N-d array: NumPy's surface over memory that queues track."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

from quernel import _native
from quernel._binding import Operand
from quernel._convert import as_numpy
from quernel._native import call

__all__ = ["Array"]

ShapeLike: TypeAlias = SupportsIndex | Sequence[SupportsIndex]

_PICKLE_FORMAT = 1
_DLPACK_CPU = 1
_BUILTINS = frozenset(_native.names())


def as_integers(value: Any) -> list[int]:
    """One integer or a sequence of them, as a list."""
    try:
        return [operator.index(value)]
    except TypeError:
        return [operator.index(item) for item in value]


def _operator(name: str, reflected: bool = False) -> Callable[[Array, Operand], Array]:
    def method(self: Array, other: Operand) -> Any:
        if other is None or isinstance(other, str | bytes):
            return NotImplemented
        return call(name, other, self) if reflected else call(name, self, other)

    return method


def _in_place(name: str) -> Callable[[Array, Operand], Array]:
    return lambda self, other: call(name, self, other, out=self)


def _unary(name: str) -> Callable[[Array], Array]:
    return lambda self: call(name, self)


class Array(_native.ArrayBase):
    """An N-d array on a queue. Make one with `asarray`, `zeros` and the like.

    Functions and operators on it return at once, and reading its values waits. While its memory is
    visible outside (exported, or borrowed from NumPy), calls that touch it finish before returning.
    """

    __slots__ = ()
    __module__ = "quernel"
    __hash__ = None  # type: ignore[assignment]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in a dense copy."""
        return self.size * self.itemsize

    @property
    def device(self) -> _native.Device:
        """The device of its queue."""
        return self.queue.device

    @property
    def T(self) -> Array:
        """A view with the axes in reverse order."""
        return self._permute(None)

    def transpose(self, *axes: ShapeLike | None) -> Array:
        """A view with the axes in the order given, or reversed."""
        order = axes[0] if len(axes) == 1 else axes or None
        return self._permute(None if order is None else as_integers(order))

    def reshape(self, *shape: ShapeLike) -> Array:
        """The elements under another shape: a view if strides can describe it, or else a copy."""
        return self._reshape(as_integers(shape[0] if len(shape) == 1 else shape))

    def ravel(self) -> Array:
        """The elements along one axis: a view if possible."""
        return self._reshape([self.size])

    def flatten(self) -> Array:
        """A copy of the elements along one axis."""
        return self.copy().ravel()

    def astype(self, dtype: npt.DTypeLike, *, copy: bool = True) -> Array:
        """A row-major copy with another element type. `copy=False` keeps one that has it."""
        if not copy and self.dtype == np.dtype(dtype):
            return self
        converted: Array = call("astype", self, dtype=np.dtype(dtype))
        return converted

    def copy(self) -> Array:
        """A row-major copy."""
        return self.astype(self.dtype)

    def asnumpy(self) -> npt.NDArray[Any]:
        """Waits, and copies the elements into a NumPy array. Device memory too."""
        copied = self._moved(None, "host")
        if copied is None:
            copied = call("astype", self, usm_type="host", queue=_native.Queue(self.device))
        return copied._export()

    def item(self) -> Any:
        """Waits, and returns the only element as a Python number."""
        if self.size != 1:
            raise ValueError(f"array: shape {self.shape} is not one element")
        return self._readable().item()

    def tolist(self) -> Any:
        """Waits, and returns the elements as nested lists."""
        return self._readable().tolist()

    def _readable(self) -> npt.NDArray[Any]:
        return self.asnumpy() if self.usm_type == "device" else self._export(False)

    def __array__(
        self, dtype: npt.DTypeLike | None = None, copy: bool | None = None
    ) -> npt.NDArray[Any]:
        if copy or (copy is None and self.usm_type == "device"):
            return np.asarray(self.asnumpy(), dtype=dtype)
        return np.asarray(self._export(), dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy's operators and ufuncs run on the queue if they can, or else on NumPy views."""
        name = "abs" if ufunc is np.absolute else ufunc.__name__
        is_ours = method == "__call__" and ufunc.nin <= 2 and name in _BUILTINS
        if is_ours and options.keys() <= {"out"}:
            return call(name, *inputs, **options)

        def view(value: Any, copy: bool | None = None) -> Any:
            return value.__array__(copy=copy) if isinstance(value, Array) else value

        if "out" in options:
            options["out"] = tuple(view(out, copy=False) for out in options["out"])
        options = {key: view(value) for key, value in options.items()}
        if method == "at":
            inputs = (view(inputs[0], copy=False), *inputs[1:])
        return getattr(ufunc, method)(*map(view, inputs), **options)

    def __dlpack__(self, **options: Any) -> Any:
        if self.usm_type == "device" and not options.get("copy"):
            raise BufferError("array: device memory can only be exported with copy=True")
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_FORMAT, self.asnumpy(), self.usm_type)

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __await__(self) -> Generator[Any, None, Self]:
        # First the call that made it, then any later writes.
        for _ in range(2):
            yield from self._pending_writes().__await__()
        self.wait()
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        view = self._view(key)
        if view is not None:
            # As in NumPy, one element is a value, which later writes do not change.
            items = key if isinstance(key, tuple) else (key,)
            return view if view.shape or Ellipsis in items else view.copy()
        from quernel import _indexing

        return _indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        view = self._view(key)
        if view is not None:
            elements = value if isinstance(value, Array) else as_numpy(value, "value", self.dtype)
            call("assign", elements, out=view)
        else:
            from quernel import _indexing

            _indexing.setitem(self, key, value)

    def __contains__(self, value: Operand) -> bool:
        return bool((self == value).any())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"the truth value of an array of {self.size} elements is ambiguous")
        return bool(self.item())

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} is not one number")
        return self.item()

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self._number(), ndigits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only a 0-d integer array is an index")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self._readable(), spec)

    def __str__(self) -> str:
        return str(self._readable())

    def __repr__(self) -> str:
        return "A" + repr(self._readable())[1:]

    __add__ = _operator("add")
    __radd__ = _operator("add", reflected=True)
    __iadd__ = _in_place("add")
    __sub__ = _operator("subtract")
    __rsub__ = _operator("subtract", reflected=True)
    __isub__ = _in_place("subtract")
    __mul__ = _operator("multiply")
    __rmul__ = _operator("multiply", reflected=True)
    __imul__ = _in_place("multiply")
    __truediv__ = _operator("divide")
    __rtruediv__ = _operator("divide", reflected=True)
    __itruediv__ = _in_place("divide")
    __floordiv__ = _operator("floor_divide")
    __rfloordiv__ = _operator("floor_divide", reflected=True)
    __ifloordiv__ = _in_place("floor_divide")
    __mod__ = _operator("remainder")
    __rmod__ = _operator("remainder", reflected=True)
    __imod__ = _in_place("remainder")
    __pow__ = _operator("power")
    __rpow__ = _operator("power", reflected=True)
    __ipow__ = _in_place("power")
    __and__ = _operator("bitwise_and")
    __rand__ = _operator("bitwise_and", reflected=True)
    __iand__ = _in_place("bitwise_and")
    __or__ = _operator("bitwise_or")
    __ror__ = _operator("bitwise_or", reflected=True)
    __ior__ = _in_place("bitwise_or")
    __xor__ = _operator("bitwise_xor")
    __rxor__ = _operator("bitwise_xor", reflected=True)
    __ixor__ = _in_place("bitwise_xor")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __neg__ = _unary("negative")
    __pos__ = _unary("positive")
    __abs__ = _unary("abs")
    __invert__ = _unary("invert")

    # The functions of these names, which the package sets here once it has them.
    all: Callable[..., Array]
    any: Callable[..., Array]
    argmax: Callable[..., Array]
    argmin: Callable[..., Array]
    clip: Callable[..., Array]
    max: Callable[..., Array]
    mean: Callable[..., Array]
    min: Callable[..., Array]
    nonzero: Callable[..., Array]
    std: Callable[..., Array]
    sum: Callable[..., Array]
    take: Callable[..., Array]
    var: Callable[..., Array]


def _unpickle(version: int, elements: npt.NDArray[Any], usm_type: str) -> Array:
    """Pickles name this function, so it keeps its name, module and formats."""
    if version != _PICKLE_FORMAT:
        raise ValueError(f"pickle: format {version} needs a newer quernel")
    restored: Array = call("astype", elements, usm_type=usm_type)
    return restored
