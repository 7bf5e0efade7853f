"""Choosing the exact or the streamed model, and moving a tuned model to another backend."""

from typing import Any

import numpy as np
from sklearn.base import clone

from qkern._utils.config import get_config
from qkern._utils.memory import fits_in_memory
from qkern.backends.base import Backend
from qkern.kernels.base import Kernel, QuantumKernel
from qkern.models.kernel_machine import KernelMachine


def matrix_fits(n_rows: int) -> bool:
    """Whether to hold a Gram matrix whole: up to twice the memory budget, if that much is free."""
    return 8 * n_rows**2 <= 2 * get_config().memory_budget and fits_in_memory(8 * n_rows**2)


def repeats_columns(kernel: Kernel) -> bool:
    """Whether it spends several qubits on a column, which is free only in a simulator."""
    return kernel.scaling is not None and kernel.scaling.projection is not None


def with_backend(backend: Backend, tuned: KernelMachine) -> Any:
    """An unfitted model with the choices of `tuned`, whose kernel runs on `backend`."""
    name = "C" if hasattr(tuned, "C_") else "alpha"
    choice = {"kernel": tuned.kernel_, name: getattr(tuned, f"{name}_")}
    if tuned.kernel is None and repeats_columns(tuned.kernel_):
        candidates, scores = (tuned.cv_results_[key] for key in ("params", "mean_test_score"))
        lean = [not repeats_columns(candidate["kernel"]) for candidate in candidates]
        choice = candidates[np.where(lean, scores, -np.inf).argmax()]
    kernel = clone(choice["kernel"]).set_params(backend=backend)
    return clone(tuned).set_params(**(choice | {"kernel": kernel}))


def describe_kernel(kernel: Any) -> str:
    """A quantum kernel in a line."""
    feature_map = kernel._part("feature_map")
    settings = ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value!r}"
        for name, value in feature_map.get_params(deep=False).items()
        if len(repr(value)) < 60
    )
    columns = "raw columns" if kernel.scaling is None else "scaled columns"
    if repeats_columns(kernel):
        columns += ", each on several qubits"
    return f"{type(kernel).__name__} of {type(feature_map).__name__}({settings}), on {columns}"


def describe_backend(backend: Any) -> str:
    device = backend.detached().backend if hasattr(backend, "detached") else None
    where = device or f"the {'exact ' * backend.exact}simulator"
    return where + (f" with {backend.shots:,} shots" if backend.shots else "")


def circuit_runner(model: Any) -> Any:
    """The part of a fitted model, or of a Pipeline, whose `backend` runs its circuits, if any."""
    part = model.steps[-1][1] if hasattr(model, "steps") else model
    if isinstance(part, QuantumKernel):
        return part
    inner = (getattr(part, name, None) for name in ("best_estimator_", "model_", "kernel_"))
    found = (circuit_runner(child) for child in inner if child is not None)
    return next(filter(None, found), part if hasattr(part, "backend") else None)
