"""Draws docs/boundaries.png: a quantum and a classical model, on quantum and on ordinary data."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from qkern import QuantumSVC, datasets, plot

TRAINING_ROWS = 100
TABLES = {
    "Havlíček's data": datasets.make_havlicek(2100, random_state=0),
    "Two moons": make_moons(2100, noise=0.25, random_state=0),
}
MODELS = {
    "QuantumSVC()": QuantumSVC(),
    "tuned RBF SVC": GridSearchCV(
        SVC(), {"C": [0.3, 3, 30, 300], "gamma": 3.0 ** np.arange(-2, 3)}
    ),
}

figure = Figure(figsize=(11, 3.2), layout="constrained")
for panel, (name, (X, y)) in zip(figure.subfigures(1, 2), TABLES.items(), strict=True):
    panel.suptitle(name, fontweight="bold")
    (X, X_test), (y, y_test) = np.split(X, [TRAINING_ROWS]), np.split(y, [TRAINING_ROWS])
    for ax, (label, model) in zip(panel.subplots(1, 2), MODELS.items(), strict=True):
        plot.decision_regions(model.fit(X, y), X, y, resolution=300, ax=ax)
        ax.set(xticks=[], yticks=[], xlabel="", ylabel="")
        ax.set_title(f"{label}: {model.score(X_test, y_test):.0%} on new rows", fontsize=10)
        ax.get_legend().remove()
figure.savefig(Path(__file__).parent.parent / "docs" / "boundaries.png", dpi=110)
