import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quernel

REAL = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
RULES = ["auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges"]
seeded = settings(max_examples=150, derandomize=True, deadline=None)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def draw(seed, size, dtype):
    return np.random.default_rng(seed).gamma(3, 8, size).clip(0, 120).astype(dtype)


@seeded
@given(
    seed=st.integers(0, 99),
    size=st.integers(0, 3000),
    dtype=st.sampled_from(REAL),
    bins=st.integers(1, 60),
    ends=st.sampled_from([None, (0, 100), (0.1, 70.7), np.float32([0.1, 70.7]), np.array([3, 90])]),
)
def test_histogram_has_the_edges_and_counts_of_numpy(seed, size, dtype, bins, ends):
    a = draw(seed, size, dtype)
    edges = np.histogram_bin_edges(a, bins, ends)
    assert_same([quernel.histogram_bin_edges(a, bins, ends)], [edges])
    assert_same(quernel.histogram(a, bins, ends), np.histogram(a, edges))


@pytest.mark.filterwarnings("ignore:The number of bins estimated")
@seeded
@given(
    seed=st.integers(0, 99),
    size=st.integers(0, 1000),
    dtype=st.sampled_from(["u1", "i4", "i8", "f4", "f8"]),
    rule=st.sampled_from(RULES),
    ends=st.sampled_from([None, (10, 40), (-5, 200)]),
)
def test_rules_choose_as_numpy_does(seed, size, dtype, rule, ends):
    a = draw(seed, size, dtype)
    assert_same(quernel.histogram(a, rule, ends), np.histogram(a, rule, ends))


@seeded
@given(
    seed=st.integers(0, 99),
    dtypes=st.tuples(st.sampled_from(REAL), st.sampled_from(REAL)),
    bins=st.sampled_from([7, (3, 20), [0, 5, 50], ([0, 9, 30.5], 4), np.array([2, 5])]),
    ends=st.sampled_from([None, [(0, 50), (0.1, 30)], [None, (5, 6)]]),
)
def test_histogram2d_is_numpys(seed, dtypes, bins, ends):
    x, y = draw(seed, 500, dtypes[0]), draw(seed + 1, 500, dtypes[1])
    assert_same(quernel.histogram2d(x, y, bins, ends), np.histogram2d(x, y, bins, ends))


def test_any_layout_and_byte_order():
    a = draw(0, (40, 30, 6), "f8")
    weights = draw(1, a.shape, "f8")
    for view in (np.transpose, lambda x: x[::-1, ::3, 1:], lambda x: x.astype(">f8")):
        found = quernel.histogram(view(a), weights=view(weights), density=True)
        expected = np.histogram(view(a), weights=view(weights), density=True)
        assert_allclose(found[0], expected[0], rtol=1e-13)
        assert_array_equal(quernel.digitize(view(a), [5, 20]), np.digitize(view(a), [5, 20]))


def test_dense_bincount():
    x = [[1, 1, 9], [0, 2, 2]]
    weights = np.float32([[1, 2, 3], [4, 5, 6]])
    assert_same([quernel.dense_bincount(x, 3)], [np.array([[0, 2, 0], [1, 0, 2]])])
    assert_same([quernel.dense_bincount(x, 3, weights)], [np.float32([[0, 3, 0], [4, 0, 11]])])
    assert_same([quernel.dense_bincount(x[0], 3, weights[0], True)], [np.array([0, 1, 0])])
    assert_same([quernel.dense_bincount(x[0], 2, weights=[])], [np.array([0, 2])])
    assert_same([quernel.dense_bincount([], 2)], [np.array([0, 0])])


def test_arrays_give_arrays():
    a = draw(0, 100, "i4")
    results = [quernel.bincount(quernel.asarray(a)), *quernel.histogram(quernel.asarray(a), "fd")]
    assert all(isinstance(result, quernel.Array) for result in results)
    assert_same(map(np.asarray, results), [np.bincount(a), *np.histogram(a, "fd")])


def test_accumulator_merges_pickled_pieces():
    a, weights = draw(0, 900, "f4"), draw(1, 900, "f8")
    plain, weighted = quernel.Histogram(8, (0, 64)), quernel.Histogram(np.arange(0, 65, 8))
    for piece in np.split(np.arange(900), 3):
        plain.merge(pickle.loads(pickle.dumps(quernel.Histogram(8, (0, 64)).update(a[piece]))))
        weighted.update(a[piece], weights[piece])
    assert_same([plain.counts(), plain.edges], np.histogram(a.astype("f8"), 8, (0, 64)))
    assert_allclose(plain.density(), np.histogram(a, 8, (0, 64), density=True)[0], rtol=1e-14)
    assert_allclose(weighted.counts(), np.histogram(a, 8, (0, 64), weights=weights)[0], rtol=1e-13)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: quernel.dense_bincount([[1, -2]], 4), ValueError, "x: .*negative"),
        (lambda: quernel.dense_bincount([1], -1), ValueError, "size: "),
        (lambda: quernel.bincount([1, 2, 3], [1, 2]), ValueError, "weights: "),
        (lambda: quernel.bincount([2**63 - 2]), ValueError, "x: .*limit"),
        (lambda: quernel.histogram([1], range=(0, 1, 2)), ValueError, "range: "),
        (lambda: quernel.histogram([1], range=3), ValueError, "range: "),
        (lambda: quernel.histogram([1j]), TypeError, "a: "),
        (lambda: quernel.histogram2d([1], [1], range=[(0, 1)]), ValueError, "range: "),
        (lambda: quernel.Histogram([0, 1]).update([1], [1j]), TypeError, "weights: "),
        (lambda: quernel.Histogram([0, 1]).merge([1]), TypeError, "other: "),
        (lambda: quernel.Histogram(5), ValueError, "bins: "),
        (lambda: quernel.Histogram([0, 1]).merge(quernel.Histogram([0, 2])), ValueError, "other: "),
    ],
)
def test_bad_arguments_are_named(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_an_update_is_queued_behind_its_dependencies(gate):
    queue, total = quernel.Queue(), quernel.Histogram([0, 1, 2])
    total.update(quernel.asarray([0.5, 1.5, 2.0]), queue=queue, depends=gate.event)
    counts = total.counts()
    assert counts.queue == queue and not counts.event.done()
    gate.open()
    assert np.asarray(counts).tolist() == [1, 2]


def test_a_density_whose_total_weight_overflows():
    assert quernel.histogram([0, 1], 2, weights=[1e308] * 2, density=True)[0].tolist() == [1, 1]


def test_a_histogram_survives_weights_that_overflow():
    total, piece = quernel.Histogram([0, 1]), quernel.asarray([0.5])
    total.update(piece, quernel.asarray([2**62]))
    with pytest.raises(OverflowError):
        total.update(piece, quernel.asarray([2**62]))
    assert np.asarray(total.counts()).tolist() == [2**62]
