"""Choosing a backend, and moving a model to it."""

from collections.abc import Callable, Iterable
from typing import Any

from sklearn.base import BaseEstimator, clone

from qkern._utils.parts import is_estimator, named_parts, predicting_parts, walk
from qkern._utils.remarks import setting
from qkern.backends.base import Backend
from qkern.backends.device.backend import QiskitBackend, require_qiskit
from qkern.backends.simulator.backend import Simulator
from qkern.kernels.base import QuantumKernel
from qkern.kernels.description import repeats_columns
from qkern.kernels.fidelity import FidelityKernel
from qkern.models.defaults import measured_kernel
from qkern.rehearsal.device import Device

Options = dict[str, Any]
"""The options of one group that the user has set, by their names in Python."""

_FOR_THE_SIMULATOR_TOO = {"shots", "mitigation"}
_FOR_ANY_DEVICE = ("shots", "mitigation", "zne_scales", "store", "run")
_CAPS = ("max_executions", "max_minutes")


def choose_backend(options: Options, seed: int, saved: Backend | None = None) -> Backend | None:
    """The backend that the options ask for, or None if there are none.

    If `saved` is the backend that they name, its settings fill in for absent options.
    """
    if not options:
        return None
    settings = dict(options)
    name = settings.pop("backend", None)
    if name not in (None, "simulator"):
        return _device_backend(name, settings, seed, saved)
    if for_devices := sorted(settings.keys() - _FOR_THE_SIMULATOR_TOO):
        named = ", ".join(map(setting, for_devices))
        raise ValueError(
            f"The simulator costs nothing, so leave out what is for devices ({named}), "
            'or name a backend such as "aer" or "fake_manila".'
        )
    if name is None and saved is not None:
        return saved.set_params(**settings)
    return Simulator(random_state=seed, **settings)


def _device_backend(name: str, settings: Options, seed: int, saved: Backend | None) -> Backend:
    """The backend for a named device.

    Another device than the `saved` one takes over only the settings that belong to no one device,
    and the caps only if it is free: what was allowed on one is no leave to spend money on another.
    """
    require_qiskit()
    from qkern.backends.device.catalogue import device_named

    device = device_named(name)
    if isinstance(saved, QiskitBackend) and saved.backend == device.name:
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
    if backend is None:
        backend = Simulator()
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
    if isinstance(tuned.kernel_, FidelityKernel) and not repeats_columns(tuned.kernel_):
        model = model.but(kernel=clone(tuned.kernel_).set_params(backend=backend))
        # An SVR keeps its tube, unless that was for a scaled target: a given one is in raw units.
        if hasattr(tuned, "epsilon_") and tuned.target_scaling_ is None:
            return model.but(epsilon=tuned.epsilon_)
        return model
    qubits = Device.of(backend, 0).qubits if isinstance(backend, QiskitBackend) else None
    return model.but(kernel=measured_kernel(backend, qubits))


def backend_owners(model: BaseEstimator) -> list[Any]:
    """The parts of a fitted model, at any depth, whose `backend` runs circuits when it predicts."""
    with_backend = [
        (part, holders)
        for part, holders in walk(model, _down_to_kernels)
        if is_estimator(part) and "backend" in named_parts(part)
    ]
    # A model that has handed its backend on to a kernel no longer uses its own.
    outer = {id(holder) for _, holders in with_backend for holder in holders}
    return [part for part, _ in with_backend if id(part) not in outer]


def _down_to_kernels(holder: object) -> Iterable[object]:
    """For `walk`: the parts that predict, but not those inside a quantum kernel."""
    return () if isinstance(holder, QuantumKernel) else predicting_parts(holder)
