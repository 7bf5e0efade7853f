"""A simulator's parameters, as its jobs take them."""

from typing import NamedTuple

import numpy as np

from qkern.circuits.circuit import Circuit
from qkern.circuits.paulis import Paulis
from qkern.simulation.engine import Workload


class SimulatorSettings(NamedTuple):
    """The parameters of a `Simulator` that every one of its jobs needs, once they are checked."""

    method: str
    device: str
    dtype: type[np.floating]
    truncation: float
    shots: int | None
    random_state: int | np.random.RandomState | None

    def workload(
        self,
        sample: Circuit,
        n_states: int,
        *,
        rows_held: int,
        n_pairs: int = 0,
        measured: tuple[int, ...] | None = None,
        paulis: Paulis = (),
    ) -> Workload:
        """What to ask of an engine under these settings. The arguments are `Workload`'s fields."""
        return Workload(
            sample=sample,
            n_states=n_states,
            n_pairs=n_pairs,
            measured=measured,
            paulis=paulis,
            rows_held=rows_held,
            method=self.method,
            device=self.device,
            dtype=self.dtype,
            truncation=self.truncation,
        )
