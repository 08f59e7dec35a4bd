"""The parallel fastmath loops that a Numba user would write."""

# mypy: allow-untyped-defs, allow-untyped-calls, allow-untyped-decorators

import numpy as np
from numba import get_num_threads, njit, prange

parallel = njit(parallel=True, fastmath=True)
inlined = njit(inline="always", fastmath=True)


@parallel
def mean(x):
    return x.sum() / len(x)


@parallel
def var(x):
    centre = x.dtype.type(x.sum() / len(x))
    squares = x.dtype.type(0)
    for i in prange(len(x)):
        squares += (x[i] - centre) ** 2
    return squares / len(x)


# Full fastmath would assume that there is no NaN.
@njit(parallel=True, fastmath={"reassoc", "contract", "nsz"})
def nanvar(x):
    zero = x.dtype.type(0)
    total, squares, count = zero, zero, 0
    for i in prange(len(x)):
        total += x[i] if x[i] == x[i] else zero
        count += x[i] == x[i]
    centre = x.dtype.type(total / count)
    for i in prange(len(x)):
        squares += (x[i] - centre) ** 2 if x[i] == x[i] else zero
    return squares / count


@parallel
def maximum(x):
    best = x[0]
    for i in prange(len(x)):
        best = max(best, x[i])
    return best


@parallel
def correlate(a, v):
    out = np.empty(len(a) - len(v) + 1, a.dtype)
    for i in prange(len(out)):
        total, window = a.dtype.type(0), a[i:]
        for j in range(len(v)):
            total += window[j] * v[j]
        out[i] = total
    return out


@parallel
def gaussian_sums(x, data, factor):
    out = np.empty(len(x), x.dtype)
    for i in prange(len(x)):
        total = x.dtype.type(0)
        for j in range(len(data)):
            square = x.dtype.type(0)
            for k in range(x.shape[1]):
                square += (x[i, k] - data[j, k]) ** 2
            total += np.exp(square * factor)
        out[i] = total
    return out


METRICS = ("euclidean", "cityblock", "chebyshev", "canberra", "minkowski", "hamming")


def cdist(metric, p, real):
    """Compiles the loop for a metric, with its parameter as a constant."""
    root = real(1 / p)
    p = p if isinstance(p, int) else real(p)
    step, finish = {
        "euclidean": (lambda s, a, b: s + (a - b) ** 2, lambda s, n: np.sqrt(s)),
        "cityblock": (lambda s, a, b: s + abs(a - b), lambda s, n: s),
        "chebyshev": (lambda s, a, b: max(s, abs(a - b)), lambda s, n: s),
        "canberra": (lambda s, a, b: s + abs(a - b) / (abs(a) + abs(b)), lambda s, n: s),
        "minkowski": (lambda s, a, b: s + abs(a - b) ** p, lambda s, n: s**root),
        "hamming": (lambda s, a, b: s + real(a != b), lambda s, n: s / real(n)),
    }[metric]
    step, finish = inlined(step), inlined(finish)

    @inlined
    def distance(x, y, i, j):
        state = real(0)
        for k in range(x.shape[1]):
            state = step(state, x[i, k], y[j, k])
        return finish(state, x.shape[1])

    @parallel
    def loop(x, y):
        out = np.empty((len(x), len(y)), real)
        if len(x) == 1:
            for j in prange(len(y)):
                out[0, j] = distance(x, y, 0, j)
        else:
            for i in prange(len(x)):
                for j in range(len(y)):
                    out[i, j] = distance(x, y, i, j)
        return out

    return loop


@inlined
def share(x, part, parts):
    return x[len(x) * part // parts : len(x) * (part + 1) // parts]


@parallel
def bincount(x, size):
    bins = np.zeros((get_num_threads(), size), np.int64)
    for part in prange(len(bins)):
        for value in share(x, part, len(bins)):
            bins[part, value] += 1
    return bins.sum(0)


@parallel
def weighted_bincount(x, weights, size):
    bins = np.zeros((get_num_threads(), size))
    for part in prange(len(bins)):
        values, its_weights = share(x, part, len(bins)), share(weights, part, len(bins))
        for i in range(len(values)):
            bins[part, values[i]] += its_weights[i]
    return bins.sum(0)


@parallel
def histogram(x, size, low, high):
    bins = np.zeros((get_num_threads(), size), np.int64)
    scale = size / (high - low)
    for part in prange(len(bins)):
        for value in share(x, part, len(bins)):
            if low <= value <= high:
                bins[part, min(int((value - low) * scale), size - 1)] += 1
    return bins.sum(0)


@parallel
def row_bincounts(x, size):
    bins = np.zeros((len(x), size), np.int64)
    for row in prange(len(x)):
        for column in range(x.shape[1]):
            bins[row, x[row, column]] += 1
    return bins
