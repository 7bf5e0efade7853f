"""The encoding of raw columns that a model finds when it is given no feature map."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.layered import AngleFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, score
from qkern.learning.select import Family, Proposer
from qkern.learning.splitting import generator
from qkern.models.defaults import RAW, default_kernels
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.training import TrainingJob

N_QUBITS, _MOST_LAYER_QUBITS, _MOST_RAW_QUBITS = 4, 8, 5
_WIDE_SPREADS, _FEWEST_ROWS, _FEW_COLUMNS, _GOOD_R2 = (2.0, 5.0), 50, 3, 0.9
_TUNING_STEPS, _TUNING_ROWS, _RANKED_ROWS = 100, 3000, 200


def linear_layer(ansatz: Ansatz, data: TrainingData, decay: float) -> CircuitModel:
    """Untrained: each circuit turns its qubits by its own weighted sums of the standard columns."""
    if ansatz.n_qubits > _MOST_LAYER_QUBITS:  # its gradient takes the matrix of W†fW
        raise ValueError(
            f"The ansatz has {ansatz.n_qubits} qubits, and the encoding that is learned when no "
            f"feature map is given takes at most {_MOST_LAYER_QUBITS}. Give a feature map."
        )
    projection = np.zeros((data.X.shape[1], data.targets.shape[1] * ansatz.n_qubits))
    scaling = Scaling.robust(data.X, data.weights)
    if not data.classifies:
        # A few frequencies cannot follow a target through the crowded end of a skewed column. But
        # the ranks of few rows are too uneven to count in full.
        share = min(len(data) / _RANKED_ROWS, 1) / 2
        scaling = scaling.towards_ranks(data.X, data.weights, share)
    scaling = scaling.but(projection=projection)
    return CircuitModel.blank(AngleFeatureMap(), ansatz, data, scaling, decay)


def choose(estimator: Any, layered: TrainingJob) -> tuple[TrainingJob, Trial]:
    """The training of the encoding that cross-validates best, exactly, and its trial."""
    data, n_circuits, rng = layered.data, len(layered.model.bias), generator(estimator.random_state)
    tuner = estimator.but(optimizer="lbfgs", tol=estimator._tuning_tol, n_restarts=1, callback=None)
    tuner.backend = layered.backend if layered.readouts.has_adjoint else Simulator(device="cpu")
    tuner.max_iter = min(tuner.max_iter, _TUNING_STEPS) if layered.learns_layer else _TUNING_STEPS
    sample = data.take(data.subsample(max(_TUNING_ROWS // n_circuits, 40 * n_circuits), rng))
    folds = [(*fold, tuner.but(random_state=rng.integers(2**31))) for fold in sample.folds(rng, 3)]

    def validate(candidate: CircuitModel) -> Iterator[Trial]:
        held_out = np.zeros((len(sample), n_circuits) if n_circuits > 1 else len(sample))
        for train, test, settings in folds:
            model, _ = TrainingJob(settings, candidate, sample.take(train)).run()
            held_out[test] = model.decisions(tuner.backend, sample.X[test]).run().mean
        params = {"feature_map": candidate.feature_map, "decay": candidate.decay}
        params["spread"] = candidate.spread
        yield Trial(params, sample, held_out, estimator._row_scores(held_out, sample), candidate)

    best = estimator._select(_candidates(estimator, layered.model, data), validate)
    model, warm = best.fitted, layered.warm
    # Either the layer must be ready before training starts, or restarts are cheaper here.
    if not layered.learns_layer or len(sample) < len(data):
        tuner.n_restarts, warm = max(3, estimator.n_restarts), warm or layered.learns_layer
        model, _ = TrainingJob(tuner, model, sample).run()
    return TrainingJob(estimator, model, data, warm), best


def _candidates(estimator: Any, layered: CircuitModel, data: TrainingData) -> Proposer:
    """In turn, as training holds the GIL."""
    trials = []
    for decay in estimator._decays:
        trials += yield Family([replace(layered, decay=decay)])
    if data.classifies:
        yield from _raw_map(estimator, layered, data)
    elif len(data) >= _FEWEST_ROWS and np.count_nonzero(np.ptp(data.X, axis=0)) <= _FEW_COLUMNS:
        # From small angles, training does not find a target that goes up and down several times.
        for spread in _WIDE_SPREADS:
            if max(score(trial, None) for trial in trials) < _GOOD_R2:
                trials += yield Family([replace(layered, decay=decay, spread=spread)], min_gain=1)


def _raw_map(estimator: Any, layered: CircuitModel, data: TrainingData) -> Proposer:
    """The ZZ map on the columns as they are, if the ansatz can take it."""
    any_width = isinstance(estimator.entanglement, str) and isinstance(estimator.readout, str)
    any_width &= estimator.ansatz is None and estimator.initial_point is None
    for family in (f for f in default_kernels(data) if f.name == RAW):
        [kernel] = family.candidates
        n_qubits = kernel._rows(data.X[:1], None)[0].shape[1]
        if n_qubits <= _MOST_RAW_QUBITS and (any_width or n_qubits == layered.ansatz.n_qubits):
            ansatz = estimator._ansatz(n_qubits)
            raw = CircuitModel.blank(kernel.feature_map, ansatz, data, kernel.scaling)
            yield family._replace(candidates=[raw])
