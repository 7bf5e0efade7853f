"""`compare`: from a table to a verdict."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch
from threadpoolctl import ThreadpoolController

from qkern._utils.progress import progress
from qkern._utils.rows import Array
from qkern._utils.threads import parallel_map
from qkern.backends.base import Backend
from qkern.selection import splitting as selection
from qkern.study.compare import scoring
from qkern.study.compare.cost import KernelCost
from qkern.study.compare.folds import OUTER_FOLDS, Arena
from qkern.study.compare.lineup import Entrant, draw_up
from qkern.study.compare.result import Comparison, Exhibit
from qkern.study.compare.scoring import CLASSICAL, QUANTUM, Interval, Scorer
from qkern.study.compare.splitting import join_duplicates, strata_of
from qkern.study.deployment import describe_backend, with_backend
from qkern.tables.preparing.problem import Problem, define_problem
from qkern.tables.table import Column, Table, unique_names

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
    drop, keep : columns to leave out, and to use although they look like ids.
    budget : scales the work. More takes more rows and columns; under 1 leaves out slower models.
    backend : if given, the best quantum model is also tried there, on one small split.
    random_state : seeds the folds and samples. None is a fixed seed.
    """
    table = Table.of(X)
    extras = {"target": y} if groups is None else {"target": y, "group": groups}
    names = unique_names([*table.names, *extras])[len(table.columns) :]
    added = [
        _column(name, part, len(table)) for name, part in zip(names, extras.values(), strict=True)
    ]
    problem = define_problem(
        replace(table, columns=table.columns + added),
        names[0],
        task=task,
        drop=[table.column(key).name for key in ([drop] if isinstance(drop, str) else drop)],
        keep=[table.column(key).name for key in ([keep] if isinstance(keep, str) else keep)],
        group=None if groups is None else names[1],
    )
    return compare_problem(problem, budget=budget, backend=backend, random_state=random_state)


def _column(name: str, values: Any, n_rows: int) -> Column:
    if np.shape(values) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"X has {n_rows:,} rows, so the {name} needs as many values; "
            f"got shape {np.shape(values)}."
        )
    return Column.of_series(name, pd.DataFrame(values).iloc[:, 0])


def compare_problem(
    problem: Problem,
    *,
    budget: float = 1.0,
    backend: Backend | None = None,
    random_state: Any = None,
) -> Comparison:
    if not (isinstance(budget, Real) and 0 < budget < np.inf):
        raise ValueError(f"budget is a positive number, where 1 is the default; got {budget!r}.")
    rng = selection.generator(random_state)
    arena, labels, notes = _arena(problem, budget, backend is not None, rng)
    metric = scoring.BALANCED_ACCURACY if arena.balanced else scoring.ACCURACY
    n_folds = min(OUTER_FOLDS, int(arena.groups.max()) + 1)
    scorer = Scorer(metric if arena.classifies else scoring.R2, arena.y, n_folds, arena.groups)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a candidate that converges badly just loses
        rounds = [_play_round(arena, scorer, rng)]
        ranked, gap = _standings(arena, scorer, rounds)
        if scoring.is_close_call(gap):
            rounds += [_play_round(arena, scorer, rng) for _ in range(arena.lineup.spare_rounds)]
            ranked, gap = _standings(arena, scorer, rounds)
        best = next(entrant for entrant, _ in ranked if entrant.family == QUANTUM)
        whole = arena.fold(np.zeros(len(arena.y), bool))
        model = whole.fit(best)
    if len(rounds) > 1:
        notes.append(f"The call was close, so the folds were drawn {len(rounds)} times.")
    models = []
    for (name, family, about, _), credit in ranked:
        score, low, high = scorer.interval(credit)
        models.append(Bunch(name=name, family=family, score=score, low=low, high=high, about=about))
    return Comparison(
        verdict=scoring.verdict(gap),
        metric=scorer.metric,
        n_rows=len(problem.y),
        models=models,
        task=problem.task,
        n_rows_used=len(arena.y),
        n_folds=n_folds,
        gap=gap,
        kernel=KernelCost.of(model, whole.rows.X),
        notes=notes,
        cuts=arena.lineup.cuts,
        best=Exhibit(
            model, whole.encoder.get_feature_names_out()[whole.columns], whole.rows.X, labels
        ),
        device=backend and _device_trial(backend, best, arena, scorer, rng),
    )


def _arena(
    problem: Problem, budget: float, for_device: bool, rng: np.random.Generator
) -> tuple[Arena, Array, list[str]]:
    """The rows that the budget allows, their targets as given, and notes on them."""
    # This encoder only sizes the job and finds duplicates. Each fold fits its own.
    overview = clone(problem.encoder).fit(problem.table)
    X = overview.transform(problem.table)
    y = pd.factorize(problem.y, sort=True)[0] if problem.classifies else problem.y
    n_classes = int(y.max()) + 1 if problem.classifies else 0
    grouped = problem.groups is not None
    lineup = draw_up(len(X), X.shape[1], n_classes, budget, grouped=grouped, for_device=for_device)
    used = selection.subsample(strata_of(y, problem.classifies), lineup.n_rows, rng)
    table = problem.table.take(used)
    if len(used) < len(X):  # the notes are about the rows that take part
        X = overview.fit_transform(table)
    groups = join_duplicates(X, None if problem.groups is None else problem.groups[used])
    n_groups = groups.max() + 1
    if len(used) < _FEWEST_ROWS or n_groups < _FEWEST_GROUPS:
        raise ValueError(
            f"A comparison needs at least {_FEWEST_ROWS} rows, in {_FEWEST_GROUPS} sets that share "
            f"neither values nor a group; this table has {len(used):,} in {n_groups:,}."
        )
    notes = problem.notes + overview.describe(table)
    if n_groups < len(used):
        what = "Groups and duplicate rows" if grouped else "Duplicate rows"
        notes.append(f"{what} stay on one side of each split: {n_groups:,} sets in all.")
    balanced = problem.classifies and scoring.is_skewed(y)
    parts = (table, problem.encoder, y[used], groups, problem.classifies)
    return Arena(*parts, balanced, lineup, int(rng.integers(2**31))), problem.y[used], notes


def _standings(
    arena: Arena, scorer: Scorer, rounds: list[Array]
) -> tuple[list[tuple[Entrant, Array]], Interval]:
    """The entrants with their credits, best first, and the gap between the families."""
    pairs = list(zip(arena.lineup.entrants, np.stack(rounds, axis=1), strict=True))
    ranked = sorted(pairs, key=lambda pair: -pair[1].mean().round(12))
    sides = ([c for entrant, c in pairs if entrant.family == side] for side in (QUANTUM, CLASSICAL))
    return ranked, scorer.gap(*sides)


def _play_round(arena: Arena, scorer: Scorer, rng: np.random.Generator) -> Array:
    """Each entrant's credit for each row, from the fold that holds the row out."""
    entrants, fold_of_row = arena.lineup.entrants, arena.draw_folds(rng)
    folds = [arena.fold(fold_of_row == k) for k in range(fold_of_row.max() + 1)]
    predictions = np.empty((len(entrants), len(arena.y)), arena.y.dtype)
    openmp = ThreadpoolController().select(user_api="openmp")

    def run(task: tuple[int, int]) -> None:
        index, k = task
        with openmp.limit(limits=1):  # the tasks already fill the cores
            model = folds[k].fit(entrants[index])
            predictions[index, fold_of_row == k] = model.predict(folds[k].X_test)
        advance()

    tasks = [(index, k) for k in range(len(folds)) for index in range(len(entrants))]
    with progress("Comparing", len(tasks)) as advance:
        parallel_map(run, tasks)
    return scorer.credits(predictions)


def _device_trial(
    backend: Backend, entrant: Entrant, arena: Arena, scorer: Scorer, rng: np.random.Generator
) -> dict[str, Any]:
    """Tune on the simulator, then train and test only the chosen model on the backend."""
    held_out = arena.draw_folds(rng) == 0
    fold = arena.fold(held_out)
    tuned = fold.fit(entrant)
    y_test = arena.y[held_out]
    train = selection.subsample(fold.rows.strata, _DEVICE_ROWS[0], rng)
    test = selection.subsample(strata_of(y_test, arena.classifies), _DEVICE_ROWS[1], rng)
    X, y, X_test = fold.rows.X[train], fold.rows.y[train], fold.X_test[test]
    credits = replace(scorer, y=y_test[test]).credits
    measured, exact = with_backend(backend, tuned), clone(tuned).fit(X, y)
    with backend.session(lambda: measured.plan(X, y) + measured.kernel.plan(X_test, X)):
        predicted = measured.fit(X, y).predict(X_test)
    return {
        "backend": describe_backend(backend),
        "n_train": len(train),
        "n_test": len(test),
        "score": float(credits(predicted).mean()),
        "exact_score": float(credits(exact.predict(X_test)).mean()),
    }
