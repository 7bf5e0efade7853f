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
from qkern.backends.device.providers.base import simulates_here
from qkern.backends.device.qiskit_private import billed_instance
from qkern.backends.device.redaction import is_credential_pair, redacted


@dataclass
class _Reconnect:
    call: tuple[Any, tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def without_credentials(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a QiskitBackend, to pickle. It raises if a credential would be left in it."""
    device = state["backend"]
    if isinstance(device, BackendV2) and (call := _reconnection(device)):
        state = state | {"backend": _Reconnect(call)}
    _Search(io.BytesIO()).dump([state[name] for name in ("backend", "sampler", "options")])
    return state


def _reconnection(device: Any) -> tuple[Any, tuple[Any, ...]] | None:
    if isinstance(device, IBMBackend):
        return device_named, (device.name, billed_instance(device))
    return provider_of(device, {}).reconnection()


class _Search(pickle.Pickler):
    """Visits all that a pickle would hold, and looks at its text and at the names in it."""

    def persistent_id(self, part: Any) -> str | None:
        if isinstance(part, type | FunctionType):
            return "code"  # local classes and lambdas are for cloudpickle to write
        if isinstance(part, BackendV2):
            if simulates_here(part) and type(part).__module__.startswith("qiskit"):
                return "a simulator"
            if _reconnection(part):
                raise _refusal(f"A sampler on {part.name} holds your token")
        if isinstance(part, str) and redacted(part) != part:
            raise _refusal("The device, sampler or options may hold your token, in a URL or header")
        for pair in filter(is_credential_pair, part.items() if isinstance(part, dict) else [part]):
            raise _refusal(f"The device, sampler or options may hold your token, in {pair[0]!r}")
        return None


def _refusal(cause: str) -> TypeError:
    return TypeError(
        f"{cause}, so this QiskitBackend is not pickled. Give it the device itself if that is from "
        "IBM, IonQ, AQT or Braket; or leave n_jobs at 1, and save models with qkern.save."
    )
