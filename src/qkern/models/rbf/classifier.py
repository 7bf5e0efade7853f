"""The quantum RBF network (Shao, sections I.B and II)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from functools import partial
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple, cast

import numpy as np

from qkern._utils.params import CountOrZero, NonNegative, between, one_of, parametrized
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Job
from qkern.backends.simulator.backend import Simulator
from qkern.circuits.circuit import Circuit
from qkern.feature_maps.coherent import CoherentFeatureMap
from qkern.learning.data import TrainingData
from qkern.learning.monitor import Callback
from qkern.learning.one_vs_one import class_pairs, pair_rows
from qkern.models.rbf.arrangement import PairNetwork
from qkern.models.rbf.basis import scaled, width
from qkern.models.rbf.circuits.estimator import AmplitudeEstimator
from qkern.models.rbf.circuits.hybrid import MeasuredLoss
from qkern.models.rbf.circuits.overlaps import KINDS, HadamardTests, Overlaps
from qkern.models.rbf.circuits.steps import build
from qkern.models.rbf.pairs import Outputs
from qkern.models.rbf.product import Arranged, ProductClassifier
from qkern.models.rbf.tensor import shifted
from qkern.models.rbf.training import LOSSES, OPTIMIZERS, DampedOptimizer, Loss


class DecisionCircuits(NamedTuple):
    """A circuit for each row. Its decision is `gain`·<Z> of qubit 0, plus `bias`."""

    circuit: Circuit
    gain: Array
    bias: Array


@parametrized
class QuantumRBFClassifier(ProductClassifier):
    """scale·w(θ)·f(x) + bias, where f_t(x) = exp(−‖x − x_t‖²/2σ²) and w = ⊗_j (cos θ_j, sin θ_j).

    Parameters
    ----------
    sigma : "auto" scales the columns and tunes the width. A number is a width in the data's own
        units, and "paper" is the greatest distance between rows over √(2M).
    backend : where the circuits run, for training θ and for prediction. None uses the formula.
    kernel : any qkern kernel, in place of the Gaussian. It has a backend of its own.
    C : how strongly the centres are arranged to widen the margin, or "auto". With 0, training
        starts from the Parzen classifier.
    loss : "plain" is the paper's equation 6. "normalized" is equation 26, where f has norm 1.
        "relaxed" is equation 6, but a row that starts beyond ±1 has its own output as its target.
    optimizer : "lm" (Levenberg–Marquardt), "newton" or "gd".
    max_iter, tol : training ends after so many steps, or once one lowers the loss by under `tol`
        of it (or of 0.01). Under shots or noise every step is taken.
    fit_scale, fit_intercept : whether the output has a scale and a bias. The paper's has neither.
    circuit : "direct" overlap, the "paper"'s block encoding, or its "sign" test on computed f(x).
    amplification : rounds of amplitude estimation, with 1, 2, 4, … Grover steps. 0 only samples.
    shots_from : on a noiseless `Simulator`, the "gates", or the "formula" for their outcomes.
        "auto" takes the formula where the gates would take over about a second.
    max_centers : beyond so many rows, those nearest the boundary become the centres.
    class_weight : "balanced", or a weight for each label.
    callback : given a `Step` after each step, whose `start` numbers the pair of classes. It ends
        that pair's training by returning True.
    scoring : what tuning maximises, as in `QuantumSVC`.
    random_state : seeds the folds and samples. None is a fixed seed.

    Attributes
    ----------
    theta_ : for each pair of classes, 1 + ⌈log₂ centres of its larger class⌉ angles. It is a
        matrix of a row for each pair, or a list if their lengths differ.
    slots_, scale_, intercept_ : for each pair, its centres' places in w, its scale and its bias.
    centers_, center_classes_ : the centres, sorted by class, and their positions in `classes_`.
    kernel_, sigma_, C_, cv_results_, best_index_ : what tuning chose, and what it tried.
    n_iter_, loss_curve_ : the steps, and the loss at the start of each, averaged over the pairs.
    """

    _: KW_ONLY
    backend: Backend | None = None
    loss: Annotated[str, one_of(*LOSSES)] = "relaxed"
    optimizer: Annotated[str, one_of(*OPTIMIZERS)] = "lm"
    max_iter: CountOrZero = 10
    tol: NonNegative = 1e-2
    fit_scale: bool = True
    fit_intercept: bool = True
    circuit: Annotated[str, one_of(*KINDS)] = "direct"
    amplification: Annotated[int, between(0, 10)] = 0
    shots_from: Literal["auto", "gates", "formula"] = "auto"
    callback: Callback | None = None

    _default_parts = ProductClassifier._default_parts | {"backend": Simulator}

    def fit_job(self, data: TrainingData) -> Job[Any]:
        """Tuning and the order of the centres are classical. With a backend, circuits then train θ.

        Without one, the plan gives the size of the circuits that it would run.
        """
        job = super().fit_job(data)
        if self.backend is not None:
            self._require_gaussian()

        def parts() -> Iterator[Job[Any]]:
            given = [self.kernel] if self.kernel else []
            yield self._hybrid_job(self._arrange(data, given, self._matrices(data)))

        return CompositeJob(job.run, parts) if self._has_circuits() else job

    def predict_job(self, X: Array) -> Job[Any]:
        if not self._has_circuits():
            return super().predict_job(X)

        def measure() -> Iterator[tuple[slice, Outputs]]:
            for rows, outputs, near, jobs in self._measurements(X):
                sums, variances = np.zeros((2, *outputs.sums.shape))
                for pair, job in enumerate(jobs):
                    sums[near, pair], variances[near, pair] = job.run()
                scale = self.scale_
                yield rows, outputs._replace(sums=scale * sums, variances=scale**2 * variances)

        return CompositeJob(measure, lambda: (job for m in self._measurements(X) for job in m[-1]))

    def circuits(self, X: Any, pair: int = 0) -> DecisionCircuits:
        """The circuits that decide the rows X, for one of the pairs of classes (0, 1), (0, 2), …

        `circuit.to_qiskit(row)` and `circuit.to_qasm(row)` export them.
        """
        X = self._new_rows(X)
        self._require_gaussian()
        if pair not in range(len(self.theta_)):
            raise ValueError(f"pair is a number from 0 to {len(self.theta_) - 1}; got {pair!r}.")
        basis = self.kernel_(X, self.centers_)
        tests, outputs = self._tests(X, basis, pair), self._output_layer()(basis)
        gain = outputs.gains[:, pair] * self.scale_[pair] * tests.gain
        return DecisionCircuits(build(tests.steps(tests.inputs)), gain, outputs.biases[:, pair])

    def _train_all(self, arranged: Iterator[Arranged]) -> list[PairNetwork]:
        if self.backend is None:
            return [self._train(*each, self.C_, pair) for pair, each in enumerate(arranged)]
        job = self._hybrid_job(arranged)
        with self.backend.session(job.plan):
            return job.run()

    def _hybrid_job(self, arranged: Iterator[Arranged]) -> Job[list[PairNetwork]]:
        estimator, draws = self._estimator(), count(1)
        starts, losses = [], []
        for pair, (network, gram, weights) in enumerate(arranged):
            loss = self._loss(network, gram, weights, self.C_)
            overlaps = self._overlaps(pair, network.slots)
            starts.append(network)
            losses.append(MeasuredLoss(loss, overlaps, self.circuit, estimator, draws))

        def train() -> list[PairNetwork]:
            optimizer = self._optimizer(self.callback)
            optimizer = optimizer if estimator.backend.exact else replace(optimizer, tol=0)
            return [optimizer.train(starts[k], loss.moments, k) for k, loss in enumerate(losses)]

        thetas = [shifted(network.theta, self.optimizer == "newton") for network in starts]
        step = partial(map, MeasuredLoss.job, losses, thetas)
        return CompositeJob(train, step, self.max_iter and self.max_iter + 1)

    def _loss(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> Loss:
        # Only an arranged network, with its own scale and bias, has a margin at ±1 to relax.
        has_margin = C > 0 and self.fit_scale and self.fit_intercept
        name = "plain" if self.loss == "relaxed" and not has_margin else self.loss
        return Loss.of(name, network, gram, weights)

    def _train(
        self, network: PairNetwork, gram: Array, weights: Array, C: float, pair: int | None = None
    ) -> PairNetwork:
        """The callback sees the final pairs, which have a number, and not those of tuning."""
        optimizer = self._optimizer(None if pair is None else self.callback)
        return optimizer.train(network, self._loss(network, gram, weights, C).moments, pair or 0)

    def _optimizer(self, callback: Callback | None) -> DampedOptimizer:
        return DampedOptimizer(
            self.optimizer, self.max_iter, self.tol, self.fit_scale, self.fit_intercept, callback
        )

    def _normalizes(self) -> bool:
        return self.loss == "normalized"

    def _shot_noise(self, network: PairNetwork) -> float:
        if self.backend is None:
            return 0.0
        power = 1 if self.circuit == "paper" else 0.5
        gain = abs(network.scale) * len(network.slots) ** power
        if self.circuit == "direct":
            gain = np.abs(network.weights).sum()
        return gain * self._estimator().resolution

    def _has_circuits(self) -> bool:
        return self.backend is not None or self.kernel is None or width(self.kernel) is not None

    def _require_gaussian(self) -> None:
        self._validate_params()
        if self.kernel is not None and width(self.kernel) is None:
            raise ValueError(
                "The network's own circuits make a Gaussian basis. With another kernel, leave "
                "backend=None and give that kernel the backend."
            )

    def _estimator(self) -> AmplitudeEstimator:
        self._require_gaussian()
        return AmplitudeEstimator(self._part("backend"), self.amplification, self.shots_from)

    def _overlaps(self, pair: int, slots: Array, *new: Array) -> Overlaps:
        """A pair's circuits, with registers that also hold any new scaled rows."""
        centers = scaled(self.kernel_, self.centers_[self._pair_rows(pair)])
        coherent = CoherentFeatureMap(cast(float, self.sigma_)).sized_for(centers, *new)
        return Overlaps(centers, slots, int(slots.max()).bit_length(), coherent)

    def _pair_rows(self, pair: int) -> Array:
        codes = self.center_classes_
        return next(pair_rows(codes, class_pairs(codes[-1] + 1)[[pair]]))[0]

    def _tests(self, X: Array, basis: Array, pair: int) -> HadamardTests:
        """Of w·f(x) for each row, whose values at all centres are `basis`."""
        rows, own = scaled(self.kernel_, X), basis[:, self._pair_rows(pair)]
        overlaps = self._overlaps(pair, self.slots_[pair], rows)
        return overlaps.outputs(self.circuit, rows, own, self.theta_[pair][None])

    def _measurements(self, X: Array) -> Iterator[tuple[slice, Outputs, Array, Iterator[Job[Any]]]]:
        """Some rows, their exact outputs, those within reach, and each pair's job for these."""
        estimator = self._estimator()
        for rows, basis, outputs in self._exact_outputs(X):
            near = ~self._out_of_reach(outputs.totals)
            pairs = range(len(self.theta_)) if near.any() else ()
            tests = map(partial(self._tests, X[rows][near], basis[near]), pairs)
            yield rows, outputs, near, map(estimator.job, tests)

    def _pair_outputs(self, X: Array) -> Iterator[tuple[slice, Outputs]]:
        if self.backend is None:
            yield from super()._pair_outputs(X)
            return
        job = self.predict_job(X)
        with self.backend.session(job.plan):
            yield from job.run()
