import pickle

import numpy as np
import pytest
import reference
from reference import one_qubit_means, rows_of
from scipy import stats

from qkern import (
    AngleFeatureMap,
    FidelityKernel,
    Noise,
    Simulator,
    TooLargeError,
    ZZFeatureMap,
    config_context,
)
from qkern.backends.scores import Readout
from qkern.backends.simulator.shots import estimate

X = np.random.default_rng(0).uniform(0, 6, (30, 3))
CIRCUIT = ZZFeatureMap()(X)
NOISY = {"noise": Noise(0.002, two_qubit=0.01, readout=0.03), "mitigation": ("readout", "zne")}
KINDS = pytest.mark.parametrize("settings", [{}, NOISY], ids=["noiseless", "mitigated"])


def kernel(**settings):
    return FidelityKernel(backend=Simulator(**{"shots": 200, "random_state": 0} | settings))


def fits(observed, expected):
    """Pearson's test, with the rare outcomes pooled."""
    rare = expected < 5
    observed, expected = (np.append(x[~rare], x[rare].sum()) for x in (observed, expected))
    statistic = ((observed - expected) ** 2 / np.maximum(expected, 1)).sum()
    return stats.chi2.sf(statistic, len(observed) - 1) > 1e-3


@pytest.mark.parametrize(
    ("shots", "p"),
    [(1, 0.3), (20, 0.5), (100, 0.099), (100, 0.101), (2000, 0.97), (50_000, 0.4), (10**6, 2e-6)],
)
def test_draws_are_binomial(shots, p):
    keys = np.arange(400_000, dtype=np.uint64)
    drawn = estimate(np.full(len(keys), p), np.array([1.0, 0]), keys, shots)
    observed = np.bincount(np.rint(drawn.mean * shots).astype(int), minlength=shots + 1)
    assert fits(observed, len(keys) * stats.binom.pmf(np.arange(shots + 1), shots, p))
    np.testing.assert_allclose(drawn.variance, p * (1 - p) / shots)


def test_known_probabilities_are_drawn_multinomially():
    chances, n = [0.2, 0.5, 0.3], 50_000
    simulator = Simulator(shots=6, random_state=0)
    mean = simulator.sample(np.tile(chances, (n, 1)), np.array([1, 7, 0]), np.arange(n)).mean
    sevens, ones = np.divmod(np.arange(49), 7)
    expected = stats.multinomial.pmf(np.column_stack([ones, sevens, 6 - ones - sevens]), 6, chances)
    assert fits(np.bincount(np.rint(6 * mean).astype(int), minlength=49), n * expected)
    with pytest.raises(ValueError, match="needs the circuits"):
        Simulator(noise=Noise()).sample(np.eye(2), np.ones(2), np.arange(2))


def test_kernel_entries_are_independent_binomials():
    # These rows differ by whole turns, so all their entries have one probability.
    turns = 4 * np.pi * np.arange(200.0)[:, None]
    sampled = kernel(shots=40).set_params(feature_map=AngleFeatureMap())(turns, turns + 2)
    observed = np.bincount(np.rint(40 * sampled).astype(int).ravel(), minlength=41)
    assert fits(observed, sampled.size * stats.binom.pmf(np.arange(41), 40, np.cos(1) ** 2))
    for means in (sampled.mean(axis=0), sampled.mean(axis=1)):
        assert means.var() * 200 / sampled.var() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("precision", ["double", "single"])
def test_a_duplicate_of_a_training_row_gives_1(precision):
    sampled = kernel(shots=10**9, precision=precision)
    assert (sampled(X[[7, 2]], X)[[0, 1], [7, 2]] == 1).all()
    assert (sampled(X).diagonal() == 1).all()


@KINDS
def test_entries_depend_on_the_seed_and_the_rows_alone(settings):
    whole = kernel(**settings)(X)
    np.testing.assert_array_equal(whole, whole.T)
    np.testing.assert_array_equal(kernel(**settings)(X[3:9], X[12:]), whole[3:9, 12:])
    assert (kernel(**settings, random_state=1)(X) != whole).mean() > 0.7


def test_without_noise_the_order_of_a_pair_does_not_matter():
    np.testing.assert_array_equal(kernel()(X[:5], X[5:]), kernel()(X[5:], X[:5]).T)


@KINDS
def test_no_seed_draws_afresh_but_one_job_agrees_with_itself(settings):
    unseeded = kernel(**settings, random_state=None)
    assert (unseeded(X) != unseeded(X)).mean() > 0.7
    job = unseeded.job(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(job)).run(), job.run())


@KINDS
def test_small_blocks_change_nothing(settings):
    backend, encode = kernel(**settings).backend, ZZFeatureMap().checked_encode

    def everything():
        measured = backend.expectations(*rows_of(CIRCUIT), Readout((0, 2))).run()
        return [
            kernel(**settings)(X),
            one_qubit_means(backend, encode, X).run().mean,
            measured.mean,
        ]

    whole = everything()
    with config_context(n_threads=1):
        job = backend.overlaps(encode, X)
        with config_context(memory_budget=job.scratch_bytes + 6 * job.row_bytes):
            for blocked, expected in zip(everything(), whole, strict=True):
                np.testing.assert_allclose(blocked, expected, rtol=0, atol=1e-12)


@KINDS
def test_a_draw_index_gives_new_shots(settings):
    backend = kernel(**settings).backend
    first, again, second = (
        backend.expectations(*rows_of(CIRCUIT), Readout((1,)), d).run().mean for d in (4, 4, 5)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != second).mean() > 0.7


@pytest.mark.parametrize("settings", [{}, NOISY, {**NOISY, "mitigation": "depolarizing"}])
def test_variances_are_those_of_the_values(settings):
    rows, encode = np.random.default_rng(1).uniform(0, 6, (600, 3)), ZZFeatureMap().checked_encode

    def estimates(shots):
        backend = Simulator(shots=shots, random_state=0, **settings)
        job = backend.overlaps(encode, rows[:300], rows[300:])
        entries = job.run(), job.variances().run()
        table = Readout((2, 0), np.array([0.5, -1, 3, 0]))
        return (
            entries,
            one_qubit_means(backend, encode, rows).run(),
            backend.expectations(*rows_of(encode(rows)), table).run(),
        )

    for (mean, variance), (limit, zero) in zip(estimates(4000), estimates(None), strict=True):
        scores = (mean - limit) / np.sqrt(variance)
        assert abs(scores.mean()) < 0.1
        assert scores.std() == pytest.approx(1, abs=0.08)
        assert not zero.any()


@pytest.mark.parametrize("method", ["auto", "density"])
def test_exact_readouts(method):
    chances, index = np.abs(reference.states(CIRCUIT)) ** 2, np.arange(8)
    values = np.array([0.5, -1, 3, 0.5])
    for readout, diagonal in [
        (Readout((0, 1, 2)), (-1.0) ** np.bitwise_count(index)),
        (Readout((2, 0), values), values[(index >> 2) + 2 * (index & 1)]),
        (Readout((1,), np.ones(2)), np.ones(8)),
    ]:
        measured = Simulator(method).expectations(*rows_of(CIRCUIT), readout).run()
        np.testing.assert_allclose(measured.mean, chances @ diagonal, atol=1e-12)


def test_bad_readouts_are_refused():
    for qubits in [(), (0, 0), (3,)]:
        with pytest.raises(ValueError, match="different qubits from 0 to 2"):
            Simulator().expectations(*rows_of(CIRCUIT), Readout(qubits)).run()
    with pytest.raises(ValueError, match="needs 4 finite values"):
        Simulator().expectations(*rows_of(CIRCUIT), Readout((0, 1), np.ones(3))).run()
    with pytest.raises(TooLargeError, match="50 qubits"):
        Simulator().expectations(*rows_of(ZZFeatureMap()(np.ones((1, 50)))), Readout((0,))).run()
