"""Covariance matrices."""

from functools import partial

import numpy as np

from harness.case import Expected, Function, extended, sample
from harness.data import Array, f32, f64, normal

from .peers import numpy_like


def reference(x: Array, rowvar: bool = True) -> Expected:
    x = x if rowvar else x.T
    at = sample(len(x) ** 2, 16)
    pairs = [extended(x[list(pair)]) for pair in zip(*np.divmod(at, len(x)), strict=True)]
    values, scales = [], []
    for pair in pairs:
        a, b = pair - pair.mean(axis=1, keepdims=True)
        values.append((a * b.conj()).sum())
        scales.append(np.sqrt((abs(a) ** 2).sum() * (abs(b) ** 2).sum()))
    freedom = x.shape[1] - 1
    return Expected(np.array(values) / freedom, 1e-13 * np.array(scales) / freedom, at)


cov = Function(
    "cov",
    reference,
    numpy_like("cov")
    | {"torch": lambda torch, x, rowvar=True: partial(torch.cov, x if rowvar else x.T)},
    rust_peers=("ndarray-stats", "faer"),
)

CASES = [
    cov.case("stat-cov-wide", 2.2, normal((256, 50_000), f64)).bounded_by(256 * 257 // 2 * 50_000),
    cov.case("stat-cov-thin", 5, normal((8, 2_000_000), f64)),
    cov.sweep("cov-columns", normal((200_000, 40), f64), rowvar=False),
    cov.sweep("cov-columns-thin", normal((2_000_000, 3), f32), rowvar=False),
    cov.sweep("cov-columns-wide", normal((5_000, 1_000), f32), rowvar=False),
    cov.sweep("cov-few-observations", normal((3_000, 50), f64)),
    cov.sweep("cov-pair", normal((2, 1_000_000), f64)),
    cov.sweep("cov-small", normal((4, 100), f64)),
]
