import numpy as np
import pytest
import reference
from reference import one_qubit_means, rows_of
from scipy import stats

from qkern import AngleFeatureMap, FidelityKernel, Noise, ProjectedKernel, Simulator, ZZFeatureMap
from qkern.backends.mitigation import flip_tolerance
from qkern.backends.scores import Readout

X = np.random.default_rng(0).uniform(0, 2 * np.pi, (40, 2))
WIDE = np.random.default_rng(1).uniform(0, 2 * np.pi, (6, 6))
PAPER = Noise(1e-3, two_qubit=0.0373, readout=0.05)


def everything(rows, **settings):
    backend, circuit = Simulator(**settings), ZZFeatureMap()(rows)
    return [
        FidelityKernel(backend=backend)(rows),
        FidelityKernel(backend=backend)(rows[:2], rows[2:]),
        one_qubit_means(backend, ZZFeatureMap().checked_encode, rows).run().mean,
        backend.expectations(*rows_of(circuit), Readout((0, 1))).run().mean,
        backend.expectations(*rows_of(circuit), Readout((1, 0), np.array([2, 0, 5, 1.0])))
        .run()
        .mean,
    ]


def errors(rows, **settings):
    pairs = zip(everything(rows, **settings), everything(rows), strict=True)
    return np.array([np.sqrt(np.mean((noisy - exact) ** 2)) for noisy, exact in pairs])


def test_readout_inversion_is_exact():
    noise = Noise(readout=[[0.02, 0.1], [0.07, 0], [0.2, 0.15]])
    assert errors(WIDE[:, :3], noise=noise).min() > 0.01
    assert errors(WIDE[:, :3], noise=noise, mitigation="readout").max() < 1e-12


def test_rescaling_is_exact_for_global_depolarising():
    assert errors(X, noise=Noise(two_qubit=0.05), mitigation=["depolarizing"]).max() < 1e-12


@pytest.mark.parametrize(("scales", "order"), [((1, 3), 2), ((1, 3, 5), 3)])
def test_extrapolation_cancels_one_order_for_each_scale(scales, order):
    def at(p):
        noise = Noise(p / 3, two_qubit=p)
        return errors(X[:8], noise=noise, mitigation=["zne"], zne_scales=scales)

    # Kernel entries spend a third scale on a fit of the decay, and not on another order.
    np.testing.assert_allclose(np.log2(at(2e-4) / at(1e-4)), [2, 2, *[order] * 3], atol=0.05)


def test_extrapolation_lessens_relaxation():
    noise = Noise(t1=100, t2=80, one_qubit_time=0.04, two_qubit_time=0.4)
    assert (errors(X, noise=noise) > 2 * errors(X, noise=noise, mitigation="zne")).all()


@pytest.mark.parametrize("n_qubits", [2, 3])
@pytest.mark.parametrize("shots", [None, 2000])
def test_readout_and_extrapolation_cut_the_error_threefold(shots, n_qubits):
    rows = X.reshape(-1)[: 24 * n_qubits].reshape(24, n_qubits)
    settings = {"noise": PAPER, "shots": shots, "random_state": 0}
    mitigated = errors(rows, **settings, mitigation=("readout", "zne"))
    assert errors(rows, **settings)[0] > 3 * mitigated[0]


def test_the_fit_of_the_decay_is_exact_for_global_depolarising():
    assert errors(X, noise=Noise(two_qubit=0.05), mitigation="zne")[:2].max() < 1e-12


@pytest.mark.parametrize("shots", [None, 100])
def test_extrapolation_of_pure_noise_stays_near_it(shots):
    backend = Simulator(noise=Noise(0.9), shots=shots, mitigation="zne", random_state=0)
    assert np.abs(FidelityKernel(backend=backend)(X) - 0.25).max() < 0.25


def single_shots(flips, n_draws=150):
    """Mitigated one-shot entries of one probability, and the exact distribution of their values."""
    n_qubits, turns = len(flips), 4 * np.pi * np.arange(n_draws)[:, None]
    backend = Simulator(shots=1, noise=Noise(readout=flips), mitigation="readout", random_state=0)
    rows = np.zeros(n_qubits) + turns
    drawn = FidelityKernel(AngleFeatureMap(), backend=backend)(rows, rows + 0.8).ravel()
    values, chances, zero = np.ones(1), np.ones(1), np.cos(0.4) ** 2
    for flip in flips:
        values = np.kron(values, np.array([1 - flip, -flip]) / (1 - 2 * flip))
        reads_zero = zero * (1 - flip) + (1 - zero) * flip
        chances = np.kron(chances, [reads_zero, 1 - reads_zero])
    return drawn, values, chances


def test_mitigated_shots_have_the_exact_distribution():
    drawn, values, chances = single_shots([0.05, 0.1, 0.22])
    observed = np.isclose(drawn[:, None], values).sum(axis=0)
    assert stats.chisquare(observed, len(drawn) * chances).pvalue > 1e-3


def test_many_different_readout_errors_keep_mean_and_variance():
    drawn, values, chances = single_shots(np.linspace(0.02, 0.15, 5))
    mean = chances @ values
    assert drawn.mean() == pytest.approx(mean, abs=4 * drawn.std() / np.sqrt(len(drawn)))
    assert drawn.var() == pytest.approx(chances @ (values - mean) ** 2, rel=0.01)


def test_bit_flip_tolerance_counts_outcomes_near_zero():
    backend = Simulator(noise=Noise(readout=0.05), mitigation="bit_flip")
    kernel, index = FidelityKernel(backend=backend), np.arange(64)
    circuit = ZZFeatureMap()(WIDE)
    true = np.abs(reference.states(circuit[0].then(circuit.inverse()))) ** 2
    flipped = np.bitwise_count(index[:, None] ^ index).astype(int)
    seen = true @ (0.05**flipped * 0.95 ** (6 - flipped))
    # No flip has probability 0.74 and at most one has 0.97, so one is tolerated.
    expected = seen[:, np.bitwise_count(index) <= 1].sum(axis=1)
    np.testing.assert_allclose(kernel(WIDE)[0], expected, atol=1e-12)
    np.testing.assert_allclose(kernel(WIDE[:1], WIDE[4:])[0], expected[4:], atol=1e-12)


def test_a_tolerance_that_accepts_most_outcomes_warns():
    with pytest.warns(UserWarning, match="75% of all outcomes"):
        assert flip_tolerance(np.array([0.6, 0.85]), np.array([0.25, 0.75])) == 1


def test_without_noise_nothing_changes():
    every = ("readout", "zne", "depolarizing", "bit_flip")
    plain = Simulator(shots=50, random_state=0)
    mitigated = Simulator(shots=50, random_state=0, mitigation=every)
    np.testing.assert_array_equal(*(FidelityKernel(backend=b)(X) for b in (plain, mitigated)))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (FidelityKernel, {"mitigation": "ZNE"}, "any of"),
        (FidelityKernel, {"mitigation": "zne", "zne_scales": (1, 2)}, "odd numbers"),
        (FidelityKernel, {"mitigation": "zne", "zne_scales": (1,)}, "odd numbers"),
        (ProjectedKernel, {"mitigation": "bit_flip"}, "only for FidelityKernel"),
        (ProjectedKernel, {"mitigation": "bit_flip", "noise": PAPER}, "only for FidelityKernel"),
        (
            FidelityKernel,
            {"mitigation": "readout", "noise": Noise(readout=0.5)},
            "cannot be undone",
        ),
        (FidelityKernel, {"mitigation": "depolarizing", "noise": Noise(0.9)}, "no signal"),
    ],
)
def test_a_mitigation_that_cannot_apply_says_so(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        kind(backend=Simulator(**settings))(X)
