"""`compare`: from a table to a verdict."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from qkern._utils.notices import collecting, notify
from qkern._utils.rows import Array, column_names
from qkern.backends.base import Backend
from qkern.backends.simulator import Simulator
from qkern.selection.splitting import generator, linked_rows
from qkern.study import scoring
from qkern.study.compare.budget import ModelSpec, allocate
from qkern.study.compare.cost import KernelCost
from qkern.study.compare.nested_cv import OUTER_FOLDS, NestedCV, varies
from qkern.study.compare.result import BestModel, Comparison
from qkern.study.deployment import describe_backend, with_backend
from qkern.study.scoring import CLASSICAL, QUANTUM, Interval, Scorer
from qkern.tables.preparing.problem import Problem, define_problem
from qkern.tables.table import Table

_FEWEST_ROWS, _FEWEST_GROUPS = 10, 4
_DEVICE_ROWS = (60, 40)


def compare(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    budget: float = 1.0,
    backend: Backend | None = None,
    random_state: Any = None,
) -> Comparison:
    """Does a quantum kernel help on these rows? Print the result, or read its `verdict`.

    Parameters
    ----------
    X : an array, or a DataFrame that may hold text and missing values.
    y : labels, or a continuous target. Rows where it is missing are left out.
    groups : a value for each row. Rows that share one never straddle a split.
    task : "classification" or "regression". By default, text or a few whole numbers are classes.
    drop, keep : columns to leave out, and to use although they look like ids: names, or positions
        from 1.
    budget : scales the work. More takes more rows and columns; under 1 leaves out slower models.
    backend : if given, the best quantum model is also tried there, on one small split.
    random_state : seeds the folds and samples. None is a fixed seed.
    """
    table = Table.of(X)
    extras = {"target": y} if groups is None else {"target": y, "group": groups}
    added = [table.added_column(name, values) for name, values in extras.items()]
    problem = define_problem(
        replace(table, columns=table.columns + added),
        added[0].name,
        task=task,
        drop=_names(drop, X, table),
        keep=_names(keep, X, table),
        group=None if groups is None else added[1].name,
    )
    notify(problem.warnings)
    return compare_problem(problem, budget=budget, backend=backend, random_state=random_state)


def _names(keys: Any, X: Any, table: Table) -> list[str]:
    keys = [keys] if isinstance(keys, str) else keys
    for position, label in enumerate(column_names(X) or (), 1):
        if not isinstance(label, str) and label != position and label in keys:
            raise ValueError(
                f"{label} could be a label of X, or a position from 1. Give the columns names."
            )
    return [table.column(key).name for key in keys]


def compare_problem(
    problem: Problem,
    *,
    budget: float = 1.0,
    backend: Backend | None = None,
    random_state: Any = None,
) -> Comparison:
    if not (isinstance(budget, Real) and 0 < budget < np.inf):
        raise ValueError(f"budget is a positive number, where 1 is the default; got {budget!r}.")
    rng = generator(random_state)
    cv, scorer, notes = _set_up(problem, budget, backend is not None, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a candidate that converges badly just loses
        rounds = [scorer.row_scores(cv.predictions(rng))]
        ranked, gap = _rank(cv.allocation.models, scorer, rounds)
        if (spare := cv.allocation.spare_rounds) and scoring.is_close_call(gap):
            rounds += [scorer.row_scores(cv.predictions(rng)) for _ in range(spare)]
            ranked, gap = _rank(cv.allocation.models, scorer, rounds)
        best = next(spec for spec, _ in ranked if spec.family == QUANTUM)
        whole = cv.prepare(np.arange(len(cv.data)))
        model = cv.fit(best, whole.train)
    if len(rounds) > 1:
        notes.append(f"The call was close, so the folds were drawn {len(rounds)} times.")
    models = []
    for (name, family, about, _), row_scores in ranked:
        score, low, high = scorer.interval(row_scores)
        models.append(Bunch(name=name, family=family, score=score, low=low, high=high, about=about))
    return Comparison(
        verdict=scoring.verdict(gap),
        metric=scorer.metric,
        n_rows=len(problem.y),
        models=models,
        task=problem.task,
        n_rows_used=len(cv.data),
        n_folds=scorer.n_folds or 0,
        gap=gap,
        kernel=KernelCost.of(model, whole.X, cv.data.y),
        notes=notes,
        cuts=cv.allocation.cuts,
        best=BestModel(model, whole.names, whole.X, cv.data.labels),
        device=backend and _device_trial(backend, best, cv, scorer, rng),
    )


def _set_up(
    problem: Problem, budget: float, for_device: bool, rng: np.random.Generator
) -> tuple[NestedCV, Scorer, list[str]]:
    """For the rows that the budget allows, with notes on them."""
    data = problem.data
    allocation = allocate(len(data), data.X.shape[1], data.n_classes, budget, for_device)
    table, data, on_sample = problem.sample(allocation.n_rows, rng)
    sets = linked_rows(data.X, data.groups, most=1)
    if len(data) < _FEWEST_ROWS or (n_sets := sets.max() + 1) < _FEWEST_GROUPS:
        raise ValueError(
            f"A comparison needs at least {_FEWEST_ROWS} rows, in {_FEWEST_GROUPS} sets that share "
            f"neither values nor a group; this table has {len(data):,} in {sets.max() + 1:,}."
        )
    notes = problem.notes + on_sample
    if n_sets < len(data):
        what = "Duplicate rows" if data.groups is None else "Groups and duplicate rows"
        notes.append(f"{what} stay on one side of each split: {n_sets:,} sets in all.")
    data = data if data.groups is None else replace(data, groups=sets)
    metric = scoring.metric_for(data.classifies, problem.is_skewed)
    scorer = Scorer(metric, data.y, min(OUTER_FOLDS, int(n_sets)), sets)
    settings = "balanced" if problem.is_skewed else None, allocation, int(rng.integers(2**31))
    return NestedCV(table, problem.encoder, data, *settings), scorer, notes


def _rank(
    models: list[ModelSpec], scorer: Scorer, rounds: list[Array]
) -> tuple[list[tuple[ModelSpec, Array]], Interval]:
    """The models with their row scores, best first, and the gap between the families."""
    pairs = list(zip(models, np.stack(rounds, axis=1), strict=True))
    ranked = sorted(pairs, key=lambda pair: -pair[1].mean().round(12))
    sides = ([s for spec, s in pairs if spec.family == side] for side in (QUANTUM, CLASSICAL))
    return ranked, scorer.gap(*sides)


@collecting()
def _device_trial(
    backend: Backend, spec: ModelSpec, cv: NestedCV, scorer: Scorer, rng: np.random.Generator
) -> dict[str, Any]:
    """Tune on the simulator, then train and test only the chosen model on the backend."""
    folds = ((cv.prepare(rows), test) for rows, test in cv.data.folds(rng, OUTER_FOLDS))
    fold, test = next((fold, test) for fold, test in folds if varies(fold.train))
    tuned = cv.fit(spec, fold.train)
    train = fold.train.take(fold.train.subsample(_DEVICE_ROWS[0], rng))
    test = test[cv.data.take(test).subsample(_DEVICE_ROWS[1], rng)]
    X, y, X_test, scorer = train.X, train.labels, fold.X[test], replace(scorer, y=cv.data.y[test])
    measured, exact = with_backend(backend, tuned), with_backend(Simulator(), tuned).fit(X, y)
    with backend.session(lambda: measured.plan(X, y) + measured.kernel.plan(X_test, X)):
        predicted = measured.fit(X, y).predict(X_test)
    return {
        "backend": describe_backend(backend),
        "n_train": len(train),
        "n_test": len(test),
        "score": float(scorer.row_scores(predicted).mean()),
        "exact_score": float(scorer.row_scores(exact.predict(X_test)).mean()),
    }
