"""Choosing the exact method of simulation for a job."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import Engine
from qkern.simulation.mps.chains import ChainEngine, chain_engine
from qkern.simulation.mps.compressed import CompressedEngine, TooSlowError
from qkern.simulation.mps.cones import ConeEngine, cone_engine
from qkern.simulation.statevector.engine import StatevectorEngine
from qkern.support.config import get_config
from qkern.support.errors import TooLargeError, format_bytes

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
        return statevector_engine(simulator, sample, n_states), "this method was asked for"
    dtype = _dtype(simulator)
    structured = chain_engine(sample, dtype) if n_pairs else cone_engine(sample)
    best: Engine | None = structured if structured and _fits(structured) else None
    seconds = best.seconds(n_states, n_pairs) if best else math.inf
    if simulator.method == "auto" and seconds > _INSTANT_SECONDS:
        vector = StatevectorEngine(sample, dtype)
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
    return best, _reason(best, simulator.method)


def statevector_engine(simulator: Any, sample: Circuit, n_rows: int) -> StatevectorEngine:
    """The simulator's statevector engine for circuits like `sample`, if two states fit."""
    engine = StatevectorEngine(sample, _dtype(simulator))
    if not _fits(engine):
        raise TooLargeError(
            f"A statevector of {sample.n_qubits} qubits takes {format_bytes(engine.row_bytes)}, "
            f"a job holds at least two, and the memory budget is "
            f"{format_bytes(get_config().memory_budget)}. Use fewer columns; or, for a kernel, "
            'entanglement="linear" with method="auto" or "mps"; or raise the budget with '
            "config_context(memory_budget=...)."
        )
    return engine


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


def _reason(engine: Engine, method: str) -> str:
    if isinstance(engine, ChainEngine):
        finding = f"the gates keep the bond dimension within {engine.structure.bond}"
    elif isinstance(engine, ConeEngine):
        finding = f"no qubit depends on more than {engine.widest} qubits"
    elif isinstance(engine, CompressedEngine):
        how = (
            f"truncation={engine.truncation:g}" if engine.truncation else "compression to rounding"
        )
        finding = f"with {how}, a trial state has bond dimension {engine.bond}"
    else:
        finding = f"a state takes {format_bytes(engine.row_bytes)}"
    return finding + (", and no exact method is cheaper" if method == "auto" else "")
