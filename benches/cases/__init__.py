"""The benchmark cases. Each module with a list `CASES` is one family of functions."""

import importlib
import pkgutil

from harness.case import Case
from harness.programs import ProgramCase


def all_cases() -> dict[str, Case | ProgramCase]:
    cases: dict[str, Case | ProgramCase] = {}
    for module in pkgutil.iter_modules(__path__):
        if module.name == "numba_loops":  # Only Numba's own process can import it.
            continue
        for case in getattr(importlib.import_module(f"cases.{module.name}"), "CASES", ()):
            if cases.setdefault(case.name, case) is not case:
                raise ValueError(f"two cases are named {case.name}")
    return cases
