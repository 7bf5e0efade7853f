"""Saving keeps a value, with its type, or refuses it."""

import enum
from collections import OrderedDict, defaultdict
from datetime import date
from fractions import Fraction
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from release_models import NEW, TARGETS, X
from sklearn.model_selection import GridSearchCV

import qkern


class Level(enum.IntEnum):
    LOW = 1


class Word(enum.StrEnum):
    AUTO = "auto"


class Note:
    def __init__(self, value):
        self.value = value


class Scored(qkern.Scaling):
    def __init__(self, scoring=None):
        self.scoring = scoring


def objects(shape, cell):
    array = np.empty(shape, object)
    array.fill(cell)
    return array


def described(value):
    """Equal only for the same values and types, at every depth."""
    if isinstance(value, dict):
        return type(value), described([*value.items()])
    if isinstance(value, set | frozenset):
        return type(value), sorted(str(described(item)) for item in value)
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, described(value.tolist())
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return type(value), described(value.value) if isinstance(value, Note) else repr(value)


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    def reload(model, path=tmp_path_factory.mktemp("values") / "model"):  # noqa: B008
        qkern.save(model, path, trusted=[Note, Scored])
        return qkern.load(path, trusted=[Note, Scored])

    return reload


ALIKE = [False, True, None, 0, 1, 1.0, -0.0, "1", "true", "false", "null", "", "__loader__"]
NUMPY = [np.False_, np.int8(1), np.uint64(2**63), np.float32(0.1), np.float64(1), np.str_("1")]
OTHERS = [range(1, 9, 2), Path("runs/a"), Path("/"), 2**70]
KEYS = st.recursive(
    st.sampled_from([*ALIKE, *NUMPY, *OTHERS]) | st.floats() | st.text(max_size=3),
    lambda keys: st.tuples(keys, keys) | st.frozensets(keys, max_size=2),
    max_leaves=3,
)
ARRAYS = st.sampled_from([np.eye(2, dtype="f4"), np.array(["a"]), np.array(3), objects((2, 2), 1)])
ODD = [
    *(Level.LOW, Word.AUTO, {Level.LOW: 1}, {Word.AUTO: 1}, 1j, b"a", Fraction(1, 3)),
    *(date(2020, 1, 1), np.datetime64("2020"), np.complex64(1), PurePosixPath("a")),
    *(OrderedDict(a=1), defaultdict(int, {1: 2}), defaultdict(list, a=[{1}]), SimpleNamespace()),
    *(objects((2, 2), [1]), objects((), [1]), objects((0, 2), 1), slice(np.int64(1)), slice((1,))),
    *(pd.Series([1.0]), pd.DataFrame({"a": [1]}), pd.Index(["a"]), pd.Categorical(["a"]), pd.NA),
    *(np.random.RandomState(np.random.PCG64(0)), np.ma.masked, print, lambda: None),
]


def nested(leaves):
    def containers(values):
        return (
            st.dictionaries(KEYS, values, max_size=4)
            | st.lists(values, max_size=3)
            | st.tuples(values)
            | values.map(lambda value: objects(2, value))
            | values.map(Note)
        )

    return st.recursive(leaves, containers, max_leaves=5)


@settings(max_examples=200)
@given(nested(KEYS | ARRAYS | st.sets(KEYS, max_size=3)))
def test_plain_values_are_kept(reloaded, value):
    before = described(value)
    assert described(reloaded(qkern.Scaling(value)).center) == before == described(value)


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: type(odd).__name__)
@settings(max_examples=6)
@given(data=st.data())
def test_other_values_are_kept_or_refused(reloaded, odd, data):
    value = data.draw(nested(st.just(odd)))
    try:
        found = described(reloaded(qkern.Scaling(value)).center)
    except TypeError as error:
        found = str(error)
    assert found == described(value) or "cannot hold" in found or "not plain data" in found


@pytest.mark.parametrize("name", ["intc", "uintc", "long", "ulong", "longlong", "ulonglong"])
def test_integers_that_are_named_after_c_types_load(name, tmp_path):
    """Which of these is a class of its own, beside int32 and int64, depends on the system."""
    qkern.save(qkern.Scaling(np.int8(7)), tmp_path / "here")
    with ZipFile(tmp_path / "here") as here, ZipFile(tmp_path / "there", "w") as there:
        for member in here.namelist():
            there.writestr(member, here.read(member).replace(b'"int8"', f'"{name}"'.encode()))
    center = qkern.load(tmp_path / "there").center
    assert (type(center), center) == (getattr(np, name), 7)


def test_a_refusal_names_the_parameter(reloaded):
    kernel = qkern.FidelityKernel(qkern.ZFeatureMap(bandwidth=pd.Series([1.0, 2.0])))
    with pytest.raises(TypeError, match=r"Series in model\.feature_map\.bandwidth.*NumPy arrays"):
        reloaded(kernel)


def test_a_search_keeps_its_class_weights_and_mitigation(reloaded):
    weights = [{False: 1, True: 5}, {np.False_: 2.0, np.True_: 1.0}]
    backend = qkern.Simulator(noise=qkern.Noise(readout=0.1), mitigation={"readout"})
    svc = qkern.QuantumSVC(qkern.FidelityKernel(backend=backend), C=1.0, class_weight=weights[0])
    search = GridSearchCV(svc, {"class_weight": weights}, cv=2).fit(X, TARGETS > 0)
    loaded = reloaded(search)
    assert described(loaded.cv_results_) == described(search.cv_results_)
    assert loaded.estimator.class_weight == {False: 1, True: 5}
    assert loaded.best_estimator_.kernel_.backend.mitigation == {"readout"}
    np.testing.assert_allclose(loaded.decision_function(NEW), search.decision_function(NEW))


def test_a_store_stays_a_path(reloaded):
    assert reloaded(qkern.QiskitBackend("aer", store=Path("runs"))).store == Path("runs")


def test_scoring_is_kept_by_name_and_left_out_as_a_function(reloaded):
    assert reloaded(Scored("roc_auc")).scoring == "roc_auc"
    model = Scored(lambda model, X, y: 1.0)
    assert reloaded(model).scoring is None
    assert callable(model.scoring)
