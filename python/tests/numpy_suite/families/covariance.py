from numpy_suite import Suite

SUITE = Suite(
    functions=["cov", "corrcoef"],
    tests={
        "numpy.lib.tests.test_function_base": ["TestCov", "TestCorrCoef"],
        "numpy.lib.tests.test_regression": ["TestRegression::test_cov_parameters"],
    },
    differences={"No degrees of freedom left gives NaN": ["TestCov::test_wrong_ddof"]},
)
