import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.metrics import f1_score
from sklearn.neighbors import NearestCentroid

import qkern
from qkern.cli.actions import task_of_name

ESTIMATORS = [name for name in qkern.__all__ if hasattr(getattr(qkern, name), "predict")]
ESTIMATORS.remove("TableModel")  # it holds one of the others


def table(outcome):
    return pd.read_csv(io.StringIO(outcome.out), keep_default_na=False)


def test_help_loads_no_heavy_library():
    code = "import sys, qkern.cli; qkern.cli.main(['--help']); qkern.cli.main(['fit', '--help'])\n"
    code += "print(sorted({'numba', 'numpy', 'pandas', 'sklearn'} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--max-executions" in done.stdout
    assert done.stdout.endswith("[]\n")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_model_fits_and_predicts(run, flowers, name):
    classifies = is_classifier(getattr(qkern, name)())
    target = "kind" if classifies else "width"
    assert f"Fitted {name} " in run(f"fit flowers.csv --target {target} --model {name} --out m").out
    predicted = table(run("predict m flowers.csv"))["prediction"]
    if classifies:
        assert (predicted == flowers["kind"]).mean() > 0.85
    else:
        assert np.corrcoef(predicted, flowers["width"])[0, 1] > 0.9


def test_a_newly_exported_estimator_needs_no_other_line_and_gets_the_groups(
    run, flowers, monkeypatch
):
    class GroupedCentroid(NearestCentroid):
        def fit(self, X, y, groups):
            self.groups_ = groups
            return super().fit(X, y)

    saved = []
    monkeypatch.setattr(qkern, "__dir__", lambda: [*qkern.__all__, "GroupedCentroid"])
    monkeypatch.setattr(qkern, "GroupedCentroid", GroupedCentroid, raising=False)
    monkeypatch.setattr(qkern, "save", lambda model, _: saved.append(model.model_))
    flowers.assign(bed=list("abc") * 10).to_csv("beds.csv", index=False)
    run("fit beds.csv --target kind --group bed --model grouped-centroid --out m")
    assert saved[0].groups_.tolist() == [0, 1, 2] * 10
    assert saved[0].n_features_in_ == 2


@pytest.mark.parametrize(
    ("options", "fitted"),
    [
        ("--model svr --target 1", "QuantumSVR"),
        ("--model ridge --target 1", "QuantumRidge"),
        ("--model RBF_Network", "RBFNetworkClassifier"),
        ("--kernel projected --feature-map iqp --reps 1", "ProjectedKernel of IQPFeatureMap"),
    ],
)
def test_short_names(run, options, fitted):
    assert re.search(rf"\b{fitted}\b", run(f"fit flowers.csv {options} --out m").out)


def test_predict_takes_the_same_rows_in_other_forms(run, flowers):
    run("fit flowers.csv --out m")
    expected = table(run("predict m flowers.csv --proba"))
    assert list(expected)[:2] == ["prediction", "probability_setosa"]
    np.testing.assert_allclose(expected.iloc[:, 1:].sum(axis=1), 1)
    assert qkern.load("m").predict(flowers).tolist() == expected["prediction"].tolist()
    for columns, options in [
        (["width", "length"], {"sep": ";", "decimal": ","}),
        (["kind", "width", "length"], {"index": True}),
        (["length", "width"], {"header": False}),
        (["length", "width", "kind"], {"header": False, "sep": "\t"}),
    ]:
        for count in (1, 30):
            flowers[columns][:count].to_csv("new.csv", **({"index": False} | options))
            run("predict m new.csv --proba --out out.csv")
            pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected[:count])


def test_predict_writes_a_row_for_each_row(run):
    run("fit flowers.csv --out m")
    Path("new.csv").write_text("length,width\n1.4,0.2\n,\nNA,2.3\n1.4,0.2\n,\n")
    outcome = run("predict m new.csv")
    assert table(outcome)["prediction"].tolist()[::3] == ["setosa", "setosa"]
    assert len(table(outcome)) == 4
    assert "Filled 3 missing values" in outcome.err


@pytest.mark.parametrize("as_frame", [True, False])
def test_predict_with_a_model_from_python(run, flowers, as_frame):
    X = flowers[["width", "length"]] if as_frame else flowers[["length", "width"]].to_numpy()
    qkern.save(model := qkern.QuantumSVC().fit(X, flowers["kind"]), "m")
    assert table(run("predict m flowers.csv"))["prediction"].tolist() == model.predict(X).tolist()


def test_labels_stay_text(run, flowers):
    labels = {"setosa": "=1+1", "versicolor": "+1", "virginica": '[red]"\x1b[2J'}
    flowers.assign(kind=flowers["kind"].map(labels)).to_csv("flowers.csv", index=False)
    printed = run("fit flowers.csv --out m").out
    assert "[red]" in printed
    assert "\x1b" not in printed
    run("predict m flowers.csv --out out.csv")
    assert set(pd.read_csv("out.csv")["prediction"]) == {"'=1+1", "+1", labels["virginica"]}


def test_fit_takes_the_scalable_model_when_the_matrix_is_too_large(run, flowers):
    pd.concat([flowers] * 20).to_csv("many.csv", index=False)
    printed = run("fit many.csv --out m --memory 0.001").out
    assert "scalable ridge model" in printed
    assert "Fitted QuantumRidgeClassifier" in printed


def test_kernel(run, flowers):
    X = flowers[["length", "width"]].to_numpy()
    expected = np.prod(np.cos((X[:, None] - X) / 4) ** 2, axis=2)
    options = "kernel flowers.csv --feature-map angle --bandwidth 0.5"
    np.testing.assert_allclose(np.loadtxt(io.StringIO(run(options).out), delimiter=","), expected)
    flowers[:4].to_csv("few.csv", index=False)
    run(f"{options} --against few.csv --out k.npy")
    np.testing.assert_allclose(np.load("k.npy"), expected[:, :4])
    run(f"{options} --target none --drop 3 --shots 8 --out k.csv")
    sampled = np.loadtxt("k.csv", delimiter=",")
    assert not (sampled * 8 % 1).any()
    assert abs((sampled - expected).mean()) < 0.02


def test_kernel_on_a_cluster(run):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(protocol="tcp", **options) as cluster:
        remote = run(f"kernel flowers.csv --scheduler {cluster.scheduler_address}").out
        assert cluster.scheduler.n_tasks
    local = run("kernel flowers.csv").out
    np.testing.assert_allclose(
        *(np.loadtxt(io.StringIO(t), delimiter=",") for t in (remote, local))
    )


def counted(outcome, what):
    line = next(line for line in outcome.out.splitlines() if line.startswith(what))
    return int(line.split()[-1].replace(",", ""))


def test_plan(run, flowers):
    flowers[::3].to_csv("few.csv", index=False)
    assert counted(run("plan few.csv --matrix --shots 10"), "qubits") == 2
    plan = run("plan few.csv --shots 10")
    assert counted(plan, "shots") == 10 * counted(plan, "circuits") == 10 * 2 * 10
    run("fit few.csv --shots 10 --out m")
    assert counted(run("plan few.csv --predict m"), "circuits") == 2 * 10
    assert counted(run("plan few.csv --shots 10 --feature-map zz"), "circuits") >= 45
    assert "sends nothing" in run("plan few.csv --model variational --shots 10").out


def test_a_device_runs_only_the_chosen_model_and_is_never_swapped_silently(run, flowers):
    pytest.importorskip("qiskit_aer")
    flowers[::4].to_csv("few.csv", index=False)
    options = "few.csv --backend aer --shots 256 --store runs"
    assert "--max-executions" in run(f"fit {options} --max-executions 99 --out m", fails=True).err
    assert counted(run(f"plan {options}"), "circuits") == 2 * 8
    run(f"fit {options} --out m")
    assert counted(run(f"plan {options}"), "circuits") == 0
    assert (
        "--backend aer_simulator or --backend simulator" in run("predict m few.csv", fails=True).err
    )
    on_device, exact = (run(f"predict m few.csv --backend {b}") for b in ("aer", "simulator"))
    assert "256 shots" in on_device.err
    assert "exact simulator" in exact.err
    assert (table(on_device) == table(exact)).to_numpy().mean() > 0.7


def test_a_fit_within_minutes_is_what_was_rehearsed_and_leaves_the_rest(run, flowers):
    pytest.importorskip("qiskit_aer")
    options = "flowers.csv --backend aer --minutes 0.2 --n-predict 10 --store runs"
    rehearsed = run(f"rehearse {options} --plot curve.svg")
    assert "minutes on aer" in Path("curve.svg").read_text()
    assert counted(rehearsed, "circuits") == counted(run(f"plan {options}"), "circuits")
    score = rehearsed.out.split("expect accuracy ")[1][:5]
    assert f"as rehearsed for aer_simulator: {score}" in run(f"fit {options} --out m").out
    assert counted(run(f"plan {options}"), "circuits") == 20
    flowers[:10].assign(length=flowers.length + 0.01).to_csv("few.csv", index=False)
    flowers.assign(length=flowers.length + 0.02).to_csv("many.csv", index=False)
    assert len(table(run("predict m few.csv --backend aer"))) == 10
    assert "--max-minutes" in run("predict m many.csv --backend aer", fails=True).err
    assert "leave out --shots" in run(f"fit {options} --shots 9 --out m", fails=True).err


def test_a_fit_on_a_backend_learns_from_measured_values(run):
    run("fit flowers.csv --shots 50 --out m --no-validate")
    model = qkern.load("m").model_
    exact = model.kernel_.but(backend=None).transform(model.support_vectors_)
    assert model.kernel.weights == "auto"
    assert 0.03 < (model.support_features_ - exact).std() < 0.2


def test_a_fidelity_kernel_that_wins_on_the_simulator_goes_to_the_backend(run):
    X, y = qkern.datasets.make_havlicek(60, random_state=0)
    pd.DataFrame(X, columns=["u", "v"]).assign(y=y).to_csv("angles.csv", index=False)
    run("fit angles.csv --shots 200 --out m --no-validate")
    kernel = qkern.load("m").model_.kernel_
    assert (type(kernel), kernel.backend.shots) == (qkern.FidelityKernel, 200)


@pytest.mark.usefixtures("few_models")
def test_compare_writes_json(run):
    printed = run("compare flowers.csv --budget 0.3 --json r.json --shots 1000").out
    result = json.loads(Path("r.json").read_text())
    assert (result["verdict"], result["metric"], result["n_rows"]) == (
        "no difference",
        "accuracy",
        30,
    )
    assert {model["family"] for model in result["models"]} == {"quantum", "classical"}
    assert all(
        m["low"] <= m["score"] <= m["high"] and m["name"] in printed for m in result["models"]
    )
    assert (result["device"]["backend"], result["device"]["minutes"]) == ("a typical device", 10)
    assert "Verdict: no difference" in printed


def test_compare_takes_a_circuit_a_metric_and_a_test_set_and_saves_the_winner(run, flowers):
    Path("map.qasm").write_text(
        'OPENQASM 3.0; include "stdgates.inc"; input float b; input float a; qubit[2] q;'
        "ry(b) q[0]; cx q[0], q[1]; ry(a) q[1];"
    )
    flowers[1::2][["kind", "width", "length"]].to_csv("test.csv", index=False)
    flowers[::2].to_csv("train.csv", index=False)
    options = "--circuit map.qasm --metric f1_macro --test test.csv --predictions p.csv"
    run(f"compare train.csv {options} --out best --json r.json --latex t.tex")
    result, predictions = json.loads(Path("r.json").read_text()), pd.read_csv("p.csv")
    assert {"map.qasm": "quantum"}.items() <= {
        m["name"]: m["family"] for m in result["models"]
    }.items()
    for model in result["models"]:
        score = f1_score(flowers["kind"][1::2], predictions[model["name"]], average="macro")
        assert model["score"] == pytest.approx(score)
    predicted = run("predict best test.csv").out.split()[1:]
    assert predicted == predictions[result["models"][0]["name"]].tolist()
    assert "map.qasm" in Path("t.tex").read_text()


@pytest.mark.usefixtures("few_models")
def test_compare_takes_several_files(run, flowers):
    flowers[["length", "width"]][::2].to_csv("widths.csv", index=False)
    flowers[10:][::2].to_csv("two.csv", index=False)
    printed = run("compare two.csv widths.csv --order none --json r.json").out
    assert list(json.loads(Path("r.json").read_text())["results"]) == ["two.csv", "widths.csv"]
    assert "Across 2 tables" in printed
    assert "for one table" in run("compare two.csv widths.csv --out m", fails=True).err
    assert "given twice" in run("compare two.csv ./two.csv", fails=True).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit empty.csv --out old", "It is empty"),
        ("compare one_class.csv --json old", "only one class"),
        ("fit ragged.csv --out old", "Line 32 has 2 values"),
        ("compare flowers.csv --target species --report old", "no column 'species'"),
        ("predict flowers.csv flowers.csv --out old", "not a qkern model file"),
        ("predict absent flowers.csv --out old", "absent: No such file"),
        ("kernel absent.csv --out old", "no file absent.csv"),
        ("fit flowers.csv --out ./flowers.csv", "would overwrite"),
        ("compare flowers.csv --json old --report old", "would overwrite"),
        ("compare flowers.csv --report nowhere/r.html", "no folder nowhere"),
        ("fit flowers.csv --out .", "is a folder"),
        ("fit flowers.csv --out old --model forest", "no model 'forest'"),
        ("fit flowers.csv --out old --model Simulator", "no model 'Simulator'"),
        ("fit flowers.csv --out old --model variational --standardize", "takes neither"),
        ("fit flowers.csv --out old --target 1 --model tensor-svc", "cannot do"),
        ("fit flowers.csv --out old --model tensor-svc --shots 9", "no use for a backend"),
        ("kernel flowers.csv --feature-map angle --reps 2", "takes no --reps"),
        ("kernel flowers.csv --shots 0", "--shots"),
        ("fit flowers.csv", "--out"),
    ],
)
def test_bad_input_gets_one_message_and_harms_nothing(run, flowers, line, cause):
    Path("empty.csv").touch()
    Path("old").write_text("kept")
    Path("ragged.csv").write_text(Path("flowers.csv").read_text() + "1.5,0.2\n")
    flowers[:10].to_csv("one_class.csv", index=False)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = run(line, fails=True).err
    assert cause in message
    assert message.startswith("Error: ")
    assert message.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk(run):
    assert "No space left" in run("fit flowers.csv --out /dev/full", fails=True).err


def test_ctrl_c(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(qkern.QuantumSVC, "fit", interrupted)
    outcome = run("fit flowers.csv --out m", fails=True)
    assert (outcome.status, outcome.err, Path("m").exists()) == (130, "Interrupted.\n", False)


def test_a_class_whose_name_is_like_its_familys_sets_the_task():
    assert task_of_name("TensorSVC") == "classification"
