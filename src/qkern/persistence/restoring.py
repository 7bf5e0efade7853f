"""Has skops build each object through `_restore`, which migrates it and checks it.

skops has no hook for that. So a file's schema, once checked, is edited before skops sees it.
"""

import dataclasses
import importlib
import inspect
import json
from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from qkern.persistence import consistency, migrations, routing, trusted
from qkern.persistence.migrations import Attributes
from qkern.persistence.portable import Packed, unpack
from qkern.persistence.trusted import SchemaNode


def prepare_node(node: SchemaNode, is_format_1: bool, users_class: type | None) -> None:
    """Edit a checked entry of a skops schema. `users_class` is its class, if the user gave that."""
    name = node["__class__"]
    is_qkerns = node["__module__"] == trusted.__name__
    if is_format_1 and is_qkerns:
        node["__class__"] = migrations.RENAMED.get(name, name)
    if is_format_1 and node["__loader__"] == "DictNode":
        _mend_false_key(node)
    if node["__loader__"] != "ObjectNode":
        return

    qkern_class = name if is_qkerns else _qkern_base(users_class)
    is_scikit_learns = node["__module__"].startswith("sklearn.") and trusted.accepts(node)
    has_requests = users_class is not None and _has_requests(node)
    if qkern_class or is_scikit_learns or has_requests:
        _call_restore(node, step=qkern_class if is_format_1 else None)


def _call_restore(node: SchemaNode, step: str | None) -> None:
    """Turn an object's entry into a call of `_restore`. No file may ask for a call itself."""
    names = json.dumps([node["__module__"], node["__class__"], step])
    arguments = _node("ListNode", list, [_node("JsonNode", str, names), node["content"]])
    node.update(_node("ConstructorFromReduceNode", _restore, arguments))


def _node(loader: str, kind: Callable[..., object], content: object) -> SchemaNode:
    """A new entry for a skops schema."""
    return {
        "__module__": kind.__module__,
        "__class__": kind.__name__,
        "__loader__": loader,
        "content": content,
    }


def _qkern_base(users_class: type | None) -> str | None:
    """The name of the qkern class that a user's class extends, and whose migration it needs."""
    if not isinstance(users_class, type):  # users may also trust functions
        return None
    for base in users_class.__mro__:
        if base is trusted.class_named(base.__name__):
            return base.__name__
    return None


def _has_requests(node: SchemaNode) -> bool:
    """Whether an object's entry holds requests for metadata, which must be made live again."""
    state = node.get("content") or {}
    return state.get("__loader__") == "DictNode" and routing.SAVED in state["content"]


def _mend_false_key(node: SchemaNode) -> None:
    """Spell a dict's key False as "". Format 1 has "false", and skops would read bool("false")."""
    content = {}
    key_types = node["key_types"]["content"]
    for key_type, (key, value) in zip(key_types, node["content"].items(), strict=True):
        is_false = key_type["__class__"] == "bool" and key == "false"
        content["" if is_false else key] = value
    node["content"] = content


def _restore(names: list[str], attributes: Any) -> object:
    """Build an object from its saved attributes, which are None if it had none.

    `names` has its module, its class, and the key of its step in `migrations.STEPS`.
    """
    module, name, step = names
    if step in migrations.STEPS:
        migrations.STEPS[step](attributes)
    if name is None:  # its class is gone, and its owner's step takes the attributes
        return attributes
    kind = getattr(importlib.import_module(module), name)
    if kind is Packed:
        return unpack(**attributes)

    # scikit-learn's scorers and splitters need not keep a parameter under its own name.
    keeps_parameters = issubclass(kind, BaseEstimator) or not module.startswith("sklearn.")
    state = _defaults(kind) if keeps_parameters else {}
    if attributes:
        state = state | attributes
    if module.startswith("sklearn.svm.") and "probability" in state:
        _adapt_svm_probability(state)
    instance = kind.__new__(kind)
    if hasattr(kind, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    routing.restore_requests(instance)
    consistency.check(instance)
    return instance


def _defaults(kind: type) -> Attributes:
    """The defaults of a class's parameters, for those that are newer than a file."""
    parameters = inspect.signature(kind).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            if callable(field.default_factory):
                defaults[field.name] = field.default_factory()
    return defaults


def _adapt_svm_probability(svm: Attributes) -> None:
    """Say whether an SVM has probabilities in the way that this scikit-learn does.

    1.8 reads `probability`. From 1.9 its default is "deprecated", and a fit notes what that meant.
    """
    has_probabilities = svm["probability"] != "deprecated" and bool(svm["probability"])
    if _defaults(SVC).get("probability") is False:
        svm["probability"] = has_probabilities
        svm.pop("_effective_probability", None)
    elif "support_" in svm:
        svm.setdefault("_effective_probability", has_probabilities)
