"""The groups of options that commands share, and what each group builds."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

import qkern

if TYPE_CHECKING:
    from qkern.tables.preparing.encoder import TableEncoder
    from qkern.tables.preparing.problem import Problem
    from qkern.tables.table import Table

_READING, _COLUMNS, _KERNEL, _BACKEND, _RUNNING = (
    Group(name, sort_key=position)
    for position, name in enumerate(("Reading", "Columns", "Kernel", "Backend", "Running"))
)
POSITIVE = Parameter(validator=validators.Number(gt=0))
FEATURE_MAPS = {
    "zz": "ZZFeatureMap",
    "z": "ZFeatureMap",
    "iqp": "IQPFeatureMap",
    "angle": "AngleFeatureMap",
    "amplitude": "AmplitudeFeatureMap",
    "hamiltonian": "HamiltonianFeatureMap",
    "reuploading": "ReuploadingFeatureMap",
    "covariant": "CovariantFeatureMap",
    "coherent": "CoherentFeatureMap",
}


@Parameter(name="*", group=_READING)
@dataclass(frozen=True)
class Reading:
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row holds names. By default its cells decide."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a file whose numbers leave it open."""
    sheet: str | None = None
    """The sheet of a spreadsheet. By default the first that holds a table."""
    encoding: str | None = None
    """That of a text file, such as cp1252. By default it is guessed."""

    def table(self, file: str, known: Sequence[str] = ()) -> "Table":
        """The file, or else the built-in data set of that name."""
        from qkern.tables.reading import read_table

        if not Path(file).exists() or Path(file).is_dir():
            return _built_in(file)
        mark = {"point": ".", "comma": ",", None: None}[self.decimal]
        options: dict[str, Any] = vars(self) | {"decimal": mark}
        return read_table(file, known=known, **options)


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
class Columns:
    target: str = "-1"
    """The column to predict: its name, or its position from 1. Default: -1, the last."""
    task: Literal["classification", "regression"] | None = None
    """By default, text or up to 20 whole numbers are classes."""
    drop: tuple[str, ...] = ()
    """Columns to leave out. Repeat the option, or put commas between them."""
    keep: tuple[str, ...] = ()
    """Columns to use although they look like ids, dates or free text."""
    group: str | None = None
    """A column, such as a patient's id, whose rows belong together. It is no feature."""

    def problem(self, table: "Table", task: str | None = None) -> "Problem":
        from qkern.tables.preparing.problem import define_problem

        drop, keep = _names(table, self.drop), _names(table, self.keep)
        task = self.task or task
        return define_problem(table, self.target, task=task, drop=drop, keep=keep, group=self.group)

    def encoder(self, table: "Table") -> "TableEncoder":
        """For the features alone, where the target may be "none"."""
        from qkern.tables.preparing.encoder import TableEncoder

        has_target = self.target != "none" or "none" in table.names
        return TableEncoder(
            table.column(self.target).name if has_target else None,
            drop=_names(table, [*self.drop, *filter(None, [self.group])]),
            keep=_names(table, self.keep),
        )


def _names(table: "Table", keys: Sequence[str]) -> list[str]:
    parts = (part for key in keys for part in ([key] if key in table.names else key.split(",")))
    return [table.column(part).name for part in parts]


@Parameter(name="*", group=_KERNEL)
@dataclass(frozen=True)
class KernelChoice:
    kernel: Literal["fidelity", "projected"] | None = None
    """The kind of kernel. With any option of this group, the kernel is used as given."""
    feature_map: Literal[*FEATURE_MAPS] | None = None  # type: ignore[valid-type]
    """The circuit that encodes a row. Default: zz."""
    reps: Annotated[int | None, POSITIVE] = None
    """The map's repetitions."""
    entanglement: Literal["full", "linear", "circular"] | None = None
    """Which qubits interact."""
    bandwidth: Annotated[float | None, POSITIVE] = None
    """Multiplies the values before they become angles."""
    standardize: bool = False
    """Bring each column to mean 0 and variance 1 first. Otherwise values are used untouched."""

    @property
    def is_given(self) -> bool:
        return any(getattr(self, option.name) for option in fields(self))

    def build(self, X: Any) -> Any:
        name = self.feature_map or "zz"
        feature_map = getattr(qkern, FEATURE_MAPS[name])()
        for option in ("reps", "entanglement", "bandwidth"):
            if (value := getattr(self, option)) is None:
                continue
            if option not in feature_map.get_params():
                raise ValueError(f"The {name} feature map takes no --{option}.")
            feature_map.set_params(**{option: value})
        kind = qkern.ProjectedKernel if self.kernel == "projected" else qkern.FidelityKernel
        return kind(feature_map, scaling=qkern.Scaling.standard(X) if self.standardize else None)


@Parameter(name="*", group=_BACKEND)
@dataclass(frozen=True)
class BackendChoice:
    backend: str | None = None
    """Where circuits run: simulator, aer, a fake device such as fake_manila, or an IBM device."""
    shots: Annotated[int | None, POSITIVE] = None
    """Measurements of each circuit. Without them, the simulator is exact."""
    mitigation: tuple[Literal["readout", "zne", "depolarizing", "bit_flip"], ...] = ()
    """Error mitigation. Repeat the option for several."""
    store: Path | None = None
    """A folder that keeps a device's results, so that no circuit is paid for twice."""
    max_executions: Annotated[int | None, POSITIVE] = None
    """Refuse, before the first job, a run of more circuits times shots than this."""

    def build(self, seed: int, like: Any = None) -> Any:
        """The backend, or None if no option asks for one.

        `like` is a saved backend. If it is the one named, its settings fill in for absent options.
        """
        if not any(getattr(self, option.name) for option in fields(self)):
            return None
        from qkern.backends.named import backend_from_name

        names = ("shots", "store", "max_executions", "mitigation")
        given = {name: getattr(self, name) for name in names if getattr(self, name)}
        backend: Any = backend_from_name(self.backend or "simulator", random_state=seed, **given)
        if hasattr(backend, "detached"):
            is_same = backend.detached().backend == getattr(like, "backend", None)
            return like.set_params(backend=backend.backend, **given) if is_same else backend
        return backend if self.backend or like is None else like.set_params(**given)


@Parameter(name="*", group=_RUNNING)
@dataclass(frozen=True)
class Running:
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
        from qkern._utils.extras import import_extra

        settings = {"memory_budget": self.memory and self.memory * 1e9, "n_threads": self.threads}
        with ExitStack() as stack:
            if self.scheduler:
                client = import_extra("distributed", "dask").Client(self.scheduler, timeout=10)
                settings["client"] = stack.enter_context(client)
            given = {name: value for name, value in settings.items() if value is not None}
            stack.enter_context(qkern.config_context(**given))
            yield
