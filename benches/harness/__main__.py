"""The command line: choose cases, build what they need, time each library in turn, and report."""

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatch

from cases import all_cases

from . import chart, measurement, report
from .case import Case
from .environments import PYPI, ROOT, TARGET, execute
from .libs import OURS, PACKAGE, RUST_LIBS, environment_of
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
    add("--budget", type=float, default=0.15, help="seconds per measurement (%(default)s)")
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
            case.expected()


def main() -> int:
    options = parse_arguments()
    patterns = options.patterns or [""]
    cases = [c for c in all_cases().values() if any(matches(c.name, p) for p in patterns)]
    if not cases:
        sys.exit(f"no case matches {' or '.join(patterns)}; --list prints their names")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    if options.markdown or options.chart:
        results = report.standings(cases, measurement.read(LAST_RUN))
        draw = chart.svg if options.chart else report.markdown
        print(draw([result for result in results if result.by_lib]))
        return 0

    history = {(m.key, m.lib): m for m in measurement.read(HISTORY)} if options.reuse else {}
    measurements: list[Measurement] = []
    plan: Plan = {}
    for case in cases:
        for lib in case.libs:
            if earlier := history.get((case.key, lib)):
                measurements.append(replace(earlier, case=case.name, reused=True))
            elif wanted(lib, options.libs):
                plan.setdefault(lib, []).append(case)
    if not options.no_build:
        prepare(plan)
    if options.prepare:
        return 0

    # Case by case, so that the times being compared are taken close together.
    with HISTORY.open("a") as log, Workers(options.budget) as workers:
        for case in cases:
            print(f"timing {case.name}", file=sys.stderr)
            for lib in (lib for lib in case.libs if case in plan.get(lib, ())):
                measurements.append(found := workers.measure(lib, case))
                if lib not in OURS and not found.failure:
                    measurement.write(log, [found])
    TARGET.mkdir(exist_ok=True)
    with LAST_RUN.open("w") as file:
        measurement.write(file, (found for found in measurements if found.seconds))
    results = report.standings(cases, measurements)
    print(report.text(results, options.verbose))
    return int(any(result.broken for result in results))


sys.exit(main())
