"""Runs NumPy's own tests against quernel. A family's table is a `Suite` named `SUITE`."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Suite:
    #: The functions of `numpy`, and methods of its arrays, that quernel's of the same name replace.
    functions: list[str]
    #: For each of NumPy's test modules, the classes and tests to run: "Class", "Class::test".
    tests: dict[str, list[str]]
    #: For each documented difference, the tests that assert otherwise and so must fail. They are
    #: named as in `tests`, with any `[parameters]`, and `*` stands for any text.
    differences: dict[str, list[str]] = field(default_factory=dict)
    #: Given a function's name and arguments, whether quernel documents that it does not take them.
    #: NumPy answers those calls, as it does those on element types that quernel has no arrays of.
    declines: Callable[[str, tuple, dict], bool] = lambda name, args, kwargs: False
