"""The arguments and groups of options that commands share."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

import qkern
from qkern._utils.extras import import_extra
from qkern.cli import actions

if TYPE_CHECKING:
    from qkern.tables.inference.problem import Problem
    from qkern.tables.reading.layout import Expected
    from qkern.tables.table import Table

_READING, _COLUMNS, _KERNEL, BACKEND, _RUNNING = (
    Group(name, sort_key=position)
    for position, name in enumerate(("Reading", "Columns", "Kernel", "Backend", "Running"))
)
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


def given(options: Any) -> dict[str, Any]:
    """The options of a group that the user has set."""
    values = vars(options).items()  # a price of 0.0 is set too
    return {name: value for name, value in values if value or isinstance(value, float)}


def column_keys(keys: Sequence[str], table: "Table") -> list[str]:
    """Split at commas, unless those belong to a name."""
    return [part for key in keys for part in ([key] if key in table.names else key.split(","))]


def _column_or(key: str | None, table: "Table", **words: bool) -> str | bool | None:
    """What a word stands for, unless a column has that name."""
    return key if key is None or key in table.names else words.get(key.lower(), key)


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
    """That of a text file, such as cp1252. By default it is guessed."""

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
    from qkern.tables.table import Table

    if name not in qkern.datasets.NAMES:
        raise ValueError(
            f"There is no file {name}. The built-in sets are {', '.join(qkern.datasets.NAMES)}."
        )
    X, y = qkern.datasets.load(name, as_frame=True)
    note = f"Read {len(X):,} rows and {X.shape[1] + 1} columns from the built-in set {name}."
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
    """A column, such as a patient's id, whose rows belong together. It is no feature.
    By default an id that repeats; `none` for no groups."""
    order: str | None = None
    """A column of dates or numbers that the folds follow. It is no feature. Or `file` for the
    order of the rows, or `none`. By default, rows that depend on their neighbours are detected."""

    def roles(self, table: "Table") -> dict[str, Any]:
        lists = {role: keys for role, keys in vars(self).items() if isinstance(keys, tuple)}
        roles = {role: column_keys(keys, table) for role, keys in lists.items()}
        return roles | {
            "group": _column_or(self.group, table, none=False),
            "order": _column_or(self.order, table, none=False, file=True),
        }

    def problem(self, table: "Table", model: str | None = None, by_name: bool = True) -> "Problem":
        """A map that the user gives takes the columns in the file's order, and not `by_name`."""
        from qkern.tables.inference.problem import define_problem

        task = self.task or (model and actions.implied_task(model))
        return define_problem(table, self.target, task=task, by_name=by_name, **self.roles(table))


@Parameter(name="*")
@dataclass(frozen=True)
class ModelOptions:
    model: str | None = None
    """svm (the default), ridge, variational, quantum-rbf, rbf-network, tensor-svc, or a class."""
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
        settings = {"memory_budget": self.memory and self.memory * 1e9, "n_threads": self.threads}
        with ExitStack() as stack:
            if self.scheduler:
                client = import_extra("distributed", "dask").Client(self.scheduler, timeout=10)
                settings["client"] = stack.enter_context(client)
            settings = {name: value for name, value in settings.items() if value is not None}
            stack.enter_context(qkern.config_context(**settings))
            yield
