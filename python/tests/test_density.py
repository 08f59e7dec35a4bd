import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gaussian_kde
from sklearn import model_selection, neighbors
from sklearn.utils.estimator_checks import check_estimator

import quernel

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(400, 3)) @ np.array([[1, 0.5, 0], [0, 2, 0.3], [0, 0, 0.7]])
X, WEIGHTS = DATA[:50] + RNG.normal(0, 0.2, (50, 3)), RNG.random(400)
KERNELS = ["gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"]


@pytest.mark.parametrize("rule", ["scott", "silverman"])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("columns", [slice(None), 0])
def test_rules_are_scipys(rule, weights, columns):
    theirs = gaussian_kde(DATA[:, columns].T, rule, weights)
    got = quernel.kde(X[:, columns], DATA[:, columns], rule, weights=weights, log=True)
    np.testing.assert_allclose(got, theirs.logpdf(X[:, columns].T), rtol=1e-12)
    matrix = quernel.kde_bandwidth(DATA[:, columns], rule, weights=weights)
    np.testing.assert_allclose(matrix, theirs.covariance, rtol=1e-12)
    got = quernel.kde(X[:, columns], DATA[:, columns], matrix, weights=weights)
    np.testing.assert_allclose(got, theirs.pdf(X[:, columns].T), rtol=1e-11)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bandwidth", [1.5, "scott", "silverman"])
def test_the_estimator_agrees_with_scikit_learns(kernel, bandwidth):
    ours, theirs = (
        kind(bandwidth=bandwidth, kernel=kernel).fit(DATA, sample_weight=WEIGHTS)
        for kind in (quernel.KernelDensity, neighbors.KernelDensity)
    )
    assert ours.bandwidth_ == theirs.bandwidth_
    np.testing.assert_allclose(
        np.exp(ours.score_samples(X)), np.exp(theirs.score_samples(X)), 1e-9, 1e-12
    )


def test_the_estimator_passes_scikit_learns_checks():
    results = check_estimator(quernel.KernelDensity(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_timestamps_keep_their_last_digits():
    near = RNG.integers(0, 500, (200, 1))
    far, want = near + 1_800_000_000 * 10**9, quernel.kde(near, near, 3.0, log=True)
    np.testing.assert_allclose(quernel.kde(far, far, 3.0, log=True), want, rtol=1e-12)
    fitted = pickle.loads(pickle.dumps(quernel.KernelDensity(bandwidth=3.0).fit(far)))
    np.testing.assert_allclose(fitted.score_samples(far), want, rtol=1e-12)


def test_a_normaliser_that_cancels_a_large_exponent_loses_nothing():
    for ratio in np.linspace(1.2, 1.9, 15):
        h = np.exp(-(ratio**2) / 2) / np.sqrt(2 * np.pi)
        gap, wide = ratio * h, np.longdouble(h)
        half_tau = np.log(2 * np.arccos(np.longdouble(-1))) / 2
        want = -1000 * ((gap / wide) ** 2 / 2 + np.log(wide) + half_tau)
        got = quernel.kde(np.full((1, 1000), gap), np.zeros((2, 1000)), h, log=True)
        assert abs(got[0] - want) < 1e-12


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-12)])
@pytest.mark.parametrize("width", [32, 64, 200, 1000])
def test_equal_columns_do_not_add_up_their_roundings(dtype, tolerance, width):
    x, data = np.random.default_rng(width).uniform(0, 0.4, (2, 40, 1)).astype(dtype)
    h = np.longdouble(0.4)
    terms = np.exp(-width * ((x.astype(np.longdouble) - data.T) / h) ** 2 / 2)
    want = np.log(terms.mean(1)) - width * np.log(h * np.sqrt(2 * np.arccos(np.longdouble(-1))))
    got = quernel.kde(x.repeat(width, 1), data.repeat(width, 1), 0.4, log=True)
    assert (abs(got - want) <= tolerance * np.maximum(1, abs(want))).all()


def test_result_types():
    single = DATA.astype("f4")
    assert quernel.kde(single, single, 1.0).dtype == "f4"
    assert quernel.kde(single, DATA, 1.0).dtype == quernel.kde([1], [1, 2], 1).dtype == "f8"
    queued = quernel.kde(None, quernel.asarray(DATA), [1, 2, 3])
    assert isinstance(queued, quernel.Array)
    np.testing.assert_array_equal(np.asarray(queued), quernel.kde(None, DATA, [1, 2, 3]))


@pytest.mark.parametrize("bounds", [(0, None), [(0, None)], [[0, np.inf]], np.array([0, np.inf])])
def test_a_wall_doubles_the_density_on_it(bounds):
    data = abs(DATA[:, 0])
    got = quernel.kde([-1, 0], data, 0.3, bounds=bounds)
    np.testing.assert_allclose(got, [0, 2 * quernel.kde([0], data, 0.3)[0]], rtol=1e-12)


def test_an_axis_may_have_no_walls():
    got = quernel.kde([[0, 0]], [[0, 0]], 1, bounds=[None, (None, 0)])
    np.testing.assert_allclose(got, [1 / np.pi], rtol=1e-12)


def test_scores_choose_as_a_leave_one_out_grid_search_does():
    data, candidates = DATA[:40], [0.3, 0.9, 2.7]
    search = model_selection.GridSearchCV(
        quernel.KernelDensity(), {"bandwidth": candidates}, cv=model_selection.LeaveOneOut()
    )
    want = search.fit(data).cv_results_["mean_test_score"]
    np.testing.assert_allclose(quernel.kde_scores(data, candidates), want, rtol=1e-12)


@pytest.mark.parametrize("count", [300, 6000])
def test_the_likeliest_bandwidth_beats_its_neighbours(count):
    data = np.concatenate([RNG.normal(-20, 1, count), RNG.normal(20, 1, count)])
    best = quernel.KernelDensity(bandwidth="likelihood").fit(data[:, None]).bandwidth_
    assert quernel.kde_scores(data, [0.8, 1, 1.25], bandwidth=best).argmax() == 1
    assert best < quernel.kde_bandwidth(data) / 9


def test_a_fit_owns_its_data_and_serves_many_threads():
    data = RNG.normal(size=(20_000, 2))
    want = quernel.kde(5 * X[:, :2], data, 0.1, log=True)
    fitted = quernel.KernelDensity(bandwidth=0.1).fit(data)
    data[:] = 0
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(fitted.score_samples, [5 * X[:, :2]] * 8):
            np.testing.assert_allclose(got, want, rtol=1e-12)


def test_pickles_keep_the_fit_and_carry_a_format():
    fitted = quernel.KernelDensity(bandwidth=[1, 2, 3], kernel="cosine").fit(
        DATA, sample_weight=WEIGHTS
    )
    copy = pickle.loads(pickle.dumps(fitted.set_params(kernel="tophat")))
    np.testing.assert_array_equal(copy.score_samples(X), fitted.score_samples(X))
    np.testing.assert_array_equal(copy.sample(5, 1), fitted.sample(5, 1))
    with pytest.raises(ValueError, match="format 2"):
        copy.__setstate__(fitted.__getstate__() | {"_format": 2})


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(DATA, columns=list("abc"))
    with pytest.raises(ValueError, match="feature names"):
        quernel.KernelDensity().fit(frame).score_samples(frame[list("cba")])


def test_the_estimator_works_without_scikit_learn():
    program = (
        "import sys; sys.modules['sklearn'] = None; import quernel;"
        "fitted = quernel.KernelDensity().set_params(kernel='tophat').fit([[0.0]]);"
        "assert abs(fitted.score([[0.5]]) + 0.693147) < 1e-6"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_likelihood_passes_over_candidates_that_cannot_work():
    rng = np.random.default_rng(0)
    boxed = rng.random((20, 5))
    assert quernel.kde(boxed[:1], boxed, "likelihood", bounds=(0, 1)) > 0
    straggling = np.append(rng.normal(size=1000), 30)
    scores = quernel.kde(None, straggling, "likelihood", kernel="tophat", log=True)
    assert np.isfinite(scores).all()
