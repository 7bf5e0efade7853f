"""Ten patterns of two classes in the plane. The paper does not define its own: these stand in."""

from collections.abc import Callable

import numpy as np
from sklearn.datasets import make_circles, make_moons

from qkern._utils.rows import Array

Pattern = Callable[[int, int], tuple[Array, Array]]
"""From a number of rows and a seed, X and labels of 0 and 1."""


def _region(contains: Callable[[Array, Array], Array]) -> Pattern:
    """The pattern of uniform points in a square, labelled 1 where `contains(u, v)`."""

    def draw(n_rows: int, seed: int) -> tuple[Array, Array]:
        X = np.random.default_rng(seed).uniform(-1, 1, (n_rows, 2))
        return X, contains(*X.T).astype(int)

    return draw


def _spiral(n_rows: int, seed: int) -> tuple[Array, Array]:
    """Two noisy spiral arms of one and a half turns, a class for each."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_rows) % 2
    radius = np.sqrt(rng.uniform(0.02, 1, n_rows))
    points = radius * np.exp(1j * np.pi * (3 * radius + y))
    return np.column_stack([points.real, points.imag]) + rng.normal(0, 0.06, (n_rows, 2)), y


PATTERNS: dict[str, Pattern] = {
    "half-plane": _region(lambda u, v: v > u / 2),
    "disc": _region(lambda u, v: np.hypot(u, v) < 0.8),
    "quadrants": _region(lambda u, v: u * v > 0),
    "wave": _region(lambda u, v: v > np.sin(2 * np.pi * u) / 2),
    "ring": _region(lambda u, v: np.abs(np.hypot(u, v) - 0.65) < 0.25),
    "stripes": _region(lambda u, v: np.sin(np.pi * (1.5 * u + v)) > 0),
    "moons": lambda n_rows, seed: make_moons(n_rows, noise=0.18, random_state=seed),
    "circles": lambda n_rows, seed: make_circles(n_rows, noise=0.11, factor=0.5, random_state=seed),
    "spiral": _spiral,
    "checkerboard": _region(lambda u, v: (np.floor(2 * u) + np.floor(2 * v)) % 2),
}
FIGURE_5 = ("moons", "circles", "spiral", "checkerboard")
"""The patterns of figures 5 and 6, which are also the last four of Table I."""
