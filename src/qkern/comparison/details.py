"""The tables of a comparison's result, which show how its verdict came about."""

import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from qkern._utils.rows import Array
from qkern.comparison.contestants import ABLATION_SUFFIX, FLOOR
from qkern.comparison.ranking import Ranking
from qkern.comparison.verdict import CLASSICAL, QUANTUM, Gap
from qkern.evaluation.cross_validate import cross_validate
from qkern.evaluation.metrics import DECIDE, PREDICT, Metric
from qkern.evaluation.splits import mean_training_rows

KEY_COLUMNS = ("row", "round", "fold")
"""The columns of the tables that are no models, whose names a model therefore cannot have."""
_CURVE_SHARES = (1 / 4, 1 / 2)
"""The parts of the training rows at which the learning curve has points, besides all of them."""
_FEWEST_CURVE_ROWS = 8
"""What a fold of the smallest table that can be compared trains on."""


def model_scores(ranking: Ranking) -> list[Bunch]:
    """Each contestant's score and 95% interval, with the best first."""
    models = []
    for contestant in ranking.ranked():
        score = ranking.scores[contestant.name]
        interval = score.baseline_interval() if contestant.kind == FLOOR else score.interval()
        models.append(
            Bunch(
                name=contestant.name,
                family=contestant.family,
                score=interval.value,
                low=interval.low,
                high=interval.high,
                about=contestant.about,
                kind=contestant.kind,
            )
        )
    return models


def entanglement_gain(ranking: Ranking) -> dict[str, Any] | None:
    """What the best quantum model that has an ablation gains on it."""
    for contestant in ranking.ranked(QUANTUM):
        name, ablation = contestant.name, contestant.name + ABLATION_SUFFIX
        if ablation in ranking.scores:
            gain = Gap.between([ranking.scores[name]], [ranking.scores[ablation]]).interval()
            return {"model": name, "twin": ablation} | gain._asdict()
    return None


def predictions(ranking: Ranking, labels: Array | None) -> pd.DataFrame:
    """Each contestant's held-out outputs, by the user's row numbers. `labels` are the classes."""
    scorer = ranking.scorer
    columns = {"row": scorer.metric.data.positions, "round": scorer.rounds, "fold": scorer.folds}
    for contestant in ranking.ranked():
        outputs = ranking.scores[contestant.name].outputs
        columns |= _output_columns(contestant.name, outputs, ranking.metric, labels)
    return pd.DataFrame(columns).sort_values(["round", "row"], ignore_index=True)


def fold_scores(ranking: Ranking) -> pd.DataFrame:
    """Each contestant's score in each fold."""
    scorer = ranking.scorer
    first_rows = [rows[0] for rows in scorer.rows_by_fold]
    columns = {"round": scorer.rounds[first_rows], "fold": scorer.folds[first_rows]}
    for contestant in ranking.ranked():
        columns[contestant.name] = ranking.scores[contestant.name].by_fold
    return pd.DataFrame(columns)


def learning_curve(ranking: Ranking, rng: np.random.Generator) -> pd.DataFrame:
    """The score of each side's leader, tuned afresh on parts of the first round's training rows."""
    leaders = [ranking.ranked(side)[0] for side in (QUANTUM, CLASSICAL)]
    first_round = [split for split in ranking.splits if split.round == 0]
    scores_by_size = []
    for share in _CURVE_SHARES:
        splits = [
            split.sampled(math.ceil(share * len(split.train_rows)), rng) for split in first_round
        ]
        if mean_training_rows(splits) < _FEWEST_CURVE_ROWS:
            continue
        try:
            scores = cross_validate(leaders, splits, ranking.metric, ranking.label)
        except ValueError:  # a model may need more rows
            continue
        scores_by_size.append((mean_training_rows(splits), scores))
    on_all_rows = [ranking.scores[leader.name] for leader in leaders]
    scores_by_size.append((mean_training_rows(first_round), on_all_rows))
    points = [
        (leader.name, round(n_train), *score.interval())
        for n_train, scores in scores_by_size
        for leader, score in zip(leaders, scores, strict=True)
    ]
    curve = pd.DataFrame(points, columns=["model", "n_train", "score", "low", "high"])
    return curve.dropna(ignore_index=True)


def _output_columns(
    name: str, outputs: Array, metric: Metric, labels: Array | None
) -> dict[str, Array]:
    """A model's outputs as scikit-learn's metric functions take them."""
    if labels is None:
        return {name: outputs}
    if metric.response == PREDICT:
        return {name: labels[outputs]}
    if outputs.ndim == 2:
        by_class = {f"{name}: {label}": own for label, own in zip(labels, outputs.T, strict=True)}
        return {name: labels[outputs.argmax(axis=1)]} | by_class
    if metric.positive == 1:
        return {name: outputs}
    # The outputs are for the later class, and the metric looks for the earlier one.
    are_probabilities = metric.response != DECIDE or ((outputs >= 0) & (outputs <= 1)).all()
    return {name: 1 - outputs if are_probabilities else -outputs}
