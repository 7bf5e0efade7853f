"""Fitting a table, and planning that."""

from dataclasses import replace

from qkern._utils.params import Configurable
from qkern._utils.remarks import Remark
from qkern._utils.wording import counted
from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend
from qkern.backends.plan import Plan
from qkern.cli.actions import notes
from qkern.cli.actions.backends import Options, backend_owners, choose_backend, on_backend
from qkern.cli.actions.estimators import build_kernel, choose_estimator
from qkern.cli.actions.predicting import require_plan
from qkern.cli.actions.scoring import ReportedScore, held_out_score
from qkern.cli.options import ModelOptions
from qkern.evaluation.metric_names import default_scoring
from qkern.evaluation.metrics import Metric
from qkern.rehearsal.device import Allowance
from qkern.rehearsal.run import rehearse_problem
from qkern.tables.model import TableModel
from qkern.tables.problem import Problem


class TableFit:
    """What `fit` does with a problem and its options.

    A model that can repair a measured matrix trains on the backend. Others only predict there.
    """

    def __init__(
        self, problem: Problem, choice: ModelOptions, kernel: Options, device: Options, seed: int
    ) -> None:
        self.problem = problem
        self.seed = seed
        self.estimator, on_choice = choose_estimator(choice.model, problem.task, len(problem.y))
        self.name = type(self.estimator).__name__
        self.remarks: list[Remark] = [
            *problem.remarks,
            *problem.leaks,
            *problem.fold_remarks,
            *on_choice,
        ]
        self.scores_by_class = problem.data.has_uneven_classes and choice.balanced is not False
        self._set_seed()
        self._set_learning(choice)
        self._set_kernel(kernel)
        self.training_backend: Backend | None = None
        self.prediction_backend: Backend | None = None
        self._set_backend(choose_backend(device, seed), has_kernel=bool(kernel))

    def run(self) -> TableModel:
        """The fitted model, ready to predict on its backend."""
        model = self._fit(self._final_estimator())
        if self.prediction_backend is not None:
            backend_owners(model)[0].set_params(backend=self.prediction_backend)
        return model

    def validate(self) -> ReportedScore | None:
        """The model's score on the exact simulator, or None if too few rows can be held out."""
        score = held_out_score(self.problem, self.estimator, self.scores_by_class, self.seed)
        if score and (self.training_backend or self.prediction_backend):
            return replace(score, rows=f"{score.rows}, with no shots or noise")
        return score

    def plan(self) -> tuple[str, Plan]:
        """What is planned, in words, and its cost. Nothing is sent to the backend."""
        require_plan(self.estimator)
        if self.prediction_backend is None:
            model = TableModel.for_problem(self._final_estimator(), self.problem)
            return f"Fitting {self.name} on", model.plan_problem(self.problem)
        plan = self.run().model_.plan(self.problem.X)
        return "Fitting sends nothing to the backend. Predicting", plan

    def _takes(self, parameter: str) -> bool:
        return parameter in self.estimator.get_params(deep=False)

    def _set_seed(self) -> None:
        if self._takes("random_state"):
            self.estimator.set_params(random_state=self.seed)

    def _set_learning(self, choice: ModelOptions) -> None:
        """Give the estimator its class weights and its treatment of outlying targets."""
        if choice.keep_outliers and self._takes("robust_target"):
            self.estimator.set_params(robust_target=False)
        if not self._takes("class_weight"):
            if choice.balanced:
                raise ValueError(f"{self.name} has no class weights, so it takes no --balanced.")
        elif choice.balanced:
            self.estimator.set_params(class_weight="balanced")
        elif self.scores_by_class:
            self.estimator.set_params(class_weight="balanced")
            self.remarks.append(notes.ClassesBalanced())

    def _set_kernel(self, options: Options) -> None:
        """Give the estimator the kernel that the options describe, or else that kernel's map."""
        if not options:
            return
        if not self._takes("kernel") and options.keys() & {"kernel", "standardize"}:
            raise ValueError(f"{self.name} takes neither --kernel nor --standardize.")
        kernel = self.problem.encoder.bound(build_kernel(self.problem.X, options))
        if self._takes("kernel"):
            self.estimator.set_params(kernel=kernel)
        else:
            self.estimator.set_params(feature_map=kernel.feature_map)

    def _set_backend(self, backend: Backend | None, has_kernel: bool) -> None:
        """Decide whether a backend with shots serves the training, or only the predictions."""
        if backend is None or backend.exact:
            return
        if self._takes("repair"):
            self.training_backend = backend
        elif has_kernel or self._takes("backend"):
            self.prediction_backend = backend
            self.remarks.append(notes.TrainedOnSimulator())
        else:
            raise ValueError(
                f"{self.name} runs no circuits on its Gaussian basis, so it has no use for a "
                "backend. Give it a quantum one with --feature-map, or use --model svm."
            )

    def _fit(self, estimator: Configurable) -> TableModel:
        return TableModel.for_problem(estimator, self.problem).fit_problem(self.problem)

    def _final_estimator(self) -> Configurable:
        """The estimator to save: on its training backend, and with probabilities if it can."""
        model = self._estimator_to_train()
        return model.but(probability=True) if self._takes("probability") else model

    def _estimator_to_train(self) -> Configurable:
        if self.training_backend is None:
            return self.estimator
        return on_backend(self.estimator, self.training_backend, lambda m: self._fit(m).model_)


class BudgetedFit(TableFit):
    """The model that a rehearsal finds for a budget of device time."""

    def __init__(
        self,
        problem: Problem,
        choice: ModelOptions,
        kernel: Options,
        device: Options,
        seed: int,
        *,
        minutes: float,
        n_predict: int,
        metric: str | None = None,
    ) -> None:
        if "shots" in device:
            raise ValueError("The budget of --minutes decides the shots, so leave out --shots.")
        if choice.model is None:
            choice = replace(choice, model="ridge")
        if metric is not None and choice.balanced is None:
            data = problem.data
            class_weight = Metric.of(metric, data).class_weight(data.has_uneven_classes)
            choice = replace(choice, balanced=class_weight == "balanced")
        super().__init__(problem, choice, kernel, {}, seed)
        is_balanced = getattr(self.estimator, "class_weight", None) == "balanced"
        self.n_predict = n_predict
        self.rehearsal = rehearse_problem(
            problem,
            choose_backend(device, seed),
            minutes,
            n_predict,
            model=self.estimator,
            scoring=metric or default_scoring(problem.data.classifies, is_balanced),
            random_state=seed,
            keep_outliers=choice.keep_outliers,
        )

    def run(self) -> TableModel:
        """A saved model's caps start afresh in each process, so it gets only what is left."""
        model = super().run()
        backend = model.kernel_.backend
        if isinstance(backend, QiskitBackend):
            left = Allowance.of(backend.sampling_job([]).budget)
            backend.max_minutes = self.rehearsal.minutes_after_fit
            if backend.max_executions is not None:
                backend.max_executions = left.shots
            if backend.max_cost is not None:
                backend.max_cost = left.money
        return model

    def validate(self) -> ReportedScore:
        """The score that the rehearsal expects on the device."""
        rehearsal = self.rehearsal
        rows = f"{counted(self.n_predict, 'new row')}, as rehearsed for {rehearsal.device.name}"
        return ReportedScore.of(rehearsal.held_out_score, rows, self.n_predict)

    def plan(self) -> tuple[str, Plan]:
        what = f"{counted(self.n_predict, 'prediction')}, after fitting {self.name} on"
        return what, self.rehearsal.plan

    def _set_seed(self) -> None:
        """The rehearsal seeds the model, as it does in Python."""

    def _estimator_to_train(self) -> Configurable:
        return self.rehearsal.estimator
