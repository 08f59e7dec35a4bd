"""The runtime: the cost of a command, of a loop, and of a request beside a long kernel."""

from harness.programs import ProgramCase, cargo_program, cpp_program

PROGRAMS = {
    "quernel": cargo_program("queues", "quernel"),
    "rayon": cargo_program("queues", "rayon"),
    "onetbb": cpp_program("peers/onetbb.cpp", "-ltbb"),
    "openmp": cpp_program("peers/openmp.cpp", "-fopenmp"),
}


def case(name: str, target: float, *rivals: str, beside: tuple[str, ...] = ()) -> ProgramCase:
    programs = {lib: PROGRAMS[lib] for lib in ("quernel", *rivals, *beside)}
    return ProgramCase(name, target, programs, rivals)


CASES = [
    case("queue-run", 1 / 1.5, "onetbb", beside=("rayon",)),
    case("queue-independent", 1, "onetbb", beside=("rayon",)),
    case("queue-chain", 2, "onetbb", "openmp"),
    case("queue-wavefront", 2, "onetbb", "openmp"),
    case("queue-replay", 2, "onetbb"),
    case("queue-for", 2, "onetbb", beside=("openmp", "rayon")),
    # A user's kernel that is not marked as a leaf, against the same loop in rayon.
    *(case(f"sweep-queue-for-{10**power}", 1, "rayon") for power in range(2, 9)),
    # With every worker asleep: the cost of the submit, and the time until the result is back.
    case("sweep-queue-cold-submit", 1, "rayon"),
    case("sweep-queue-cold-wait", 1, "rayon"),
    # A small request, submitted and awaited while a long loop has every core.
    case("sweep-queue-urgent-p50", 1, "rayon"),
    case("sweep-queue-urgent-p99", 1, "rayon"),
]
