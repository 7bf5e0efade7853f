"""The accuracy of the variational classifier: on Havlíček's points, and with no arguments."""

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score

from qkern import VariationalClassifier
from qkern.papers.havlicek.experiments import DEPTHS, variational_model
from tests import published


def havlicek_table():
    print("| Havlíček's set I | " + " | ".join(f"depth {depth}" for depth in DEPTHS) + " |")
    print("|---" * (1 + len(DEPTHS)) + "|")
    points = [published.havlicek(depth) for depth in DEPTHS]
    for condition, n_seeds in (("exact", 1), ("noisy", 9), ("mitigated", 9)):
        scores = [
            np.median(
                [
                    variational_model(X, y, depth, condition, seed).score(*test)
                    for seed in range(n_seeds)
                ]
            )
            for depth, (X, y, *test) in zip(DEPTHS, points, strict=True)
        ]
        name = condition if n_seeds == 1 else f"{condition}, median of {n_seeds} seeds"
        print(f"| {name} | {' | '.join(f'{score:.4f}' for score in scores)} |", flush=True)


def default_table():
    print("| `VariationalClassifier()` | accuracy |\n|---|---|")
    held_out = {
        "Havlíček's set I": [published.havlicek(depth) for depth in DEPTHS],
        "21 tasks of Bowles et al.": map(published.bowles, published.bowles_tasks()),
    }
    for name, tasks in held_out.items():
        scores = [VariationalClassifier().fit(X, y).score(*test) for X, y, *test in tasks]
        print(f"| {name} | {np.mean(scores):.3f} |", flush=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name in published.SEVEN_TABLES:
        scores = cross_val_score(VariationalClassifier(), *published.table(name), cv=folds)
        print(f"| {name}, 5 folds | {scores.mean():.3f} |", flush=True)


def main():
    havlicek_table()
    print()
    default_table()


if __name__ == "__main__":
    main()
