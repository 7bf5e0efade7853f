"""The parameters of a `QiskitBackend`, which its jobs read."""

import os
from dataclasses import KW_ONLY
from typing import Annotated, Any

from qkern._utils.params import (
    Count,
    CountOrZero,
    NonNegative,
    Positive,
    Runnable,
    between,
    parametrized,
)
from qkern.backends.base import Backend
from qkern.backends.device.errors import MOST_EXECUTIONS


@parametrized
class DeviceSettings(Backend):
    """The base of `QiskitBackend`, whose docstring describes these parameters."""

    backend: Any
    _: KW_ONLY
    sampler: Runnable = None
    shots: Annotated[int, between(1, MOST_EXECUTIONS)] = 4096
    initial_layout: Annotated[Any, "array-like", None] = None
    max_executions: NonNegative | None = None
    max_minutes: Annotated[float, between(0.0, None)] | None = None
    max_cost: NonNegative | None = None
    price_per_minute: NonNegative | None = None
    price_per_shot: NonNegative | None = None
    price_per_job: NonNegative | None = None
    store: str | os.PathLike[str] | None = None
    run: str | None = None
    options: dict[str, Any] | None = None
    max_circuits: Count | None = None
    retries: CountOrZero = 2
    group_jobs: bool = True
    session_minutes: Positive | None = None
    random_state: CountOrZero | None = None
