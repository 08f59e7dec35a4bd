import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import quernel

NAMES = ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax"]
NAMES += [f"nan{name}" for name in NAMES] + ["average", "count_nonzero", "all", "any", "ptp"]
TABLE = np.arange(24.0).reshape(2, 3, 4) ** 2 % 11


@pytest.mark.parametrize("name", NAMES)
def test_signatures_begin_with_numpys(name):
    def described(function):
        return [(each.name, each.kind) for each in inspect.signature(function).parameters.values()]

    theirs = described(getattr(np, name))
    assert described(getattr(quernel, name))[: len(theirs)] == theirs


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data(), dtype=st.sampled_from(["u1", ">i8", "f4", "f8"]), keepdims=st.booleans())
def test_easy_values_agree_with_numpy(name, data, dtype, keepdims):
    shapes = arrays.array_shapes(max_dims=4, max_side=6)
    a = data.draw(arrays.arrays(dtype, shapes, elements=st.integers(0, 9))).T[::-1]
    axis = data.draw(st.none() | st.integers(-a.ndim, a.ndim - 1))
    got, want = (getattr(lib, name)(a, axis=axis, keepdims=keepdims) for lib in (quernel, np))
    np.testing.assert_allclose(got, want, rtol=1e-5, strict=True)
    assert type(got) is type(want)


@pytest.mark.parametrize("name", NAMES)
def test_an_array_gives_an_array(name):
    result = getattr(quernel, name)(quernel.array(TABLE), axis=1)
    assert isinstance(result, quernel.Array)
    np.testing.assert_allclose(result.asnumpy(), getattr(np, name)(TABLE, axis=1))


@pytest.mark.parametrize("convert", [np.asarray, quernel.array])
@pytest.mark.parametrize("weights", [None, TABLE + 1, np.arange(1, 9).reshape(4, 2)])
def test_average_returns_the_weights_sum(convert, weights):
    got = quernel.average(convert(TABLE), (2, 0), weights, returned=True)
    for ours, theirs in zip(got, np.average(TABLE, (2, 0), weights, returned=True), strict=True):
        assert type(ours) is type(convert(TABLE))
        np.testing.assert_allclose(np.asarray(ours), theirs, strict=True)


def test_weights_are_frequencies():
    repeats = [3, 0, 2]
    want = np.std(np.repeat(TABLE, repeats, axis=1), axis=1, ddof=1)
    np.testing.assert_allclose(quernel.std(TABLE, axis=1, ddof=1, weights=repeats), want)


def test_describe_names_its_results():
    found = quernel.describe(np.int8([[1, -7], [5, 9]]), axis=0, ddof=1)
    assert [each.dtype for each in found] == ["i8", "f8", "f8", "i1", "i1"]
    assert [each.tolist() for each in found] == [[2, 2], [3, 1], [8, 128], [1, -7], [5, 9]]
    assert found.var.tolist() == [8, 128]


def test_errors_have_numpys_types():
    with pytest.raises(np.exceptions.AxisError):
        quernel.mean(TABLE, axis=3)
    with pytest.raises(ZeroDivisionError, match="weights"):
        quernel.average([1, 2], weights=[1, -1])
    with pytest.raises(OverflowError, match="sum"):
        quernel.sum([2**62, 2**62])
    with pytest.raises(ValueError, match="zero-size"):
        quernel.max([])


@pytest.mark.parametrize("convert", [np.asarray, quernel.array])
def test_moments_merge_across_pickling(convert):
    rows = 1e9 + np.tile([0.0, 1, 2, 3], 250)[:, None] * [1, 2]
    parts = [quernel.Moments(axis=0).update(convert(part)) for part in np.split(rows, [1, 1, 400])]
    whole = quernel.Moments(axis=0)
    for part in parts:
        whole.merge(pickle.loads(pickle.dumps(part)))
    with pytest.raises(ValueError, match="weights"):
        whole.update(convert(rows[:2]), weights=[1, -1])
    assert whole.count().tolist() == [1000, 1000]
    np.testing.assert_allclose(np.asarray(whole.var()), [1.25, 5], rtol=1e-13)


def test_moments_of_nothing():
    assert quernel.Moments().count() == 0
    assert np.isnan(quernel.Moments().mean())


def test_out_gives_the_result_its_type_and_nothing_wraps_into_it():
    assert quernel.sum(np.ones(70_000, np.float16), out=np.zeros(())) == 70_000
    assert quernel.sum(np.float32([2**24, 1]), out=np.zeros(())) == 2**24 + 1
    assert quernel.sum([2**62] * 2, out=np.zeros(())) == 2.0**63
    assert quernel.sum([1, 2], out=np.zeros((), np.uint8)) == 3
    with pytest.raises(OverflowError):
        quernel.sum([2**31, 5], out=np.zeros((), np.int32))
    with pytest.raises(TypeError, match="out"):
        quernel.correlate([300], [200], out=np.zeros(1, np.int16))


@pytest.mark.parametrize(
    ("name", "values", "dtype", "raised"),
    [
        ("sum", [1e300, -1e300], np.int64, OverflowError),
        ("sum", [np.nan, 1], np.int64, ValueError),
        ("mean", [300, 300], np.int8, OverflowError),
        ("var", [0, 1000], np.int8, OverflowError),
    ],
)
def test_an_integer_dtype_refuses_what_it_cannot_hold(name, values, dtype, raised):
    with pytest.raises(raised, match="dtype"):
        getattr(quernel, name)(values, dtype=dtype)
    assert quernel.nansum([np.nan, 1.5, 2.5], dtype=dtype) == 3


@pytest.mark.parametrize("centre", [1_700_000_000_000_000_001, -(2**63) + 3, 2**64 - 3])
def test_a_given_integer_mean_keeps_every_digit(centre):
    assert quernel.var([centre - 1, centre + 1], mean=centre) == 1
