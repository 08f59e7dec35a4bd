"""Devices, queues and events from Python, and living in a Python process."""

import asyncio
import concurrent.futures
import contextlib
import json
import subprocess
import sys
import threading

import numpy as np
import pytest

import quernel as q


def test_devices():
    assert q.devices()[0] == q.Device("cpu:0") == q.Device() == q.default_queue().device
    small = q.Device("cpu", threads=1, simd="baseline")
    assert (small.threads, small.simd, small.backend) == (1, "baseline", "cpu")
    assert q.mean(np.ones(10**6), queue=small) == 1
    assert [part.cores for part in q.Device().split(1)] == [q.Device().cores]
    with pytest.raises((KeyError, ValueError), match="tpu"):
        q.Device("tpu")


def test_an_array_call_returns_at_once_on_its_queue(gate):
    queue = q.Queue(in_order=True, profiling=True)
    mean = q.mean(q.arange(5.0, queue=queue), depends=[gate.event])
    assert (mean.queue, mean.shape, mean.event.done()) == (queue, (), False)
    with pytest.raises(TimeoutError):
        mean.event.wait(timeout=0)
    gate.open()
    assert float(mean) == 2
    submit, start, end = mean.event.times
    assert submit <= start <= end


def test_failure_reaches_dependents_and_nothing_else():
    queue = q.Queue()
    failed = queue.host_task(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        q.mean([1.0], depends=failed)
    poisoned = q.mean(q.ones(3), depends=[failed], queue=queue)
    for read in [float, np.asarray, q.asnumpy, q.Array.wait]:
        with pytest.raises(ZeroDivisionError):
            read(poisoned)
    assert q.mean([1.0], queue=queue) == 1


def test_a_queue_reports_a_failure_that_nobody_saw():
    queue = q.Queue()
    queue.host_task(lambda: {}["unseen"])
    with pytest.raises(KeyError, match="unseen"):
        queue.wait()
    queue.wait()


def test_cancelling_and_shedding_load(gate):
    queue, ones = q.Queue(limit=1), q.ones(3)
    first = q.mean(ones, depends=[gate.event], queue=queue)
    with pytest.raises(BlockingIOError):
        q.mean(ones, queue=queue)
    first.event.cancel()
    gate.open()
    with pytest.raises(concurrent.futures.CancelledError):
        first.wait()


def test_awaiting_leaves_the_loop_running(gate):
    async def main():
        mean = q.mean(q.arange(5.0), depends=[gate.event])
        asyncio.get_running_loop().call_soon(gate.open)
        await gate.event
        return float(await mean)

    assert asyncio.run(main()) == 2


def test_a_trace_names_its_commands(tmp_path):
    trace = q.Trace()
    queue = q.Queue(trace=trace)
    q.var(q.ones(3, queue=queue))
    queue.host_task(lambda: None, name='a "quoted" name')
    queue.wait()
    trace.save(tmp_path / "trace.json")
    names = {
        event.get("name")
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    }
    assert {"var", 'a "quoted" name'} <= names


def test_many_threads_share_arrays_and_queues():
    shared = q.arange(100_000.0)

    def work(seed):
        own = np.full(50_000, float(seed))
        return all(q.mean(own) == seed and float(q.mean(shared)) == 49_999.5 for _ in range(50))

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(16)))


def test_reading_neither_refuses_writers_nor_waits_for_readers(gate):
    array = q.zeros(4)

    def add():
        for _ in range(2000):
            q.add(array, 1, out=array)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        adding = pool.submit(add)
        while not adding.done():
            array.tolist()
        adding.result()
    q.mean(array, depends=gate.event)
    assert array.tolist() == [2000] * 4


def test_a_blocking_call_releases_the_gil(gate):
    threading.Timer(0.01, gate.open).start()
    assert q.mean([1.0], depends=[gate.event]) == 1


ENDLESS = "np.broadcast_to(1.0, (10**7, 10**7))"


@pytest.mark.parametrize(
    "call",
    [
        f"q.var({ENDLESS})",
        f"q.var(q.asarray({ENDLESS}))",
        "q.kde(None, points, 1.0)",
        "q.kde_scores(points[:2000, 0], [1.0] * 10**6, kernel='exponential')",
        "q.mean([1.0], depends=q.Queue().host_task(threading.Event().wait))",
    ],
)
def test_ctrl_c_stops_a_call_that_would_run_for_hours(run_script, call):
    printed = run_script(f"""
        import os, signal, threading
        import numpy as np, quernel as q
        points = np.random.default_rng(0).random((2_000_000, 12), np.float32)
        # A shell's background job starts with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(1.0, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print(q.mean(np.ones(10**6)))
    """)
    assert printed == "1.0"


def test_fork_after_use(run_script):
    printed = run_script("""
        import multiprocessing, warnings
        import numpy as np, quernel as q
        warnings.simplefilter("ignore", DeprecationWarning)
        inherited = q.ones(10**6)
        def work(scale):
            return float(q.mean(inherited)) + q.mean(np.full(10**6, scale)).item()
        work(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(work, [1.0, 2.0, 3.0]), work(4.0))
    """)
    assert printed == "[2.0, 3.0, 4.0] 5.0"


def test_exit_with_work_pending(run_script):
    printed = run_script("""
        import threading
        import quernel as q
        queue = q.Queue()
        stuck = queue.host_task(threading.Event().wait)
        q.mean(q.ones(3), depends=stuck)
        running = q.var(q.broadcast_to(q.ones(1), (10**7, 10**7)))
        ordered = q.Queue(in_order=True)
        for _ in range(2000):
            ordered.host_task(lambda: None)
        print("bye")
    """)
    assert printed == "bye"


def test_an_iterator_of_dependencies_counts_whatever_the_other_arguments_are():
    def fail():
        raise KeyError("first")

    failed = q.default_queue().host_task(fail)
    for x in (np.array([1, 2]), [1, 2]):
        with pytest.raises(KeyError, match="first"):
            q.bincount(x, depends=iter([failed]))


def test_what_calls_drop_does_not_pile_up():
    x = np.zeros(3, np.uint64)
    q.add(x, 2**63)
    before = sys.getallocatedblocks()
    for _ in range(2_000):
        q.add(x, 2**63)
    assert sys.getallocatedblocks() - before < 500
    for _ in range(2_000):
        with contextlib.suppress(ValueError):
            q.sum(x, axis=5)
    assert sys.getallocatedblocks() - before < 500


def test_a_call_works_while_the_interpreter_shuts_down():
    code = """if True:
        import os, quernel
        class Last:
            x = quernel.asarray([1.0, 2.0])
            def __del__(self, write=os.write, total=quernel.sum):
                write(1, b"%d" % total(self.x).size)
        last = Last()
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"1"
