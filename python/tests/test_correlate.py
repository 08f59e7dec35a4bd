import itertools

import numpy as np
import pytest
import quernel
from numpy.testing import assert_allclose, assert_array_equal

RNG = np.random.default_rng(1)


@pytest.mark.parametrize("name", ["correlate", "convolve"])
@pytest.mark.parametrize("mode", ["valid", "same", "full", 0, 1, 2])
def test_every_pair_of_short_lengths_matches_numpy(name, mode):
    for n, m in itertools.product(range(1, 9), repeat=2):
        a, v = RNG.integers(-9, 9, (2, n)), RNG.integers(-9, 9, (2, m))
        for x, y in [(a[0], v[0]), (a[0] + 1j * a[1], v[0] + 1j * v[1]), (a[0] > 0, v[0] > 0)]:
            got, want = getattr(quernel, name)(x, y, mode), getattr(np, name)(x, y, mode)
            assert_array_equal(got, want, strict=True)


def test_lags_are_a_part_of_the_full_result():
    a, v = RNG.random(5000), RNG.random(3000)
    assert_allclose(quernel.correlate(a, v, lags=(-40, 50)), np.correlate(a, v, "full")[2959:3049])
    assert_allclose(quernel.convolve(a, v, lags=(7990, 8002))[:9], np.convolve(a, v)[7990:])
    assert quernel.correlate(a, v, lags=(3, 3)).shape == (0,)


def test_the_tails_of_two_distributions_keep_their_digits():
    tail = 0.9 ** np.arange(3000)
    lag = np.arange(5999)
    assert_allclose(quernel.convolve(tail, tail), 0.9**lag * np.minimum(lag + 1, 5999 - lag), 1e-12)


def test_integers_do_not_wrap():
    assert quernel.correlate(np.int16([300, 300]), np.int16([200, 200])).tolist() == [120000]
    with pytest.raises(OverflowError, match="does not fit int64"):
        quernel.convolve([2**62], [2])


def test_arrays_give_arrays(gate):
    a = quernel.asarray([1.0, 2.0])
    result = quernel.convolve(a, [1.0, 1.0], depends=gate.event)
    gate.open()
    assert isinstance(result, quernel.Array)
    assert np.asarray(result).tolist() == [1.0, 3.0, 2.0]
