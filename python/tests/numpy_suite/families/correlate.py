from numpy_suite import Suite

SUITE = Suite(
    functions=["correlate", "convolve"],
    tests={"numpy._core.tests.test_numeric": ["TestCorrelate", "TestConvolve"]},
)
