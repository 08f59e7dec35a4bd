import ast
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import NearestNeighbors

import quernel as q

RNG = np.random.default_rng(0)
X, Y = (RNG.random((rows, 40)) * (RNG.random((rows, 40)) < 0.3) for rows in (25, 90))
W = RNG.random(40)
BOOLEAN = ["jaccard", "dice", "russellrao", "rogerstanimoto", "sokalsneath", "yule"]
WEIGHTED = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation"]
WEIGHTED += ["canberra", "braycurtis", "hamming", *BOOLEAN]
SPECS = [(name, {}) for name in [*WEIGHTED, "seuclidean", "mahalanobis", "jensenshannon"]]
SPECS += [(name, {"w": W}) for name in WEIGHTED]
SPECS += [("minkowski", {"p": p}) for p in (0.5, 2.7, 3)] + [("seuclidean", {"V": W})]


@pytest.mark.parametrize(("metric", "params"), SPECS)
def test_every_form_agrees_with_scipy(metric, params):
    x, y = (X != 0, Y != 0) if metric in BOOLEAN else (X, Y)
    want = distance.cdist(x, y, metric, **params)
    for forms in [
        (sp.csr_array, sp.csr_matrix),
        (sp.csc_array, np.array),
        (np.array, sp.coo_array),
    ]:
        got = q.cdist(forms[0](x), forms[1](y), metric, **params)
        assert type(got) is np.ndarray
        assert_allclose(got, want, rtol=1e-11)
    got = q.pdist(sp.csr_array(y), metric, **params)
    assert_allclose(got, distance.pdist(y, metric, **params), rtol=1e-11)


def test_stored_nans_are_missing_values():
    x, y = (np.where(rows > 0.8, np.nan, rows) for rows in (X, Y))
    got = q.cdist(sp.csr_array(x), sp.csr_array(y), "nan_euclidean")
    assert_allclose(got, nan_euclidean_distances(x, y), rtol=1e-11)


def test_result_types_out_and_dependencies(gate):
    x, y = sp.csr_array(X, dtype=np.float32), sp.csr_array(Y, dtype=np.float32)
    want = q.cdist(x, y)
    assert (want.dtype, q.cdist(x, Y).dtype) == (np.float32, np.float64)
    out = np.empty(want.shape, want.dtype, order="F")
    assert q.cdist(x, y, out=out) is out
    assert_array_equal(out, want)
    pending = q.cdist(q.Matrix(x, copy=True), q.Matrix(y, copy=True), depends=gate.event)
    assert isinstance(pending, q.Array)
    gate.open()
    assert_array_equal(pending, want)


def test_read_only_unsorted_input_with_a_duplicate():
    rows = sp.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    for part in (rows.data, rows.indices, rows.indptr):
        part.flags.writeable = False
    assert_allclose([q.pdist(rows), q.pdist(rows, "cityblock")], [[4.472136], [6]], rtol=1e-7)
    assert (rows.data.tolist(), rows.indices.tolist()) == ([1, 2, 3], [2, 0, 2])


def test_an_index_copies_its_data_and_answers_as_the_functions_do():
    data, queries = sp.csr_array(Y), sp.csr_array(X)
    want = q.knn(queries, data, 3, "cosine"), q.radius(None, data, 0.5, "cosine")
    indexes = [q.Index(data, "cosine"), q.Index(q.Matrix(data), "cosine"), q.Index(Y, "cosine")]
    data.data[:] = 1
    for index in [*indexes, pickle.loads(pickle.dumps(indexes[0]))]:
        assert len(index) == 90 and "(90, 40) float64" in repr(index)
        assert type(index.knn(queries, 3)[1]) is np.ndarray
        assert type(index.knn(q.Matrix(queries), 3)[1]) is q.Array
        for got, right in zip((index.knn(queries, 3), index.radius(None, 0.5)), want, strict=True):
            for got_part, right_part in zip(got, right, strict=True):
                assert_allclose(np.asarray(got_part), right_part, rtol=1e-12)


@pytest.fixture(scope="module")
def tfidf():
    """The docstrings of some of scikit-learn's own modules, of which many are nearly alike."""
    root = Path(sklearn.__file__).parent
    packages = ["cluster", "ensemble", "linear_model", "metrics", "preprocessing", "utils"]
    texts = [
        ast.get_docstring(node) or ""
        for path in sorted(path for name in packages for path in (root / name).glob("*.py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    ]
    return TfidfVectorizer().fit_transform([text for text in texts if len(text) > 40])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "cityblock"])
def test_tfidf_neighbours_are_those_of_scikit_learn(tfidf, metric):
    queries = tfidf[::5]
    # The vectorizer's rows are unsorted, which scikit-learn's cityblock search gets wrong.
    search = NearestNeighbors(n_neighbors=7, metric=metric).fit(tfidf.sorted_indices())
    want, rows = search.kneighbors(queries.sorted_indices())
    # Copies tie, and scikit-learn orders them as its rounding falls.
    gaps = np.diff(want, prepend=-1) > 1e-6
    is_clear = gaps[:, :-1] & gaps[:, 1:]
    assert is_clear.mean() > 0.5
    for distances, indices in (
        q.knn(queries, tfidf, 6, metric),
        q.Index(tfidf, metric).knn(queries, 6),
    ):
        assert_allclose(distances, want[:, :-1], rtol=1e-9, atol=1e-7)
        assert_array_equal(indices[is_clear], rows[:, :-1][is_clear])


def test_tfidf_deduplication_finds_the_pairs_that_scikit_learn_does(tfidf):
    want = NearestNeighbors(radius=0.1, metric="cosine").fit(tfidf).radius_neighbors()[1]
    assert sum(map(len, want)) > 100
    for indptr, indices, _ in (
        q.radius(None, tfidf, 0.1, "cosine"),
        q.Index(tfidf, "cosine").radius(None, 0.1),
    ):
        assert [found.tolist() for found in np.split(indices, indptr[1:-1])] == [
            sorted(found) for found in want
        ]
