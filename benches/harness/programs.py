"""Cases that are timed by stand-alone programs, as the runtime's are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .environments import BENCHES, TARGET

#: One selection of packages has one set of features, so every program shares one build of quernel.
CARGO_BUILD = ("cargo", "build", "--release", "-q", "--workspace", "--exclude", "quernel-gpu")


@dataclass(frozen=True)
class Program:
    """Run as `command CASE`, it prints the seconds per operation on its last line."""

    command: tuple[str | Path, ...]
    build: tuple[str | Path, ...]


def cargo_program(name: str, *arguments: str) -> Program:
    """The binary `benches/src/bin/NAME`."""
    return Program((TARGET / "release" / name, *arguments), (*CARGO_BUILD, "--bin", name))


def cpp_program(source: str, *flags: str) -> Program:
    """The C++ file `benches/SOURCE`, built with `flags`."""
    binary = TARGET / f"bench-{Path(source).stem}"
    compiler = os.environ.get("CXX", "c++")
    return Program(
        (binary,), (compiler, "-O3", "-std=c++17", BENCHES / source, "-o", binary, *flags)
    )


@dataclass(frozen=True)
class ProgramCase:
    """A case with one program for each library."""

    name: str
    target: float
    programs: Mapping[str, Program]
    #: The peers that the target is set against, if not all of them.
    rivals: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return self.name

    @property
    def libs(self) -> list[str]:
        return list(self.programs)
