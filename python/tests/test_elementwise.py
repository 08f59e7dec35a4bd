"""Elementwise functions and operators against NumPy."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import quernel

DTYPES = [np.dtype(code) for code in "? u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905
FUNCTIONS = [name for name in quernel._elementwise.__all__ if name not in ("clip", "where")]
NUMBERS = [True, 0, 2, -1, 300, 2**63, 2**64, -(2**63) - 1, 0.5, 1e300, 2 - 1j]
ROUNDED = {"exp", "log", "power", "pow"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def outcome(function, *inputs):
    """The result as a NumPy array, or the built-in class of the exception."""
    try:
        return np.asarray(function(*inputs))
    except (TypeError, ValueError, OverflowError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def assert_same(found, expected, exact=True):
    if isinstance(found, type) or isinstance(expected, type):
        assert found is expected
    elif expected.dtype.kind in "biu" or (exact and expected.dtype.kind == "f"):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        info = np.finfo(expected.dtype)
        rtol = float(info.eps) * (4 if expected.dtype.kind == "f" else 400)
        np.testing.assert_allclose(found, expected, rtol, float(info.tiny), strict=True)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array(
            [0, 1, 2, 3, 7, 100, info.max - 1, info.max, info.min, info.min // 17], dtype
        )
    if dtype.kind == "c":
        return np.array([0, 1, -1, 1j, 2, -3, 0.5 - 2j, -4 + 0.25j], dtype)
    info = np.finfo(dtype)
    sizes = np.array([0, 0.1, 1, 2, 3, 7.5, info.smallest_subnormal, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def compare(name, *inputs):
    has_complex = any(np.iscomplexobj(each) for each in inputs)
    found, expected = (outcome(getattr(module, name), *inputs) for module in (quernel, np))
    if name == "floor_divide" and not isinstance(expected, type) and expected.dtype.kind == "f":
        # NumPy rounds a large quotient twice, and may be a unit off.
        is_large = abs(expected) > 0.125 / np.finfo(expected.dtype).eps
        is_near = np.nextafter(expected, found) == found
        expected = np.where(is_large & is_near, found, expected)
    assert_same(found, expected, exact=name not in ROUNDED and not has_complex)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_pair_of_types_gives_numpys_type_and_values(name):
    for dtypes in itertools.product(DTYPES, repeat=getattr(np, name).nin):
        inputs = [edge_values(dtype) for dtype in dtypes]
        if len(inputs) == 2:
            if any(dtype.kind == "c" for dtype in dtypes):
                inputs = [
                    x[(abs(x.astype("c16")) < 8) & ((x == 0) | (abs(x) > 0.01))] for x in inputs
                ]
            inputs[0] = inputs[0][:, None]
        compare(name, *inputs)
        if name == "power":
            compare(name, inputs[0], inputs[1][inputs[1].real >= 0])


def test_a_large_quotient_is_floored_exactly():
    assert quernel.floor_divide(np.array([2.0**64]), -1928).item() == 2**64 // -1928


@pytest.mark.parametrize("name", ["add", "divide", "less", "equal", "maximum", "bitwise_and"])
def test_python_numbers_are_weak(name):
    for dtype, number in itertools.product(DTYPES, NUMBERS):
        x = edge_values(dtype)
        x = x[:6] if isinstance(number, complex) or dtype.kind in "fc" else x
        if dtype.kind == "b" and type(number) is int and not -(2**63) <= number < 2**63:
            continue
        compare(name, x, number)
        compare(name, number, x)


@pytest.mark.parametrize("name", ["sqrt", "exp", "log", "abs", "isnan", "isinf", "isfinite"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_functions_keep_special_values_and_branch_cuts(name, dtype):
    parts = edge_values(np.finfo(dtype).dtype)
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts[:, None], parts
    found, expected = getattr(quernel, name)(z), getattr(np, name)(z)
    assert_same(found.real, expected.real, exact=False)
    assert_same(found.imag, expected.imag, exact=False)


@st.composite
def strided(draw, shape):
    dtype = draw(st.sampled_from(DTYPES))
    finite = {"min_magnitude": 0.01, "max_magnitude": 64} if dtype.kind == "c" else {}
    if dtype.kind == "c":
        finite["min_magnitude"] = 2**-7
    order = draw(st.permutations(range(len(shape))))
    x = draw(hnp.arrays(dtype, [2 * shape[axis] for axis in order], elements=finite))
    x = x.transpose(np.argsort(order).astype(int))
    steps = [
        draw(st.sampled_from([slice(n), slice(0, None, 2), slice(None, None, -2)])) for n in shape
    ]
    return x[(*steps, ...)]


def broadcasting(count):
    shapes = hnp.mutually_broadcastable_shapes(num_shapes=count, min_side=0, max_side=5, max_dims=4)
    return shapes.flatmap(lambda shapes: st.tuples(*map(strided, shapes.input_shapes)))


@settings(max_examples=300)
@given(st.sampled_from("add sub mod lt ge eq ne and_ or_ xor".split()), broadcasting(2))  # noqa: SIM905
def test_operators_on_arrays_of_any_layout(name, inputs):
    function = getattr(operator, name)
    assert_same(outcome(function, *map(quernel.asarray, inputs)), outcome(function, *inputs))


@given(broadcasting(3))
def test_where(inputs):
    compare("where", *inputs)


@given(broadcasting(3).filter(lambda inputs: not any(map(np.iscomplexobj, inputs))))
def test_clip(inputs):
    x, low, high = inputs
    for bounds in (low, high), (low, None), (None, high), (1, 5), (0.5, None):
        compare("clip", x, *bounds)
    # NumPy lets a bound be outside an integer type's range, but not beside a boolean array.
    if np.asarray(x).dtype != bool:
        compare("clip", x, -1, high)


def test_in_place_operators_read_before_they_write():
    x = quernel.arange(6.0)
    x += x[::-1]
    x[1:] *= x[:-1]
    x **= 2
    assert x.tolist() == [25, 625, 625, 625, 625, 625]
    with pytest.raises(TypeError, match="out"):
        counts = quernel.arange(3)
        counts /= 2


@given(
    st.sampled_from(["iadd", "isub", "imul", "imod"]),
    st.sampled_from(["u1", "i4", "f2", "f8"]),
    st.sampled_from([np.s_[:], np.s_[:3, :5], np.s_[::-1, ::2], np.s_[:, 7]]),
    st.sampled_from([lambda x: 3, lambda x: x, lambda x: x[::-1], lambda x: x[0], lambda x: x + 1]),
    st.sampled_from("CF"),
)
def test_in_place_operators_change_only_their_view(name, dtype, key, other, order):
    expected = (np.arange(150_000).reshape(300, 500) % 61).astype(dtype, order=order)
    found = quernel.asarray(expected.copy(order))
    for whole in expected, found:
        view = whole[key]
        getattr(operator, name)(view, other(view))
    assert_same(np.asarray(found), expected)


@pytest.mark.parametrize("size", [8, 8000])
@pytest.mark.parametrize("start", [0, 1, 7])
@pytest.mark.parametrize("step", [1, -1, 2])
def test_a_numpy_out_may_touch_or_overlap_an_input(size, start, step):
    def views(memory):
        return memory[:size], memory[size - start :][: size * abs(step)][::step]

    ours, theirs = np.arange(3.0 * size), np.arange(3.0 * size)
    x, out = views(ours)
    assert quernel.multiply(x, 3, out=out) is out
    x, out = views(theirs)
    np.multiply(x, 3, out=out)
    assert np.array_equal(ours, theirs)


def test_a_numpy_out_must_be_writable():
    frozen = np.zeros(3)
    frozen.flags.writeable = False
    for out in (frozen, np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))):
        with pytest.raises(ValueError, match="out: the destination is read-only"):
            quernel.negative(np.ones(3), out=out)
        assert not out.any()


def test_out_may_be_strided_and_of_a_wider_type():
    out = np.zeros((3, 2))
    assert quernel.add(np.float32([1, 2, 3]), 1, out=out[:, 1]).base is out
    assert out.tolist() == [[0, 2], [0, 3], [0, 4]]


def test_calls_on_arrays_return_before_they_run(gate):
    x = quernel.negative(quernel.asarray([1, -2]), depends=gate.event)
    kept = x[quernel.asarray([1, 0])] * 3 > 0
    gate.open()
    assert kept.tolist() == [True, False]


@pytest.mark.parametrize("shape", [(3, 2), (70, 90), (4, 5, 6)])
@pytest.mark.parametrize("hold", [np.asarray, quernel.asarray])
def test_column_major_inputs_give_column_major_results(shape, hold):
    by_rows = np.arange(np.prod(shape), dtype=float).reshape(shape)
    by_columns = np.asfortranarray(by_rows)
    for compute in [
        lambda lib, x: lib.sqrt(x),
        lambda lib, x: lib.add(x, by_rows[(0,) * (len(shape) - 1)]),
        lambda lib, x: lib.where(lib.greater(x, 3), x, 0),
        lambda lib, x: lib.subtract(x, by_rows),
    ]:
        got, expected = np.asarray(compute(quernel, hold(by_columns))), compute(np, by_columns)
        assert (got.tolist(), got.strides) == (expected.tolist(), expected.strides)


def test_a_view_with_long_rows_is_changed_in_place():
    expected = np.arange(2_000.0).reshape(10, 200)
    table = quernel.asarray(expected.copy())
    for module, view in (np, expected[:, :100]), (quernel, table[:, :100]):
        view **= 2
        module.negative(view, out=view)
    assert np.array_equal(table.asnumpy(), expected)
