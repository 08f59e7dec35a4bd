"""Cross-correlation of two sequences."""

from functools import partial
from typing import Any

import numpy as np

from harness.case import Expected, Function, Peer, extended, sample, tolerance
from harness.data import Array, dataset, f32, f64, integers, uniform

from .peers import numpy_like

#: Past this many products a direct method takes seconds, and a user would turn to an FFT.
DIRECT_LIMIT = 2e9


def reference(a: Array, v: Array, mode: str = "valid") -> Expected:
    before = {"valid": 0, "same": len(v) // 2, "full": len(v) - 1}[mode]
    after = len(v) - 1 - before if mode == "same" else before
    padded = np.pad(a, (before, after))
    at = sample(len(padded) - len(v) + 1)
    taps, sums, magnitudes = extended(v).conj(), [], []
    for first in at:
        terms = padded[first : first + len(v)] * taps
        sums.append(terms.sum())
        magnitudes.append(abs(terms).sum())
    return Expected(np.array(sums), tolerance(a.dtype, 1e-5, 1e-12) * np.array(magnitudes), at)


def if_short(peer: Peer) -> Peer:
    def limited(module: Any, a: Any, v: Any, **params: Any) -> Any:
        outputs = len(a) - len(v) + 1 if params.get("mode", "valid") == "valid" else len(a)
        return outputs * len(v) < DIRECT_LIMIT and peer(module, a, v, **params)

    return limited


def scipy_peer(scipy: Any, a: Array, v: Array, mode: str = "valid") -> Any:
    def overlap_add() -> Any:
        with scipy.fft.set_workers(-1):
            return scipy.signal.oaconvolve(a, v[::-1].conj(), mode)

    return [partial(scipy.signal.correlate, a, v, mode), overlap_add]


def torch_peer(torch: Any, a: Any, v: Any, mode: str = "valid") -> Any:
    def by_fft() -> Any:
        size = 1 << (len(a) - 1).bit_length()
        spectrum = torch.fft.rfft(a, size) * torch.fft.rfft(v, size).conj()
        return torch.fft.irfft(spectrum, size)[: len(a) - len(v) + 1]

    if mode != "valid" or not a.is_floating_point():
        return None
    direct = partial(torch.nn.functional.conv1d, a[None, None], v[None, None])
    return [by_fft, direct] if len(v) <= 256 else by_fft


def numba_peer(loops: Any, a: Array, v: Array, mode: str = "valid") -> Any:
    return mode == "valid" and a.dtype in (f32, f64) and partial(loops.correlate, a, v)


direct_peers = numpy_like("correlate") | {"numba": numba_peer}
correlate = Function(
    "correlate",
    reference,
    {lib: if_short(peer) for lib, peer in direct_peers.items()}
    | {"scipy": scipy_peer, "torch": torch_peer},
)

signed = partial(uniform, dtype=f64, low=-1)
counts = partial(integers, dtype=np.int64, below=10_000)


@dataset
def waves(rng: np.random.Generator, size: int) -> Array:
    return rng.normal(size=2 * size).view(np.complex128)


CASES = [
    correlate.case("stat-correlate-short", 8, uniform(2_000_000, f32), uniform(64, f32)),
    correlate.case("stat-correlate-long", 2.5, uniform(1_000_000, f64), uniform(20_000, f64)),
    correlate.sweep("correlate-tiny", uniform(100, f64), uniform(5, f64)),
    correlate.sweep("correlate-three", uniform(2_000_000, f64), uniform(3, f64), mode="same"),
    correlate.sweep("correlate-middling", uniform(1_000_000, f32), uniform(800, f32)),
    correlate.sweep("correlate-signed", signed(1_000_000), signed(20_000)),
    correlate.sweep("correlate-full-1e3", signed(1_000), signed(999), mode="full"),
    correlate.sweep("correlate-full-1e5", signed(100_000), signed(99_999), mode="full"),
    correlate.sweep("correlate-full-1e6", signed(1_000_000), signed(999_999), mode="full"),
    correlate.sweep("correlate-few-lags", signed(1_000_000), signed(999_980)),
    correlate.sweep("correlate-strided", uniform(2_000_000, f32)[::-2], uniform(33, f32)),
    correlate.sweep("correlate-i64-short", counts(1_000_000), counts(5)),
    correlate.sweep("correlate-i64-long", counts(500_000), counts(2_000)),
    correlate.sweep("correlate-complex-short", waves(1_000_000), waves(16)),
    correlate.sweep("correlate-complex-long", waves(500_000), waves(5_000)),
]
