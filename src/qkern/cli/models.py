"""The estimators by name, and the way from a table to a model that is ready for a backend."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from cyclopts import Parameter

import qkern
from qkern.cli.options import KernelChoice

if TYPE_CHECKING:
    from qkern.tables.preparing.problem import Problem

TASKS = ("classification", "regression")
MODELS: dict[str, tuple[str, str | None]] = {
    "svm": ("QuantumSVC", "QuantumSVR"),
    "ridge": ("QuantumRidgeClassifier", "QuantumRidge"),
    "variational": ("VariationalClassifier", None),
    "quantum-rbf": ("QuantumRBFClassifier", "QuantumRBFRegressor"),
    "rbf-network": ("RBFNetworkClassifier", "RBFNetworkRegressor"),
    "tensor-svc": ("TensorSVC", None),
}
_SHORT_NAMES = {"svc": "QuantumSVC", "svr": "QuantumSVR", "rbf": "quantum-rbf"}


class Prepared(NamedTuple):
    model: Any
    """Not fitted."""
    prediction_backend: Any
    """Where the model is to predict, if it trains on the exact simulator."""
    notes: list[str]


@Parameter(name="*")
@dataclass(frozen=True)
class ModelChoice:
    model: str | None = None
    """svm (the default), ridge, variational, quantum-rbf, rbf-network, tensor-svc, or a class."""
    balanced: bool = False
    """Weigh the classes equally, whatever their sizes."""

    def resolve(self) -> tuple[str | None, str | None]:
        """The key in MODELS, and the task if the name implies one."""
        if self.model is None:
            return None, None
        wanted = _plain(_SHORT_NAMES.get(self.model.lower(), self.model))
        for key, classes in MODELS.items():
            if wanted == _plain(key):
                return key, None
            for task, name in zip(TASKS, classes, strict=True):
                if name and wanted == _plain(name):
                    return key, task
        raise ValueError(
            f"There is no model {self.model!r}. Give one of {', '.join(MODELS)}, "
            "or an estimator's class name, such as QuantumSVR."
        )

    def prepare(
        self, problem: "Problem", X: Any, kernel: KernelChoice, backend: Any, seed: int
    ) -> Prepared:
        """With a backend, any tuning is done here, on the exact simulator."""
        from qkern.models.kernel_machine import KernelMachine
        from qkern.study.deployment import with_backend

        model, notes = self._estimator(problem, seed)
        parameters = model.get_params(deep=False)
        if kernel.is_given and "kernel" in parameters:
            model.set_params(kernel=kernel.build(X))
        elif kernel.is_given:
            if kernel.kernel or kernel.standardize:
                raise ValueError("The variational model takes neither --kernel nor --standardize.")
            model.set_params(feature_map=kernel.build(X).feature_map)
        if backend is None or backend.exact:
            return Prepared(model, None, notes)
        if isinstance(model, KernelMachine):
            tuned = model.set_params(**_if_known(model, probability=False)).fit(X, problem.y)
            twin = with_backend(backend, tuned).set_params(**_if_known(model, probability=True))
            return Prepared(twin, None, [*notes, "Tuned on the exact simulator."])
        if "backend" not in parameters and not kernel.is_given:
            raise ValueError(
                f"{type(model).__name__} runs no circuits on its Gaussian basis, so it has no use "
                "for a backend. Give it a quantum one with --feature-map, or use --model svm."
            )
        return Prepared(model, backend, [*notes, "Training runs on the exact simulator."])

    def _estimator(self, problem: "Problem", seed: int) -> tuple[Any, list[str]]:
        from qkern._utils.memory import format_bytes
        from qkern.study.deployment import matrix_fits

        (key, task), n_rows, notes = self.resolve(), len(problem.y), []
        if key is None and not matrix_fits(n_rows):
            key = "ridge"
            notes.append(
                f"An SVM's kernel matrix would take {format_bytes(8 * n_rows**2)} of memory, so "
                "the scalable ridge model takes its place. --model svm insists on the SVM."
            )
        name = MODELS[key or "svm"][TASKS.index(problem.task)]
        if name is None or task not in (None, problem.task):
            raise ValueError(
                f"The task is {problem.task}, which {self.model} cannot do. "
                "Choose another --model or --task."
            )
        model = getattr(qkern, name)(random_state=seed)
        if self.balanced and not _if_known(model, class_weight=None):
            raise ValueError(f"{name} has no class weights, so it takes no --balanced.")
        weighing = "balanced" if self.balanced else None
        return model.set_params(**_if_known(model, probability=True, class_weight=weighing)), notes


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _if_known(model: Any, **settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name in model.get_params(deep=False)}
