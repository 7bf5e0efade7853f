"""Fitting a table, and planning that."""

from dataclasses import replace
from typing import Any

from sklearn.base import clone

from qkern._utils.wording import counted
from qkern.backends.device.backend import QiskitBackend
from qkern.backends.plan import Plan
from qkern.cli.actions.backends import backend_owners, choose_backend, on_backend
from qkern.cli.actions.estimators import build_kernel, choose_estimator
from qkern.cli.actions.validation import Scored, held_out_score
from qkern.evaluation.metrics import Metric, metric_for
from qkern.evaluation.scoring import Interval, floor
from qkern.rehearsal.device import Allowance
from qkern.rehearsal.run import BALANCING, rehearse_problem
from qkern.tables.inference.problem import Problem
from qkern.tables.model import TableModel

Options = dict[str, Any]
_BALANCED = "The classes differ in size, so each is given the same weight (see --no-balanced)."


class TableFit:
    """A model that can repair a measured matrix trains on the backend. Others predict there."""

    def __init__(
        self, problem: Problem, model: Options, kernel: Options, device: Options, seed: int
    ) -> None:
        self.problem, self.X = problem, problem.X
        self.estimator, notes = choose_estimator(model.get("model"), problem.task, len(self.X))
        self.notes = [*problem.notes, *problem.leaks, *problem.on_folds, *notes]
        self.name = type(self.estimator).__name__
        self.seed, self.balanced = seed, model.get("balanced")
        self._configure(kernel)
        if model.get("keep_outliers") and self._takes("robust_target"):
            self.estimator.set_params(robust_target=False)
        self.training_backend = self.prediction_backend = None
        backend = choose_backend(device, seed)
        if backend is None or backend.exact:
            return
        if self._takes("repair"):
            self.training_backend = backend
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
            backend_owners(model)[0].set_params(backend=self.prediction_backend)
        return model

    def validate(self) -> Scored | None:
        """On the exact simulator, and on rows that neither the fit nor its tuning has seen."""
        is_balanced = self.problem.is_skewed and self.balanced is not False
        scored = held_out_score(self.problem, self.estimator, is_balanced, self.seed)
        if scored and (self.training_backend or self.prediction_backend):
            return replace(scored, rows=f"{scored.rows}, with no shots or noise")
        return scored

    def plan(self) -> tuple[str, Plan]:
        """What is planned, in words, and its cost. Nothing is sent to the backend."""
        if self.prediction_backend is None:
            model = self._final_estimator()
            plan = plan_of(model, self.X, self.problem.y, **self.problem.unsorted.fit_params(model))
            return f"Fitting {self.name} on", plan
        plan = plan_of(self.run().model_, self.X)
        return "Fitting sends nothing to the backend. Predicting", plan

    def _takes(self, parameter: str) -> bool:
        return parameter in self.estimator.get_params(deep=False)

    def _configure(self, kernel: Options) -> None:
        params: dict[str, Any] = {"random_state": self.seed} if self._takes("random_state") else {}
        if self.balanced and not self._takes("class_weight"):
            raise ValueError(f"{self.name} has no class weights, so it takes no --balanced.")
        by_default = self.balanced is None and self.problem.is_skewed
        if self._takes("class_weight") and (self.balanced or by_default):
            params["class_weight"] = "balanced"
            self.notes += [_BALANCED] * by_default
        if kernel and self._takes("kernel"):
            params["kernel"] = build_kernel(self.X, kernel)
        elif kernel.keys() & {"kernel", "standardize"}:
            raise ValueError(f"{self.name} takes neither --kernel nor --standardize.")
        elif kernel:
            params["feature_map"] = build_kernel(self.X, kernel).feature_map
        self.estimator.set_params(**self.problem.encoder.bound(params))

    def _fit(self, estimator: Any) -> TableModel:
        model = TableModel(estimator, encoder=clone(self.problem.encoder))
        model.encoder_ = self.problem.encoder
        model.model_ = self.problem.unsorted.fit(clone(estimator))
        return model

    def _final_estimator(self) -> Any:
        model = self.estimator
        if self.training_backend is not None:
            model = on_backend(model, self.training_backend, lambda m: self._fit(m).model_)
        return model.set_params(probability=True) if self._takes("probability") else model


class BudgetedFit(TableFit):
    """The model that a rehearsal finds for so many minutes of a device."""

    def __init__(
        self,
        problem: Problem,
        model: Options,
        kernel: Options,
        device: Options,
        seed: int,
        minutes: float,
        n_predict: int,
        metric: str | None = None,
    ) -> None:
        if "shots" in device:
            raise ValueError("The budget of --minutes decides the shots, so leave out --shots.")
        model = model | {"model": model.get("model") or "ridge"}
        if metric and model.get("balanced") is None:
            model["balanced"] = metric in BALANCING and problem.data.classifies
        super().__init__(problem, model, kernel, {}, seed)
        is_balanced = getattr(self.estimator, "class_weight", None) == "balanced"
        self.n_predict = n_predict
        self.rehearsal = rehearse_problem(
            problem,
            choose_backend(device, seed),
            minutes,
            n_predict,
            model=self.estimator,
            scoring=metric or metric_for(problem.data.classifies, is_balanced),
            random_state=seed,
            robust=not model.get("keep_outliers"),
        )

    def run(self) -> TableModel:
        """A saved model's caps start afresh in each process, so it gets only what is left."""
        model = super().run()
        if isinstance(backend := model.model_.kernel_.backend, QiskitBackend):
            left = Allowance.of(backend.sampling_job([]).budget)
            backend.max_minutes = self.rehearsal.minutes_after_fit
            if backend.max_executions is not None:
                backend.max_executions = left.shots
            if backend.max_cost is not None:
                backend.max_cost = left.money
        return model

    def validate(self) -> Scored:
        rehearsal = self.rehearsal
        score = Interval(rehearsal.score, rehearsal.low, rehearsal.high)
        least = floor(Metric.of(rehearsal.metric, self.problem.data))
        rows = f"{counted(self.n_predict, 'new row')}, as rehearsed for {rehearsal.device.name}"
        return Scored(rehearsal.metric, score, least, score.low > least, rows)

    def plan(self) -> tuple[str, Plan]:
        what = f"{counted(self.n_predict, 'prediction')}, after fitting {self.name} on"
        return what, self.rehearsal.plan

    def _final_estimator(self) -> Any:
        model = self.rehearsal.estimator
        return model.but(probability=True) if self._takes("probability") else model


def plan_of(model: Any, *data: Any, **params: Any) -> Plan:
    if not hasattr(model, "plan"):
        raise ValueError(f"A {type(model).__name__} has no circuits of its own to plan.")
    return model.plan(*data, **params)
