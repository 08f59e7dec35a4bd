"""Times a Python call. `benches/src/timing.rs` does the same for a Rust call."""

import statistics
import timeit
from collections.abc import Callable
from functools import partial

#: Calls are timed in batches of about this many seconds, so that the clock costs nothing.
BATCH = 1e-3
WARM_UP_SHARE = 0.25


def timer_of(call: Callable[[], object]) -> timeit.Timer:
    """Times a `partial` as the call that a user would write, without its own cost."""
    if not isinstance(call, partial):
        return timeit.Timer(call)
    values = [call.func, *call.args, *call.keywords.values()]
    function, *names = (f"v{number}" for number in range(len(values)))
    prefixes = [""] * len(call.args) + [f"{keyword}=" for keyword in call.keywords]
    statement = f"{function}({', '.join(map(str.__add__, prefixes, names))})"
    setup = f"{', '.join([function, *names])}, = values"
    return timeit.Timer(statement, setup, globals={"values": values})


def median_seconds(call: Callable[[], object], budget: float, enough: float) -> float:
    """The median time of a call that has run once, measured for about `budget` seconds.

    A call that takes more than `enough` seconds is timed once.
    """
    timer = timer_of(call)
    calls = 1
    spent = last = timer.timeit(calls)
    if last > min(enough, 2 * budget):
        return last
    while spent < WARM_UP_SHARE * budget:
        calls *= 2 if last < BATCH / 2 else 1
        last = timer.timeit(calls)
        spent += last
    batches: list[float] = []
    while len(batches) < 3 or sum(batches) < budget:
        batches.append(timer.timeit(calls))
    return statistics.median(batches) / calls
