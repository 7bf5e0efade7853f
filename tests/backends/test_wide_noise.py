import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import one_qubit_means, rows_of
from scipy import stats

from qkern import (
    AmplitudeFeatureMap,
    AngleFeatureMap,
    FidelityKernel,
    IQPFeatureMap,
    Noise,
    ProjectedKernel,
    Simulator,
    TooLargeError,
    ZZFeatureMap,
    config_context,
)
from qkern.backends import scores
from qkern.backends.gradients import differentiate_overlaps, differentiate_pauli_means
from qkern.backends.requests import Request
from qkern.backends.scores import Parities, Readout
from qkern.circuits.paulis import on_every_qubit

IQP = IQPFeatureMap(reps=1, entanglement="linear")
EVERY = ("readout", "zne", "depolarizing", "bit_flip")


def uneven(n_qubits, seed=0, level=1.0, relaxes=True):
    rng = np.random.default_rng(seed)
    t1 = rng.uniform(20, 80, n_qubits) / level
    return Noise(
        rng.uniform(0, 0.01 * level, n_qubits),
        two_qubit=rng.uniform(0, 0.05 * level, (n_qubits, n_qubits)),
        readout=rng.uniform(0, 0.06, (n_qubits, 2)),
        t1=t1 if relaxes else None,
        t2=t1 * rng.uniform(0.3, 2, n_qubits) if relaxes else None,
        one_qubit_time=0.1,
        two_qubit_time=0.8,
        virtual_z=bool(seed % 2),
    )


def rows(n_rows, n_columns, spread=1.0):
    return np.random.default_rng(n_columns).uniform(0, spread, (n_rows, n_columns))


def both_agree(call, **backend):
    network, density = (call(Simulator(method, **backend)) for method in ("mps", "density"))
    np.testing.assert_allclose(network, density, rtol=0, atol=1e-10)


def averages(backend, circuit, score, **request):
    request = Request(*rows_of(circuit), tuple(range(circuit.n_qubits)), **request)
    return backend.sampling_job([request]).averages(request, score)


@settings(max_examples=25)
@given(reference.circuits(max_qubits=5, max_operations=12), st.integers(0, 99), st.data())
def test_any_circuit_gives_the_values_of_its_density_matrix(circuit, seed, data):
    n_qubits = circuit.n_qubits
    sets = st.lists(st.integers(0, n_qubits - 1), min_size=1, unique=True).map(tuple)
    parities, qubits = Parities(data.draw(st.tuples(sets, sets, sets))), data.draw(sets)
    table = Readout(qubits, np.sin(np.arange(2 ** len(qubits))))
    request = {"scale": data.draw(st.sampled_from([1, 3])), "mirrored": data.draw(st.booleans())}

    def everything(backend):
        return np.column_stack(
            [
                backend.overlaps(*rows_of(circuit), circuit.angles).run(),
                backend.expectations(*rows_of(circuit), table).run().mean,
                averages(backend, circuit, scores.each_z, **request).mean,
                averages(backend, circuit, parities, **request).mean,
            ]
        )

    both_agree(everything, noise=uneven(n_qubits, seed, relaxes=seed % 3))


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("method", ["mps", "density"])
def test_wide_scores_have_the_mean_and_variance_of_their_listed_outcomes(
    monkeypatch, method, calibrated
):
    monkeypatch.setattr("qkern.backends.simulator.draws._MOST_LISTED_BITS", 0)
    circuit, noise = IQP(rows(1, 5, 0.3)), uneven(5)
    exact = Simulator("density", noise=noise)
    chance_of = [partial(scores.tabulated, outcome) for outcome in np.eye(32)]
    chances = np.ravel([averages(exact, circuit, s, mirrored=True).mean for s in chance_of])
    inverse = np.linalg.inv(noise.confusion(5)) if calibrated else scores.as_seen(5)
    backend = Simulator(method, noise=noise, shots=10**12, random_state=0)
    for score in [scores.parity, partial(scores.within_flips, 0), partial(scores.up_to_flips, 2)]:
        table = score(inverse, np.arange(32)[:, None] >> np.arange(5) & 1)
        drawn = averages(backend, circuit, score, mirrored=True, calibrated=calibrated)
        np.testing.assert_allclose(drawn.mean[0], chances @ table, atol=1e-5)
        variance = chances @ table**2 - (chances @ table) ** 2
        np.testing.assert_allclose(drawn.variance[0] * 10**12, variance, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:mitigation")
@pytest.mark.parametrize("shots", [None, 1000])
@pytest.mark.parametrize("mitigation", [("bit_flip",), EVERY])
def test_mitigated_shots_do_not_depend_on_the_engine(mitigation, shots):
    X, common = rows(3, 4), {"noise": uneven(4), "shots": shots, "random_state": 0}
    both_agree(lambda b: FidelityKernel(IQP, backend=b)(X), mitigation=mitigation, **common)
    both_agree(
        lambda b: ProjectedKernel(IQP, observables=["X", "Y", "XZ"], backend=b).transform(X),
        mitigation=mitigation[:-1],
        **common,
    )


def test_prepared_amplitudes_and_gradients():
    noise, circuit = uneven(3), IQP(rows(2, 3))
    both_agree(lambda b: FidelityKernel(AmplitudeFeatureMap(), backend=b)(rows(3, 7)), noise=noise)
    for differentiate, weights in [
        (differentiate_overlaps, rows(2, 2)),
        (partial(differentiate_pauli_means, observables=on_every_qubit(3)), rows(2, 9)),
    ]:
        both_agree(lambda b: differentiate(b, circuit).run()[1](weights), noise=noise)  # noqa: B023


def test_without_errors_a_wide_circuit_has_its_exact_values():
    X, ring = rows(35, 12, 0.2), IQPFeatureMap(reps=1, entanglement="circular")
    backend, circuit = Simulator(noise=Noise()), ring(X)
    fidelities, vectors = (
        backend.overlaps(*rows_of(circuit)),
        one_qubit_means(backend, *rows_of(circuit)),
    )
    assert fidelities.plan().method == vectors.plan().method == "tensor network"
    np.testing.assert_allclose(fidelities.run(), reference.fidelities(circuit), atol=1e-10)
    np.testing.assert_allclose(
        vectors.run().mean.reshape(35, 12, 3), reference.bloch_vectors(circuit), atol=1e-10
    )


def test_a_grid_is_simulated_by_light_cones():
    grid = np.arange(144).reshape(12, 12)
    layers = [(g[k:-1:2], g[k + 1 :: 2]) for g in (grid, grid.T) for k in (0, 1)]
    pairs = [pair for a, b in layers for pair in zip(a.flat, b.flat, strict=True)]
    X, feature_map = rows(2, 144), IQPFeatureMap(reps=1, entanglement=pairs)
    kernel = ProjectedKernel(feature_map, backend=Simulator(noise=Noise(readout=0.1)))
    expected = 0.8 * ProjectedKernel(feature_map).transform(X)
    np.testing.assert_allclose(kernel.transform(X), expected, rtol=0, atol=1e-10)


def test_work_is_linear_in_the_width_even_where_cones_are_not_bounded():
    def cost(n_qubits):
        request = Request(IQP.checked_encode, rows(1, n_qubits), (*range(n_qubits),), mirrored=True)
        return (
            Simulator("mps", noise=uneven(n_qubits))
            .sampling_job([request])
            .engines[0]
            .seconds(0, 1)
        )

    assert cost(40) < 2.2 * cost(20)


def test_flips_are_tolerated_at_any_width():
    backend = Simulator(noise=Noise(readout=0.02), mitigation="bit_flip")
    K = FidelityKernel(AngleFeatureMap(), backend=backend)(np.zeros((1, 60)), np.full((1, 60), 0.4))
    one = np.sin(0.2) ** 2 * 0.98 + np.cos(0.2) ** 2 * 0.02
    # At most two flips has probability 0.88, and at most three has 0.97.
    assert K.item() == pytest.approx(stats.binom.cdf(3, 60, one), abs=1e-12)


def test_inverted_readout_is_unbiased_at_any_width_with_the_variance_that_it_states():
    X = np.zeros(30) + 4 * np.pi * np.arange(80)[:, None]
    noise = Noise(readout=rows(30, 2, 0.04))
    backend = Simulator(noise=noise, shots=50, mitigation="readout", random_state=0)
    job = FidelityKernel(AngleFeatureMap(), backend=backend).job(X, X + 0.4)
    drawn, variance = job.run(), job.variances().run().mean()
    assert drawn.mean() == pytest.approx(np.cos(0.2) ** 60, abs=4 * np.sqrt(variance / drawn.size))
    assert drawn.var() == pytest.approx(variance, rel=0.1)


def test_tiles_stages_and_other_processes_give_the_same_matrix(monkeypatch):
    backend = Simulator(
        noise=uneven(14, level=0.1), shots=100, mitigation=EVERY[::3], random_state=0
    )
    X, kernel = rows(12, 14, 0.3), FidelityKernel(IQP, backend=backend)
    whole, job = kernel(X), pickle.loads(pickle.dumps(kernel.job(X)))
    job.longest_side = 9
    monkeypatch.setattr("qkern.simulation.density.wide._CALL_PRODUCTS", 10**4)
    np.testing.assert_allclose(job.run(), whole, rtol=0, atol=1e-12)


def test_auto_takes_the_cheaper_method():
    def method(feature_map, n_columns):
        kernel = FidelityKernel(feature_map, backend=Simulator(noise=Noise(0.01)))
        return kernel.plan(rows(200, n_columns)).method

    assert method(IQP, 3) == method(ZZFeatureMap(), 8) == "density"
    assert method(IQP, 10) == "tensor network"


def test_the_network_keeps_to_the_budget():
    backend, X = Simulator(noise=uneven(16)), rows(5, 16)
    kernel = FidelityKernel(ZZFeatureMap(entanglement="linear"), backend=backend)
    with config_context(memory_budget=5e7, n_threads=64):
        planned = kernel.plan(X).memory_bytes
        kernel(X[:1])  # compiles the loops
        tracemalloc.start()
        kernel(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < planned < 5e7
    with config_context(memory_budget=1e7), pytest.raises(TooLargeError, match="10 MB"):
        kernel.plan(X)
