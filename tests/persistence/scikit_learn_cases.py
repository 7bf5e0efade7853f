"""The trusted types of scikit-learn, packed into a few models for write_format_2.py.

A union's output has a column from each of its steps, so one answer checks them all.
"""

from collections import defaultdict

import numpy as np
from builders import ZZ
from release_models import LABELS, X
from scipy import special
from sklearn import calibration, compose, decomposition, impute, metrics, model_selection, svm
from sklearn import feature_selection as selection
from sklearn import linear_model as linear
from sklearn import preprocessing as prepare
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union

import qkern as q
from qkern.persistence import trusted


def transformers():
    return make_union(
        prepare.Binarizer(threshold=2.0),
        prepare.MaxAbsScaler(),
        prepare.MinMaxScaler(),
        prepare.Normalizer(),
        prepare.PolynomialFeatures(),
        prepare.PowerTransformer(),
        prepare.QuantileTransformer(n_quantiles=8),
        prepare.RobustScaler(),
        prepare.FunctionTransformer(np.log1p),
        prepare.FunctionTransformer(special.expit),
        decomposition.PCA(1),
        decomposition.KernelPCA(2, kernel="rbf"),
        decomposition.TruncatedSVD(1, random_state=np.random.RandomState(0)),
        LinearDiscriminantAnalysis(n_components=1),
    )


def selectors():
    return make_union(
        selection.VarianceThreshold(),
        selection.SelectKBest(selection.chi2, k=1),
        selection.SelectPercentile(selection.mutual_info_classif, percentile=50),
        selection.SelectFdr(alpha=0.5),
        selection.SelectFpr(alpha=0.5),
        selection.SelectFwe(alpha=0.5),
        selection.SelectFromModel(linear.RidgeClassifier()),
        selection.RFE(svm.LinearSVC(), n_features_to_select=1),
    )


def columns():
    """Its output is sparse, and so are the support vectors."""
    numbers = compose.make_column_selector(dtype_include=np.number)
    steps = compose.make_column_transformer(
        (impute.SimpleImputer(add_indicator=True), numbers),
        (impute.KNNImputer(), slice(0, 1)),
        (prepare.OneHotEncoder(), ["b"]),
        (prepare.OrdinalEncoder(), ["b"]),
        (prepare.TargetEncoder(shuffle=True, random_state=0), ["b"]),
        sparse_threshold=1,
    )
    return make_pipeline(steps, svm.SVC())


def functions_named(module, owner):
    names = trusted._OTHERS[module].split()
    return [getattr(owner, name) for name in names if name.islower() and hasattr(owner, name)]


def search_over_values():
    """An unfitted search whose grid holds the splitters, functions and scalars that are trusted."""
    with_defaults = """GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut LeaveOneOut RepeatedKFold
        RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
        StratifiedShuffleSplit TimeSeriesSplit"""
    splitters = [getattr(model_selection, name)() for name in with_defaults.split()]
    splitters += [
        model_selection.LeavePGroupsOut(2),
        model_selection.LeavePOut(2),
        model_selection.PredefinedSplit(np.arange(len(X)) % 2),
        model_selection.check_cv([(np.arange(12), np.arange(12, 24))]),
    ]
    functions = functions_named("sklearn.metrics", metrics)
    functions += [
        metrics.get_scorer(f"{name}_likelihood_ratio") for name in ("positive", "neg_negative")
    ]
    functions += functions_named("sklearn.metrics.cluster", metrics.cluster)
    functions += functions_named("sklearn.feature_selection", selection)
    functions += functions_named("scipy.special", special)
    functions += [each for each in functions_named("numpy", np) if isinstance(each, np.ufunc)]
    functions.append(metrics.check_scoring(svm.SVC(), ["accuracy", "f1"]))
    numbers = [
        np.dtype(code).type(1)
        for code in ["?", "f2", "f4", "i1", "i2", "i4", "q", "u1", "u2", "u4", "u8"]
    ]
    others = [prepare.LabelEncoder().fit(LABELS), defaultdict(list, a=[1]), bool, int, float]
    grid = {"cv": splitters, "scoring": functions, "numbers": numbers, "others": others}
    return model_selection.GridSearchCV(svm.SVC(), grid)


def scikit_learn_models():
    """The name of a file, that of its table, and the model to fit."""
    yield "transformers", "positive", transformers()
    yield "selectors", "positive", selectors()
    yield "columns", "mixed", columns()
    for regressor in [
        linear.BayesianRidge(),
        linear.ElasticNet(0.01),
        linear.ElasticNetCV(alphas=2, cv=2),
        linear.HuberRegressor(),
        linear.Lasso(0.01),
        linear.LassoCV(alphas=2, cv=2),
        linear.Ridge(),
        linear.RidgeCV(),
        linear.SGDRegressor(average=True, random_state=0),
        KernelRidge(kernel="rbf"),
        svm.LinearSVR(random_state=0),
        svm.NuSVR(),
        svm.OneClassSVM(),
    ]:
        yield type(regressor).__name__, "skewed", regressor
    for classifier in [
        linear.LogisticRegression(),
        linear.LogisticRegressionCV(
            Cs=2, l1_ratios=[0.0], cv=2, scoring="accuracy", use_legacy_attributes=False
        ),
        linear.Perceptron(),
        linear.RidgeClassifierCV(),
        linear.SGDClassifier("log_loss", random_state=0),
        LinearDiscriminantAnalysis(),
        OneVsOneClassifier(svm.NuSVC(nu=0.3)),
        OneVsRestClassifier(svm.LinearSVC()),
        svm.SVC(kernel=q.FidelityKernel(ZZ), probability=True, random_state=0),
    ]:
        yield type(classifier).__name__, "labels", classifier
    logarithm = {"func": np.log, "inverse_func": np.exp}
    target = compose.TransformedTargetRegressor(linear.LinearRegression(), **logarithm)
    yield "target", "skewed", target
    yield "outputs", "outputs", MultiOutputRegressor(svm.SVR())
    yield "flags", "flags", MultiOutputClassifier(linear.RidgeClassifier())
    frozen = FrozenEstimator(linear.RidgeClassifier().fit(X, LABELS))
    for method in ("sigmoid", "isotonic", "temperature"):
        yield method, "labels", calibration.CalibratedClassifierCV(frozen, method=method, cv=2)
    steps = make_pipeline(q.ProjectedKernel(ZZ), svm.SVC())
    f2 = metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro", pos_label=None)
    scoring = {"f2": f2, "right": "accuracy"}
    search = model_selection.GridSearchCV(
        steps, {"svc__C": [1, 9]}, scoring=scoring, refit="f2", cv=2
    )
    yield "scorers", "labels", search
