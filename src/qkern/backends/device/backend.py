"""Any Qiskit device or sampler as a backend."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from qkern._utils.extras import import_extra
from qkern._utils.params import (
    parametrized,
)
from qkern._utils.remarks import setting
from qkern.backends.device.clone_state import CloneState
from qkern.backends.device.redaction import RedactedDict, redacted
from qkern.backends.device.settings import DeviceSettings
from qkern.backends.plan import Plan
from qkern.backends.requests import Request

if TYPE_CHECKING:
    from qkern.backends.device.job import DeviceJob
    from qkern.backends.device.modes import ExecutionMode

_open_modes: ContextVar[dict[tuple[CloneState, int], "ExecutionMode"]] = ContextVar("open_modes")
"""The batch or session of each `session` block that is running, by its backend's `_mode_key`."""


def require_qiskit() -> None:
    """Raise an ImportError that names the extra to install, unless all its packages are there."""
    for module in ("qiskit", "qiskit_aer", "qiskit_ibm_runtime"):
        import_extra(module, "qiskit")


@parametrized
class QiskitBackend(DeviceSettings):
    """Runs circuits on a Qiskit device within a budget, and keeps their results.

    Parameters
    ----------
    backend : a BackendV2, to which circuits are compiled; or a SamplerV2 alone.
    sampler : a SamplerV2. By default the runtime's `Sampler`, or for the devices of other providers
        their own `run`.
    shots : for each circuit.
    mitigation : any of "readout", "zne", "depolarizing" and "bit_flip".
    zne_scales : the odd factors by which "zne" multiplies the gates.
    initial_layout : the physical qubit of each of ours. By default the best, chosen once per store.
    max_executions : the most circuits × shots that this backend and its clones may send in all.
    max_minutes : the most device time that they may use in all. On IBM's free plan it is 10,
        unless this or `max_executions` is set.
    max_cost : the most money that they may spend in all. A paid device is sent nothing until
        this is set, or the cap in the unit that it bills in: shots or minutes.
    price_per_minute, price_per_shot, price_per_job : for `max_cost` and a plan's `cost`, in any one
        currency. By default the provider's, where it reports them.
    store : a folder that keeps the results. By default they last as long as this backend's clones.
    run : a label. Results stored under another label are measured again.
    options : those of the default sampler, such as `{"twirling": {"enable_gates": True}}`.
    max_circuits : the most in one job, where the device's own limit is too high.
    retries : how often a failed job is sent again.
    group_jobs : whether the default sampler puts jobs that belong together in one batch.
    session_minutes : asks for a session on IBM in place of a batch, of at most this long. A session
        is billed by the clock.
    random_state : a seed for the default sampler on Aer and on the runtime's fake devices.
    """

    def __post_init__(self) -> None:
        self._clone_state = CloneState()

    @cached_property
    def _clone_state(self) -> CloneState:
        """A new state for a copy that was detached or loaded, and so has none."""
        return CloneState()

    @property
    def _mode_key(self) -> tuple[CloneState, int]:
        """Equal for the clones that can share a batch or session, as they have the same device."""
        return self._clone_state, id(self.backend)

    def sampling_job(self, requests: Sequence[Request]) -> "DeviceJob":
        require_qiskit()
        from qkern.backends.device.job import DeviceJob

        self._validate_params()
        if isinstance(self.backend, str):
            raise ValueError(
                f"This QiskitBackend has only the name {self.backend!r}, as a saved model does: a "
                f"file holds no connection. Give it a device ({setting('backend')}). In Python use "
                "set_params(backend=...), on kernel_ for a kernel model."
            )
        return DeviceJob(
            backend=self.__sklearn_clone__(),  # so that the job sees no later change of settings
            clone_state=self._clone_state,
            requests=requests,
            enclosing_mode=_open_modes.get({}).get(self._mode_key),
        )

    @contextmanager
    def session(self, plan: Callable[[], Plan]) -> Iterator[None]:
        """Run a block's jobs in one batch or session, once the budget allows its whole `plan`."""
        job = self.sampling_job([])
        if job.enclosing_mode is not None:  # an outer block has seen to both
            yield
            return
        from qkern.backends.device.modes import ExecutionMode

        with closing(ExecutionMode(job.session_seconds)) as mode:
            if job.budget.is_limited or job.session_seconds:
                job.require_budget_for(plan, mode)
            token = _open_modes.set(_open_modes.get({}) | {self._mode_key: mode})
            try:
                yield
            finally:
                _open_modes.reset(token)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with `options` that print without their credentials.

        Every repr, also of a model around this backend, is made from these.
        """
        params = super().get_params(deep)
        if isinstance(self.options, dict) and redacted(self.options) is not self.options:
            params["options"] = RedactedDict(self.options)
        return params

    def detached(self) -> Self:
        """A copy to save in a file. It has the device's name, and no device, sampler or account."""
        if isinstance(self.backend, str):
            name = self.backend
        else:
            name = getattr(self.backend, "name", "a sampler")
        copy = self.but(
            backend=redacted(name),
            sampler=None,
            store=None if self.store is None else os.fspath(self.store),
            options=redacted(self.options),
        )
        del copy._clone_state
        return copy

    def __sklearn_clone__(self) -> Self:
        """Clones share the live device and sampler, and so their results and their budget."""
        clone = self.but()
        clone._clone_state = self._clone_state
        return clone

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self.__sklearn_clone__()

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, in which the way to reconnect stands for a remote device."""
        state = dict(super().__getstate__())
        if isinstance(self.backend, str):  # a detached copy holds no credential
            return state
        require_qiskit()
        from qkern.backends.device.credentials import without_credentials

        return without_credentials(state)
