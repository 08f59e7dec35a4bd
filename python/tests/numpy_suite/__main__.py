"""`python -m numpy_suite FAMILY [pytest options]`: runs one family's table."""

import importlib
import os
import re
import sys
import types

import numpy as np
import pytest

from numpy_suite.stand_ins import answered, import_tests, stand_in


class Plugin:
    """Marks the documented differences, and skips the tests that never reach quernel."""

    def __init__(self, differences):
        self.differences = differences
        self.reached = set()

    def pytest_collection_modifyitems(self, items):
        for reason, patterns in self.differences.items():
            for pattern in patterns:
                named = re.compile(re.escape(pattern).replace(r"\*", ".*") + r"(\[.*)?")
                for item in items:
                    if named.fullmatch(item.nodeid.partition("::")[2]):
                        item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        before = answered.total()
        yield
        if answered.total() == before:
            pytest.skip("it makes no call that quernel answers")
        self.reached.add(str(item.path))


def main(family, *options):
    suite = importlib.import_module(f"numpy_suite.families.{family}").SUITE
    stand_ins = {name: stand_in(name, suite.declines) for name in suite.functions}
    # Only the tests see this copy: NumPy's own code and assertions keep the real one.
    patched = types.ModuleType("numpy")
    vars(patched).update(vars(np) | stand_ins)
    paths, targets = [], []
    for module_name, tests in suite.tests.items():
        path = import_tests(module_name, stand_ins, patched).__file__
        paths.append(path)
        targets += [f"{path}::{test}" for test in tests]
    settings = ["-c", os.devnull, "--rootdir", np.__path__[0], "-p", "no:cacheprovider"]
    plugin = Plugin(suite.differences)
    status = pytest.main([*settings, "--disable-warnings", *options, *targets], [plugin])
    untested = [name for name in suite.functions if not answered[name]]
    untested += [path for path in paths if path not in plugin.reached]
    if untested and "-k" not in options:
        return f"quernel was never tested through {untested}"
    return status


sys.exit(main(*sys.argv[1:]))
