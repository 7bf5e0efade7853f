"""Choosing a backend, and moving a tuned or fitted model to it."""

from typing import Any

import numpy as np
from sklearn.base import clone

from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.simulator import Simulator
from qkern.kernels.base import Kernel, QuantumKernel
from qkern.models.kernel_machine import KernelMachine

_FOR_ANY_DEVICE = (
    "shots",
    "mitigation",
    "zne_scales",
    "max_executions",
    "max_minutes",
    "store",
    "run",
)


def choose_backend(options: dict[str, Any], seed: int, saved: Any = None) -> Any:
    """The backend that the options ask for, or None if there are none.

    If `saved` is the backend that they name, its settings fill in for absent options. Another
    device takes over only those that belong to no one device.
    """
    if not options:
        return None
    settings = dict(options)
    name = settings.pop("backend", None)
    if name in (None, "simulator"):
        if for_devices := sorted(settings.keys() - {"shots", "mitigation"}):
            options_named = ", ".join(f"--{option.replace('_', '-')}" for option in for_devices)
            raise ValueError(
                f"The simulator costs nothing, so leave out what is for devices ({options_named}), "
                'or name a backend such as "aer" or "fake_manila".'
            )
        if name is None and saved is not None:
            return saved.set_params(**settings)
        return Simulator(random_state=seed, **settings)
    require_qiskit()
    from qkern.backends.device.catalogue import device_named

    device = device_named(name)
    if device.name == getattr(saved, "backend", None):
        return saved.set_params(backend=device, **settings)
    kept: dict[str, Any] = {key: getattr(saved, key, None) for key in _FOR_ANY_DEVICE}
    kept = {key: value for key, value in kept.items() if value is not None}
    return QiskitBackend(device, random_state=seed, **kept | settings)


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
        candidates, ranks = tuned.cv_results_["params"], tuned.cv_results_["rank_test_score"]
        lean = [not repeats_columns(candidate["kernel"]) for candidate in candidates]
        choice = candidates[np.where(lean, ranks, np.inf).argmin()]
    if getattr(tuned, "robust_target", None) == "auto":  # a given kernel would turn it off
        choice = choice | {"robust_target": not tuned._is_given()}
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
