"""`qkern plan`."""

from pathlib import Path
from typing import Any

from qkern.cli.kernel import feature_rows
from qkern.cli.models import ModelChoice, Prepared
from qkern.cli.options import BackendChoice, Columns, KernelChoice, Reading, Running
from qkern.cli.predict import load_with_rows
from qkern.cli.terminal import say


def run(
    file: str,
    /,
    *,
    matrix: bool = False,
    predict: Path | None = None,
    choice: ModelChoice = ModelChoice(),
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    kernel: KernelChoice = KernelChoice(),
    device: BackendChoice = BackendChoice(),
    running: Running = Running(),
) -> None:
    """Say what `fit` with these options would cost. Nothing is sent to a device.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, or a built-in set such as iris or havlicek.
    matrix
        Plan `qkern kernel` instead.
    predict
        Plan `qkern predict` with this model file instead.
    """
    if matrix and predict:
        raise ValueError("Plan one thing at a time: give --matrix or --predict.")
    with running.applied():
        if predict:
            model, X, notes = load_with_rows(predict, file, reading, device, running.seed)
            job, plan = "Predicting", _planner(model)(X)
        elif matrix:
            X, _, notes = feature_rows(file, None, columns, reading)
            chosen = kernel.build(X).set_params(backend=device.build(running.seed))
            job, plan = "The kernel matrix of", chosen.plan(X)
        else:
            problem = columns.problem(reading.table(file), choice.resolve()[1])
            X = problem.encoder.fit_transform(problem.table)
            prepared = choice.prepare(problem, X, kernel, device.build(running.seed), running.seed)
            notes = problem.notes + problem.encoder.describe(problem.table) + prepared.notes
            job, plan = _plan_fit(problem, X, prepared)
    say(*notes, "", f"{job} {len(X):,} rows:", str(plan))
    if device.max_executions is not None and plan.shots > device.max_executions:
        say(f"That is over --max-executions, {device.max_executions:,}, so it would be refused.")


def _planner(model: Any) -> Any:
    if not hasattr(model, "plan"):
        raise ValueError(f"A {type(model).__name__} has no circuits of its own to plan.")
    return model.plan


def _plan_fit(problem: Any, X: Any, prepared: Prepared) -> tuple[str, Any]:
    from qkern.study.deployment import circuit_runner

    model, backend, _ = prepared
    if backend is None:
        return f"Fitting {type(model).__name__} on", _planner(model)(X, problem.y)
    circuit_runner(model.fit(X, problem.y)).set_params(backend=backend)
    return "Fitting sends nothing to the backend. Predicting", _planner(model)(X)
