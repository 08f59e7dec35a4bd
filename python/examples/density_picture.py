"""Draws the density of two columns of the Wisconsin breast cancer table.

    python python/examples/density_picture.py density.png

It needs matplotlib, and scikit-learn for its copy of Wolberg, Street and Mangasarian's table.
"""

import sys

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import quernel

COLUMNS = ["mean radius", "mean concave points"]


def main(path: str) -> None:
    table = load_breast_cancer()
    data = table.data[:, [list(table.feature_names).index(name) for name in COLUMNS]]
    across, up = np.meshgrid(np.linspace(6, 29, 300), np.linspace(0, 0.21, 200))
    grid = np.column_stack([across.ravel(), up.ravel()])
    # The second column cannot be negative, so the estimate is reflected at zero.
    density = quernel.kde(grid, data, "scott", bounds=[None, (0, None)], rtol=1e-4)

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    levels = [0, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 4, 5]
    heights = density.reshape(up.shape)
    bands = axes.contourf(across, up, heights, levels, cmap="Blues", norm=PowerNorm(0.5))
    axes.plot(*data.T, ".", color="black", markersize=1.5)
    axes.set(
        xlabel=COLUMNS[0], ylabel=COLUMNS[1], title=f"Cell nuclei of {len(data)} breast masses"
    )
    figure.colorbar(bands, label="density")
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "density.png")
