import numpy as np
import pytest
import reference
from hypothesis import given

from qkern import (
    AmplitudeFeatureMap,
    AngleFeatureMap,
    CovariantFeatureMap,
    FidelityKernel,
    GaussianKernel,
    HamiltonianFeatureMap,
    IQPFeatureMap,
    ProjectedKernel,
    ReuploadingFeatureMap,
    Simulator,
    ZZFeatureMap,
    config_context,
)
from qkern.backends.gradients import differentiate_overlaps, differentiate_pauli_means
from qkern.circuits.paulis import on_every_qubit
from qkern.kernels.observables import resolve
from qkern.kernels.training.objective import KernelObjective

LINEAR_IQP = IQPFeatureMap(entanglement="linear")
KERNELS = {
    "gaussian": (GaussianKernel(1.3), 5),
    "full ZZ": (FidelityKernel(ZZFeatureMap()), 4),
    "amplitudes": (FidelityKernel(AmplitudeFeatureMap()), 5),
    "reuploading": (FidelityKernel(ReuploadingFeatureMap(n_qubits=2, theta=0.4)), 5),
    "projected": (ProjectedKernel(ZZFeatureMap(), gamma=0.4), 3),
    "pairs": (ProjectedKernel(ZZFeatureMap(), observables=["Y", "XZ"], gamma=0.4), 3),
    "wide IQP": (FidelityKernel(LINEAR_IQP), 40),
    "wide angles": (FidelityKernel(AngleFeatureMap()), 40),
    "wide ZZ": (FidelityKernel(ZZFeatureMap(entanglement="linear")), 30),
    "wide Hamiltonian": (FidelityKernel(HamiltonianFeatureMap(bandwidth=0.5)), 30),
    "wide covariant": (FidelityKernel(CovariantFeatureMap("circular", theta=1.0)), 60),
    "wide projected": (ProjectedKernel(LINEAR_IQP, gamma=0.4), 40),
    "wide pairs": (ProjectedKernel(LINEAR_IQP, observables=["X", "Z", "YZ"], gamma=0.4), 30),
    "full ZZ as a network": (FidelityKernel(backend=Simulator("mps")), 4),
    "chain as statevectors": (FidelityKernel(LINEAR_IQP, backend=Simulator("statevector")), 9),
    "density": (FidelityKernel(backend=Simulator("density")), 2),
    "projected by cones": (ProjectedKernel(backend=Simulator("mps")), 3),
    "projected density": (ProjectedKernel(backend=Simulator("density")), 2),
}


def differentiate_bloch_vectors(backend, circuit):
    return differentiate_pauli_means(backend, circuit, on_every_qubit(circuit.n_qubits))


@pytest.mark.parametrize(("kernel", "n_columns"), KERNELS.values(), ids=KERNELS)
def test_gradient_matches_differences_of_the_kernel_itself(kernel, n_columns):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(11, n_columns)) / (2 * n_columns**0.5), rng.normal(size=(11, 11))
    weights = weights + weights.T
    has_theta = hasattr(getattr(kernel, "feature_map", None), "theta")
    objective = KernelObjective(
        kernel, X, lambda K: (np.vdot(weights, K), weights), 0.1, has_theta, with_bandwidths=True
    )
    point = objective.start + rng.uniform(-0.4, 0.4, len(objective.start))
    loss, gradient = objective.loss_and_gradient(point)
    assert loss == pytest.approx(objective.losses(point[None])[0], abs=1e-10)
    for direction in rng.normal(size=(3, len(point))):
        above, below = objective.losses(point + np.outer([1e-6, -1e-6], direction))
        assert gradient @ direction == pytest.approx((above - below) / 2e-6, abs=1e-7, rel=1e-6)


@pytest.mark.parametrize("method", ["statevector", "mps", "density"])
@given(reference.circuits(max_qubits=4, max_operations=10))
def test_pullbacks_match_the_plain_simulation(method, circuit):
    rng, backend = np.random.default_rng(0), Simulator(method)
    direction = rng.normal(size=circuit.angles.shape)
    above, below = (circuit.with_angles(circuit.angles + h * direction) for h in (1e-6, -1e-6))

    K, pullback = differentiate_overlaps(backend, circuit).run()
    np.testing.assert_allclose(K, reference.fidelities(circuit), atol=1e-10)
    weights = rng.normal(size=K.shape)
    change = reference.fidelities(above, circuit) - reference.fidelities(below, circuit)
    expected = np.vdot(weights, change) / 2e-6
    assert np.vdot(pullback(weights), direction) == pytest.approx(expected, abs=1e-6)

    for paulis in (
        on_every_qubit(circuit.n_qubits),
        reference.random_paulis(rng, circuit.n_qubits, 4),
    ):
        means, pullback = differentiate_pauli_means(backend, circuit, paulis).run()
        weights = rng.normal(size=means.shape)
        change = reference.pauli_means(above, paulis) - reference.pauli_means(below, paulis)
        expected = np.vdot(weights, change) / 2e-6
        assert np.vdot(pullback(weights), direction) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("method", ["statevector", "mps"])
@pytest.mark.parametrize("differentiate", [differentiate_overlaps, differentiate_bloch_vectors])
def test_a_pullback_in_tiles_is_the_same(differentiate, method):
    rng, budget = np.random.default_rng(0), 3e5 if differentiate is differentiate_overlaps else 6e6
    circuit, gradients = LINEAR_IQP(rng.normal(size=(150, 9))), []
    for memory_budget in (1e9, budget):
        with config_context(memory_budget=memory_budget, n_threads=1):
            values, pullback = differentiate(Simulator(method), circuit).run()
            gradients.append(pullback(np.random.default_rng(1).normal(size=values.shape)))
    np.testing.assert_allclose(*gradients, atol=1e-10)


@pytest.mark.parametrize("observables", [["X", "Y", "Z"], ["X", "XY", "ZZ"]])
def test_a_chain_of_any_length_takes_as_many_shifts(observables):
    circuits = [LINEAR_IQP(np.ones((1, n))) for n in (40, 90)]
    jobs = [differentiate_pauli_means(Simulator(), c, resolve(observables, c)) for c in circuits]
    assert jobs[0].plan().circuits == jobs[1].plan().circuits < 20
