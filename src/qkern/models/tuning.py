"""How the SVM and ridge models choose a kernel, learn its weights, and choose a penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeGuard, TypeVar

import numpy as np

from qkern._utils.config import config_context
from qkern._utils.params import Seed
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.kernels.base import Kernel, WrappingKernel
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
from qkern.learning.scoring import Scoring
from qkern.learning.select import Family, Selection, select
from qkern.learning.splitting import Fold, generator, merged
from qkern.models.defaults import own_kernels
from qkern.models.solver import Solver
from qkern.models.validation import KernelValidation, Setting

First = TypeVar("First")
Second = TypeVar("Second")

# Not tuned: these trade time for accuracy. The figures are for the default SVMs, on twelve public
# tables of up to 400 training rows, by their mean accuracy or R² on the other rows.
_N_PARTS = 3
"""How often weights are learned for validation. Six take 40% longer, and gain .002.

Two gain .006 on these tables, but each learns from only half of the rows.
"""
_PART_ROWS = MOST_ROWS // 2
"""The rows from which each part learns its weights: half of what the final weights see."""
_PART_GRADIENTS = 7
"""The optimiser's budget in each part. Three lose .005; 14 take a quarter longer, and gain .002."""
_FINAL_GRADIENTS = 6
"""The gradient evaluations for the final weights, which start from the parts' weights. Half or
twice as many move the score by under 0.002."""
_SCREENED_ROWS = 300
"""The rows on which rival kernels are screened. Half or twice as many changed no score."""
_MOST_RIVALS = 2
"""The screened kernels that are validated. Four take a sixth longer, and gain .001."""
_NEAR_LOG_LIKELIHOOD = 15
"""How far a validated rival may trail the likeliest one. Half or twice that changed no score."""
_CLEAR_GAIN = 1.0
"""The standard errors by which a rival must win: the usual one-standard-error rule."""
_LIKELIHOOD_DECIMALS = 6
"""Kernels whose log likelihoods differ only by rounding errors tie, and keep their order."""


@dataclass(frozen=True)
class TuningChoice:
    """The kernel and the setting for the final fit."""

    kernel: Kernel
    setting: Setting
    selection: Selection | None
    """The trials that they were chosen from, or None if no rows were held out."""


def tune(
    candidates: list[Kernel],
    solver: Solver,
    *,
    scoring: Scoring | None,
    random_state: Seed,
    always_validate: bool,
) -> TuningChoice:
    """Choose among these kernels, or the default ones if there are none, and among the settings.

    If there is only one of each, rows are held out only on request, as calibration needs them.
    """
    is_fixed = len(candidates) == len(solver.settings) == 1 and not _is_learner(candidates[0])
    if is_fixed and not always_validate:
        return TuningChoice(candidates[0], solver.settings[0], selection=None)
    validation = solver.validation(generator(random_state))
    if not candidates:
        candidates = own_kernels(solver.data)
    first, *rivals = candidates
    if _is_learner(first):
        families = _learned_families(first, rivals, validation)
    else:
        families = [Family(candidates)]
    selection = select(families, validation.validate_given, scoring)
    setting = dict(selection.best.params)
    kernel = setting.pop("kernel")
    return TuningChoice(kernel, setting, selection)


def learns_weights(kernel: object) -> bool:
    """Whether tuning learns the weights of this kernel, or of the first in this list.

    In a list, all the kernels must be exact, and the others must need no fit.
    """
    if not isinstance(kernel, list):
        return _is_learner(kernel)
    if not kernel or not all(isinstance(each, Kernel) and each.exact for each in kernel):
        return False
    first, *rivals = kernel
    return _is_learner(first) and not any(map(_may_need_fit, rivals))


def _is_learner(kernel: object) -> TypeGuard[FeatureKernel]:
    """Whether this is one kernel with `weights="auto"`."""
    return isinstance(kernel, FeatureKernel) and kernel.supervised


def _may_need_fit(kernel: Kernel) -> bool:
    return kernel.supervised or isinstance(kernel, FeatureKernel | WrappingKernel)


class _ValidatedPart(NamedTuple):
    """What some of the folds gave, under weights that were learned without their held-out rows."""

    point: Array
    """Where the optimiser of the weights stopped."""
    outputs: Array
    """For each setting, the outputs of those held-out rows, and 0 for the other rows."""


class _Screening(NamedTuple):
    """How well a Gaussian process with a fixed kernel explains the targets."""

    kernel: Kernel
    log_likelihood: float
    noise: TargetNoise


def _learned_families(
    learner: FeatureKernel, rivals: Sequence[Kernel], validation: KernelValidation
) -> list[Family]:
    """The finished trials of a kernel with learned weights, and of its rivals, for `select`.

    The families are that kernel at its likeliest penalty, then at other penalties, and then the
    few `rivals` under which the targets are likeliest. Each needs a clear gain over those before.

    Weights that had seen the held-out rows would flatter the kernel, so each part of the folds
    learns its own. The final weights start from their mean.
    """
    with config_context(client=None):  # these jobs are too small to be worth a trip to a cluster
        features = _features_to_learn_from(learner, validation)
        screened_rows = _rows_to_screen(validation.sample)
        parts, screenings = _side_by_side(
            [partial(_validate_part, features, folds, validation) for folds in _parts(validation)],
            [partial(_screen, kernel, screened_rows) for kernel in rivals],
        )
        [learned], trials_by_rival = _side_by_side(
            [partial(_learn_final_weights, features, parts)],
            [partial(validation.validate_rival, *leader) for leader in _leaders(screenings)],
        )
    settings, likeliest_position = validation.settings_for_learned(learned.noise)
    if parts:
        outputs = np.sum([part.outputs for part in parts], axis=0)
    else:  # there are too few rows for any fold, so only the shape of the outputs matters
        outputs = validation.held_out(np.eye(len(validation.sample)), settings, [])
    other_trials = list(validation.trials(learner.but(**learned.params), settings, outputs))
    likeliest_trial = other_trials.pop(likeliest_position)
    rival_trials = [trial for trials in trials_by_rival for trial in trials]
    # Each family's one candidate is a list of finished trials, so validating only goes through it.
    return [
        Family([trials], min_gain=_CLEAR_GAIN, validate=iter)
        for trials in ([likeliest_trial], other_trials, rival_trials)
        if trials
    ]


def _features_to_learn_from(learner: FeatureKernel, validation: KernelValidation) -> TrainingData:
    """The features of the validation's sample, followed by those of more rows, up to MOST_ROWS."""
    pool, sample_rows = validation.pool, validation.rows_in_pool
    further_rows = np.setdiff1d(pool.subsample(MOST_ROWS, generator(0)), sample_rows)
    n_further = max(0, MOST_ROWS - len(sample_rows))
    data = pool.take(np.concatenate([sample_rows, further_rows[:n_further]]))
    return data.with_rows(learner.features_job(data.X).run())


def _parts(validation: KernelValidation) -> list[list[Fold]]:
    """The validation's folds, dealt into a few parts."""
    numbers = np.arange(len(validation.folds))
    if validation.sample.order is None:
        part_of_fold = numbers % _N_PARTS
    else:  # stretches of an order go with those next to them, which share their gaps
        part_of_fold = numbers * _N_PARTS // len(numbers)
    return [
        [validation.folds[number] for number in numbers[part_of_fold == part]]
        for part in np.unique(part_of_fold)
    ]


def _validate_part(
    features: TrainingData, folds: Sequence[Fold], validation: KernelValidation
) -> _ValidatedPart:
    """Learn weights from the rows that all these folds train on, and validate the folds."""
    train, _ = merged(folds)
    learned = learn_weights(features.take(train), most_rows=_PART_ROWS, gradients=_PART_GRADIENTS)
    settings, _ = validation.settings_for_learned(learned.noise)
    gram = RadialKernel(**learned.params)(features.X[: len(validation.sample)])
    return _ValidatedPart(learned.point, validation.held_out(gram, settings, folds))


def _learn_final_weights(features: TrainingData, parts: list[_ValidatedPart]) -> Learned:
    """Learn weights from all the rows, starting from the mean of the parts' weights."""
    if not parts:
        return learn_weights(features)
    start = np.mean([part.point for part in parts], axis=0)
    return learn_weights(features, start, gradients=_FINAL_GRADIENTS)


def likeliest(kernels: Sequence[Kernel], data: TrainingData) -> list[tuple[Kernel, TargetNoise]]:
    """The few kernels under which a sample of the targets is likeliest, each with its noise."""
    screened_rows = _rows_to_screen(data)
    return _leaders([_screen(kernel, screened_rows) for kernel in kernels])


def _rows_to_screen(data: TrainingData) -> TrainingData:
    rows, _ = distinct_rows(data, _SCREENED_ROWS)
    return data.take(rows)


def _screen(kernel: Kernel, data: TrainingData) -> _Screening:
    """Judge a kernel by the marginal likelihood, which is far cheaper than cross-validation."""
    log_likelihood, noise = evidence(kernel(data.X), data)
    return _Screening(kernel, round(log_likelihood, _LIKELIHOOD_DECIMALS), noise)


def _leaders(screenings: list[_Screening]) -> list[tuple[Kernel, TargetNoise]]:
    """The likeliest few kernels with their noise, leaving out any that trail the first by far."""
    ranked = sorted(screenings, key=lambda screening: -screening.log_likelihood)
    return [
        (screening.kernel, screening.noise)
        for screening in ranked[:_MOST_RIVALS]
        if screening.log_likelihood >= ranked[0].log_likelihood - _NEAR_LOG_LIKELIHOOD
    ]


def _side_by_side(
    first: Sequence[Callable[[], First]], second: Sequence[Callable[[], Second]]
) -> tuple[list[First], list[Second]]:
    """The results of two lists of tasks, which share the threads so that none stands idle."""
    results: list[Any] = parallel_map(lambda task: task(), [*first, *second])
    return results[: len(first)], results[len(first) :]
