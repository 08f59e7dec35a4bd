"""scikit-learn's base class and error, or without it the little of them that is needed."""

import importlib.util
import inspect
from typing import TYPE_CHECKING, Any, Self

__all__ = ["BaseEstimator", "NotFittedError"]

if not TYPE_CHECKING and importlib.util.find_spec("sklearn"):
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
else:

    class NotFittedError(ValueError, AttributeError):
        """An estimator was used before `fit`."""

    class BaseEstimator:
        """An object whose parameters are the attributes that `__init__` names."""

        def get_params(self, deep: bool = True) -> dict[str, Any]:
            """The parameters, by name."""
            return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

        def set_params(self, **params: Any) -> Self:
            """Changes some parameters, which take effect at the next `fit`."""
            if unknown := params.keys() - self.get_params().keys():
                raise ValueError(f"{type(self).__name__} has no parameters {sorted(unknown)}")
            vars(self).update(params)
            return self
