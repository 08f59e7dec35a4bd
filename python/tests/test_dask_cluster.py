"""quernel.dask on a `distributed` cluster of local processes."""

import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import quernel
import quernel.dask as qd
from quernel.dask._workers import task_queue

PATIENCE = 120
THREADS = 3
MEMORY = 2**30
ROWS = (0, 700, 1, 0, 0, 2500, 33, 64, 1, 900, 0, 801, 0)
DATA = 1e6 + np.random.default_rng(0).normal(size=(sum(ROWS), 3))


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=THREADS,
            memory_limit=MEMORY,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster, timeout=PATIENCE, set_as_default=False) as client,
    ):
        yield client


def every_function(module, data):
    queries = DATA[:20] + 0.5
    return {
        "mean": module.mean(data, axis=0),
        "var": module.var(data, axis=0, ddof=1),
        "std": module.std(data),
        "min": module.min(data),
        "max": module.max(data, axis=0),
        "cov": module.cov(data, rowvar=False),
        "histogram": module.histogram(data, 16)[0],
        "bincount": module.bincount((data[:, 0] * 10 % 50).astype(int)),
        "cdist": module.cdist(queries, data),
        "knn": module.knn(queries, data, 5)[1],
        "kde": module.kde(queries, data, "scott", log=True),
    }


def check(results):
    for name, expected in every_function(quernel, DATA).items():
        if expected.dtype.kind == "i":
            assert_array_equal(results[name], expected, err_msg=name, strict=True)
        else:
            bound = 1e-12 if name in ("cdist", "kde") else 1e-13
            assert_allclose(results[name], expected, bound, bound, err_msg=name, strict=True)


def start(client, data):
    lazy = every_function(qd, data)
    return dict(zip(lazy, client.compute(list(lazy.values())), strict=True))


def finish(futures):
    return {name: future.result(PATIENCE) for name, future in futures.items()}


def test_uneven_and_empty_chunks(client):
    check(finish(start(client, da.from_array(DATA, (ROWS, -1)))))


def test_a_task_keeps_to_the_share_of_its_worker(client):
    def threads():
        return task_queue().device.threads

    def idle_bytes_after_a_large_result():
        queue = task_queue()
        quernel.cdist(np.ones((3000, 1)), np.ones((3000, 1)), queue=queue)
        return queue.device.memory_stats()["cached"]

    def hold():
        Event("holding").set()
        assert Event("release").wait(PATIENCE)

    on_one = {"workers": [min(client.nthreads())], "pure": False}
    assert client.submit(threads, **on_one).result(PATIENCE) == THREADS
    assert client.submit(idle_bytes_after_a_large_result, **on_one).result(PATIENCE) <= MEMORY / 32
    held = client.submit(hold, **on_one)
    assert Event("holding", client).wait(PATIENCE)
    assert client.submit(threads, **on_one).result(PATIENCE) == 1
    Event("release", client).set()
    held.result(PATIENCE)


def eventually(look):
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def holders_once_stalled(client):
    """The workers with merged states, once only the task that is held back can run."""

    def merged_states(dask_worker):
        return any("merge" in str(key) for key in dask_worker.data)

    stalled = sum(map(len, client.processing().values())) == 1
    return stalled and [worker for worker, has in client.run(merged_states).items() if has]


def test_a_worker_killed_midway_changes_no_bit(client):
    def held_back(block):
        if len(block) == 801:
            Event("reached").set()
            assert Event("resume").wait(PATIENCE)
        return block

    data = da.from_array(DATA, (ROWS, -1))
    futures = start(client, data.map_blocks(held_back, meta=DATA[:0]))
    assert Event("reached", client).wait(PATIENCE)
    victim = eventually(lambda: holders_once_stalled(client))[0]
    assert not any(future.done() for future in futures.values())
    os.kill(client.run(os.getpid)[victim], signal.SIGKILL)
    eventually(lambda: victim not in client.nthreads())
    Event("resume", client).set()
    results = finish(futures)
    check(results)
    undisturbed = finish(start(client, data))
    for name, result in results.items():
        assert_array_equal(result, undisturbed[name], err_msg=name)


def test_the_multiprocessing_scheduler_gives_each_process_one_thread():
    threads = dask.delayed(lambda: task_queue().device.threads)()
    assert threads.compute(scheduler="processes", num_workers=1) == 1
    assert threads.compute(scheduler="threads") == quernel.default_queue().device.threads
