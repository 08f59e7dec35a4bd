"""The libraries that are timed: where each is installed and what its own data format is."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .data import Array
from .environments import BENCHES, INTEL, KDEPY, PEERS, PYPI, TARGET, TORCH, Environment
from .programs import Program, cargo_program

OURS = ("quernel", "quernel-py")
#: Where the Python package is built to.
PACKAGE = TARGET / "bench-python"


@dataclass(frozen=True)
class PythonLib:
    module: str
    environment: Environment = PYPI
    #: Converts an array to the library's format, given the module.
    adopt: Callable[[Any, Array], Any] = lambda module, array: array
    #: Waits for an asynchronous result, given the module.
    wait: Callable[[Any, Any], object] | None = None
    to_numpy: Callable[[Any], Array] = np.asarray
    #: Whether the first call compiles code.
    compiles: bool = False

    def load(self) -> Any:
        os.environ |= {"JAX_ENABLE_X64": "1", "JAX_PLATFORMS": "cpu"}
        sys.path.insert(0, str(PACKAGE))
        return importlib.import_module(self.module)


def _to_torch(torch: Any, array: Array) -> Any:
    return torch.from_numpy(array if min(array.strides) >= 0 else array.copy())


def _to_polars(polars: Any, array: Array) -> Any:
    """A frame is stored by column, which would make an N-d case another job."""
    return polars.Series(array, nan_to_null=True) if array.ndim == 1 else array


PYTHON_LIBS = {
    "quernel-py": PythonLib("quernel"),
    "numpy": PythonLib("numpy"),
    "scipy": PythonLib("scipy"),
    "sklearn": PythonLib("sklearn"),
    "bottleneck": PythonLib("bottleneck"),
    "numkong": PythonLib("numkong"),
    "faiss": PythonLib("faiss"),
    "boost-histogram": PythonLib("boost_histogram"),
    "polars": PythonLib("polars", adopt=_to_polars),
    "numba": PythonLib("cases.numba_loops", compiles=True),
    "jax": PythonLib(
        "jax",
        adopt=lambda jax, array: jax.device_put(array),
        wait=lambda jax, result: jax.block_until_ready(result),
        compiles=True,
    ),
    "torch": PythonLib("torch", TORCH, adopt=_to_torch),
    "kdepy": PythonLib("KDEpy", KDEPY),
    "onedal": PythonLib("sklearnex.neighbors", INTEL),
    "dpnp": PythonLib(
        "dpnp",
        INTEL,
        adopt=lambda dpnp, array: dpnp.asarray(array),
        wait=lambda dpnp, result: first(result).sycl_queue.wait(),
        to_numpy=lambda result: result.asnumpy(),
        compiles=True,
    ),
}

_MANIFEST = BENCHES / "peers/Cargo.toml"
_BUILD_PEERS = ("cargo", "build", "--release", "-q", "--manifest-path", _MANIFEST, "--target-dir")

#: Each takes a job, as `benches/src/job.rs` describes it, for its argument.
RUST_LIBS = {"quernel": cargo_program("kernels")} | {
    lib: Program((PEERS / "rust/release/peers", lib), (*_BUILD_PEERS, PEERS / "rust"))
    for lib in ("ndarray", "ndarray-stats", "faer", "sprs", "limit")
}


def environment_of(lib: str) -> Environment:
    return PYTHON_LIBS[lib].environment if lib in PYTHON_LIBS else PYPI


def first(result: Any) -> Any:
    """The first output of a function that may have several."""
    return result[0] if isinstance(result, tuple) else result
