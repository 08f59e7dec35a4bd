"""Kernel density estimation.

A state has two rows of logarithms, with a column for each query: the density that some of the data
gives it, and that data's weight. So a density too small for a float still merges accurately.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute

import quernel
from quernel._density import Bandwidth, Bounds
from quernel._native import Queue, call
from quernel.dask._covariance import comoments
from quernel.dask._distances import no_rows, pairs
from quernel.dask._graph import Block, States, aligned, as_dask, whole
from quernel.dask._reductions import mean, std


def kde(
    x: Any,
    data: Any,
    bandwidth: Bandwidth,
    *,
    weights: Any = None,
    kernel: str = "gaussian",
    log: bool = False,
    rtol: float = 0.0,
    bounds: Bounds = None,
) -> da.Array:
    """As `quernel.kde`, in the row chunks of `x`. `bandwidth` cannot be "likelihood"."""
    data, (bandwidth, bounds) = _points("data", data), compute(bandwidth, bounds)
    own, x = x is None, data if x is None else _points("x", x)
    weights = aligned("weights", as_dask("weights", weights), data.chunks[:1])
    point = np.zeros((1, data.shape[1]), data.dtype)
    tried = 1.0 if isinstance(bandwidth, str) else bandwidth
    dtype = quernel.kde(no_rows(x), point, tried, kernel=kernel, rtol=rtol).dtype
    if isinstance(bandwidth, str):
        bandwidth = _by_rule(bandwidth, data, weights)

    evaluate = functools.partial(_evaluate, kernel=kernel, rtol=rtol, bounds=bounds)
    blocks = pairs(x, data, own) | {"weights": (weights, "j"), "bandwidth": (bandwidth, "kl")}
    states = States.of(evaluate, **blocks).merged(_mix, "j")
    result: da.Array = states.finished(x.chunks[:1], dtype, functools.partial(_density, log, dtype))
    return result


def _points(name: str, points: Any) -> Any:
    points = as_dask(name, points)
    if points.ndim not in (1, 2):
        raise ValueError(f"{name}: must be 2-D, one row a point, or 1-D, but is {points.shape}")
    return points[:, None] if points.ndim == 1 else whole(name, points, 1)


def _by_rule(rule: str, data: Any, weights: Any) -> Any:
    """The covariance matrix that a rule gives for all of the data."""
    if rule == "likelihood":
        raise NotImplementedError("bandwidth: use quernel.kde_bandwidth on a sample of the rows")
    if rule not in ("scott", "silverman"):
        raise ValueError(f"bandwidth: {rule!r} is not one of scott, silverman")
    spread = []
    if weights is not None:
        count = da.ones_like(weights, dtype=np.int64).sum()
        spread = [count, mean(weights, dtype=np.float64), std(weights, dtype=np.float64)]
    finish = functools.partial(_rule_matrix, rule)
    states = comoments(data.T, aweights=weights)
    return states.finished([data.chunks[1]] * 2, np.float64, finish, *spread)


def _rule_matrix(rule: str, state: Block, *weights: float, queue: Queue) -> Any:
    """`weights` are their count, mean and standard deviation, which give the effective count."""
    finish = functools.partial(call, "finish_comoments", state, queue=queue)
    covariance, count = finish(statistic="cov"), finish(statistic="count")
    if not np.isfinite(covariance).all():
        raise ValueError("bandwidth: the data's covariance is not finite, so no rule applies")
    if weights:
        count = weights[0] / (1 + (weights[2] / weights[1]) ** 2)
    width = len(covariance)
    scale = 1 if rule == "scott" else (width + 2) / 4
    return covariance * (count * scale) ** (-2 / (width + 4))


def _log_total(weights: Block) -> float:
    top = float(weights.max(initial=0))
    return math.log(top) + math.log(np.sum(weights / top)) if top > 0 else -math.inf


def _log_totals_of_others(weights: Block) -> Block:
    heaviest = int(weights.argmax())
    if weights[heaviest] == 0:
        return np.full(len(weights), -np.inf)
    shares = weights / weights[heaviest]
    others = shares.sum() - shares
    # Only the heaviest can cancel most of the sum.
    others[heaviest] = 1
    logs: Block = np.log(others) + math.log(weights[heaviest])
    logs[heaviest] = _log_total(np.delete(weights, heaviest))
    return logs


def _evaluate(x: Block, data: Block, i: Any, j: Any, weights: Any, **options: Any) -> Block:
    state = np.full((2, len(x)), -np.inf)
    if len(data) == 0:
        return state
    own = i is not None and bool(i[0] == j[0])
    counted = len(data) if weights is None else np.count_nonzero(weights)
    # Rows that count for nothing are still looked at, since a NaN among them spoils every result.
    queries = None if own and counted > 1 else x
    state[0] = quernel.kde(queries, data, weights=weights if counted else None, log=True, **options)
    if weights is None:
        state[1] = math.log(counted - own) if counted > own else -math.inf
    else:
        state[1] = (_log_totals_of_others if own else _log_total)(weights.astype(np.float64))
    return state


def _mix(*states: Block, queue: Queue) -> Block:
    densities, weights = np.stack(states, axis=1)
    with np.errstate(invalid="ignore", under="ignore"):
        total = np.logaddexp.reduce(weights)
        shares = weights - np.where(total > -np.inf, total, 0)
        return np.stack([np.logaddexp.reduce(densities + shares), total])


def _density(log: bool, dtype: Any, state: Block, *, queue: Queue) -> Any:
    if (state[1] == -np.inf).any():
        raise ValueError("data: needs a row of positive weight, or two to leave one out")
    result = state[0] if log else quernel.exp(state[0], queue=queue)
    return call("astype", result, dtype=dtype, queue=queue)
