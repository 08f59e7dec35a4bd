"""One process for each library, stopped between its turns so that none of its threads spin."""

import json
import signal
import subprocess
from typing import Self

from .case import Case
from .libs import environment_of
from .measurement import Measurement
from .programs import ProgramCase


class Workers:
    def __init__(self, budget: float) -> None:
        self._budget = budget
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()

    def measure(self, lib: str, case: Case | ProgramCase, best: float) -> Measurement:
        """`best` is the time that a peer must come near to be timed with care."""
        process = self._processes[lib] = self._processes.get(lib) or self._start(lib)
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        print(case.name, best, file=process.stdin, flush=True)
        if reply := process.stdout.readline():
            process.send_signal(signal.SIGSTOP)
            return Measurement(case.name, lib, key=case.key, **json.loads(reply))
        # The library crashed. Its next case gets a new process.
        return Measurement(case.name, lib, failure=f"exit status {self._processes.pop(lib).wait()}")

    def _start(self, lib: str) -> subprocess.Popen[str]:
        environment, pipe = environment_of(lib), subprocess.PIPE
        command = [str(environment.python), "-m", "harness.worker", lib, str(self._budget)]
        variables = environment.variables()
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=variables, text=True)
