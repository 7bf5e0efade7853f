"""All that is special about the stores that qkern 0.1.0 wrote.

They have the same tables, so a `Store` reads them. But that release named devices by another
identity, compiled deeper circuits, and kept no note on a job. What it paid for must still be found.
"""

import warnings
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

from qkern.backends.device.circuit_sets import CircuitSet
from qkern.backends.device.compiler import Toolchain
from qkern.backends.device.connection import Connection
from qkern.backends.device.experiments import ExperimentBuilder
from qkern.backends.device.identity import identity_of
from qkern.backends.device.sampler_layers import is_transparent, layers_of, wrapped_by
from qkern.backends.device.store import JobRecord
from qkern.backends.requests import Request


class OldStore:
    """Decides which of a call's requests go on with the circuits of qkern 0.1.0.

    Requests that the store has begun with those circuits do, and so do their new rows and folds.
    Values from circuits of two depths would differ in noise, and could be neither extrapolated nor
    set in one matrix.
    """

    def __init__(self, current: ExperimentBuilder, requests: Sequence[Request]) -> None:
        self._current = current
        self._requests = requests
        self._connection = current.connection
        self._store = current.store
        self.identity = _old_identity(current.connection)

    def builder_for(self, request: Request) -> ExperimentBuilder:
        """The builder for one of the call's requests, or for some of its rows."""
        if self._continued_structures and _structure(request) in self._continued_structures:
            return self._old
        return self._current

    @cached_property
    def _old(self) -> ExperimentBuilder:
        """The builder of experiments as qkern 0.1.0 compiled and named them."""
        assert self.identity is not None
        return _OldBuilder(
            backend=self._current.backend,
            clone_state=self._current.clone_state,
            connection=self._connection,
            store=self._store,
            identity=self.identity,
        )

    @cached_property
    def _continued_structures(self) -> set[Hashable]:
        """The structure of each request that takes the old circuits."""
        if self.identity is None or not self._has_old_jobs():
            return set()
        unbegun = [
            request for request in self._requests if self._current.measured_on(request) is None
        ]
        old_devices = {self._old.measured_on(request) for request in unbegun} - {None}
        if not old_devices:
            return set()
        if old_devices != {self._connection.name} and not self._may_borrow(unbegun):
            return set()
        return {_structure(request) for request in unbegun}

    def _has_old_jobs(self) -> bool:
        """Whether qkern 0.1.0 has sent jobs through the store. Clones ask only once."""
        store = self._store
        if not store.file.exists():
            return False
        clone_state = self._current.clone_state
        return clone_state.remember(store.file, lambda: bool(store.jobs_without_notes()))

    def _may_borrow(self, requests: list[Request]) -> bool:
        """Whether this sampler may read the results of a sampler of another class. If so, warn.

        qkern 0.1.0 gave all samplers of the user's own one identity, so they may be one device or
        two. Results are lent only if none is missing, so that no matrix mixes two devices.
        """
        if _was_taken_for_inner_sampler(self._connection):
            return False
        for request in requests:
            for shot_batch in self._old.build(request):
                circuits = CircuitSet(shot_batch, request)
                circuits.mark_known(self._store.keys(shot_batch.digest))
                if circuits.n_missing():
                    return False
        warnings.warn(
            f"qkern 0.1.0 stored these results for a sampler of another class than "
            f"{self._connection.name}. If that was another device, give this one a `run` label.",
            stacklevel=2,
        )
        return True


class _OldBuilder(ExperimentBuilder):
    """Compiles as qkern 0.1.0 did: with gates in their given order, and no plugin of the device."""

    def toolchain(self) -> Toolchain:
        return Toolchain(self.connection.target, translation=None, reorders=False)


def job_address(job: JobRecord, device_name: str) -> tuple[Any, ...]:
    """The arguments of `device_named` that reach a job's device, or () if there are none.

    qkern 0.1.0 recorded no address, but one of IBM's devices is reached by its name.
    """
    if job.address:
        return tuple(job.address)
    if device_name.startswith("ibm"):
        return (device_name,)
    return ()


def _old_identity(connection: Connection) -> str | None:
    """The identity under which qkern 0.1.0 stored results, or None if it may have misread them."""
    if not connection.provider.hexadecimal_memory:
        return None
    return identity_of(connection.description, connection.seed)


def _was_taken_for_inner_sampler(connection: Connection) -> bool:
    """Whether qkern 0.1.0 took a layer of the sampler for one that the layer merely holds."""
    layers = layers_of(connection.sampler)
    return any(wrapped_by(layer) and not is_transparent(layer) for layer in layers)


def _structure(request: Request) -> Hashable:
    """A request's gates, measured qubits and folding, which are the same for any of its rows."""
    return request.circuit(slice(1)).operations, request.qubits, request.scale
