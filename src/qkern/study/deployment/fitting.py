"""Fitting a table, and planning that. Tuning always runs on the exact simulator."""

from typing import Any

from qkern.backends.plan import Plan
from qkern.study.deployment.backends import backend_owner, choose_backend, with_backend
from qkern.study.deployment.estimators import build_kernel, choose_estimator
from qkern.tables.model import TableModel
from qkern.tables.preparing.problem import Problem

Options = dict[str, Any]


class TableFit:
    """A model that can repair a measured matrix trains on the backend. Others predict there."""

    def __init__(
        self, problem: Problem, model: Options, kernel: Options, device: Options, seed: int
    ) -> None:
        self.problem, self.X = problem, problem.encoder.fit_transform(problem.table)
        self.estimator, notes = choose_estimator(model.get("model"), problem.task, len(self.X))
        self.notes = problem.notes + problem.encoder.describe(problem.table) + notes
        self.name = type(self.estimator).__name__
        self._configure(kernel, seed, model.get("balanced", False))
        self.training_backend = self.prediction_backend = None
        backend = choose_backend(device, seed)
        if backend is None or backend.exact:
            return
        if self._takes("repair"):
            self.training_backend = backend
            self.notes.append("Tuning runs on the exact simulator.")
        elif kernel or self._takes("backend"):
            self.prediction_backend = backend
            self.notes.append("Training runs on the exact simulator.")
        else:
            raise ValueError(
                f"{self.name} runs no circuits on its Gaussian basis, so it has no use for a "
                "backend. Give it a quantum one with --feature-map, or use --model svm."
            )

    def run(self) -> TableModel:
        model = self._fit(self._final_estimator())
        if self.prediction_backend is not None:
            backend_owner(model).set_params(backend=self.prediction_backend)
        return model

    def plan(self) -> tuple[str, Plan]:
        """What is planned, in words, and its cost. Nothing is sent to the backend."""
        if self.prediction_backend is None:
            plan = plan_of(self._final_estimator(), self.X, self.problem.y)
            return f"Fitting {self.name} on", plan
        plan = plan_of(self.run().model_, self.X)
        return "Fitting sends nothing to the backend. Predicting", plan

    def _takes(self, parameter: str) -> bool:
        return parameter in self.estimator.get_params(deep=False)

    def _configure(self, kernel: Options, seed: int, balanced: bool) -> None:
        params: dict[str, Any] = {"random_state": seed} if self._takes("random_state") else {}
        if balanced:
            if not self._takes("class_weight"):
                raise ValueError(f"{self.name} has no class weights, so it takes no --balanced.")
            params["class_weight"] = "balanced"
        if kernel and self._takes("kernel"):
            params["kernel"] = build_kernel(self.X, kernel)
        elif kernel.keys() & {"kernel", "standardize"}:
            raise ValueError(f"{self.name} takes neither --kernel nor --standardize.")
        elif kernel:
            params["feature_map"] = build_kernel(self.X, kernel).feature_map
        self.estimator.set_params(**params)

    def _fit(self, estimator: Any) -> TableModel:
        model = TableModel(estimator, encoder=self.problem.encoder)
        return model.fit(self.problem.table, self.problem.y, groups=self.problem.groups)

    def _final_estimator(self) -> Any:
        model = self.estimator
        if self.training_backend is not None:
            model = with_backend(self.training_backend, self._fit(model).model_)
        return model.set_params(probability=True) if self._takes("probability") else model


def plan_of(model: Any, *data: Any) -> Plan:
    if not hasattr(model, "plan"):
        raise ValueError(f"A {type(model).__name__} has no circuits of its own to plan.")
    return model.plan(*data)
