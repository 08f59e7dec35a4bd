"""Checks that time and working memory grow as the job does, at ten times the usual size.

Run it from a Python that has quernel and SciPy. It needs Linux and 8 GB. The exit status is 1 if a
case outgrows its job.
"""

import multiprocessing
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

import quernel

#: The most that time and memory may grow for ten times the job. A larger input loses the caches.
MOST_TIME, MOST_MEMORY = 30, 12
#: Working memory below this many MiB is the runtime's own.
NEGLIGIBLE = 16
LONG = 1 << 24
rng = np.random.default_rng(0)


def reals(*shape: int, dtype: Any = np.float32) -> Any:
    return rng.random(shape, dtype)


def words(rows: int) -> Any:
    columns = (50_000 ** rng.random(rows * 80)).astype(np.int32) - 1
    parts = reals(rows * 80), columns, np.arange(rows + 1) * 80
    matrix = scipy.sparse.csr_matrix(parts, shape=(rows, 50_000))
    matrix.sum_duplicates()
    return matrix


#: Each makes a call whose work and result are proportional to `s`.
CASES: dict[str, Callable[[int], Callable[[], Any]]] = {
    "mean": lambda s: partial(quernel.mean, reals(s * LONG, dtype=float)),
    "var, tall": lambda s: partial(quernel.var, reals(s * 2_000_000, 8), 0),
    "var, rows": lambda s: partial(quernel.var, reals(s * 500_000, 32), 1),
    "argmax": lambda s: partial(quernel.argmax, reals(s * LONG)),
    "median": lambda s: partial(quernel.median, reals(s * LONG, dtype=float)),
    "median, rows": lambda s: partial(quernel.median, reals(s * 500_000, 32), 1),
    "1,000 quantiles": lambda s: partial(quernel.quantile, reals(s * 2_000_000), reals(1_000)),
    "bincount": lambda s: partial(quernel.bincount, rng.integers(0, 10**6, s * LONG, np.int32)),
    "histogram": lambda s: partial(quernel.histogram, reals(s * LONG, dtype=float), 256),
    "cov": lambda s: partial(quernel.cov, reals(256, s * 50_000, dtype=float)),
    "correlate, short": lambda s: partial(quernel.correlate, reals(s * 2_000_000), reals(64)),
    "correlate, long": lambda s: partial(quernel.correlate, reals(s * 10**6), reals(20_000)),
    "add": lambda s: partial(quernel.add, reals(s * LONG), reals(s * LONG)),
    "cdist": lambda s: partial(quernel.cdist, reals(2_000, 128), reals(s * 2_000, 128)),
    "cdist, wide": lambda s: partial(quernel.cdist, reals(500, s * 768), reals(500, s * 768)),
    "cdist, sparse": lambda s: partial(quernel.cdist, words(3_000), words(s * 3_000), "cosine"),
    "pdist": lambda s: partial(quernel.pdist, reals(int(s**0.5 * 3_000), 32)),
    "knn, data": lambda s: partial(quernel.knn, reals(1_000, 128), reals(s * 100_000, 128), 10),
    "knn, queries": lambda s: partial(quernel.knn, reals(s * 1_000, 16), reals(100_000, 16), 10),
    "radius": lambda s: partial(quernel.radius, reals(1_000, 3), reals(s * 100_000, 3), 0.05),
    "kde, data": lambda s: partial(quernel.kde, reals(1_000, 7), reals(s * 100_000, 7), 0.26),
    "kde, queries": lambda s: partial(quernel.kde, reals(s * 1_000, 7), reals(100_000, 7), 0.26),
    "kde, both, 2-d": lambda s: partial(quernel.kde, *reals(2, s * 10**5, 2), 0.02, rtol=1e-3),
}


def mebibytes(field: str) -> float:
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) / 1024


def measure(name: str, scale: int) -> tuple[float, float]:
    """A warm call's milliseconds, and the MiB that a first takes beyond its input and result."""
    call = CASES[name](scale)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, result = mebibytes("VmRSS"), call()
    parts = result if isinstance(result, tuple) else (result,)
    working = mebibytes("VmHWM") - before - sum(part.nbytes for part in parts) / 2**20
    del result, parts
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * min(times), max(working, 0)


def main(pattern: str = "") -> int:
    print("| Case | ms | At ten times | Ratio | Working MiB | At ten times |")
    print("|---|--:|--:|--:|--:|--:|")
    context, failed = multiprocessing.get_context("spawn"), False
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in (name for name in CASES if pattern in name):
            (ms, mib), (more_ms, more_mib) = pool.map(measure, [name] * 2, [1, 10])
            outgrows = more_ms > MOST_TIME * ms or more_mib > MOST_MEMORY * mib + NEGLIGIBLE
            cells = f"{ms:.3g} | {more_ms:.3g} | {more_ms / ms:.1f} | {mib:.0f} | {more_mib:.0f}"
            print(f"| {name}{', too much' * outgrows} | {cells} |", flush=True)
            failed |= outgrows
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
