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

    def pytest_collection_modifyitems(self, items):
        for reason, patterns in self.differences.items():
            for pattern in patterns:
                named = re.compile(re.escape(pattern).replace(r"\*", ".*") + r"(\[.*)?")
                for item in items:
                    if named.fullmatch(item.nodeid.partition("::")[2]):
                        item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        before = answered.total()
        yield
        if answered.total() == before:
            pytest.skip("it makes no call that quernel answers")


def main(family, *options):
    suite = importlib.import_module(f"numpy_suite.families.{family}").SUITE
    stand_ins = {name: stand_in(name, suite.declines) for name in suite.functions}
    # Only the tests see this copy of the package: NumPy's own code and assertions keep the real one.
    patched = types.ModuleType("numpy")
    vars(patched).update(vars(np) | stand_ins)
    targets = []
    for module_name, tests in suite.tests.items():
        path = import_tests(module_name, stand_ins, patched).__file__
        targets += [f"{path}::{test}" for test in tests]
    settings = ["-c", os.devnull, "--rootdir", np.__path__[0], "-p", "no:cacheprovider"]
    status = pytest.main(
        [*settings, "--disable-warnings", *options, *targets], [Plugin(suite.differences)]
    )
    untested = [name for name in suite.functions if not answered[name]]
    if untested and "-k" not in options:
        return f"no test called {untested}"
    return status


sys.exit(main(*sys.argv[1:]))
