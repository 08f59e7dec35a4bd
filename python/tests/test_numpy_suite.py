"""NumPy's own tests, from its installed wheel, with quernel's functions in place of NumPy's.

Each module of `numpy_suite/families` is one family's table. To see one run in full:

    python -m numpy_suite FAMILY [pytest options]    # from this directory
"""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FAMILIES = [found.name for found in pkgutil.iter_modules([str(HERE / "numpy_suite/families")])]


@pytest.mark.parametrize("family", FAMILIES)
def test_numpys_own_tests_pass(family):
    command = [sys.executable, "-m", "numpy_suite", family, "-q"]
    done = subprocess.run(command, cwd=HERE, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
