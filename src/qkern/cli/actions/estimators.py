"""The estimator for a name, a task and a number of rows, and the kernel for a set of options."""

import re
from pathlib import Path

import qkern
from qkern._utils.memory import matrix_fits
from qkern._utils.params import Configurable
from qkern._utils.remarks import Remark
from qkern._utils.rows import Array
from qkern._utils.wording import counted, listed
from qkern.cli.actions.backends import Options
from qkern.cli.actions.notes import RidgeForLongTable
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.from_qiskit import read_qasm
from qkern.kernels.base import QuantumKernel
from qkern.tables.model import task_of

FAMILIES = {
    "svm": ("QuantumSVC", "QuantumSVR"),
    "ridge": ("QuantumRidgeClassifier", "QuantumRidge"),
    "variational": ("VariationalClassifier", "VariationalRegressor"),
    "quantum-rbf": ("QuantumRBFClassifier", "QuantumRBFRegressor"),
    "rbf-network": ("RBFNetworkClassifier", "RBFNetworkRegressor"),
    "tensor-svc": ("TensorSVC",),
}
_ALIASES = {"svc": "QuantumSVC", "svr": "QuantumSVR", "rbf": "quantum-rbf"}


def task_of_name(name: str | None) -> str | None:
    """The task that --model sets: that of a class. The name of a family leaves it open."""
    if name is None:
        return None
    resolved = _resolve(name)
    return None if resolved in FAMILIES else task_of(getattr(qkern, resolved)())


def choose_estimator(name: str | None, task: str, n_rows: int) -> tuple[Configurable, list[Remark]]:
    """An estimator with its default parameters, and a remark if the table's size chose it."""
    remarks: list[Remark] = []
    if name is None and matrix_fits(n_rows):
        name = "svm"
    elif name is None:
        name = "ridge"
        remarks.append(RidgeForLongTable(n_rows))
    resolved = _resolve(name)
    for class_name in FAMILIES.get(resolved, [resolved]):
        estimator = getattr(qkern, class_name)()
        if task_of(estimator) == task:
            return estimator, remarks
    raise ValueError(
        f"The task is {task}, which {name} cannot do. Choose another --model or --task."
    )


def build_kernel(X: Array, options: Options) -> QuantumKernel:
    """The kernel for the rows X that the options of the group "Kernel" describe."""
    map_params = dict(options)
    kernel_name = map_params.pop("kernel", "fidelity")
    map_name = map_params.pop("feature_map", "zz")
    scaling = qkern.Scaling.standard(X) if map_params.pop("standardize", False) else None
    path = map_params.pop("circuit", None)
    if path is None:
        feature_map = getattr(qkern, _public_name(f"{map_name}FeatureMap"))()
        described = f"The {map_name} feature map"
    elif "feature_map" in options:
        raise ValueError("--circuit is the feature map, so leave out --feature-map.")
    else:
        feature_map = _read_circuit(path, X.shape[1])
        described = "--circuit"
    if unknown := [name for name in map_params if name not in feature_map.get_params()]:
        raise ValueError(f"{described} takes no --{unknown[0]}.")
    kind = getattr(qkern, _public_name(f"{kernel_name}Kernel"))
    return kind(feature_map.set_params(**map_params), scaling=scaling)


def _read_circuit(path: Path, n_columns: int) -> FeatureMap:
    """The map in an OpenQASM file, which must have an input for each column."""
    feature_map = read_qasm(path)
    inputs = feature_map.circuit.names
    if len(inputs) != n_columns:
        raise ValueError(
            f"{path} has {counted(len(inputs), 'input')} ({listed(inputs)}), and the table gives "
            f"{counted(n_columns, 'column')} of features. Declare one input for each, or leave "
            "columns out with --drop."
        )
    return feature_map


def _public_name(name: str) -> str:
    """The family or public name that differs only in case, hyphens or underscores, or else ""."""
    if name in dir(qkern):
        return name
    by_letters = {known.lower().replace("-", ""): known for known in (*dir(qkern), *FAMILIES)}
    return by_letters.get(re.sub("[-_]", "", name.lower()), "")


def _resolve(name: str) -> str:
    """The family, or the public estimator class, that a user's name stands for."""
    known = _public_name(_ALIASES.get(name.lower(), name))
    is_estimator_class = hasattr(getattr(qkern, known, None), "predict") and known != "TableModel"
    if known not in FAMILIES and not is_estimator_class:
        raise ValueError(
            f"There is no model {name!r}. Give one of {', '.join(FAMILIES)}, "
            "or an estimator's class name, such as QuantumSVR."
        )
    return known
