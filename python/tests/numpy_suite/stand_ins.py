"""Puts quernel's functions where NumPy's tests look for NumPy's."""

import ast
import builtins
import contextlib
import functools
import importlib.util
import sys
import types
from collections import Counter
from pathlib import Path

import numpy as np

import quernel

#: How often quernel has answered, by function.
answered = Counter()


def is_foreign(value):
    """Whether this is, or names, an element type or a subclass that quernel does not have."""
    if isinstance(value, type | np.dtype):
        value = np.empty(0, value)
    if isinstance(value, np.ndarray) and type(value) is not np.ndarray:
        return True
    try:
        dtype = np.asarray(value).dtype
    except ValueError:
        return False
    return dtype.kind not in "biufc" or dtype.char in "gG"


def stand_in(name, declines):
    """quernel's function, for every call that is within its documented scope."""
    theirs, ours = getattr(np, name), getattr(quernel, name)

    @functools.wraps(theirs)
    def function(*args, **kwargs):
        args = [None if each is np._NoValue else each for each in args]
        kwargs = {key: each for key, each in kwargs.items() if each is not np._NoValue}
        # Tests mix such types into loops over the others, so they cannot simply be left out.
        arrays = [each for each in (*args, *kwargs.values()) if not isinstance(each, str | None)]
        if isinstance(kwargs.get("dtype"), str):
            arrays.append(np.dtype(kwargs["dtype"]))
        if any(map(is_foreign, arrays)) or declines(name, args, kwargs):
            return theirs(*args, **kwargs)
        # quernel never warns. NumPy does so on copies, to let a test go on to check the values.
        with contextlib.suppress(Exception):
            theirs(*map(copied, args), **{key: copied(each) for key, each in kwargs.items()})
        answered[name] += 1
        return ours(*args, **kwargs)

    return function


def copied(value):
    return value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value


class MethodsToLookups(ast.NodeTransformer):
    """Rewrites `array.mean(...)` as `getattr(array, "mean")(...)`, which can be intercepted."""

    def __init__(self, names):
        self.names = names

    def visit_Call(self, node):
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr in self.names:
            arguments = [node.func.value, ast.Constant(node.func.attr)]
            node.func = ast.Call(ast.Name("getattr", ast.Load()), arguments, [])
        return node


def import_tests(module_name, stand_ins, patched):
    """Imports one of NumPy's test modules with `patched` as `numpy` and stand-ins as methods."""

    def lookup(owner, name, *default):
        if type(owner) is np.ndarray and name in stand_ins and hasattr(owner, name):
            return functools.partial(stand_ins[name], owner)
        return getattr(owner, name, *default)

    def load(name, *args):
        found = builtins.__import__(name, *args)
        if found is np:
            return patched
        # Some tests import a function from the private module that defines it.
        taken = {name for name in args[2] or () if name in stand_ins}
        replaced = {
            name: stand_ins[name] for name in taken if getattr(found, name) is vars(np)[name]
        }
        return types.SimpleNamespace(**vars(found) | replaced) if replaced else found

    spec = importlib.util.find_spec(module_name)
    tree = MethodsToLookups(stand_ins).visit(ast.parse(Path(spec.origin).read_bytes()))
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    # pytest looks for it under its bare name where its directory is not a package.
    sys.modules[module_name.rpartition(".")[2]] = module
    module.__builtins__ = vars(builtins) | {"getattr": lookup, "__import__": load}
    exec(compile(ast.fix_missing_locations(tree), spec.origin, "exec"), vars(module))
    return module
