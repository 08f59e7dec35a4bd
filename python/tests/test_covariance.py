import pickle

import numpy as np
import pytest

import quernel

RNG = np.random.default_rng(0)
REAL = RNG.normal(3, 1, (5, 700))
COMPLEX = REAL[:2] + 1j * REAL[2:4]
COUNTS, TRUST = RNG.integers(0, 4, 700), RNG.random(700)


@pytest.mark.parametrize(
    "inputs",
    [
        (REAL,),
        (REAL[0], REAL[1]),
        (COMPLEX, REAL[4]),
        (REAL[::-2], COMPLEX.astype("c8")),
        (REAL.astype(">f4"),),
        (REAL > 3, REAL.astype("i8")),
    ],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": True},
        {"ddof": 3.0},
        {"fweights": COUNTS},
        {"fweights": COUNTS, "aweights": TRUST},
    ],
)
def test_cov_agrees_with_numpy(inputs, options):
    want = np.cov(*inputs, **options)
    for got in (
        quernel.cov(*inputs, **options),
        quernel.cov(*(each.T for each in inputs), rowvar=False, **options),
    ):
        np.testing.assert_allclose(got, want, atol=1e-13, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
def test_corrcoef_rounds_only_its_result(dtype):
    got = quernel.corrcoef(REAL + 1e6, dtype=dtype)
    np.testing.assert_allclose(got, np.corrcoef(REAL).astype(dtype), rtol=1e-3, strict=True)


def test_an_array_gives_an_array_and_bad_weights_arrive_on_its_event():
    x = quernel.asarray(REAL)
    assert isinstance(quernel.cov(x), quernel.Array)
    np.testing.assert_allclose(np.asarray(quernel.cov(x)), np.cov(REAL), atol=1e-13)
    with pytest.raises(ValueError, match="aweights"):
        quernel.cov(x, aweights=-TRUST).wait()


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
def test_weights_of_the_wrong_shape_are_both_kinds_of_error(kind):
    with pytest.raises(kind, match="700 observations"):
        quernel.cov(REAL, fweights=[1, 2])


@pytest.mark.parametrize("data", [REAL, COMPLEX])
def test_pickled_accumulators_merge(data):
    whole = quernel.Covariance()
    for part in np.array_split(np.arange(700), 9):
        piece = quernel.Covariance().update(data[:, part], aweights=TRUST[part])
        whole.merge(pickle.loads(pickle.dumps(piece)))
    np.testing.assert_allclose(whole.cov(), np.cov(data, aweights=TRUST), atol=1e-13, strict=True)
    np.testing.assert_allclose(whole.mean(), np.average(data, 1, TRUST), rtol=1e-14, strict=True)
    assert whole.count() == pytest.approx(TRUST.sum())


@pytest.mark.parametrize("first", [0, 2**50, 2**52 - 1])
def test_large_integers_keep_their_digits_when_the_first_is_an_outlier(first):
    n = 4_000_000
    y = np.arange(n) % 2
    x = 2**53 + 1 + 2 * y
    x[0] = first
    exact = (n + 2**53 + 1 - first) / (2 * (n - 1))
    found = quernel.cov(x, y)
    assert abs(found[0, 1] - exact) < 1e-13 * np.sqrt(found[0, 0] * found[1, 1])
