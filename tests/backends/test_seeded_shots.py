"""A seed gives the shots that it gave in release 0.1.0, so saved models keep their answers.

Run with commit dca98fc, this module writes seeded_shots.json. Models with seeded shots, the
variational one among them, are in persistence/format_1/more.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import qkern

RECORD = Path(__file__).with_name("seeded_shots.json")
X = np.sin(np.arange(12.0) ** 2).reshape(4, 3)
NOISE = qkern.Noise(one_qubit=0.002, two_qubit=0.01, readout=0.03)
BACKENDS = {
    "noiseless": {},
    "mps": {"method": "mps"},
    "bit_flip": {"noise": NOISE, "mitigation": "bit_flip"},
    "noisy": {"noise": NOISE},
    "zne": {"noise": NOISE, "mitigation": ("readout", "zne")},
    "depolarizing": {"noise": NOISE, "mitigation": "depolarizing"},
}
ZZ = qkern.ZZFeatureMap(reps=1, bandwidth=0.3)
NOT_Z = np.arange(9) % 3 < 2
CALLS = {
    "fidelity": lambda b: qkern.FidelityKernel(ZZ, backend=b)(X[:3]),
    "rectangle": lambda b: qkern.FidelityKernel(qkern.AmplitudeFeatureMap(), backend=b)(X[:1], X),
    "one gate": lambda b: qkern.FidelityKernel(qkern.AngleFeatureMap(), backend=b)(X[:3, :1]),
    "projected": lambda b: qkern.ProjectedKernel(qkern.ZZFeatureMap(), backend=b)(X[:3] / 3),
    # After one layer every <Z> is 0, and only the release measured it.
    "transform": lambda b: qkern.ProjectedKernel(ZZ, backend=b).transform(X[:1])[:, NOT_Z],
}
PINNED = [(c, b) for c in CALLS for b in BACKENDS if b != "bit_flip" or c == "fidelity"]


def drawn(call, backend):
    return CALLS[call](qkern.Simulator(shots=500, random_state=7, **BACKENDS[backend]))


@pytest.mark.parametrize(("call", "backend"), PINNED)
def test_a_seed_gives_the_shots_of_the_release(call, backend):
    expected = json.loads(RECORD.read_text())[f"{call}, {backend}"]
    np.testing.assert_allclose(drawn(call, backend), expected, atol=1e-7)  # a shot is 2e-3


if __name__ == "__main__":
    values = {f"{c}, {b}": drawn(c, b).round(9).tolist() for c, b in PINNED}
    RECORD.write_text(json.dumps(values).replace(', "', ',\n"') + "\n")
