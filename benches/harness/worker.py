"""`python -m harness.worker LIB BUDGET` times a library on each case named on its input.

Each name is followed by the seconds that the fastest peer has taken so far, which makes the worker
give up early on a library that is far slower.
"""

import json
import math
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import draws
from cases import all_cases

from .case import Case
from .data import Data
from .libs import PYTHON_LIBS, RUST_LIBS, PythonLib, first
from .programs import ProgramCase
from .timing import median_seconds

Outcome = dict[str, Any]
SKIPPED: Outcome = {}
#: A first call that takes longer than this is the measurement, without or with compilation in it.
SLOW_SECONDS = {False: 1.0, True: 4.0}
#: A warm call that takes this many times the fastest peer's, and more than a millisecond, is not
#: repeated.
HOPELESS = 4
#: The seconds after which a peer is stopped, if another has done the job.
PATIENCE = 8
#: The functions that this process has called, and so has loaded the code of.
called: set[str] = set()


def time_python(name: str, case: Case, budget: float, best: float) -> Outcome:
    lib = PYTHON_LIBS[name]
    module = lib.load()
    signal.alarm(PATIENCE if best < math.inf else 0)
    inputs, params = case.arguments(Data.load)
    all_rows = inputs[0].shape[0]
    rows = min(case.function.rows.get(name, all_rows), all_rows)
    if rows < all_rows:
        inputs[0] = inputs[0][:rows]

    def adopt(value: Any) -> Any:
        return lib.adopt(module, value) if isinstance(value, np.ndarray) else value

    inputs, params = list(map(adopt, inputs)), {k: adopt(v) for k, v in params.items()}
    if name == "quernel-py":
        function = getattr(module, case.function.name, None)
        calls = function and partial(function, *inputs, **params)
    else:
        calls = case.function.peers[name](module, *inputs, **params)
    if not calls:
        return SKIPPED

    enough = max(1e-3, HOPELESS * best * rows / all_rows)
    is_warm = case.function.name in called and not lib.compiles
    called.add(case.function.name)

    def measure(call: Callable[[], Any]) -> Outcome:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        error = case.expected().error(lib.to_numpy(first(result)), partial=rows < all_rows)
        del result
        if seconds < SLOW_SECONDS[lib.compiles] and not (is_warm and seconds > enough):
            warm = median_seconds(call, budget, enough)
            # A slow call was timed once more, and fresh pages can hold up either one.
            seconds = min(seconds, warm) if warm > 2 * budget else warm
        if rows < all_rows:
            return {"seconds": seconds * all_rows / rows, "error": error, "rows": rows}
        return {"seconds": seconds, "error": error}

    calls = calls if isinstance(calls, list) else [calls]
    outcomes = [measure(blocking(lib, module, call)) for call in calls]
    return min(outcomes, key=lambda outcome: outcome["seconds"])


def blocking(lib: PythonLib, module: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    if (wait := lib.wait) is None:
        return call

    def call_and_wait() -> Any:
        result = call()
        wait(module, result)
        return result

    return call_and_wait


def time_rust(name: str, case: Case, budget: float) -> Outcome:
    inputs, params = case.arguments(Data.describe)
    with tempfile.NamedTemporaryFile() as output:
        job = {
            "function": case.function.name,
            "inputs": inputs,
            "params": params,
            "multiply_adds": case.multiply_adds,
            "budget": budget,
            "output": output.name,
        }
        reply = json.loads(last_line(*RUST_LIBS[name].command, json.dumps(job)))
        if reply is None:
            return SKIPPED
        if name == "limit":
            return {"seconds": reply["seconds"]}
        error = case.expected().error(np.fromfile(output.name, reply["dtype"]))
    return {"seconds": reply["seconds"], "error": error}


def last_line(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"exit status {done.returncode}")
    return done.stdout.splitlines()[-1]


def time_case(name: str, case: Case | ProgramCase, budget: float, best: float) -> Outcome:
    if isinstance(case, ProgramCase):
        return {"seconds": float(last_line(*case.programs[name].command, case.name))}
    if name in RUST_LIBS:
        return time_rust(name, case, budget)
    return time_python(name, case, budget, best)


def main(name: str, budget: str) -> None:
    warnings.simplefilter("ignore")
    cases = all_cases()
    # Whatever a library prints must not mix with the measurements.
    replies, sys.stdout = sys.stdout, sys.stderr
    for case, best in map(str.split, sys.stdin):
        try:
            outcome = time_case(name, draws.named(case) or cases[case], float(budget), float(best))
        except Exception as error:
            outcome = {"failure": f"{type(error).__name__}: {error}"}
        signal.alarm(0)
        print(json.dumps(outcome), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
