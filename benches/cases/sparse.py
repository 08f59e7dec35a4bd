"""Pairwise distances between CSR matrices."""

from functools import partial
from typing import Any

import numpy as np
from harness.case import Function
from harness.data import f32, words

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

    return metric in ("cosine", "euclidean") and call


def sklearn_peer(sklearn: Any, x: Any, y: Any, metric: str) -> Any:
    call = partial(sklearn.metrics.pairwise_distances, x, y, metric)
    # Its cityblock loop is parallel already.
    return call if metric == "cityblock" else [call, partial(call, n_jobs=-1)]


cdist = Function(
    "cdist", reference, {"scipy": scipy_peer, "sklearn": sklearn_peer}, rust_peers=("sprs",)
)

TEXT = words((3_000, 50_000), f32, per_row=80)

CASES = [
    cdist.case("sparse-cosine", 5, TEXT, TEXT.reseeded(), metric="cosine"),
    cdist.case("sparse-euclidean", 5, TEXT, TEXT.reseeded(), metric="euclidean"),
    cdist.case("sparse-cityblock", 100, TEXT, TEXT.reseeded(), metric="cityblock"),
]
