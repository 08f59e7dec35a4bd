"""The Python package on a GPU. These tests need a build with the feature `gpu`."""

import asyncio
import os
import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import quernel


@pytest.fixture(scope="module")
def gpu():
    chosen = os.environ.get("QUERNEL_TEST_GPU")
    for name in [chosen] if chosen else ["gpu", "software"]:
        try:
            return quernel.Queue(name)
        except KeyError as error:
            missing = str(error)
    assert os.environ.get("QUERNEL_REQUIRE_GPU") != "1", missing
    pytest.skip(missing)


TABLE = np.random.default_rng(0).random((60, 5), dtype=np.float32)

PROGRAMS = {
    "arithmetic": lambda x: quernel.sqrt(quernel.add(x, 1.5)),
    "var": lambda x: quernel.var(x, axis=0, ddof=1),
    "median": lambda x: quernel.median(x, axis=1),
    "cov": lambda x: quernel.cov(x, rowvar=False),
    "correlate": lambda x: quernel.correlate(x[:, 0], x[:7, 1], "full"),
    "bincount": lambda x: quernel.bincount((x[:, 2] * 9).astype(np.int32)),
    "cdist": lambda x: quernel.cdist(x[::2], x, "cityblock"),
    "knn": lambda x: quernel.knn(x[:9], x, 4)[1],
    "kde": lambda x: quernel.kde(None, x, 0.3, log=True),
}


@pytest.mark.parametrize("usm_type", ["host", "shared", "device"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_changes_only_its_queue(gpu, name, usm_type):
    expected = PROGRAMS[name](TABLE)
    result = PROGRAMS[name](quernel.asarray(TABLE, queue=gpu, usm_type=usm_type))
    assert (result.device, result.usm_type, result.dtype) == (gpu.device, usm_type, expected.dtype)
    assert_allclose(result.asnumpy(), expected, rtol=1e-5, atol=1e-6)


def test_numpy_in_gives_numpy_out(gpu):
    out = np.zeros((5, 2), np.float32)
    assert quernel.max(TABLE[::-1], axis=0, out=out[:, 1], queue=gpu).base is out
    assert_array_equal(out, np.c_[np.zeros(5), TABLE.max(axis=0)])
    assert quernel.max(TABLE, queue=gpu) == TABLE.max()


def test_arrays_move_only_when_asked(gpu):
    there = quernel.asarray(quernel.asarray(TABLE).T, np.float64, queue=gpu, usm_type="device")
    assert (there.device.backend, there.dtype) == ("gpu", np.float64)
    back = quernel.asarray(there, queue="cpu")
    for copy in [back, pickle.loads(pickle.dumps(there))]:
        assert_array_equal(copy.asnumpy(), TABLE.T)
    with pytest.raises(ValueError, match="different device"):
        there + back
    with pytest.raises(ValueError, match="different device"):
        quernel.asarray(there, queue="cpu", copy=False)


def test_a_numpy_view_and_the_gpu_see_each_others_writes(gpu):
    x = quernel.ones(5, np.float32, queue=gpu)
    view = np.asarray(x)
    view[0] = 7
    x += 1
    assert view.tolist() == [8, 2, 2, 2, 2]
    view[1] = 0
    del view
    assert quernel.sum(x).item() == 14
    x += 1
    np.asarray(x)[2] = 0
    assert quernel.add(x, 0).tolist() == [9, 1, 0, 3, 3]


def test_sparse_matrices_move_both_ways(gpu):
    rows = scipy.sparse.random_array((9, 30), density=0.2, format="csr", dtype=np.float32, rng=0)
    there = quernel.Matrix(rows, queue=gpu, usm_type="device")
    assert there.row_columns(3) == rows[[3]].indices.tolist()
    assert_array_equal(there.asnumpy(), rows.toarray())
    assert_array_equal(quernel.Matrix(there, queue="cpu").asnumpy(), rows.toarray())
    assert_allclose(quernel.cdist(there, there).asnumpy(), quernel.cdist(rows, rows), rtol=1e-5)


def test_events_cross_devices(gpu, gate):
    total = quernel.sum(quernel.asarray(TABLE, queue=gpu), depends=[gate.event])
    here = quernel.asarray(total, queue="cpu") + 1
    assert here.event.status == "waiting"

    async def result():
        gate.open()
        return (await here).item()

    assert asyncio.run(result()) == pytest.approx(TABLE.sum() + 1)


def test_what_a_gpu_lacks_is_an_error(gpu):
    with pytest.raises(TypeError, match="mean has no entry for complex128 on gpu"):
        quernel.mean(np.ones(3, complex), queue=gpu)
    with pytest.raises(ValueError, match="no other arguments"):
        quernel.Device(gpu.device.interface, threads=2)
