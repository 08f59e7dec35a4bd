"""Turns measurements into ratios, verdicts and tables."""

from collections.abc import Iterable
from dataclasses import dataclass

from .case import Case
from .libs import OURS, PYTHON_LIBS
from .measurement import Measurement
from .programs import ProgramCase

#: A time this close to the machine's limit meets any target.
LIMIT_SLACK = 1.05
HEADER = ["Case", "Target", "Rust, ms", "Fastest peer, ms", "Ratio"]
HEADER += ["Python, ms", "Fastest Python peer, ms", "Ratio", "Verdict"]
LEFT_ALIGNED = (0, len(HEADER) - 1)
LANGUAGES = dict(zip(OURS, ("Rust", "Python"), strict=True))


@dataclass(frozen=True)
class Standing:
    """How the libraries did on one case."""

    case: Case | ProgramCase
    by_lib: dict[str, Measurement]

    def seconds(self, lib: str | None) -> float | None:
        return self.by_lib[lib].seconds if lib in self.by_lib else None

    @property
    def ranking(self) -> list[str]:
        """The libraries that were timed, fastest first."""
        return sorted(filter(self.seconds, self.by_lib), key=lambda lib: self.seconds(lib) or 0)

    def rival(self, ours: str) -> str | None:
        """The fastest peer. Only Python libraries compete with the Python package."""
        field = self.case.rivals or (PYTHON_LIBS if ours in PYTHON_LIBS else self.by_lib)
        peers = (lib for lib in self.ranking if lib in field and lib not in (*OURS, "limit"))
        return next(peers, None)

    def ratio(self, lib: str) -> float | None:
        ours, theirs = self.seconds(lib), self.seconds(self.rival(lib))
        return theirs / ours if ours and theirs else None

    @property
    def broken(self) -> bool:
        ours = [self.by_lib[lib] for lib in OURS if lib in self.by_lib]
        return any(measurement.failure or measurement.inaccurate for measurement in ours)

    @property
    def verdict(self) -> str:
        if self.broken:
            return "WRONG"
        timed = [lib for lib in OURS if self.seconds(lib)]
        if not timed:
            return "skipped"
        if not any(map(self.rival, timed)):
            return "no peer"
        short = [lib for lib in timed if (self.ratio(lib) or 0) < self.case.target]
        limit = (self.seconds("limit") or 0) * LIMIT_SLACK
        missed = [lib for lib in short if (self.seconds(lib) or 0) > limit]
        if not missed:
            return "at the limit" if short else "met"
        return "missed" if missed == timed else f"missed by {missed[0]}"

    def label(self, lib: str) -> str:
        measurement = self.by_lib[lib]
        marks = "*" * measurement.inaccurate + "~" * bool(measurement.rows)
        return f"{lib}{marks} {milliseconds(measurement.seconds)}"

    def cells(self) -> list[str]:
        cells = [self.case.name, f"{self.case.target:.3g}x"]
        for lib in OURS:
            rival, ratio = lib in self.case.libs and self.rival(lib), self.ratio(lib)
            cells.append(milliseconds(self.seconds(lib)))
            cells += [self.label(rival) if rival else "", f"{ratio:.2f}x" if ratio else ""]
        return [*cells, self.verdict]


def standings(
    cases: Iterable[Case | ProgramCase], measurements: list[Measurement]
) -> list[Standing]:
    return [Standing(c, {m.lib: m for m in measurements if m.case == c.name}) for c in cases]


def milliseconds(seconds: float | None) -> str:
    """Three significant digits, with no exponent."""
    if seconds is None:
        return ""
    rounded = f"{seconds * 1e3:.2e}"
    return f"{float(rounded):.{max(0, 2 - int(rounded.split('e')[1]))}f}"


def markdown(results: list[Standing]) -> str:
    rule = ["---" if column in LEFT_ALIGNED else "--:" for column in range(len(HEADER))]
    rows = [HEADER, rule, *(result.cells() for result in results)]
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([*lines, "", *legend(results)]).replace("*", r"\*").replace("~", r"\~")


def text(results: list[Standing], every_lib: bool) -> str:
    rows = [HEADER, *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def aligned(row: list[str]) -> str:
        pads = [str.ljust if column in LEFT_ALIGNED else str.rjust for column in range(len(row))]
        return "  ".join(map(lambda pad, cell, width: pad(cell, width), pads, row, widths)).rstrip()

    lines = [aligned(HEADER)]
    for result, row in zip(results, rows[1:], strict=True):
        lines.append(aligned(row))
        if every_lib:
            lines.append("    " + ", ".join(map(result.label, result.ranking)))
        lines += problems(result, result.by_lib)
    return "\n".join([*lines, *legend(results)])


def problems(result: Standing, libs: Iterable[str]) -> list[str]:
    """A line for each of `libs` that failed, and for a wrong result of quernel's."""
    lines = []
    for measurement in (result.by_lib[lib] for lib in libs if lib in result.by_lib):
        if measurement.failure:
            lines.append(f"    {measurement.lib} failed: {measurement.failure[:300]}")
        elif measurement.lib in OURS and measurement.inaccurate:
            lines.append(f"    {measurement.lib}: error of {measurement.error:.3g} times the bound")
    return lines


def legend(results: list[Standing]) -> list[str]:
    measurements = [m for result in results for m in result.by_lib.values()]
    notes = {
        "* less accurate than quernel's contract allows.": any(m.inaccurate for m in measurements),
        "~ timed on its first rows and scaled up.": any(m.rows for m in measurements),
        "Some peers' times come from an earlier run.": any(m.reused for m in measurements),
    }
    return [note for note, applies in notes.items() if applies]
