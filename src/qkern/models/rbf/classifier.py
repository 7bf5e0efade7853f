"""The quantum RBF network (Shao, sections I.B and II)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, Self, cast

import numpy as np
from sklearn.base import clone

from qkern._utils.params import NON_NEGATIVE, between, one_of
from qkern._utils.rows import Array
from qkern._utils.threads import serial_blas
from qkern.backends.base import Backend
from qkern.backends.plan import Plan
from qkern.backends.simulator import Simulator
from qkern.circuits.circuit import Circuit
from qkern.feature_maps.coherent import CoherentFeatureMap
from qkern.kernels.base import Kernel
from qkern.kernels.gaussian import GaussianKernel
from qkern.models.base import new_rows
from qkern.models.rbf.arrangement import Network
from qkern.models.rbf.basis import scaled, width
from qkern.models.rbf.circuits.hybrid import MeasuredLoss
from qkern.models.rbf.circuits.overlaps import KINDS, Overlaps, Tests
from qkern.models.rbf.circuits.running import Meter
from qkern.models.rbf.circuits.steps import build
from qkern.models.rbf.pairs import Outputs, pair_rows
from qkern.models.rbf.product import PairBlock, ProductClassifier
from qkern.models.rbf.tensor import shifted
from qkern.models.rbf.training import LOSSES, OPTIMIZERS, Loss, Moments, Trainer
from qkern.selection.optimizers import Callback


class DecisionCircuits(NamedTuple):
    """A circuit for each row. Its decision is `gain`·<Z> of qubit 0, plus `bias`."""

    circuit: Circuit
    gain: Array
    bias: Array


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
    max_iter, tol : training ends after so many steps, or once one changes the loss by under `tol`
        of it (or of 0.01). Under shots or noise every step is taken.
    fit_scale, fit_intercept : whether the output has a scale and a bias. The paper's has neither.
    circuit : "direct" overlap, the "paper"'s block encoding, or its "sign" test on computed f(x).
    amplification : rounds of amplitude estimation, with 1, 2, 4, … Grover steps. 0 only samples.
    max_centers : beyond so many rows, those nearest the boundary become the centres.
    class_weight : "balanced", or a weight for each label.
    callback : given a `Step` after each step, whose `start` numbers the pair of classes. It ends
        that pair's training by returning True.
    random_state : seeds the folds and samples. None is a fixed seed.

    Attributes
    ----------
    theta_ : for each pair of classes, 1 + ⌈log₂ centres of its larger class⌉ angles. It is a
        matrix of a row for each pair, or a list if their lengths differ.
    slots_, scale_, intercept_ : for each pair, its centres' places in w, its scale and its bias.
    centers_, center_classes_ : the centres, sorted by class, and their positions in `classes_`.
    kernel_, sigma_, C_, cv_results_ : what tuning chose, and what it tried.
    n_iter_, loss_curve_ : the steps, and the loss at the start of each, averaged over the pairs.
    """

    _default_parts = {"backend": Simulator}
    _parameter_constraints = ProductClassifier._parameter_constraints | {
        "backend": [Backend, None],
        "C": [one_of("auto"), NON_NEGATIVE],
        "loss": [one_of(*LOSSES)],
        "optimizer": [one_of(*OPTIMIZERS)],
        "fit_scale": ["boolean"],
        "fit_intercept": ["boolean"],
        "circuit": [one_of(*KINDS)],
        "amplification": [between(0, 10)],
        "callback": [callable, None],
    }

    def __init__(
        self,
        sigma: Any = "auto",
        *,
        backend: Backend | None = None,
        kernel: Kernel | None = None,
        C: Any = "auto",
        loss: str = "relaxed",
        optimizer: str = "lm",
        max_iter: int = 10,
        tol: float = 1e-2,
        fit_scale: bool = True,
        fit_intercept: bool = True,
        circuit: str = "direct",
        amplification: int = 0,
        max_centers: Any = "auto",
        class_weight: Any = None,
        callback: Callback | None = None,
        random_state: Any = None,
    ) -> None:
        self.sigma = sigma
        self.backend = backend
        self.kernel = kernel
        self.C = C
        self.loss = loss
        self.optimizer = optimizer
        self.max_iter = max_iter
        self.tol = tol
        self.fit_scale = fit_scale
        self.fit_intercept = fit_intercept
        self.circuit = circuit
        self.amplification = amplification
        self.max_centers = max_centers
        self.class_weight = class_weight
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from rows X, of shape (rows, columns), and their labels y.

        Tuning and the order of the centres are classical. With a backend, circuits then train θ.
        """
        self._validate_params()
        meter, trainer = self.backend and self._meter(), self._trainer(self.callback)
        if meter and not meter.backend.exact:
            trainer = replace(trainer, tol=0)
        draws, networks = count(1), []
        runner = self.backend or self.kernel or GaussianKernel()
        with runner.session(lambda: self.plan(X, y)), serial_blas():
            for pair, (network, loss) in enumerate(self._starts(X, y)):
                moments: Moments = loss.moments
                if meter:
                    moments = partial(self._measured(pair, loss).moments, meter, draws)
                networks.append(trainer.train(network, moments, pair))
        return self._record(networks)

    def plan(self, X: Any, y: Any = None) -> Plan:
        """The cost of predicting X, or with y of fitting, if every step is taken. Nothing runs.

        Without a backend it gives the size of the circuits that one would run.
        """
        if self.backend is None and self.kernel is not None and width(self.kernel) is None:
            return super().plan(X, y)
        if y is None:
            return self._plan_rows(new_rows(self, X))
        meter, draft, step = self._meter(), clone(self), Plan("")
        for pair, (network, loss) in enumerate(draft._starts(X, y)):
            thetas = shifted(network.theta, self.optimizer == "newton")
            step = sum(map(meter.plan, draft._measured(pair, loss).tests(thetas)), step)
        return step * (self.max_iter and self.max_iter + 1)

    def circuits(self, X: Any, pair: int = 0) -> DecisionCircuits:
        """The circuits that decide the rows X, for one of the pairs of classes (0, 1), (0, 2), …

        `circuit.to_qiskit(row)` and `circuit.to_qasm(row)` export them.
        """
        X = new_rows(self, X)
        self._require_gaussian()
        if pair not in range(len(self.theta_)):
            raise ValueError(f"pair is a number from 0 to {len(self.theta_) - 1}; got {pair!r}.")
        basis = self.kernel_(X, self.centers_)
        tests, outputs = self._tests(X, basis, pair), self.output_layer_(basis)
        gain = outputs.gains[:, pair] * self.scale_[pair] * tests.gain
        return DecisionCircuits(build(tests.steps(tests.inputs)), gain, outputs.biases[:, pair])

    def _starts(self, X: Any, y: Any) -> Iterator[tuple[Network, Loss]]:
        """Each pair's network before training, and its loss."""
        arranged = self._arrange(X, y)
        return ((pair[0], self._loss(*pair, self.C_)) for pair in arranged)

    def _loss(self, network: Network, gram: Array, weights: Array, C: float) -> Loss:
        # Only an arranged network, with its own scale and bias, has a margin at ±1 to relax.
        has_margin = C > 0 and self.fit_scale and self.fit_intercept
        name = "plain" if self.loss == "relaxed" and not has_margin else self.loss
        return Loss.of(name, network, gram, weights)

    def _train(self, network: Network, gram: Array, weights: Array, C: float) -> Network:
        return self._trainer().train(network, self._loss(network, gram, weights, C).moments)

    def _trainer(self, callback: Callback | None = None) -> Trainer:
        return Trainer(
            self.optimizer, self.max_iter, self.tol, self.fit_scale, self.fit_intercept, callback
        )

    def _normalizes(self) -> bool:
        return self.loss == "normalized"

    def _blur(self, network: Network) -> float:
        if self.backend is None:
            return 0.0
        power = 1 if self.circuit == "paper" else 0.5
        gain = abs(network.scale) * len(network.slots) ** power
        if self.circuit == "direct":
            gain = np.abs(network.weights).sum()
        return gain * Meter(self.backend, self.amplification).resolution

    def _require_gaussian(self) -> None:
        self._validate_params()
        if self.kernel is not None and width(self.kernel) is None:
            raise ValueError(
                "The network's own circuits make a Gaussian basis. With another kernel, leave "
                "backend=None and give that kernel the backend."
            )

    def _meter(self) -> Meter:
        self._require_gaussian()
        return Meter(self._part("backend"), self.amplification)

    def _overlaps(self, pair: int, slots: Array, *new: Array) -> Overlaps:
        """A pair's circuits, with registers that also hold any new scaled rows."""
        centers = scaled(self.kernel_, self.centers_[pair_rows(self.center_classes_)[pair]])
        coherent = CoherentFeatureMap(cast(float, self.sigma_)).sized_for(
            np.vstack([centers, *new])
        )
        return Overlaps(centers, slots, int(slots.max()).bit_length(), coherent)

    def _measured(self, pair: int, loss: Loss) -> MeasuredLoss:
        return MeasuredLoss(loss, self._overlaps(pair, loss.slots), self.circuit)

    def _tests(self, X: Array, basis: Array, pair: int) -> Tests:
        """Of w·f(x) for each row, whose values at all centres are `basis`."""
        rows, own = scaled(self.kernel_, X), basis[:, pair_rows(self.center_classes_)[pair]]
        overlaps = self._overlaps(pair, self.slots_[pair], rows)
        return overlaps.outputs(self.circuit, rows, own, self.theta_[pair][None])

    def _blocks(self, X: Array) -> Iterator[tuple[slice, Outputs, Array, Iterator[Tests]]]:
        """Some rows, their exact outputs, those within reach, and each pair's tests of these."""
        for rows, basis in self._bases(X):
            outputs = self.output_layer_(basis)
            near = ~self._out_of_reach(outputs.totals)
            pairs = range(len(self.theta_)) if near.any() else ()
            yield rows, outputs, near, map(partial(self._tests, X[rows][near], basis[near]), pairs)

    def _plan_rows(self, X: Array) -> Plan:
        meter = self._meter()
        plans = [meter.plan(each) for *_, tests in self._blocks(X) for each in tests]
        return sum(plans, Plan("")) if plans else Plan("classical", "no row is near a centre")

    def _pair_blocks(self, X: Array, with_variance: bool) -> Iterator[PairBlock]:
        if self.backend is None:
            yield from super()._pair_blocks(X, with_variance)
            return
        meter = self._meter()
        with meter.backend.session(lambda: self._plan_rows(X)):
            for rows, outputs, near, of_pairs in self._blocks(X):
                sums, variances = np.zeros((2, *outputs.sums.shape))
                for pair, tests in enumerate(of_pairs):
                    sums[near, pair], variances[near, pair] = meter.run(tests, draw=0)
                measured = outputs._replace(sums=self.scale_ * sums)
                yield PairBlock(rows, measured, self.scale_**2 * variances)
