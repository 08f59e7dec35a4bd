"""The one graph that every function builds: a state for each block, a tree of merges, a finish."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import dask.config
import numpy as np
import numpy.typing as npt
from dask.array.core import handle_out
from dask.base import is_dask_collection, tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import funcname, parse_bytes

from quernel._convert import as_numpy, is_scipy_sparse
from quernel.dask._workers import task_queue

#: The lengths of the chunks along one axis, which are NaN if they are unknown.
Lengths: TypeAlias = tuple[float, ...]
Block: TypeAlias = npt.NDArray[Any]
#: What a task runs. Each is also given `queue=`.
Step: TypeAlias = Callable[..., Any]

FAN_IN = 8


def as_dask(name: str, obj: Any) -> Any:
    """`obj` as a Dask array. None stays None."""
    if obj is None:
        return None
    if is_scipy_sparse(obj):
        return da.from_array(obj.tocsr(), chunks=-1, asarray=False, fancy=False)
    return da.asarray(obj if is_dask_collection(obj) else as_numpy(obj, name))


def sample(array: Any) -> Any:
    """At most one element, on which the plain function checks arguments and finds result types."""
    if array is None:
        return None
    return np.ones([int(length != 0) for length in array.shape], array.dtype)


def _unknown(name: str, axis: int) -> ValueError:
    return ValueError(
        f"{name}: the chunk sizes along axis {axis} are needed; call .compute_chunk_sizes()"
    )


def split(array: Any, axes: Sequence[int], cost: float) -> Any:
    """Cuts chunks along `axes` to Dask's chunk size, at `cost` bytes for each place on them."""
    room = parse_bytes(dask.config.get("array.chunk-size"))
    for axis in axes:
        excess = cost * math.prod(max(array.chunks[each]) for each in axes) / room
        if excess > 1:
            step = max(1, int(max(array.chunks[axis]) / excess))
            cuts = [min(step, n - at) for n in array.chunks[axis] for at in range(0, n, step)]
            array = array.rechunk({axis: tuple(cuts)})
    return array


def whole(name: str, array: Any, axis: int) -> Any:
    """The matrix `array` with one chunk along `axis`."""
    if math.isnan(array.shape[axis]):
        raise _unknown(name, axis)
    if array.numblocks[axis] == 1:
        return array
    return split(array, [1 - axis], array.shape[axis] * array.itemsize).rechunk({axis: -1})


def aligned(name: str, array: Any, chunks: Sequence[Lengths], *, broadcast: bool = False) -> Any:
    """`array` in these chunks. With `broadcast`, an axis of length 1 fits any."""
    if array is None:
        return None
    shape = tuple(map(sum, chunks))
    misfit = ValueError(f"{name}: has shape {array.shape}, which does not fit {shape}")
    if array.ndim != len(chunks):
        raise misfit
    cuts: dict[int, Lengths] = {}
    for axis, (given, wanted) in enumerate(zip(array.shape, shape, strict=True)):
        if broadcast and given == 1:
            cuts[axis] = (1,)
        elif given == wanted:
            cuts[axis] = chunks[axis]
        elif not math.isnan(given + wanted):
            raise misfit
        elif array.numblocks[axis] != len(chunks[axis]):
            raise _unknown(name, axis)
    return array.rechunk(cuts) if cuts else array


def delivered(result: da.Array, out: object) -> da.Array:
    """`result`, or else `out` made to stand for it, as Dask's own functions do."""
    if out is None:
        return result
    if not isinstance(out, da.Array):
        raise TypeError(f"out: expected a Dask array, got {type(out).__name__}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind" if out.dtype.kind in "fc" else "safe"):
        raise TypeError(f"out: cannot cast the {result.dtype} result to {out.dtype}")
    if out.shape != result.shape:
        raise ValueError(f"out: its shape is {out.shape}, and the result's is {result.shape}")
    handle_out(out, result.astype(out.dtype))
    return out


def _run(step: Step, *arguments: Any) -> Any:
    return step(*arguments, queue=task_queue())


def _run_named(step: Step, names: Sequence[str], *blocks: Any) -> Any:
    return step(**dict(zip(names, blocks, strict=True)), queue=task_queue())


def _unchanged(state: Any, *, queue: object) -> Any:
    return state


def _label(step: Step) -> str:
    return f"quernel-{funcname(step).strip('_')}"


def _layer(
    step: Step, sources: Sequence[Any], inputs: Iterable[Iterable[Any]], chunks: Any, dtype: Any
) -> Any:
    """The array whose blocks, in row-major order, are `step` of each list of keys in `inputs`."""
    name = f"{_label(step)}-{tokenize(step, sources, chunks)}"
    keys = [(name, *place) for place in np.ndindex(*map(len, chunks))]
    tasks: dict[Any, Task] = {
        key: Task(key, _run, step, *map(TaskRef, needed))
        for key, needed in zip(keys, inputs, strict=True)
    }
    graph = HighLevelGraph.from_collections(name, tasks, sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


@dataclasses.dataclass(frozen=True)
class States:
    """A grid of partial results, with a label for each axis.

    A lost worker's tasks run again, so no step may change its arguments.
    """

    grid: Any
    labels: tuple[Hashable, ...]

    @staticmethod
    def of(step: Step, **arguments: tuple[Any, Iterable[Hashable]]) -> States:
        """Runs `step` on the blocks of arrays that have a label for each axis, as `einsum`'s do.

        Axes with one label have the same chunks. What is not a Dask array goes whole to each step.
        """
        arrays, fixed = {}, {}
        for name, (value, labels) in arguments.items():
            if isinstance(value, da.Array):
                arrays[name] = (value, tuple(labels))
            else:
                fixed[name] = value
        labels = tuple(dict.fromkeys(label for _, own in arrays.values() for label in own))
        grid = da.blockwise(
            functools.partial(_run_named, functools.partial(step, **fixed), list(arrays)),
            tuple(range(len(labels))),
            *(
                part
                for array, own in arrays.values()
                for part in (array, tuple(map(labels.index, own)))
            ),
            align_arrays=False,
            token=_label(step),
            meta=np.empty((0,) * len(labels), object),
        )
        return States(grid, labels)

    def merged(self, step: Step, labels: Iterable[Hashable] | None = None) -> States:
        """One state along `labels`, or along all. `step` takes neighbouring states in order."""
        grid = self.grid
        for axis in map(self.labels.index, self.labels if labels is None else labels):
            while (count := grid.numblocks[axis]) > 1:
                counts = list(grid.numblocks)
                counts[axis] = math.ceil(count / FAN_IN)
                inputs = [
                    [
                        (grid.name, *place[:axis], member, *place[axis + 1 :])
                        for member in range(count)[place[axis] * FAN_IN :][:FAN_IN]
                    ]
                    for place in np.ndindex(*counts)
                ]
                grid = _layer(step, [grid], inputs, tuple((1,) * n for n in counts), object)
        return States(grid, self.labels)

    def finished(
        self, chunks: Sequence[Lengths], dtype: Any, step: Step = _unchanged, *others: Any
    ) -> Any:
        """The array of `step` of each state. `step` also gets `others`, each of one block."""
        shared = [(other.name, *(0,) * other.ndim) for other in others]
        inputs = ([(self.grid.name, *place), *shared] for place in np.ndindex(self.grid.numblocks))
        return _layer(step, [self.grid, *others], inputs, tuple(chunks), dtype)
