"""The encoding of raw columns that a model finds when it is given no feature map."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.layered import AngleFeatureMap
from qkern.kernels.scaling import Scaling
from qkern.learning.data import TrainingData
from qkern.learning.scoring import Trial, score
from qkern.learning.select import Family, Proposer, Validate
from qkern.learning.splitting import generator
from qkern.models.defaults import RAW, default_kernels
from qkern.models.variational.ansatz import Ansatz
from qkern.models.variational.model import CircuitModel
from qkern.models.variational.training import TrainingJob, TrainingSettings

_MOST_LAYER_QUBITS = 8
"""The layer's gradient takes the matrix of W†fW, which has 65,536 entries on 8 qubits."""
_MOST_RAW_QUBITS = 5
"""The most raw columns on which the ZZ map is tried, as each further one doubles its cost."""

# Not tuned: these trade time against accuracy. With the steps or the ranked rows halved or doubled,
# the mean score on five small tables moved by under 0.002.
N_QUBITS = 4
"""The qubits that the linear layer turns, unless the user's ansatz has another number."""
_TUNING_STEPS = 100
"""The most steps of L-BFGS in each fold."""
_TUNING_ROWS = 3000
"""The number of rows to tune on times the number of circuits, as each runs on every row."""
_TUNING_ROWS_A_CIRCUIT = 40
"""The fewest rows in the sample for each circuit, which matters with many classes."""
_TUNING_FOLDS = 3
_LEAST_RESTARTS = 3
"""The starts from which the chosen encoding is trained exactly, before the user's training."""
_FULLY_RANKED_ROWS = 200
"""The number of rows from which ranks get their usual half share in a regression's scaling."""

# Starts with wide angles are tried in a regression that has enough rows to tell a wave from noise,
# few enough columns for a random start to find it, and no good fit yet. The limits are not tuned.
_WIDE_SPREADS = (2.0, 5.0)
_WAVE_LEAST_ROWS = 50
_WAVE_MOST_COLUMNS = 3
_GOOD_R2 = 0.9


class EncodingSettings(TrainingSettings, Protocol):
    """What the choice of an encoding asks of a variational estimator."""

    ansatz: Any
    entanglement: Any
    readout: Any
    _decays: ClassVar[tuple[float, ...]]
    _tuning_tol: ClassVar[float]

    def but(self, **changes: Any) -> Self: ...

    def _ansatz(self, n_qubits: int | None = None) -> Ansatz: ...

    def _row_scores(self, outputs: Array, data: TrainingData) -> Array: ...

    def _select(self, families: Sequence[Family] | Proposer, validate: Validate) -> Trial: ...


def linear_layer(ansatz: Ansatz, data: TrainingData, decay: float) -> CircuitModel:
    """An untrained model in which each circuit turns its qubits by weighted sums of the columns."""
    if ansatz.n_qubits > _MOST_LAYER_QUBITS:
        raise ValueError(
            f"The ansatz has {ansatz.n_qubits} qubits, and the encoding that is learned when no "
            f"feature map is given takes at most {_MOST_LAYER_QUBITS}. Give a feature map."
        )
    scaling = Scaling.robust(data.X, data.weights)
    if not data.classifies:
        # A few frequencies cannot follow a target through the crowded end of a skewed column. But
        # the ranks of few rows are too uneven to count in full.
        share = min(len(data) / _FULLY_RANKED_ROWS, 1) / 2
        scaling = scaling.towards_ranks(data.X, data.weights, share)
    n_circuits = data.targets.shape[1]
    layer = np.zeros((data.X.shape[1], n_circuits * ansatz.n_qubits))
    return CircuitModel.blank(AngleFeatureMap(), ansatz, data, scaling.but(projection=layer), decay)


def choose(estimator: EncodingSettings, layered: TrainingJob) -> tuple[TrainingJob, Trial]:
    """Choose an encoding by exact cross-validation. Gives the training to run, and its trial.

    `layered` is the training of the linear layer, which the other candidates vary or replace.
    """
    data = layered.data
    rng = generator(estimator.random_state)
    n_circuits = len(layered.model.bias)
    n_rows = max(_TUNING_ROWS // n_circuits, _TUNING_ROWS_A_CIRCUIT * n_circuits)
    sample = data.take(data.subsample(n_rows, rng))
    backend = layered.backend if layered.readouts.has_adjoint else Simulator(device="cpu")
    tuner = _exact_tuner(estimator, layered, backend)
    folds = sample.folds(rng, _TUNING_FOLDS)
    # Each fold has random starts of its own, which are the same for all candidates.
    fold_tuners = [tuner.but(random_state=rng.integers(2**31)) for _ in folds]

    def validate(candidate: CircuitModel) -> Iterator[Trial]:
        held_out = np.zeros((len(sample), n_circuits) if n_circuits > 1 else len(sample))
        for (train, test), fold_tuner in zip(folds, fold_tuners, strict=True):
            model, _ = TrainingJob(fold_tuner, candidate, sample.take(train)).run()
            held_out[test] = model.decisions(backend, sample.X[test]).run().mean
        params = {
            "feature_map": candidate.feature_map,
            "decay": candidate.decay,
            "spread": candidate.spread,
        }
        scores = estimator._row_scores(held_out, sample)
        yield Trial(params, sample, held_out, scores, fitted=candidate)

    best = estimator._select(_candidates(estimator, layered.model, data), validate)
    if layered.learns_layer and len(sample) == len(data):
        return TrainingJob(estimator, best.fitted, data, warm=layered.warm), best

    # The model is first trained exactly on the sample. Either the user's training cannot learn the
    # layer, which must then be ready, or restarts are cheaper here than on all rows.
    restarting = tuner.but(n_restarts=max(_LEAST_RESTARTS, estimator.n_restarts))
    model, _ = TrainingJob(restarting, best.fitted, sample).run()
    return TrainingJob(estimator, model, data, warm=layered.warm or layered.learns_layer), best


def _exact_tuner(
    estimator: EncodingSettings, layered: TrainingJob, backend: Backend
) -> EncodingSettings:
    """The estimator's settings, changed to a quick run of L-BFGS on an exact backend."""
    # A `max_iter` that was meant for a costly backend or for SPSA says nothing about these runs.
    n_steps = min(estimator.max_iter, _TUNING_STEPS) if layered.learns_layer else _TUNING_STEPS
    return estimator.but(
        backend=backend,
        optimizer="lbfgs",
        max_iter=n_steps,
        tol=estimator._tuning_tol,
        n_restarts=1,
        callback=None,
    )


def _candidates(estimator: EncodingSettings, layered: CircuitModel, data: TrainingData) -> Proposer:
    """Propose the linear layer with each decay, and then other encodings that may suit the data.

    Each is a family of its own, since training holds the GIL and would gain nothing from threads.
    """
    trials = []
    for decay in estimator._decays:
        trials += yield Family([replace(layered, decay=decay)])
    if data.classifies:
        yield from _raw_map(estimator, layered, data)
        return
    n_varying_columns = np.count_nonzero(np.ptp(data.X, axis=0))
    if len(data) < _WAVE_LEAST_ROWS or n_varying_columns > _WAVE_MOST_COLUMNS:
        return
    # From small angles, training does not find a target that goes up and down several times.
    least_decay = estimator._decays[-1]
    for spread in _WIDE_SPREADS:
        if max(score(trial, scoring=None) for trial in trials) < _GOOD_R2:
            trials += yield Family([replace(layered, decay=least_decay, spread=spread)], min_gain=1)


def _raw_map(estimator: EncodingSettings, layered: CircuitModel, data: TrainingData) -> Proposer:
    """Propose the ZZ map on the columns as they are, if the ansatz can follow it."""
    for family in default_kernels(data):
        if family.name != RAW:
            continue
        [kernel] = family.candidates
        first_row, _ = kernel._rows(data.X[:1], None)
        n_qubits = first_row.shape[1]
        fits_ansatz = n_qubits == layered.ansatz.n_qubits or _suits_any_width(estimator)
        if fits_ansatz and n_qubits <= _MOST_RAW_QUBITS:
            ansatz = estimator._ansatz(n_qubits)
            raw = CircuitModel.blank(kernel.feature_map, ansatz, data, kernel.scaling)
            yield family._replace(candidates=[raw])


def _suits_any_width(estimator: EncodingSettings) -> bool:
    """Whether none of the estimator's parameters fixes the number of qubits."""
    return (
        isinstance(estimator.entanglement, str)
        and isinstance(estimator.readout, str)
        and estimator.ansatz is None
        and estimator.initial_point is None
    )
