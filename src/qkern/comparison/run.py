"""`compare`: from a table to a verdict."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from qkern._utils.remarks import collecting, ignoring_warnings
from qkern._utils.wording import counted, quoted
from qkern.comparison.budget import allocate, check_budget
from qkern.comparison.cost import KernelCost, device_answer
from qkern.comparison.given import given_models
from qkern.comparison.models import FLOOR, MATRIX, ModelSpec, Settings, built_in
from qkern.comparison.nested_cv import NestedCV
from qkern.comparison.ranking import KEYS, TWIN, Ranking
from qkern.comparison.result import BestModel, Comparison
from qkern.comparison.rows import Rows
from qkern.comparison.splits import Splits
from qkern.evaluation.inputs import problem_of
from qkern.evaluation.metrics import ACCURACY, PROBABILITIES, Metric, implied_task, metric_for
from qkern.evaluation.scoring import MARGIN, QUANTUM, Rule
from qkern.kernels.base import QuantumKernel
from qkern.learning.data import TrainingData
from qkern.learning.splitting import generator, linked_rows
from qkern.tables.inference.holding_out import names_column
from qkern.tables.model import TableModel
from qkern.tables.table import Table

_LIBRARIES = ("qkern", "numpy", "scipy", "scikit-learn", "numba", "pandas")


def compare(
    X: Any,
    y: Any,
    *,
    models: Mapping[str, Any] | None = None,
    families: Mapping[str, str] | None = None,
    scoring: Any = None,
    margin: float | None = None,
    cv: Any = None,
    test: Any = None,
    groups: Any = None,
    order: Any = None,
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
    budget : scales the work. More trains on more rows and columns.
    backend : the device to rehearse for, as in `rehearse`. Nothing is sent. None is a typical one.
    random_state : seeds the folds and samples. None is a fixed seed.
    """
    rows = rows_of(X, y, test, groups, order, task or implied_task(scoring), drop, keep)
    return compare_rows(rows, models, families, scoring, margin, cv, budget, backend, random_state)


def rows_of(
    X: Any,
    y: Any,
    test: Any = None,
    groups: Any = None,
    order: Any = None,
    task: str | None = None,
    drop: Sequence[str] = (),
    keep: Sequence[str] = (),
) -> Rows:
    rows = Rows.of_arrays(problem_of(X, y, groups, task, order=order, drop=drop, keep=keep), X, y)
    if test is None:
        return rows
    if not isinstance(test, tuple | list) or len(test) not in (2, 3):
        raise ValueError("test is (X, y) or (X, y, groups), of rows that are not among those of X.")
    table = Table.of(test[0])
    target = table.added_column("test target", test[1])
    if (own := test[2] if len(test) == 3 else None) is not None:
        is_named = names_column(own)
        own = table.column_or_level(own) if is_named else table.added_column("test group", own)
    return rows.tested_on(table, target, own, test[0])


def compare_rows(
    rows: Rows,
    models: Any = None,
    families: Any = None,
    scoring: Any = None,
    margin: float | None = None,
    cv: Any = None,
    budget: float = 1.0,
    backend: Any = None,
    random_state: Any = None,
    label: str = "Comparing",
) -> Comparison:
    """`label` is for the progress bar."""
    check_budget(budget)
    if margin is not None and not (isinstance(margin, Real) and 0 < margin < np.inf):
        raise ValueError(f"margin is a positive number, such as {MARGIN}; got {margin!r}.")
    problem, rng = rows.problem, generator(seed := _seed(random_state))
    allocation = allocate(problem.data, budget)
    most = allocation.n_tested if rows.test is None else allocation.n_rows
    _, data, notes = problem.sample(most, rng)
    # However long a chain of groups and copies is, an outer fold may not part it.
    sets = None if data.groups is None else linked_rows(data.X, data.groups, most=1)
    data = replace(data, groups=sets, positions=problem.rows[data.positions])
    metric = Metric.of(scoring or metric_for(data.classifies, problem.is_skewed), data)
    # Weights would spoil an accuracy and the probabilities, and spare other metrics a constant.
    balances = problem.is_skewed and (metric.is_by_class or metric.response != PROBABILITIES)
    class_weight = "balanced" if balances and metric.scoring != ACCURACY else None
    settings = Settings(metric, class_weight, int(rng.integers(2**31)), allocation)
    notes += metric.remarks()
    specs = built_in(settings, rows.prepared(allocation.n_columns))
    taken = [*KEYS, *(name + end for name, *_ in specs for end in ("", TWIN))]
    specs += given_models(models, families, settings, rows, taken)
    nested = NestedCV(Splits.of(rows, data, cv, allocation, rng), settings, label)
    rule = Rule(float(margin or MARGIN * metric.unit), metric.unit)
    device = device_answer(problem, backend, metric, settings.seed)
    with ignoring_warnings():  # a candidate that converges badly just loses
        ranking = Ranking(nested, specs)
        spare = allocation.spare_rounds * nested.splits.can_redraw
        if spare and rule.is_close_call(ranking.gap):
            ranking.add_rounds(spare, rng)
            notes.append(f"The call was close, so the folds were drawn {spare + 1} times.")
        curve = ranking.learning_curve(rng)
        used = data.take(data.subsample(allocation.n_rows, rng))
        model, winner, best = _refit(ranking, rows, used)
    gap, splits = ranking.gap.interval(), nested.splits
    n_tested = ranking.scorer.n_tested
    return Comparison(
        verdict=rule.verdict(gap),
        equivalent=rule.equivalent(gap),
        margin=rule.margin,
        unit=metric.unit,
        gap=gap,
        p_value=ranking.gap.p_value,
        rows_needed=rule.rows_needed(ranking.gap, len(data) if rows.test is None else n_tested),
        metric=metric.name,
        models=ranking.models(),
        entanglement=ranking.entanglement(),
        task=problem.task,
        n_rows=len(problem.y),
        n_rows_used=len(used),
        n_rows_tested=n_tested,
        n_folds=len(splits.folds) if cv is not None else len(splits.rounds[0]),
        has_test_set=rows.test is not None,
        kernel=KernelCost.of(best.model, best.X, used.y),
        notes=[
            *map(str, problem.notes),
            *(rows.test.notes if rows.test else ()),
            *map(str, notes),
            *ranking.notes,
        ],
        folds=_on_folds(rows, cv, splits) + _on_ranks(ranking),
        leaks=[*map(str, problem.leaks), *_flattering(rows, cv, splits)],
        cuts=allocation.cuts,
        device=device,
        seed=seed,
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        predictions=ranking.predictions(rows.classes),
        fold_scores=ranking.fold_scores(),
        learning_curve=curve,
        model=model,
        winner=winner,
        best=best,
    )


def _seed(random_state: Any) -> int:
    """A number that gives the same comparison again."""
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31))


def _refit(ranking: Ranking, rows: Rows, data: TrainingData) -> tuple[Any, Any, BestModel]:
    """For raw rows, the best quantum model and the best of all; and the best with a kernel."""
    fitted: dict[str, tuple[Any, Any]] = {}

    def fit(spec: ModelSpec) -> tuple[Any, Any]:
        if spec.name not in fitted:
            with collecting():
                split = spec.inputs.split(data, np.arange(1))
                fitted[spec.name] = rows.relabelled(ranking.nested.fit(spec, split.train)), split
        return fitted[spec.name]

    def for_raw_rows(spec: ModelSpec) -> TableModel:
        return spec.inputs.for_raw_rows(*fit(spec))

    usable = [s for s in ranking.ranked() if s.kind not in (FLOOR, MATRIX)]
    quantum = [spec for spec in usable if spec.family == QUANTUM]
    name, model, split = next(
        (spec.name, *fit(spec))
        for spec in quantum
        if isinstance(getattr(fit(spec)[0], "kernel_", None), QuantumKernel)
    )
    y = data.y if rows.classes is None else rows.classes[data.y]
    best = BestModel(model, split.encoder.get_feature_names_out(), split.train.X, y, name)
    return for_raw_rows(quantum[0]), for_raw_rows(usable[0]), best


def _on_folds(rows: Rows, cv: Any, splits: Splits) -> list[str]:
    """How rows were held out, and why."""
    problem, data = rows.problem, splits.train
    if rows.test is not None:
        return [
            f"Each model was fitted once, and scored on the {counted(len(splits.test), 'row')} of "
            "the test set. The intervals are for those fitted models, and not for a new fit."
        ]
    sets = data.clusters().max() + 1
    if cv is None or isinstance(cv, Integral):
        what = "Duplicate rows" if data.groups is None else "Groups and duplicate rows"
        on_sets = f"{what} stay on one side of each split: {sets:,} sets in all."
        return [*problem.on_folds, *[on_sets] * bool(data.order is None and sets < len(data))]
    name = f" of {quoted(type(cv).__name__)}" * hasattr(cv, "split")
    return [f"The {counted(len(splits.folds), 'fold')}{name} were given."]


def _on_ranks(ranking: Ranking) -> list[str]:
    splits = ranking.nested.splits
    if splits.is_random or len(splits.folds) == 1 or not ranking.nested.settings.metric.ranks:
        return []
    if ranking.scorer.metric.folds is None:
        return ["Too few folds hold every class, so the rows of all are ranked together."]
    return ["Rows are ranked within each fold, and the score is a weighted mean of the folds'."]


def _flattering(rows: Rows, cv: Any, splits: Splits) -> list[str]:
    """What the user's own folds or test set allow that qkern's would not."""
    if rows.test is not None:
        return rows.test.leaks
    if cv is None or isinstance(cv, Integral) or not (leak := splits.leak):
        return []
    return [
        f"The folds that were given {leak}, so the scores may be flattered. Leave out cv to see."
    ]
