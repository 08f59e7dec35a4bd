"""Ranks drawn cases by their ratio to the fastest peer, and sums them up."""

from statistics import geometric_mean

from .case import Case
from .libs import OURS
from .report import LANGUAGES, Standing, legend, milliseconds, problems

#: Two timings of one call differ by about this much.
NOISE = 0.9


def worst_ratio(result: Standing) -> float:
    ratios = (result.ratio(lib) or float("inf") for lib in OURS)
    return 0 if result.broken else min(ratios)


def lines_of(result: Standing, every_lib: bool) -> list[str]:
    assert isinstance(result.case, Case)
    sides = [
        f"{LANGUAGES[lib]} {ratio:.2f}x: {milliseconds(result.seconds(lib))}, {result.label(rival)}"
        for lib in OURS
        if (ratio := result.ratio(lib)) and (rival := result.rival(lib))
    ]
    lines = [f"{result.case.name}  {result.case.call}", "    " + "; ".join(sides)]
    if every_lib:
        lines.append("    " + ", ".join(map(result.label, result.ranking)))
    return lines + problems(result, result.by_lib if every_lib else OURS)


def summary(results: list[Standing], lib: str) -> str:
    ratios = [ratio for result in results if (ratio := result.ratio(lib))]
    if not ratios:
        return f"{LANGUAGES[lib]}: no ratios"
    behind, well_behind = (sum(ratio < bar for ratio in ratios) for bar in (1, NOISE))
    return (
        f"{LANGUAGES[lib]}: geometric mean {geometric_mean(ratios):.2f}x over {len(ratios)} cases; "
        f"{behind} behind a peer, {well_behind} of them under {NOISE}x"
    )


def text(results: list[Standing], every_lib: bool) -> str:
    """The worst cases come last, next to the summary."""
    results = sorted((result for result in results if result.by_lib), key=worst_ratio, reverse=True)
    lines = [line for result in results for line in lines_of(result, every_lib)]
    lines += ["", "Times are in milliseconds.", *legend(results)]
    lines += [summary(results, lib) for lib in OURS]
    wrong = sum(result.broken for result in results)
    return "\n".join([*lines, f"{wrong} of {len(results)} cases are wrong or failed"])
