"""`compare`: from a table to a verdict."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from qkern._utils.rows import Array
from qkern.selection.splitting import generator, linked_rows
from qkern.study import scoring
from qkern.study.compare.budget import ModelSpec, allocate
from qkern.study.compare.cost import KernelCost, device_answer
from qkern.study.compare.nested_cv import OUTER_FOLDS, NestedCV
from qkern.study.compare.result import BestModel, Comparison
from qkern.study.inputs import problem_of
from qkern.study.scoring import CLASSICAL, QUANTUM, Interval, Scorer
from qkern.tables.preparing.problem import Problem

_FEWEST_ROWS, _FEWEST_GROUPS = 10, 4


def compare(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    budget: float = 1.0,
    backend: Any = None,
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
    backend : the device to rehearse for, as in `rehearse`. Nothing is sent. None is a typical one.
    random_state : seeds the folds and samples. None is a fixed seed.
    """
    problem = problem_of(X, y, groups, task, drop=drop, keep=keep)
    return compare_problem(problem, budget=budget, backend=backend, random_state=random_state)


def compare_problem(
    problem: Problem,
    *,
    budget: float = 1.0,
    backend: Any = None,
    random_state: Any = None,
) -> Comparison:
    if not (isinstance(budget, Real) and 0 < budget < np.inf):
        raise ValueError(f"budget is a positive number, where 1 is the default; got {budget!r}.")
    rng = generator(random_state)
    cv, scorer, notes = _set_up(problem, budget, rng)
    device = device_answer(problem, backend, scorer.metric, cv.seed)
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
        device=device,
    )


def _set_up(
    problem: Problem, budget: float, rng: np.random.Generator
) -> tuple[NestedCV, Scorer, list[str]]:
    """For the rows that the budget allows, with notes on them."""
    data = problem.data
    allocation = allocate(len(data), data.X.shape[1], data.n_classes, budget)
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
