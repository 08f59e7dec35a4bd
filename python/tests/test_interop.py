"""Data as users hold it, in and out."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import quernel as q

TABLE = np.arange(12.0).reshape(3, 4)


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "hold",
    [
        np.asfortranarray,
        misaligned,
        field,
        np.matrix,
        memoryview,
        OnlyDLPack,
        pd.DataFrame,
        lambda a: a.astype(">f8"),
        lambda a: a.tolist(),
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    ],
)
def test_any_container_and_layout_gives_the_same_result(hold):
    assert_array_equal(q.mean(hold(TABLE), axis=0), TABLE.mean(axis=0), strict=True)
    assert_array_equal(q.asarray(hold(TABLE)), TABLE)


def test_pandas_columns():
    assert q.mean(pd.Series([1, 2, 6])) == 3
    assert q.mean(pd.Series([1, 2, 6], dtype="Int64")) == 3
    assert np.isnan(q.mean(pd.Series([1, None], dtype="Float64")))
    mixed = pd.DataFrame({"a": [1, 2], "b": [True, False]})
    for table in [mixed, mixed.convert_dtypes()]:
        assert q.mean(table, axis=0).tolist() == [1.5, 0.5]


MASKED = np.ma.array([1.0, 100.0], mask=[False, True])


@pytest.mark.parametrize("masked", [MASKED, [MASKED, MASKED], [[1.0, np.ma.masked]]])
def test_a_mask_is_never_dropped(masked):
    for use in [q.mean, q.asarray, lambda a: q.zeros(2) + a]:
        with pytest.raises(TypeError, match="masked"):
            use(masked)


@pytest.mark.parametrize("bad", [["a"], [None], np.ones(2, np.longdouble), np.zeros(2, "M8[s]")])
def test_other_element_types_are_named(bad):
    with pytest.raises(TypeError, match="a: its elements are"):
        q.mean(bad)


@pytest.mark.parametrize(
    "export", [np.asarray, np.from_dlpack, lambda a: np.asarray(memoryview(a))]
)
def test_an_export_waits_shares_and_keeps_its_memory(export):
    array = q.arange(300_000.0).reshape(-1, 3)[::-2, 1:]
    view = export(array)
    assert_array_equal(view, np.arange(300_000.0).reshape(-1, 3)[::-2, 1:])
    array[0, 0] = -1
    assert view[0, 0] == -1
    del array
    gc.collect()
    q.zeros(300_000).wait()
    assert view[-1].tolist() == [4, 5]


def test_borrowed_memory_is_shared_kept_alive_and_then_released():
    source = np.zeros(5)
    alive, array = weakref.ref(source), q.asarray(source)
    array[1:] = 2
    assert source.tolist() == [0, 2, 2, 2, 2]
    del source
    assert alive() is not None
    assert float(q.mean(array)) == 1.6
    del array
    q.default_queue().wait()
    assert alive() is None


def test_read_only_memory_stays_so():
    source = np.zeros(3)
    source.flags.writeable = False
    array = q.asarray(source)
    assert not array.writeable
    assert not np.asarray(array).flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        array[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        q.mean(TABLE, axis=1, out=source)


def test_calls_block_only_while_memory_is_visible_outside(gate):
    array = q.arange(2_000_000.0)
    view = np.asarray(array[:1])
    assert q.mean(array).event.done()
    assert q.mean(q.asarray(np.ones(2_000_000))).event.done()
    del view
    later = q.mean(array, depends=[gate.event])
    assert not q.add(array[:2], [1, 2], depends=[gate.event]).event.done()
    assert later.event.status == "waiting"
    gate.open()
    assert float(later) == 999_999.5


def test_overlap_is_found_by_address():
    memory = np.arange(200_001.0)
    q.registry.call("astype", memory[:-1], out=memory[1:])
    assert_array_equal(memory[1:], np.arange(200_000.0))
    array = q.arange(200_000.0)
    array[:] = np.asarray(array)[::-1]
    assert_array_equal(array, np.arange(200_000.0)[::-1])


def test_out_is_returned_and_may_be_strided():
    out = np.zeros((4, 2), np.float32)[:, 1]
    assert q.mean(TABLE, axis=0, out=out) is out
    assert out.tolist() == [4, 5, 6, 7]
    with pytest.raises(ValueError, match="out: its shape"):
        q.mean(TABLE, axis=1, out=out)
    with pytest.raises(TypeError, match="out: expected"):
        q.mean(TABLE, axis=0, out=[0] * 4)


def test_device_memory_is_only_ever_copied_out():
    array = q.ones(3, usm_type="device")
    assert np.asarray(array).tolist() == np.from_dlpack(array, copy=True).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="device memory"):
        np.asarray(array, copy=False)
    with pytest.raises(BufferError):
        np.from_dlpack(array)


def test_large_numpy_results_own_writable_memory():
    first, second = q.copy(np.ones(1_000_000)), q.copy(np.zeros(1_000_000))
    first[:10] = 5
    assert (first.sum(), second.sum()) == (1_000_040, 0)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_pickling(protocol):
    array = q.asarray(TABLE, q.float16, usm_type="device").T
    back = pickle.loads(pickle.dumps(array, protocol))
    assert (back.usm_type, back.dtype, back.tolist()) == ("device", np.float16, TABLE.T.tolist())
    assert pickle.loads(pickle.dumps(q.mean, protocol)) is q.mean


def test_a_format_1_pickle_opens():
    stored = b"cquernel._array\n_unpickle\n(I1\ncnumpy\narray\n((I1\nI2\nlVint8\ntRVhost\ntR."
    back = pickle.loads(stored)
    assert (back.usm_type, back.dtype, back.tolist()) == ("host", np.int8, [1, 2])
    with pytest.raises(ValueError, match="newer quernel"):
        pickle.loads(stored.replace(b"(I1\nc", b"(I99\nc"))
