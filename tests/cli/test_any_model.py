"""What Python can fit, the commands can run, and what a command saves has a model's attributes."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import qkern
from qkern import QuantumRidge, TableModel

pytestmark = pytest.mark.filterwarnings("ignore::qkern.DataWarning")


def printed_r2(text):
    return [float(each) for each in re.findall(r"R² on .*?: (-?\d\.\d+)", text)]


@pytest.mark.parametrize(
    ("model", "names", "targets"),
    [
        (TableModel(QuantumRidge()), ["prediction_area", "prediction_ratio"], ""),
        (QuantumRidge(), ["prediction_1", "prediction_2"], "--target area,ratio"),
        (KernelRidge(kernel="rbf"), ["prediction_1", "prediction_2"], "--target area,ratio"),
    ],
)
def test_two_outputs_get_a_column_and_a_score_each(model, names, targets, flowers, run):
    X = flowers[["length", "width"]]
    Y = pd.DataFrame({"area": X["length"] * X["width"], "ratio": X["width"] / X["length"]})
    qkern.save(model.fit(X, Y), "two.qkern")
    X.join(Y[["ratio", "area"]]).to_csv("two.csv", index=False)

    predicted = pd.read_csv(io.StringIO(run("predict two.qkern two.csv").out))
    assert predicted.columns.tolist() == names
    assert predicted.to_numpy() == pytest.approx(model.predict(X))
    expected = r2_score(Y, predicted, multioutput="raw_values")
    assert printed_r2(run(f"score two.qkern two.csv {targets}").out) == pytest.approx(
        expected, abs=6e-4
    )
    assert "gives 2 outputs" in run("score two.qkern two.csv --target area", fails=True).err
    if targets:  # the model has no names for them, and the file's order is no guide
        assert "--target" in run("score two.qkern two.csv", fails=True).err


def test_each_output_of_a_classifier_is_scored_by_its_own_classes(flowers, run):
    flowers["size"] = np.where(flowers["length"] > 4, "long", "short")
    flowers.to_csv("two.csv", index=False)
    X, Y = flowers[["length", "width"]], flowers[["kind", "size"]]
    model = MultiOutputClassifier(LogisticRegression()).fit(X, Y)
    qkern.save(model, "two.qkern")
    printed = run("score two.qkern two.csv --target kind,size").out
    accuracies = [float(each) for each in re.findall(r"Accuracy on .*?: (\d\.\d+)", printed)]
    assert accuracies == pytest.approx((model.predict(X) == Y).mean().tolist(), abs=6e-4)


def test_an_outlying_target_gives_a_score_with_it_and_one_without(flowers, run):
    run("fit flowers.csv --target width --out width.qkern --no-validate")
    predicted = qkern.load("width.qkern").predict(flowers)
    flowers.loc[0, "width"] = 9999
    flowers.to_csv("typo.csv", index=False)
    expected = [r2_score(flowers["width"][first:], predicted[first:]) for first in (0, 1)]
    assert printed_r2(run("score width.qkern typo.csv").out) == pytest.approx(expected, abs=6e-4)


def test_a_group_that_was_a_series_is_found_by_its_name_or_missed_aloud(flowers, run):
    flowers["farm"] = np.arange(30) % 10
    flowers.to_csv("farms.csv", index=False)
    model = TableModel(QuantumRidge()).fit(
        flowers[["length"]], flowers["width"], groups=flowers["farm"]
    )
    qkern.save(model, "width.qkern")
    assert "Rows that share 'farm' count as one" in run("score width.qkern farms.csv").out
    assert "grouped by 'farm', which these rows lack" in run("score width.qkern flowers.csv").out


def test_a_named_series_names_the_target(flowers, run):
    model = TableModel(QuantumRidge()).fit(flowers[["length"]], flowers["width"])
    qkern.save(model, "width.qkern")
    printed = run("score width.qkern flowers.csv").out
    assert "'width'" in printed
    assert printed_r2(printed) == pytest.approx([model.score(flowers, flowers["width"])], abs=6e-4)


def test_a_saved_model_has_its_kernel(flowers, run):
    run("fit flowers.csv --out model.qkern --no-validate --kernel projected")
    model = qkern.load("model.qkern")
    assert model.kernel_ is model.model_.kernel_
    model.kernel_.set_params(backend=qkern.Simulator(shots=10, random_state=0))
    assert model.plan(flowers).shots > 0


def test_categories_are_found_inside_any_wrapper(flowers, run):
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = TransformedTargetRegressor(make_pipeline(columns, KernelRidge()))
    X = flowers[["kind", "length"]]
    qkern.save(model.fit(X, flowers["width"]), "wrapped.qkern")
    X.assign(kind=X["kind"].str.upper()).to_csv("shouting.csv", index=False)
    predicted = pd.read_csv(io.StringIO(run("predict wrapped.qkern shouting.csv").out))
    assert np.ravel(predicted) == pytest.approx(model.predict(X))


def test_help_names_the_default_model_of_a_rehearsal_in_one_paragraph(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    assert "Default: svm, or ridge in a rehearsal" in run("rehearse --help").out
