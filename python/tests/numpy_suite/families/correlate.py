from numpy_suite import Suite

SUITE = Suite(
    functions=["correlate", "convolve"],
    tests={"numpy._core.tests.test_numeric": ["TestCorrelate", "TestConvolve"]},
    # None means an argument's default everywhere in quernel, where NumPy refuses it.
    declines=lambda name, args, kwargs: kwargs.get("mode", "") is None,
)
