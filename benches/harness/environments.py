"""Where the peers are installed, and how. This module needs only the standard library."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

BENCHES = Path(__file__).resolve().parents[1]
ROOT = BENCHES.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
PEERS = Path(os.environ.get("QUERNEL_BENCH_PEERS", TARGET / "peers")).resolve()


def execute(*command: str | Path) -> None:
    """Runs a build or install step, keeping stdout free for the report."""
    subprocess.run(command, check=True, cwd=ROOT, stdout=sys.stderr)


@dataclass(frozen=True)
class Environment:
    """A Python installation. Peers whose runtime libraries would clash get one each."""

    name: str
    packages: str
    conda: bool = False
    #: Variables that name a path inside the installation.
    paths: dict[str, str] = field(default_factory=dict)

    @property
    def prefix(self) -> Path:
        return PEERS / self.name

    @property
    def python(self) -> Path:
        return self.prefix / "bin/python"

    def install(self) -> None:
        stamp = self.prefix / "packages.txt"
        if stamp.exists() and stamp.read_text().split() == self.packages.split():
            return
        print(f"installing {self.packages} in {self.prefix}", file=sys.stderr)
        if self.conda:
            conda = shutil.which("micromamba") or shutil.which("mamba") or "conda"
            create = ["create", "-qy", "-c", "conda-forge", *self.packages.split()]
            execute(conda, *create, "-p", self.prefix)
        else:
            if not self.python.exists():
                execute(sys.executable, "-m", "venv", self.prefix)
            execute(self.python, "-m", "pip", "install", "-q", *self.packages.split())
        stamp.write_text(self.packages)

    def variables(self) -> dict[str, str]:
        """The caller's variables, less those that hold a peer to older kernels or fewer cores."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("OPENBLAS_") and not name.endswith("_NUM_THREADS")
        }
        return kept | {name: str(self.prefix / path) for name, path in self.paths.items()}


PYPI = Environment(
    "pypi", "numpy scipy scikit-learn jax numba polars bottleneck numkong faiss-cpu boost-histogram"
)
INTEL = Environment(
    "intel",
    "dpnp intel-opencl-rt scikit-learn-intelex",
    paths={"OCL_ICD_FILENAMES": "lib/libintelocl.so", "LD_LIBRARY_PATH": "lib"},
)
KDEPY = Environment("kdepy", "KDEpy scipy")
TORCH = Environment("torch", "python=3.12 pytorch-cpu numpy scipy", conda=True)
