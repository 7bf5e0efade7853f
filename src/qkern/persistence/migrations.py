"""Makes today's objects from the attributes that a file holds, whichever qkern wrote it.

A new constructor parameter needs nothing here, as it gets its default. Any other change to what a
class keeps needs a step.
"""

import dataclasses
import importlib
import inspect
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from qkern.learning.select import ranks
from qkern.persistence import consistency, routing, trusted
from qkern.persistence.portable import Packed, unpack

FORMAT = 2
Attributes = dict[str, Any]
Node = dict[str, Any]

RENAMED: dict[str, str | None] = {"OutputLayer": None}
"""Classes of format 1, and today's name. With None, the owner's step finds a dict of attributes."""


def _brief(params: Attributes) -> list[str]:
    return [repr(getattr(value, "feature_map", value)) for value in params.values()]


def _rank_the_choice(model: Attributes, **chosen: Any) -> None:
    """Format 1 has no `best_index_`, and its rank 1 need not be the choice."""
    if results := model.get("cv_results_"):
        scores = results["mean_test_score"]
        matches = [_brief(params) == _brief(chosen) for params in results["params"]]
        model["best_index_"] = int(np.where(matches, np.inf, scores).argmax())
        results["rank_test_score"] = ranks(scores, model["best_index_"])


def _plain_target(model: Attributes) -> None:
    if "kernel_" in model and "classes_" not in model:
        model["target_scaling_"], model["outliers_"] = None, np.zeros(0, int)


def _kernel_machine(model: Attributes) -> None:
    _plain_target(model)
    penalty = "C" if "C" in model else "alpha"
    _rank_the_choice(model, kernel=model.get("kernel_"), **{penalty: model.get(f"{penalty}_")})


def _rbf_model(model: Attributes) -> None:
    _plain_target(model)
    penalty, sigma = "C" if "C" in model else "ridge", getattr(model.get("kernel_"), "sigma", None)
    _rank_the_choice(model, sigma=sigma, **{penalty: model.get(f"{penalty}_")})
    if rows := model.get("warm_up_"):  # they had no weights
        model["warm_up_"] = (*rows, np.ones(len(rows[1])))
    if layer := model.pop("output_layer_", None):  # it had a column for a centre's own class
        rivals = layer["codes"][:, None] != np.arange(layer["coef"].shape[1])
        model["dual_coef_"] = layer["coef"][rivals].reshape(len(rivals), -1).T.copy()
        model["normalized_"] = layer["normalized"]


def _trained_kernel(model: Attributes) -> None:
    if (columns := model.pop("columns_", None)) is not None:
        model["feature_names_in_"] = np.array(columns, object)


def _table_encoder(encoder: Attributes) -> None:
    """It kept no units or ranges, took any text for a gap, and a new value for the first of two."""
    if "names_" not in encoder:
        return
    medians, marked, levels = (encoder.pop(name) for name in ("medians_", "marked_", "categories_"))
    kinds = ("Notation", "NumericField", "CategoricalField")
    notation, numeric, categorical = (getattr(trusted, kind) for kind in kinds)
    fields = {name: categorical(tuple(each), neither=0.0) for name, each in levels.items()}
    for name, median in medians.items():
        fields[name] = numeric(notation(None, lenient=True), median, ("",) * (name in marked))
    schema = {name: fields[name] for name in encoder["names_"] if name in fields}
    encoder |= {"schema_": schema, "units_": {}, "n_rows_": None}


def _variational_classifier(model: Attributes) -> None:
    """It ran on statevectors whatever the method, and "mps" is now refused."""
    if getattr(model["backend"], "method", None) == "mps":
        model["backend"] = model["backend"].but(method="auto")


STEPS: dict[str, Callable[[Attributes], None]] = {
    **dict.fromkeys(
        ["QuantumSVC", "QuantumSVR", "QuantumRidge", "QuantumRidgeClassifier"], _kernel_machine
    ),
    **dict.fromkeys(["QuantumRBFClassifier", "QuantumRBFRegressor", "TensorSVC"], _rbf_model),
    **dict.fromkeys(["RBFNetworkClassifier", "RBFNetworkRegressor"], _rbf_model),
    "TableEncoder": _table_encoder,
    "TrainedKernel": _trained_kernel,
    "VariationalClassifier": _variational_classifier,
}
"""By a class's name in format 1, what turns its attributes into today's, in place.

The objects among them have had their own steps. An unfitted model has no fitted attributes.
"""


def migrate(node: Node, is_format_1: bool, own: Any) -> None:
    """Edit a checked entry of a skops schema. `own` is its class, if that is one of the user's."""
    module, name, loader = node["__module__"], node["__class__"], node["__loader__"]
    is_ours = module == trusted.__name__
    if is_format_1 and is_ours:
        node["__class__"] = RENAMED.get(name, name)
    if is_format_1 and loader == "DictNode":
        _mend_false_key(node)
    base = name if is_ours else _qkern_base(own)
    is_checked = module.startswith("sklearn.") and trusted.accepts(node)
    if loader == "ObjectNode" and (base or is_checked or (own and _has_requests(node))):
        # skops is to call a function of ours, which no file may ask for itself.
        names = json.dumps([module, node["__class__"], base if is_format_1 else None])
        arguments = _node("ListNode", list, [_node("JsonNode", str, names), node["content"]])
        node.update(_node("ConstructorFromReduceNode", _restore, arguments))


def _has_requests(node: Node) -> bool:
    state = node.get("content") or {}
    return state.get("__loader__") == "DictNode" and routing.SAVED in state["content"]


def _restore(names: list[str], attributes: Any) -> Any:
    module, name, step = names
    if step in STEPS:
        STEPS[step](attributes)
    if name is None:
        return attributes
    kind = getattr(importlib.import_module(module), name)
    if kind is Packed:
        return unpack(**attributes)
    instance = kind.__new__(kind)
    # scikit-learn's scorers and splitters need not keep a parameter under its own name.
    keeps_parameters = issubclass(kind, BaseEstimator) or not module.startswith("sklearn.")
    defaults = _defaults(kind) if keeps_parameters else {}
    state = defaults | (attributes or {})  # None, if it has none
    if module.startswith("sklearn.svm.") and "probability" in state:
        _svm_probability(state)
    getattr(instance, "__setstate__", vars(instance).update)(state)
    routing.restore_requests(instance)
    consistency.check(instance)
    return instance


def _svm_probability(svm: Attributes) -> None:
    """Say whether an SVM has probabilities in the way that this scikit-learn does.

    1.8 reads `probability`. From 1.9 its default is "deprecated", and a fit notes what that meant.
    """
    has_probabilities = svm["probability"] != "deprecated" and bool(svm["probability"])
    if _defaults(SVC).get("probability") is False:
        svm["probability"] = has_probabilities
        svm.pop("_effective_probability", None)
    elif "support_" in svm:
        svm.setdefault("_effective_probability", has_probabilities)


def _defaults(kind: type) -> Attributes:
    parameters = inspect.signature(kind).parameters.values()
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    return {p.name: p.default for p in parameters if p.default is not p.empty} | made


def _qkern_base(own: Any) -> str | None:
    """A class of the user's needs the step of the class that it extends."""
    bases = getattr(own, "__mro__", ())
    return next((b.__name__ for b in bases if b == trusted.class_named(b.__name__)), None)


def _mend_false_key(node: Node) -> None:
    """Format 1 has the key False as "false", and skops would read bool("false")."""
    pairs = zip(node["key_types"]["content"], node["content"].items(), strict=True)
    node["content"] = {
        "" if (kind["__class__"], key) == ("bool", "false") else key: value
        for kind, (key, value) in pairs
    }


def _node(loader: str, kind: Any, content: Any) -> Node:
    names = {"__module__": kind.__module__, "__class__": kind.__name__}
    return names | {"__loader__": loader, "content": content}
