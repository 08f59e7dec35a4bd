"""Indexing by arrays, and item assignment, against NumPy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import quernel


@st.composite
def keyed(draw):
    """An array in either order, and a key of every kind of item with at least one array in it."""
    shape = draw(hnp.array_shapes(min_dims=1, max_dims=4, min_side=1, max_side=4))
    x = np.arange(np.prod(shape), dtype=draw(st.sampled_from(["u1", "f4", "i8", "c16"])))
    x = x.reshape(shape, order=draw(st.sampled_from("CF")))
    key, axis = [], 0
    while axis < len(shape) and draw(st.integers(0, 9)):
        size = shape[axis]
        place = st.integers(-size, size - 1)
        width = draw(st.integers(0, len(shape) - axis))
        item, used = draw(
            st.one_of(
                st.tuples(hnp.arrays(bool, shape[axis : axis + width]), st.just(width)),
                st.tuples(
                    hnp.arrays("i2", st.sampled_from([(), (1,), (2,), (3, 1)]), elements=place),
                    st.just(1),
                ),
                st.tuples(place | st.slices(size) | st.lists(place, max_size=2), st.just(1)),
                st.tuples(st.sampled_from([None, True]), st.just(0)),
                st.tuples(st.just(...), st.just(width)),
            )
        )
        key.append(item)
        axis += used
    assume(any(isinstance(item, np.ndarray | list | bool) for item in key))
    return x, tuple(key)


def tracked(key):
    return tuple(quernel.array(item) if isinstance(item, np.ndarray) else item for item in key)


@settings(max_examples=600)
@given(keyed(), st.booleans(), st.integers(0, 5))
def test_any_key_reads_and_writes_what_numpy_does(case, on_queue, dropped):
    x, key = case
    array, own_key = quernel.asarray(x.copy(order="K")), tracked(key) if on_queue else key
    try:
        expected = np.asarray(x[key])
    except IndexError:
        return
    assert_array_equal(np.asarray(array[own_key]), expected, strict=True)
    shape = expected.shape[dropped:]
    value = 100 + np.arange(np.prod(shape, dtype=int)).reshape(shape)
    x[key] = value
    array[own_key] = value
    assert_array_equal(np.asarray(array), x)


@given(
    hnp.arrays("f8", hnp.array_shapes(max_dims=3)),
    hnp.arrays(
        "i8", hnp.array_shapes(min_dims=0, max_dims=2, min_side=0), elements=st.integers(-9, 9)
    ),
    st.sampled_from([None, 0, -1]),
    st.sampled_from(["wrap", "clip"]),
)
def test_take(x, indices, axis, mode):
    expected = np.take(x, indices, axis, mode=mode)
    assert_array_equal(quernel.take(x, indices, axis, mode=mode), expected, strict=True)


@given(hnp.arrays(st.sampled_from(["?", "i2", "f8", "c8"]), hnp.array_shapes(min_side=0)))
def test_nonzero(x):
    for given_as in x, quernel.asarray(x):
        for found, expected in zip(quernel.where(given_as), np.nonzero(x), strict=True):
            assert_array_equal(np.asarray(found), expected, strict=True)
        assert_array_equal(np.asarray(quernel.flatnonzero(given_as)), np.flatnonzero(x))


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ([0, 3], 1, IndexError),
        (([0, 1], [0, 1, 1]), 1, IndexError),
        (([0], [0], [0]), 1, IndexError),
        ([True, False], 1, IndexError),
        (np.array([0.0]), 1, IndexError),
        ("a", 1, IndexError),
        ([0, 1], [1, 2, 3], ValueError),
        ([True, True, True], [[1], [2]], ValueError),
        ([0], 300, OverflowError),
    ],
)
def test_a_refused_assignment_leaves_the_array_as_it_was(key, value, error):
    x = quernel.zeros((3, 2), quernel.uint8)
    with pytest.raises(error):
        x[key] = value
    assert x.tolist() == [[0, 0]] * 3


def test_a_bad_index_is_raised_when_the_result_is_read():
    with pytest.raises(IndexError, match="index 5 is out of bounds for size 3"):
        quernel.arange(3)[quernel.asarray([5])].tolist()
