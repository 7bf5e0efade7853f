"""Choosing the exact method of simulation for a job."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from qkern._utils.config import get_config
from qkern._utils.memory import TooLargeError, format_bytes
from qkern.circuits.circuit import Circuit
from qkern.simulation.cuda import runtime
from qkern.simulation.cuda.chains import CudaNetworkEngine, fits_a_thread
from qkern.simulation.cuda.statevector import CudaStatevectorEngine
from qkern.simulation.engine import Engine
from qkern.simulation.mps.chains import ChainEngine, chain_engine
from qkern.simulation.mps.compressed import CompressedEngine, TooSlowError
from qkern.simulation.mps.cones import ConeEngine, cone_engine
from qkern.simulation.statevector.engine import StatevectorEngine

_INSTANT_SECONDS = 2e-5
"""A job this short would take longer to weigh against another method than to run."""
_TRIAL_SECONDS = 2.0
"""A job this long is worth a trial of compression."""
_TRIAL_MARGIN = 4
"""How much faster the trial must be, since other rows may be more entangled than the sample's."""


def choose_engine(
    simulator: Any, sample: Circuit, n_states: int, n_pairs: int
) -> tuple[Engine, str]:
    """The engine for circuits like `sample`, and the reason. With no pairs, for Bloch vectors."""
    if simulator.method == "statevector":
        engine = statevector_engine(simulator, sample)
        return engine, _reason(engine, simulator)
    structured = _structured(simulator, sample, n_pairs)
    best = structured if structured and _fits(structured) else None
    seconds = best.seconds(n_states, n_pairs) if best else math.inf
    if simulator.method == "auto" and seconds > _INSTANT_SECONDS:
        vector = _statevector(simulator, sample)
        if _fits(vector) and (by_vector := vector.seconds(n_states, n_pairs)) < seconds:
            best, seconds = vector, by_vector
    if best is None:
        best = _compressed(simulator, sample, n_pairs)
    elif seconds > _TRIAL_SECONDS:
        with suppress(TooSlowError, TooLargeError):
            patience = seconds / _TRIAL_MARGIN / max(n_states, 4)
            trial = _compressed(simulator, sample, n_pairs, patience)
            if _TRIAL_MARGIN * trial.seconds(n_states, n_pairs) < seconds:
                best = trial
    return best, _reason(best, simulator)


def statevector_engine(simulator: Any, sample: Circuit) -> StatevectorEngine:
    """The simulator's statevector engine for circuits like `sample`, if two states fit."""
    engine = _statevector(simulator, sample)
    if _fits(engine):
        return engine
    if simulator.device == "cuda":
        limit, remedy = (
            f"the GPU has {format_bytes(runtime.usable_bytes())}",
            'use precision="single"',
        )
    else:
        limit = f"the memory budget is {format_bytes(get_config().memory_budget)}"
        remedy = "raise the budget with config_context(memory_budget=...)"
    raise TooLargeError(
        f"A statevector of {sample.n_qubits} qubits takes {_state_size(engine)}, a job needs room "
        f"for several, and {limit}. Use fewer columns; or, for a kernel, "
        f'entanglement="linear" with method="auto" or "mps"; or {remedy}.'
    )


def _statevector(simulator: Any, sample: Circuit) -> StatevectorEngine:
    kind = CudaStatevectorEngine if simulator.device == "cuda" else StatevectorEngine
    return kind(sample, _dtype(simulator))


def _structured(simulator: Any, sample: Circuit, n_pairs: int) -> Engine | None:
    """The engine that the circuit's structure allows at any width, if there is one."""
    if simulator.device == "cuda":
        runtime.cupy()  # a missing card is an error even where this job would not use it
    if not n_pairs:
        return cone_engine(sample)
    chain = chain_engine(sample, _dtype(simulator))
    if chain and simulator.device == "cuda" and fits_a_thread(chain.structure):
        return CudaNetworkEngine(chain.structure, chain.dtype)
    return chain


def _state_size(engine: StatevectorEngine) -> str:
    return format_bytes(2 * engine.dtype.itemsize * 2**engine.n_qubits)


def _dtype(simulator: Any) -> type:
    return np.float64 if simulator.precision == "double" else np.float32


def _fits(engine: Engine) -> bool:
    return 2 * engine.row_bytes + engine.scratch_bytes <= get_config().memory_budget


def _compressed(
    simulator: Any, sample: Circuit, n_pairs: int, patience: float = math.inf
) -> CompressedEngine:
    return CompressedEngine(
        sample, _dtype(simulator), simulator.truncation, for_pairs=n_pairs > 0, patience=patience
    )


def _reason(engine: Any, simulator: Any) -> str:
    if isinstance(engine, ChainEngine):
        reason = f"the gates keep the bond dimension within {engine.structure.bond}"
    elif isinstance(engine, ConeEngine):
        reason = f"no qubit depends on more than {engine.widest} qubits"
    elif isinstance(engine, CompressedEngine):
        how = f"truncation={engine.truncation:g}" if engine.truncation else "exact compression"
        reason = f"with {how}, a trial state has bond dimension {engine.bond}"
    else:
        reason = f"a state takes {_state_size(engine)}"
    if simulator.method == "auto":
        reason += ", and no exact method is cheaper"
    if simulator.device == "cuda":
        on_card = isinstance(engine, CudaStatevectorEngine | CudaNetworkEngine)
        reason += "; it runs on the GPU" if on_card else "; this method runs on the CPU only"
    return reason
