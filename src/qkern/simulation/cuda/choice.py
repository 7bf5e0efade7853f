"""Whether a job goes to the GPU: always with device="cuda", and with "auto" where it wins."""

import math
import multiprocessing
import os
import warnings
from functools import cache

import numpy as np

from qkern._utils.config import get_config
from qkern.simulation.cuda import runtime
from qkern.simulation.engine import Workload

_START_SECONDS = 1.0
"""For importing CuPy, starting CUDA and compiling. In the benchmarks on an H100, the first process
takes 1.1 s longer than one on the CPU."""
_LEAST_SPEED_UP = 2
"""The GPU must be expected to halve the time, as both times are rough."""
_MODELLED_THREADS = 4
"""The number of a server's threads that take about the time that the CPU's engines estimate."""
_LEAST_FREE_BYTES = 4e9
"""The free memory that device="auto" requires. Not tuned: a GPU with less is small or busy, and
would prepare each state many times."""
_MOST_DOUBLE_SLOWDOWN = 4
"""The most that double precision may be slower than single, as a factor. CUDA reports 2 or 3 for
data-centre GPUs, and 32 or 64 for consumer GPUs."""
_FIRST_PROCESS = os.getpid()


def may_win(workload: Workload, to_beat: float, seconds: float = 0.0) -> bool:
    """Whether a GPU that takes `seconds` should get the job. It does not start CUDA."""
    if workload.device != "auto":
        return workload.device == "cuda"
    on_cpu = to_beat / max(1, get_config().n_threads / _MODELLED_THREADS)
    is_faster = _LEAST_SPEED_UP * (_START_SECONDS + seconds) < on_cpu < math.inf
    # Probabilities, Pauli strings and kernels' gradients pass each state through the CPU.
    needs_cpu = workload.gradient or workload.measured or workload.paulis
    return is_faster and not needs_cpu and _is_only_process()


def _is_only_process() -> bool:
    """Whether the GPU would serve this process alone.

    Workers would compete for the GPU's memory, or have no GPU. A fork cannot use CUDA.
    """
    return (
        get_config().client is None
        and multiprocessing.parent_process() is None
        and os.getpid() == _FIRST_PROCESS
    )


def is_ready(dtype: np.dtype) -> bool:
    """Whether device="auto" finds a GPU that starts, and has memory to spare."""
    return _can_start(dtype) and runtime.usable_bytes() >= _LEAST_FREE_BYTES


@cache
def _can_start(dtype: np.dtype) -> bool:
    """Whether there is a GPU that is fast at this precision, with its compiler and cuBLAS."""
    try:
        with warnings.catch_warnings(action="ignore"):
            slowdown = runtime.cupy().cuda.Device().attributes["SingleToDoublePrecisionPerfRatio"]
            if dtype == np.float64 and slowdown > _MOST_DOUBLE_SLOWDOWN:
                return False
            # A tiny job takes the path that real ones do, through cuBLAS and qkern's kernels.
            square = runtime.upload(np.eye(2), dtype)
            runtime.fill_from_gpu(np.empty((2, 2)), False, lambda *_: square @ square + square)
    except Exception:  # a missing library, an old driver and a busy GPU each raise their own
        return False
    return True
