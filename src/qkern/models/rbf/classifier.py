"""The quantum RBF network (Shao, sections I.B and II)."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, replace
from itertools import count
from typing import Annotated, Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from qkern._utils.params import CountOrZero, NonNegative, between, one_of, parametrized
from qkern._utils.rows import Array
from qkern.backends.base import Backend
from qkern.backends.jobs import CompositeJob, Estimate, Job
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
from qkern.models.rbf.pairs import PairOutputs
from qkern.models.rbf.product import ArrangedPair, ProductClassifier
from qkern.models.rbf.tensor import shifted
from qkern.models.rbf.training import LOSSES, OPTIMIZERS, DampedOptimizer, Loss


class DecisionCircuits(NamedTuple):
    """A circuit for each row. Its decision is `gain`·<Z> of qubit 0, plus `bias`."""

    circuit: Circuit
    gain: Array
    bias: Array


class _BlockToMeasure(NamedTuple):
    """A block of new rows, and the circuits that measure it."""

    rows: slice
    exact_outputs: PairOutputs
    is_in_reach: Array
    """Which rows are measured. The others take the class of their nearest centre."""
    jobs: Iterator[Job[Estimate]]
    """A job for each pair of classes, made when it is asked for."""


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
    max_iter, tol : training ends after `max_iter` steps, or once one lowers the loss by under `tol`
        of it (or of 0.01). Under shots or noise every step is taken.
    fit_scale, fit_intercept : whether the output has a scale and a bias. The paper's has neither.
    circuit : "direct" overlap, the "paper"'s block encoding, or its "sign" test on computed f(x).
    amplification : rounds of amplitude estimation, with 1, 2, 4, … Grover steps. 0 only samples.
    shots_from : on a noiseless `Simulator`, the "gates", or the "formula" for their outcomes.
        "auto" takes the formula where the gates would take over about a second.
    max_centers : if there are more rows, those nearest the boundary become the centres.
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

    def fit_job(self, data: TrainingData) -> Job[object]:
        """Tuning and the order of the centres are classical. With a backend, circuits then train θ.

        Without one, the plan gives the size of the circuits that it would run.
        """
        job = super().fit_job(data)
        if self.backend is not None:
            self._require_gaussian()
        if not self._has_circuits():
            return job

        def parts() -> list[Job[object]]:
            pairs = self._tune_and_arrange(data, self.kernel, self._first_centers(data))
            return [self._measured_training_job(pairs)]

        return CompositeJob(job.run, parts)

    def predict_job(self, X: Array) -> Job[Any]:
        if not self._has_circuits():
            return super().predict_job(X)

        def measure() -> Iterator[tuple[slice, PairOutputs]]:
            for block in self._blocks_to_measure(X):
                yield block.rows, self._measured_outputs(block)

        def parts() -> Iterator[Job[object]]:
            for block in self._blocks_to_measure(X):
                yield from block.jobs

        return CompositeJob(measure, parts)

    def circuits(self, X: ArrayLike, pair: int = 0) -> DecisionCircuits:
        """The circuits that decide the rows X, for one of the pairs of classes (0, 1), (0, 2), …

        `circuit.to_qiskit(row)` and `circuit.to_qasm(row)` export them.
        """
        rows = self._new_rows(X)
        self._require_gaussian()
        if pair not in range(len(self.theta_)):
            raise ValueError(f"pair is a number from 0 to {len(self.theta_) - 1}; got {pair!r}.")
        basis = self.kernel_(rows, self.centers_)
        tests = self._hadamard_tests(rows, basis, pair)
        outputs = self._output_layer()(basis)
        return DecisionCircuits(
            circuit=build(tests.steps(tests.inputs)),
            gain=outputs.gains[:, pair] * self.scale_[pair] * tests.gain,
            bias=outputs.biases[:, pair],
        )

    def _train(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> PairNetwork:
        """Train for tuning, which the user's callback does not see."""
        loss = self._loss(network, gram, weights, C)
        return self._optimizer(callback=None).train(network, loss.moments)

    def _train_all(self, pairs: Iterable[ArrangedPair]) -> list[PairNetwork]:
        if self.backend is not None:
            job = self._measured_training_job(pairs)
            with self.backend.session(job.plan):
                return job.run()
        optimizer = self._optimizer(self.callback)
        networks = []
        for number, (network, gram, weights) in enumerate(pairs):
            loss = self._loss(network, gram, weights, self.C_)
            networks.append(optimizer.train(network, loss.moments, number))
        return networks

    def _measured_training_job(self, pairs: Iterable[ArrangedPair]) -> Job[list[PairNetwork]]:
        """The job that trains each pair of classes on a loss that circuits measure."""
        estimator = self._amplitude_estimator()
        draws = count(1)
        starts: list[tuple[PairNetwork, MeasuredLoss]] = []
        for number, (network, gram, weights) in enumerate(pairs):
            loss = self._loss(network, gram, weights, self.C_)
            overlaps = self._overlaps(number, network.slots)
            starts.append((network, MeasuredLoss(loss, overlaps, self.circuit, estimator, draws)))

        def train() -> list[PairNetwork]:
            optimizer = self._optimizer(self.callback)
            if not estimator.backend.exact:  # a small fall in a noisy loss is no sign of the end
                optimizer = replace(optimizer, tol=0)
            return [
                optimizer.train(network, loss.moments, number)
                for number, (network, loss) in enumerate(starts)
            ]

        def one_step() -> Iterator[Job[object]]:
            for network, loss in starts:
                yield loss.job(shifted(network.theta, self.optimizer == "newton"))

        # The loss is measured at the start and after each step, unless no step is to be taken.
        n_measurements = self.max_iter + 1 if self.max_iter > 0 else 0
        return CompositeJob(train, one_step, times=n_measurements)

    def _loss(self, network: PairNetwork, gram: Array, weights: Array, C: float) -> Loss:
        """The loss that trains one pair's network."""
        # Only an arranged network, with its own scale and bias, has a margin at ±1 to relax.
        has_margin = C > 0 and self.fit_scale and self.fit_intercept
        name = "plain" if self.loss == "relaxed" and not has_margin else self.loss
        return Loss.of(name, network, gram, weights)

    def _optimizer(self, callback: Callback | None) -> DampedOptimizer:
        return DampedOptimizer(
            self.optimizer,
            max_iter=self.max_iter,
            tol=self.tol,
            fit_scale=self.fit_scale,
            fit_intercept=self.fit_intercept,
            callback=callback,
        )

    def _normalizes(self) -> bool:
        return self.loss == "normalized"

    def _shot_noise(self, network: PairNetwork) -> float:
        if self.backend is None:
            return 0.0
        # The gain is roughly the factor from a circuit's <Z> to the network's output.
        n_centers = len(network.slots)
        if self.circuit == "direct":
            gain = np.abs(network.weights).sum()
        elif self.circuit == "paper":
            gain = abs(network.scale) * n_centers
        else:
            gain = abs(network.scale) * n_centers**0.5
        return gain * self._amplitude_estimator().resolution

    def _has_gaussian_basis(self) -> bool:
        return self.kernel is None or width(self.kernel) is not None

    def _has_circuits(self) -> bool:
        """Whether a plan counts the network's own circuits, and not those of a given kernel."""
        return self.backend is not None or self._has_gaussian_basis()

    def _require_gaussian(self) -> None:
        """Refuse to build the network's own circuits for any other basis function."""
        self._validate_params()
        if not self._has_gaussian_basis():
            raise ValueError(
                "The network's own circuits make a Gaussian basis. With another kernel, leave "
                "backend=None and give that kernel the backend."
            )

    def _amplitude_estimator(self) -> AmplitudeEstimator:
        self._require_gaussian()
        return AmplitudeEstimator(self._part("backend"), self.amplification, self.shots_from)

    def _overlaps(self, pair: int, slots: Array, *new_rows: Array) -> Overlaps:
        """The circuits of a pair of classes, whose registers also hold any new scaled rows."""
        centers = scaled(self.kernel_, self.centers_[self._centers_of_pair(pair)])
        coherent = CoherentFeatureMap(cast(float, self.sigma_)).sized_for(centers, *new_rows)
        n_slot_qubits = int(slots.max()).bit_length()
        return Overlaps(centers, slots, n_slot_qubits, coherent)

    def _centers_of_pair(self, pair: int) -> Array:
        """The numbers of the centres that belong to either class of this pair."""
        n_classes = self.center_classes_[-1] + 1
        [(numbers, _)] = pair_rows(self.center_classes_, class_pairs(n_classes)[[pair]])
        return numbers

    def _hadamard_tests(self, X: Array, basis: Array, pair: int) -> HadamardTests:
        """The tests that measure a pair's w·f(x) for each row. `basis` is f(x), at all centres."""
        rows = scaled(self.kernel_, X)
        pair_basis = basis[:, self._centers_of_pair(pair)]
        overlaps = self._overlaps(pair, self.slots_[pair], rows)
        return overlaps.outputs(self.circuit, rows, pair_basis, self.theta_[pair][None])

    def _blocks_to_measure(self, X: Array) -> Iterator[_BlockToMeasure]:
        """The rows in blocks, each with the jobs that would measure it. Nothing is run."""
        estimator = self._amplitude_estimator()

        def jobs_for(rows: Array, basis: Array) -> Iterator[Job[Estimate]]:
            if len(rows):
                for pair in range(len(self.theta_)):
                    yield estimator.job(self._hadamard_tests(rows, basis, pair))

        for rows, basis, outputs in self._exact_outputs(X):
            is_in_reach = ~self._out_of_reach(outputs.totals)
            jobs = jobs_for(X[rows][is_in_reach], basis[is_in_reach])
            yield _BlockToMeasure(rows, outputs, is_in_reach, jobs)

    def _measured_outputs(self, block: _BlockToMeasure) -> PairOutputs:
        """Run a block's jobs, and give its outputs with the measured sums for the exact ones."""
        sums, variances = np.zeros((2, *block.exact_outputs.sums.shape))
        for pair, job in enumerate(block.jobs):
            sums[block.is_in_reach, pair], variances[block.is_in_reach, pair] = job.run()
        return block.exact_outputs._replace(
            sums=self.scale_ * sums, variances=self.scale_**2 * variances
        )

    def _pair_outputs(self, X: Array) -> Iterator[tuple[slice, PairOutputs]]:
        if self.backend is None:
            yield from super()._pair_outputs(X)
            return
        job = self.predict_job(X)
        with self.backend.session(job.plan):
            yield from job.run()
