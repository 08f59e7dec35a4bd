"""One library's time on one case, and the files that keep such times."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TextIO

from .environments import PEERS, TARGET

LAST_RUN = TARGET / "bench.jsonl"
#: Every time that a peer has had, oldest first.
HISTORY = PEERS / "times.jsonl"
#: JSON has no infinity.
WRONG = 1e300


@dataclass(frozen=True)
class Measurement:
    case: str
    lib: str
    #: Per call or per command. None if the library failed, or cannot do the job.
    seconds: float | None = None
    #: The worst error, as a multiple of what quernel's accuracy contract allows.
    error: float | None = None
    #: The rows of the first input that were timed, if not all. `seconds` is scaled up to all.
    rows: int | None = None
    failure: str | None = None
    #: Identifies the inputs and parameters.
    key: str | None = None
    #: Whether the time comes from an earlier run.
    reused: bool | None = None

    @property
    def inaccurate(self) -> bool:
        return self.error is not None and self.error > 1


def read(path: Path) -> list[Measurement]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [Measurement(**json.loads(line)) for line in lines]


def write(file: TextIO, measurements: Iterable[Measurement]) -> None:
    for measurement in measurements:
        fields = {name: value for name, value in asdict(measurement).items() if value is not None}
        if "error" in fields:
            fields["error"] = min(fields["error"], WRONG)
        print(json.dumps(fields), file=file, flush=True)
