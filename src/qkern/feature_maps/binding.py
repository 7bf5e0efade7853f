"""Making the imported circuits within a model ready for a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from qkern._utils.parts import Model, named_parts, replace, walk, with_parts
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import listed
from qkern.feature_maps.from_pennylane import PennyLaneFeatureMap
from qkern.feature_maps.from_qiskit import QiskitFeatureMap, as_feature_map, is_feature_map

Names = Sequence[Any] | Array | None


@dataclass(frozen=True)
class BoundByPosition(Remark):
    """A circuit's parameters are words, which may be meant as names, and the rows have none."""

    parameters: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"The columns have no names here, so they are taken as {listed(self.parameters)}, in "
            "that order. Give a DataFrame, and a Pipeline set_output(transform='pandas'); or state "
            "the order, as in QiskitFeatureMap(circuit, columns=[...])."
        )


def on_binding_by_position(model: object) -> list[Remark]:
    """A remark for each circuit that Qiskit's alphabetical order alone would bind to columns."""
    remarks: list[Remark] = []
    for part, _ in walk(model, lambda holder: named_parts(holder).values()):
        if isinstance(part, QiskitFeatureMap) and part.columns is None:
            names = part.column_names()
            words = {name.rstrip("[]_0123456789") for name in names}  # x0 and x[1] are one word
            if len(words) > 1 and max(map(len, words)) > 1:
                remarks.append(BoundByPosition(tuple(names)))
    return list(dict.fromkeys(remarks))


def for_fit(model: Model, names: Names) -> Model:
    """The model as a fit needs it: `bound_by_name`, with its PennyLane functions read anew."""

    def unpinned(part: Any) -> object | None:
        if isinstance(part, PennyLaneFeatureMap):
            return part.unpinned()
        return part if _is_frozen(part) else None

    return bound_by_name(replace(model, unpinned), names)


def bound_by_name(model: Any, names: Names) -> Any:
    """The model in which each circuit whose parameters have these names takes the columns by name.

    It may be a map, a kernel or any model around them. Only the parts that change are copied.
    """
    if is_feature_map(model):
        model = as_feature_map(model)
    if names is None:
        return model

    def bound(part: Any) -> object | None:
        if isinstance(part, QiskitFeatureMap):
            return part.for_columns(names)
        if _is_frozen(part):
            part.kernel._require_columns(names)
            return part
        if isinstance(part, Pipeline):
            return _bound_pipeline(part, names)
        return part if _mixes_columns(part) else None

    return replace(model, bound)


def _bound_pipeline(pipeline: Pipeline, names: Names) -> Pipeline:
    """Bind each step, for as long as the steps before it keep every column in its place."""
    changed = {}
    for position, (label, step) in enumerate(pipeline.steps):
        bound = bound_by_name(step, names)
        if bound is not step:
            changed[position] = label, bound
        if not _keeps_columns(step):
            break
    if not changed:
        return pipeline
    return with_parts(pipeline, {"steps": with_parts(pipeline.steps, changed)})


def _keeps_columns(step: object) -> bool:
    if step in (None, "passthrough"):
        return True
    return isinstance(step, OneToOneFeatureMixin) or type(step).__name__.endswith("Imputer")


def _mixes_columns(part: object) -> bool:
    """Whether the circuits inside this part get other columns than the part does."""
    projection = getattr(getattr(part, "scaling", None), "projection", None)
    return isinstance(part, ColumnTransformer) or projection is not None


def _is_frozen(part: object) -> bool:
    """Whether this is a `FrozenKernel`, whose circuit was bound by its own fit."""
    return getattr(type(part), "_is_frozen", False)
