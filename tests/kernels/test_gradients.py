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
    Scaling,
    ZZFeatureMap,
)
from qkern.kernels.training.gradients import Differences, differentiable_gram
from qkern.simulation.mps.network import best_network
from qkern.simulation.mps.steps import to_steps, without_shared_ending
from qkern.simulation.overlap_gradient import OverlapGradient

LINEAR_IQP = IQPFeatureMap(entanglement="linear")
KERNELS = {
    "gaussian": (GaussianKernel(1.3), 5),
    "full ZZ": (FidelityKernel(ZZFeatureMap()), 4),
    "amplitudes": (FidelityKernel(AmplitudeFeatureMap()), 5),
    "reuploading": (FidelityKernel(ReuploadingFeatureMap(n_qubits=2, theta=0.4)), 5),
    "projected": (ProjectedKernel(ZZFeatureMap(), gamma=0.4), 3),
    "wide IQP": (FidelityKernel(LINEAR_IQP), 40),
    "wide angles": (FidelityKernel(AngleFeatureMap()), 40),
    "wide ZZ": (FidelityKernel(ZZFeatureMap(entanglement="linear")), 30),
    "wide Hamiltonian": (FidelityKernel(HamiltonianFeatureMap(bandwidth=0.5)), 30),
    "wide covariant": (FidelityKernel(CovariantFeatureMap("circular", theta=1.0)), 60),
    "wide projected": (ProjectedKernel(LINEAR_IQP, gamma=0.4), 40),
}


def symmetric(rng, size):
    matrix = rng.normal(size=(size, size))
    return matrix + matrix.T


@pytest.mark.parametrize(("kernel", "n_columns"), KERNELS.values(), ids=KERNELS)
def test_gradient_matches_differences_of_the_kernel_itself(kernel, n_columns):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(11, n_columns)) / (2 * n_columns**0.5), symmetric(rng, 11)

    def kernel_at(point):
        return type(kernel)(**kernel.get_params(deep=False) | {"scaling": Scaling(scale=point)})

    point = rng.uniform(0.5, 1.5, n_columns)
    K, pullback = differentiable_gram(kernel_at, X, np.ones(n_columns))(point)
    np.testing.assert_allclose(K, kernel_at(point)(X), atol=1e-12)
    gradient = pullback(weights)
    for direction in rng.normal(size=(3, n_columns)):
        change = kernel_at(point + 1e-6 * direction)(X) - kernel_at(point - 1e-6 * direction)(X)
        assert gradient @ direction == pytest.approx(
            np.vdot(weights, change) / 2e-6, abs=1e-7, rel=1e-6
        )


@given(reference.circuits(max_qubits=4, max_operations=10))
def test_backward_overlaps_match_the_plain_simulation(circuit):
    rng = np.random.default_rng(0)
    weights, direction = symmetric(rng, len(circuit)), rng.normal(size=circuit.angles.shape)
    steps = without_shared_ending(to_steps(circuit.n_qubits, circuit.operations)[0])
    gradient = OverlapGradient(best_network(circuit.n_qubits, steps))(circuit.angles, weights)
    above, below = (
        reference.fidelities(circuit.with_angles(circuit.angles + step * direction))
        for step in (1e-6, -1e-6)
    )
    expected = np.vdot(weights, above - below) / 2e-6
    assert np.vdot(gradient, direction) == pytest.approx(expected, abs=1e-6)


def test_a_chain_of_any_length_is_shifted_in_two_groups():
    X = np.random.default_rng(0).normal(size=(3, 50))
    assert len(Differences(lambda scale: LINEAR_IQP(X * scale).angles, np.ones(50)).groups) == 2
