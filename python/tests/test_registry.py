"""The registry, and how arguments are bound to its functions."""

import inspect

import numpy as np
import pytest

import quernel as q
from quernel import registry


def test_lookup_and_listing():
    entry = registry.lookup("mean", q.int16)
    assert (entry.name, entry.dtypes, entry.backend) == ("mean", (np.int16,), "cpu")
    assert entry.result_dtype == np.float64
    assert "axis" in entry.params
    assert {each.name for each in registry.entries()} == set(registry.names())
    assert len(registry.entries("astype")) == 14
    with pytest.raises(KeyError, match="mean"):
        registry.lookup("maen", q.float32)
    with pytest.raises(TypeError, match=r"y: .*float32"):
        registry.lookup("cdist", q.float32, q.complex64)


def test_a_python_function_is_registered_and_removed():
    def scale(x, *, by, queue, depends):
        if by == 0:
            raise LookupError("from the function")
        return q.multiply(x, by, queue=queue, depends=depends)

    registry.register(registry.Entry("scale", [q.float32], q.float32, scale, params=["by"]))
    try:
        ones = np.ones(2, np.float32)
        assert registry.call("scale", ones, by=3).tolist() == [3, 3]
        assert isinstance(registry.call("scale", q.array(ones), by=3), q.Array)
        with pytest.raises(LookupError, match="from the function"):
            registry.call("scale", ones, by=0)
    finally:
        registry.remove("scale", q.float32)
    assert "scale" not in registry.names()


def test_an_input_cannot_be_given_twice():
    with pytest.raises(TypeError, match="multiple values for argument 'x1'"):
        registry.call("add", 2, np.ones(2), x1=np.ones(2))


def test_a_builtin_is_replaced_and_put_back():
    values = np.array([1, 2], np.uint16)
    old = registry.replace(registry.Entry("mean", [q.uint16], float, lambda *_, **__: q.ones(())))
    try:
        assert q.mean(values) == 1
    finally:
        registry.replace(old)
    assert q.mean(values) == 1.5


def test_numpy_input_gives_numpy_output_on_every_road():
    values = np.ones((2, 3), np.float32)
    for options in [{}, {"depends": [q.Event()]}, {"queue": q.Queue(trace=q.Trace())}]:
        assert type(q.mean(values, **options)) is np.float32
        assert type(q.mean(values, 0, **options)) is np.ndarray


@pytest.mark.parametrize(
    ("args", "kwargs", "message"),
    [
        ((), {}, "missing the required argument 'a'"),
        (([1],), {"a": [1]}, "multiple values"),
        (([1],), {"axes": 0}, "unexpected keyword"),
        (([1], *[None] * 9), {}, "at most"),
        (([1],), {"axis": 0.5}, "axis"),
        (([1],), {"axis": object()}, "axis"),
        (([1],), {"queue": 3}, "queue"),
        (([1],), {"depends": [3]}, "depends"),
    ],
)
def test_misuse_is_a_type_error(args, kwargs, message):
    with pytest.raises(TypeError, match=message):
        q.mean(*args, **kwargs)


def test_everything_public_has_a_docstring():
    ours = [
        each
        for module in (q, registry)
        for name, each in vars(module).items()
        if not name.startswith("_") and getattr(each, "__module__", "").startswith("quernel")
    ]
    members = [
        member
        for each in ours
        if inspect.isclass(each)
        for name, member in inspect.getmembers(each)
        if not name.startswith("_")
    ]
    assert [each for each in ours + members if not inspect.getdoc(each)] == []
    assert list(inspect.signature(q.mean).parameters)[:2] == ["a", "axis"]
