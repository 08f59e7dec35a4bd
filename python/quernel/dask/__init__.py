"""quernel's functions over chunked Dask arrays, as accurate as on one machine.

Each takes the arguments of the function of the same name, less `queue` and `depends`, and returns
Dask arrays that are not yet computed. Install it with the extra: `quernel[dask]`.
"""

from quernel.dask._counts import bincount, histogram
from quernel.dask._covariance import cov
from quernel.dask._density import kde
from quernel.dask._distances import cdist, knn
from quernel.dask._reductions import max, mean, min, std, var

__all__ = [
    "bincount",
    "cdist",
    "cov",
    "histogram",
    "kde",
    "knn",
    "max",
    "mean",
    "min",
    "std",
    "var",
]
