"""Choosing the exact method of simulation for a job."""

from typing import Any

import numpy as np

from qkern.circuits.circuit import Circuit
from qkern.simulation.engine import Engine
from qkern.simulation.statevector.engine import StatevectorEngine
from qkern.support.config import get_config
from qkern.support.errors import TooLargeError, format_bytes


def choose_engine(
    simulator: Any, sample: Circuit, n_states: int, n_pairs: int
) -> tuple[Engine, str]:
    """The engine for circuits like `sample`, and the reason. With no pairs, for Bloch vectors."""
    dtype = np.float64 if simulator.precision == "double" else np.float32
    engine = StatevectorEngine(sample, dtype)
    needed, budget = 2 * engine.row_bytes + engine.scratch_bytes, get_config().memory_budget
    if needed > budget:
        raise TooLargeError(
            f"A statevector of {sample.n_qubits} qubits takes {format_bytes(engine.row_bytes)}, "
            f"and the memory budget is {format_bytes(budget)}. Use fewer columns, or "
            'entanglement="linear" with method="auto", or raise the budget with '
            "config_context(memory_budget=...)."
        )
    return engine, "it is the only method"
