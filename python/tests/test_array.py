"""quernel.Array against NumPy: making, viewing, converting and printing."""

import copy
import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import quernel as q

DTYPES = [np.dtype(code) for code in "?bBhHiIqQefdFD"]
shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)
arrays = hnp.arrays(st.sampled_from(DTYPES), shapes)


def same(got, expected):
    assert isinstance(got, q.Array)
    assert_array_equal(q.asnumpy(got), np.asarray(expected), strict=True)


@given(arrays, st.sampled_from(["host", "shared", "device"]), st.data())
def test_basic_indexing_reads_and_writes_as_numpy_does(expected, usm_type, data):
    array = q.array(expected, usm_type=usm_type)
    key = data.draw(hnp.basic_indices(expected.shape, allow_newaxis=True))
    same(array[key], expected[key])
    same(array[key].T.ravel(), expected[key].T.ravel())
    shape = data.draw(st.sampled_from([np.shape(expected[key]), np.shape(expected[key])[-1:], ()]))
    value = data.draw(hnp.arrays(expected.dtype, shape))
    array[key] = expected[key] = value
    same(array, expected)
    assert array.usm_type == usm_type


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_every_conversion_agrees_with_numpy():
    for source, target in itertools.product(DTYPES, DTYPES):
        values = np.array([0, 1, 2.75, 100, 127] * 20).astype(source)
        same(q.asarray(values)[::-3].astype(target), values[::-3].astype(target))
        same(q.asarray(values, target), values.astype(target))


@given(st.integers(-50, 50), st.integers(-50, 50), st.sampled_from([1, 3, -2, 0.25, -0.5, 2.5]))
def test_arange(start, stop, step):
    same(q.arange(start, stop, step), np.arange(start, stop, step))
    same(q.arange(start, stop, step, q.int32), np.arange(start, stop, step, np.int32))


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.integers(0, 40), st.booleans())
def test_linspace(start, stop, num, endpoint):
    expected = np.linspace(start, stop, num, endpoint)
    assert_allclose(q.linspace(start, stop, num, endpoint), expected, rtol=0, atol=1e-300)


def test_filled_arrays():
    same(q.zeros((2, 3)), np.zeros((2, 3)))
    same(q.ones(4, q.int8), np.ones(4, np.int8))
    same(q.full((2, 2), [1, 2]), np.full((2, 2), [1, 2]))
    same(q.full((), True), np.full((), True))
    same(q.full_like(q.zeros(3, q.float32), 2), np.full(3, 2, np.float32))
    queue = q.Queue()
    like = q.zeros_like(q.ones(3, queue=queue, usm_type="device"))
    assert (like.queue, like.usm_type, like.tolist()) == (queue, "device", [0, 0, 0])


def test_shapes_and_attributes():
    expected = np.arange(24.0).reshape(2, 3, 4)
    array = q.arange(24.0).reshape(2, -1, 4)
    same(array.transpose(1, 0, 2), expected.transpose(1, 0, 2))
    same(q.transpose(array, (2, 0, 1)), expected.transpose(2, 0, 1))
    same(q.broadcast_to(array[0, 0], (2, 4)), np.broadcast_to(expected[0, 0], (2, 4)))
    same(array[-(10**30) : 10**30, np.int8(1)], expected[:, 1])
    for name in ["shape", "strides", "ndim", "size", "itemsize", "nbytes", "dtype"]:
        assert getattr(array.T, name) == getattr(expected.T, name)
    assert [row.tolist() for row in array[0]] == expected[0].tolist()


def test_one_element_is_a_number():
    three = q.asarray(3)
    assert (int(three), float(three), complex(three), operator.index(three)) == (3, 3.0, 3, 3)
    assert f"{q.asarray(0.125):.2f}" == "0.12"
    assert not q.zeros(1, usm_type="device")
    with pytest.raises(ValueError, match="ambiguous"):
        bool(q.zeros(2))
    with pytest.raises(TypeError):
        float(q.zeros(2))


def test_printing():
    array = q.asarray([[1, 2], [3, 4]], q.int8, usm_type="device")
    assert repr(array) == "Array([[1, 2],\n       [3, 4]], dtype=int8)"
    assert str(array) == "[[1 2]\n [3 4]]"


def test_copies_share_nothing():
    array = q.zeros(3)
    for twin in [array.copy(), copy.copy(array), copy.deepcopy(array), array.flatten()]:
        twin[:] = 1
    q.asnumpy(array)[:] = 1
    same(array, np.zeros(3))


@pytest.mark.parametrize(
    ("act", "raised", "message"),
    [
        (lambda a: a[2], IndexError, "out of bounds"),
        (lambda a: a[10**30], IndexError, "out of bounds"),
        (lambda a: a[0, 0, 0], IndexError, "too many"),
        (lambda a: a[::0], ValueError, "step"),
        (lambda a: a.reshape(4), ValueError, "reshape"),
        (lambda a: a.transpose(0, 2), np.exceptions.AxisError, "axes"),
        (lambda a: a.astype(str), TypeError, "dtype"),
        (lambda a: a.__setitem__(0, [1, 2]), ValueError, "broadcast"),
        (lambda a: a.__setitem__(0, 300), OverflowError, "value"),
        (lambda a: q.broadcast_to(a, (2, 2, 3)).__setitem__(..., 1), ValueError, "read-only"),
        (lambda a: q.zeros(-1), ValueError, "shape"),
        (lambda a: q.zeros(2**55), MemoryError, "allocate"),
        (lambda a: q.zeros(1, usm_type="disk"), ValueError, "disk"),
        (lambda a: q.asarray([1], copy=False), ValueError, "copy"),
        (lambda a: q.asarray(a, q.float32, copy=False), ValueError, "copy"),
        (lambda a: q.Array([1]), TypeError, "asarray"),
    ],
)
def test_mistakes_raise_what_numpy_would(act, raised, message):
    with pytest.raises(raised, match=message):
        act(q.zeros((2, 3), q.uint8))


def test_one_indexed_element_is_a_value():
    array = q.arange(3.0)
    array[0], array[1] = array[1], array[0]
    first = array[0]
    first += 10
    array[2, ...] += 10
    assert array.tolist() == [1, 0, 12]
    assert 12 in array.reshape(1, 3)
    assert round(array.mean(), 2) == 4.33


def test_numpy_operators_and_ufuncs_take_arrays():
    total = before = np.ones(3, np.float32)
    total += q.arange(3.0)
    assert total is before
    assert total.tolist() == [1, 2, 3]
    same(total * q.arange(3.0), total * np.arange(3.0))
    same(np.abs(-q.arange(3.0)), np.arange(3.0))
    array = q.zeros(3)
    np.cos(array, out=array)
    np.add.at(array, [0, 0], 1)
    assert (array.tolist(), np.add.reduce(array)) == ([3, 1, 1], 5)
