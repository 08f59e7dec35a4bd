import numpy as np
from numpy_suite import Suite


def declines(name, args, kwargs):
    """Complex numbers have no order, and `out` has exactly the result's shape."""
    if name.endswith("median"):
        return np.iscomplexobj(args[0])
    given = dict(zip(["a", "q", "axis", "out"], args, strict=False)) | kwargs
    lone = np.ndim(given["q"]) == 0 and given.get("axis") is None and not given.get("keepdims")
    return lone and np.shape(given.get("out")) == (1,)


SUITE = Suite(
    functions=["median", "nanmedian", "quantile", "nanquantile", "percentile", "nanpercentile"],
    tests={
        "numpy.lib.tests.test_function_base": ["TestMedian", "TestPercentile", "TestQuantile"],
        "numpy.lib.tests.test_nanfunctions": [
            "TestNanFunctions_NumberTypes",
            "TestNanFunctions_Median",
            "TestNanFunctions_Percentile",
            "TestNanFunctions_Quantile",
        ],
    },
    differences={
        "weights may sum past the largest float": [
            "TestQuantile::test_inf_zeroes_err[f8-weights3]"
        ],
    },
    declines=declines,
)
