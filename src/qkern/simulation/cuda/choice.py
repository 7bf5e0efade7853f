"""Whether a job goes to the GPU: always with device="cuda", and with "auto" where it wins."""

import math
import multiprocessing
import os
import warnings
from functools import cache
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern.simulation.cuda import runtime
from qkern.simulation.engine import Workload

_START_SECONDS, _MARGIN = 1.0, 2
_MODELLED_THREADS = 4
"""As many threads of a server take about the time that the CPU's engines expect."""
_LEAST_FREE_BYTES = 4e9
_FIRST_PROCESS = os.getpid()


def may_win(workload: Workload, to_beat: float, seconds: float = 0.0) -> bool:
    """Whether a card that takes so many seconds is wanted. CUDA is not started to answer."""
    if workload.device != "auto":
        return workload.device == "cuda"
    on_cpu = to_beat / max(1, get_config().n_threads / _MODELLED_THREADS)
    return (
        _MARGIN * (_START_SECONDS + seconds) < on_cpu < math.inf
        # Probabilities, Pauli strings and kernels' gradients pass each state through the CPU.
        and not (workload.gradient or workload.measured or workload.paulis)
        # Workers would compete for the card's memory, or have no card. A fork cannot use CUDA.
        and get_config().client is None
        and multiprocessing.parent_process() is None
        and os.getpid() == _FIRST_PROCESS
    )


def offered(engine: Any, workload: Workload, to_beat: float) -> Any:
    """The engine, with its rows' share of the card counted in `row_bytes`. None if unwanted."""
    auto = workload.device == "auto"
    if auto and not (
        may_win(workload, to_beat, engine.seconds(workload.n_states, workload.n_pairs))
        and _starts(engine.dtype)
        and runtime.usable_bytes() >= _LEAST_FREE_BYTES
    ):
        return None
    engine.row_bytes = max(engine.row_bytes, runtime.as_budget_share(engine.card_bytes))
    fits = workload.rows_held * engine.row_bytes <= get_config().memory_budget
    return engine if fits or not auto else None


@cache
def _starts(dtype: np.dtype) -> bool:
    """Whether there is a card that is fast at this precision, with its compiler and cuBLAS."""
    try:
        with warnings.catch_warnings(action="ignore"):
            slowdown = runtime.cupy().cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"]
            if dtype == np.float64 and slowdown > 4:
                return False
            square = runtime.upload(np.eye(2), dtype)
            runtime.fill_from_card(np.empty((2, 2)), False, lambda *_: square @ square + square)
    except Exception:  # a missing library, an old driver and a busy card each raise their own
        return False
    return True
