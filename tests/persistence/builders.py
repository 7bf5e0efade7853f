"""The small models that the scripts write_format_*.py start from."""

from release_models import TARGETS

import qkern as q

TWO, ZZ = TARGETS > 0, q.ZZFeatureMap(reps=1, bandwidth=0.3)
SHOTS, NOISE = q.Simulator(shots=200, random_state=1), q.Noise(two_qubit=0.02, readout=0.03)
NOISY = q.Simulator(shots=200, noise=NOISE, mitigation=("readout", "zne"), random_state=2)
FIXED = {"sigma": 0.7, "ridge": 0.01}


def svc(backend=None, **params):
    return q.QuantumSVC(q.FidelityKernel(ZZ, backend=backend), **{"C": 2.0} | params)


def variational(**params):
    return q.VariationalClassifier(ZZ, **{"depth": 1, "max_iter": 20, "random_state": 0} | params)


def rbf(**params):
    return q.QuantumRBFClassifier(0.7, C=1.0, max_iter=2, **params)
