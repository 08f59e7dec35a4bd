"""The command line: choose cases, build what they need, time each library in turn, and report."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch

import draws
from cases import all_cases

from . import chart, measurement, ranking, report
from .case import Case
from .data import Data
from .environments import PYPI, ROOT, TARGET, execute
from .libs import OURS, PACKAGE, PYTHON_LIBS, RUST_LIBS, environment_of
from .measurement import HISTORY, LAST_RUN, Measurement
from .programs import CARGO_BUILD, ProgramCase
from .workers import Workers

Plan = dict[str, list[Case | ProgramCase]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "benches/run", description="Times quernel beside its peers, and checks the results."
    )
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="part of a case's name, with * and ? as wildcards; 'sweep...' picks the extra cases",
    )
    add("--libs", help="time only these, by commas; 'peers' stands for all but quernel")
    add("--reuse", action="store_true", help="take the peers' last times where there are any")
    add("--random", type=int, metavar="SEED", help="draw cases; a PATTERN is then part of a call")
    add("--count", type=int, default=300, help="how many cases to draw (%(default)s)")
    add("--budget", type=float, help="seconds per measurement (0.15, or 0.02 with --random)")
    add("--slice", type=float, default=math.inf, metavar="S", help="wait for Enter every S seconds")
    add("--resume", action="store_true", help="time only the cases that the last run did not reach")
    add("--prepare", action="store_true", help="install, build and draw the inputs; time nothing")
    add("--no-build", action="store_true", help="time what --prepare has built")
    add("-v", "--verbose", action="store_true", help="show every library's time")
    add("--list", action="store_true", help="print the names of the cases")
    add("--markdown", action="store_true", help="print the last run as a Markdown table")
    add("--chart", action="store_true", help="print the last run as an SVG chart")
    return parser.parse_args()


def matches(name: str, pattern: str) -> bool:
    return name.startswith("sweep") == pattern.startswith("sweep") and fnmatch(name, f"*{pattern}*")


def wanted(lib: str, libs: str | None) -> bool:
    return libs is None or bool({lib, lib if lib in OURS else "peers"} & set(libs.split(",")))


def build(lib: str, cases: list[Case | ProgramCase]) -> None:
    environment_of(lib).install()
    programs = {case.programs[lib] for case in cases if isinstance(case, ProgramCase)}
    if lib in RUST_LIBS and any(isinstance(case, Case) for case in cases):
        programs.add(RUST_LIBS[lib])
    for program in programs:
        execute(*program.build)
    if lib == "quernel-py":
        execute(*CARGO_BUILD, "--lib")
        shutil.rmtree(PACKAGE, ignore_errors=True)
        shutil.copytree(ROOT / "python/quernel", PACKAGE / "quernel")
        shutil.copy(TARGET / "release/lib_native.so", PACKAGE / "quernel/_native.abi3.so")


def prepare(plan: Plan) -> None:
    """Builds what the plan needs. A peer that cannot be had here is left out of it."""
    TARGET.mkdir(exist_ok=True)
    os.environ["PYO3_BUILD_EXTENSION_MODULE"] = "1"
    os.environ.setdefault("PYO3_PYTHON", str(PYPI.python))
    for lib, cases in list(plan.items()):
        try:
            build(lib, cases)
        except (OSError, subprocess.CalledProcessError) as error:
            if lib in OURS:
                sys.exit(f"cannot build {lib}: {error}")
            print(f"leaving out {lib}: {error}", file=sys.stderr)
            del plan[lib]
    for case in {case.name: case for cases in plan.values() for case in cases}.values():
        if isinstance(case, Case):
            case.arguments(Data.store)
            case.expected()


def choose(options: argparse.Namespace) -> list[Case | ProgramCase]:
    patterns = options.patterns or [""]
    if options.random is not None:
        drawn = [draws.draw(options.random, index) for index in range(options.count)]
        return [case for case in drawn if any(fnmatch(case.call, f"*{p}*") for p in patterns)]
    cases = [c for c in all_cases().values() if any(matches(c.name, p) for p in patterns)]
    return [*cases, *filter(None, map(draws.named, patterns))]


def time_case(
    case: Case | ProgramCase, libs: list[str], workers: Workers, hasty: bool
) -> Iterator[Measurement]:
    """Times the libraries in turn, so that the times being compared are taken close together."""
    best = math.inf
    for lib in libs:
        yield (found := workers.measure(lib, case, math.inf if lib in OURS else best))
        if hasty and found.seconds and lib in PYTHON_LIBS and lib not in OURS:
            best = min(best, found.seconds)


def in_slices(cases: list[Case | ProgramCase], seconds: float) -> Iterator[Case | ProgramCase]:
    """The cases, with a wait for a line of input each time that they have taken `seconds`."""
    start = time.monotonic()
    for done, case in enumerate(cases):
        if time.monotonic() - start > seconds:
            print(f"{len(cases) - done} cases left; Enter goes on", file=sys.stderr, flush=True)
            if not sys.stdin.readline():
                return
            start = time.monotonic()
        yield case


def main() -> int:
    options = parse_arguments()
    is_random = options.random is not None
    last_run = TARGET / f"random-{options.random}.jsonl" if is_random else LAST_RUN
    cases = choose(options)
    if not cases:
        sys.exit(f"no case matches {' or '.join(options.patterns)}; --list prints their names")
    if options.list:
        for case in cases:
            print(case.name, *[case.call] if is_random and isinstance(case, Case) else [])
        return 0
    if options.markdown or options.chart:
        results = report.standings(cases, measurement.read(last_run))
        draw = chart.svg if options.chart else report.markdown
        print(draw([result for result in results if result.by_lib]))
        return 0

    history = {(m.key, m.lib): m for m in measurement.read(HISTORY)} if options.reuse else {}
    measurements = measurement.read(last_run) if options.resume else []
    finished = {found.case for found in measurements}
    remaining = [case for case in cases if case.name not in finished]
    plan: Plan = {}
    for case in remaining:
        for lib in case.libs:
            is_needed = (case.key, lib) not in history and not (is_random and lib == "limit")
            if is_needed and wanted(lib, options.libs):
                plan.setdefault(lib, []).append(case)
    if not options.no_build:
        prepare(plan)
    if options.prepare:
        return 0

    TARGET.mkdir(exist_ok=True)
    with (
        HISTORY.open("a") as log,
        last_run.open("a" if options.resume else "w") as file,
        Workers(options.budget or (0.02 if is_random else 0.15)) as workers,
    ):
        for case in in_slices(remaining, options.slice):
            print(f"timing {case.name}", file=sys.stderr)
            libs = [lib for lib in case.libs if case in plan.get(lib, ())]
            found = list(time_case(case, libs, workers, hasty=is_random))
            measurement.write(log, (m for m in found if m.lib not in OURS and not m.failure))
            earlier = filter(None, (history.get((case.key, lib)) for lib in case.libs))
            found += [replace(m, case=case.name, reused=True) for m in earlier]
            measurement.write(file, (m for m in found if m.seconds or m.failure))
            measurements += found
            if isinstance(case, Case) and is_random:
                case.arguments(Data.discard)
    results = report.standings(cases, measurements)
    print((ranking.text if is_random else report.text)(results, options.verbose))
    return int(any(result.broken for result in results))


sys.exit(main())
