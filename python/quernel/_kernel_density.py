"""A fitted density estimate with scikit-learn's interface."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from quernel import _native
from quernel._array import Array
from quernel._binding import Depends, OnQueue, Operand, Result
from quernel._convert import as_numpy
from quernel._density import Bandwidth, Bounds, kde_bandwidth, walls
from quernel._estimator import BaseEstimator, NotFittedError

#: The version of the pickled state. It changes whenever an older one can no longer be read.
FORMAT = 1
_EUCLIDEAN = ("euclidean", "l2", "minkowski", "p")


class KernelDensity(BaseEstimator):
    """A density estimate that prepares its data once, as `sklearn.neighbors.KernelDensity` does.

    `bandwidth`, `kernel`, `rtol` and `bounds` are those of `quernel.kde`, except that "scott" and
    "silverman" are scikit-learn's rules, which ignore the data's scale. `metric` must be Euclidean.
    `algorithm`, `atol`, `breadth_first` and `leaf_size` are accepted and have no effect.

    After `fit`, `bandwidth_` is the bandwidth in use. It works in float64, and can be pickled.
    """

    def __init__(
        self,
        *,
        bandwidth: Bandwidth = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        bounds: Bounds = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.bounds = bounds

    def fit(self, X: Operand, y: object = None, sample_weight: Operand | None = None) -> Self:
        """Copies and prepares `X` (n, d). `y` is ignored."""
        if self.metric not in _EUCLIDEAN or self.metric_params not in (None, {}, {"p": 2}):
            raise ValueError(
                f"metric: only the Euclidean one is supported, but got "
                f"{self.metric!r} with {self.metric_params}"
            )
        data = _table(X).copy()
        if not np.isfinite(data).all():
            raise ValueError("X: must be finite, but holds NaN or infinity")
        weights = None
        if sample_weight is not None:
            weights = _reals(sample_weight, "sample_weight").copy()
            weights = np.full(len(data), weights) if weights.ndim == 0 else weights
        options: dict[str, Any] = {
            "kernel": self.kernel,
            "rtol": self.rtol,
            "bounds": walls(self.bounds),
        }
        bandwidth = self._resolve(data, weights, options)
        inputs = {"data": data, "weights": weights, "bandwidth": bandwidth, **options}
        self._model, self._inputs = _prepare(inputs), inputs
        self.bandwidth_, self.n_features_in_ = bandwidth, data.shape[1]
        vars(self).pop("feature_names_in_", None)
        if (names := _names(X)) is not None:
            self.feature_names_in_ = names
        return self

    def score_samples(
        self, X: Operand, *, queue: OnQueue = None, depends: Depends = None
    ) -> Result:
        """The log density at each row of `X`. A row with NaN gives NaN."""
        model, name = self._fitted(), type(self).__name__
        x = X if isinstance(X, Array) and X.ndim == 2 else _table(X)
        if x.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {x.shape[1]} features, but {name} is expecting "
                f"{self.n_features_in_} features as input"
            )
        given, known = _names(X), getattr(self, "feature_names_in_", None)
        if given is not None and known is not None and list(given) != list(known):
            raise ValueError(
                f"X: the feature names should match those that were passed during fit, "
                f"{list(known)}, but are {list(given)}"
            )
        return _native.call("kde_evaluate", x, model=model, log=True, queue=queue, depends=depends)

    def score(self, X: Operand, y: object = None) -> float:
        """The log likelihood of the rows of `X` together. `y` is ignored."""
        return float(_native.call("sum", self.score_samples(X)))

    def sample(
        self,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> Result:
        """`n_samples` rows drawn from the density, with any kernel."""
        model = self._fitted()
        if random_state is None or isinstance(random_state, np.random.RandomState):
            entropy = (random_state or np.random).bytes(8)
        else:
            entropy = np.random.default_rng(random_state).bytes(8)
        seed = int.from_bytes(entropy, "little", signed=True)
        return _native.call("kde_sample", seed, model=model, count=n_samples)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"} | {
            "_format": FORMAT
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("_format") != FORMAT:
            raise ValueError(
                f"this KernelDensity was pickled in format {state.get('_format')}, "
                f"and this quernel reads format {FORMAT}"
            )
        vars(self).update({name: value for name, value in state.items() if name != "_format"})
        if "_inputs" in state:
            self._model = _prepare(state["_inputs"])

    def _fitted(self) -> _native.Prepared:
        if not hasattr(self, "_model"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet: call fit first"
            )
        return self._model

    def _resolve(
        self, data: npt.NDArray[Any], weights: npt.NDArray[Any] | None, options: dict[str, Any]
    ) -> Any:
        """The bandwidth as a number or an array of its own."""
        (count, width), given = data.shape, self.bandwidth
        if isinstance(given, numbers.Real):
            return given
        if not isinstance(given, str):
            return _reals(given, "bandwidth").copy()
        if given in ("scott", "silverman"):
            return (count if given == "scott" else count * (width + 2) / 4) ** (-1 / (width + 4))
        return kde_bandwidth(data, given, weights=weights, **options)


def _prepare(inputs: dict[str, Any]) -> _native.Prepared:
    model = _native.unfitted_density()
    _native.call("kde_fit", model=model, **inputs)
    return model


def _reals(values: Any, name: str) -> npt.NDArray[Any]:
    """`values` as float64, unless they are integers that it would round."""
    try:
        array = as_numpy(values, name)
    except TypeError as error:
        raise TypeError(f"{error} (sparse and masked input is not supported)") from None
    if array.dtype.kind == "c":
        raise ValueError(f"{name}: Complex data not supported")
    is_long = array.dtype.kind in "iu" and array.dtype.itemsize == 8
    return array if is_long else array.astype(np.float64, copy=False)


def _table(values: Operand) -> npt.NDArray[Any]:
    """Rows of real numbers, refused in the words that scikit-learn's users and checks know."""
    table = _reals(values, "X")
    if table.ndim != 2:
        raise ValueError(
            f"X: expected a 2D array, got shape {table.shape}. Reshape your data "
            "with .reshape(-1, 1) if it has one feature"
        )
    for size, unit in zip(table.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X: found 0 {unit}(s) (shape={table.shape}) while a minimum of 1 is required."
            )
    return table


def _names(table: object) -> npt.NDArray[Any] | None:
    """A data frame's column names, if all are strings."""
    columns = list(getattr(table, "columns", ()))
    return (
        np.array(columns, object)
        if columns and all(isinstance(each, str) for each in columns)
        else None
    )
