import typing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quernel
from quernel._order import Method

METHODS = typing.get_args(Method)
RNG = np.random.default_rng(1)


@pytest.mark.parametrize("method", METHODS)
def test_every_step_falls_on_the_same_side_as_in_numpy(method):
    q = np.arange(1001) / 10
    for n in [*range(1, 42), 100, 1000]:
        x = RNG.permutation(n) * 3
        got, want = quernel.percentile(x, q, method=method), np.percentile(x, q, method=method)
        assert got.dtype == want.dtype
        assert_allclose(got, want, rtol=1e-15)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("q", [0.5, 1, np.float64(0.5), np.float32([0.5]), [0, 1], [[0.25]]])
@pytest.mark.parametrize("method", ["linear", "nearest", "midpoint"])
@pytest.mark.parametrize("name", ["quantile", "percentile"])
def test_types_and_shapes_are_numpys(dtype, q, method, name):
    x = np.arange(24).reshape(2, 3, 4).astype(dtype)
    got = getattr(quernel, name)(x, q, axis=1, method=method)
    want = getattr(np, name)(x, q, axis=1, method=method)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert_allclose(got, want, rtol=2e-3)


@pytest.mark.parametrize("axis", [None, 0, -1, 1, (0, 2), (3, 1, 0), ()])
def test_any_layout_gives_what_a_plain_copy_does(axis):
    x = RNG.normal(size=(5, 9, 40, 6))
    x[RNG.random(x.shape) < 0.01] = np.nan
    want = quernel.nanquantile(x, [0.9, 0.1], axis=axis, keepdims=True)
    misaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    reversed_twice = x[::-1, :, ::-1].copy()[::-1, :, ::-1]
    for same in [np.asfortranarray(x), x.astype(">f8"), misaligned, reversed_twice]:
        assert_array_equal(quernel.nanquantile(same, [0.9, 0.1], axis=axis, keepdims=True), want)
    assert_allclose(quernel.median(x, axis=axis), np.median(x, axis=axis), rtol=1e-15)


def test_weights_follow_the_order_of_the_axes():
    x, weights = RNG.normal(size=(4, 5, 6)), RNG.random((6, 4))
    options = {"axis": (2, 0), "method": "inverted_cdf"}
    spread = np.broadcast_to(weights.T[:, None, :], x.shape)
    want = np.quantile(x, [0.2, 0.7], weights=spread, **options)
    assert_array_equal(quernel.quantile(x, [0.2, 0.7], weights=weights, **options), want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_wider_out_gets_every_digit(dtype):
    step, out = float(np.finfo(dtype).eps), np.zeros(())
    x = dtype([1, 1 + step])
    assert quernel.median(x, out=out) == quernel.nanmedian(x, out=out) == 1 + step / 2
    assert quernel.quantile(x, 0.25, out=out) == 1 + step / 4
    assert quernel.percentile(x, dtype([25]), out=np.zeros(1)).tolist() == [1 + step / 4]


def test_the_input_is_never_changed():
    x = np.float64([3, 1, 2])
    assert (
        quernel.median(x, overwrite_input=True) == quernel.quantile(x, 0.5, None, None, True) == 2
    )
    assert x.tolist() == [3, 1, 2]


def test_a_queued_call_checks_a_number_now_and_an_array_when_it_runs(gate):
    x = quernel.asarray([4.0, 1.0, 2.0])
    with pytest.raises(ValueError, match=r"q: Quantiles must be in the range \[0, 1\]"):
        quernel.quantile(x, 2.0)
    good = quernel.quantile(x, [0.5], depends=gate.event)
    bad = quernel.percentile(x, [101], depends=gate.event)
    gate.open()
    assert np.asarray(good).tolist() == [2.0]
    with pytest.raises(ValueError, match="Percentiles must be"):
        np.asarray(bad)
