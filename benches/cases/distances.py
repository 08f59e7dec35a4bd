"""Dense pairwise distances."""

from functools import partial
from typing import Any

import numpy as np

from harness.case import Case, Expected, Function, sample, tolerance
from harness.data import Array, Data, f32, f64, integers, uniform

from .peers import jitted

ABSOLUTE_ERROR = ("cosine", "correlation", "jensenshannon")
MINKOWSKI_ORDERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}


def reference(x: Any, y: Any, metric: str = "euclidean", **params: Any) -> Expected:
    from scipy.spatial.distance import cdist

    def row(matrix: Any, index: int) -> Any:
        one = matrix[index : index + 1].astype(f64)
        return one if isinstance(one, np.ndarray) else one.toarray()

    at = sample(x.shape[0] * y.shape[0], 256)
    pairs = zip(*np.divmod(at, y.shape[0]), strict=True)
    values = np.array([cdist(row(x, i), row(y, j), metric, **params).item() for i, j in pairs])
    if metric == "jensenshannon":  # For equal rows SciPy may take the root of a negative rounding.
        values = np.nan_to_num(values)
    scale = 1 if metric in ABSOLUTE_ERROR else values
    return Expected(values, tolerance(x.dtype, 1e-5, 1e-12) * scale, at)


def by_products(xp: Any, x: Any, y: Any, metric: str) -> Any:
    """Euclidean or cosine distances from a matrix product, in NumPy or PyTorch."""
    x_norms, y_norms = xp.einsum("ij,ij->i", x, x)[:, None], xp.einsum("ij,ij->i", y, y)[:, None]
    if metric == "cosine":
        out = (x / -xp.sqrt(x_norms)) @ (y / xp.sqrt(y_norms)).T
        out += 1
        return out
    out = (-2 * x) @ y.T
    out += x_norms
    out += y_norms.T
    return xp.sqrt(xp.clip(out, 0, None, out=out), out=out)


def numpy_peer(xp: Any, x: Any, y: Any, metric: str = "euclidean", **_: Any) -> Any:
    return metric in ("euclidean", "cosine") and partial(by_products, xp, x, y, metric)


def torch_peer(torch: Any, x: Any, y: Any, metric: str = "euclidean", **params: Any) -> Any:
    calls = [numpy_peer(torch, x, y, metric)]
    if order := MINKOWSKI_ORDERS.get(metric, params.get("p")):
        calls.append(partial(torch.cdist, x, y, order))
    if metric == "hamming":
        calls.append(lambda: torch.cdist(x, y, 0) / x.shape[1])
    return [call for call in calls if call]


def jax_peer(jax: Any, x: Any, y: Any, metric: str = "euclidean", p: float = 2) -> Any:
    jnp = jax.numpy

    def euclidean(x: Any, y: Any) -> Any:
        squares = (x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T
        return jnp.sqrt(jnp.maximum(squares, 0))

    def cosine(x: Any, y: Any) -> Any:
        x, y = (rows / jnp.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, y))
        return 1 - x @ y.T

    by_pair = {
        "euclidean": lambda a, b: jnp.sqrt(((a - b) ** 2).sum(-1)),
        "cityblock": lambda a, b: abs(a - b).sum(-1),
        "chebyshev": lambda a, b: abs(a - b).max(-1),
        "canberra": lambda a, b: (abs(a - b) / (abs(a) + abs(b))).sum(-1),
        "minkowski": lambda a, b: (abs(a - b) ** p).sum(-1) ** (1 / p),
        "hamming": lambda a, b: (a != b).mean(-1, dtype=a.dtype),
    }
    ways = [way for way in (euclidean, cosine) if way.__name__ == metric]
    if metric in by_pair and x.size * len(y) < 10**9:
        ways.append(lambda x, y: by_pair[metric](x[:, None], y[None]))
    return [jitted(jax, way, x, y) for way in ways]


def numba_peer(loops: Any, x: Array, y: Array, metric: str = "euclidean", p: float = 2) -> Any:
    known = metric in loops.METRICS and x.dtype in (f32, f64)
    return known and partial(loops.cdist(metric, p, x.dtype.type), x, y)


def sklearn_peer(sklearn: Any, x: Any, y: Any, metric: str = "euclidean", **_: Any) -> Any:
    """Every other metric is handed to SciPy."""
    call = partial(sklearn.metrics.pairwise_distances, x, y, metric)
    return metric in ("euclidean", "cosine") and call


def numkong_peer(numkong: Any, x: Array, y: Array, metric: str = "euclidean", **_: Any) -> Any:
    name = {"euclidean": "euclidean", "cosine": "angular"}.get(metric)
    if name is None or not (x.flags.c_contiguous and y.flags.c_contiguous):
        return None
    threads = 1 if x.size * len(y) < 10**6 else 0
    return partial(numkong.cdist, x, y, metric=name, threads=threads)


def faiss_peer(faiss: Any, x: Array, y: Array, metric: str = "euclidean", p: float = 0) -> Any:
    names = {"cityblock": "L1", "chebyshev": "Linf", "canberra": "Canberra", "minkowski": "Lp"}
    name = (names | {"euclidean": "L2"}).get(metric)
    if name is None or x.dtype != f32:
        return None
    powers = partial(faiss.pairwise_distances, x, y, getattr(faiss, f"METRIC_{name}"), p)
    if metric == "euclidean":
        return lambda: np.sqrt(out := powers(), out=out)
    return (lambda: powers() ** (1 / p)) if metric == "minkowski" else powers


def scipy_peer(scipy: Any, x: Array, y: Array, **params: Any) -> Any:
    return partial(scipy.spatial.distance.cdist, x, y, **params)


cdist = Function(
    "cdist",
    reference,
    {
        "numpy": numpy_peer,
        "scipy": scipy_peer,
        "sklearn": sklearn_peer,
        "torch": torch_peer,
        "jax": jax_peer,
        "numba": numba_peer,
        "numkong": numkong_peer,
        "faiss": faiss_peer,
    },
    rust_peers=("ndarray-stats", "faer"),
    rows={"scipy": 200},
)


def case(name: str, target: float, x: Data, metric: str, **params: Any) -> Case:
    """The distances between two draws of `x`."""
    return cdist.case(name, target, x, x.reseeded(), metric=metric, **params)


LOW, MID, FEW = (2_000, 3), (2_000, 128), uniform((500, 128), f32)

BITS = integers((1_000, 1_024), np.bool_, 2)
SHAPES = [
    (2_000, 2_000, 1),
    (500, 500, 4_096),
    (200_000, 10, 128),
    (8, 200_000, 128),
    (1_000_000, 8, 3),
]

CASES = [
    case("dist-euclidean-low-f32", 2, uniform(LOW, f32), "euclidean"),
    case("dist-euclidean-f32", 1.3, uniform(MID, f32), "euclidean").bounded_by(2_000**2 * 128),
    case("dist-cityblock-f32", 2, uniform(MID, f32), "cityblock"),
    case("dist-euclidean-low-f64", 3, uniform(LOW, f64), "euclidean"),
    case("dist-euclidean-f64", 2.5, uniform(MID, f64), "euclidean").bounded_by(2_000**2 * 128),
    case("dist-cityblock-f64", 2.2, uniform(MID, f64), "cityblock"),
    case("dist-cosine-high", 1.2, uniform((2_000, 768), f32), "cosine").bounded_by(2_000**2 * 768),
    case("dist-small", 2.5, uniform((16, 16), f64), "euclidean"),
    cdist.case("dist-one-row", 1.15, uniform((1, 128), f32), uniform((200_000, 128), f32)),
    case("dist-chebyshev", 10, FEW, "chebyshev"),
    case("dist-canberra", 1.3, FEW, "canberra"),
    case("dist-minkowski", 25, FEW, "minkowski", p=3),
    case("dist-minkowski-2.5", 1, FEW, "minkowski", p=2.5),
    case("dist-jensenshannon", 50, FEW, "jensenshannon"),
    case("dist-hamming", 2, integers((500, 128), f32, 3), "hamming"),
    case("sweep-dist-fortran", 1, uniform((64, 1_500), f32).T, "euclidean"),
    *(
        cdist.sweep(
            f"dist-{m}x{n}x{width}", uniform((m, width), f32), uniform((n, width), f32).reseeded()
        )
        for m, n, width in SHAPES
    ),
    *(case(f"sweep-dist-{metric}", 1, FEW, metric) for metric in ("braycurtis", "correlation")),
    *(case(f"sweep-dist-{metric}", 1, BITS, metric) for metric in ("hamming", "jaccard", "yule")),
]
