"""Table I, ours beside the paper's."""

from time import perf_counter
from typing import NamedTuple

from qkern import QuantumRBFClassifier, RBFNetworkClassifier
from qkern._utils.progress import track
from qkern._utils.rows import Array
from qkern.papers.output import markdown_table
from qkern.papers.shao import models
from qkern.papers.shao.patterns import PATTERNS


class Measures(NamedTuple):
    """A network's columns in Table I."""

    seconds: float
    rcp: float
    """The accuracy on the training rows."""
    mse: float
    inf: float
    """The accuracy on as many new rows."""


class PublishedRow(NamedTuple):
    """A pattern's results in the paper. Its classical network did not finish on the largest."""

    n_rows: int
    quantum: Measures
    classical: Measures | None


class _Trial(NamedTuple):
    """Our results for one network on one pattern."""

    measures: Measures
    left_out: float
    """The leave-one-out accuracy, which the paper does not give."""


PUBLISHED = (
    PublishedRow(
        256, Measures(47.32, 0.998, 0.465, 0.998), Measures(72.89, 0.992, 2.468e-11, 0.996)
    ),
    PublishedRow(
        256, Measures(37.78, 0.998, 0.742, 0.992), Measures(70.58, 0.992, 3.906e-15, 0.988)
    ),
    PublishedRow(
        256, Measures(56.57, 0.953, 0.291, 0.963), Measures(118.42, 0.998, 4.715e-3, 0.955)
    ),
    PublishedRow(
        512, Measures(319.42, 0.959, 0.567, 0.951), Measures(3151.39, 0.998, 2.717e-7, 0.947)
    ),
    PublishedRow(
        512, Measures(394.91, 0.949, 0.231, 0.924), Measures(3284.71, 0.996, 4.912e-3, 0.959)
    ),
    PublishedRow(
        512, Measures(456.61, 0.971, 0.686, 0.879), Measures(3091.18, 0.998, 2.089e-7, 0.887)
    ),
    PublishedRow(1024, Measures(8025.65, 0.941, 0.586, 0.968), None),
    PublishedRow(1024, Measures(7951.36, 0.935, 0.385, 0.989), None),
    PublishedRow(1024, Measures(7365.29, 0.992, 0.611, 0.992), None),
    PublishedRow(1024, Measures(7133.19, 0.989, 0.513, 0.947), None),
)
_GAIN_HEADER = ["pattern", "MSE", "leave-one-out", "INF", "INF of QuantumRBFClassifier()"]
_FORMATS = {"seconds": ",.2f", "RCP": ".3f", "MSE": ".3g", "INF": ".3f"}
"""The heading and the format of each field of `Measures`."""


def markdown(shrink: int) -> str:
    """Table I, and a table of what training adds, with the paper's M divided by `shrink`."""
    for model in (QuantumRBFClassifier(), models.classical()):  # compiling is not timed
        model.fit(*PATTERNS["moons"](32, 0))
    compared = []
    gained = []
    for name, published in zip(track(PATTERNS, "Table I"), PUBLISHED, strict=True):
        M = published.n_rows // shrink
        train = PATTERNS[name](M, 0)
        test = PATTERNS[name](M, 1)
        quantum = _run_trial(models.quantum(), train, test)
        classical = _run_trial(models.classical(), train, test)
        compared.append([name, M, "Q", *_beside_published(quantum, published.quantum)])
        compared.append([name, M, "C", *_beside_published(classical, published.classical)])

        parzen = _run_trial(models.quantum(max_iter=0), train, test)
        default_accuracy = QuantumRBFClassifier().fit(*train).score(*test)
        gained.append([name, *_changes(parzen, quantum), f"{default_accuracy:.3f}"])

    caveat = (
        "The paper does not define its patterns, so ours are stand-ins. Compare the levels, not "
        "row with row."
    )
    if shrink > 1:
        caveat += f" This run has 1/{shrink} of the paper's rows."
    sections = [
        "# Shao (2020)",
        caveat,
        "## Table I: ours, and the paper's in brackets",
        markdown_table(["pattern", "M", "network", *_FORMATS, "leave-one-out"], compared),
        "Q has product-state weights, and C has free ones. Both use the paper's σ, and both ran on "
        "a classical computer, as the paper's did (in Maple, where C did not finish at M = 1024). "
        "RCP is the accuracy on the training rows, each of which sees its own centre. "
        "Leave-one-out hides that centre; Q is not trained again for it. INF is the accuracy on M "
        "new rows. MSE has the factor 1/M, which fits the paper's values, and not the 1/2M of its "
        "equation 6. Unlike the paper's, Q's MSE rises again at large M (figure 6): w has norm 1, "
        "so its entries shrink, while that σ keeps the number of centres near a row the same.",
        "## What training adds: the untrained Parzen classifier → Q",
        markdown_table(_GAIN_HEADER, gained),
        "Q starts as the Parzen classifier, with the class on the top bit of each centre's slot. "
        "The last column also tunes σ and learns the order of the centres.",
    ]
    return "\n\n".join(sections)


def _run_trial(
    model: QuantumRBFClassifier | RBFNetworkClassifier,
    train: tuple[Array, Array],
    test: tuple[Array, Array],
) -> _Trial:
    """Fit a network, timing it, and score it on the training rows and on the test rows."""
    X, y = train
    start = perf_counter()
    model.fit(X, y)
    seconds = perf_counter() - start
    scores = models.scores(model, y)
    measures = Measures(seconds=seconds, rcp=scores.rcp, mse=scores.mse, inf=model.score(*test))
    return _Trial(measures, left_out=scores.left_out)


def _beside_published(ours: _Trial, published: Measures | None) -> list[str]:
    """The cells of Table I: each of our measures with the paper's in brackets, then one more."""
    cells = []
    for index, style in enumerate(_FORMATS.values()):
        theirs = "none" if published is None else format(published[index], style)
        cells.append(f"{ours.measures[index]:{style}} ({theirs})")
    return [*cells, f"{ours.left_out:.3f}"]


def _changes(before: _Trial, after: _Trial) -> list[str]:
    """The cells that show what training does to the MSE, the leave-one-out accuracy and INF."""
    return [
        f"{before.measures.mse:.3f} → {after.measures.mse:.3f}",
        f"{before.left_out:.3f} → {after.left_out:.3f}",
        f"{before.measures.inf:.3f} → {after.measures.inf:.3f}",
    ]
