"""Choosing a backend, and moving a tuned or fitted model to it."""

from typing import Any

import numpy as np
from sklearn.base import clone

from qkern.backends.base import Backend
from qkern.backends.named import backend_from_name
from qkern.backends.simulator import Simulator
from qkern.kernels.base import Kernel, QuantumKernel
from qkern.models.kernel_machine import KernelMachine


def choose_backend(options: dict[str, Any], seed: int, saved: Any = None) -> Any:
    """The backend that the options ask for, or None if there are none.

    If `saved` is the backend that they name, its settings fill in for absent options.
    """
    if not options:
        return None
    settings = dict(options)
    name = settings.pop("backend", None)
    backend: Any = backend_from_name(name or "simulator", random_state=seed, **settings)
    if hasattr(backend, "detached"):
        is_same = backend.detached().backend == getattr(saved, "backend", None)
        return saved.set_params(backend=backend.backend, **settings) if is_same else backend
    return backend if name or saved is None else saved.set_params(**settings)


def with_simulation(backend: Backend | None, method: str, precision: str) -> Backend:
    """The backend, or else the exact simulator, set to simulate in this way."""
    backend = backend or Simulator()
    if isinstance(backend, Simulator):
        return backend.set_params(method=method, precision=precision)
    if (method, precision) != ("auto", "double"):
        raise ValueError("--method and --precision are for the simulator, not for a device.")
    return backend


def repeats_columns(kernel: Kernel) -> bool:
    """Whether it spends several qubits on a column, which is free only in a simulator."""
    projection = kernel.scaling and kernel.scaling.projection
    return projection is not None and np.count_nonzero(projection, axis=1).max() > 1


def with_backend(backend: Backend, tuned: KernelMachine) -> Any:
    """An unfitted model with the choices of `tuned`, whose kernel runs on `backend`."""
    name = "C" if hasattr(tuned, "C_") else "alpha"
    choice = {"kernel": tuned.kernel_, name: getattr(tuned, f"{name}_")}
    if not isinstance(tuned.kernel, Kernel) and repeats_columns(tuned.kernel_):
        candidates, scores = (tuned.cv_results_[key] for key in ("params", "mean_test_score"))
        lean = [not repeats_columns(candidate["kernel"]) for candidate in candidates]
        choice = candidates[np.where(lean, scores, -np.inf).argmax()]
    kernel = clone(choice["kernel"]).set_params(backend=backend)
    return clone(tuned).set_params(**(choice | {"kernel": kernel}))


def backend_owner(model: Any) -> Any:
    """The part of a fitted model, or of a Pipeline, whose `backend` runs its circuits, if any."""
    part = model.steps[-1][1] if hasattr(model, "steps") else model
    if isinstance(part, QuantumKernel):
        return part
    inner = (getattr(part, name, None) for name in ("best_estimator_", "model_", "kernel_"))
    found = (backend_owner(child) for child in inner if child is not None)
    return next(filter(None, found), part if hasattr(part, "backend") else None)
