"""The encoding of raw columns that the classifier finds when it is given no feature map."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern.backends.simulator import Simulator
from qkern.feature_maps.layered import AngleFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.models.multiclass import fit_temperature, probabilities
from qkern.models.tuning import default_families
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.measured import MeasuredReadouts
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.objective import Target
from qkern.models.variational.training import Trainer
from qkern.selection.optimizers import Optimizer
from qkern.selection.splitting import folds, subsample

N_QUBITS = 4
_DECAYS = (30.0, 3.0, 0.3)
_MOST_ANGLES = 5
_TUNING_STEPS = 100
_TUNING_ROWS = 3000


def linear_layer_model(X: Array, target: Target, ansatz: Ansatz) -> CircuitModel:
    """Untrained: each circuit turns its qubits by its own weighted sums of the standard columns."""
    n_circuits = target.signs.shape[1]
    projection = np.zeros((X.shape[1], n_circuits * N_QUBITS))
    scaling = Scaling.robust(X).but(projection=projection)
    return replace(CircuitModel.blank(AngleFeatureMap(), ansatz, n_circuits), scaling=scaling)


def find_encoding(
    X: Array,
    target: Target,
    ansatz_for: Callable[[int], Ansatz],
    trainer: Trainer,
    any_width: bool,
    rng: np.random.Generator,
) -> tuple[CircuitModel, bool, float]:
    """The model for `trainer` to train, whether to go on from its angles, and its temperature.

    Cross-validation on the exact simulator chooses the decay of the linear layer, or else a map
    that `QuantumSVC` would try on these raw values, if the ansatz can take `any_width`. Shots are
    dear, so under them training goes on from the exact optimum.
    """
    layered = linear_layer_model(X, target, ansatz_for(N_QUBITS))
    n_circuits = len(layered.bias)
    candidates = [replace(layered, decay=decay) for decay in _DECAYS]
    if any_width and X.shape[1] <= _MOST_ANGLES:
        kernels: list[Any] = [k for family in default_families(X) for k in family.kernels]
        candidates += [
            CircuitModel.blank(k.feature_map, ansatz_for(X.shape[1]), n_circuits)
            for k in kernels
            if k.scaling is None
        ]

    steps = trainer.optimizer.max_iter if trainer.learns_projection else _TUNING_STEPS
    optimizer = Optimizer("lbfgs", min(steps, _TUNING_STEPS), tol=1e-3)
    tuner = Trainer(Simulator(device="cpu"), optimizer, learns_bias=trainer.learns_bias)
    sample = subsample(target.codes, max(_TUNING_ROWS // n_circuits, 40 * n_circuits), rng)
    is_sampled, X, target = len(sample) < len(X), X[sample], target.of_rows(sample)
    splits = folds(X, target.codes, 3, rng)
    best, least, temperature = candidates[0], np.inf, 1 / target.sharpness
    for candidate in track(candidates if splits else [], "Choosing the encoding"):
        error, held_out = 0.0, np.zeros(target.signs.shape).squeeze()
        for train, test in splits:
            if error < least:  # or else it has lost already
                model, _ = tuner.train(candidate, X[train], target.of_rows(train), rng, warm=False)
                held_out[test] = MeasuredReadouts(tuner.backend, model, X[test]).decisions().mean
                error += _brier_score(held_out[test], target.of_rows(test))
        if error < least:
            best, least = candidate, error
            temperature = fit_temperature(held_out, target.codes, target.weights)
    if trainer.learns_projection and not is_sampled:
        return best, False, temperature
    # Either the layer must be ready before the trainer starts, or restarts are cheaper here.
    best, _ = replace(tuner, n_starts=max(3, trainer.n_starts)).train(
        best, X, target, rng, warm=False
    )
    return best, trainer.learns_projection or not trainer.backend.exact, temperature


def _brier_score(decisions: Array, target: Target) -> float:
    """It varies less than accuracy, and forgives a confident miss."""
    misses = probabilities(decisions, 1 / target.sharpness)
    misses[np.arange(len(misses)), target.codes] -= 1
    return float(target.weights @ np.square(misses).sum(axis=1))
