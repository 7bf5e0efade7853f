"""`qkern kernel`."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

import qkern
from qkern.cli.options import BackendChoice, Columns, KernelChoice, Reading, Running
from qkern.cli.terminal import check_outputs, destination, say


def run(
    file: str,
    /,
    *,
    out: Path | None = None,
    against: str | None = None,
    method: Literal["auto", "statevector", "mps", "density"] = "auto",
    precision: Literal["double", "single"] = "double",
    columns: Columns = Columns(),
    reading: Reading = Reading(),
    kernel: KernelChoice = KernelChoice(),
    device: BackendChoice = BackendChoice(),
    running: Running = Running(),
) -> None:
    """Write the kernel matrix of a table's rows. With --target none, every column is a feature.

    Parameters
    ----------
    file
        A CSV, TSV, Excel or Parquet file, or a built-in set such as iris or havlicek.
    out
        A CSV file, or a .npy file, which resumes if it is interrupted. Default: standard output.
    against
        A second table, whose rows become the columns of the matrix.
    method
        How the simulator works.
    precision
        The simulator's floating-point numbers.
    """
    check_outputs(out, inputs=[file, against])
    backend = device.build(running.seed) or qkern.Simulator()
    if (method, precision) != ("auto", "double"):
        if not isinstance(backend, qkern.Simulator):
            raise ValueError("--method and --precision are for the simulator, not for a device.")
        backend.set_params(method=method, precision=precision)
    X, Y, notes = feature_rows(file, against, columns, reading)
    chosen = kernel.build(X).set_params(backend=backend)
    from qkern.study.deployment import describe_kernel
    from qkern.tables.writing import write_csv

    with running.applied():
        if out and out.suffix.lower() == ".npy":
            matrix = chosen.to_file(out, X, Y)
        else:
            matrix = chosen(X, Y)
            with destination(out) as stream:
                write_csv(stream, (row.tolist() for row in matrix))
    size = f"{matrix.shape[0]:,} by {matrix.shape[1]:,}"
    say(*notes, f"Kernel: {describe_kernel(chosen)}.", aside=True)
    say(*([f"Wrote the {size} matrix to {out}."] if out else []), aside=True)


class Features(NamedTuple):
    X: Any
    Y: Any
    notes: list[str]


def feature_rows(file: str, against: str | None, columns: Columns, reading: Reading) -> Features:
    """Every row of the tables as numbers, whether or not it has a target."""
    from qkern.tables.wording import quoted

    table = reading.table(file)
    encoder = columns.encoder(table)
    X = encoder.fit_transform(table)
    notes = table.notes + encoder.describe(table)
    if encoder.target is not None:
        notes.append(f"The target, {quoted(encoder.target)}, is no feature (see --target none).")
    if against is None:
        return Features(X, None, notes)
    other = reading.table(against, table.names)
    notes += other.notes + encoder.describe(other, fitted_on=False)
    return Features(X, encoder.transform(other), notes)
