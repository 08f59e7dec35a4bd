import subprocess
import sys
import textwrap
import threading

import pytest
from hypothesis import HealthCheck, settings

import quernel

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Gate:
    """An event that is pending until the test opens it."""

    def __init__(self):
        self._opened = threading.Event()
        self.event = quernel.Queue().host_task(self._opened.wait)

    def open(self):
        self._opened.set()


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.open()


@pytest.fixture
def run_script():
    """Runs a program in a new interpreter, which must end cleanly, and returns what it printed."""

    def run(source):
        command = [sys.executable, "-c", textwrap.dedent(source)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run
