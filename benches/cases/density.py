"""Gaussian kernel density estimates."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from harness.case import Case, Expected, Function, extended, sample, tolerance
from harness.data import Array, f32, f64, normal, uniform

from .peers import jitted

#: Data rows per matrix product: a tile of the exponents then stays in cache.
CHUNK = 1024


def normaliser(data: Any, bandwidth: float) -> float:
    rows, width = data.shape
    return float((2 * math.pi * bandwidth**2) ** (-width / 2) / rows)


def reference(x: Array, data: Array, bandwidth: float) -> Expected:
    at, wide = sample(len(x), 12), extended(data)
    sums = [np.exp(((wide - row) ** 2).sum(1) / (-2 * bandwidth**2)).sum() for row in x[at]]
    values = np.array(sums) * normaliser(data, bandwidth)
    relative = tolerance(x.dtype, 1e-5, 1e-12) * np.maximum(1, abs(np.log(values)))
    return Expected(values, relative * values, at)


def by_products(xp: Any, x: Any, data: Any, bandwidth: float) -> Any:
    """A chunked matrix product plus exp, in NumPy or PyTorch."""

    def call() -> Any:
        queries, points = x / bandwidth, data / bandwidth
        query_norms = (queries * queries).sum(1)[:, None] / 2
        point_norms = (points * points).sum(1) / 2
        total = 0
        for start in range(0, len(points), step := max(CHUNK, CHUNK * 1000 // len(x))):
            tile = queries @ points[start : start + step].T
            tile -= query_norms
            tile -= point_norms[start : start + step]
            total += xp.exp(tile, out=tile).sum(1)
        return total * normaliser(data, bandwidth)

    return call


def jax_peer(jax: Any, x: Any, data: Any, bandwidth: float) -> Any:
    def kde(x: Any, data: Any) -> Any:
        if x.shape[1] == 1:
            squares = (x - data.T) ** 2
        else:
            squares = (x * x).sum(1)[:, None] + (data * data).sum(1) - 2 * x @ data.T
        terms = jax.numpy.exp(squares * (-0.5 / bandwidth**2))
        return terms.sum(1) * normaliser(data, bandwidth)

    return jitted(jax, kde, x, data)


def numba_peer(loops: Any, x: Array, data: Array, bandwidth: float) -> Any:
    factor = x.dtype.type(-0.5 / bandwidth**2)
    return lambda: loops.gaussian_sums(x, data, factor) * normaliser(data, bandwidth)


def sklearn_peer(sklearn: Any, x: Array, data: Array, bandwidth: float) -> Any:
    """The tree is built beforehand."""
    fitted = sklearn.neighbors.KernelDensity(bandwidth=bandwidth).fit(data)
    return lambda: np.exp(fitted.score_samples(x))


kde = Function(
    "kde",
    reference,
    {
        "numpy": by_products,
        "torch": by_products,
        "jax": jax_peer,
        "numba": numba_peer,
        "sklearn": sklearn_peer,
    },
    rust_peers=("ndarray", "faer"),
    rows={"sklearn": 10},
)
#: For a billion pairs, which take the peers seconds. The Rust ones cannot be timed on a part.
sampled = replace(kde, rust_peers=(), rows=dict.fromkeys(kde.peers, 500) | {"sklearn": 50})


def whitened(x: Array, data: Array) -> tuple[Array, Array, float]:
    """Both inputs in units of Scott's bandwidth, and the volume of one such unit."""
    rows, width = data.shape
    root = np.linalg.cholesky(np.atleast_2d(np.cov(data.T))) * rows ** (-1 / (width + 4))
    inverse = np.linalg.inv(root).T
    return x @ inverse, data @ inverse, float(np.linalg.det(root))


def scott_reference(x: Array, data: Array, bandwidth: str, rtol: float) -> Expected:
    x, data, volume = whitened(x, data)
    at = np.union1d(sample(len(x), 12), [*range(8), x[:, 0].argmin(), x[:, 0].argmax()])
    sums = [np.exp(((data - row) ** 2).sum(1) / -2).sum() for row in x[at]]
    values = np.array(sums) * normaliser(data, 1) / volume
    return Expected(values, rtol * values, at)


def tree_peer(sklearn: Any, x: Array, data: Array, bandwidth: str, rtol: float) -> Any:
    """The data is whitened and the tree is built beforehand."""
    x, data, volume = whitened(x, data)
    fitted = sklearn.neighbors.KernelDensity(rtol=rtol).fit(data)
    return lambda: np.exp(fitted.score_samples(x)) / volume


def fft_peer(kdepy: Any, x: Array, data: Array, bandwidth: str, rtol: float) -> Any:
    """KDEpy's binned FFT on its default grid, interpolated to the queries. It has no tolerance."""
    from scipy.ndimage import map_coordinates

    x, data, volume = whitened(x, data)

    def call() -> Any:
        grid, values = kdepy.FFTKDE(bw=1).fit(data).evaluate()
        grid = grid.reshape(len(values), -1)
        side = round(len(values) ** (1 / x.shape[1]))
        places = (x - grid[0]) / (grid[-1] - grid[0]) * (side - 1)
        return map_coordinates(values.reshape([side] * x.shape[1]), places.T, order=1) / volume

    return call


scott = Function(
    "kde", scott_reference, {"sklearn": tree_peer, "kdepy": fft_peer}, rows={"sklearn": 40}
)


class TreeCase(Case):
    """Only the peer that keeps the same tolerance counts."""

    rivals = ("sklearn",)


def scott_case(name: str, rows: int, width: int) -> Case:
    data = normal((rows, width), f64)
    return TreeCase(name, 20, scott, (data.reseeded(), data), {"bandwidth": "scott", "rtol": 1e-4})


def case(name: str, target: float, rows: int, width: int, dtype: type) -> Case:
    x, data = uniform((1_000, width), dtype), uniform((rows, width), dtype)
    return kde.case(name, target, x, data, bandwidth=0.1 * math.sqrt(width))


CASES = [
    case("kde-low-f32", 8, 100_000, 1, f32),
    case("kde-mid-f32", 8, 100_000, 7, f32),
    case("kde-high-f32", 4, 50_000, 32, f32),
    case("kde-low-f64", 3, 100_000, 1, f64),
    case("kde-mid-f64", 5, 100_000, 7, f64),
    case("kde-high-f64", 4, 50_000, 32, f64),
    kde.case(
        "kde-oneapi", 2, uniform((17, 7), f32, 0.1, 0.9), uniform((10**6, 7), f32), bandwidth=0.05
    ),
    *(scott_case(f"kde-million-{width}d", 10**6, width) for width in (1, 2, 3)),
    *(scott_case(f"sweep-kde-tenth-{width}d", 10**5, width) for width in (1, 2, 3)),
    kde.sweep("kde-small", uniform((10, 2), f64), uniform((100, 2), f64), bandwidth=0.1),
    kde.sweep("kde-one-query", uniform((1, 3), f64), uniform((10**6, 3), f64), bandwidth=0.1),
    kde.sweep("kde-few-points", uniform((10**6, 2), f32), uniform((20, 2), f32), bandwidth=0.2),
    sampled.sweep("kde-narrow", uniform((10**4, 4), f64), uniform((10**5, 4), f64), bandwidth=0.02),
]
