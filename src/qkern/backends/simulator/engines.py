"""Choosing the method of simulation for a job."""

import math
from typing import Any, NamedTuple

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError
from qkern.simulation.cuda import runtime
from qkern.simulation.cuda.statevector import CudaStatevectorEngine
from qkern.simulation.density.engine import DensityEngine
from qkern.simulation.density.wide import NoisyNetworkEngine
from qkern.simulation.engine import Engine, Workload
from qkern.simulation.mps.chains import ChainEngine
from qkern.simulation.mps.compressed import CompressedEngine
from qkern.simulation.mps.cones import ConeEngine
from qkern.simulation.statevector.engine import StatevectorEngine

ENGINES: list[type[Engine]] = [
    ChainEngine,  # type: ignore[type-abstract]  # its `offer` makes one of its subclasses
    ConeEngine,
    StatevectorEngine,
    CudaStatevectorEngine,
    CompressedEngine,
    DensityEngine,
    NoisyNetworkEngine,
]
"""The engines are asked in this order. An offer replaces an earlier one of the same method."""

ADJOINT_COPIES = 6
"""The copies of each state that the adjoint method holds."""
_INSTANT_SECONDS = 2e-5
"""A job this short would take longer to weigh against another method than to run."""
_SHIFTED_RUNS = 10
"""About the least that parameter shift costs, in units of the adjoint method."""


class _Offer(NamedTuple):
    """An engine that takes a workload, and its time for it: infinite if it does not fit."""

    engine: Engine
    seconds: float


def choose_engine(workload: Workload) -> Any:
    """The fastest engine that the workload allows and the memory budget holds.

    It is a `NoisyEngine` for noise, an `OverlapEngine` for pairs, and else an `ExpectationEngine`.
    """
    if workload.device == "cuda":
        runtime.cupy()  # a missing GPU is an error even where this job would not use it
    offers = _collect_offers(workload)
    if not offers:
        raise ValueError(
            f"Simulator(method={workload.method!r}) cannot give the probability of each outcome, "
            'which a readout needs. Use method="auto".'
        )
    best = min(offers, key=lambda offer: offer.seconds)
    if best.seconds == math.inf:
        last_resort = offers[-1].engine
        raise TooLargeError(last_resort.refusal(_bytes_needed(last_resort, workload)))
    return best.engine


def _collect_offers(workload: Workload) -> list[_Offer]:
    """The last offer of each method. Each engine is told the time to beat, and may decline."""
    by_method: dict[str, _Offer] = {}
    to_beat = math.inf
    for kind in ENGINES:
        if to_beat <= _INSTANT_SECONDS and workload.device != "cuda":
            break
        if workload.method not in ("auto", kind.option) or kind.noisy != bool(workload.noise):
            continue
        engine = kind.offer(workload, to_beat)
        if engine is not None:
            by_method[engine.method] = _Offer(engine, _expected_seconds(engine, workload))
            to_beat = min(offer.seconds for offer in by_method.values())
    return list(by_method.values())


def _expected_seconds(engine: Engine, workload: Workload) -> float:
    """An engine's time for the whole workload, or infinity if it outgrows the memory budget."""
    if _bytes_needed(engine, workload) > get_config().memory_budget:
        return math.inf
    seconds = engine.seconds(workload.n_states, workload.n_pairs)
    if workload.gradient and not engine.has_adjoint:
        return seconds * _SHIFTED_RUNS
    return seconds


def explain(engine: Engine, workload: Workload) -> str:
    """Why a job runs as it does, for its plan."""
    reason = engine.reason
    if workload.method == "auto" and not workload.noise:
        reason += ", and no exact method is cheaper"
    if engine.device == "cuda":
        reason += "; it runs on the GPU"
    elif workload.device == "cuda":
        reason += "; this method runs on the CPU only"
    return reason


def _bytes_needed(engine: Engine, workload: Workload) -> int:
    """The least memory in which an engine can do the workload."""
    return workload.rows_held * engine.row_bytes + engine.scratch_bytes
