"""Peers that several families share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.case import Peer


def jitted(jax: Any, function: Callable[..., Any], *inputs: Any, **params: Any) -> Any:
    """The compiled call. Arrays stay arguments, or JAX would fold them into constants."""
    arrays = {name: value for name, value in params.items() if isinstance(value, jax.Array)}
    static = {name: value for name, value in params.items() if name not in arrays}
    return partial(jax.jit(partial(function, **static)), *inputs, **arrays)


def numpy_like(name: str) -> dict[str, Peer]:
    """The libraries that have NumPy's function `name`, with its signature."""

    def direct(module: Any, *inputs: Any, **params: Any) -> Any:
        return hasattr(module, name) and partial(getattr(module, name), *inputs, **params)

    def compiled(jax: Any, *inputs: Any, **params: Any) -> Any:
        return jitted(jax, getattr(jax.numpy, name), *inputs, **params)

    return {"numpy": direct, "dpnp": direct, "jax": compiled}


def bottleneck_peer(name: str) -> Peer:
    """Bottleneck's function `name`, which takes one axis."""

    def peer(bottleneck: Any, x: Any, axis: Any = None) -> Any:
        return not isinstance(axis, tuple) and partial(getattr(bottleneck, name), x, axis)

    return peer


def polars_peer(name: str, **fixed: Any) -> Peer:
    """The method `name` of a Series."""

    def peer(polars: Any, x: Any, axis: Any = None) -> Any:
        return isinstance(x, polars.Series) and partial(getattr(x, name), **fixed)

    return peer
