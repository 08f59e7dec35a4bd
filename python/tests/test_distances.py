"""Distances and searches against SciPy and scikit-learn."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance
from scipy.special import rel_entr
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise
from sklearn.neighbors import NearestNeighbors

import quernel

REAL = [
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "cosine"),
    *("correlation", "canberra", "braycurtis", "hamming"),
]
BOOLEAN = ["jaccard", "dice", "russellrao", "rogerstanimoto", "sokalsneath", "yule"]
UNWEIGHTED = ["seuclidean", "mahalanobis", "jensenshannon"]


def rows(count, width, seed=0):
    values = np.random.default_rng(seed).random((count, width))
    return np.where(values < 0.3, 0, values)


@pytest.mark.parametrize("metric", REAL + BOOLEAN + UNWEIGHTED)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_metrics_agree_with_scipy(metric, dtype):
    x, y = rows(70, 37).astype(dtype), rows(90, 37, seed=1).astype(dtype)
    theirs = [each.astype(bool if metric in BOOLEAN else float) for each in (x, y)]
    close = {"rtol": 1e-5, "atol": 1e-6} if dtype == "f4" else {"rtol": 1e-12, "atol": 1e-14}
    choices = [{}] if metric in UNWEIGHTED else [{}, {"w": rows(1, 37, seed=2)[0]}]
    if metric == "minkowski":
        choices = [each | {"p": p} for each in choices for p in (0.5, 1, 2.5, 3, 3.3, np.inf)]
    for params in choices:
        got = quernel.cdist(x, y, metric, **params)
        assert got.dtype == dtype
        assert_allclose(got, distance.cdist(*theirs, metric, **params), **close)
        want = distance.pdist(theirs[0], metric, **params)
        assert_allclose(quernel.pdist(x, metric, **params), want, **close)


def test_given_spreads_agree_with_scipy():
    x, y = rows(20, 5), rows(30, 5, seed=1)
    inverse = np.linalg.inv(np.cov(y.T))
    for metric, params in [("seuclidean", {"V": y.var(0)}), ("mahalanobis", {"VI": inverse})]:
        want = distance.cdist(x, y, metric, **params)
        assert_allclose(quernel.cdist(x, y, metric, **params), want, rtol=1e-12)


def test_searches_estimate_spreads_from_the_data_alone():
    x, data = 5 * rows(20, 5), rows(30, 5, seed=1)
    want = distance.cdist(x, data, "seuclidean", V=data.var(0, ddof=1))
    assert_allclose(quernel.knn(x, data, 30, "seuclidean")[0], np.sort(want), rtol=1e-12)


def test_the_other_metrics_agree_with_their_definitions():
    x, y = rows(20, 30), rows(30, 30, seed=1) + 0.01
    roots = [np.sqrt(each / each.sum(1, keepdims=True)) for each in (x, y)]
    assert_allclose(quernel.cdist(x, y, "hellinger"), distance.cdist(*roots) / np.sqrt(2))
    assert_allclose(quernel.cdist(x, y, "kldivergence"), rel_entr(x[:, None], y).sum(2))
    assert_allclose(quernel.cdist(x, y, "inner_product"), x @ y.T)
    here, there = (x[:, :2] - 0.5) * [3, 6], (y[:, :2] - 0.5) * [3, 6]
    want = pairwise.haversine_distances(here, there)
    assert_allclose(quernel.cdist(here, there, "haversine"), want)
    x[x == 0] = np.nan
    assert_allclose(quernel.cdist(x, y, "nan_euclidean"), pairwise.nan_euclidean_distances(x, y))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f2", ">f4"])
def test_every_real_type_is_read_exactly(dtype):
    x = (rows(40, 70) * 100).astype(dtype)
    for metric in ("cityblock", "jaccard", "hamming"):
        want = distance.cdist(*[x != 0 if metric == "jaccard" else x.astype(float)] * 2, metric)
        got = quernel.cdist(x, np.asfortranarray(x), metric)
        assert got.dtype == ("f4" if x.dtype.kind == "f" else "f8")
        assert_allclose(got, want, rtol=1e-6)
    assert quernel.cdist(x, x.astype("f8")).dtype == "f8"


def test_out_may_have_any_layout():
    x, y = rows(9, 4), rows(11, 4, seed=1)
    for out in (np.empty((9, 11)), np.empty((11, 9)).T, np.empty((18, 11))[::-2]):
        assert quernel.cdist(x, y, out=out) is out
        assert_array_equal(out, quernel.cdist(x, y))


def test_a_double_out_gets_double_digits():
    x = rows(9, 4).astype("f4")
    want = distance.cdist(x, x)
    for given in (x, sparse.csr_array(x)):
        assert_allclose(quernel.cdist(given, x, out=np.empty((9, 9))), want, rtol=1e-12)
        assert_allclose(quernel.pdist(given, out=np.empty(36)), distance.pdist(x), rtol=1e-12)


def test_squareform_takes_scipys_arguments():
    lopsided = np.arange(9.0).reshape(3, 3)
    assert quernel.squareform(lopsided, "toVector", False).tolist() == [1, 2, 5]
    assert quernel.squareform([3.0], force="tomatrix").tolist() == [[0, 3], [3, 0]]
    out = np.full((2, 2), np.nan)
    assert quernel.squareform([3.0], out=out) is out and out.tolist() == [[0, 3], [3, 0]]
    with pytest.raises(ValueError, match="must be 1-D for tomatrix"):
        quernel.squareform(np.zeros((2, 2)), "tomatrix")
    with pytest.raises(ValueError, match="force"):
        quernel.squareform([3.0], "sideways")


@pytest.mark.parametrize("n", [1, 2, 3, 70, 300])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "?"])
def test_squareform_agrees_with_scipy(n, dtype):
    condensed = (rows(1, n * (n - 1))[0] * 9).astype(dtype)[::2]
    square = quernel.squareform(condensed)
    assert_array_equal(square, distance.squareform(condensed), strict=True)
    assert_array_equal(quernel.squareform(square.T), condensed, strict=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_digit_images_have_the_neighbours_that_scikit_learn_finds(metric, dtype):
    images, labels = load_digits(return_X_y=True)
    theirs = NearestNeighbors(metric=metric, algorithm="brute").fit(images)
    want, wanted = theirs.kneighbors(n_neighbors=11)
    got, found = quernel.knn(None, images.astype(dtype), 10, metric)
    assert_allclose(got, want[:, :10], rtol=1e-6)
    # scikit-learn orders tied images as it likes.
    gaps = np.diff(want, prepend=-1) > 1e-6 * want
    untied = gaps[:, :-1] & gaps[:, 1:]
    assert untied.mean() > 0.5
    assert_array_equal(found[untied], wanted[:, :10][untied])
    assert (labels[found[:, 0]] == labels).mean() > 0.98

    r = {"euclidean": 18.01, "cosine": 0.04, "manhattan": 80.5}[metric]
    graph = theirs.radius_neighbors_graph(radius=r).sorted_indices()
    indptr, indices, _ = quernel.radius(None, images.astype(dtype), r, metric)
    assert_array_equal(indptr, graph.indptr)
    assert_array_equal(indices, graph.indices)


@pytest.mark.parametrize("width", [2, 24])
def test_an_index_keeps_its_own_copy_and_serves_many_threads(width):
    x, data, w = rows(16, width), rows(3000, width, seed=1), np.arange(1.0, width + 1)
    want, within = quernel.knn(x, data, 5, w=w), quernel.radius(x, data, 0.2 * width, w=w)
    index = quernel.Index(data, w=w)
    data[:], w[:] = 0, 0
    with ThreadPoolExecutor(4) as pool:
        singly = list(pool.map(lambda row: index.knn(row[None], 5)[1][0], x))
    assert_array_equal(singly, want[1])
    assert_array_equal(pickle.loads(pickle.dumps(index)).knn(x, 5), want)
    for got, expected in zip(index.radius(x, 0.2 * width), within, strict=True):
        assert_array_equal(got, expected)


def test_arrays_give_arrays():
    x = rows(50, 3)
    on_queue = quernel.asarray(x)
    pairs = [
        (quernel.cdist(on_queue, on_queue), quernel.cdist(x, x)),
        (quernel.radius(None, on_queue, 0.3)[1], quernel.radius(None, x, 0.3)[1]),
        (quernel.Index(on_queue).knn(None, 2)[1], quernel.knn(None, x, 2)[1]),
        (quernel.Index(x).knn(on_queue, 2)[1], quernel.Index(on_queue).knn(x, 2)[1]),
    ]
    for got, want in pairs:
        assert isinstance(got, quernel.Array)
        assert isinstance(want, np.ndarray)
        assert_array_equal(got.asnumpy(), want)


def test_bad_arguments_are_named():
    x = rows(4, 3)
    with pytest.raises(ValueError, match=r"y: .*width"):
        quernel.cdist(x, x[:, :2])
    with pytest.raises(ValueError, match=r"metric: .*cityblock"):
        quernel.pdist(x, "taxicab")
    with pytest.raises(TypeError, match="p: "):
        quernel.pdist(x, "cosine", p=3)
    with pytest.raises(ValueError, match="k: "):
        quernel.Index(x).knn(x, 5)
    with pytest.raises(ValueError, match="w: "):
        quernel.Index(x, w=[1, -1, 1])


def test_the_divergence_of_opposite_signs_is_nan_even_beside_infinity():
    for x, y in [(-1.0, np.inf), (1.0, -np.inf)]:
        assert np.isnan(quernel.cdist([[x, 0]], [[y, 0]], "kldivergence")).all()


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_opposite_rows_are_at_most_two_apart(metric, dtype):
    for rows, width in (1, 3), (4, 7), (200, 15), (5, 40), (200, 40):
        x = np.random.default_rng(width).normal(size=(rows, width)).astype(dtype)
        assert 2 - 1e-5 < quernel.cdist(x, -x, metric).max() <= 2
