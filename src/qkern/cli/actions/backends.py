"""Choosing a backend, and moving a model to it."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.simulator.backend import Simulator
from qkern.kernels.base import QuantumKernel
from qkern.kernels.description import repeats_columns
from qkern.kernels.fidelity import FidelityKernel
from qkern.models.defaults import measured_kernel
from qkern.rehearsal.device import Device

_FITTED_PARTS = """best_estimator_ model_ kernel_ calibrated_classifiers_ estimators_ estimator_
    regressor_ transformers_"""
_PARTS_FITTED_IN_PLACE = "steps transformer_list estimator kernel"
_FOR_ANY_DEVICE = ("shots", "mitigation", "zne_scales", "store", "run")
_CAPS = ("max_executions", "max_minutes")


def choose_backend(options: dict[str, Any], seed: int, saved: Any = None) -> Any:
    """The backend that the options ask for, or None if there are none.

    If `saved` is the backend that they name, its settings fill in for absent options. Another
    device takes over only those that belong to no one device, and the caps only if it is free:
    what was allowed on one device is no leave to spend money on another.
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
    backend = QiskitBackend(device, random_state=seed, **settings)
    if saved is None:
        return backend
    costs_money = bool(backend.sampling_job([]).tariff.units)
    for key in _FOR_ANY_DEVICE if costs_money else _FOR_ANY_DEVICE + _CAPS:
        if key not in settings and getattr(saved, key, None) is not None:
            setattr(backend, key, getattr(saved, key))
    return backend


def with_simulation(backend: Backend | None, method: str, precision: str) -> Backend:
    """The backend, or else the exact simulator, set to simulate in this way."""
    backend = backend or Simulator()
    if isinstance(backend, Simulator):
        return backend.set_params(method=method, precision=precision)
    if (method, precision) != ("auto", "double"):
        raise ValueError("--method and --precision are for the simulator, not for a device.")
    return backend


def on_backend(model: Any, backend: Backend, fit: Callable[[Any], Any]) -> Any:
    """The unfitted SVM or ridge model, set to measure on `backend` and to tune on those values.

    With no kernel it takes the projected one, unless a fidelity kernel of one qubit a column wins
    when `fit` fits it on the simulator.
    """
    if model.kernel is not None:
        return model.but(kernel=model.kernel.but(backend=backend))
    tuned = fit(model)
    if isinstance(kernel := tuned.kernel_, FidelityKernel) and not repeats_columns(kernel):
        # A given epsilon is in the target's own units.
        keeps_tube = hasattr(tuned, "epsilon_") and tuned.target_scaling_ is None
        tube = {"epsilon": tuned.epsilon_} if keeps_tube else {}
        return model.but(kernel=clone(kernel).set_params(backend=backend), **tube)
    qubits = Device.of(backend, 0).qubits if isinstance(backend, QiskitBackend) else None
    return model.but(kernel=measured_kernel(backend, qubits))


def backend_owners(model: Any) -> list[Any]:
    """The parts of a fitted model, at any depth, whose `backend` runs circuits when it predicts."""
    if isinstance(model, QuantumKernel):
        return [model]
    if isinstance(model, list | tuple):
        return [owner for part in model for owner in backend_owners(part)]
    state = getattr(model, "__dict__", {})
    fitted, in_place = (
        [state[name] for name in names.split() if name in state]
        for names in (_FITTED_PARTS, _PARTS_FITTED_IN_PLACE)
    )
    return backend_owners(fitted or in_place) or [model] * ("backend" in state)
