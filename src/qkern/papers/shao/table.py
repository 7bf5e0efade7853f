"""Table I, ours beside the paper's."""

from collections.abc import Iterable, Sequence
from time import perf_counter

from qkern import QuantumRBFClassifier
from qkern._utils.progress import track
from qkern.papers.output import markdown_table
from qkern.papers.shao import models
from qkern.papers.shao.patterns import PATTERNS

# M, and then the seconds, RCP, MSE and INF of the quantum network and of the classical one.
PUBLISHED = (
    (256, (47.32, 0.998, 0.465, 0.998), (72.89, 0.992, 2.468e-11, 0.996)),
    (256, (37.78, 0.998, 0.742, 0.992), (70.58, 0.992, 3.906e-15, 0.988)),
    (256, (56.57, 0.953, 0.291, 0.963), (118.42, 0.998, 4.715e-3, 0.955)),
    (512, (319.42, 0.959, 0.567, 0.951), (3151.39, 0.998, 2.717e-7, 0.947)),
    (512, (394.91, 0.949, 0.231, 0.924), (3284.71, 0.996, 4.912e-3, 0.959)),
    (512, (456.61, 0.971, 0.686, 0.879), (3091.18, 0.998, 2.089e-7, 0.887)),
    (1024, (8025.65, 0.941, 0.586, 0.968), None),
    (1024, (7951.36, 0.935, 0.385, 0.989), None),
    (1024, (7365.29, 0.992, 0.611, 0.992), None),
    (1024, (7133.19, 0.989, 0.513, 0.947), None),
)
_GAIN_HEADER = ["pattern", "MSE", "leave-one-out", "INF", "INF of QuantumRBFClassifier()"]
_FORMATS = {"seconds": ",.2f", "RCP": ".3f", "MSE": ".3g", "INF": ".3f"}


def markdown(shrink: int) -> str:
    """Both tables, with the paper's M divided by `shrink`."""
    for model in (QuantumRBFClassifier(), models.classical()):  # compiling is not timed
        model.fit(*PATTERNS["moons"](32, 0))
    compared, gained = [], []
    for (name, draw), (size, *published) in track(
        list(zip(PATTERNS.items(), PUBLISHED, strict=True)), "Table I"
    ):
        M = size // shrink
        (X, y), test = draw(M, 0), draw(M, 1)
        for kind, model, theirs in zip(
            "QC", (models.quantum(), models.classical()), published, strict=True
        ):
            start = perf_counter()
            model.fit(X, y)
            seconds = perf_counter() - start
            rcp, mse, left_out = models.scores(model, y)
            ours = (seconds, rcp, mse, model.score(*test))
            compared.append([name, M, kind, *_cells(ours, theirs), f"{left_out:.3f}"])
            if kind == "Q":
                trained = (mse, left_out, ours[-1])
        parzen = models.quantum(max_iter=0).fit(X, y)
        untrained = (*models.scores(parzen, y)[1:], parzen.score(*test))
        changes = (f"{a:.3f} → {b:.3f}" for a, b in zip(untrained, trained, strict=True))
        gained.append([name, *changes, f"{QuantumRBFClassifier().fit(X, y).score(*test):.3f}"])
    sections = [
        "# Shao (2020)",
        "The paper does not define its patterns, so ours are stand-ins. Compare the levels, not "
        "row with row." + (f" This run has 1/{shrink} of the paper's rows." if shrink > 1 else ""),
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


def _cells(ours: Sequence[float], theirs: Sequence[float] | None) -> Iterable[str]:
    for index, style in enumerate(_FORMATS.values()):
        yield f"{ours[index]:{style}} ({format(theirs[index], style) if theirs else 'none'})"
