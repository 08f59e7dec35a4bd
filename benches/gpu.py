#!/usr/bin/env python3
"""Times quernel on a GPU beside PyTorch, CuPy and JAX, and beside the CPU with transfers counted.

Run it with a Python that has those packages, and quernel built with the feature `gpu`.
"""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Job = Callable[..., Any]
PEERS = ["torch", "cupy", "jax"]


@dataclass
class Case:
    """A function, the shapes of its inputs, and a target in milliseconds on an H100."""

    name: str
    function: str
    shapes: list[tuple[int, ...]]
    dtype: str = "float32"
    target: float | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def inputs(self) -> list[np.ndarray]:
        random = np.random.default_rng(0)
        if self.function == "bincount":
            return [random.integers(0, self.options["bins"], self.shapes[0], np.dtype(self.dtype))]
        return [random.random(shape, np.dtype(self.dtype)) for shape in self.shapes]


def pairs(m: int, n: int, d: int) -> list[tuple[int, ...]]:
    return [(m, d), (n, d)]


CASES = [
    Case("kde-f32", "kde", pairs(16_384, 262_144, 7), target=2.2),
    Case("kde-f64", "kde", pairs(16_384, 262_144, 7), "float64", 7),
    Case("euclidean", "euclidean", pairs(16_384, 16_384, 128), target=1.8),
    Case("cityblock", "cityblock", pairs(16_384, 16_384, 128), target=4),
    Case("var", "var", [(2**28,)], target=0.39),
    Case("median", "median", [(2**26,)], target=0.9),
    Case("bincount", "bincount", [(2**28,)], "int32", 0.85, {"bins": 1024}),
    Case("upload", "upload", [(2**28,)], target=250),
    Case("download", "download", [(2**28,)]),
    Case("euclidean-low", "euclidean", pairs(20_001, 9_999, 3)),
    Case("euclidean-high", "euclidean", pairs(3_000, 5_000, 1_000)),
    Case("euclidean-f64", "euclidean", pairs(8_000, 8_000, 100), "float64"),
    Case("knn", "knn", pairs(10_000, 200_000, 96)),
    Case("var-tall", "var", [(10_000_000, 9)], options={"axis": 0}),
    Case("var-rows", "var", [(3_000_000, 33)], options={"axis": 1}),
    Case("var-small", "var", [(1_000,)]),
    Case("median-rows", "median", [(1_000_000, 33)], options={"axis": 1}),
    Case("bincount-many", "bincount", [(10**8,)], "int32", options={"bins": 10**6}),
    Case("cov", "cov", [(300, 200_000)], "float64"),
    Case("correlate", "correlate", [(20_000_000,), (100,)]),
    Case("add", "add", [(10**8,), (10**8,)]),
]


def bandwidth(x: Any) -> float:
    return 0.1 * x.shape[1] ** 0.5


def density(xp: Any, x: Any, y: Any) -> Any:
    """The Gaussian estimate by broadcasting, for a compiler to fuse."""
    h, d = bandwidth(x), x.shape[1]
    squares = sum((x[:, k, None] - y[None, :, k]) ** 2 for k in range(d))
    return xp.exp(squares * (-0.5 / h**2)).mean(1) * (2 * np.pi * h**2) ** (-d / 2)


@dataclass
class Library:
    """How a library moves data and waits, and does each function."""

    upload: Job
    download: Job
    wait: Job
    jobs: dict[str, Job]


def quernel_jobs(**place: Any) -> dict[str, Job]:
    import quernel as q

    return {
        "kde": lambda x, y: q.kde(x, y, bandwidth(x), **place),
        "euclidean": lambda x, y: q.cdist(x, y, **place),
        "cityblock": lambda x, y: q.cdist(x, y, "cityblock", **place),
        "knn": lambda x, y: q.knn(x, y, 10, **place)[0],
        "var": lambda x, axis=None: q.var(x, axis, **place),
        "median": lambda x, axis=None: q.median(x, axis, **place),
        "bincount": lambda x, bins: q.bincount(x, minlength=bins, **place),
        "cov": lambda x: q.cov(x, **place),
        "correlate": lambda x, y: q.correlate(x, y, **place),
        "add": lambda x, y: q.add(x, y, **place),
    }


def load_quernel(device: str) -> Library:
    import quernel

    queue = quernel.Queue(device)
    return Library(
        lambda x: quernel.asarray(x, queue=queue, usm_type="device"),
        quernel.asnumpy,
        lambda result: result.wait(),
        quernel_jobs(),
    )


def load_torch(_: str) -> Library:
    import torch

    def knn(x: Any, y: Any) -> Any:
        return torch.cat(
            [torch.cdist(part, y).topk(10, largest=False)[0] for part in x.split(2048)]
        )

    def median(x: Any, axis: int | None = None) -> Any:
        return x.median() if axis is None else x.median(axis)[0]

    def correlate(x: Any, y: Any) -> Any:
        return torch.nn.functional.conv1d(x[None, None], y[None, None])[0, 0]

    def fused(job: Job) -> Job:
        return torch.compile(job, dynamic=False)

    jobs = {
        "kde": fused(lambda x, y: density(torch, x, y)),
        "euclidean": torch.cdist,
        "cityblock": fused(lambda x, y: (x[:, None] - y[None]).abs().sum(2)),
        "knn": knn,
        "var": lambda x, axis=None: x.var(axis, correction=0),
        "median": median,
        "bincount": lambda x, bins: torch.bincount(x, minlength=bins),
        "cov": torch.cov,
        "correlate": correlate,
        "add": torch.add,
    }
    return Library(
        lambda x: torch.from_numpy(x).cuda(),
        lambda x: x.cpu().numpy(),
        lambda _: torch.cuda.synchronize(),
        jobs,
    )


def load_cupy(_: str) -> Library:
    import cupy

    @cupy.fuse
    def finish(a: Any, b: Any, dot: Any) -> Any:
        return cupy.sqrt(cupy.maximum(a + b - 2 * dot, 0))

    def euclidean(x: Any, y: Any) -> Any:
        return finish((x * x).sum(1)[:, None], (y * y).sum(1)[None], x @ y.T)

    jobs = {
        "euclidean": euclidean,
        "var": lambda x, axis=None: x.var(axis),
        "median": lambda x, axis=None: cupy.median(x, axis),
        "bincount": lambda x, bins: cupy.bincount(x, minlength=bins),
        "cov": cupy.cov,
        "correlate": cupy.correlate,
        "add": cupy.add,
    }
    return Library(cupy.asarray, cupy.asnumpy, lambda _: cupy.cuda.Device().synchronize(), jobs)


def load_jax(_: str) -> Library:
    # With its fusion autotuner, JAX does not finish compiling this.
    os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    cityblock = jax.jit(lambda x, y: abs(x[:, None] - y[None]).sum(2))
    return Library(jax.device_put, np.array, jax.block_until_ready, {"cityblock": cityblock})


def milliseconds(job: Job, seconds: float = 0.25) -> float:
    """The median of at least three calls, after two that warm up."""
    times: list[float] = []
    while len(times) < 5 or sum(times[2:]) < seconds:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def measure(library: Library, case: Case) -> tuple[float, list[float]]:
    """The time of a case, and a sample of its result."""
    inputs = case.inputs()
    resident = [library.upload(values) for values in inputs]
    if case.function == "upload":
        return milliseconds(lambda: library.wait(library.upload(inputs[0]))), []
    if case.function == "download":
        return milliseconds(lambda: library.download(resident[0])), []
    job = functools.partial(library.jobs[case.function], *resident, **case.options)
    flat = job().reshape(-1)
    sample = library.download(flat[:: max(1, flat.shape[0] // 50)]).tolist()
    return milliseconds(lambda: library.wait(job())), sample


def work(name: str, device: str, cases: list[Case]) -> None:
    """Prints one library's results, a line each."""
    library = globals()[f"load_{name}"](device)
    for case in cases:
        if case.function in library.jobs or (case.function.endswith("load") and name != "jax"):
            print(json.dumps([case.name, *measure(library, case)]), flush=True)


def table(libraries: list[str], cases: list[Case]) -> None:
    results: dict[str, dict[str, Any]] = {case.name: {} for case in cases}
    for name in libraries:
        command = [sys.executable, __file__, "--worker", name, *sys.argv[1:]]
        for line in subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines():
            case, took, sample = json.loads(line)
            results[case][name] = took, sample
    print("| Case | Shape | Target | quernel | Peers | Ratio |\n|---|---|--:|--:|---|--:|")
    for case in cases:
        ours, expected = results[case.name].pop("quernel", (np.nan, []))
        peers = sorted((took, name, sample) for name, (took, sample) in results[case.name].items())
        listed = ", ".join(
            f"{name} {took:.3g}" + ("" if np.allclose(sample, expected, 1e-3) else " (differs)")
            for took, name, sample in peers
        )
        shape = " and ".join(" x ".join(f"{n:,}" for n in shape) for shape in case.shapes)
        ratio = f"{peers[0][0] / ours:.2f}" if peers else ""
        cells = [case.name, shape, case.target or "", f"{ours:.3g}", listed, ratio]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def crossover(device: str) -> None:
    """NumPy in and out on the CPU and on the GPU, at sizes that grow fourfold in work."""
    import quernel

    cpu, gpu = (quernel_jobs(queue=quernel.Queue(name)) for name in ("cpu", device))
    sides, lengths = [2**power for power in range(7, 15)], [4**power for power in range(7, 14)]
    ladders = {
        "kde": [pairs(n, n, 7) for n in sides],
        "knn": [pairs(n, n, 128) for n in sides],
        "euclidean": [pairs(n, n, 128) for n in sides],
        "cityblock": [pairs(n, n, 128) for n in sides],
        "median": [[(n,)] for n in lengths],
        "var": [[(n,)] for n in lengths],
    }
    print("\nMilliseconds on", quernel.Device(), "/", quernel.Device(device))
    for name, ladder in ladders.items():
        print(name, end=":")
        for shapes in ladder:
            inputs = Case(name, name, shapes).inputs()
            jobs = (functools.partial(on[name], *inputs) for on in (cpu, gpu))
            here, there = (milliseconds(job, 0.02) for job in jobs)
            print(f"  {shapes[0][0]:,} {here:.3g}/{there:.3g}", end="")
        print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression of cases")
    parser.add_argument("--device", default="gpu", help="quernel's device filter")
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--crossover", action="store_true", help="compare with the CPU instead")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    cases = [case for case in CASES if re.search(options.pattern, case.name)]
    if options.worker:
        work(options.worker, options.device, cases)
    elif options.crossover:
        crossover(options.device)
    else:
        table(["quernel", *options.peers], cases)


if __name__ == "__main__":
    main()
