"""The built-in simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qkern._utils.params import COUNT, PROBABILITY, one_of
from qkern._utils.rows import Array
from qkern.backends import sampling
from qkern.backends.base import Estimate
from qkern.backends.delegating import DelegatingBackend, Worker
from qkern.backends.mitigated import Mitigated
from qkern.backends.mitigation import CONSTRAINTS, Mitigation
from qkern.backends.noise import Noise
from qkern.backends.noiseless import Noiseless
from qkern.backends.noisy import DensityRunner


class Simulator(DelegatingBackend):
    """Runs circuits on this computer: exactly, unless it is given shots or noise.

    Parameters
    ----------
    method : "statevector", "mps", "density", or "auto" for the fastest that is exact.
    device : "cpu", "cuda" or "auto".
    precision : "double" or "single". Density matrices are always double.
    shots : for each circuit. None gives the limit of infinitely many.
    noise : a `Noise`, which is simulated with density matrices.
    mitigation : any of "readout", "zne", "depolarizing" and "bit_flip". Without noise they have
        nothing to do.
    zne_scales : the odd factors by which "zne" multiplies the noise.
    truncation : how much weight a matrix product state may drop. With 0 it is exact.
    random_state : with a number, a circuit gives the same shots every time. None draws afresh.
    """

    _default_parts = {"noise": Noise}
    _parameter_constraints = CONSTRAINTS | {
        "method": [one_of("auto", "statevector", "mps", "density")],
        "device": [one_of("auto", "cpu", "cuda")],
        "precision": [one_of("double", "single")],
        "shots": [COUNT, None],
        "noise": [Noise, None],
        "truncation": [PROBABILITY],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        method: str = "auto",
        *,
        device: str = "auto",
        precision: str = "double",
        shots: int | None = None,
        noise: Noise | None = None,
        mitigation: Any = (),
        zne_scales: Sequence[int] = (1, 3, 5),
        truncation: float = 0.0,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.device = device
        self.precision = precision
        self.shots = shots
        self.noise = noise
        self.mitigation = mitigation
        self.zne_scales = zne_scales
        self.truncation = truncation
        self.random_state = random_state

    @property
    def exact(self) -> bool:
        return self.shots is None and self.noise is None

    def sample(
        self, probabilities: Array, values: Array, content: Array, draw: int = 0
    ) -> Estimate:
        """What `measure` gives for noiseless circuits whose outcome probabilities are known.

        `probabilities` has shape (rows, outcomes), and `values` scores each outcome. A row's shots
        are seeded by its row of `content`: any numbers that tell its circuit from others.
        """
        self._validate_params()
        if self.noise is not None:
            raise ValueError("Noise acts on gates, so it needs the circuits. Set noise=None.")
        salt = sampling.salt(sampling.seed_from(self.random_state), (), draw)
        keys = sampling.row_keys(np.reshape(content, (len(probabilities), -1)), salt)
        return sampling.estimate(probabilities.T[:-1], values, keys, self.shots)

    def _worker(self) -> Worker:
        self._validate_params()
        mitigation = Mitigation.parse(self.mitigation, self.zne_scales)
        if self.noise is None and self.method != "density":
            return Noiseless(self, mitigation)
        if self.method not in ("auto", "density") or self.device == "cuda":
            raise ValueError(
                f"Noise needs density matrices, which run on the CPU; got method={self.method!r} "
                f'and device={self.device!r}. Leave both at "auto".'
            )
        if self.noise is None:
            mitigation = Mitigation(bit_flip=mitigation.bit_flip)
        seed = sampling.seed_from(self.random_state)
        return Mitigated(DensityRunner(self._part("noise"), self.shots, seed), mitigation)
