"""Cases that are drawn at random, so that nobody has tuned for them.

A case depends only on its name, `random-SEED-INDEX`. Sizes are log-uniform, and are capped only so
that a call takes a fraction of a second.
"""

import re
from dataclasses import replace

from harness.case import Case

from . import arrays, points
from .dice import Dice

#: How often each family is drawn.
FAMILIES = {
    arrays.reduction: 5,
    arrays.order_statistic: 2,
    arrays.counting: 3,
    arrays.cov: 1,
    arrays.correlation: 1,
    arrays.unary: 1,
    arrays.binary: 1,
    points.distances_between: 3,
    points.nearest: 1.5,
    points.sparse_distances: 1,
    points.kde: 1.5,
}


def draw(seed: int, index: int) -> Case:
    dice = Dice(seed, index)
    return replace(dice.weighted(FAMILIES)(dice), name=f"random-{seed}-{index}")


def named(name: str) -> Case | None:
    """The drawn case of that name, if it is the name of one."""
    found = re.fullmatch(r"random-(\d+)-(\d+)", name)
    return draw(int(found[1]), int(found[2])) if found else None
