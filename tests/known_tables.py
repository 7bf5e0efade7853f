"""Seeded tables whose right verdict is known."""

from collections import Counter

import numpy as np

import qkern


def _features(rng):
    return rng.normal(size=(rng.integers(50, 121), rng.integers(2, 6)))


def random_labels(seed):
    X = _features(rng := np.random.default_rng(seed))
    return X, rng.random(len(X)) < rng.choice([0.5, 0.3])


def linear_rule(seed):
    X = _features(rng := np.random.default_rng(seed))
    margins = X @ rng.normal(size=X.shape[1])
    return X, margins / margins.std() + rng.choice([0, 0.5]) * rng.normal(size=len(X)) > 0


def made_for_trees(seed):
    """Stripes and a step in two heavy-tailed columns, among columns of noise."""
    X = np.random.default_rng(seed).standard_cauchy(size=(400, 10))
    return X, (np.digitize(X[:, 0], [-3, -1, -0.3, 0.3, 1, 3]) % 2 == 1) | (X[:, 1] > 3)


def havlicek(seed):
    return qkern.datasets.make_havlicek(400, random_state=seed)


def verdicts(make_table, count, **options):
    return Counter(qkern.compare(*make_table(seed), **options).verdict for seed in range(count))
