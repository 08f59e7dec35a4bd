"""Distances between CSR matrices, and deduplication of text."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from harness.case import Expected, Function
from harness.data import dataset, f32, f64, uniform, words

from .distances import reference


def scipy_peer(scipy: Any, x: Any, y: Any, metric: str) -> Any:
    def call() -> Any:
        x_norms, y_norms = (np.asarray(rows.multiply(rows).sum(1)) for rows in (x, y))
        out = (x @ y.T).toarray()
        if metric == "cosine":
            out /= -np.sqrt(x_norms)
            out /= np.sqrt(y_norms.T)
            return np.add(out, 1, out=out)
        out *= -2
        out += x_norms
        out += y_norms.T
        return np.sqrt(np.maximum(out, 0, out=out), out=out)

    return metric in ("cosine", "euclidean") and not isinstance(y, np.ndarray) and call


def sklearn_peer(sklearn: Any, x: Any, y: Any, metric: str) -> Any:
    call = partial(sklearn.metrics.pairwise_distances, x, y, metric)
    # Its cityblock loop is parallel already.
    return call if metric == "cityblock" else [call, partial(call, n_jobs=-1)]


cdist = Function(
    "cdist", reference, {"scipy": scipy_peer, "sklearn": sklearn_peer}, rust_peers=("sprs",)
)


def counts_reference(x: Any, data: Any, r: float, metric: str) -> Expected:
    """The offsets of the first rows' matches. The rows have unit length, or are empty."""
    near = x[:500].astype(f64) @ data.astype(f64).T >= 1 - r
    return Expected(near.indptr, at=np.arange(501))


def sklearn_radius(sklearn: Any, x: Any, data: Any, r: float, metric: str) -> Any:
    def call(jobs: int) -> Any:
        search = sklearn.neighbors.NearestNeighbors(radius=r, metric=metric, n_jobs=jobs)
        return np.cumsum([0, *map(len, search.fit(data).radius_neighbors(x)[1])])

    return [partial(call, 1), partial(call, -1)]


radius = Function("radius", counts_reference, {"sklearn": sklearn_radius}, rows={"sklearn": 2_000})


@dataset
def scattered(rng: Generator, shape: tuple[int, int], density: float) -> Any:
    """CSR rows whose columns are all equally likely."""
    from scipy.sparse import random

    return random(*shape, density, "csr", f32, rng)


@dataset
def tfidf(rng: Generator, shape: tuple[int, int], per_row: int) -> Any:
    """Unit rows of weighted words. One in 20 repeats another's, and one in 100 is empty."""
    rows = words(shape, f32, per_row=per_row).draw(rng)
    order, planted = np.arange(shape[0]), rng.random(shape[0]) < 0.05
    order[planted] = rng.integers(0, shape[0], planted.sum())
    rows = rows[order]
    rarity = 1 + np.log((1 + shape[0]) / (1 + rows.getnnz(0)))
    # A copy loses a few of its words.
    is_kept = rng.random(rows.nnz) > 0.05 * planted.repeat(rows.getnnz(1))
    is_kept &= (rng.random(shape[0]) > 0.01).repeat(rows.getnnz(1))
    rows.data = (np.ceil(rows.data) * rarity[rows.indices] * is_kept).astype(f32)
    rows.eliminate_zeros()
    rows.data /= np.sqrt(rows.power(2).sum(1).A1).repeat(rows.getnnz(1))
    return rows


DOCUMENTS = tfidf((200_000, 50_000), per_row=80)
SCATTERED = {
    "0.01%": scattered((2_000, 100_000), 1e-4),
    "0.1%": scattered((2_000, 50_000), 1e-3),
    "1%": scattered((2_000, 10_000), 0.01),
    "5%": scattered((2_000, 4_000), 0.05),
    "20%": scattered((2_000, 2_000), 0.2),
}
TEXT = words((3_000, 50_000), f32, per_row=80)

CASES = [
    cdist.case("sparse-cosine", 5, TEXT, TEXT.reseeded(), metric="cosine"),
    cdist.case("sparse-euclidean", 5, TEXT, TEXT.reseeded(), metric="euclidean"),
    cdist.case("sparse-cityblock", 100, TEXT, TEXT.reseeded(), metric="cityblock"),
    radius.case("sparse-dedup", 10, DOCUMENTS, DOCUMENTS, r=0.1, metric="cosine"),
    cdist.sweep("sparse-dense", TEXT, uniform((100, 50_000), f32), metric="cosine"),
    *(
        cdist.sweep(f"sparse-{metric}-{density}", rows, rows.reseeded(), metric=metric)
        for density, rows in SCATTERED.items()
        for metric in ("euclidean", "cityblock")
    ),
]
