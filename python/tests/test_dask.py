"""Any chunks give what one machine gives. test_dask_cluster.py has the tests on real workers."""

import dask
import dask.array as da
import dask.callbacks
import dask.sizeof
import numpy as np
import pytest
import scipy.sparse
import scipy.spatial.distance
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quernel
import quernel.dask as qd

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
few = settings(max_examples=12)


@pytest.fixture(autouse=True, scope="module")
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def cut(rng, array, most=(12, 3, 2)):
    """`array` in uneven chunks, some of them empty, and often more than one merge takes."""
    cuts = [
        np.sort(rng.integers(0, length + 1, rng.integers(count)))
        for length, count in zip(array.shape, most, strict=False)
    ]
    chunks = [
        np.diff([0, *at, length]).tolist() for at, length in zip(cuts, array.shape, strict=True)
    ]
    return da.from_array(array, chunks=tuple(map(tuple, chunks)))


def check(lazy, expected, rtol=0.0, atol=0.0):
    actual = lazy.compute()
    assert lazy.dtype == actual.dtype == expected.dtype
    assert actual.shape == expected.shape
    assert all(np.isnan(a) or a == b for a, b in zip(lazy.shape, actual.shape, strict=True))
    if rtol or atol:
        assert_allclose(actual, expected, rtol=rtol, atol=atol)
    else:
        assert_array_equal(actual, expected)


def bound(dtype):
    return {2: 1e-3, 4: 1e-6, 8: 1e-13}[np.finfo(dtype).dtype.itemsize]


def values(rng, shape, dtype):
    """Values that lie far from the origin, where sums of squares cancel."""
    noise = rng.normal(size=shape)
    if dtype == "i8":
        return 2**62 + (noise * 10).astype(dtype)
    if dtype == "c16":
        noise = noise + 1j * rng.normal(size=shape)
    return (noise + {"f2": 10, "f4": 1e4, "u1": 100}.get(dtype, 1e9)).astype(dtype)


@pytest.mark.parametrize("name", ["mean", "var", "std", "min", "max"])
@settings(max_examples=30)
@given(
    rng=seeds,
    dtype=st.sampled_from(["f2", "f4", "f8", "u1", "i8", "c16"]),
    axis=st.sampled_from([None, 0, 1, -1, (2, 0), ()]),
    keepdims=st.booleans(),
    masked=st.booleans(),
)
def test_reductions(name, rng, dtype, axis, keepdims, masked):
    extreme = name in ("min", "max")
    a = values(rng, (23, 4, 3), "f8" if extreme and dtype == "c16" else dtype)
    options = {"axis": axis, "keepdims": keepdims}
    if masked:
        options["where"] = rng.random([(23, 1, 3), (4, 3), a.shape][rng.integers(3)]) < 0.7
        if a.dtype.kind == "f":
            a[~np.broadcast_to(options["where"], a.shape)] = np.nan
        if extreme:
            options["initial"] = 100
    expected = getattr(quernel, name)(a, **options)
    check(
        getattr(qd, name)(cut(rng, a), **options), expected, 0 if extreme else bound(expected.dtype)
    )


@few
@given(rng=seeds, axis=st.sampled_from([0, 1, (1, 0)]), full=st.booleans())
def test_weighted_variances(rng, axis, full):
    a = values(rng, (20, 7), "f8")
    weights = rng.integers(0, 4, a.shape if full else np.take(a.shape, axis)) + 0.0
    weights[0] += 1
    weights[..., 0] += 1
    expected = quernel.var(a, axis, correction=0.5, weights=weights)
    check(qd.var(cut(rng, a), axis, correction=0.5, weights=cut(rng, weights)), expected, 1e-13)


@pytest.mark.parametrize(
    ("name", "data", "right"),
    [
        ("var", 1e9 + np.tile([0.0, 1, 2, 3], 10), 1.25),
        ("var", [2**62, 2**62 + 1], 0.25),
        ("var", [0.1] * 20, 0),
        ("std", [-1e200, 1e200], 1e200),
        ("std", [-1e-200, 1e-200], 1e-200),
        ("std", [3e200 + 4e200j, -3e200 - 4e200j], 5e200),
        ("mean", np.float32([3e38, 3e38]), np.float32(3e38)),
        ("mean", [1.5e308, 1.5e308], 1.5e308),
        ("mean", [np.inf, 1], np.inf),
        ("max", [1, np.nan, 2], np.nan),
    ],
)
def test_hard_cases_with_one_value_in_each_chunk(name, data, right):
    assert_allclose(getattr(qd, name)(da.from_array(data, chunks=1)).compute(), right, rtol=1e-15)


def test_dtype_and_out():
    a = np.arange(12, dtype=np.float32).reshape(6, 2) / 3
    check(qd.var(da.from_array(a, 2), 0, np.float64), quernel.var(a, 0, np.float64), 1e-13)
    out = da.zeros(2)
    assert qd.mean(da.from_array(a, 2), 0, out=out) is out
    check(out, quernel.mean(a, 0, np.float64), 1e-13)
    check(qd.mean(3.0), np.float64(3))
    expected = scipy.spatial.distance.cdist(a, a)
    check(qd.cdist(da.from_array(a, 2), a, out=da.zeros((6, 6))), expected, 1e-12)


def test_no_task_outgrows_the_chunk_size():
    table = np.random.default_rng(0).random((600, 10))
    columns, sizes = da.from_array(table, (-1, 1)), []

    def measure(key, result, *_):
        sizes.append(dask.sizeof.sizeof(result))

    with dask.config.set({"array.chunk-size": 12_000}), dask.callbacks.Callback(posttask=measure):
        check(qd.var(columns, axis=1), table.var(axis=1), 1e-13)
        check(qd.cov(columns, rowvar=False), np.cov(table.T), atol=1e-14)
        check(qd.cov(table[:, 0], columns.T), np.cov(table[:, 0], table.T), atol=1e-14)
        check(qd.knn(table[:2], columns, 1)[1], np.array([[0], [1]]))
    assert 0 < max(sizes) <= 13_000


@few
@given(rng=seeds, rowvar=st.booleans(), dtype=st.sampled_from(["f4", "f8", "i8", "c16"]))
def test_cov(rng, rowvar, dtype):
    m, y = values(rng, (40, 3), dtype), values(rng, (40, 2), "f8")
    weights = {"fweights": rng.integers(0, 3, 40), "aweights": rng.random(40)}
    lazy = [cut(rng, m), cut(rng, y)]
    if rowvar:
        m, y, lazy = m.T, y.T, [each.T for each in lazy]
    scale = quernel.cov(m, rowvar=rowvar).real.max()
    check(qd.cov(lazy[0], rowvar=rowvar), quernel.cov(m, rowvar=rowvar), atol=1e-13 * scale)
    expected = quernel.cov(m, y, rowvar, True, **weights)
    check(qd.cov(*lazy, rowvar, True, **weights), expected, atol=1e-13 * scale)


def test_cov_of_one_variable_has_no_axes():
    a = da.from_array(1e9 + np.tile([0.0, 1, 2, 3], 5), 3)
    check(qd.cov(a, ddof=0, dtype=np.float32), np.float32(1.25))


@settings(max_examples=30)
@given(
    rng=seeds,
    dtype=st.sampled_from(["f4", "f8", "i2"]),
    bins=st.sampled_from([(7, None), (5, (-10, 20)), ([-30, 0, 0, 1.5, 8], None)]),
    weighted=st.sampled_from([None, "f4", "f8", "u1", "c8"]),
    density=st.booleans(),
)
def test_histogram(rng, dtype, bins, weighted, density):
    a = (rng.normal(size=(50, 3)) * 10).astype(dtype)
    weights = weighted and (rng.random(a.shape) * 200).astype(weighted)
    counts, edges = quernel.histogram(a, *bins, density, weights)
    lazy = qd.histogram(cut(rng, a), *bins, density, weighted and cut(rng, weights))
    check(lazy[0], counts, bound(counts.dtype) if counts.dtype.kind in "fc" else 0)
    check(lazy[1], edges)


@few
@given(rng=seeds, minlength=st.sampled_from([0, 5, 100]))
def test_bincount(rng, minlength):
    x, weights = rng.geometric(0.1, 60), rng.random(60)
    check(qd.bincount(cut(rng, x), minlength=minlength), np.bincount(x, minlength=minlength))
    check(qd.bincount(cut(rng, x), weights), np.bincount(x, weights), 1e-13)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("euclidean", {}),
        ("cosine", {}),
        ("minkowski", {"p": 3, "w": [1, 2, 3]}),
        ("seuclidean", {}),
        ("mahalanobis", {}),
    ],
)
@settings(max_examples=4)
@given(rng=seeds)
def test_cdist_takes_a_spread_from_all_of_y(metric, params, rng):
    x, y = rng.normal(size=(9, 3)), rng.normal(size=(30, 3)) * [1, 1e3, 1e-3]
    spreads = {
        "seuclidean": {"V": y.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(y.T))},
    }
    expected = scipy.spatial.distance.cdist(x, y, metric, **params, **spreads.get(metric, {}))
    check(qd.cdist(cut(rng, x, (3, 2)), cut(rng, y), metric, **params), expected, 1e-12, 1e-12)


@settings(max_examples=25)
@given(
    rng=seeds,
    metric=st.sampled_from(["euclidean", "cityblock", "inner_product", "cosine"]),
    dtype=st.sampled_from(["f4", "f8"]),
    k=st.sampled_from([0, 1, 5, 39]),
    own=st.booleans(),
)
def test_knn_breaks_ties_and_ranks_nan_as_one_machine_does(rng, metric, dtype, k, own):
    data = rng.integers(-1, 2, (40, 3)).astype(dtype)
    data[rng.integers(40), 0] = np.nan
    x = None if own else rng.integers(-1, 2, (7, 3)).astype(dtype)
    lazy = qd.knn(None if own else cut(rng, x, (3, 2)), cut(rng, data, (11, 2)), k, metric)
    for actual, expected in zip(lazy, quernel.knn(x, data, k, metric), strict=True):
        check(actual, expected)


def test_searches_take_sparse_chunks_and_estimated_spreads():
    rng = np.random.default_rng(0)
    data = rng.random((30, 6)) * (rng.random((30, 6)) < 0.6)
    sparse = da.from_array(data, (7, -1)).map_blocks(scipy.sparse.csr_array)
    queries = scipy.sparse.csr_array(data[:4])
    check(qd.knn(queries, sparse, 3)[1], quernel.knn(data[:4], data, 3)[1])
    check(qd.cdist(sparse, data, "cityblock"), quernel.cdist(data, data, "cityblock"), 1e-12)
    for metric in ("seuclidean", "mahalanobis"):
        with pytest.raises(NotImplementedError, match=r"^VI?: "):
            qd.knn(None, sparse, 2, metric)
        check(
            qd.knn(None, cut(rng, data), 2, metric)[0], quernel.knn(None, data, 2, metric)[0], 1e-12
        )


@settings(max_examples=30)
@given(
    rng=seeds,
    dtype=st.sampled_from(["f4", "f8"]),
    bandwidth=st.sampled_from([0.3, 1e-3, [0.2, 0.5], "scott", "silverman"]),
    kernel=st.sampled_from(["gaussian", "exponential", "tophat"]),
    bounds=st.sampled_from([None, (0, None)]),
    weighted=st.booleans(),
    own=st.booleans(),
)
def test_kde(rng, dtype, bandwidth, kernel, bounds, weighted, own):
    data = rng.random((30, 2)).astype(dtype)
    x = None if own else np.array([[0.5, 0.5], [0.1, 0.9], [40, 0], [np.nan, 0]], dtype)
    weights = 10.0 ** rng.integers(-3, 3, 30) * (rng.random(30) < 0.6) if weighted else None
    if weighted and not isinstance(bandwidth, str):
        weights[rng.integers(30)] = 1e30
    options = {"weights": weights, "kernel": kernel, "bounds": bounds, "log": True}
    lazy = qd.kde(
        None if own else cut(rng, x, (3, 2)), cut(rng, data, (11, 2)), bandwidth, **options
    )
    tolerance = 1e-5 if dtype == "f4" else 1e-12
    check(lazy, quernel.kde(x, data, bandwidth, **options), tolerance, tolerance)


def test_kde_of_one_point_in_each_chunk():
    data = da.from_array([0.0, 2.0], 1)
    assert_allclose(qd.kde([0.0], data, 1, weights=[3, 1], log=True), -1.162497, rtol=1e-6)
    assert_allclose(qd.kde([42.0], data, 1, log=True), -800.91894 - np.log(2), rtol=1e-8)
    assert_allclose(qd.kde(None, data, 1), np.exp(-2) / np.sqrt(2 * np.pi), rtol=1e-12)
    assert np.isnan(qd.kde([0.0], da.from_array([0, np.nan], 1), 1, weights=[1, 0])).compute()


def test_filtered_arrays_have_chunks_of_unknown_size():
    table = np.random.default_rng(0).random((60, 2))
    table[10:30, 0] = 0
    lazy = da.from_array(table, (10, -1))
    lazy, table = lazy[lazy[:, 0] > 0.2], table[table[:, 0] > 0.2]
    check(qd.min(lazy, 0), table.min(0))
    check(qd.std(lazy, 1), table.std(1), 1e-13)
    check(qd.var(lazy, 0, weights=lazy[:, 1]), quernel.var(table, 0, weights=table[:, 1]), 1e-13)
    check(qd.cov(lazy, rowvar=False), np.cov(table.T), 1e-12)
    check(qd.histogram(lazy)[0], np.histogram(table)[0])
    check(qd.knn(None, lazy, 3)[1], quernel.knn(None, table, 3)[1])
    expected = quernel.kde(None, table[:, 0], "scott", weights=table[:, 1])
    check(qd.kde(None, lazy[:, 0], "scott", weights=lazy[:, 1]), expected, 1e-12)


def test_no_values():
    none = da.from_array(np.ones(4), 2)
    none = none[none < 0]
    check(qd.mean(none), np.float64("nan"))
    check(qd.max(none, initial=-1), np.float64(-1))
    check(qd.histogram(none, 2)[1], np.array([0, 0.5, 1]))
    check(qd.bincount(none.astype(int)), np.zeros(0, np.int64))
    for lazy, words in [
        (qd.max(none), "a: .*empty"),
        (qd.kde([0.0], none, 1), "data: "),
        (qd.knn([[0.0]], none[:, None], 1)[0], "k: "),
    ]:
        with pytest.raises(ValueError, match=words):
            lazy.compute()


TABLE = da.from_array(np.arange(12.0).reshape(6, 2), 2)


@pytest.mark.parametrize(
    ("call", "error", "name"),
    [
        (lambda: qd.mean(TABLE, axis=2), np.exceptions.AxisError, "axis"),
        (lambda: qd.mean(TABLE, out=np.zeros(())), TypeError, "out"),
        (lambda: qd.mean(TABLE, out=da.zeros((), dtype=int)), TypeError, "out"),
        (lambda: qd.cdist(TABLE, TABLE, out=da.zeros(6)), ValueError, "out"),
        (lambda: qd.mean(TABLE, where=np.ones(3, bool)), ValueError, "where"),
        (lambda: qd.mean(np.ma.masked_all(3)), TypeError, "a"),
        (lambda: qd.var(TABLE, axis=0, weights=np.ones(5)), ValueError, "weights"),
        (lambda: qd.var(TABLE, weights=np.ones((2, 6))), ValueError, "weights"),
        (lambda: qd.max(TABLE[:0]), ValueError, "a"),
        (lambda: qd.cov(TABLE, np.ones(3)), ValueError, "y"),
        (lambda: qd.cov(TABLE[TABLE[:, 0] > 1]), ValueError, "m"),
        (lambda: qd.histogram(TABLE, 0), ValueError, "bins"),
        (lambda: qd.histogram(TABLE, "auto"), NotImplementedError, "bins"),
        (lambda: qd.bincount(TABLE[:, 0]), TypeError, "x"),
        (lambda: qd.cdist(TABLE, np.ones((2, 3))), ValueError, "[xy]"),
        (lambda: qd.cdist(TABLE, TABLE, "crow"), ValueError, "metric"),
        (lambda: qd.knn(None, TABLE, 6), ValueError, "k"),
        (lambda: qd.knn(None, TABLE, -1), ValueError, "k"),
        (lambda: qd.kde(None, TABLE, -1), ValueError, "bandwidth"),
        (lambda: qd.kde(None, TABLE, "likelihood"), NotImplementedError, "bandwidth"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(call, error, name):
    with pytest.raises(error, match=f"^{name}: "):
        call()


@pytest.mark.parametrize(
    ("lazy", "error", "name"),
    [
        (lambda: qd.var(TABLE, 0, weights=np.zeros(6)), ZeroDivisionError, "weights"),
        (lambda: qd.cov(TABLE.T, aweights=np.zeros(6)), ZeroDivisionError, "aweights"),
        (lambda: qd.mean(TABLE + 300, dtype=np.uint8), OverflowError, "dtype"),
        (lambda: qd.bincount(TABLE[:, 0].astype(int) - 1), ValueError, "x"),
        (lambda: qd.histogram(TABLE + np.nan)[0], ValueError, "a"),
        (lambda: qd.cdist(TABLE, TABLE, "mahalanobis"), ValueError, "VI"),
        (lambda: qd.kde(None, TABLE, "scott"), ValueError, "bandwidth"),
        (lambda: qd.kde(None, TABLE, 1, weights=[1, 1, 1, -1, 1, 1]), ValueError, "weights"),
    ],
)
def test_bad_values_are_refused_when_computed(lazy, error, name):
    lazy = lazy()
    with pytest.raises(error, match=f"^{name}: "):
        lazy.compute()


def test_importing_quernel_does_not_import_dask(run_script):
    assert run_script("import sys, quernel; print('dask' in sys.modules)") == "False"
