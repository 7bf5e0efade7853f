"""A file keeps what `set_fit_request` and its like have asked for."""

import numpy as np
import pytest
import sklearn
from release_models import LABELS, NEW, TARGETS, X, outputs
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import qkern
from qkern.persistence import ModelFileError, routing
from qkern.tables.model import TableModel

WEIGHTS = np.where(LABELS == "low", 9.0, 0.2)
GROUPS = np.arange(len(X)) % 4


class OwnStep(BaseEstimator):
    def fit(self, X, y, prior=None):
        return self


@pytest.fixture(autouse=True)
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        qkern.save(model, tmp_path / "model", trusted=[OwnStep])
        with sklearn.config_context(enable_metadata_routing=False):  # as a new process has it
            return qkern.load(tmp_path / "model", trusted=[OwnStep])

    return reload


def svc():
    return qkern.QuantumSVC(qkern.GaussianKernel(), C=1.0)


def weighted_svc():
    return svc().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)


def requests_of(model):
    return str(model.get_metadata_routing())


@pytest.mark.parametrize(
    "make",
    [
        weighted_svc,
        lambda: weighted_svc().fit(X, LABELS),
        lambda: clone(weighted_svc()),
        lambda: TableModel(weighted_svc()).set_fit_request(groups=True),
        lambda: qkern.RBFNetworkRegressor(0.7).set_partial_fit_request(sample_weight=True),
        lambda: qkern.TrainedKernel().set_fit_request(sample_weight=True),
        lambda: OwnStep().set_fit_request(prior="p"),
    ],
    ids=["unfitted", "fitted", "clone", "table", "partial_fit", "kernel", "own class"],
)
def test_requests_are_kept(make, reloaded):
    model = make()
    before = requests_of(model)
    assert "True" in before or "'w'" in before or "'p'" in before
    loaded = reloaded(reloaded(model))
    assert requests_of(loaded) == requests_of(clone(loaded)) == before == requests_of(model)


def test_a_loaded_search_routes_to_its_steps_its_scorer_and_its_splitter(reloaded):
    steps = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), weighted_svc())
    scorer = make_scorer(accuracy_score).set_score_request(sample_weight="importance")
    folds = GroupKFold(2).set_split_request(groups="site")
    search = GridSearchCV(steps, {"quantumsvc__C": [0.3, 3]}, scoring=scorer, cv=folds)
    metadata = {"w": WEIGHTS, "importance": np.exp(TARGETS), "site": GROUPS}
    loaded = reloaded(search.fit(X, LABELS, **metadata))
    np.testing.assert_array_equal(outputs(loaded), outputs(search))

    loaded.fit(X, LABELS, **metadata)
    scores = loaded.cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, search.cv_results_["mean_test_score"])
    np.testing.assert_allclose(outputs(loaded), outputs(search))
    unweighted = clone(search.best_estimator_).fit(X, LABELS)
    assert abs(unweighted.decision_function(NEW) - outputs(loaded)).max() > 0.1


def test_a_search_with_the_default_scorer_keeps_its_requests(reloaded):
    search = GridSearchCV(weighted_svc(), {"C": [0.3, 3]}, cv=2).fit(X, LABELS, w=WEIGHTS)
    assert requests_of(reloaded(search)) == requests_of(search)


@pytest.mark.parametrize(
    "requests",
    [
        {"owner": {"sample_weight": True}},
        {"__init__": {"owner": True}},
        {"fit": {"sample_weight": np.abs}},
        {"fit": {"sample_weight": "no name"}},
        {"fit": ["sample_weight"]},
        ["fit"],
    ],
    ids=str,
)
def test_requests_that_scikit_learn_could_not_have_made_are_refused(requests, tmp_path):
    setattr(model := svc(), routing.SAVED, requests)
    with pytest.MonkeyPatch.context() as patch:  # `save` would refuse to write it
        patch.setattr(routing, "restore_requests", lambda _: None)
        qkern.save(model, tmp_path / "model")
    with pytest.raises(ModelFileError, match="damaged"):
        qkern.load(tmp_path / "model")
