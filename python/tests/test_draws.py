"""The benchmark's random cases, which double as a test of quernel against their references."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import quernel


@pytest.fixture(scope="module")
def draws(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "benches")
        patch.setenv("QUERNEL_BENCH_PEERS", str(tmp_path_factory.mktemp("peers")))
        yield importlib.import_module("draws")


def test_a_case_depends_only_on_its_name(draws):
    keys = [draws.draw(3, index).key for index in range(300)]
    assert len(set(keys)) == 300
    assert [draws.named(f"random-3-{index}").key for index in range(300)] == keys
    assert draws.draw(4, 0).key not in keys


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("index", range(40))
def test_quernel_agrees_with_the_reference(draws, index):
    case = draws.draw(0, index)
    inputs, params = case.arguments(lambda data: data.load())
    result = getattr(quernel, case.function.name)(*inputs, **params)
    first = result[0] if isinstance(result, tuple) else result
    assert case.expected().error(np.asarray(first)) <= 1, case.call
    case.arguments(lambda data: data.discard())
