from numpy_suite import Suite

SUITE = Suite(
    functions=["bincount", "digitize", "histogram", "histogram2d", "histogram_bin_edges"],
    tests={
        "numpy.lib.tests.test_function_base": ["TestBincount", "TestDigitize"],
        "numpy.lib.tests.test_histograms": ["TestHistogram", "TestHistogramOptimBinNums"],
        "numpy.lib.tests.test_twodim_base": ["TestHistogram2d"],
    },
)
