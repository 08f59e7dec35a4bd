"""Draws calls of the functions on pairs of points."""

import math
from dataclasses import replace
from typing import Any

from cases import density, distances, neighbors, sparse
from harness.case import Case
from harness.data import Array, Data, integers, words

from .dice import FLOATS, Dice, call, with_peers

CLOUDS = {"uniform": 4, "signed": 4, "clustered": 2, "lognormal": 1, "offset": 1, "ties": 1}
#: How often each metric is drawn, and the most coordinates that its pairs have between them.
METRICS = {
    "euclidean": (8, 2**30),
    "cosine": (4, 2**30),
    "cityblock": (2, 2**28),
    "chebyshev": (1, 2**27),
    "hamming": (1, 2**27),
    "sqeuclidean": (1, 2**27),
    "correlation": (1, 2**27),
    "minkowski": (1, 2**25),
    "canberra": (0.5, 2**26),
    "braycurtis": (0.5, 2**27),
    "jensenshannon": (0.5, 2**24),
    "jaccard": (1, 2**27),
}


def sizes(dice: Dice, widest: int, pairs: int, work: int) -> tuple[int, int, int]:
    """The rows of two inputs and their width, with at most `work` coordinates in all pairs."""
    while True:
        m, n, width = dice.size(1, 2**19), dice.size(2, 2**19), dice.size(1, widest)
        if m * n <= pairs and m * n * width <= work and max(m, n) * width <= 2**24:
            return m, n, width


def clouds(dice: Dice, m: int, n: int, width: int, distribution: str) -> list[Data]:
    dtype = dice.weighted(FLOATS)
    return [dice.array((rows, width), dtype, distribution) for rows in (m, n)]


def distances_between(dice: Dice) -> Case:
    metric = dice.weighted({name: share for name, (share, _) in METRICS.items()})
    m, n, width = sizes(dice, 4_096, 2**23, METRICS[metric][1])
    if metric == "jaccard":
        inputs = [
            dice.laid_out(lambda shape: integers(shape, "bool", 2), (rows, width), "bool")
            for rows in (m, n)
        ]
    else:
        suitable = {"hamming": {"ties": 1}, "jensenshannon": {"uniform": 1, "lognormal": 1}}
        inputs = clouds(dice, m, n, width, dice.weighted(suitable.get(metric, CLOUDS)))
    params = {"p": dice.choice([1.5, 3, 4])} if metric == "minkowski" else {}
    # Enough rows that SciPy's fixed costs are not scaled up with them.
    function = replace(distances.cdist, rows={"scipy": max(64, 2**25 // (n * width))})
    return call(function, *inputs, metric=metric, **params)


def kd_tree(scipy: Any, x: Array, data: Array, k: int, metric: str) -> Any:
    """A tree is of no use past a few coordinates."""
    if metric == "cosine" or x.shape[1] > 12:
        return None
    p, workers = {"euclidean": 2, "cityblock": 1}[metric], -1 if len(x) > 500 else 1
    return lambda: scipy.spatial.cKDTree(data, balanced_tree=False).query(
        x, k, 0, p, workers=workers
    )


def nearest(dice: Dice) -> Case:
    metric = dice.weighted({"euclidean": 7, "cosine": 2, "cityblock": 1})
    m, n, width = sizes(dice, 1_024, 2**25, 2**30 if metric == "euclidean" else 2**27)
    k = dice.size(1, min(n, 500, 2**21 // m))
    x, data = clouds(dice, m, n, width, dice.weighted(CLOUDS))
    return call(with_peers(neighbors.knn, scipy=kd_tree), x, data, k=k, metric=metric)


def sparse_distances(dice: Dice) -> Case:
    metric = dice.choice(["cosine", "cosine", "euclidean", "cityblock"])
    width = dice.size(100, 200_000)
    per_row = dice.size(2, min(500, width // 5))
    m = dice.size(1, min(100_000, 2**21 // per_row))
    pairs = min(2**23, (2**24 if metric == "cityblock" else 2**28) // per_row)
    n = dice.size(2, min(100_000, 2**21 // per_row, pairs // m))
    is_text = dice.chance(0.6)
    dtype = dice.weighted(FLOATS) if is_text else "float32"

    def matrix(rows: int) -> Data:
        shape, label = (rows, width), f"{dtype} CSR, {per_row} a row"
        if is_text:
            return dice.labelled(words(shape, dtype, per_row), shape, f"{label}, as words")
        return dice.labelled(sparse.scattered(shape, per_row / width), shape, f"{label}, scattered")

    is_mixed = metric != "cityblock" and n * width <= 2**23 and dice.chance(0.25)
    y = dice.array((n, width), dtype, "uniform") if is_mixed else matrix(n)
    return call(sparse.cdist, matrix(m), y, metric=metric)


def kde(dice: Dice) -> Case:
    m, n, width = sizes(dice, 32, 2**26, 2**29)
    distribution = dice.weighted(CLOUDS)
    spread = (0.3 if distribution == "uniform" else 1) * math.sqrt(width)
    bandwidth = float(f"{spread * dice.scale(0.03, 1):.2g}")
    function = replace(density.kde, rows={"sklearn": max(8, 2**20 // n)})
    return call(function, *clouds(dice, m, n, width, distribution), bandwidth=bandwidth)
