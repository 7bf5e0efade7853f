"""The two ways to a score's variance: the delta method, and the jackknife.

Both give an influence for each independent set of rows. The squares of the influences add up to the
variance, and those of two models on the same rows subtract to give the influences of their gap.
"""

import numpy as np

from qkern._utils.rows import Array


def summed_influences(terms: Array, clusters: Array) -> Array:
    """For a score that is a sum of `terms`, one for each row: the influence of each cluster."""
    sums = np.bincount(clusters, terms)
    bessel_correction = len(sums) / max(1, len(sums) - 1)
    return (sums - sums.mean()) * bessel_correction**0.5


def jackknife_influences(scores: Array) -> Array:
    """The influence of each block of rows, from the `scores` that are left without each block.

    A block without which the score is undefined has none.
    """
    is_defined = np.isfinite(scores)
    if not is_defined.any():
        return np.zeros(len(scores))
    deviations = np.where(is_defined, scores[is_defined].mean() - scores, 0)
    return deviations * ((len(scores) - 1) / len(scores)) ** 0.5
