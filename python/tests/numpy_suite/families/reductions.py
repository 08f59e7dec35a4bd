import numpy as np
from numpy_suite import Suite

ORDERED = ["min", "max", "amin", "amax", "nanmin", "nanmax", "ptp"]
ORDERED += ["argmin", "argmax", "nanargmin", "nanargmax"]
OTHERS = ["sum", "nansum", "mean", "nanmean", "average", "var", "std", "nanvar", "nanstd"]
OTHERS += ["count_nonzero", "all", "any"]

SUITE = Suite(
    functions=ORDERED + OTHERS,
    tests={
        "numpy.lib.tests.test_nanfunctions": [
            "TestNanFunctions_MinMax",
            "TestNanFunctions_ArgminArgmax",
            "TestNanFunctions_NumberTypes",
            "TestNanFunctions_SumProd",
            "TestNanFunctions_MeanVarStd",
        ],
        "numpy.lib.tests.test_function_base": [
            "TestAny",
            "TestAll",
            "TestAverage",
            "TestAmax",
            "TestAmin",
            "TestPtp",
        ],
        "numpy._core.tests.test_multiarray": [
            "TestArgmaxArgminCommon",
            "TestArgmax",
            "TestArgmin",
            "TestMinMax",
            "TestStats",
            "TestMethods::test_all_where",
            "TestMethods::test_any_where",
        ],
        "numpy._core.tests.test_numeric": [
            "TestNonarrayArgs",
            "TestBoolArray",
            "TestNonzero",
            "TestStdVar",
            "TestStdVarComplex",
        ],
        "numpy._core.tests.test_ufunc": [
            "TestUfunc::test_sum_stability",
            "TestUfunc::test_sum",
            "TestUfunc::test_sum_complex",
            "TestUfunc::test_sum_initial",
            "TestUfunc::test_sum_where",
            "TestUfunc::test_scalar_reduction",
            "TestUfunc::test_zerosize_reduction",
        ],
        "numpy._core.tests.test_umath": ["TestMinMax"],
    },
    # Complex numbers have no order.
    declines=lambda name, args, kwargs: name in ORDERED and np.iscomplexobj(args[0]),
)
