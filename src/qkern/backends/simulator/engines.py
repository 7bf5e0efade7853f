"""Choosing the method of simulation for a job."""

import math
from typing import Any

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError
from qkern.simulation.cuda.chains import CudaNetworkEngine
from qkern.simulation.cuda.statevector import CudaStatevectorEngine
from qkern.simulation.density.engine import DensityEngine
from qkern.simulation.density.wide import NoisyNetworkEngine
from qkern.simulation.engine import Engine, Workload
from qkern.simulation.mps.chains import ChainEngine
from qkern.simulation.mps.compressed import CompressedEngine
from qkern.simulation.mps.cones import ConeEngine
from qkern.simulation.statevector.engine import StatevectorEngine

ENGINES: list[Any] = [
    ChainEngine,
    ConeEngine,
    StatevectorEngine,
    CudaNetworkEngine,
    CudaStatevectorEngine,
    CompressedEngine,
    DensityEngine,
    NoisyNetworkEngine,
]
"""Asked in this order. An offer takes the place of an earlier one of the same method."""

ADJOINT_COPIES = 6
"""The copies of each state that the adjoint method holds."""
_INSTANT_SECONDS = 2e-5
"""A job this short would take longer to weigh against another method than to run."""
_SHIFTED_RUNS = 10
"""About the least that parameter shift costs, in units of the adjoint method."""


def choose_engine(workload: Workload) -> Any:
    """The fastest engine that the workload allows and the memory budget holds."""
    offers: dict[str, tuple[float, Engine]] = {}
    seconds, best = math.inf, None
    for kind in ENGINES:
        if seconds <= _INSTANT_SECONDS and workload.device != "cuda":
            break
        if workload.method not in ("auto", kind.option) or kind.noisy != bool(workload.noise):
            continue
        if engine := kind.offer(workload, seconds):
            fits = _bytes_needed(engine, workload) <= get_config().memory_budget
            own = engine.seconds(workload.n_states, workload.n_pairs) if fits else math.inf
            own *= _SHIFTED_RUNS if workload.gradient and not engine.has_adjoint else 1
            offers[engine.method] = own, engine
            seconds, best = min(offers.values(), key=lambda offer: offer[0])
    if best is None:
        raise ValueError(
            f"Simulator(method={workload.method!r}) cannot give the probability of each outcome, "
            'which a readout needs. Use method="auto".'
        )
    if seconds == math.inf:
        *_, (_, last) = offers.values()
        raise TooLargeError(last.refusal(_bytes_needed(last, workload)))
    return best


def explain(engine: Engine, workload: Workload) -> str:
    """Why a job runs as it does."""
    reason = engine.reason
    if workload.method == "auto" and not workload.noise:
        reason += ", and no exact method is cheaper"
    if engine.device == "cuda":
        return f"{reason}; it runs on the GPU"
    return reason + "; this method runs on the CPU only" * (workload.device == "cuda")


def _bytes_needed(engine: Engine, workload: Workload) -> int:
    return workload.rows_held * engine.row_bytes + engine.scratch_bytes
