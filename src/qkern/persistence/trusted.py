"""The only types that a model file may hold.

A file names qkern's classes as attributes of this module, so they can move without breaking it.
The name of this module must stay, and a class that is renamed or removed needs a migration.
"""

import importlib
from typing import Any

from sklearn.base import BaseEstimator

import qkern

SchemaNode = dict[str, Any]
"""An entry of a skops schema: a type's `__module__` and `__class__`, its `__loader__`, and data."""

# Beside these, a file may hold every estimator, kernel, map and backend that qkern exports.
_HOMES = {
    "Circuit": "qkern",
    "Packed": "qkern.persistence.portable",
    "Operation": "qkern.circuits.ops",
    "Template": "qkern.circuits.importing.template",
    "AutoScaling": "qkern.kernels.auto_scaling",
    "LeastSquares": "qkern.models.ridge.least_squares",
    "OutputScaling": "qkern.learning.target_scaling",
    "TargetScaling": "qkern.learning.target_scaling",
    "Ansatz": "qkern.models.variational.ansatz",
    "CircuitModel": "qkern.models.variational.model",
    "Unentangled": "qkern.feature_maps.unentangled",
    "KernelsOfKind": "qkern.comparison.candidates",
    "KernelsOfMap": "qkern.comparison.candidates",
    "UnentangledKernels": "qkern.evaluation.entanglement",
    "Trees": "qkern.models.classical.trees",
    **dict.fromkeys(
        ("Linear", "Hyperplanes", "Boosting", "Forest", "Votes"), "qkern.models.classical.baselines"
    ),
    "Notation": "qkern.tables.inference.notation",
    "NumericField": "qkern.tables.inference.schema",
    "CategoricalField": "qkern.tables.inference.schema",
    "RowValues": "qkern.tables.row_values",
    "TableEncoder": "qkern.tables.encoder",
    "TableModel": "qkern.tables.model",
}

# A type belongs here only if no state of it can run code or make compiled code leave an array, or
# if `consistency` checks it. So trees and neighbour searches are missing on purpose.
_OTHERS = {
    "builtins": "bool dict float int list object slice str tuple",
    "collections": "defaultdict",
    "numpy": """bool dtype float16 float32 float64 floating int8 int16 int32 int64 integer longlong
        ndarray number object_ str_ uint8 uint16 uint32 uint64 intc uintc long ulong ulonglong
        abs absolute arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad degrees
        exp exp2 expm1 fabs floor log log10 log1p log2 negative rad2deg radians reciprocal rint sign
        sin sinh sqrt square tan tanh trunc""",
    "numpy.ma": "MaskedArray",
    "numpy.random": "RandomState",
    "scipy.special": "expit logit",
    "sklearn.calibration": """CalibratedClassifierCV _CalibratedClassifier _SigmoidCalibration
        _TemperatureScaling""",
    "sklearn.compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "sklearn.decomposition": "KernelPCA PCA TruncatedSVD",
    "sklearn.discriminant_analysis": "LinearDiscriminantAnalysis",
    "sklearn.feature_selection": """RFE SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest
        SelectPercentile VarianceThreshold chi2 f_classif f_regression mutual_info_classif
        mutual_info_regression r_regression""",
    "sklearn.frozen": "FrozenEstimator",
    "sklearn.impute": "KNNImputer MissingIndicator SimpleImputer",
    "sklearn.isotonic": "IsotonicRegression",
    "sklearn.kernel_ridge": "KernelRidge",
    "sklearn.linear_model": """BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lasso LassoCV
        LinearRegression LogisticRegression LogisticRegressionCV Perceptron Ridge RidgeCV
        RidgeClassifier RidgeClassifierCV SGDClassifier SGDRegressor""",
    "sklearn.metrics": """_MultimetricScorer _PassthroughScorer _Scorer accuracy_score
        average_precision_score balanced_accuracy_score brier_score_loss cohen_kappa_score
        d2_absolute_error_score d2_brier_score d2_log_loss_score d2_pinball_score d2_tweedie_score
        dcg_score explained_variance_score f1_score fbeta_score hamming_loss hinge_loss
        jaccard_score log_loss matthews_corrcoef max_error mean_absolute_error
        mean_absolute_percentage_error mean_gamma_deviance mean_pinball_loss mean_poisson_deviance
        mean_squared_error mean_squared_log_error mean_tweedie_deviance median_absolute_error
        ndcg_score negative_likelihood_ratio positive_likelihood_ratio precision_score r2_score
        recall_score roc_auc_score root_mean_squared_error root_mean_squared_log_error
        top_k_accuracy_score zero_one_loss""",
    "sklearn.metrics.cluster": """adjusted_mutual_info_score adjusted_rand_score completeness_score
        fowlkes_mallows_score homogeneity_score mutual_info_score normalized_mutual_info_score
        rand_score v_measure_score""",
    "sklearn.model_selection": """GridSearchCV GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut
        LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RandomizedSearchCV RepeatedKFold
        RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
        StratifiedShuffleSplit TimeSeriesSplit _CVIterableWrapper""",
    "sklearn.multiclass": "OneVsOneClassifier OneVsRestClassifier",
    "sklearn.multioutput": "MultiOutputClassifier MultiOutputRegressor",
    "sklearn.pipeline": "FeatureUnion Pipeline",
    "sklearn.preprocessing": """Binarizer FunctionTransformer KernelCenterer LabelBinarizer
        LabelEncoder MaxAbsScaler MinMaxScaler Normalizer OneHotEncoder OrdinalEncoder
        PolynomialFeatures PowerTransformer QuantileTransformer RobustScaler StandardScaler
        TargetEncoder""",
    "sklearn.svm": "LinearSVC LinearSVR NuSVC NuSVR OneClassSVM SVC SVR",
}


# The ways in which skops may build them. Methods, partials and `__reduce__` are not among these.
_LOADERS = """
    JsonNode DictNode DefaultDictNode ListNode TupleNode SliceNode TypeNode FunctionNode ObjectNode
    NdArrayNode MaskedArrayNode DTypeNode RandomStateNode
"""


def accepts(node: SchemaNode) -> bool:
    """Whether an entry of a skops schema may be built."""
    module, name = node["__module__"], node["__class__"]
    if node["__loader__"] not in _LOADERS.split():
        return False
    if module == __name__:
        return class_named(name) is not None
    # A file has the private module that defines a type, which libraries are free to change.
    public_module = module.split("._")[0].removesuffix(".mtrand").removesuffix(".core")
    return name in _OTHERS.get(public_module, "").split()


def class_named(name: str) -> type | None:
    """qkern's class of this name, if a file may hold it. No other class is imported."""
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name not in vars(qkern)["__all__"]:
        return None
    kind = getattr(qkern, name)
    return kind if isinstance(kind, type) and issubclass(kind, BaseEstimator) else None


def __getattr__(name: str) -> type:
    """Make each class that a file may hold an attribute of this module, where skops looks."""
    kind = class_named(name)
    if kind is None:
        raise AttributeError(name)
    return kind
