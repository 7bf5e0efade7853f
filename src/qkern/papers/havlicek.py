"""Both experiments of Havlíček et al., Nature 567, 209 (2019), exact and under their noise."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import SVC

from qkern import plot
from qkern._utils.files import atomic_write
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern.backends.noise import Noise
from qkern.backends.simulator import Simulator
from qkern.datasets import make_havlicek
from qkern.feature_maps.pauli import ZZFeatureMap
from qkern.kernels.fidelity import FidelityKernel
from qkern.models.svm import QuantumSVC
from qkern.models.variational.classifier import VariationalClassifier

PUBLISHED_KERNEL = (100.0, 100.0, 94.75)
"""Success in percent on the device, for the paper's three data sets."""
PUBLISHED_VARIATIONAL = (86.9, 95.7, 99.25, 98.7, 99.6)
"""The same at depths 0 to 4, as the mean over those sets."""
DEPTHS = range(len(PUBLISHED_VARIATIONAL))
DEVICE_NOISE = Noise(1e-3, two_qubit=0.0373, readout=0.05)
CONDITIONS = ("exact", "noisy", "mitigated")
_PUBLISHED = "published (device)"


class DataSet(NamedTuple):
    X: Array
    X_test: Array
    y: Array
    y_test: Array

    def success(self, model: Any) -> float:
        return 100 * model.score(self.X_test, self.y_test)


def data_set(seed: int, n_test: int) -> DataSet:
    X, y = make_havlicek(40 + n_test, random_state=seed)
    return DataSet(*train_test_split(X, y, train_size=40, stratify=y, random_state=seed))


def backend(condition: str, shots: int, seed: int) -> Simulator:
    """Mitigation is the paper's: readout inversion, and first-order zero-noise extrapolation."""
    if condition == "exact":
        return Simulator()
    return Simulator(
        shots=shots,
        noise=DEVICE_NOISE,
        mitigation=("readout", "zne") if condition == "mitigated" else (),
        zne_scales=(1, 3),
        random_state=seed,
    )


def kernel_model(X: Array, y: Array, condition: str, seed: int) -> QuantumSVC:
    kernel = FidelityKernel(ZZFeatureMap(), backend=backend(condition, 50_000, seed))
    return QuantumSVC(kernel, C=1.0).fit(X, y)


def variational_model(
    X: Array, y: Array, depth: int, condition: str, seed: int
) -> VariationalClassifier:
    """Exact with the library's defaults, or else by the paper's protocol."""
    model = VariationalClassifier(ZZFeatureMap(), depth=depth, random_state=seed)
    if condition != "exact":
        model.set_params(optimizer="spsa", loss="sigmoid", max_iter=250, tol=0, n_restarts=1)
    model.set_params(backend=backend(condition, 2000, seed)).fit(X, y)
    return model.set_params(backend=backend(condition, 20_000, seed))


def reproduce(out: Path, quick: bool = False) -> str:
    """Run the experiments, write their figures into the folder `out`, and return Markdown tables.

    The paper's points are not shipped, so each data set is drawn anew by its recipe. `quick` uses
    one set in place of three, and fewer test rows.
    """
    out = Path(out)
    out.mkdir(parents=True, exist_ok=True)
    n_test = 100 if quick else 400
    sets = [data_set(seed, n_test) for seed in range(1 if quick else 3)]
    kernel = {
        condition: [kernel_model(s.X, s.y, condition, seed) for seed, s in enumerate(sets)]
        for condition in CONDITIONS
    }
    variational = {
        (condition, depth): [
            variational_model(s.X, s.y, depth, condition, seed) for seed, s in enumerate(sets)
        ]
        for condition, depth in track([(c, d) for c in CONDITIONS for d in DEPTHS], "Training")
    }
    by_set = {c: list(map(DataSet.success, sets, kernel[c])) for c in CONDITIONS}
    by_depth = {
        c: np.array([list(map(DataSet.success, sets, variational[c, d])) for d in DEPTHS])
        for c in CONDITIONS
    }
    rbf = GridSearchCV(SVC(), {"C": [1, 10, 100], "gamma": [0.1, 1, 10]}, cv=4)
    by_set["classical RBF SVC"] = [s.success(rbf.fit(s.X, s.y)) for s in sets]
    first = sets[0].X[np.argsort(sets[0].y, kind="stable")]
    grams = {c: kernel[c][0].kernel_(first) for c in CONDITIONS}

    regions = {f"kernel, {c}": kernel[c][0] for c in CONDITIONS}
    regions |= {f"variational, depth 4, {c}": variational[c, 4][0] for c in CONDITIONS}
    figures = {
        "success-by-depth.png": _success_figure(by_depth),
        "cost-curves.png": _cost_figure(variational),
        "kernel-matrices.png": _kernel_figure(grams, np.sort(sets[0].y)),
        "decision-regions.png": _regions_figure(regions, sets[0], 60 if quick else 150),
    }
    for name, figure in figures.items():
        with atomic_write(out / name) as file:
            figure.savefig(file, format="png", dpi=130)

    errors = [np.sqrt(np.mean((grams[c] - grams["exact"]) ** 2)) for c in CONDITIONS[1:]]
    sections = [
        "# Havlíček et al. (2019)",
        f"Each of our data sets is drawn anew by the paper's recipe, with 40 training rows and "
        f"{n_test} test rows. So compare the levels, not set with set. Noise is depolarising, "
        f"{DEVICE_NOISE.one_qubit} on one qubit and {DEVICE_NOISE.two_qubit} on two, with "
        f"readout errors of {DEVICE_NOISE.readout}. Mitigation inverts the readout errors and "
        "extrapolates to zero noise, to first order.",
        "## Kernel method: test success in percent",
        _table(["set I", "set II", "set III"], {_PUBLISHED: PUBLISHED_KERNEL} | by_set),
        f"At 50,000 shots an entry, the RMS error of set I's matrix is {errors[0]:.3f}, and "
        f"{errors[1]:.3f} once mitigated.",
        "## Variational classifier: test success in percent, mean over the sets",
        _table(
            [f"depth {depth}" for depth in DEPTHS],
            {_PUBLISHED: PUBLISHED_VARIATIONAL} | {c: by_depth[c].mean(axis=1) for c in CONDITIONS},
        ),
        "Under noise: the paper's cost, 250 SPSA steps at 2,000 shots, and 20,000 shots to "
        "classify. Exact: the logistic loss, L-BFGS, and the best of three starts. Depth 0 cannot "
        "entangle, so its success hangs on the random unitary behind each set's labels.",
        "Figures: " + ", ".join(str(out / name) for name in figures),
    ]
    return "\n\n".join(sections)


def _table(columns: list[str], rows: dict[str, Any]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [line(["", *columns]), line(["---"] + ["---:"] * len(columns))]
    for name, values in rows.items():
        blanks = [""] * (len(columns) - len(values))
        lines.append(line([name, *(f"{value:.2f}" for value in values), *blanks]))
    return "\n".join(lines)


def _success_figure(by_depth: dict[str, Array]) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    ax = figure.subplots()
    for index, (condition, success) in enumerate(by_depth.items()):
        places, color = np.array(DEPTHS) + 0.06 * (index - 1), plot.COLORS[index]
        ax.plot(places, success.mean(axis=1), "o-", color=color, label=condition)
        ax.plot(places, success, ".", color=color, alpha=0.4)
    ax.plot(DEPTHS, PUBLISHED_VARIATIONAL, "kx--", label=_PUBLISHED)
    ax.set(xlabel="depth", ylabel="test success (%)", xticks=DEPTHS)
    ax.set_title("Variational classifier: each set, and their mean")
    ax.legend()
    return figure


def _cost_figure(variational: dict[tuple[str, int], list[VariationalClassifier]]) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    for ax, depth in zip(figure.subplots(1, 2, sharey=True), (0, 4), strict=True):
        ax.set_prop_cycle(color=plot.COLORS[1:])
        for condition in CONDITIONS[1:]:
            plot.training_curve(variational[condition, depth][0], label=condition, ax=ax)
        ax.set(title=f"Set I, depth {depth}", xlabel="SPSA step", ylabel="the paper's cost")
    return figure


def _kernel_figure(grams: dict[str, Array], labels: Array) -> Figure:
    figure = Figure((10, 6.2), layout="constrained")
    axes = figure.subplot_mosaic([list(grams), ["row"] * len(grams)], height_ratios=(3, 2))
    for (condition, K), color in zip(grams.items(), plot.COLORS, strict=False):
        plot.gram_matrix(K, labels, colorbar=condition == CONDITIONS[-1], ax=axes[condition])
        axes[condition].images[0].set_clim(0, 1)
        axes[condition].set_title(condition)
        axes["row"].plot(K[8], ".-", color=color, linewidth=0.8, label=condition)
    axes["row"].set(title="Row 8 of each matrix", xlabel="column", ylabel="kernel value")
    axes["row"].legend()
    return figure


def _regions_figure(models: dict[str, Any], data: DataSet, resolution: int) -> Figure:
    figure = Figure((11, 7.4), layout="constrained")
    square = ((0, 2 * np.pi), (0, 2 * np.pi))
    for ax, (title, model) in zip(figure.subplots(2, 3).flat, models.items(), strict=True):
        plot.decision_regions(model, data.X, data.y, resolution=resolution, limits=square, ax=ax)
        ax.set_title(title)
    return figure
