"""Our test success beside the paper's."""

from collections.abc import Iterable, Mapping

import numpy as np

from qkern.papers.havlicek import experiments
from qkern.papers.output import markdown_table


def markdown(results: experiments.Results) -> str:
    """The tables of both methods, with the notes that a reader needs to compare them."""
    noise = experiments.DEVICE_NOISE
    errors = {
        condition: np.sqrt(np.mean((K - results.grams["exact"]) ** 2))
        for condition, K in results.grams.items()
    }
    depths = [f"depth {depth}" for depth in experiments.DEPTHS]
    means = {
        condition: success.mean(axis=1)
        for condition, success in results.variational_success.items()
    }
    sections = [
        "# Havlíček et al. (2019)",
        "Each of our data sets is drawn anew by the paper's recipe, with 40 training rows and "
        f"{len(results.sets[0].y_test)} test rows. So compare the levels, not set with set. Noise "
        f"is depolarising, {noise.one_qubit} on one qubit and {noise.two_qubit} on two, with "
        f"readout errors of {noise.readout}. Mitigation inverts the readout errors and "
        "extrapolates to zero noise, to first order.",
        "## Kernel method: test success in percent",
        _table(
            ["set I", "set II", "set III"], experiments.PUBLISHED_KERNEL, results.kernel_success
        ),
        f"At 50,000 shots an entry, the RMS error of set I's matrix is {errors['noisy']:.3f}, and "
        f"{errors['mitigated']:.3f} once mitigated.",
        "## Variational classifier: test success in percent, mean over the sets",
        _table(depths, experiments.PUBLISHED_VARIATIONAL, means),
        "Under noise: the paper's cost, 250 SPSA steps at 2,000 shots, and 20,000 shots to "
        "classify. Exact: the logistic loss, L-BFGS, and the best of three starts. Depth 0 cannot "
        "entangle, so its success hangs on the random unitary behind each set's labels.",
    ]
    return "\n\n".join(sections)


def _table(
    columns: list[str], published: Iterable[float], ours: Mapping[str, Iterable[float]]
) -> str:
    """A row of the paper's figures, and then one for each of ours. A quick run leaves blanks."""
    rows = []
    for name, values in {experiments.PUBLISHED_LABEL: published, **ours}.items():
        cells = [f"{value:.2f}" for value in values]
        blanks = [""] * (len(columns) - len(cells))
        rows.append([name, *cells, *blanks])
    return markdown_table(["", *columns], rows)
