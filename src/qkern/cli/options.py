"""The arguments and groups of options that commands share.

The string after a field is its help. A long one is in brackets, as cyclopts would print a
docstring's line breaks and indentation.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

import qkern
from qkern._utils.extras import import_extra

if TYPE_CHECKING:
    from qkern.tables.model import TableModel
    from qkern.tables.problem import Problem
    from qkern.tables.reading.layout import Expected
    from qkern.tables.table import Table

_READING = Group("Reading", sort_key=0)
_COLUMNS = Group("Columns", sort_key=1)
_KERNEL = Group("Kernel", sort_key=2)
BACKEND = Group("Backend", sort_key=3)
_RUNNING = Group("Running", sort_key=4)
POSITIVE = Parameter(validator=validators.Number(gt=0))
_FILE_HELP = "A CSV, Excel, Parquet, ARFF, NumPy or MATLAB file, or a built-in set such as iris."
TableFile = Annotated[str, Parameter(help=_FILE_HELP)]
_MapName = Literal[
    "zz",
    "z",
    "iqp",
    "angle",
    "amplitude",
    "hamiltonian",
    "heisenberg",
    "chebyshev",
    "reuploading",
    "covariant",
    "coherent",
]
_Entanglement = Literal["full", "linear", "reverse_linear", "pairwise", "circular", "sca"]


def given(options: object) -> dict[str, Any]:
    """The options of a group that the user has set."""
    values = vars(options).items()  # a price of 0.0 is set too
    return {name: value for name, value in values if value or isinstance(value, float)}


def column_keys(keys: Sequence[str], table: "Table") -> list[str]:
    """The columns that an option lists. Commas part them, unless they belong to a name."""
    names = []
    for key in keys:
        names += [key] if key in table.names else key.split(",")
    return names


def groups_setting(option: str | None, table: "Table") -> str | bool | None:
    """--group as the `groups` of a `TableModel`."""
    return _column_or_flag(option, table, {"none": False})


def order_setting(option: str | None, table: "Table") -> str | bool | None:
    """--order as the `order` of a `TableModel`."""
    return _column_or_flag(option, table, {"none": False, "file": True})


def _column_or_flag(
    option: str | None, table: "Table", flags: dict[str, bool]
) -> str | bool | None:
    """The flag that a word stands for, unless a column has that name."""
    if option is None or option in table.names:
        return option
    return flags.get(option.lower(), option)


@Parameter(name="*", group=_READING)
@dataclass(frozen=True)
class ReadOptions:
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row holds names. By default its cells decide."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a file whose numbers leave it open."""
    sheet: str | None = None
    """The sheet of a spreadsheet. By default the first that holds a table."""
    encoding: str | None = None
    """The encoding of a text file, such as cp1252. By default it is guessed."""
    array: tuple[str, ...] = ()
    """The arrays of a .npz or .mat file to use, the target last. Repeat it, or use commas."""

    def table(self, file: str, expected: "Expected | None" = None) -> "Table":
        """The file, or else the built-in data set of that name."""
        from qkern.tables.reading import read_table

        if not Path(file).exists() or Path(file).is_dir():
            return _built_in(file)
        mark = {"point": ".", "comma": ",", None: None}[self.decimal]
        options: dict[str, Any] = vars(self) | {"decimal": mark}
        options["array"] = [name for names in self.array for name in names.split(",")]
        return read_table(file, expected=expected, **options)


def _built_in(name: str) -> "Table":
    """The built-in data set of this name, with its target last."""
    from qkern.tables.notes import BuiltInSetRead
    from qkern.tables.table import Table

    if name not in qkern.datasets.NAMES:
        raise ValueError(
            f"There is no file {name}. The built-in sets are {', '.join(qkern.datasets.NAMES)}."
        )
    X, y = qkern.datasets.load(name, as_frame=True)
    note = BuiltInSetRead(name, n_rows=len(X), n_columns=X.shape[1] + 1)
    return replace(Table.of(X.assign(target=y)), notes=[note])


@Parameter(name="*", group=_COLUMNS)
@dataclass(frozen=True)
class ColumnOptions:
    target: str = "-1"
    """The column to predict: its name, or its position from 1. Default: -1, the last."""
    task: Literal["classification", "regression"] | None = None
    """By default, text or up to 20 whole numbers are classes."""
    drop: tuple[str, ...] = ()
    """Columns to leave out. Repeat the option, or put commas between them."""
    keep: tuple[str, ...] = ()
    """Columns to use although they look like ids, dates or free text."""
    numeric: tuple[str, ...] = ()
    """Columns of numbers, in which any other text counts as missing."""
    categorical: tuple[str, ...] = ()
    """Columns, such as codes, in which each value is a category."""
    group: str | None = None
    (
        "A column, such as a patient's id, whose rows belong together. It is no feature. By "
        "default an id that repeats; `none` for no groups."
    )
    order: str | None = None
    (
        "A column of dates or numbers that the folds follow. It is no feature. Or `file` for the "
        "order of the rows, or `none`. By default, rows that depend on their neighbours are "
        "detected."
    )

    def reader(self, table: "Table", *, by_name: bool = True) -> "TableModel":
        """A `TableModel` with these roles, and as yet no model.

        A map that the user gives takes the columns in the file's order, and not `by_name`.
        """
        encoder = qkern.TableEncoder(
            drop=column_keys(self.drop, table),
            keep=column_keys(self.keep, table),
            numeric=column_keys(self.numeric, table),
            categorical=column_keys(self.categorical, table),
            by_name=by_name,
        )
        return qkern.TableModel(
            None,
            encoder=encoder,
            target=self.target,
            task=self.task,
            groups=groups_setting(self.group, table),
            order=order_setting(self.order, table),
        )

    def problem(
        self, table: "Table", task: str | None = None, *, by_name: bool = True
    ) -> "Problem":
        """The table's problem. `task` is what other options imply, which --task overrules."""
        return self.reader(table, by_name=by_name).but(task=self.task or task).problem(table)


@Parameter(name="*")
@dataclass(frozen=True)
class ModelOptions:
    model: str | None = None
    (
        "svm, ridge, variational, quantum-rbf, rbf-network, tensor-svc, or a class. Default: svm, "
        "or ridge in a rehearsal and with --minutes."
    )
    balanced: Annotated[bool | None, Parameter(negative="--no-balanced")] = None
    """Whether to weigh the classes equally. By default, if one has twice the rows of another."""
    keep_outliers: bool = False
    """Learn a regression's target as it is, with its far values and on its own scale."""


@Parameter(name="*", group=_KERNEL)
@dataclass(frozen=True)
class KernelOptions:
    kernel: Literal["fidelity", "projected"] | None = None
    """The kind of kernel. With any option of this group, the kernel is used as given."""
    feature_map: _MapName | None = None
    """The circuit that encodes a row. Default: zz."""
    circuit: Path | None = None
    """An OpenQASM 3 file to use as the map. Its inputs are the columns, in their order."""
    reps: Annotated[int | None, POSITIVE] = None
    """The map's repetitions."""
    steps: Annotated[int | None, POSITIVE] = None
    """The Trotter steps of the heisenberg map."""
    degree: Annotated[int | None, POSITIVE] = None
    """The qubits for each column in the chebyshev map."""
    entanglement: _Entanglement | None = None
    """Which qubits interact."""
    bandwidth: Annotated[float | None, POSITIVE] = None
    """Multiplies the values before they become angles."""
    standardize: bool = False
    """Bring each column to mean 0 and variance 1 first. Otherwise values are used untouched."""


@Parameter(name="*", group=_RUNNING)
@dataclass(frozen=True)
class RunOptions:
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))] = 0
    """Decides folds, subsamples and simulated shots."""
    memory: Annotated[float | None, POSITIVE] = None
    """Gigabytes of working memory, beyond the input and the result. Default: 1.5."""
    threads: Annotated[int | None, POSITIVE] = None
    """Default: every core."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then fill the kernel matrices."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        """A block in which qkern runs with this memory, these threads and this cluster."""
        settings: dict[str, Any] = {}
        if self.memory is not None:
            settings["memory_budget"] = self.memory * 1e9
        if self.threads is not None:
            settings["n_threads"] = self.threads
        with ExitStack() as stack:
            if self.scheduler:
                client = import_extra("distributed", "dask").Client(self.scheduler, timeout=10)
                settings["client"] = stack.enter_context(client)
            stack.enter_context(qkern.config_context(**settings))
            yield
