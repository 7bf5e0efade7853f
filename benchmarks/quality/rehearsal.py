"""What 10 minutes and 1 minute of FakeFez score, and whether the rehearsal foresaw it.

Each fold of the suite's protocol is rehearsed on its training rows alone, with its test rows as
`n_predict`. The rehearsal's simulated model is then fitted, and scored on those test rows.
"""

import warnings

import numpy as np
import pandas as pd
from qiskit_ibm_runtime.fake_provider import FakeFez
from sklearn.metrics import accuracy_score, r2_score

from qkern import DataWarning, rehearse
from tests import published

FOLDS = 4


def outcome(X, y, task, device, minutes):
    """The score of all held-out predictions, the mean bias, and the folds inside the interval."""
    metric = accuracy_score if task == "classification" else r2_score
    predictions, biases, covered = [], [], 0
    tests = [np.arange(len(y)) % FOLDS == fold for fold in range(FOLDS)]
    for fold, test in enumerate(tests):
        options = {"n_predict": int(test.sum()), "task": task, "random_state": fold}
        rehearsal = rehearse(X[~test], y[~test], device, minutes, **options)
        predictions.append(rehearsal.simulated.fit(X[~test], y[~test]).predict(X[test]))
        score = metric(y[test], predictions[-1])
        biases.append(rehearsal.score - score)
        covered += rehearsal.low <= score <= rehearsal.high
    truth = pd.concat([y[test] for test in tests])
    return metric(truth, np.concatenate(predictions)), np.mean(biases), covered


def line(name, rows):
    released, recipe, ten, ten_bias, _, one, one_bias, _ = np.mean(rows, axis=0)
    ten_in, one_in = (f"{n:.0f} of {FOLDS * len(rows)}" for n in np.sum(rows, axis=0)[[4, 7]])
    return (
        f"| {name} | {released:.3f} | {recipe:.3f} | **{ten:.3f}** | {ten_bias:+.3f} | {ten_in} | "
        f"{one:.3f} | {one_bias:+.3f} | {one_in} |"
    )


def main():
    warnings.simplefilter("ignore", DataWarning)
    print(
        "| table | 0.1.0, exact | prototype, 10 minutes | 10 minutes | bias | covered | 1 minute | "
        f"bias | covered |\n{'|---' * 9}|"
    )
    device, rows = FakeFez(), {"classification": [], "regression": []}
    for name, task, X, y, reference in published.suite():
        row = [reference.release_1, reference.recipe_10_minutes]
        row += [*outcome(X, y, task, device, 10), *outcome(X, y, task, device, 1)]
        rows[task].append(row)
        print(line(name, [row]), flush=True)
    for task, own in rows.items():
        print(line(f"**mean, {task}**", own))
    print(line("**mean**", rows["classification"] + rows["regression"]))


if __name__ == "__main__":
    main()
