"""Seeded tables whose right verdict is known. Odd seeds give a continuous target."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pandas as pd

import qkern


def _size(rng):
    return int(np.exp(rng.uniform(np.log(80), np.log(500))))


def _target(signal, seed, rng, share=0.5):
    signal = (signal - signal.mean()) / (signal.std() or 1)
    noisy = signal + rng.choice([0, 0.1, 0.4]) * rng.normal(size=len(signal))
    if seed % 2:
        return noisy + 1e-3 * rng.normal(size=len(signal))
    return noisy > (0 if share == 0.5 else np.quantile(noisy, 1 - share))


def no_signal(seed, rng):
    X = rng.normal(size=(_size(rng), rng.integers(2, 7)))
    return X, _target(rng.normal(size=len(X)), seed, rng)


def linear(seed, rng):
    X = rng.normal(size=(_size(rng), rng.integers(2, 9)))
    return X, _target(X @ rng.normal(size=X.shape[1]), seed, rng)


def trees(seed, rng):
    X = rng.uniform(-1, 1, (_size(rng), rng.integers(2, 8)))
    sides = X[:, rng.integers(X.shape[1], size=(4, 2))] > rng.uniform(-0.5, 0.5, (4, 2))
    return X, _target(sides.all(axis=2) @ rng.normal(size=4), seed, rng)


def periodic(seed, rng):
    """Products and sums of sines, and plane waves, of angles or of columns in other units."""
    X = rng.uniform(0, 2 * np.pi, (_size(rng), rng.integers(2, 5)))
    rates = rng.choice([1, 1, 2, 3, 1.5], X.shape[1] if rng.random() < 0.3 else 1)
    angles = X * rates + rng.choice([0, 1]) * rng.uniform(0, np.pi, X.shape[1])
    signs = rng.choice([-1, 1], X.shape[1])
    waves = np.cos(angles).prod(axis=1), np.sin(angles).sum(axis=1), np.sin(angles @ signs)
    return X * rng.choice([1, 1, 57.3, 0.1]), _target(waves[rng.choice([0, 0, 1, 2])], seed, rng)


def parity(seed, rng):
    """Of flags, or of the signs of numbers, and with or without columns that play no part."""
    count = rng.integers(2, 10) if (are_flags := rng.random() < 0.7) else rng.integers(2, 4)
    X = rng.normal(size=(_size(rng), count + rng.choice([0, 0, 2])))
    signal = np.sign(X[:, :count]).prod(axis=1)
    return 1.0 * (X > 0) if are_flags else X, _target(signal, seed, rng)


def discrete(seed, rng):
    """A random value for each pair of levels, or their sum modulo 3."""
    levels = rng.integers(3, 7)
    X = rng.integers(levels, size=(_size(rng), rng.integers(2, 6)))
    lookup = rng.normal(size=(levels, levels))[X[:, 0], X[:, 1]]
    signal = lookup if rng.random() < 0.6 else 1.0 * (X[:, :2].sum(axis=1) % 3 == 0)
    return X, _target(signal, seed, rng)


def grouped(seed, rng):
    """Near copies of each patient, whose target follows a column or nothing."""
    ids = np.arange(_size(rng)) // rng.integers(2, 8)
    patients = rng.normal(size=(ids.max() + 1, rng.integers(2, 7)))
    signal = rng.normal(size=len(patients)) + rng.choice([0, 2]) * patients[:, 0]
    X = patients[ids] + 0.05 * rng.normal(size=(len(ids), patients.shape[1]))
    frame = pd.DataFrame(X).add_prefix("x").assign(patient_id=ids)
    return frame, _target(signal, seed, rng)[ids]


def ordered(seed, rng):
    """Random walks, and a target that follows another series and perhaps one of them."""
    X = rng.normal(size=(max(200, _size(rng)), rng.integers(2, 7))).cumsum(axis=0)
    signal = np.convolve(rng.normal(size=len(X) + 19), np.hanning(20), "valid")
    return X, _target(signal + rng.choice([0, 0.3]) * X[:, 0], seed, rng)


def imbalanced(seed, rng):
    """A rare class, or a target with a long tail."""
    X = rng.normal(size=(max(150, _size(rng)), rng.integers(2, 7)))
    signal = X[:, 0] + rng.choice([0, 1]) * X[:, 1] ** 2
    y = _target(signal, seed, rng, share=rng.choice([0.05, 0.1, 0.2]))
    return X, np.exp(y) if seed % 2 else y


def smooth(seed, rng):
    """Curves and products of columns, with little noise."""
    X = rng.uniform(-1, 1, (_size(rng), rng.integers(2, 6)))
    a, b = X[:, 0], X[:, 1]
    shapes = a * b, np.hypot(a, b), np.sin(np.pi * a * b) + X[:, -1], np.tanh(2 * X.sum(axis=1))
    return X, _target(shapes[rng.integers(4)], seed, rng)


WITH_NO_GAIN = [
    no_signal,
    linear,
    trees,
    periodic,
    parity,
    discrete,
    grouped,
    ordered,
    imbalanced,
    smooth,
]


def made_for_trees(seed, rng):
    """Stripes and a step in two heavy-tailed columns, among columns of noise."""
    X = rng.standard_cauchy(size=(400, 10))
    return X, (np.digitize(X[:, 0], [-3, -1, -0.3, 0.3, 1, 3]) % 2 == 1) | (X[:, 1] > 3)


def havlicek(seed, rng):
    return qkern.datasets.make_havlicek(400, random_state=seed)


def table(kind, seed):
    return kind(seed, np.random.default_rng(seed))


def verdict_alone(X, y, **options):
    """Without the rehearsal and the learning curve, which take seconds and come after it."""
    with (
        patch("qkern.comparison.run.device_answer", return_value={}),
        patch("qkern.comparison.details._CURVE_SHARES", ()),
    ):
        return qkern.compare(X, y, **options)


def calls(kind, seeds, **options):
    results = (verdict_alone(*table(kind, seed), **options) for seed in seeds)
    return Counter("equivalent" if each.equivalent else each.verdict for each in results)
