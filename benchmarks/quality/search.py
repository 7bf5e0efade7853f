"""What training a kernel and searching for one gain, on rows that neither saw."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from qkern import CovariantFeatureMap, FidelityKernel, QuantumSVC, TrainedKernel, search_kernel
from tests import published

OBJECTIVES = ("likelihood", "alignment", "svm")
EDGES = [(0, 2), (3, 4), (2, 5), (1, 4), (2, 3), (4, 6)]
RULES = {
    "a plane": lambda a, b, c: a + b - c > 0,
    "a ball": lambda a, b, c: a * a + b * b + c * c < 2.37,
    "a wave": lambda a, b, c: np.sin(2 * a) + b * c > 0,
}


def three_among_twenty(rule, seed):
    if rule not in RULES:
        return make_classification(700, 20, n_informative=3, n_redundant=0, random_state=seed)
    X = np.random.default_rng(seed).normal(size=(700, 20))
    return X, RULES[rule](*X.T[:3])


def show_training(name, tables, n_train, kernel):
    """With no kernel, the model is `QuantumSVC()`, which learns weights of its own."""
    kernels = [kernel, *(TrainedKernel(kernel, objective=o) for o in OBJECTIVES)]
    scores = []
    for seed, (X, y) in enumerate(tables):
        X, test, y, answers = train_test_split(X, y, train_size=n_train, random_state=seed)
        scores.append([QuantumSVC(k).fit(X, y).score(test, answers) for k in kernels])
    print(f"| {name} | {' | '.join(f'{s:.3f}' for s in np.mean(scores, axis=0))} |", flush=True)


def training_table():
    print(f"| mean of 5 seeds | no `TrainedKernel` | {' | '.join(OBJECTIVES)} |")
    print("|---|---|---|---|---|")
    covariant = 5 * [published.labelled("covariant/dataset_graph7.csv")]
    kernel = FidelityKernel(CovariantFeatureMap(EDGES, theta=0.1))
    show_training("covariant data, from θ = 0.1", covariant, 64, kernel)
    for rule in (*RULES, "clusters"):
        tables = [three_among_twenty(rule, seed) for seed in range(5)]
        show_training(f"{rule} in 3 of 20 columns", tables, 200, None)


def search_table():
    print("| tasks of Bowles et al. | `search_kernel` | `QuantumSVC()` |\n|---|---|---|")
    scores = {}
    for task in published.bowles_tasks():
        X, y, *test = published.bowles(task)
        models = search_kernel(X, y).model, QuantumSVC()
        scores[task] = [model.fit(X, y).score(*test) for model in models]
    for family in ("linearly_separable", "hidden_manifold", "two_curves", "hyperplanes", ""):
        chosen = [pair for task, pair in scores.items() if task.startswith(family)]
        searched, default = np.mean(chosen, axis=0)
        print(f"| {family or 'all'} ({len(chosen)}) | {searched:.3f} | {default:.3f} |")


def main():
    training_table()
    print()
    search_table()


if __name__ == "__main__":
    main()
