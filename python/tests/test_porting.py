"""A statistics script runs unchanged but for its import."""

import json

import numpy as np

SCRIPT = """
import json

steps = np.arange(6000, dtype=np.float64).reshape(1000, 6)
x = np.exp((steps * 0.618 % 1 - 0.5) ** 3 * 20) + np.asarray([0, 10, 100, 1e3, 1e4, 1e5])
x[::97, 2] = np.nan
x[[3, 500], [0, 5]] = np.inf

x = x[np.isfinite(x).all(axis=1)]
z = (x - x.mean(axis=0)) / x.std(axis=0)
outlying = (np.abs(z) > 3) & ~np.isnan(z)
outliers = z[outlying]
z[outlying] = 0
scores = np.where(z < 0, -np.sqrt(np.maximum(-z, 0)), np.log(1 + z * z))
ends = np.take(scores, np.asarray([0, -1]), axis=1)

results = [outlying.sum(), outliers.mean(), scores.var(), scores.min(), ends.max(), len(x)]
print(json.dumps([float(result) for result in results] + np.mean(ends, axis=0).tolist()))
"""


def test_only_the_import_changes(run_script):
    expected = json.loads(run_script("import numpy as np" + SCRIPT))
    found = json.loads(run_script("import quernel as np" + SCRIPT))
    assert expected[0] > 0
    np.testing.assert_allclose(found, expected, rtol=1e-9)
