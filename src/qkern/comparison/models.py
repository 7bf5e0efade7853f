"""The models that every comparison has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sklearn.dummy import DummyClassifier, DummyRegressor

import qkern
from qkern.comparison import candidates
from qkern.comparison.budget import Allocation
from qkern.comparison.inputs import Inputs
from qkern.evaluation.metrics import DECIDE, Metric
from qkern.evaluation.scoring import CLASSICAL, QUANTUM
from qkern.learning.data import TrainingData
from qkern.models.classical.baselines import TREE_STEP, Boosting, Forest, Linear

FLOOR, MATRIX, UNENTANGLED = "floor", "matrix", "unentangled"


class ModelSpec(NamedTuple):
    name: str
    family: str | None
    """None leaves it to what the fitted models hold."""
    about: str
    make: Callable[[TrainingData], Any]
    """From a fold's training rows to an estimator that has yet to be fitted."""
    inputs: Inputs
    kind: str
    """The same for any task, where the name may differ."""


@dataclass(frozen=True)
class Settings:
    """What all models are trained and tuned with."""

    metric: Metric
    class_weight: str | None
    seed: int
    allocation: Allocation

    def configured(self, model: Any) -> Any:
        """For one of qkern's estimators. Its own criterion already follows the usual metrics."""
        scoring = None if self.metric.has_formula else self.metric.scoring
        params = {"class_weight": self.class_weight, "probability": True}
        params = {name: value for name, value in params.items() if hasattr(model, name)}
        return model.but(scoring=scoring, random_state=self.seed, **params)

    def machine(self, kernel: Any) -> Any:
        """An SVM, or a ridge model if there are too many rows for that."""
        classifies = self.metric.data.classifies
        exact = qkern.QuantumSVC if classifies else qkern.QuantumSVR
        streamed = qkern.QuantumRidgeClassifier if classifies else qkern.QuantumRidge
        return self.configured((exact if self.allocation.is_exact else streamed)(kernel))

    def among(self, kernels: Callable[[TrainingData, int], Any], data: TrainingData) -> Any:
        return self.machine(kernels(data, self.seed))

    def baseline(self, kind: Any, data: TrainingData, **params: Any) -> Any:
        return self.configured(kind(data.task, **params))

    def floor(self, data: TrainingData) -> Any:
        """The folds' slightly different shares of the classes would pass for a ranking."""
        if not data.classifies:
            return DummyRegressor()
        ranks = self.metric.response == DECIDE or self.metric.name.startswith("roc_auc")
        return DummyClassifier(strategy="uniform" if ranks else "prior")


def built_in(settings: Settings, inputs: Inputs) -> list[ModelSpec]:
    """Equal scores keep this order, so the plainest model of a family leads it."""
    classifies, allocation = settings.metric.data.classifies, settings.allocation
    suffix = ("SVC" if classifies else "SVR") if allocation.is_exact else "ridge"

    def machine(kind: str, family: str, about: str, kernels: Any) -> ModelSpec:
        make = partial(settings.among, kernels)
        return ModelSpec(f"{kind} {suffix}", family, about, make, inputs, kind.lower())

    def other(name: str, about: str, model: Any, **params: Any) -> ModelSpec:
        make = partial(settings.baseline, model, **params)
        return ModelSpec(name, CLASSICAL, about, make, inputs, model.__name__.lower())

    floor, linear = (
        ("Majority class", "Logistic regression") if classifies else ("Mean", "Linear ridge")
    )
    trees = {"step": allocation.tree_step, "n_folds": 3 if allocation.tree_step >= TREE_STEP else 1}
    quantum = "projected IQP states with learnt weights, or overlaps"
    return [
        machine("Quantum", QUANTUM, quantum, candidates.entangling),
        ModelSpec(
            floor, CLASSICAL, "the floor: it ignores the features", settings.floor, inputs, FLOOR
        ),
        other(linear, "a weighted sum of the columns", Linear),
        machine("RBF", CLASSICAL, "a Gaussian kernel", candidates.gaussian),
        machine(
            "Weighted Laplace", CLASSICAL, "learnt weights, with no circuit", candidates.weighted
        ),
        machine(
            "Periodic", CLASSICAL, "products of cosines, as of product states", candidates.periodic
        ),
        other("Gradient boosting", "a sum of decision trees", Boosting, **trees),
        other("Random forest", "a mean of decision trees", Forest),
    ]
