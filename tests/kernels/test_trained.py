import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import published
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split

from qkern import (
    ChebyshevFeatureMap,
    CoherentFeatureMap,
    CovariantFeatureMap,
    FeatureMap,
    FidelityKernel,
    GaussianKernel,
    IQPFeatureMap,
    Nystroem,
    ProjectedKernel,
    QiskitFeatureMap,
    QuantumSVC,
    QuantumSVR,
    ReuploadingFeatureMap,
    Scaling,
    Simulator,
    TrainedKernel,
    ZZFeatureMap,
    config_context,
    diagnostics,
    rotations,
)
from qkern.datasets import make_havlicek
from qkern.kernels.training import criteria
from qkern.kernels.training.objective import KernelObjective
from qkern.learning.data import TrainingData
from qkern.models.defaults import BANDWIDTHS, chain_kernel

ROWS = np.random.default_rng(0).normal(size=(400, 20))
INSIDE = np.square(ROWS[:, :3]).sum(axis=1) < 2.37
X, y = ROWS[:60, :3], ROWS[:60, 0] > 0


@pytest.mark.parametrize(
    "criterion",
    [
        criteria.misalignment,
        criteria.negative_log_likelihood,
        lambda K, y: criteria.svm_objective(K, y, 2),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_criterion_has_the_right_gradient(criterion, n_classes):
    labels = np.argsort(np.argsort(X[:, 0] + X[:, 1] ** 2)) * n_classes // 60
    labels = TrainingData.of(X, labels, "classification", 1 + np.arange(60) % 3)
    K = rbf_kernel(X, gamma=0.3)
    change = rbf_kernel(X[:, :2]) - K
    expected = (
        criterion(K + 1e-3 * change, labels)[0] - criterion(K - 1e-3 * change, labels)[0]
    ) / 2e-3
    assert np.vdot(criterion(K, labels)[1], change) == pytest.approx(expected, rel=5e-3)


def test_the_likelihood_is_a_gaussian_process_likelihood_up_to_a_constant():
    target, contrasts = X[:, 0] + ROWS[:60, 5] / 2, null_space(np.ones((1, 60)))

    def best_log_density(K):
        def loss(logs):
            covariance = np.exp(logs[0]) * contrasts.T @ K @ contrasts + np.exp(logs[1]) * np.eye(
                59
            )
            return -multivariate_normal(cov=covariance).logpdf(target @ contrasts) / 59

        return minimize(loss, [0.0, 0.0]).fun

    first, second = rbf_kernel(X, gamma=0.1), rbf_kernel(X, gamma=0.5)
    data = TrainingData.of(X, target, "regression")
    difference = (
        criteria.negative_log_likelihood(first, data)[0]
        - criteria.negative_log_likelihood(second, data)[0]
    )
    assert difference == pytest.approx(best_log_density(first) - best_log_density(second), abs=1e-5)


@pytest.mark.parametrize("objective", ["likelihood", "alignment", "svm"])
def test_finds_the_graph_state_from_theta_near_zero(objective):
    rows, labels = published.labelled("covariant/dataset_graph7.csv")
    train, test, known, answers = train_test_split(rows, labels, test_size=0.5, random_state=0)
    feature_map = CovariantFeatureMap([(0, 2), (3, 4), (2, 5), (1, 4), (2, 3), (4, 6)], theta=0.1)
    kernel = TrainedKernel(FidelityKernel(feature_map), objective=objective)
    assert QuantumSVC(kernel, C=1.0).fit(train, known).score(test, answers) >= 0.98
    assert feature_map.theta == 0.1


@pytest.mark.parametrize("objective", ["likelihood", "alignment", "svm"])
def test_finds_three_informative_columns_among_twenty(objective):
    kernel = TrainedKernel(objective=objective).fit(ROWS[:200], INSIDE[:200])
    assert set(np.argsort(kernel.bandwidths_)[-3:]) == {0, 1, 2}
    untrained = [chain_kernel(b / 20**0.5) for b in BANDWIDTHS]
    trained, single = (
        QuantumSVC(k).fit(ROWS[:200], INSIDE[:200]).score(ROWS[200:], INSIDE[200:])
        for k in (kernel.kernel_, untrained)
    )
    assert trained > single + 0.1


@pytest.mark.parametrize(
    "kernel",
    [
        GaussianKernel(1.0),
        ProjectedKernel(IQPFeatureMap(), gamma="scale"),
        FidelityKernel(ReuploadingFeatureMap(n_qubits=2)),
        FidelityKernel(CoherentFeatureMap(2.0)),
        FidelityKernel(IQPFeatureMap(), backend=Simulator(shots=1000, random_state=0)),
    ],
    ids=["gaussian", "projected", "theta", "coherent", "shots"],
)
def test_what_is_learned_lives_in_a_plain_kernel(kernel):
    raw = X * [100, 1, 0.01]
    trained = TrainedKernel(kernel, objective="alignment", max_iter=20).fit(raw, y)
    assert type(trained.kernel_) is type(kernel)
    assert kernel.scaling is None
    np.testing.assert_array_equal(clone(trained.kernel_)(raw), trained(raw))
    assert diagnostics.alignment(trained(raw), y) > 0.55
    assert trained.exact == kernel.exact


def test_a_continuous_target():
    target = np.sin(2 * ROWS[:, 0])
    model = QuantumSVR(TrainedKernel(max_rows=80)).fit(ROWS[:200, :6], target[:200])
    assert model.score(ROWS[200:, :6], target[200:]) > 0.9


@pytest.mark.parametrize("train", ["all", "theta", "bandwidth"])
def test_steps_are_counted_reported_and_limited_to_what_was_asked(train):
    steps, kernel = [], FidelityKernel(ReuploadingFeatureMap(theta=0.5))
    trained = TrainedKernel(kernel, train=train, max_iter=5, tol=0, callback=steps.append).fit(X, y)
    assert [step.iteration for step in steps] == [1, 2, 3, 4, 5]
    assert (trained.n_iter_, trained.loss_curve_) == (5, [step.loss for step in steps])
    assert (trained.kernel_.scaling is None) == (train == "theta")
    assert np.all(trained.kernel_.feature_map.theta == 0.5) == (train == "bandwidth")
    assert trained.set_params(callback=lambda step: step.iteration == 2).fit(X, y).n_iter_ == 2


def test_the_plan_counts_the_circuits_of_training(monkeypatch):
    circuits = []
    for name in ("overlaps", "pauli_means"):

        def counted(*arguments, make_job=getattr(Simulator, name)):  # noqa: B008
            circuits.append((job := make_job(*arguments)).plan().circuits)
            return job

        monkeypatch.setattr(Simulator, name, counted)
    backend = Simulator(shots=10, random_state=0)
    learns_gamma = ProjectedKernel(ReuploadingFeatureMap(), gamma="scale", backend=backend)
    for kernel in (FidelityKernel(backend=backend), learns_gamma):
        trained = TrainedKernel(kernel, max_rows=10, max_iter=3)
        planned = trained.plan_fit(X).circuits
        circuits.clear()
        trained.fit(X, y)
        assert sum(circuits) == planned


def test_the_task_comes_from_the_model():
    counts = np.round(8 * np.sin(2 * ROWS[:120, 0])).astype(int)  # few enough to pass for classes
    whole, halves = (
        QuantumSVR(TrainedKernel(max_iter=8)).fit(ROWS[:120, :4], counts + shift)
        for shift in (0, 0.5)
    )
    np.testing.assert_allclose(whole.kernel_.bandwidths_, halves.kernel_.bandwidths_, rtol=1e-5)
    told = TrainedKernel(max_iter=8).fit(ROWS[:120, :4], counts, task="regression")
    np.testing.assert_allclose(told.bandwidths_, whole.kernel_.bandwidths_, rtol=1e-5)
    assert told.loss_curve_[-1] != pytest.approx(told.fit(ROWS[:120, :4], counts).loss_curve_[-1])


@pytest.mark.parametrize("criterion", [criteria.misalignment, partial(criteria.svm_objective, C=2)])
def test_weights_count_as_repeated_rows(criterion):
    counts, rows = 1 + np.arange(60) % 3, np.arange(60).repeat(1 + np.arange(60) % 3)
    weighted, _ = criterion(rbf_kernel(X), TrainingData.of(X, y, None, counts))
    repeated, _ = criterion(rbf_kernel(X[rows]), TrainingData.of(X[rows], y[rows], None))
    assert weighted == pytest.approx(repeated, rel=1e-5)


def test_heavy_rows_decide_which_column_matters():
    first = np.arange(120) < 60
    rows, labels = ROWS[:120, :2], np.where(first, ROWS[:120, 0], ROWS[:120, 1]) > 0
    for column, heavy in enumerate((first, ~first)):
        kernel = QuantumSVC(TrainedKernel()).fit(rows, labels, np.where(heavy, 1, 0.01)).kernel_
        assert kernel.bandwidths_[column] > 2 * kernel.bandwidths_[1 - column]


@pytest.mark.parametrize("kind", [FidelityKernel, ProjectedKernel])
def test_a_small_memory_budget_gives_the_same_result_in_tiles(kind):
    trained, curves = TrainedKernel(kind(ZZFeatureMap(reps=1)), max_iter=4), []
    for budget in (1e9, 1.5e6):
        with config_context(memory_budget=budget, n_threads=1):
            tracemalloc.start()
            curves.append(trained.fit(ROWS[:40, :11], y[:40]).loss_curve_)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    np.testing.assert_allclose(*curves, atol=1e-7)
    assert peak < 2 * budget  # six copies of all the states would be five times the budget


@pytest.mark.parametrize("method", ["statevector", "mps", "density"])
def test_each_method_is_used_and_takes_the_same_steps(method):
    ours, auto = (
        TrainedKernel(FidelityKernel(backend=Simulator(name)), max_iter=3).fit(X[:12, :2], y[:12])
        for name in (method, "auto")
    )
    assert ours.plan_fit(X[:12, :2]).method.startswith(method)
    np.testing.assert_allclose(ours.loss_curve_, auto.loss_curve_, atol=1e-7)


def test_single_precision_is_used():
    kernels = [FidelityKernel(backend=Simulator(precision=p)) for p in ("single", "double")]
    single, double = (TrainedKernel(k, max_iter=1).fit(X, y).loss_curve_[0] for k in kernels)
    assert 1e-11 < abs(single - double) < 1e-3


def test_spsa_in_place_of_too_many_shifts_is_announced():
    kernel = FidelityKernel(ZZFeatureMap(reps=60), backend=Simulator("density"))
    with pytest.warns(UserWarning, match="no adjoint gradient.*SPSA"):
        TrainedKernel(kernel, max_iter=1).fit(X[:4, :2], [0, 1, 0, 1])


def test_refusals_name_their_cause():
    with pytest.raises(NotFittedError, match="call fit"):
        TrainedKernel()(X)
    with pytest.raises(ValueError, match="learns from the target"):
        TrainedKernel().fit(X)
    with pytest.raises(ValueError, match="Nystroem has nothing to train"):
        TrainedKernel(Nystroem(GaussianKernel(), 5)).fit(X, y)
    with pytest.raises(ValueError, match="needs classes"):
        TrainedKernel(objective="svm").fit(X, X[:, 0])
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match=r"in the order \['c', 'b', 'a'\]"):
        TrainedKernel(max_iter=1).fit(frame, y)(frame[["c", "b", "a"]])
    with pytest.raises(ValueError, match=r"in the order \['c', 'b', 'a'\]"):
        TrainedKernel(max_iter=1).fit(frame, y).dot_variance(X, frame[["c", "b", "a"]], y)


@pytest.mark.parametrize("objective", ["likelihood", "alignment"])
def test_the_size_of_a_continuous_target_changes_nothing(objective):
    X = np.random.default_rng(0).normal(size=(30, 2))
    kernel = TrainedKernel(objective=objective, max_iter=3)
    learned = [kernel.fit(X, size * np.sin(X[:, 0])).bandwidths_ for size in (1, 1e200, 1e-200)]
    np.testing.assert_allclose(learned[1:], [learned[0]] * 2, rtol=1e-4)


def test_a_qiskit_circuit_is_trained_by_its_gradient():
    library = pytest.importorskip("qiskit.circuit.library")
    maps = QiskitFeatureMap(library.zz_feature_map(3)), ZZFeatureMap()
    ours, theirs = (TrainedKernel(FidelityKernel(m), max_iter=4).fit(X, y) for m in maps)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, atol=1e-5)


class Arccos(FeatureMap):
    def __init__(self, theta=1.0):
        self.theta = theta

    def encode(self, X):
        return rotations("Y", range(X.shape[1]), np.arccos(self.theta * X))


class Turning(Arccos):
    def encode(self, X):
        return rotations("Y", range(X.shape[1]), X if self.theta is None else self.theta * X)


NARROW = np.random.default_rng(0).uniform(-0.9, 0.9, (40, 3))


@pytest.mark.parametrize("theta", [0.3, [0.3, 0.3, 0.3]])
def test_any_map_with_a_theta_is_trained(theta):
    trained = TrainedKernel(FidelityKernel(Turning(theta)), max_iter=6).fit(X, y)
    learned = trained.kernel_.feature_map.theta
    assert np.shape(learned) == np.shape(theta)
    assert np.abs(learned - np.array(theta)).max() > 0.1
    with pytest.raises(ValueError, match="theta of Turning is None"):
        TrainedKernel(FidelityKernel(Turning(None))).fit(X, y)


def test_a_factor_on_whole_numbers_is_not_wrapped():
    kernel = FidelityKernel(Turning(7.0))
    trained = TrainedKernel(kernel, train="theta", max_iter=1).fit(X.round(), y)
    assert trained.kernel_.feature_map.theta > np.pi


@pytest.mark.parametrize(
    ("kernel", "train"),
    [
        (FidelityKernel(Arccos()), "bandwidth"),
        (FidelityKernel(Arccos([0.3, 0.3, 0.3])), "auto"),
        (FidelityKernel(Arccos(), scaling=Scaling(scale=0.5)), "bandwidth"),
        (ProjectedKernel(ChebyshevFeatureMap(1, alpha=1), gamma="scale"), "auto"),
        (FidelityKernel(Arccos(0.9), backend=Simulator(shots=500, random_state=0)), "auto"),
    ],
)
def test_training_stays_where_arccos_has_angles(kernel, train):
    target = NARROW[:, 0] > 0
    settings = {"train": train, "max_rows": 30, "max_iter": 12, "random_state": 0}
    trained = TrainedKernel(kernel, objective="alignment", **settings).fit(NARROW, target)
    before = diagnostics.alignment(clone(kernel).fit(NARROW)(NARROW), target)
    assert diagnostics.alignment(trained(NARROW), target) > before + 0.1 * kernel.exact
    assert np.isfinite(trained([[1, -1, 1]], NARROW)).all()


def test_training_ends_at_a_minimum_and_not_after_failed_line_searches(monkeypatch):
    X, y = make_havlicek(40, random_state=1)
    gradients, gradient_at = [], KernelObjective.loss_and_gradient

    def counted(objective, point):
        gradients.append(point)
        return gradient_at(objective, point)

    monkeypatch.setattr(KernelObjective, "loss_and_gradient", counted)
    kernel = FidelityKernel(CovariantFeatureMap(theta=0.3))
    trained = TrainedKernel(kernel, objective="svm", max_iter=12).fit(X, y)
    assert len(gradients) < 16
    to_the_end = trained.but(tol=0).fit(X, y)
    assert trained.n_iter_ < to_the_end.n_iter_ == 12
    assert trained.loss_curve_[-1] == pytest.approx(to_the_end.loss_curve_[-1], rel=1e-6)


def test_a_scale_may_be_a_list():
    kernels = (GaussianKernel(scaling=Scaling(scale=f([1.0, 2, 3]))) for f in (list, np.array))
    listed, arrayed = (TrainedKernel(kernel, max_iter=3).fit(X, y) for kernel in kernels)
    np.testing.assert_allclose(listed.bandwidths_, arrayed.bandwidths_)
