"""`qkern fit`."""

from pathlib import Path
from typing import Any

import qkern
from qkern.cli.models import ModelChoice
from qkern.cli.options import BackendChoice, Columns, KernelChoice, Reading, Running
from qkern.cli.terminal import check_outputs, say


def run(
    file: str,
    /,
    *,
    out: Path,
    choice: ModelChoice = ModelChoice(),
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    kernel: KernelChoice = KernelChoice(),
    device: BackendChoice = BackendChoice(),
    running: Running = Running(),
) -> None:
    """Train a model on a table, and save it.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, or a built-in set such as iris or havlicek.
    out
        The model file to write, such as model.qkern.
    """
    check_outputs(out, inputs=[file])
    _, task = choice.resolve()
    problem = columns.problem(reading.table(file), task)
    backend = device.build(running.seed)
    from qkern.study.deployment import circuit_runner
    from qkern.tables.model import TableModel

    X = problem.encoder.fit_transform(problem.table)
    say(*problem.notes, *problem.encoder.describe(problem.table))
    with running.applied():
        estimator, prediction_backend, notes = choice.prepare(
            problem, X, kernel, backend, running.seed
        )
        say(*notes)
        model = TableModel(estimator, encoder=problem.encoder).fit(problem.table, problem.y)
    if prediction_backend is not None:
        circuit_runner(model).set_params(backend=prediction_backend)
    qkern.save(model, out)
    say(*_summary(model.model_, len(X)), f"Wrote {out}.")


def _summary(model: Any, n_rows: int) -> list[str]:
    from qkern.study.deployment import circuit_runner, describe_backend, describe_kernel

    chosen = [(name, getattr(model, f"{name}_", None)) for name in ("C", "alpha", "sigma")]
    settings = "".join(
        f", {name}={value:.3g}" for name, value in chosen if isinstance(value, float)
    )
    lines = [f"Fitted {type(model).__name__} on {n_rows:,} rows{settings}."]
    if hasattr(getattr(model, "kernel_", None), "feature_map"):
        lines.append(f"Kernel: {describe_kernel(model.kernel_)}.")
    if (backend := getattr(circuit_runner(model), "backend", None)) is not None:
        lines.append(f"Its circuits run on {describe_backend(backend)}.")
    return lines
