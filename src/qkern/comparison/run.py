"""`compare`: from a table to a verdict."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from qkern._utils.remarks import ignoring_warnings
from qkern.comparison import details, notes
from qkern.comparison.baselines import built_in
from qkern.comparison.contestants import ABLATION_SUFFIX, Contestant, SharedSettings
from qkern.comparison.cost import KernelCost, device_answer
from qkern.comparison.ranking import Ranking
from qkern.comparison.refit import final_models
from qkern.comparison.result import Comparison, ComparisonRemarks
from qkern.comparison.splits import (
    choose_splits,
    fold_remarks,
    leaks_of_users_folds,
    redrawn_splits,
)
from qkern.comparison.test_set import comparison_test_set
from qkern.comparison.user_models import user_contestants
from qkern.comparison.verdict import MARGIN, Rule
from qkern.comparison.work_budget import allocate
from qkern.evaluation.arguments import study_problem
from qkern.evaluation.inputs import EncodedInputs
from qkern.evaluation.metric_names import default_scoring, implied_task
from qkern.evaluation.metrics import Metric
from qkern.learning.scoring import Scoring
from qkern.learning.splitting import generator
from qkern.tables.definition import role_column
from qkern.tables.encoder import TableEncoder, TableLike
from qkern.tables.model import TableModel
from qkern.tables.problem import Problem, RowRole
from qkern.tables.table import Table

_LIBRARIES = ("qkern", "numpy", "scipy", "scikit-learn", "numba", "pandas")
"""The packages whose versions a result records."""


def compare(
    X: TableLike,
    y: ArrayLike,
    *,
    models: Mapping[str, Any] | None = None,
    families: Mapping[str, str] | None = None,
    scoring: Scoring | None = None,
    margin: float | None = None,
    cv: Any = None,
    test: Sequence[Any] | None = None,
    groups: RowRole = None,
    order: RowRole = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
    numeric: Sequence[str] = (),
    categorical: Sequence[str] = (),
    budget: float = 1.0,
    backend: Any = None,
    random_state: Any = None,
) -> Comparison:
    """Does a quantum kernel help on these rows? Print the result, or read its `verdict`.

    Parameters
    ----------
    X : an array, or a DataFrame that may hold text and missing values.
    y : labels, or a continuous target. Rows where it is missing are left out.
    models : your own, by name: estimators, kernels, feature maps, or kernel matrices of X. Each
        joins the quantum side if it holds a circuit that entangles, or is a matrix.
    families : "quantum" or "classical" for some of those names, to overrule that.
    scoring : one of scikit-learn's scorers, or its name. None is accuracy, balanced if one class is
        twice as large as another, or R².
    margin : the two sides are equivalent if the gap is known to be smaller. None is 0.01 or, for
        an error in the target's units, a hundredth of that of always predicting the mean.
    cv : a number of folds, a scikit-learn splitter, or pairs of positions to train and to test.
    test : (X, y) or (X, y, groups), to score on in place of folds.
    groups : a column, a level of the index, or a value for each row. Rows that share one never
        straddle a split. None takes an id that repeats, and False none.
    order : likewise, dates or numbers that the folds then follow. True is the rows' own order,
        False is none, and None follows any that rows depend on.
    task : "classification" or "regression". By default, text or a few whole numbers are classes.
    drop, keep : columns to leave out, and to use although they look like ids: names, or positions
        from 1.
    numeric, categorical : likewise, columns to read as numbers, and as categories.
    budget : scales the work. More trains on more rows and columns.
    backend : the device to rehearse for, as in `rehearse`. Nothing is sent. None is a typical one.
    random_state : seeds the folds and samples. None is a fixed seed.
    """
    problem = read_arguments(
        X,
        y,
        scoring=scoring,
        task=task,
        groups=groups,
        order=order,
        drop=drop,
        keep=keep,
        numeric=numeric,
        categorical=categorical,
    )
    return compare_problem(
        problem,
        test=given_test_set(problem, test),
        models=models,
        families=families,
        scoring=scoring,
        margin=margin,
        cv=cv,
        budget=budget,
        backend=backend,
        random_state=random_state,
    )


def read_arguments(
    X: TableLike,
    y: ArrayLike,
    *,
    scoring: Scoring | None = None,
    task: str | None = None,
    groups: RowRole = None,
    order: RowRole = None,
    **roles: Any,
) -> Problem:
    """The problem for these arguments of `compare`. `roles` are those of a `TableEncoder`."""
    encoder = TableEncoder(by_name=True, **roles)
    task = task or implied_task(scoring)
    reader = TableModel(None, encoder=encoder, task=task, groups=groups, order=order)
    return study_problem(reader, X, y)


def given_test_set(problem: Problem, test: Sequence[Any] | None) -> Problem | None:
    """The test set for the argument `test` of `compare`."""
    if test is None:
        return None
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test is (X, y) or (X, y, groups), of rows that are not among those of X.")
    table = Table.of(test[0])
    target = table.added_column("test target", test[1])
    groups = role_column(table, test[2], "test group") if len(test) == 3 else None
    return replace(comparison_test_set(problem, table, target, groups), raw_X=test[0])


def compare_problem(
    problem: Problem,
    *,
    test: Problem | None = None,
    models: Mapping[str, Any] | None = None,
    families: Mapping[str, str] | None = None,
    scoring: Scoring | None = None,
    margin: float | None = None,
    cv: Any = None,
    budget: float = 1.0,
    backend: Any = None,
    random_state: Any = None,
    label: str = "Comparing",
) -> Comparison:
    """`compare`, on tables that have been read already. `label` is for the progress bar."""
    seed = _seed(random_state)
    rng = generator(seed)

    # The rows, the metric, the models and the splits.
    allocation = allocate(problem.data, budget)
    data, on_sample = problem.sample(
        allocation.n_tested if test is None else allocation.n_rows, rng
    )
    is_uneven = problem.data.has_uneven_classes
    metric = Metric.of(scoring or default_scoring(data.classifies, is_uneven), data)
    rule = _rule(margin, metric)
    settings = SharedSettings(
        metric=metric,
        class_weight=metric.class_weight(is_uneven),
        seed=int(rng.integers(2**31)),
        allocation=allocation,
    )
    contestants = _contestants(problem, test, models, families, settings)
    splits = choose_splits(problem, data, test, cv, allocation, rng)
    device = device_answer(problem, backend, metric, settings.seed)

    # The scores. A close call gets further rounds, where the folds can be drawn anew.
    with ignoring_warnings():  # a candidate that converges badly just loses
        ranking = Ranking(contestants, splits, metric, label)
        can_redraw = cv is None and test is None and data.order is None
        if can_redraw and allocation.spare_rounds and rule.is_close_call(ranking.gap()):
            ranking.add_splits(redrawn_splits(data, allocation, rng))
            on_sample.append(notes.FoldsRedrawn(1 + allocation.spare_rounds))
        curve = details.learning_curve(ranking, rng)
        used = data.take(data.subsample(allocation.n_rows, rng))
        final = final_models(ranking, problem, used)

    gap, n_tested = ranking.gap(), ranking.scorer.n_tested
    on_test_set, test_leaks = ([], []) if test is None else (test.remarks, test.leaks)
    return Comparison(
        verdict=rule.verdict(gap.interval()),
        equivalent=rule.equivalent(gap.interval()),
        margin=rule.margin,
        unit=metric.unit,
        gap=gap.interval(),
        p_value=gap.p_value,
        rows_needed=rule.rows_needed(gap, len(data) if test is None else n_tested),
        metric=metric.name,
        models=details.model_scores(ranking),
        entanglement=details.entanglement_gain(ranking),
        task=problem.task,
        n_rows=len(problem.y),
        n_rows_used=len(used),
        n_rows_tested=n_tested,
        n_folds=len(splits),
        has_test_set=test is not None,
        kernel=KernelCost.of(final.with_kernel.model, final.with_kernel.X, used.y),
        remarks=ComparisonRemarks(
            notes=[*problem.remarks, *on_test_set, *metric.remarks(), *on_sample, *ranking.remarks],
            folds=fold_remarks(problem, splits, cv, ranking.scorer),
            leaks=[*problem.leaks, *test_leaks, *leaks_of_users_folds(splits, cv)],
            cuts=allocation.cuts,
        ),
        device=device,
        seed=seed,
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        predictions=details.predictions(ranking, problem.labels),
        fold_scores=details.fold_scores(ranking),
        learning_curve=curve,
        model=final.quantum,
        winner=final.winner,
        best=final.with_kernel,
    )


def _seed(random_state: Any) -> int:
    """A number that gives the same comparison again."""
    if random_state is None:
        return 0
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _rule(margin: float | None, metric: Metric) -> Rule:
    """The rule for the user's margin, or for the default one in the metric's unit."""
    if margin is None:
        return Rule(MARGIN * metric.unit, metric.unit)
    if not (isinstance(margin, Real) and 0 < margin < np.inf):
        raise ValueError(f"margin is a positive number, such as {MARGIN}; got {margin!r}.")
    return Rule(float(margin), metric.unit)


def _contestants(
    problem: Problem,
    test: Problem | None,
    models: Mapping[str, Any] | None,
    families: Mapping[str, str] | None,
    settings: SharedSettings,
) -> list[Contestant]:
    """qkern's own models, and then the user's."""
    test_table = (test or problem).table
    inputs = EncodedInputs(
        problem.table, test_table, problem.encoder, settings.allocation.n_columns
    )
    own = built_in(settings, inputs)
    names = [each.name for each in own]
    taken_names = [*details.KEY_COLUMNS, *names, *(name + ABLATION_SUFFIX for name in names)]
    return own + user_contestants(
        models, families, problem=problem, test=test, settings=settings, taken_names=taken_names
    )
