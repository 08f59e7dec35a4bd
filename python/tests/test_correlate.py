import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quernel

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


@pytest.mark.parametrize(("dtype", "tolerance"), [("c8", 1e-5), ("c16", 1e-12)])
def test_long_complex_inputs_keep_their_quiet_stretches(dtype, tolerance):
    a, v = (RNG.normal(size=2 * n).view("c16").astype(dtype) for n in (60_000, 1_000))
    a[20_000:30_000] *= 1e-12
    a[45_000] = np.nan
    want = np.correlate(a.astype("c16"), v, "full")
    got = quernel.correlate(a, v, "full")
    assert_array_equal(np.isnan(got), np.isnan(want))
    assert not np.any(abs(got - want) > tolerance * np.correlate(abs(a), abs(v), "full"))


def test_integers_do_not_wrap():
    assert quernel.correlate(np.int16([300, 300]), np.int16([200, 200])).tolist() == [120000]
    with pytest.raises(OverflowError, match="does not fit int64"):
        quernel.convolve([2**62], [2])


def test_arrays_give_arrays(gate):
    a, v = quernel.asarray([1.0, 2.0]), quernel.asarray([1.0, 1.0])
    result = quernel.convolve(a, v, depends=gate.event)
    gate.open()
    assert isinstance(result, quernel.Array)
    assert np.asarray(result).tolist() == [1.0, 3.0, 2.0]
