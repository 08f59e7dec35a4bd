"""The queue that a task runs on, which keeps to its worker's share of the machine."""

import functools
import multiprocessing
import sys
from typing import Any

from quernel._native import Device, Queue, default_queue

#: A worker cannot spill what a device keeps for reuse, so that is held to this part of its memory.
_IDLE_SHARE = 32


@functools.cache
def _queue(threads: int, memory: int | None) -> Queue:
    return Queue(Device(threads=threads, cache_limit=memory // _IDLE_SHARE if memory else None))


def _worker() -> Any:
    distributed = sys.modules.get("distributed")
    try:
        return distributed and distributed.get_worker()
    except ValueError:
        return None


def task_queue() -> Queue:
    """A worker's only task gets all of its threads, and one of several gets one."""
    if worker := _worker():
        alone = worker.state.executing_count <= 1
        return _queue(worker.state.nthreads if alone else 1, worker.memory_manager.memory_limit)
    # The multiprocessing scheduler starts a process for each core.
    return _queue(1, None) if multiprocessing.parent_process() else default_queue()
