"""How the SVM and ridge models choose a kernel, learn its weights, and choose a penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from qkern._utils.config import config_context
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel
from qkern.kernels.radial import FeatureKernel, RadialKernel
from qkern.kernels.training.weights import (
    MOST_ROWS,
    Learned,
    TargetNoise,
    distinct_rows,
    evidence,
    learn_weights,
)
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial
from qkern.learning.select import Family
from qkern.learning.splitting import Fold, generator, merged

Settings = list[dict[str, float]]
"""Values of a model's own parameters, such as C."""
_PARTS, _PART_ROWS, _PART_GRADIENTS, _LAST_GRADIENTS = 3, 1200, 7, 6
_SCREENED_ROWS, _CHALLENGERS, _NEAR_EVIDENCE = 300, 2, 15
_CLEAR_GAIN = 1.0


class Validation(ABC):
    """Held-out outputs for a `sample` of the rows in `pool`, whose numbers are `rows`."""

    pool: TrainingData
    sample: TrainingData
    rows: Array
    folds: Sequence[Fold]

    @abstractmethod
    def settings(self, noise: TargetNoise | None = None) -> Settings:
        """Those to try on any kernel. With a kernel's noise, fewer may do."""

    @abstractmethod
    def settings_around(self, noise: TargetNoise) -> tuple[Settings, int]:
        """Those to try on a learned kernel, and the position of the one that its noise asks for."""

    @abstractmethod
    def held_out(self, gram: Array, settings: Settings, folds: Sequence[Fold]) -> Array:
        """For each setting, an output for each row. Those outside the folds' test rows are 0."""

    @abstractmethod
    def row_scores(self, outputs: Array) -> Array: ...

    def trials(self, kernel: Kernel, settings: Settings, outputs: Array) -> Iterator[Trial]:
        for setting, own in zip(settings, outputs, strict=True):
            yield Trial({"kernel": kernel} | setting, self.sample, own, self.row_scores(own))

    def validate(
        self, kernel: Kernel, gram: Array, noise: TargetNoise | None = None
    ) -> Iterator[Trial]:
        settings = self.settings(noise)
        return self.trials(kernel, settings, self.held_out(gram, settings, self.folds))


def learned_families(
    start: FeatureKernel, others: Sequence[Kernel], validation: Validation
) -> list[Family]:
    """The kernel with learned weights, and then its rivals, each of which needs a clear gain.

    The rivals are other penalties, and the few `others` under which the targets are likeliest.
    Weights that had seen the held-out rows would flatter the kernel, so each third of the folds
    learns its own. The last weights start from their mean.
    """
    pool, sample = validation.pool, validation.sample
    more = np.setdiff1d(pool.subsample(MOST_ROWS, generator(0)), validation.rows)
    rows = np.concatenate([validation.rows, more[: max(0, MOST_ROWS - len(sample))]])
    with config_context(client=None):  # these jobs are too small to be worth a trip to a cluster
        features = pool.take(rows).with_rows(start.features_job(pool.X[rows]).run())
        own, screened = features.X[: len(sample)], _screened_rows(sample)

        def validate_part(folds: Sequence[Fold]) -> tuple[Array, Array]:
            train, _ = merged(folds)
            learned = learn_weights(features.take(train), None, _PART_ROWS, _PART_GRADIENTS)
            settings, _ = validation.settings_around(learned.noise)
            gram = RadialKernel(**learned.params)(own)
            return learned.point, validation.held_out(gram, settings, folds)

        # Stretches of an order go with those next to them, which share their gaps.
        numbers = np.arange(len(validation.folds))
        part_of = numbers % _PARTS if sample.order is None else numbers * _PARTS // len(numbers)
        parts = [[validation.folds[k] for k in numbers[part_of == p]] for p in np.unique(part_of)]
        found = _together(
            *(partial(validate_part, folds) for folds in parts),
            *(partial(_screen, kernel, screened) for kernel in others),
        )
        points, outputs = zip(*found[: len(parts)], strict=True) if parts else ((), ())

        def learn_last() -> Learned:
            if not parts:
                return learn_weights(features)
            return learn_weights(features, np.mean(points, axis=0), gradients=_LAST_GRADIENTS)

        def challenge(kernel: Kernel, noise: TargetNoise) -> list[Trial]:
            return list(validation.validate(kernel, kernel(sample.X), noise))

        learned, *rivals = _together(
            learn_last, *(partial(challenge, *each) for each in _leaders(found[len(parts) :]))
        )
    settings, preferred = validation.settings_around(learned.noise)
    held_out = (
        np.sum(outputs, axis=0) if parts else validation.held_out(np.eye(len(sample)), settings, [])
    )
    trials = list(validation.trials(start.but(**learned.params), settings, held_out))
    batches = [trials.pop(preferred)], trials, [trial for each in rivals for trial in each]
    return [Family([batch], _CLEAR_GAIN, validate=iter) for batch in batches if batch]


def likeliest(kernels: Sequence[Kernel], data: TrainingData) -> list[tuple[Kernel, TargetNoise]]:
    """The few under which the targets of some of these rows are likeliest."""
    screened = _screened_rows(data)
    return _leaders([_screen(kernel, screened) for kernel in kernels])


def _screened_rows(data: TrainingData) -> TrainingData:
    return data.take(distinct_rows(data, _SCREENED_ROWS)[0])


def _leaders(found: list[tuple[float, Kernel, TargetNoise]]) -> list[tuple[Kernel, TargetNoise]]:
    first = sorted(found, key=lambda each: -each[0])[:_CHALLENGERS]
    return [each[1:] for each in first if each[0] >= first[0][0] - _NEAR_EVIDENCE]


def _screen(kernel: Kernel, data: TrainingData) -> tuple[float, Kernel, TargetNoise]:
    log_likelihood, noise = evidence(kernel(data.X), data)
    return round(log_likelihood, 6), kernel, noise


def _together(*tasks: Callable[[], Any]) -> list[Any]:
    return parallel_map(lambda task: task(), tasks)
