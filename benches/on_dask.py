"""Times quernel.dask beside dask.array and dask-ml, on more data than the workers can hold.

    pip install . --group dask-bench
    python benches/on_dask.py [CASE ...]

Every case reads the data from its files. The last column is the time to do only that.
"""

import argparse
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import quernel.dask as qd
from harness.environments import PEERS

WORKERS, MEMORY = 2, 640 << 20
CHUNKS, ROWS, WIDTH = 48, 1 << 17, 32
QUERIES, BANDWIDTH, BINS = 32, 4.0, 256


def load(folder: Path, block_id: tuple[int, int]) -> np.ndarray:
    return np.load(folder / f"{block_id[0]}.npy")


def stored(name: str, draw) -> da.Array:
    """A table of 8-byte values, with a file for each chunk. Missing files are drawn first."""
    folder = PEERS / "dask-data" / name
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(CHUNKS):
        if not (file := folder / f"{number}.npy").exists():
            np.save(folder / "partial.npy", draw(np.random.default_rng(number), (ROWS, WIDTH)))
            (folder / "partial.npy").rename(file)
    meta = draw(np.random.default_rng(0), (0, 0))
    return da.map_blocks(load, folder, chunks=((ROWS,) * CHUNKS, (WIDTH,)), meta=meta)


def corners(array: da.Array) -> da.Array:
    """Makes every chunk, and keeps only the first value of each."""
    return array.map_blocks(
        lambda block: block[(slice(1),) * block.ndim].copy(), chunks=(1,) * array.ndim
    )


def cases(table: da.Array, labels: da.Array) -> dict[str, tuple]:
    """Each case's peer, and the functions that build quernel's graph and the peer's."""
    from dask_ml.metrics import euclidean_distances, pairwise_distances_argmin_min
    from dask_ml.metrics.pairwise import rbf_kernel

    queries = np.random.default_rng(CHUNKS).normal(3, 1, (QUERIES, WIDTH))
    normaliser = (2 * np.pi * BANDWIDTH**2) ** (-WIDTH / 2)

    def both(name, *arguments, **options):
        return (
            "dask.array",
            lambda: getattr(qd, name)(*arguments, **options),
            lambda: getattr(da, name)(*arguments, **options),
        )

    return {
        "mean": both("mean", table, axis=0),
        "var": both("var", table, axis=0),
        "std": both("std", table),
        "min": both("min", table, axis=0),
        "max": both("max", table),
        "histogram": both("histogram", table, BINS, (-3, 9)),
        "bincount": both("bincount", labels.ravel(), minlength=BINS),
        "cdist": (
            "dask-ml",
            lambda: corners(qd.cdist(table, queries)),
            lambda: corners(euclidean_distances(table, queries)),
        ),
        "nearest": (
            "dask-ml",
            lambda: corners(qd.knn(table, queries, 1)[1][:, 0]),
            lambda: corners(pairwise_distances_argmin_min(table, queries)[0]),
        ),
        "knn": (
            "dask-ml",
            lambda: qd.knn(queries, table, 10)[1],
            lambda: euclidean_distances(table, queries).T.argtopk(-10),
        ),
        "kde": (
            "dask-ml",
            lambda: qd.kde(queries, table, BANDWIDTH),
            lambda: rbf_kernel(table, queries, 0.5 / BANDWIDTH**2).mean(axis=0) * normaliser,
        ),
        "cov": both("cov", table, rowvar=False),
    }


def timed(build, repeats: int) -> tuple[float, np.ndarray]:
    """The least time to build a graph and compute it, and its first result. Slow ones run once."""
    times = []
    while len(times) < repeats and sum(times) < 1:
        start = time.perf_counter()
        [result] = dask.compute(build())
        times.append(time.perf_counter() - start)
    return min(times), result[0] if isinstance(result, tuple) else result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help="the cases to run, if not all")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--prepare", action="store_true", help="only write the data")
    options = parser.parse_args()
    table = stored("table", lambda rng, shape: rng.normal(3, 1, shape))
    labels = stored("labels", lambda rng, shape: rng.integers(BINS, size=shape))
    if options.prepare:
        return
    chosen = cases(table, labels)
    if unknown := set(options.cases) - set(chosen):
        parser.error(f"there is no case {min(unknown)}, only {', '.join(chosen)}")

    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit=MEMORY,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs="ERROR",
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(lambda: [__import__(name).__name__ for name in ("quernel.dask", "dask_ml")])
        print(f"{table.nbytes >> 20} MiB on {WORKERS} workers of {MEMORY >> 20} MiB")
        print("| Case | quernel, s | Peer | Peer, s | Times as fast | Reading, s |")
        print("|---|--:|---|--:|--:|--:|")
        for name in options.cases or chosen:
            peer, ours, theirs = chosen[name]
            reading = corners(labels if name == "bincount" else table).sum
            # The first passes bring the files into the system's cache.
            timed(reading, options.repeats)
            read, _ = timed(reading, options.repeats)
            own, result = timed(ours, options.repeats)
            other, expected = timed(theirs, options.repeats)
            np.testing.assert_allclose(result, expected, 1e-6, 1e-9 * np.abs(expected).max())
            figures = f"{own:.2f} | {peer} | {other:.2f} | {other / own:.1f} | {read:.2f}"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
