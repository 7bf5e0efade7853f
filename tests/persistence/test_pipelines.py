"""scikit-learn's steps around qkern's: what is saved, and which edited files are refused."""

import copy
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn import feature_selection, linear_model, metrics, model_selection, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

import qkern
from qkern.cli import main
from qkern.kernels.base import QuantumKernel
from qkern.persistence import ModelFileError, consistency

X, y = (part[::5] for part in load_iris(return_X_y=True))
FRAME, LABELS = pd.DataFrame(X, columns=[*"abcd"]), np.array(["low", "mid", "top"])[y]
MIXED = FRAME.assign(a=FRAME["a"].mask(FRAME.index == 3), d=[f"kind {d}" for d in X[:, 3]])
ANGLES = qkern.AngleFeatureMap(bandwidth=0.5)
METHODS = ("predict", "decision_function", "predict_proba")
# scikit-learn reads the first up to 1.8.
HAS_PROBABILITIES = "probability" if svm.SVC().probability is False else "_effective_probability"
pytestmark = pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning")


def projected(*steps):
    return make_pipeline(StandardScaler(), qkern.ProjectedKernel(ANGLES), *steps)


def by_type(numbers, text, **options):
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include=np.number)),
        (text, make_column_selector(dtype_exclude="number")),
        **options,
    )


def search(kind=GridSearchCV, values=(0.1, 10), **options):
    return kind(projected(svm.SVC()), {"svc__C": values}, **{"cv": 2} | options)


def reloaded(model, folder):
    qkern.save(model, folder / "model.qkern")
    return qkern.load(folder / "model.qkern")


def predict(folder, *options):
    main(["predict", str(folder / "model.qkern"), str(folder / "rows.csv"), *options])


def assert_same(model, rows, folder):
    loaded = reloaded(model, folder)
    for method in (name for name in METHODS if hasattr(model, name)):
        np.testing.assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))
    rows.to_csv(folder / "rows.csv", index=False)
    predict(folder, "--out", str(folder / "out.csv"))
    written = pd.read_csv(folder / "out.csv")["prediction"].tolist()
    assert written == pytest.approx(model.predict(rows).tolist())
    return loaded


F2 = metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro", pos_label=None)
CLASSIFIERS = {
    "logistic": projected(linear_model.LogisticRegression()),
    "ridge": projected(PCA(3), linear_model.RidgeClassifierCV()),
    "sgd": projected(linear_model.SGDClassifier(average=True, random_state=0)),
    "discriminant": projected(KernelPCA(3), LinearDiscriminantAnalysis()),
    "svc": projected(feature_selection.VarianceThreshold(), svm.SVC(probability=True)),
    "linear svc": projected(OneVsRestClassifier(svm.LinearSVC())),
    "nu svc": make_pipeline(feature_selection.SelectKBest(k=2), OneVsOneClassifier(svm.NuSVC())),
    "kernel in svc": make_pipeline(StandardScaler(), svm.SVC(kernel=qkern.FidelityKernel(ANGLES))),
    "kernel in bare svc": svm.SVC(kernel=qkern.FidelityKernel(ANGLES)),
    **{
        method: CalibratedClassifierCV(projected(svm.SVC()), method=method, cv=2)
        for method in ("sigmoid", "isotonic", "temperature")
    },
    "frozen": CalibratedClassifierCV(FrozenEstimator(projected(svm.SVC()).fit(FRAME, LABELS))),
    "named scorer": search(scoring="balanced_accuracy"),
    "listed scorers": search(scoring=["accuracy", "f1_macro"], refit="f1_macro"),
    "made scorers": search(scoring={"f2": F2, "right": "accuracy"}, refit="f2"),
    "randomized": search(RandomizedSearchCV, stats.loguniform(0.1, 10), n_iter=2, scoring=F2),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_answer_alike_from_a_file_and_through_the_command(name, tmp_path):
    model = clone(CLASSIFIERS[name]).fit(FRAME, LABELS)
    loaded = assert_same(model, FRAME, tmp_path)
    assert loaded.score(FRAME, LABELS) == model.score(FRAME, LABELS) > 0.6


@pytest.mark.parametrize(
    "last",
    [linear_model.Ridge(), linear_model.LassoCV(alphas=2, cv=2), svm.SVR(), KernelRidge()],
    ids=lambda last: type(last).__name__,
)
def test_regressors_answer_alike(last, tmp_path):
    assert_same(projected(last).fit(FRAME, X[:, 0] + y), FRAME, tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(by_type(SimpleImputer(), OneHotEncoder(), sparse_threshold=1), svm.SVC()),
        make_pipeline(by_type(KNNImputer(), TargetEncoder(cv=2)), projected(svm.SVC())),
    ],
    ids=["sparse", "dense"],
)
def test_columns_chosen_by_type(model, tmp_path):
    assert_same(model.fit(MIXED, LABELS), MIXED, tmp_path)


def test_the_command_finds_the_backend_of_a_kernel_before_the_last_step(tmp_path, capsys):
    assert_same(projected(linear_model.Ridge()).fit(FRAME, y), FRAME, tmp_path)
    predict(tmp_path, "--shots", "50")
    assert "simulator with 50 shots" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "last"),
    [
        (np.tanh, MultiOutputRegressor(qkern.QuantumRidge(qkern.FidelityKernel(), alpha=1))),
        (special.expit, MultiOutputClassifier(qkern.QuantumSVC(qkern.FidelityKernel(), C=1))),
    ],
)
def test_elementwise_functions_and_a_model_for_each_output(function, last, tmp_path):
    model = make_pipeline(FunctionTransformer(function), last).fit(X, np.column_stack([y, y % 2]))
    np.testing.assert_allclose(reloaded(model, tmp_path).predict(X), model.predict(X))


def test_a_refused_function_comes_with_a_remedy_that_works(tmp_path):
    with pytest.raises(TypeError, match="In place of a lambda"):
        reloaded(FunctionTransformer(lambda rows: rows), tmp_path)
    with pytest.raises(TypeError, match=r"erf.*or a library's, pass them as trusted="):
        reloaded(step := FunctionTransformer(special.erf), tmp_path)
    qkern.save(step, tmp_path / "step", trusted=[special.erf])
    assert qkern.load(tmp_path / "step", trusted=[special.erf]).func is special.erf


@pytest.mark.parametrize(
    "model",
    [
        CLASSIFIERS["kernel in bare svc"],
        CalibratedClassifierCV(CLASSIFIERS["kernel in svc"], cv=2),
        OneVsRestClassifier(qkern.QuantumSVC(qkern.Nystroem(n_components=5), C=1)),
        make_pipeline(qkern.ProjectedKernel(ANGLES), CLASSIFIERS["kernel in bare svc"]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_command_moves_every_circuit_to_the_backend(model, tmp_path, capsys, monkeypatch):
    assert_same(clone(model).fit(FRAME, y), FRAME, tmp_path)
    shots, encoder = [], QuantumKernel._encoder

    def watched(kernel, *rows):
        shots.append(kernel._part("backend").shots)
        return encoder(kernel, *rows)

    monkeypatch.setattr(QuantumKernel, "_encoder", watched)
    predict(tmp_path, "--backend", "simulator", "--shots", "9")
    assert set(shots) == {9}
    assert capsys.readouterr().err.count("simulator with 9 shots") == 1


def test_an_svc_on_a_qkern_kernel_still_refuses_other_columns(tmp_path):
    model = clone(CLASSIFIERS["kernel in bare svc"]).fit(FRAME, y)
    with pytest.raises(ValueError, match="order"):
        reloaded(model, tmp_path).predict(FRAME.iloc[:, ::-1])
    assert not hasattr(model.kernel, "feature_names_in_")


def test_every_named_scorer_and_usual_splitter_is_kept(tmp_path):
    scorers = {name: metrics.get_scorer(name) for name in metrics.get_scorer_names()}
    names = """KFold StratifiedKFold GroupKFold StratifiedGroupKFold RepeatedKFold ShuffleSplit
        RepeatedStratifiedKFold StratifiedShuffleSplit GroupShuffleSplit TimeSeriesSplit
        LeaveOneOut LeaveOneGroupOut"""
    splitters = [getattr(model_selection, name)() for name in names.split()]
    splitters += [model_selection.PredefinedSplit(y), model_selection.RepeatedKFold(n_splits=3)]
    loaded = reloaded(GridSearchCV(search(), {"cv": splitters}, scoring=scorers), tmp_path)
    assert repr(loaded.scoring) == repr(scorers)
    assert repr(loaded.param_grid["cv"]) == repr(splitters)


def test_a_loaded_search_draws_the_same_candidates(tmp_path):
    folds = [*model_selection.StratifiedKFold(2).split(X, y)]
    model = search(
        RandomizedSearchCV, stats.uniform(1, scale=3), n_iter=2, random_state=0, cv=folds
    )
    again = reloaded(model.fit(X, y), tmp_path).fit(X, y)
    assert again.cv_results_["params"] == model.cv_results_["params"]


@pytest.mark.parametrize("last", [RandomForestClassifier(2), KNeighborsClassifier()])
def test_what_is_not_checked_stays_refused(last, tmp_path):
    with pytest.raises(TypeError, match=f"cannot hold .*{type(last).__name__}"):
        qkern.save(projected(last).fit(X, y), tmp_path / "model.qkern")


@pytest.fixture(scope="module")
def fitted():
    return {
        "rbf": svm.SVC(probability=True).fit(X, y),
        "precomputed": svm.SVC(kernel="precomputed").fit(X @ X.T, y),
        "quantum": svm.SVC(kernel=qkern.FidelityKernel(ANGLES)).fit(X, y),
        "sparse": svm.SVC().fit(sparse.csr_array(X), y),
        "svr": svm.SVR().fit(X, y),
        "sgd": linear_model.SGDRegressor(average=True).fit(X, y),
    }


@pytest.mark.parametrize("probability", [False, "deprecated"], ids=["1.8", "1.9"])
def test_a_sparse_svm_from_another_scikit_learn_predicts(fitted, probability, tmp_path):
    model, rows = copy.copy(fitted["sparse"]), sparse.csr_array(X)
    vars(model).pop("_effective_probability", None)
    model.probability = probability
    if probability == "deprecated":
        model._effective_probability = False
    assert (
        reloaded(model, tmp_path).predict(rows).tolist() == fitted["sparse"].predict(rows).tolist()
    )


@pytest.mark.parametrize(
    ("name", "attribute", "edit", "cause"),
    [
        ("rbf", "support_", lambda a: np.tile(a, 50), "_n_support must add up"),
        ("rbf", "support_vectors_", lambda a: a[:0], "support_vectors_ has shape"),
        ("rbf", "_n_support", lambda a: a + np.int32([-99, 99, 0]), "_n_support must add up"),
        ("rbf", "_n_support", lambda a: np.append(a, np.int32(0)), "_n_support has shape"),
        ("rbf", "_dual_coef_", lambda a: a[:1], "_dual_coef_ has shape"),
        ("rbf", "_intercept_", lambda a: a[:1], "_intercept_ has shape"),
        ("rbf", "_probB", lambda a: a[:1], "_probB has shape"),
        ("rbf", "kernel", lambda _: np.abs, "its kernel must be"),
        ("precomputed", "support_", lambda a: a + 30, "support_ must be among the 30 rows"),
        ("precomputed", "support_", lambda a: -a, "support_ must be among the 30 rows"),
        ("precomputed", "support_", lambda a: np.ma.masked_less(-a, 0), "support_ must be a NumPy"),
        ("precomputed", "_validate_for_predict", lambda _: np.abs, ".* to its class"),
        ("quantum", "_BaseLibSVM__Xfit", lambda a: a[:2], "support_ must be among the 2 rows"),
        ("sparse", "kernel", lambda _: "precomputed", "a sparse model needs"),
        ("sparse", HAS_PROBABILITIES, lambda _: True, "_probA has shape"),
        ("sparse", "_dual_coef_", lambda a: sparse.csr_array(a.shape), "_dual_coef_ has gaps"),
        ("svr", "_dual_coef_", lambda a: a[:, 1:], "_dual_coef_ has shape"),
        ("svr", "_impl", lambda _: "c_svc", "_impl belongs to its class"),
        ("sgd", "_standard_coef", lambda a: a[:1], "_standard_coef has shape"),
        ("sgd", "coef_", lambda a: a[:1], "coef_ has shape"),
    ],
)
def test_arrays_that_disagree_are_refused(fitted, name, attribute, edit, cause, tmp_path):
    model = copy.copy(fitted[name])
    setattr(model, attribute, edit(getattr(model, attribute)))
    with pytest.MonkeyPatch.context() as patch:  # `save` would refuse to write it
        patch.setattr(consistency, "check", lambda _: None)
        qkern.save(make_pipeline(model), tmp_path / "model.qkern")
    with pytest.raises(ModelFileError, match=f"inconsistent {type(model).__name__}: {cause}"):
        qkern.load(tmp_path / "model.qkern")


@pytest.mark.parametrize(
    ("name", "array_of", "cause"),
    [
        ("precomputed", lambda model: model.support_, "inconsistent SVC: support_"),
        ("sparse", lambda model: model.support_vectors_.indices, "inconsistent sparse matrix"),
        ("sparse", lambda model: model.support_vectors_.indptr, "inconsistent sparse matrix"),
    ],
)
def test_an_index_that_is_edited_in_the_file_is_refused(fitted, name, array_of, cause, tmp_path):
    path, array = tmp_path / "model.qkern", array_of(fitted[name])
    assert reloaded(fitted[name], tmp_path).support_.tolist() == fitted[name].support_.tolist()
    edited = array.copy()
    edited[1] = 10**9
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            new.writestr(member, old.read(member).replace(array.tobytes(), edited.tobytes()))
    with pytest.raises(ModelFileError, match=cause):
        qkern.load(path)
