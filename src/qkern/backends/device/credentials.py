"""Pickles that hold no credential. A device is pickled as the way to connect to it again."""

import io
import pickle
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend

from qkern.backends.device.catalogue import device_named
from qkern.backends.device.connection import provider_of
from qkern.backends.device.providers.base import Reconnection, simulates_here
from qkern.backends.device.qiskit_private import billed_instance
from qkern.backends.device.redaction import is_credential_pair, redacted


@dataclass
class _DeviceStandIn:
    """Takes a device's place in a pickle. Unpickling it connects to the device again."""

    reconnection: Reconnection

    def __reduce__(self) -> Reconnection:
        return self.reconnection


def without_credentials(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a QiskitBackend, to pickle. It raises if a credential would be left in it."""
    device = state["backend"]
    if isinstance(device, BackendV2):
        reconnection = _reconnection(device)
        if reconnection is not None:
            state = state | {"backend": _DeviceStandIn(reconnection)}
    _CredentialSearch(io.BytesIO()).dump([state["backend"], state["sampler"], state["options"]])
    return state


def _reconnection(device: BackendV2) -> Reconnection | None:
    """The call that connects to a known provider's device with the user's saved account."""
    if isinstance(device, IBMBackend):
        return device_named, (device.name, billed_instance(device))
    return provider_of(device, {}).reconnection()


class _CredentialSearch(pickle.Pickler):
    """Visits all that a pickle would hold, and raises at a credential. Its output is not used."""

    def persistent_id(self, part: object) -> str | None:
        """Check one object. Pickle calls this for each, and looks inside if it returns None."""
        if isinstance(part, type | FunctionType):
            return "code"  # local classes and lambdas are for cloudpickle to write
        if isinstance(part, BackendV2):
            if simulates_here(part) and type(part).__module__.startswith("qiskit"):
                return "a simulator"
            if _reconnection(part):  # a device that was given by itself has its stand-in by now
                raise _refusal(f"A sampler on {part.name} holds your token")
        if isinstance(part, str) and redacted(part) != part:
            raise _refusal("The device, sampler or options may hold your token, in a URL or header")
        candidates: list[Any] = list(part.items()) if isinstance(part, dict) else [part]
        for candidate in candidates:
            if is_credential_pair(candidate):
                name, _ = candidate
                raise _refusal(f"The device, sampler or options may hold your token, in {name!r}")
        return None


def _refusal(cause: str) -> TypeError:
    """The error that refuses to pickle a backend for this cause, and gives the ways round it."""
    return TypeError(
        f"{cause}, so this QiskitBackend is not pickled. Give it the device itself if that is from "
        "IBM, IonQ, AQT or Braket; or leave n_jobs at 1, and save models with qkern.save."
    )
