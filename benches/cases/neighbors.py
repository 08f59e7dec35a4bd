"""Exact nearest neighbours. Building an index is part of each call, as it is for quernel."""

from typing import Any

import numpy as np

from harness.case import Case, Expected, Function, sample, tolerance
from harness.data import Array, f32, f64, uniform


def reference(x: Array, data: Array, k: int, metric: str = "euclidean") -> Expected:
    from scipy.spatial.distance import cdist

    rows = sample(len(x), 16)
    values = np.sort(cdist(x[rows].astype(f64), data.astype(f64), metric))[:, :k]
    scale = 1 if metric == "cosine" else values
    at = (rows[:, None] * k + np.arange(k)).ravel()
    return Expected(values, tolerance(x.dtype, 1e-5, 1e-12) * scale, at)


def estimator(neighbors: Any, x: Array, data: Array, k: int, metric: str = "euclidean") -> Any:
    search = neighbors.NearestNeighbors(n_neighbors=k, metric=metric, n_jobs=-1)
    return lambda: search.fit(data).kneighbors(x)


def faiss_peer(faiss: Any, x: Array, data: Array, k: int, metric: str = "euclidean") -> Any:
    usable = metric == "euclidean" and x.dtype == f32
    return usable and (lambda: np.sqrt(faiss.knn(x, data, k)[0]))


def torch_peer(torch: Any, x: Any, data: Any, k: int, metric: str = "euclidean") -> Any:
    def call() -> Any:
        norms = torch.einsum("ij,ij->i", data, data)
        tiles = (torch.addmm(norms, rows, data.T, alpha=-2) for rows in x.split(64))
        nearest = torch.cat([tile.topk(k, largest=False).values for tile in tiles])
        return (nearest + (x * x).sum(1, keepdim=True)).sqrt()

    return metric == "euclidean" and call


knn = Function(
    "knn",
    reference,
    {
        "sklearn": lambda sklearn, *inputs, **params: estimator(
            sklearn.neighbors, *inputs, **params
        ),
        "onedal": estimator,
        "faiss": faiss_peer,
        "torch": torch_peer,
    },
    rust_peers=("faer",),
)


def sweep(name: str, m: int, n: int, width: int, **params: Any) -> Case:
    x, data = uniform((m, width), f32), uniform((n, width), f32).reseeded()
    return knn.sweep(f"knn-{name}", x, data, **params)


CASES = [
    knn.case("knn-high", 2.2, uniform((1_000, 128), f32), uniform((100_000, 128), f32), k=10),
    knn.case("knn-low", 4, uniform((1_000, 16), f32), uniform((100_000, 16), f32), k=10),
    sweep("k1000", 1_000, 100_000, 16, k=1_000),
    sweep("argmin", 200_000, 256, 32, k=1),
    sweep("few-centres", 500_000, 8, 3, k=1),
    sweep("k5-of-256", 100_000, 256, 32, k=5),
    sweep("one-query", 1, 100_000, 128, k=10),
    sweep("3d", 20_000, 40_000, 3, k=10),
    sweep("wide", 100, 5_000, 4_096, k=10),
    sweep("cosine", 1_000, 20_000, 768, k=10, metric="cosine"),
]
