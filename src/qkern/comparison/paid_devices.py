"""Finding a device inside a model of the user's, before a comparison fits it many times.

qkern cannot count or cap what another library sends, so it looks at all that the model can reach.
"""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from qkern._utils.parts import is_users_own, library_of, names_in, reachable_from, walk
from qkern.backends.base import Backend
from qkern.backends.device.backend import require_qiskit
from qkern.backends.simulator.backend import Simulator
from qkern.feature_maps.base import FeatureMap

_ACCOUNTS = {
    "AQTProvider",
    "AwsDevice",
    "BraketProvider",
    "CloudProvider",
    "IonQProvider",
    "QiskitRuntimeService",
}
"""Classes that reach remote devices, and are no Qiskit backend themselves."""
_PRIMITIVES = {"BaseSamplerV1", "BaseSamplerV2", "BaseEstimatorV1", "BaseEstimatorV2"}
_QISKIT_LIBRARIES = {"qiskit", "qiskit_aer", "qiskit_ibm_runtime", "qiskit_machine_learning"}
"""Their samplers and estimators either simulate, or hold the backend that they run on."""
_PENNYLANE_LIBRARIES = {"pennylane", "pennylane_lightning", "pennylane_qiskit", "pennylane_qulacs"}
"""Likewise for their devices."""


def device_in(model: object) -> object | None:
    """The first part that may send jobs to a device, or None if all are known simulators."""

    def unless_settled(part: object) -> Iterable[object]:
        return reachable_from(part) if _sends_jobs(part) is None else ()

    return next((part for part, _ in walk(model, unless_settled) if _sends_jobs(part)), None)


def _sends_jobs(part: Any) -> bool | None:
    """Whether a backend, a sampler or the like may send jobs. None if that is up to its parts."""
    if isinstance(part, FunctionType):
        # It may import an account's class itself, so that only the name shows beforehand.
        names_account = is_users_own(part) and not _ACCOUNTS.isdisjoint(names_in(part.__code__))
        return True if names_account else None
    kind = part if isinstance(part, type) else type(part)
    bases = {(library_of(base), base.__name__) for base in kind.__mro__}
    if any(name in _ACCOUNTS for _, name in bases):
        return True
    if isinstance(part, type):
        return None
    if isinstance(part, Backend):
        return not isinstance(part, Simulator)
    if isinstance(part, FeatureMap):
        return False  # qkern reads a QNode's gates, and never runs it
    if ("qiskit", "BackendV2") in bases:
        from qkern.backends.device.providers.base import simulates_here

        return not simulates_here(part)
    is_primitive = any(name in _PRIMITIVES for _, name in bases)
    if is_primitive and library_of(kind) not in _QISKIT_LIBRARIES:
        require_qiskit()
        from qkern.backends.device.connection import Connection

        return not Connection(part, None, None, None).provider.local
    if ("pennylane", "Device") in bases and library_of(kind) not in _PENNYLANE_LIBRARIES:
        return True
    return None
