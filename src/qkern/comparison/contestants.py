"""A model of a comparison, and the settings that all of them are trained with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sklearn.base import BaseEstimator, clone

from qkern._utils.remarks import setting
from qkern._utils.rows import Array
from qkern._utils.wording import quoted
from qkern.comparison.raw_inputs import RawInputs
from qkern.comparison.verdict import CLASSICAL, QUANTUM
from qkern.comparison.work_budget import Allocation
from qkern.evaluation.cross_validate import Candidate
from qkern.evaluation.entanglement import entangles, may_hide_circuit, unentangled
from qkern.evaluation.inputs import SplitInputs
from qkern.evaluation.metrics import Metric
from qkern.kernels.base import Kernel
from qkern.learning.data import TrainingData
from qkern.models.base import Estimator
from qkern.models.proposing import KernelProposer
from qkern.models.ridge.estimators import QuantumRidge, QuantumRidgeClassifier
from qkern.models.svm.estimators import QuantumSVC, QuantumSVR

# The kinds of contestant that are treated apart.
FLOOR = "floor"
MATRIX = "matrix"
UNENTANGLED = "unentangled"

ABLATION_SUFFIX = ", unentangled"


@dataclass(eq=False, kw_only=True)
class Contestant(Candidate):
    """A candidate with a name and a side."""

    name: str
    family: str | None
    """QUANTUM or CLASSICAL. None leaves it to `settle_family`."""
    about: str
    kind: str
    """The same for any task, where the name may differ."""
    original: "Contestant | None" = None
    """The contestant whose ablation this is, if it is one."""
    _has_entangled: bool = field(init=False, default=False)
    _made: dict[bytes, BaseEstimator] = field(init=False, default_factory=dict)

    def unfitted(self, train: TrainingData) -> BaseEstimator:
        """The model with the kernels for these rows, which are kept for its ablation to share."""
        if self.original is not None:
            return unentangled(self.original.unfitted(train), train.X)
        key = train.positions.tobytes()
        if key not in self._made:
            model = self.make(train)
            self._made[key] = model.for_rows(train) if isinstance(model, Estimator) else model
        return clone(self._made[key])

    def fit(self, train: TrainingData, metric: Metric) -> BaseEstimator:
        """Fit, and look into the fitted model if its side is in question."""
        model = super().fit(train, metric)
        if self.kind == UNENTANGLED and entangles(model, train.X):
            raise ValueError("Its circuit is no parameter that qkern can replace.")
        if self.family is None:
            self._has_entangled |= entangles(model, train.X)
            if may_hide_circuit(model):
                remedy = setting("families", {self.name: QUANTUM})
                raise ValueError(
                    "It may make or load a circuit as it runs, so qkern cannot see whether that "
                    f"entangles. Say which side it is on: {remedy}, or {CLASSICAL!r}."
                )
        return model

    def held_out_outputs(self, inputs: SplitInputs, metric: Metric) -> Array:
        """As for any candidate, but an error says which model failed."""
        try:
            return super().held_out_outputs(inputs, metric)
        except (ValueError, TypeError, KeyError) as error:
            hint = self.inputs.hint if isinstance(self.inputs, RawInputs) else ""
            raise ValueError(f"The model {quoted(self.name)} failed: {error}{hint}") from error

    def settle_family(self) -> None:
        """Put a model with no side on the quantum one if it has entangled in any fold."""
        if self.family is None:
            self.family = QUANTUM if self._has_entangled else CLASSICAL

    def ablation(self) -> "Contestant":
        """The same model with no entangling gates, which shows what those add."""
        return Contestant(
            make=lambda train: unentangled(self.make(train), train.X),
            original=self,
            inputs=self.inputs,
            name=self.name + ABLATION_SUFFIX,
            family=CLASSICAL,
            about="the same, tuned alike, with no entangling gates",
            kind=UNENTANGLED,
        )


@dataclass(frozen=True)
class SharedSettings:
    """What all of qkern's own models in a comparison are trained and tuned with."""

    metric: Metric
    class_weight: str | None
    seed: int
    allocation: Allocation

    def configured(self, model: Estimator) -> Estimator:
        """One of qkern's estimators with these settings, as far as it has them."""
        # A model's own criterion already follows accuracy, balanced or not, and R².
        scoring = None if self.metric.has_formula else self.metric.scoring
        for_classifiers = {"class_weight": self.class_weight, "probability": True}
        params = {name: value for name, value in for_classifiers.items() if hasattr(model, name)}
        return model.but(scoring=scoring, random_state=self.seed, **params)

    def kernel_machine(self, kernel: Kernel | KernelProposer | str) -> Estimator:
        """An SVM on this kernel, or a ridge model if there are too many rows for that."""
        kind: Callable[..., Estimator]
        if self.metric.data.classifies:
            kind = QuantumSVC if self.allocation.is_exact else QuantumRidgeClassifier
        else:
            kind = QuantumSVR if self.allocation.is_exact else QuantumRidge
        return self.configured(kind(kernel))
